"""Solving a two-label submodular model by a minimum cut: in each block of nodes, and then across their seam."""

import math

import numpy as np

from dyninf import tuning
from dyninf._jit import Ints
from dyninf.engine.dirty import take_labelling
from dyninf.engine.state.core import HUGE, SIZE_TOLERANCE, Core
from dyninf.flow.dynamic_cut import ROUNDING, Share, join_blocks, load_costs, new_cut, read_cut, write_messages
from dyninf.flow.maxflow import push_flow
from dyninf.flow.partition import separate
from dyninf.model.graph import NONE
from dyninf.model.sums import difference, value_of
from dyninf.threads import ThreadPool

_MESSAGE_ROUNDING = ROUNDING / 16  # of all flows: ones that dwarf the costs would drown them once read as messages
_LEEWAY = 2**8  # times the tolerance: the engine, which also knows the scale of the costs, may accept such a gap


class WholeCut:
    def __init__(self, core: Core, pool: ThreadPool) -> None:
        count = min(pool.count * tuning.CUT_BLOCKS_PER_THREAD, core.graph.node_count // tuning.NODES_PER_THREAD)
        self._core, self._pool = core, pool
        self._cut, self._shares = new_cut(core.dual, max(count, 1) if pool.count > 1 else 1)
        *self._blocks, self._seam = self._shares
        self.is_spent, self._has_flow = False, False
        self._plain_turns = self._factor_edits = self._work = 0

    @property
    def obstacle(self) -> int:
        """A factor for which the last load failed, or NONE."""
        return self._seam.obstacle if self._seam.obstacle != NONE else max(block.obstacle for block in self._blocks)

    def load(self, bound: float) -> bool:
        """Take the core's costs, and return whether they suit. If `bound` is finite, the energy must be current."""
        self._energy, self._bound = self._core.incumbent.energy.copy() if bound > -math.inf else None, bound
        self._gap = self._core.gap if bound > -math.inf else math.inf
        self._plain_turns -= 1
        self._leeway = _LEEWAY if bound == -math.inf else 1  # else the engine has had its turn
        return self._load()

    def _load(self) -> bool:
        cut, graph, self._is_plain = self._cut, self._core.graph, self._plain_turns > 0
        afresh, self._has_flow, self.is_spent = self._is_plain or not self._has_flow, False, False
        with_pairs, self._factor_edits = afresh or graph.factor_edits != self._factor_edits, graph.factor_edits
        work = self._short_step = min(tuning.SHORT_CUT_STEP * graph.node_count, tuning.CUT_STEP_WORK)
        if cut.has_tables and with_pairs:
            cut.table_slopes.fill(0)

        def load(share: Share) -> bool:
            return load_costs(share, afresh, with_pairs, not self._is_plain)

        def start(block: Share) -> bool:
            """Load a block and start its flow at once, since threads lose time whenever they wait for each other."""
            if is_loaded := load(block):
                self._push_block(block, work)
            return is_loaded

        separate(cut.partition)
        self._blocks.sort(key=lambda block: -block.search.work)  # the busiest first; no result depends on that
        self._has_flow = load(self._seam) and all(self._pool.share_out(self._blocks, start))
        return self._has_flow

    def advance(self, gap: float, time_limit: float) -> int:
        """Push some flow and read the cut. Return the work done since the last slice, loading included."""
        may_work, hurried = time_limit > 0, time_limit < math.inf
        core, work = self._core, self._short_step if hurried else tuning.CUT_STEP_WORK
        self._short_step = min(2 * self._short_step, tuning.CUT_STEP_WORK)
        self._has_flow = False  # in case Ctrl-C cuts the reading short
        is_maximal = self._push(work if may_work else 0)
        energy, left = self._read()
        self._has_flow, self.is_spent = True, is_maximal
        if self._energy is None or difference(energy, self._energy) < 0:
            take_labelling(core, self._cut.labels)
            self._energy = energy
        core.energy, self._gap = value_of(self._energy), min(self._gap, left)
        self._bound = min(max(self._bound, value_of(energy) - left - 4 * ROUNDING * core.size), core.energy)
        core.bound, core.gap = self._bound, self._gap
        if not is_maximal and hurried:
            self._plain_turns = 0  # the next solve goes on from this flow
        if is_maximal and left > self._leeway * core.tolerance and not self._is_plain:  # rounding has spoilt it
            self._plain_turns = tuning.FRESH_CUT_TURNS
            self._load()
        before, self._work = self._work, sum(share.search.work for share in self._shares)
        return self._work - before + 10 * core.graph.slot_count

    def _push(self, work: int) -> bool:
        """Push flow for about `work`, and return whether it is maximal."""
        if not self._cut.partition.is_joined:
            is_pushed = all(push_flow(block.search, 0) for block in self._blocks)
            if not (is_pushed or all(self._pool.share_out(self._blocks, lambda block: self._push_block(block, work)))):
                return False
            join_blocks(self._seam, max(block.search.time for block in self._blocks))
        return push_flow(self._seam.search, work)

    def _push_block(self, block: Share, work: int) -> bool:
        """Push flow in one block, with its share of a thread's `work`."""
        return push_flow(block.search, work // math.ceil(len(self._blocks) / self._pool.count))

    def _read(self) -> tuple[Ints, float]:
        """Return the energy of the cut's labels as a running sum, and the most by which it can exceed the optimum."""
        core, shares = self._core, self._shares
        read_cut(self._seam)
        self._pool.share_out(self._blocks, read_cut)
        core.size, terms = sum(share.size for share in shares), core.graph.node_count + core.graph.factor_count
        core.tolerance = SIZE_TOLERANCE * min(core.size, HUGE * self._sampled_scale() * terms)
        left = sum(share.gap * (1 + 2 * ROUNDING * terms) + _MESSAGE_ROUNDING * share.traffic for share in shares)
        return sum((block.energy for block in self._blocks), self._seam.energy), left

    def _sampled_scale(self) -> float:
        """Estimate `s` from some slopes and capacities, as measuring all new costs would outlast the cut."""
        graph, edges = self._core.graph, self._cut.partition.network.edges
        rows = self._cut.slopes[: graph.node_count], edges["capacity"][: graph.factor_count]
        sizes = abs(np.concatenate([row[:: len(row) // 64 + 1] for row in rows]))
        sizes = np.sort(sizes[sizes > 0])
        return float(sizes[len(sizes) // 8]) if len(sizes) else math.inf

    def write_messages(self) -> None:
        write_messages(self._cut, self._seam.corners)
