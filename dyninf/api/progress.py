"""Live progress on a terminal."""

import contextlib
from collections.abc import Iterator

from dyninf.engine.result import Progress
from dyninf.engine.scheduler import Callback


@contextlib.contextmanager
def live_progress(callback: Callback | None) -> Iterator[Callback]:
    """Give a callback that draws one line on stderr, if that is a terminal, and then calls `callback`."""
    from rich.console import Console

    console = Console(stderr=True)
    with console.status("solving") if console.is_terminal else contextlib.nullcontext() as line:

        def show(progress: Progress) -> object:
            if line is not None:
                line.update(
                    f"{progress.seconds:.1f} s   energy {progress.energy:.10g}   "
                    f"bound {progress.bound:.10g}   gap {progress.gap:.2e}"
                )
            return callback is not None and callback(progress)

        yield show
