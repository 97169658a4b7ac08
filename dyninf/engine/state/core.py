"""All the state of one engine, and what it has proved."""

import functools
import math
from typing import Annotated, Any

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Ints, Ints32, Records, Struct, chain, entry, inline, kernel, span
from dyninf.dual.forests import SpanningForest
from dyninf.dual.messages import Dual
from dyninf.dual.packed_sweeps import PackedRegion
from dyninf.dual.region import Region
from dyninf.dual.scores import factor_gap, node_gap
from dyninf.engine.active_set import ActiveSet
from dyninf.fields import Per, Room, State, derived, lasting, scratch, unrecorded
from dyninf.model.graph import NONE, Graph, slots_of
from dyninf.model.scale import sum_from_above, typical_differences
from dyninf.model.storage import footprint
from dyninf.model.sums import difference, value_of
from dyninf.primal.bandit import Bandit
from dyninf.primal.incumbent import Incumbent
from dyninf.primal.neighbourhoods import Neighbourhood
from dyninf.rng import new_rng

# A proof may leave a gap of 1e-7 s + 1e-14 S, with S the sum of the sizes of the terms. So that huge costs which
# every good labelling pays do not loosen that, S is at most HUGE s for each term.
_SCALE_TOLERANCE, SIZE_TOLERANCE, HUGE = 1e-7, 1e-14, 1e4
_READING_ERROR = 2.0**-51  # of S: how far the difference of the rounded energy and bound can be from the true one

SCHEDULES = ("auto", "forests", "static", "stars", "mplp", "trws")
EDITED, SOLVED = 1, 2  # a stale core: its costs are new, or a whole-model solver has its energy and bound


def _either_count(room: Room) -> int:
    return max(room.node_count, room.factor_count)


class Dirty(State):
    """Nodes or factors that were edited: their heights are stale, and their terms out of the energy."""

    count: int = derived()
    ids: Ints32 = derived(size=_either_count, used=(None, "count"), zeroed=False)
    flags: Bytes = unrecorded(size=_either_count, sparse=True)  # a rollback sets them from `ids`


@inline
def set_flags(dirty: Dirty, value: int) -> None:
    for index in span(dirty.ids, 0, dirty.count):
        dirty.flags[index] = value


class Trail(Struct):
    """The saved state that a rollback restores. The module `undo` writes and reads it."""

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
    counts: Ints  # of nodes, labels and so on: those to make room for, or those before a rollback
    needed: int  # bytes

    def __init__(self) -> None:
        super().__init__(counts=np.zeros(Per.MODEL, np.int64))

    @functools.cached_property
    def places(self) -> list[Any]:
        """The checkpoints of the marks, oldest first."""
        return []


_ANY, _COUNT = (-math.inf, math.inf), (0, 2**62)


class Core(State):
    graph: Graph
    dual: Dual
    incumbent: Incumbent
    active: ActiveSet
    bandit: Bandit
    near: Neighbourhood
    forest: SpanningForest
    dirty_nodes: Dirty
    dirty_factors: Dirty
    stale: int = derived(initial=EDITED)  # 0, EDITED or SOLVED: see `whole_model.solvers`
    known_nodes: int = derived()  # those from here on have no label yet

    schedule: int = lasting(valid=(0, len(SCHEDULES) - 1))
    fusing: int = lasting(valid=(0, 1))
    obstacle: int = lasting(valid=_COUNT)  # a factor that ruled out a minimum cut, plus 1; or 0
    sleepers_are_stuck: int = lasting(valid=(0, 1))  # waking them gained nothing, and nothing was edited since
    stuck_gap: float = lasting(valid=_ANY)  # energy minus bound, when that last happened
    forest_efficiency: float = lasting(valid=_ANY)  # recent shares of a gap closed, per pass over the region
    sweep_efficiency: float = lasting(valid=_ANY)
    first_rounds: int = lasting(valid=_COUNT)
    work: int = lasting(valid=_COUNT)
    forest_work: int = scratch()  # how much of this solve's work went to forests
    cutoff: float = derived(initial=math.inf)  # a solve stops once the bound reaches it
    idle_gain: float = derived()  # a round that closes a smaller share of its gap is idle

    scale: float = derived()  # s: a typical difference between costs
    finest_scale: float = derived()  # the same for proofs: lower, if most costs are huge and the rest decide
    ceiling: float = derived()  # a bound above this proves that no labelling is feasible
    negligible: float = derived()  # gaps this small cannot, even all together, stop a proof
    energy: float = derived()
    size: float = derived()  # S
    bound: float = lasting(valid=_ANY)  # the best since the last edit
    gap: float = lasting(valid=_ANY, initial=math.inf, since=2)  # energy minus bound, but to more digits
    tolerance: float = derived()  # the largest gap that is a proof
    loose_term: int = derived()  # where `_is_tight` last found a gap: a node, or a factor after all nodes; or NONE

    trail: Trail = scratch(initial=Trail)
    region: Region
    packed: PackedRegion
    has_gap: Bytes = scratch(Per.NODE)  # by position in the region


def new_core(graph: Graph, schedule: int, history_size: int, fusing: bool, seed: int) -> Core:
    graph.reclaimed_footprint = footprint(graph)
    core = Core(graph=graph, schedule=schedule, fusing=fusing)
    core.dual.history_size, core.near.rng = history_size, new_rng(seed)
    core.grow(Room.of(graph))
    return core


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
    """Return whether the incumbent is proved optimal, or the model infeasible."""
    return core.bound == math.inf or core.gap <= core.tolerance


@inline
def is_settled(core: Core) -> bool:
    """Return whether the proof has so much to spare that later edits can be proved without the gaps left."""
    return core.bound == math.inf or core.gap <= core.tolerance / 8


def lacks_only_digits(core: Core) -> bool:
    """Return whether only the rounding of huge factors and their messages stands in the way of a proof.

    It says so once for each edit, so that a search that fails to supply the digits is not repeated.
    """
    return core.gap <= core.tolerance + SIZE_TOLERANCE * core.size and core.loose_term != NONE and _is_tight(core)


@kernel
def _noise_at(graph: Graph, node: int) -> float:
    """Return the gap that the rounding of the node's largest factor can leave at it and at its other factors."""
    largest = 0.0
    for slot in chain(graph.slots, graph.nodes[node].first_slot):
        record = graph.factors[graph.slots[slot].factor]
        largest = max(largest, abs(record.weight) * graph.potentials[record.potential].magnitude)
    return largest * SIZE_TOLERANCE


@entry
def _is_tight(core: Core) -> bool:
    """Return whether no term has a gap beyond the rounding around it.

    The search starts at the gap that it found last, which an edit elsewhere leaves in place.
    """
    graph, nodes, labels = core.graph, core.graph.node_count, core.incumbent.labels
    terms = nodes + graph.factor_count
    for step in range(terms):
        term = (core.loose_term + step) % terms
        if term < nodes:
            gap = node_gap(core.dual, term, labels[term]) - _noise_at(graph, term)
        else:
            gap = factor_gap(core.dual, term - nodes, labels)
            for slot in slots_of(graph, term - nodes):
                gap -= _noise_at(graph, graph.slots[slot].node) if gap > 0 else 0.0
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
