import os
import signal
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

pytest.register_assert_rewrite("tests.support")

DATA = Path(os.environ.get("DYNINF_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")

# No deadline and no health check: the first example of a run compiles the kernels.
_seeded = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("seeded", _seeded, stateful_step_count=25)
settings.register_profile("brief", _seeded, max_examples=15, stateful_step_count=15)
settings.register_profile("fuzz", _seeded, max_examples=2000, derandomize=False, print_blob=True)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def same_examples_in_any_order():
    """Hypothesis draws some values from the literals of our modules: of whichever have been imported so far."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        yield


@pytest.fixture(scope="session", autouse=True)
def two_cores():
    """The default number of threads decides where a large model is cut into parts, and so changes its answer."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda process: {0, 1}, raising=False)
        yield


@pytest.fixture
def counted_clock(monkeypatch):
    """Time limits that fall at the same step on any machine: a thread's clock gains 1 ms at each reading."""
    from dyninf._jit import clock

    thread = threading.local()

    def counted():
        thread.readings = getattr(thread, "readings", 0) + 1
        return thread.readings / 1000

    for name, module in list(sys.modules.items()):
        if name.startswith("dyninf.") and not name.startswith("dyninf._jit") and vars(module).get("clock") is clock:
            monkeypatch.setattr(module, "clock", counted)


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
