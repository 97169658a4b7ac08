"""All the state of one engine, and what it has proved."""

import functools
import math
from typing import Annotated, Any

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Ints, Ints32, Records, Struct, entry, inline, kernel
from dyninf.dual.forests import SpanningForest, fit_forest
from dyninf.dual.messages import Dual, fit_dual, new_dual
from dyninf.dual.packed_sweeps import PackedRegion, fit_packed
from dyninf.dual.region import Region, fit_region
from dyninf.dual.scores import factor_gap, node_gap
from dyninf.engine.active_set import ActiveSet, fit_active_set
from dyninf.model.graph import NONE, Graph
from dyninf.model.scale import sum_from_above, typical_differences
from dyninf.model.storage import footprint
from dyninf.model.sums import difference, value_of
from dyninf.primal.bandit import Bandit, new_bandit
from dyninf.primal.incumbent import Incumbent, fit_incumbent, new_incumbent
from dyninf.primal.neighbourhoods import Neighbourhood
from dyninf.rng import new_rng

# A proof may leave a gap of 1e-7 s + 1e-14 S, with S the sum of the sizes of the terms. So that huge costs which
# every good labelling pays do not loosen that, S is at most HUGE s for each term.
_SCALE_TOLERANCE, SIZE_TOLERANCE, HUGE = 1e-7, 1e-14, 1e4
_READING_ERROR = 2.0**-51  # of S: how far the difference of the rounded energy and bound can be from the true one

EDITED, SOLVED = 1, 2  # a stale core: its costs are new, or a whole-model solver has its energy and bound


class Dirty(Struct):
    """Nodes or factors that were edited: their heights are stale, and their terms out of the energy."""

    ids: Ints32
    count: int
    flags: Bytes


class Trail(Struct):
    """What a rollback restores: see `trail`."""

    saved: Bytes
    cursor: int
    entries: Annotated[Records, np.dtype([("kind", np.int64), ("index", np.int64), ("at", np.int64)])]
    entry_count: int
    tidy_size: int  # the cursor, when the trail last held nothing unneeded
    restoring: int
    epoch: int  # of the newest checkpoint, or 0 if there is none
    last_epoch: int
    node_epochs: Ints  # when each was last saved
    factor_epochs: Ints

    @functools.cached_property
    def places(self) -> list[Any]:
        """Of the marks, oldest first."""
        return []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Trail, ()  # a copy of an engine starts with no marks


class Core(Struct):
    graph: Graph
    dual: Dual
    incumbent: Incumbent
    active: ActiveSet
    trail: Trail
    bandit: Bandit
    near: Neighbourhood
    dirty_nodes: Dirty
    dirty_factors: Dirty
    obstacle: int  # a factor that ruled out a minimum cut, plus 1; or 0
    stale: int  # see `whole`
    known_nodes: int  # those from here on have no label yet
    reclaimed_footprint: int  # of the graph, when it last held nothing unused

    schedule: int
    fusing: int
    cutoff: float  # a solve stops once the bound reaches it
    sleepers_are_stuck: int  # waking them gained nothing, and nothing was edited since
    stuck_gap: float  # energy minus bound, when that last happened
    idle_gain: float
    forest_efficiency: float  # recent shares of a gap closed, per pass over the region
    sweep_efficiency: float
    first_rounds: int
    work: int

    scale: float  # s: a typical difference between costs
    finest_scale: float  # the same for proofs: lower, if most costs are huge and the rest decide
    ceiling: float  # a bound above this proves that no labelling is feasible
    negligible: float  # gaps this small cannot, even all together, stop a proof
    energy: float
    bound: float  # the best since the last edit
    gap: float  # the most that any labelling can be better by; more accurate than energy minus bound
    tolerance: float  # the largest gap that is a proof
    size: float  # S
    loose_term: int  # where `_is_tight` last found a gap: a node, or a factor after all nodes; NONE if nowhere

    region: Region  # scratch from here on
    forest: SpanningForest
    packed: PackedRegion
    has_gap: Bytes


def new_core(graph: Graph, schedule: int, history_size: int, fusing: bool, seed: int) -> Core:
    dual = new_dual(graph, history_size)
    core = Core(
        graph=graph,
        dual=dual,
        incumbent=new_incumbent(graph),
        active=ActiveSet(),
        trail=Trail(),
        cutoff=math.inf,
        gap=math.inf,
        stale=EDITED,
        bandit=new_bandit(),
        near=Neighbourhood(dual=dual, rng=new_rng(seed)),
        fusing=fusing,
        dirty_nodes=Dirty(),
        dirty_factors=Dirty(),
        schedule=schedule,
        reclaimed_footprint=footprint(graph),
        region=Region(),
        forest=SpanningForest(),
        packed=PackedRegion(),
    )
    make_room(core)
    return core


def make_room(core: Core, nodes: int = 0, factors: int = 0, message_size: int = 0, longest_row: int = 0) -> None:
    """Grow every array for the graph as it will be with this much more in it."""
    graph = core.graph
    nodes, factors = graph.node_count + nodes, graph.factor_count + factors
    longest_row = max(longest_row, graph.longest_factor, graph.most_labels)
    fit_dual(core.dual, nodes, factors, graph.message_size + message_size, longest_row)
    fit_incumbent(core.incumbent, nodes)
    fit_active_set(core.active, nodes)
    fit_for_rounds(core, nodes, factors, longest_row if nodes > graph.node_count else graph.most_labels)
    core.near.reserve("seeds", nodes, core.near.seed_count)
    for dirty, count in ((core.dirty_nodes, nodes), (core.dirty_factors, factors)):
        dirty.reserve("ids", count)
        dirty.reserve("flags", count)


def fit_for_rounds(core: Core, nodes: int, factors: int, most_labels: int) -> None:
    fit_region(core.region, nodes)
    fit_forest(core.forest, nodes, factors)
    fit_packed(core.packed, nodes, factors, most_labels, tuning.REGION_FOOTPRINT)
    core.reserve("has_gap", nodes)


@kernel
def measure_costs(core: Core) -> None:
    graph = core.graph
    core.scale, core.finest_scale = typical_differences(graph.typical, graph.node_count)
    core.ceiling = 2 * sum_from_above(graph.sizes) + core.scale
    core.dual.never, core.dual.huge = 8 * core.ceiling, HUGE * core.scale
    core.incumbent.real_gain = _SCALE_TOLERANCE * core.scale / 100
    core.negligible = 0.25 * _SCALE_TOLERANCE * core.finest_scale / (1 + graph.node_count + graph.factor_count)


@inline
def inflated_above(core: Core) -> float:
    return min(tuning.INFLATED * core.scale, core.ceiling)


@inline
def forget_proof(core: Core) -> None:
    core.bound, core.gap, core.loose_term = -math.inf, math.inf, max(core.loose_term, 0)


@entry
def read_sums(core: Core) -> None:
    """Bring `energy`, `bound`, `gap` and `tolerance` up to date. Nothing may be dirty."""
    minima = -math.inf if core.graph.unbounded_count else value_of(core.dual.minima)
    core.energy, core.size = value_of(core.incumbent.energy), value_of(core.incumbent.size)
    if (
        0 < core.bound - core.energy <= SIZE_TOLERANCE * core.size
    ):  # they differ by rounding, and the bound must not fall
        core.energy = core.bound
    raise_bound(core, minima if minima <= core.ceiling else math.inf, above_minima(core))
    # Half of s, since the largest difference in a row stands for its typical one.
    core.tolerance = _SCALE_TOLERANCE * core.finest_scale / 2 + SIZE_TOLERANCE * min(core.size, ordinary_size(core))


@inline
def ordinary_size(core: Core) -> float:
    """Return the most that the sizes of the terms add up to if none is huge."""
    return core.dual.huge * (core.graph.node_count + core.graph.factor_count)


@inline
def above_minima(core: Core) -> float:
    """Return the energy minus the sum of minima, with no digits lost to huge costs that are in both."""
    return math.inf if core.graph.unbounded_count else difference(core.incumbent.energy, core.dual.minima)


@entry
def raise_bound(core: Core, bound: float, gap: float) -> None:
    """Take in a `bound`, and a `gap` known to more digits than that (or inf), where they are better."""
    core.bound = min(max(core.bound, bound), core.energy)
    if core.energy < math.inf:
        core.gap = min(core.gap, gap, core.energy - core.bound + _READING_ERROR * core.size)


@inline
def is_proved(core: Core) -> bool:
    """Optimal, or infeasible."""
    return core.bound == math.inf or core.gap <= core.tolerance


@inline
def is_settled(core: Core) -> bool:
    """Proved, with so much to spare that the gaps left can be forgotten and later edits still be proved."""
    return core.bound == math.inf or core.gap <= core.tolerance / 8


def lacks_only_digits(core: Core) -> bool:
    """Return whether only the rounding of huge factors and their messages stands in the way of a proof.

    It says so once for each edit, so that a search that fails to supply the digits is not repeated.
    """
    return core.gap <= core.tolerance + SIZE_TOLERANCE * core.size and core.loose_term != NONE and _is_tight(core)


@entry
def _is_tight(core: Core) -> bool:
    """Return whether no term has a gap beyond its own rounding.

    The search starts at the gap that it found last, which an edit elsewhere leaves in place.
    """
    nodes, labels = core.graph.node_count, core.incumbent.labels
    terms = nodes + core.graph.factor_count
    for step in range(terms):
        term = (core.loose_term + step) % terms
        gap = node_gap(core.dual, term, labels[term]) if term < nodes else factor_gap(core.dual, term - nodes, labels)
        if gap > core.tolerance / terms:
            core.loose_term = term
            return False
    core.loose_term = NONE
    return True


@inline
def relative_gap(energy: float, bound: float) -> float:
    if energy == math.inf:
        return 0.0 if bound == math.inf else math.inf
    return (energy - bound) / max(1.0, abs(energy))
