"""Rounds and fusion on several threads.

Each further thread works on a copy of the core: the same graph and messages, with scratch and sums of its own.
No thread reads what another writes, and each does a counted amount of work, so the result does not depend on timing.
"""

import functools
import math

from dyninf import tuning
from dyninf._jit import Ints, as_bytes, chain, copy_bytes, entry, inline, span
from dyninf.dual.region import Region, enlist, members, truncate
from dyninf.engine.active_set import can_go_on
from dyninf.engine.dirty import take_from
from dyninf.engine.fusion import Workshops, refine
from dyninf.engine.outcome import close_round
from dyninf.engine.rounds import ENDLESS, likely_work, run_default
from dyninf.engine.state.core import Core
from dyninf.fields import (
    Field,
    Room,
    copy_of,
    declared,
    state_at,
)
from dyninf.model.graph import slots_of
from dyninf.primal.bandit import Bandit, spend
from dyninf.primal.incumbent import Changes, Incumbent
from dyninf.rng import uniform
from dyninf.threads import ThreadPool

_SUMMED = [(path, field.name) for path, field in declared(Core) if field.summed]


def _new_worker(core: Core, *own: Field) -> Core:
    """Return a thread's copy, which also has its `own` fields to itself. It lasts for one solve, as arrays can move."""
    own = (*own, Changes.fields["nodes"])
    worker = copy_of(core, Room.of(core.graph), lambda field: any(field is mine for mine in own))
    worker.incumbent.changes.count = 0
    return worker


@entry
def _move_sum(total: Ints, change: Ints) -> None:
    """Add `change` to `total`, which is as long, and zero it: in one call, which Ctrl-C cannot part."""
    for digit in range(len(total)):
        total[digit], change[digit] = total[digit] + change[digit], 0


class Workers:
    """The threads of one solve."""

    def __init__(self, core: Core, pool: ThreadPool, workshops: Workshops) -> None:
        self._core, self._pool, self._workshops = core, pool, workshops
        self._long_from = core.work + tuning.WORK_BEFORE_SHARING

    def _is_worth_sharing(self) -> bool:
        """Copies take too long to make for a short solve, and a user's function may not be safe on two threads."""
        core = self._core
        is_long = core.work >= self._long_from or core.active.tail - core.active.head >= tuning.NODES_PER_THREAD
        return is_long and self._pool.count > 1 and not core.graph.callbacks.members

    @functools.cached_property
    def _sweepers(self) -> list[Core]:
        return [_new_worker(self._core) for _ in range(self._pool.count - 1)]

    def run_rounds(self, work: int, gap: float) -> bool:
        """`run_default`. Each worker takes a large region, and the core goes on elsewhere for about as long."""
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
        for worker in self._sweepers:
            if busy:
                run_default(core, work, gap, large, 0)
            if not core.region.size:
                break
            busy.append(worker)
            work = max(work, _hand_over(core, worker))
        cores = [*busy, core] if core.active.head < core.active.turn_end else busy
        self._pool.each(len(cores), lambda thread: run_default(cores[thread], work, gap, large, work + work // 2))

    def _end_sharing(self, busy: list[Core]) -> None:
        for worker in busy:
            for path, name in _SUMMED:
                _move_sum(state_at(self._core, path).as_row(name), state_at(worker, path).as_row(name))
            _take_back(self._core, worker)
        _drop_region(self._core)

    @functools.cached_property
    def _fusers(self) -> list[tuple[Core, Workshops]]:
        own = *Incumbent.fields.values(), Changes.fields["flags"], Bandit.fields["arms"]
        return [(_new_worker(self._core, *own), Workshops()) for _ in range(self._pool.count - 1)]

    def fuse(self, work: int) -> None:
        """`refine`. Each worker makes other moves from the same labelling, and the core then takes what they gained."""
        core, share = self._core, min(self._core.bandit.allowance // self._pool.count, tuning.SHARED_FUSION_WORK)
        least = max(tuning.SMALLEST_SHARED_FUSION, tuning.FUSION_WORK_PER_COPY * core.graph.node_count)
        if share < least or not self._is_worth_sharing():
            refine(core, self._workshops.fitting(core), work)
            return
        for worker, _ in self._fusers:
            _start_from(core, worker)
        jobs = [(each, shops.fitting(each)) for each, shops in [(core, self._workshops), *self._fusers]]
        self._pool.each(len(jobs), lambda thread: refine(*jobs[thread], share))
        for worker, _ in self._fusers:
            _take_gains(core, worker)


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
def _hand_over(core: Core, worker: Core) -> int:
    """Give the worker the region that the core has grown. Returns the likely work of its round."""
    work, region = likely_work(core), worker.region
    for node in members(core.region):
        enlist(region, node)
    region.work, region.footprint, region.spent = core.region.work, core.region.footprint, 0
    copy_bytes(as_bytes(worker.active.effort), as_bytes(core.active.effort))
    worker.idle_gain, worker.forest.number = core.idle_gain, core.forest.number
    _drop_region(core)
    _set_fence(core, region, 1)
    can_go_on(core.active)  # passes over the fenced nodes, so that the queue shows whether others are left
    return work


@entry
def _take_back(core: Core, worker: Core) -> None:
    if not worker.region.size:
        return
    _set_fence(core, worker.region, -1)
    changes, theirs = core.incumbent.changes, worker.incumbent.changes
    for node in span(theirs.nodes, 0, theirs.count):
        changes.nodes[changes.count] = node
        changes.count += 1
    theirs.count, core.forest.number = 0, max(core.forest.number, worker.forest.number)
    if worker.region.spent:  # else Ctrl-C came first, and its nodes are still awake
        close_round(core, worker)
    truncate(worker.region, 0)


def _start_from(core: Core, worker: Core) -> None:
    nodes, seeds, bandit = core.graph.node_count, core.near.seed_count, worker.bandit
    worker.incumbent.labels[:nodes] = worker.incumbent.proposal[:nodes] = core.incumbent.labels[:nodes]
    worker.incumbent.energy[:], worker.incumbent.size[:] = core.incumbent.energy, core.incumbent.size
    worker.dual.minima[:], worker.bound, worker.work = core.dual.minima, core.bound, 0
    worker.near.seed_count = seeds
    worker.near.rng.state = math.floor(uniform(core.near.rng) * 2**62)
    worker.near.next_seed = math.floor(uniform(core.near.rng) * seeds)
    bandit.arms[:], bandit.clock, bandit.gap = core.bandit.arms, core.bandit.clock, core.bandit.gap
    bandit.allowance, bandit.full_allowance = core.bandit.allowance, core.bandit.full_allowance
    bandit.gain, bandit.renewed_at = -math.inf, math.inf  # so that it neither wakes nodes nor renews


@entry
def _take_gains(core: Core, worker: Core) -> None:
    energy, allowance = core.energy, core.bandit.allowance
    take_from(core, span(worker.incumbent.labels, 0, core.graph.node_count))
    gain = energy - core.energy if energy < math.inf else core.scale * (core.energy < energy)
    spend(core.bandit, gain, min(worker.work, max(allowance - 1, 0)))  # `refine` has work to do when it runs out
    core.work += worker.work
