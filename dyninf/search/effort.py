"""What a search has spent, when it must stop, and the result that reports it."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from dyninf._jit import Ints, clock
from dyninf.api import Engine
from dyninf.engine.result import Progress, Result, Status
from dyninf.engine.scheduler import Callback
from dyninf.engine.state.core import ordinary_size
from dyninf.model import Model, Table, checks
from dyninf.model.sums import value_of

CLOSED = ("optimal", "infeasible", "cutoff")  # a solve that ends so leaves nothing to search
_LARGE_WEIGHT = 2.0**64  # a sum of costs can pass the limit on one cost


@dataclasses.dataclass(eq=False)
class SearchResult(Result):
    """A `Result` that also counts the subproblems solved. Its figures cover the whole search so far."""

    expanded: int = 0


Results = Generator[SearchResult, None, Status | None]
"""Returns the status that cut it short, if one did."""


def _paid_by_all(engine: Engine) -> float:
    """Return the sum of the heights, if it is finite. It leaves out any factor with no known lowest cost."""
    engine._whole.refresh()
    minima = value_of(engine._core.dual.minima)
    return minima if minima < math.inf else 0.0


class Effort:
    """Runs the solves of one search, under its time limit and its callback."""

    def __init__(self, time_limit: float | None, callback: Callback | None) -> None:
        self._time_limit = math.inf if time_limit is None else checks.as_option("time_limit", time_limit)
        checks.check_callable("callback", callback)
        self._callback = callback
        self._started, self._reported = clock(), 0.0
        self._messages = self._expanded = 0
        self._work: Counter[str] = Counter()
        self._origin = 0.0  # what the engine's energies lack
        self._trace: list[Progress] = []
        self.stopped: Status | None = None

    def own_engine(self, model: Model | Engine) -> Engine:
        """Return an engine that the caller can neither see change nor edit.

        Searches compare energies and bounds as floats, in which huge costs that all labellings pay would hide the rest.
        Constant factors therefore cancel those in this engine, and reports add them back.
        """
        if not isinstance(model, Model | Engine):
            raise TypeError(f"model must be a dyninf.Model or a dyninf.Engine, not {type(model).__name__}")
        engine = model.copy() if isinstance(model, Engine) else Engine(model)
        while abs(shared := _paid_by_all(engine)) > ordinary_size(engine._core):
            engine.add_factors(np.empty((1, 0), int), Table(shared / _LARGE_WEIGHT), -_LARGE_WEIGHT)
            self._origin += shared
        return engine

    @property
    def seconds(self) -> float:
        return clock() - self._started

    def resume(self) -> None:
        """Leave the time since the last report, or else since the start, out of `seconds`."""
        self._started = clock() - self._reported

    def solve(
        self,
        engine: Engine,
        overall: Callable[[Progress], tuple[float, float]],
        enough: Callback | None = None,
        **options: Any,
    ) -> Result:
        """Solve once. `overall` turns its progress into the search's energy and bound. `enough` ends only it."""

        def watch(progress: Progress) -> bool:
            self._note(*overall(progress), progress.messages)
            if self._callback is not None and self._callback(self._trace[-1]):
                self.stopped = "interrupted"
            return self.stopped is not None or (enough is not None and bool(enough(progress)))

        result = engine.solve(time_limit=max(self._time_limit - self.seconds, 0.0), callback=watch, **options)
        self._messages += result.messages
        self._work.update(result._work)
        self._expanded += 1
        if self.stopped is None and self.seconds >= self._time_limit:
            self.stopped = "time_limit"
        return result

    def report(
        self,
        found: Result,
        status: Status,
        bound: float,
        changed: Ints | None = None,
        shape: tuple[int, ...] | None = None,
    ) -> SearchResult:
        """Return the labelling of `found` with the figures of the search. The next report's trace starts here.

        `shape` leaves out nodes that the search added.
        """
        shape = found.labels.shape if shape is None else shape
        self._reported = self.seconds
        self._note(found.energy, bound, 0)
        trace, self._trace = self._trace, []
        changed = np.arange(math.prod(shape)) if changed is None else changed
        figures = status, found.energy + self._origin, bound + self._origin, self._messages, self.seconds
        return SearchResult(*figures, shape, found._version, changed, trace, dict(self._work), self._expanded)

    def _note(self, energy: float, bound: float, messages: int) -> None:
        trace = self._trace
        if len(trace) > 1 and trace[-1][2:] == trace[-2][2:]:  # a long search keeps only the steps that gained
            trace.pop()
        trace.append(Progress(self.seconds, self._messages + messages, energy + self._origin, bound + self._origin))
