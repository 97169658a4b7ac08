"""Solving a two-label submodular model by its minimum cut."""

import math

from dyninf import tuning
from dyninf.engine.core import SIZE_TOLERANCE, Core
from dyninf.engine.dirty import take_labelling
from dyninf.lanes import Lanes
from dyninf.primal.cut import ROUNDING, load_costs, measure_gap, new_cut, read_labels, write_messages
from dyninf.primal.maxflow import ADDITION_WORK, push_flow


class Cutting:
    def __init__(self, core: Core, lanes: Lanes) -> None:
        self._core, self._lanes, self._cut = core, lanes, new_cut(core.dual)
        self.is_spent, self._has_flow = False, False
        self._fresh_work = self._fresh_turns = self._factor_edits = 0

    @property
    def obstacle(self) -> int:
        return self._cut.obstacle

    def load(self, bound: float) -> bool:
        """`bound` is one known for these costs; if it is finite, so is the core's energy current."""
        self._energy, self._bound = self._core.energy if bound > -math.inf else math.inf, bound
        self._fresh_turns -= 1
        return self._load(afresh=not self._has_flow or self._fresh_turns > 0)

    def _load(self, *, afresh: bool) -> bool:
        self._is_afresh, self._started_at, self._has_flow, self.is_spent = afresh, self._cut.network.work, False, False
        self._has_flow = load_costs(self._cut, afresh, self._core.graph.factor_edits != self._factor_edits)
        self._factor_edits = self._core.graph.factor_edits
        self._counted_to = self._started_at
        return self._has_flow

    def step(self, gap: float, may_work: bool, hurried: bool) -> None:
        core, cut, network = self._core, self._cut, self._cut.network
        work = tuning.CUT_STEP_WORK
        if hurried:
            work = min(work, tuning.SHORT_CUT_STEP * core.graph.node_count + network.work - self._started_at)
        self.is_spent = push_flow(network, work if may_work else 0)
        energy, size = read_labels(cut)
        core.tolerance = SIZE_TOLERANCE * size
        # An arc that flow passes through holds at most two halves, and costs at least ADDITION_WORK an addition.
        cut.drift += ROUNDING * 2 * cut.largest_half * (network.work - self._counted_to) / ADDITION_WORK
        self._counted_to = network.work
        left = 2 * cut.drift if self.is_spent else math.inf
        if left > core.tolerance:
            terms = core.graph.node_count + core.graph.factor_count
            left = measure_gap(cut) * (1 + 2 * ROUNDING * terms) + 4 * ROUNDING * size
        if energy < self._energy:
            take_labelling(core, cut.labels)
            self._energy = energy
        self._bound = min(max(self._bound, energy - left), self._energy)
        core.energy, core.bound = self._energy, self._bound
        if not self.is_spent and hurried:
            self._fresh_turns = 0  # the next solve goes on from this flow
        if self.is_spent:
            self._learn(network.work - self._started_at)
            if left > core.tolerance and not self._is_afresh:  # rounding has built up in the residuals
                self._load(afresh=True)

    def _learn(self, work: int) -> None:
        """When most costs move, as under a moving camera, mending the old flow takes longer than a new one."""
        if self._is_afresh:
            self._fresh_work = work
        elif work > self._fresh_work:
            self._fresh_turns = tuning.FRESH_CUT_TURNS
        elif 2 * self._cut.drift > self._core.tolerance and not self._cut.has_tables:
            self._fresh_turns = 2  # once, so that the drift starts again from 0

    def write_messages(self) -> None:
        write_messages(self._cut)
