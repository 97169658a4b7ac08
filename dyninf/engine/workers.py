"""The steps that run rounds and fusion, on several threads once a solve is long.

Each extra thread has a *worker*: a copy of the core with the same graph and messages, but its own scratch and sums.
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
from dyninf.engine.rounds import AUTO, has_awake, likely_work, run_default, run_reference
from dyninf.engine.scheduler import ENDLESS
from dyninf.engine.state.core import Core
from dyninf.fields import Field, Room, copy_of, declared, state_at
from dyninf.model.graph import slots_of
from dyninf.model.potentials import is_thread_safe
from dyninf.primal.bandit import Bandit, spend
from dyninf.primal.incumbent import Changes, Incumbent
from dyninf.rng import uniform
from dyninf.threads import ThreadPool

_SUMMED = [(path, field.name) for path, field in declared(Core) if field.summed]


def _new_worker(core: Core, *own: Field) -> Core:
    """Return a worker that also has the fields `own` to itself. It lasts for one solve, as arrays can move."""
    own = (*own, Changes.fields["nodes"])
    worker = copy_of(core, Room.of(core.graph), lambda field: any(field is mine for mine in own))
    worker.incumbent.changes.count = 0
    return worker


@entry
def _move_sum(total: Ints, change: Ints) -> None:
    """Add `change` (digits,) to `total` (digits,) and zero it, in one call that Ctrl-C cannot interrupt."""
    for digit in range(len(total)):
        total[digit], change[digit] = total[digit] + change[digit], 0


def _is_worth_sharing(core: Core, pool: ThreadPool, work_at_start: int) -> bool:
    """Workers take too long to make for a short solve, and a user's function may not be safe on two threads."""
    is_long = core.work >= work_at_start + tuning.WORK_BEFORE_SHARING
    is_wide = core.active.tail - core.active.head >= tuning.NODES_PER_THREAD
    return (is_long or is_wide) and pool.count > 1 and is_thread_safe(core.graph)


class Rounds:
    """The step that runs rounds. Each worker takes a large region, while the core goes on elsewhere."""

    method = "sweeps"

    def __init__(self, core: Core, pool: ThreadPool, gap: float) -> None:
        self._core, self._pool, self._gap, self._started = core, pool, gap, core.work

    @functools.cached_property
    def _workers(self) -> list[Core]:
        return [_new_worker(self._core) for _ in range(self._pool.count - 1)]

    def applies(self) -> bool:
        return has_awake(self._core)

    def advance(self, work: int) -> int:
        core, before = self._core, self._core.work
        is_small = core.graph.node_count < tuning.NODES_PER_THREAD
        if core.schedule != AUTO:
            run_reference(core, work, self._gap)
        elif is_small or not _is_worth_sharing(core, self._pool, self._started):
            run_default(core, work, self._gap, ENDLESS, ENDLESS)
        else:
            busy: list[Core] = []
            try:
                self._share(busy, work)
            finally:
                try:
                    self._join(busy)
                except KeyboardInterrupt:
                    self._join(busy)
                    raise
        return core.work - before

    def _share(self, busy: list[Core], small_work: int) -> None:
        core, gap, large, work = self._core, self._gap, tuning.SMALLEST_SHARED_ROUND, 0
        for thread in range(self._pool.count - 1):
            run_default(core, work if busy else small_work, gap, large, 0)
            if not core.region.size:
                break
            busy.append(self._workers[thread])
            work = max(work, _hand_over(core, busy[-1]))
        if busy:
            cores = [*busy, core] if core.active.head < core.active.turn_end else busy
            self._pool.each(len(cores), lambda thread: run_default(cores[thread], work, gap, large, work + work // 2))

    def _join(self, busy: list[Core]) -> None:
        for worker in busy:
            for path, name in _SUMMED:
                _move_sum(state_at(self._core, path).as_row(name), state_at(worker, path).as_row(name))
            _take_back(self._core, worker)
        truncate(self._core.region, 0)


class Fusion:
    """The step that makes fusion moves. Workers start from the same labelling, and the core takes their gains."""

    method = "fusion"

    def __init__(self, core: Core, pool: ThreadPool, workshops: Workshops) -> None:
        self._core, self._pool, self._workshops, self._started = core, pool, workshops, core.work

    @functools.cached_property
    def _workers(self) -> list[tuple[Core, Workshops]]:
        own = *Incumbent.fields.values(), Changes.fields["flags"], Bandit.fields["arms"]
        return [(_new_worker(self._core, *own), Workshops()) for _ in range(self._pool.count - 1)]

    def applies(self) -> bool:
        return self._core.bandit.allowance > 0 and self._core.bound < self._core.cutoff

    def advance(self, work: int) -> int:
        core, before = self._core, self._core.work
        share = min(core.bandit.allowance // self._pool.count, tuning.SHARED_FUSION_WORK)
        least = max(tuning.SMALLEST_SHARED_FUSION, tuning.FUSION_WORK_PER_COPY * core.graph.node_count)
        if work and share >= least and _is_worth_sharing(core, self._pool, self._started):
            for worker, _ in self._workers:
                _start_from(core, worker)
            jobs = [(each, shops.fitting(each)) for each, shops in [(core, self._workshops), *self._workers]]
            self._pool.each(len(jobs), lambda thread: refine(*jobs[thread], share))
            for worker, _ in self._workers:
                _take_gains(core, worker)
        elif work:
            refine(core, self._workshops.fitting(core), work)
        return core.work - before


@inline
def _set_fence(core: Core, region: Region, step: int) -> None:
    """Raise (`step` 1) or lift (-1) the fence that keeps other regions from sharing a factor with this one.

    Fences may overlap, so all must be lifted together.
    """
    graph, is_fenced = core.graph, core.active.is_fenced
    core.active.fences += step
    for node in members(region):
        is_fenced[node] = step > 0
        for own_slot in chain(graph.slots, graph.nodes[node].first_link):
            for slot in slots_of(graph, graph.slots[own_slot].factor):
                is_fenced[graph.slots[slot].node] = step > 0


@entry
def _hand_over(core: Core, worker: Core) -> int:
    """Give the worker the region that the core has grown, and return the likely work of its round."""
    work, region = likely_work(core), worker.region
    for node in members(core.region):
        enlist(region, node)
    region.work, region.footprint, region.spent = core.region.work, core.region.footprint, 0
    copy_bytes(as_bytes(worker.active.effort), as_bytes(core.active.effort))
    worker.idle_gain, worker.forest.number = core.idle_gain, core.forest.number
    truncate(core.region, 0)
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
