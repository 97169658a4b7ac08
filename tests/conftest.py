import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

DATA = Path(os.environ.get("DYNINF_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")

# No deadline and no health check: the first example of a run compiles the kernels.
_seeded = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("seeded", _seeded, stateful_step_count=25)
settings.register_profile("brief", _seeded, max_examples=15, stateful_step_count=15)
settings.register_profile("fuzz", _seeded, max_examples=2000, derandomize=False, print_blob=True)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A run in the background starts with the signal ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of reference data, which is not part of the checkout."""
    if not DATA.is_dir():
        pytest.skip(f"no reference data in {DATA}: set DYNINF_DATA to its folder")
    return DATA
