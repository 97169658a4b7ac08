"""Many problems at once, on threads."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from dyninf.api.engine import Engine
from dyninf.engine.result import Progress, Result
from dyninf.engine.scheduler import Callback
from dyninf.model import Model, checks
from dyninf.threads import ThreadPool, usable_cores


def solve_all(
    problems: Iterable[Engine | Model],
    *,
    threads: int | None = None,
    edit: Callable[[int, Engine], object] | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> list[Result]:
    """Solve engines or models, several at a time; returns their results in order.

    threads: how many are solved at once; by default one for each core.
    edit: called as ``edit(index, engine)`` before each solve, on the thread that then solves it.
    callback, options: as for `Engine.solve`, for each problem. A time limit counts from that problem's start.

    The first error, or Ctrl-C, stops the solves under way and is raised once they have stopped.
    """
    batch = list(problems)
    _check_batch(batch)
    threads = usable_cores() if threads is None else checks.as_whole_number("threads", threads, 1, 1024)
    for name, function in (("edit", edit), ("callback", callback)):
        checks.check_callable(name, function)
    if options.get("progress"):
        raise ValueError("progress shows one solve, not a batch: pass a callback")
    if edit is not None:  # an empty model refuses a bad option before anything is edited
        Engine(Model([]), threads=1).solve(**{name: options[name] for name in options if name != "start"})
    stop = threading.Event()

    def should_stop(progress: Progress) -> object:
        return stop.is_set() or (callback is not None and callback(progress))

    def solve_one(index: int) -> Result:
        problem = batch[index]
        try:
            engine = Engine(problem, threads=1) if isinstance(problem, Model) else problem
            if edit is not None:
                edit(index, engine)
            return engine.solve(callback=should_stop, **options)
        except Exception as error:
            error.add_note(f"while solving problems[{index}]")
            raise

    return ThreadPool(threads).share_out(range(len(batch)), solve_one, stop)


def _check_batch(batch: list[Engine | Model]) -> None:
    first_places: dict[int, int] = {}
    for index, problem in enumerate(batch):
        if not isinstance(problem, Engine | Model):
            raise TypeError(f"problems[{index}] must be an Engine or a Model, not {type(problem).__name__}")
        if isinstance(problem, Engine) and (first := first_places.setdefault(id(problem), index)) != index:
            raise ValueError(f"problems[{first}] and problems[{index}] are the same engine: pass engine.copy()")
