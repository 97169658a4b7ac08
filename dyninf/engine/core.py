"""All the state of one engine, and what it has proved."""

import functools
import math
from typing import Annotated, Any

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Ints, Ints32, Records, Struct, entry, inline, kernel
from dyninf.dual.compact import Compact, fit_compact
from dyninf.dual.forests import Forest, fit_forest
from dyninf.dual.region import Region, fit_region
from dyninf.dual.state import Dual, fit_dual, new_dual
from dyninf.engine.agenda import Agenda, fit_agenda
from dyninf.engine.ledger import Ledger, new_ledger
from dyninf.model.graph import Graph
from dyninf.model.scale import sum_from_above, typical_differences
from dyninf.model.storage import footprint
from dyninf.model.sums import value_of
from dyninf.primal.chance import new_chance
from dyninf.primal.incumbent import Incumbent, fit_incumbent, new_incumbent
from dyninf.primal.neighbourhoods import Neighbourhood

# "Optimal" means energy - bound <= 1e-7 s + 1e-14 S, with S the sum of the sizes of the terms.
_SCALE_TOLERANCE, SIZE_TOLERANCE = 1e-7, 1e-14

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
    agenda: Agenda
    trail: Trail
    ledger: Ledger
    near: Neighbourhood
    dirty_nodes: Dirty
    dirty_factors: Dirty
    obstacle: int  # a factor that ruled out a minimum cut, plus 1; or 0
    stale: int  # see `bulk`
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
    tolerance: float

    region: Region  # scratch from here on
    forest: Forest
    compact: Compact
    has_gap: Bytes


def new_core(graph: Graph, schedule: int, history_size: int, fusing: bool, seed: int) -> Core:
    dual = new_dual(graph, history_size)
    core = Core(
        graph=graph,
        dual=dual,
        incumbent=new_incumbent(graph),
        agenda=Agenda(),
        trail=Trail(),
        cutoff=math.inf,
        stale=EDITED,
        ledger=new_ledger(),
        near=Neighbourhood(dual=dual, chance=new_chance(seed)),
        fusing=fusing,
        dirty_nodes=Dirty(),
        dirty_factors=Dirty(),
        schedule=schedule,
        reclaimed_footprint=footprint(graph),
        region=Region(),
        forest=Forest(),
        compact=Compact(),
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
    fit_agenda(core.agenda, nodes)
    fit_for_rounds(core, nodes, factors, longest_row if nodes > graph.node_count else graph.most_labels)
    core.near.reserve("seeds", nodes, core.near.seed_count)
    for dirty, count in ((core.dirty_nodes, nodes), (core.dirty_factors, factors)):
        dirty.reserve("ids", count)
        dirty.reserve("flags", count)


def fit_for_rounds(core: Core, nodes: int, factors: int, most_labels: int) -> None:
    fit_region(core.region, nodes)
    fit_forest(core.forest, nodes, factors)
    fit_compact(core.compact, nodes, factors, most_labels, tuning.REGION_FOOTPRINT)
    core.reserve("has_gap", nodes)


@kernel
def measure_costs(core: Core) -> None:
    graph = core.graph
    core.scale, core.finest_scale = typical_differences(graph.typical, graph.node_count)
    core.ceiling = 2 * sum_from_above(graph.sizes) + core.scale
    core.dual.never = 8 * core.ceiling
    core.negligible = 0.25 * _SCALE_TOLERANCE * core.finest_scale / (1 + graph.node_count + graph.factor_count)


@inline
def inflated_above(core: Core) -> float:
    return min(tuning.INFLATED * core.scale, core.ceiling)


@entry
def read_sums(core: Core) -> None:
    """Bring `energy`, `bound` and `tolerance` up to date. Nothing may be dirty."""
    minima = -math.inf if core.graph.unbounded_count else value_of(core.dual.minima)
    core.energy, size = value_of(core.incumbent.energy), value_of(core.incumbent.size)
    if 0 < core.bound - core.energy <= SIZE_TOLERANCE * size:  # they differ by rounding, and the bound must not fall
        core.energy = core.bound
    core.bound = min(max(core.bound, minima if minima <= core.ceiling else math.inf), core.energy)
    # Half of s, since the largest difference in a row stands for its typical one.
    core.tolerance = _SCALE_TOLERANCE * core.finest_scale / 2 + SIZE_TOLERANCE * size


@inline
def is_proved(core: Core) -> bool:
    """Optimal, or infeasible."""
    return core.bound == math.inf or core.energy - core.bound <= core.tolerance


@inline
def is_settled(core: Core) -> bool:
    """Proved, with so much to spare that the gaps left can be forgotten and later edits still be proved."""
    return core.bound == math.inf or core.energy - core.bound <= core.tolerance / 8


@inline
def relative_gap(energy: float, bound: float) -> float:
    if energy == math.inf:
        return 0.0 if bound == math.inf else math.inf
    return (energy - bound) / max(1.0, abs(energy))
