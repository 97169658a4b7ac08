"""Solving a `PackedModel`: one pass over the new costs, then rounds on the nodes where a gap is left.

Its bound is computed in float32 and pays for that rounding, so it can meet a `gap` but proves nothing.
"""

import itertools
import math

import numpy as np

from dyninf import tuning
from dyninf._jit import Ints
from dyninf.dual.packed_model import PackedModel, Seams, load_costs, prepare, read_messages, sweep_block, write_messages
from dyninf.dual.packed_sweeps import packed_for_all
from dyninf.engine.dirty import take_labelling
from dyninf.engine.effort import RegionEffort, count_round, start_afresh
from dyninf.engine.state.core import Core
from dyninf.engine.whole_model.scores import adopt, choose, is_proposal_better, new_scores, propose, score_run
from dyninf.model.sums import new_sum, value_of
from dyninf.threads import ThreadPool


class WholeSweeps:
    def __init__(self, core: Core, model: PackedModel, pool: ThreadPool) -> None:
        self._core, self._model, self._pool, self._nodes = core, model, pool, core.graph.node_count
        self._scores = new_scores(core, model)
        whole = model.whole
        self._work_each = (1 + model.edge_count // self._nodes + 1) * (whole.stride + 4)  # for a node in a pass
        self._seams = Seams(model, pool.count if self._nodes >= pool.count * tuning.NODES_PER_THREAD else 1)
        self._blocks = [packed_for_all(core.graph) for _ in range(pool.count)]
        self._scratch = [np.zeros(whole.stride + 64, np.float32)[: whole.stride] for _ in range(pool.count)]
        pool.each(len(self._seams.views), lambda thread: prepare(model, *self._seams.cuts[thread : thread + 2]))
        self.is_spent, self._effort, self._shift, self._repeats = False, RegionEffort(), 0.0, 0

    def load(self, with_messages: bool) -> bool:
        """Take the core's costs, and its messages if asked to. Return whether the costs suit packed sweeps."""
        offsets = self._pool.split(self._nodes, lambda _, *run: load_costs(self._model, *run), tuning.NODES_PER_THREAD)
        self._offset = sum(offsets)
        if not math.isfinite(self._offset):
            return False
        if with_messages and self._core.known_nodes:
            read_messages(self._model)
        self._is_scored = self.is_spent = False
        start_afresh(self._effort, tuning.WHOLE_HALO, tuning.WHOLE_SWEEPS)
        return True

    def write_messages(self) -> None:
        write_messages(self._model)

    def advance(self, gap: float, time_limit: float) -> int:
        """Run one round, and return its work."""
        core, may_work, self._work = self._core, time_limit > 0, 0
        if not self._is_scored:
            choose(self._scores, -1)
            if may_work:
                self._sweep(1 if self._model.edge_count < self._nodes else tuning.FIRST_WHOLE_SWEEPS)
            self._relabel_all()
        elif may_work:
            before, seeds = core.energy - core.bound, choose(self._scores, self._effort.halo)
            self._sweep(self._effort.sweeps)
            self._propose()
            adopt(self._scores)
            self._score()
            closed = 1 - (core.energy - core.bound) / before if 0 < before < math.inf else 0.0
            is_idle = closed < tuning.WHOLE_IDLE_GAIN
            sleeps = count_round(self._effort, closed, is_idle, True, tuning.PATIENCE, tuning.MOST_ROUNDS)
            few_left = gap < 0 and seeds < tuning.WHOLE_LEFTOVER * self._nodes
            self.is_spent = sleeps or few_left or not seeds
        return self._work

    @property
    def _nodes_per_thread(self) -> int:
        is_scattered = self._model.chosen_count < self._nodes
        return tuning.NODES_PER_THREAD // tuning.SCATTERED_SLOWDOWN + 1 if is_scattered else tuning.NODES_PER_THREAD

    def _sweep(self, repeats: int) -> None:
        model, pool, count = self._model, self._pool, self._model.chosen_count
        work = count * self._work_each
        self._repeats = repeats = max(1, min(repeats, tuning.WHOLE_ROUND_WORK // (work + 1)))
        self._work += repeats * work
        slack = tuning.SWEEP_SLACK, tuning.RESTING_SLACK
        if count == self._nodes and (repeats < tuning.WHOLE_SWEEPS or self._seams.are_too_wide):
            views, runs = self._seams.views, self._seams.cuts

            def sweep_in_place(thread: int) -> None:
                sweep_block(model, views[thread], runs[thread], runs[thread + 1], repeats, *slack)

            self._seams.while_cut(lambda: pool.each(len(views), sweep_in_place))
            return
        blocks = 1
        if count >= self._nodes_per_thread and not self._seams.are_too_wide:
            blocks = pool.count * math.ceil(work / (pool.count * tuning.REGION_FOOTPRINT / 2))
        self._shift = (self._shift + 0.618) % 1  # so that no edge lies between two blocks round after round
        cuts = [0, *(int((index + 0.3 * self._shift - 0.15) * count / blocks) for index in range(1, blocks)), count]

        def sweep(thread: int, first: int, stop: int) -> None:
            for start, end in itertools.pairwise(cuts[first : stop + 1]):
                sweep_block(model, self._blocks[thread], start, end, repeats, *slack)

        pool.split(blocks, sweep, 1)

    def _propose(self) -> None:
        def run(thread: int, first: int, stop: int) -> None:
            propose(self._scores, self._scratch[thread], first, stop)

        self._pool.split(self._model.chosen_count, run, self._nodes_per_thread)

    def _relabel_all(self) -> None:
        """Take all of the first rounding of new costs, or none of it. Comparing group by group takes too long."""
        core, incumbent = self._core, self._core.incumbent
        self._propose()
        if core.known_nodes == self._nodes and not is_proposal_better(self._scores):
            incumbent.proposal[:] = incumbent.labels
        take_labelling(core, incumbent.proposal)
        core.bound, self._heights = -math.inf, 0.0
        core.incumbent.energy[:] = 0
        self._score()
        self._is_scored = True

    def _score(self) -> None:
        def score(thread: int, first: int, stop: int) -> tuple[float, int, Ints]:
            energy = new_sum()
            return *score_run(self._scores, self._scratch[thread], first, stop, self._repeats, pricing, energy), energy

        core, pricing = self._core, not self._is_scored
        for rise, sent, energy in self._pool.split(self._model.chosen_count, score, self._nodes_per_thread):
            core.incumbent.energy += energy
            self._heights += rise
            core.dual.sent_total += sent
        self._repeats = 0
        core.energy, core.gap = value_of(core.incumbent.energy), math.inf
        bound = self._offset + self._heights
        core.bound = min(max(core.bound, bound), math.nextafter(core.energy, -math.inf))
