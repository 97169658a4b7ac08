"""Measurements that need a process of their own. The imports are inside them, as importing is measured too."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def in_fresh_process(
    probe: str, options: dict[str, Any], cache: str | None = None, stderr: int | None = None
) -> dict[str, float]:
    """Run a probe of this file. `cache` is the folder for compiled kernels."""
    finished = subprocess.run(
        [sys.executable, "-m", __name__, probe, json.dumps(options)],
        cwd=Path(__file__).parents[2],
        env=os.environ | ({"DYNINF_CACHE_DIR": cache} if cache else {}),
        stdout=subprocess.PIPE,
        stderr=stderr,
        check=True,
    )
    return dict(json.loads(finished.stdout))


def _solve_small_grid(threads: int | None) -> None:
    import numpy as np

    import dyninf

    costs = np.random.default_rng(0).uniform(0, 4, (32, 32, 5))
    dyninf.Engine(dyninf.grid(costs, dyninf.Potts()), threads=threads).solve()


def start_up(threads: int | None) -> dict[str, float]:
    started = time.perf_counter()
    from numba.core import event

    with event.install_recorder("numba:compile") as compiling:
        import dyninf  # noqa: F401
    imported = time.perf_counter()
    _solve_small_grid(threads)
    return {
        "import": imported - started,
        "solve": time.perf_counter() - imported,
        "compiled_on_import": sum(happening.is_start for _, happening in compiling.buffer),
    }


def _resident_bytes(field: str) -> int:
    # Not getrusage: its peak carries over from the parent process.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status[field].split()[0])


def memory(arrays: str, threads: int | None) -> dict[str, float]:
    """How far the resident set grows beyond the kernels and the caller's arrays."""
    import numpy as np

    import dyninf

    _solve_small_grid(threads)
    costs, *weights = np.load(arrays).values()
    before = _resident_bytes("VmRSS")
    model = dyninf.grid(costs, dyninf.Potts(), weights=weights)
    with_model = _resident_bytes("VmRSS")
    dyninf.Engine(model, threads=threads).solve()
    return {"model": with_model - before, "peak": _resident_bytes("VmHWM") - before}


if __name__ == "__main__":
    chosen: Any = {"start_up": start_up, "memory": memory}[sys.argv[1]]
    print(json.dumps(chosen(**json.loads(sys.argv[2]))))
