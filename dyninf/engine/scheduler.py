"""The one loop of a solve: it gives slices of work to steps, with the clock and the user between them."""

import math
from collections.abc import Callable
from typing import Protocol

from dyninf import tuning
from dyninf._jit import clock
from dyninf.engine.result import NO_WORK, Progress, Status
from dyninf.engine.state.core import Core
from dyninf.model.potentials import check_failures
from dyninf.model.sums import difference

Callback = Callable[[Progress], object]
ENDLESS = 2**61  # as an amount of work


class SolveStep(Protocol):
    """A method that raises the core's bound or lowers its energy. `plan` decides which steps run, and for how long."""

    @property
    def method(self) -> str:
        """The entry of `Result.work` that its work counts towards."""

    def applies(self) -> bool:
        """Return whether it has anything left to do here."""

    def advance(self, work: int) -> int:
        """Do a slice of about `work`, which is 0 if the time is up, and return the work done.

        It must take under 0.2 s, and leave the core's energy and bound current.
        """


class Gain:
    """What the steps have gained since this was made."""

    def __init__(self, core: Core) -> None:
        self._core, self._energy, self._bound = core, core.incumbent.energy.copy(), core.bound

    @property
    def energy(self) -> float:
        """How far the energy has fallen. It is exact, as huge costs could hide it in the rounded energy."""
        return difference(self._energy, self._core.incumbent.energy) if self._core.energy < math.inf else 0.0

    @property
    def total(self) -> float:
        return self.energy + (self._core.bound - self._bound)


class Scheduler:
    """The limits of one solve, its course so far, and the work that each method has had."""

    def __init__(self, core: Core, started: float, time_limit: float, gap: float, callback: Callback | None) -> None:
        self.core, self.started, self.time_limit, self.gap, self.callback = core, started, time_limit, gap, callback
        self.trace: list[Progress] = []
        self._work, self._sent_before, self._is_interrupted = NO_WORK.copy(), core.dual.sent_total, False
        core.forest_work = 0

    def run(self, *steps: SolveStep, most_work: int = ENDLESS) -> Status:
        """Advance the first step that applies, again and again. The status is "stalled" once none does."""
        work = tuning.FIRST_CALL_WORK if self.callback is None else 1
        if self.trace and self.trace[-1].seconds >= self.time_limit:
            work = 0
        while True:
            is_busy = False
            for step in steps:
                if step.applies():
                    done = step.advance(work if work < most_work else most_work)
                    self._work[step.method] = self._work.get(step.method, 0) + done
                    most_work -= done
                    for other in steps:
                        is_busy |= other.applies()
                    break
            if status := self.verdict(is_busy and most_work > 0):
                return status
            work = min(2 * work + 1000, tuning.LONGEST_CALL_WORK)

    def record(self) -> Progress:
        core = self.core
        if core.graph.failed_count:
            check_failures(core.graph)
        values = clock() - self.started, core.dual.sent_total - self._sent_before, core.energy, core.bound
        self.trace.append(progress := tuple.__new__(Progress, values))  # a third of the time of calling the class
        return progress

    def verdict(self, is_busy: bool) -> Status | None:
        """Record the progress and tell the callback. Return the status, if the steps should stop."""
        core, progress = self.core, self.record()
        if self.callback is not None and self.callback(progress):
            self._is_interrupted = True
        stop = self._is_interrupted
        if progress.bound == math.inf:
            return "infeasible"
        near_enough, cut_off = self.gap >= 0 and progress.gap <= self.gap, progress.bound >= core.cutoff
        if is_busy and not (near_enough or cut_off or stop or clock() - self.started >= self.time_limit):
            return None
        if core.gap <= core.tolerance:
            return "optimal"
        if cut_off:
            return "cutoff"
        return "gap" if near_enough else "interrupted" if stop else "time_limit" if is_busy else "stalled"

    def work_by_method(self) -> dict[str, int]:
        """Return each method's work. Rounds choose forests or sweeps as they go, so the core counts the forests'."""
        work, forests = self._work, self.core.forest_work
        work["forests"], work["sweeps"] = forests, work["sweeps"] - forests
        return work
