"""Rounds and fusion on several threads.

Each further thread works on a *twin* of the core: the same graph and messages, with scratch and sums of its own.
No thread reads what another writes, and each does a counted amount of work, so the result does not depend on timing.
"""

import functools
import math
from typing import Any

import numpy as np

from dyninf import tuning
from dyninf._jit import chain, entry, inline, span
from dyninf.dual.forests import SpanningForest
from dyninf.dual.packed_sweeps import PackedRegion
from dyninf.dual.region import Region, enlist, members, truncate
from dyninf.engine.active_set import can_go_on
from dyninf.engine.dirty import take_from
from dyninf.engine.fusion import Workshops, refine
from dyninf.engine.outcome import close_round
from dyninf.engine.rounds import ENDLESS, likely_work, run_default
from dyninf.engine.state.core import Core, Trail, fit_for_rounds
from dyninf.model.graph import slots_of
from dyninf.model.sums import new_sum
from dyninf.primal.bandit import spend
from dyninf.primal.incumbent import fit_incumbent, new_incumbent
from dyninf.primal.neighbourhoods import Neighbourhood
from dyninf.rng import Rng, uniform
from dyninf.threads import ThreadPool


def _new_twin(core: Core, **own: Any) -> Core:
    """With scratch for its messages, and empty sums. It lasts for one solve, so nothing that it shares can move."""
    graph = core.graph.shallow_copy(cursor=core.graph.cursor.copy(), breakpoints=core.graph.breakpoints.copy())
    scratch = {name: np.empty_like(getattr(core.dual, name)) for name in ("kept_beliefs", "belief", "marginal", "rows")}
    dual = core.dual.shallow_copy(graph=graph, minima=new_sum(), sent_total=0, **scratch)
    return core.shallow_copy(graph=graph, dual=dual, incumbent=new_incumbent(graph), trail=Trail(), **own)


def _new_sweeper(core: Core) -> Core:
    """It writes the core's own messages and labels, but only within its region."""
    graph, forest = core.graph, SpanningForest(last_chosen=core.forest.last_chosen)
    scratch = {"region": Region(), "forest": forest, "packed": PackedRegion(), "has_gap": np.empty(0, np.uint8)}
    twin = _new_twin(core, active=core.active.shallow_copy(), **scratch)
    for name in ("labels", "proposal", "is_changed", "in_component"):
        setattr(twin.incumbent, name, getattr(core.incumbent, name))
    fit_incumbent(twin.incumbent, graph.node_count)
    fit_for_rounds(twin, graph.node_count, graph.factor_count, graph.most_labels)
    return twin


def _new_fuser(core: Core) -> Core:
    """It only reads the core, and improves a labelling of its own."""
    twin = _new_twin(core, bandit=core.bandit.shallow_copy(arms=core.bandit.arms.copy()))
    twin.near = Neighbourhood(dual=twin.dual, rng=Rng(), seeds=core.near.seeds)
    fit_incumbent(twin.incumbent, core.graph.node_count)
    return twin


class Workers:
    """The threads of one solve."""

    def __init__(self, core: Core, pool: ThreadPool, workshops: Workshops) -> None:
        self._core, self._pool, self._workshops = core, pool, workshops
        self._long_from = core.work + tuning.WORK_BEFORE_SHARING

    def _is_worth_sharing(self) -> bool:
        """Twins take too long to make for a short solve. A user's compiled function need not be safe on two threads."""
        core = self._core
        is_long = core.work >= self._long_from or core.active.tail - core.active.head >= tuning.NODES_PER_THREAD
        return is_long and self._pool.count > 1 and not core.graph.callbacks.members

    @functools.cached_property
    def _sweepers(self) -> list[Core]:
        return [_new_sweeper(self._core) for _ in range(self._pool.count - 1)]

    def run_rounds(self, work: int, gap: float) -> bool:
        """`run_default`. Each twin takes a large region, and the core goes on elsewhere for about as long."""
        core = self._core
        if core.graph.node_count < tuning.SMALLEST_SHARED_MODEL or not (work and self._is_worth_sharing()):
            return run_default(core, work, gap, ENDLESS, ENDLESS)
        busy: list[Core] = []
        try:
            run_default(core, work, gap, tuning.SMALLEST_SHARED_ROUND, 0)
            if core.region.size:
                self._share_rounds(busy, gap)
        finally:
            try:
                self._end_sharing(busy)
            except KeyboardInterrupt:
                self._end_sharing(busy)
                raise
        return run_default(core, 0, gap, ENDLESS, ENDLESS)

    def _share_rounds(self, busy: list[Core], gap: float) -> None:
        core, work, large = self._core, 0, tuning.SMALLEST_SHARED_ROUND
        for twin in self._sweepers:
            if busy:
                run_default(core, work, gap, large, 0)
            if not core.region.size:
                break
            busy.append(twin)
            work = max(work, _hand_over(core, twin))
        workers = [*busy, core] if core.active.head < core.active.turn_end else busy
        self._pool.each(len(workers), lambda thread: run_default(workers[thread], work, gap, large, work + work // 2))

    def _end_sharing(self, busy: list[Core]) -> None:
        for twin in busy:
            _take_back(self._core, twin)
        _drop_region(self._core)

    @functools.cached_property
    def _fusers(self) -> list[tuple[Core, Workshops]]:
        return [(_new_fuser(self._core), Workshops()) for _ in range(self._pool.count - 1)]

    def fuse(self, work: int) -> None:
        """`refine`. Each twin makes other moves from the same labelling, and the core then takes what they gained."""
        core, share = self._core, min(self._core.bandit.allowance // self._pool.count, tuning.SHARED_FUSION_WORK)
        least = max(tuning.SMALLEST_SHARED_FUSION, tuning.FUSION_WORK_PER_COPY * core.graph.node_count)
        if share < least or not self._is_worth_sharing():
            refine(core, self._workshops.fitting(core), work)
            return
        for twin, _ in self._fusers:
            _start_from(core, twin)
        workers = [(worker, shops.fitting(worker)) for worker, shops in [(core, self._workshops), *self._fusers]]
        self._pool.each(len(workers), lambda thread: refine(*workers[thread], share))
        for twin, _ in self._fusers:
            _take_gains(core, twin)


@inline
def _set_fence(core: Core, region: Region, step: int) -> None:
    """Keeps other regions from sharing a factor with this one. Fences may overlap, and are lifted together."""
    graph, is_fenced = core.graph, core.active.is_fenced
    core.active.fences += step
    for node in members(region):
        is_fenced[node] = step > 0
        for own_slot in chain(graph.slots, graph.nodes[node].first_link):
            for slot in slots_of(graph, graph.slots[own_slot].factor):
                is_fenced[graph.slots[slot].node] = step > 0


@entry
def _drop_region(core: Core) -> None:
    truncate(core.region, 0)


@entry
def _hand_over(core: Core, twin: Core) -> int:
    """Give the twin the region that the core has grown. Returns the likely work of its round."""
    work, region, effort = likely_work(core), twin.region, twin.active
    for node in members(core.region):
        enlist(region, node)
    region.work, region.footprint, region.spent = core.region.work, core.region.footprint, 0
    effort.halo, effort.rounds, effort.sweeps = core.active.halo, core.active.rounds, core.active.sweeps
    effort.idle, effort.fine = core.active.idle, core.active.fine
    twin.idle_gain, twin.forest.number = core.idle_gain, core.forest.number
    _drop_region(core)
    _set_fence(core, region, 1)
    can_go_on(core.active)  # passes over the fenced nodes, so that the queue shows whether others are left
    return work


@entry
def _take_back(core: Core, twin: Core) -> None:
    if not twin.region.size:
        return
    _set_fence(core, twin.region, -1)
    incumbent, theirs = core.incumbent, twin.incumbent
    sums = (core.dual.minima, twin.dual.minima), (incumbent.energy, theirs.energy), (incumbent.size, theirs.size)
    for total, change in sums:
        for digit in range(len(total)):
            total[digit], change[digit] = total[digit] + change[digit], 0
    for node in span(theirs.changed, 0, theirs.changed_count):
        incumbent.changed[incumbent.changed_count] = node
        incumbent.changed_count += 1
    core.dual.sent_total += twin.dual.sent_total
    core.forest.number = max(core.forest.number, twin.forest.number)
    theirs.changed_count = twin.dual.sent_total = 0
    if twin.region.spent:  # else Ctrl-C came first, and its nodes are still awake
        close_round(core, twin)
    truncate(twin.region, 0)


def _start_from(core: Core, twin: Core) -> None:
    nodes, seeds, bandit = core.graph.node_count, core.near.seed_count, twin.bandit
    twin.incumbent.labels[:nodes] = twin.incumbent.proposal[:nodes] = core.incumbent.labels[:nodes]
    twin.incumbent.energy[:], twin.incumbent.size[:] = core.incumbent.energy, core.incumbent.size
    twin.dual.minima[:], twin.bound, twin.work = core.dual.minima, core.bound, 0
    twin.near.seed_count = seeds
    twin.near.rng.state = math.floor(uniform(core.near.rng) * 2**62)
    twin.near.next_seed = math.floor(uniform(core.near.rng) * seeds)
    bandit.arms[:], bandit.clock, bandit.gap = core.bandit.arms, core.bandit.clock, core.bandit.gap
    bandit.allowance, bandit.full_allowance = core.bandit.allowance, core.bandit.full_allowance
    bandit.gain, bandit.renewed_at = -math.inf, math.inf  # so that it neither wakes nodes nor renews


@entry
def _take_gains(core: Core, twin: Core) -> None:
    energy, allowance = core.energy, core.bandit.allowance
    take_from(core, span(twin.incumbent.labels, 0, core.graph.node_count))
    gain = energy - core.energy if energy < math.inf else core.scale * (core.energy < energy)
    spend(core.bandit, gain, min(twin.work, max(allowance - 1, 0)))  # `refine` has work to do when it runs out
    core.work += twin.work
