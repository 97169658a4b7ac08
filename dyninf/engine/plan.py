"""Which steps a solve runs, in what order, and how their gains decide the work that each gets."""

import math

from dyninf import tuning
from dyninf.engine.dirty import wake_all_gaps
from dyninf.engine.fusion import BeliefPropagation, fusing_everywhere
from dyninf.engine.proving import ExactSearch
from dyninf.engine.result import Status
from dyninf.engine.rounds import AUTO
from dyninf.engine.scheduler import ENDLESS, Gain, Scheduler
from dyninf.engine.state.core import SOLVED, lacks_only_digits
from dyninf.engine.whole_model.solvers import WholeModel
from dyninf.engine.workers import Fusion, Rounds

_DIGIT_PASSES = 100  # over the model, for the search to supply the digits that huge costs took


class Plan:
    """The stages of one solve. Each returns "stalled" if a later one may go on."""

    def __init__(self, scheduler: Scheduler, whole: WholeModel, fusion: Fusion, rounds: Rounds) -> None:
        self._scheduler, self._core, self._whole = scheduler, scheduler.core, whole
        self._local_steps = fusion, rounds

    def solve(self, improve: bool, exact: bool) -> Status:
        status = self._take_in_edits()
        if status == "stalled":
            status = self._prove() if exact else self._settle_or_cut()
        if status == "stalled" and not exact and lacks_only_digits(self._core):
            search = ExactSearch(self._core, self._scheduler.gap)
            status = self._scheduler.run(search, most_work=tuning.EXACT_FIRST_TURN + _DIGIT_PASSES * search.one_pass)
        if status == "stalled" and self._scheduler.gap >= 0:
            status = self._chase_gap()
        return self._improve() if status == "stalled" and improve else status

    def _take_in_edits(self) -> Status:
        """After an edit of everything, run a whole-model solver. Unless that ends the solve, score the edits."""
        core, scheduler, whole = self._core, self._scheduler, self._whole
        status: Status = "stalled"
        if core.stale and whole.load(scheduler.gap, scheduler.time_limit):
            is_cold = not core.known_nodes
            ended = scheduler.verdict(whole.applies()) if core.stale == SOLVED else None
            status = ended or scheduler.run(whole)
            # A cold proof is scored too, so that the first small edit need not pay for that.
            if status != "stalled" and not (is_cold and status == "optimal" and scheduler.gap < 0):
                return status
        whole.refresh()
        scheduler.record()
        return status

    def _settle(self, strictness: float = 1.0, most_work: int = ENDLESS) -> Status:
        """Run rounds and fusion until nothing is awake. `strictness` scales the gain below which regions sleep."""
        core = self._core
        core.idle_gain = (tuning.IDLE_GAIN if core.schedule == AUTO else tuning.REFERENCE_IDLE_GAIN) * strictness
        return self._scheduler.run(*self._local_steps, most_work=most_work)

    def _settle_or_cut(self) -> Status:
        """A disturbance that messages do not settle soon goes to the minimum cut, if the model suits one."""
        core, scheduler, whole = self._core, self._scheduler, self._whole
        if whole.may_cut():
            work = core.work
            status = self._settle(most_work=tuning.WORK_BEFORE_CUT * (core.graph.slot_count + 100))
            if status != "stalled" or core.work == work:
                return status
            if whole.load_cut(core.bound, scheduler.time_limit):
                status = scheduler.run(whole)
                whole.refresh()
                scheduler.record()
                if status != "stalled":
                    return status
        return self._settle()

    def _prove(self) -> Status:
        """The search and the engine take ever longer turns. The engine's share halves while it gains nothing."""
        core, search = self._core, ExactSearch(self._core, self._scheduler.gap)
        status = self._settle(most_work=tuning.EXACT_FIRST_PASSES * search.one_pass)
        turn = max(tuning.EXACT_FIRST_TURN, tuning.EXACT_FIRST_PASSES * search.one_pass)
        share = tuning.EXACT_ENGINE_SHARE
        while status == "stalled":
            status = self._scheduler.run(search, most_work=max(turn - search.work, 1))
            if status != "stalled" or not search.applies():
                break
            gain, stop = Gain(core), core.work + int(share * turn)
            status = self._settle(most_work=stop - core.work)
            if status == "stalled" and core.fusing and core.work < stop:
                with fusing_everywhere(core, stop - core.work):
                    status = self._settle(most_work=stop - core.work)
            share = tuning.EXACT_ENGINE_SHARE if gain.energy else max(share / 2, tuning.EXACT_LEAST_ENGINE_SHARE)
            turn *= 2
        return status

    def _chase_gap(self) -> Status:
        """Wake the sleepers, unless that lately failed on much the same gap, and the goal is far below it."""
        core, scheduler = self._core, self._scheduler
        is_same = core.stuck_gap / tuning.SAME_GAP < core.energy - core.bound < core.stuck_gap * tuning.SAME_GAP
        if core.sleepers_are_stuck or (is_same and scheduler.trace[-1].gap > 2 * scheduler.gap):
            return "stalled"
        status = self._wake_sleepers()
        if status == "stalled":
            core.sleepers_are_stuck, core.stuck_gap = True, core.energy - core.bound
        return status

    def _wake_sleepers(self) -> Status:
        """Give sleeping regions more patient turns, until the gap is met or a turn gains nothing."""
        core, strictness = self._core, 1.0
        while True:
            gain, strictness = Gain(core), max(strictness / 4, tuning.STRICTEST)
            wake_all_gaps(core)
            status = self._settle(strictness)
            gap = core.energy - core.bound
            if status != "stalled" or gap == math.inf or gain.total < tuning.STRICTEST * tuning.IDLE_GAIN * gap:
                return status

    def _improve(self) -> Status:
        """Fuse all over the model until the time is up or, with no limit, until that stops gaining.

        On a small model the search gets a turn after each that gained nothing: it finds what no move can.
        """
        core, scheduler, search = self._core, self._scheduler, ExactSearch(self._core, self._scheduler.gap)
        status, idle_turns, sleepers_woken = scheduler.run(BeliefPropagation(core)), 0, False
        while status == "stalled" and (idle_turns < tuning.IMPROVING_PATIENCE or scheduler.time_limit < math.inf):
            gain = Gain(core)
            with fusing_everywhere(core, tuning.IMPROVING_ALLOWANCE):
                status = self._settle()
            idle_turns = 0 if gain.energy else idle_turns + 1
            if status == "stalled" and idle_turns and search.one_pass <= tuning.LARGEST_SEARCHED_PASS:
                status = scheduler.run(search, most_work=tuning.IMPROVING_ALLOWANCE)
            if status == "stalled" and idle_turns > 1 and not sleepers_woken:  # a better bound gives better proposals
                status, sleepers_woken = self._wake_sleepers(), True
        return status
