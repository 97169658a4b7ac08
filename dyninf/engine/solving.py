"""The outer loop of a solve: compiled calls of bounded work, with the clock and the user between them."""

import math
from collections.abc import Callable

from dyninf import tuning
from dyninf._jit import clock
from dyninf.engine.core import Core, is_proved, relative_gap
from dyninf.engine.dirty import take_from, wake_all_gaps
from dyninf.engine.refining import Workshops, grant_everywhere, loopy_proposals, refine
from dyninf.engine.result import Progress, Status
from dyninf.engine.rounds import AUTO, run_default, run_reference
from dyninf.model.potentials import check_failures

Callback = Callable[[Progress], object]


class Run:
    """One call of `solve`, on a core with nothing dirty."""

    def __init__(
        self, core: Core, workshops: Workshops, started: float, time_limit: float, gap: float, callback: Callback | None
    ) -> None:
        self.workshops = workshops
        self.core, self.started, self.time_limit, self.gap, self.callback = core, started, time_limit, gap, callback
        self.sent_before = core.dual.sent_total
        self.trace: list[Progress] = []
        self.record()

    def record(self) -> Progress:
        core = self.core
        check_failures(core.graph)
        sent = core.dual.sent_total - self.sent_before
        self.trace.append(Progress(clock() - self.started, sent, core.energy, core.bound))
        return self.trace[-1]

    def settle(self, strictness: float = 1.0) -> Status:
        """Work until nothing is awake. Regions sleep when they gain `strictness` times the usual."""
        core = self.core
        run, idle_gain = (
            (run_default, tuning.IDLE_GAIN) if core.schedule == AUTO else (run_reference, tuning.REFERENCE_IDLE_GAIN)
        )
        core.idle_gain = idle_gain * strictness
        work = tuning.FIRST_CALL_WORK if self.callback is None else 1
        if self.trace[-1].seconds >= self.time_limit:
            work = 0  # only ask whether anything is awake
        while True:
            if work and core.ledger.allowance > 0 and core.bound < core.cutoff:
                refine(core, self.workshops.fitting(core), work)
                awake = run(core, 0, self.gap)
            else:
                awake = run(core, work, self.gap)
            progress = self.record()
            stop = self.callback is not None and self.callback(progress)
            busy = awake or core.ledger.allowance > 0
            late = clock() - self.started >= self.time_limit
            if progress.bound == math.inf:
                return "infeasible"
            near_enough = relative_gap(progress.energy, progress.bound) <= self.gap
            cut_off = progress.bound >= core.cutoff
            if near_enough or cut_off or stop or late or not busy:
                if is_proved(core):
                    return "optimal"
                if cut_off:
                    return "cutoff"
                return "gap" if near_enough else "interrupted" if stop else "time_limit" if busy else "stalled"
            work = min(2 * work + 1000, tuning.LONGEST_CALL_WORK)

    def wake_sleepers(self) -> Status:
        """Give sleeping regions more patient turns, until the gap is met or a turn gains nothing."""
        core, strictness = self.core, 1.0
        while True:
            energy, bound = core.energy, core.bound
            strictness = max(strictness / 4, tuning.STRICTEST)
            wake_all_gaps(core)
            status = self.settle(strictness)
            gain = core.bound - bound + (energy - core.energy if core.energy < energy else 0.0)
            gap = core.energy - core.bound
            if status != "stalled" or gap == math.inf or gain < tuning.STRICTEST * tuning.IDLE_GAIN * gap:
                return status

    def improve(self) -> Status:
        """Fuse all over the model until the time is up, or with no limit until that stops gaining."""
        for labels in loopy_proposals(self.core):
            if clock() - self.started >= self.time_limit:
                break
            take_from(self.core, labels)
        idle_turns, sleepers_woken = 0, False
        while idle_turns < tuning.IMPROVING_PATIENCE or self.time_limit < math.inf:
            energy = self.core.energy
            grant_everywhere(self.core, tuning.IMPROVING_ALLOWANCE)
            try:
                status = self.settle()
            finally:  # only what an edit disturbed stays queued
                if self.core.ledger.full_allowance == tuning.IMPROVING_ALLOWANCE:
                    self.core.ledger.allowance = 0
            idle_turns = idle_turns + 1 if self.core.energy == energy else 0
            if status == "stalled" and idle_turns and not sleepers_woken:  # for better proposals, or a proof
                status, sleepers_woken = self.wake_sleepers(), True
            if status != "stalled":
                return status
        return "stalled"
