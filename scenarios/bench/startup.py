"""The start-up limits, in fresh processes with a kernel cache that starts empty."""

import os
import select
import tempfile
from collections.abc import Iterator

from scenarios.bench import probes
from scenarios.bench.rows import Row, Settings, Target
from scenarios.bench.timing import median

COMPILING_SECONDS = 30
CACHED_SECONDS = 1


def _start_on_terminal(settings: Settings, cache: str) -> tuple[dict[str, float], bytes]:
    """The probe's figures, and what it wrote to a terminal."""
    screen, terminal = os.openpty()
    try:
        figures = probes.in_fresh_process("start_up", {"threads": settings.threads}, cache, terminal)
        written, _, _ = select.select([screen], [], [], 0.1)
        return figures, os.read(screen, 4096) if written else b""
    finally:
        os.close(screen)
        os.close(terminal)


def limits(settings: Settings) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        first, shown = _start_on_terminal(settings, cache)
        cached = [_start_on_terminal(settings, cache)[0] for _ in range(settings.repeats)]
    announced = b"compiling" in shown
    yield Row(
        "very first solve; the limit",
        first["solve"],
        COMPILING_SECONDS,
        Target(1, announced and first["compiled_on_import"] == 0),
        note=f"import compiles {first['compiled_on_import']} kernels; announced: {announced}",
        ceiling=True,
    )
    yield Row(
        "import and cached first solve; the limit",
        median(run["import"] + run["solve"] for run in cached),
        CACHED_SECONDS,
        Target(1),
        note=f"of which the import {median(run['import'] for run in cached):.2f} s",
        ceiling=True,
    )
