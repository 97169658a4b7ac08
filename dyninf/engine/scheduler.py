"""The outer loop of a solve: compiled calls of bounded work, with the clock and the user between them."""

import math
from collections.abc import Callable

from dyninf import tuning
from dyninf._jit import Ints, clock
from dyninf.engine.dirty import take_from, wake_all_gaps
from dyninf.engine.fusion import fusing_everywhere, loopy_proposals
from dyninf.engine.result import Progress, Status
from dyninf.engine.rounds import AUTO, ENDLESS, run_reference
from dyninf.engine.state.core import EDITED, SOLVED, Core
from dyninf.engine.whole_model.solvers import WholeModel, WholeSolver
from dyninf.engine.workers import Workers
from dyninf.model.potentials import check_failures
from dyninf.model.sums import difference

Callback = Callable[[Progress], object]


def _has_improved(core: Core, energy: Ints) -> bool:
    """Compare with an earlier running sum exactly, since huge costs could hide a gain in the rounded energy."""
    return core.energy < math.inf and difference(energy, core.incumbent.energy) > 0


class Run:
    """One call of `solve`. It starts with `solve_whole`."""

    def __init__(
        self,
        core: Core,
        workers: Workers,
        whole: WholeModel,
        started: float,
        time_limit: float,
        gap: float,
        callback: Callback | None,
    ) -> None:
        self.workers, self.whole = workers, whole
        self.core, self.started, self.time_limit, self.gap, self.callback = core, started, time_limit, gap, callback
        self.sent_before, self.is_interrupted = core.dual.sent_total, False
        self.trace: list[Progress] = []

    def record(self) -> Progress:
        core = self.core
        check_failures(core.graph)
        sent = core.dual.sent_total - self.sent_before
        self.trace.append(Progress(clock() - self.started, sent, core.energy, core.bound))
        return self.trace[-1]

    def verdict(self, *, busy: bool) -> Status | None:
        """Record the progress and tell the callback. Returns the status, if the solve is over."""
        core, progress = self.core, self.record()
        if self.callback is not None and self.callback(progress):
            self.is_interrupted = True
        stop = self.is_interrupted
        if progress.bound == math.inf:
            return "infeasible"
        near_enough, cut_off = progress.gap <= self.gap, progress.bound >= core.cutoff
        if busy and not (near_enough or cut_off or stop or clock() - self.started >= self.time_limit):
            return None
        if core.gap <= core.tolerance:
            return "optimal"
        if cut_off:
            return "cutoff"
        return "gap" if near_enough else "interrupted" if stop else "time_limit" if busy else "stalled"

    def solve_whole(self) -> Status | None:
        """Let a whole-model solver go as far as it can. If that is not the end, nothing is stale or dirty."""
        core, status = self.core, None
        if core.stale and (solver := self.whole.solver(self.gap > 0 or self.time_limit < math.inf)) is not None:
            is_cold = not core.known_nodes
            status = self._run_whole(solver)
            if status is not None and not (is_cold and status == "optimal" and self.gap < 0):
                return status
        self.whole.refresh()  # after a cold solve too, so that the first small edit need not pay for it
        self.record()
        return status

    def _run_whole(self, solver: WholeSolver) -> Status | None:
        core = self.core
        status = self.verdict(busy=not solver.is_spent) if core.stale == SOLVED else None
        while status is None and core.stale:  # a callback that reads the messages ends this
            core.stale = EDITED  # should Ctrl-C cut the step short
            # Even a limit that loading has used up gets one step, or a stream of tight ones would never advance.
            solver.step(self.gap, self.time_limit > 0, self.time_limit < math.inf)
            core.stale = SOLVED
            status = self.verdict(busy=not solver.is_spent)
        return None if status == "stalled" else status

    def settle_or_cut(self) -> Status:
        """A disturbance that messages do not settle soon goes to the minimum cut, if the model suits one."""
        core = self.core
        if not self.whole.may_cut():
            return self.settle()
        work = core.work
        status = self.settle(most_work=tuning.WORK_BEFORE_CUT * (core.graph.slot_count + 100))
        if status != "stalled" or core.work == work:
            return status
        if (solver := self.whole.cutting(core.bound)) is not None:
            ended = self._run_whole(solver)
            self.whole.refresh()
            self.record()
            if ended is not None:
                return ended
        return self.settle()

    def settle(self, strictness: float = 1.0, most_work: int = ENDLESS) -> Status:
        """Work until nothing is awake. Regions sleep when they gain `strictness` times the usual."""
        core = self.core
        is_default = core.schedule == AUTO
        core.idle_gain = (tuning.IDLE_GAIN if is_default else tuning.REFERENCE_IDLE_GAIN) * strictness
        stop_at_work = core.work + most_work
        work = tuning.FIRST_CALL_WORK if self.callback is None else 1
        if self.trace[-1].seconds >= self.time_limit:
            work = 0  # only ask whether anything is awake
        while True:
            work = min(work, tuning.LONGEST_CALL_WORK, stop_at_work - core.work)
            if work and core.bandit.allowance > 0 and core.bound < core.cutoff:
                self.workers.fuse(work)
                rounds = 0
            else:
                rounds = work
            awake = self.workers.run_rounds(rounds, self.gap) if is_default else run_reference(core, rounds, self.gap)
            status = self.verdict(busy=(awake or core.bandit.allowance > 0) and core.work < stop_at_work)
            if status is not None:
                return status
            work = 2 * work + 1000

    def chase_gap(self) -> Status:
        """Wake the sleepers, unless that lately failed on much the same gap, and the goal is far below it."""
        core = self.core
        gap = core.energy - core.bound
        is_far = self.trace[-1].gap > 2 * self.gap
        if core.sleepers_are_stuck or (
            is_far and core.stuck_gap / tuning.SAME_GAP < gap < core.stuck_gap * tuning.SAME_GAP
        ):
            return "stalled"
        status = self.wake_sleepers()
        if status == "stalled":
            core.sleepers_are_stuck, core.stuck_gap = True, core.energy - core.bound
        return status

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

    def improve(self, search: Callable[[], Status]) -> Status:
        """Fuse all over the model until the time is up, or with no limit until that stops gaining.

        `search` gets a turn whenever fusion has had one in vain.
        """
        for labels in loopy_proposals(self.core):
            if clock() - self.started >= self.time_limit:
                break
            take_from(self.core, labels)
        idle_turns, sleepers_woken = 0, False
        while idle_turns < tuning.IMPROVING_PATIENCE or self.time_limit < math.inf:
            energy = self.core.incumbent.energy.copy()
            with fusing_everywhere(self.core, tuning.IMPROVING_ALLOWANCE):
                status = self.settle()
            idle_turns = 0 if _has_improved(self.core, energy) else idle_turns + 1
            if status == "stalled" and idle_turns:
                status = search()
            if status == "stalled" and idle_turns > 1 and not sleepers_woken:  # for better proposals
                status, sleepers_woken = self.wake_sleepers(), True
            if status != "stalled":
                return status
        return "stalled"
