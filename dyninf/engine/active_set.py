"""Which nodes are awake, in what order, and how hard their regions have resisted."""

from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Ints32, Records, Struct, chain, entry, inline, kernel
from dyninf.dual.region import Region, enlist, truncate
from dyninf.model.graph import NONE, Graph, slots_of
from dyninf.model.potentials import work_of

WHOLE_GRAPH = 2**30  # as a halo

EFFORT = np.dtype(
    [
        ("ticket", np.int32),  # its place in the queue plus 1, or 0 if it is not awake
        ("halo", np.int32),  # how many steps its region reaches beyond it
        ("rounds", np.int16),  # since an edit woke it
        ("sweeps", np.int16),
        ("idle", np.int16),  # rounds in a row that gained next to nothing
        ("asleep", np.int8),  # it has a gap, which would not close
        ("fine", np.int8),  # that gap is too small for float32
    ]
)


class ActiveSet(Struct):
    efforts: Annotated[Records, EFFORT]
    queue: Ints32  # an entry counts only while it matches its node's ticket
    head: int
    tail: int
    turn_end: int  # entries from here on have had this turn, and do not draw a region to them
    is_fenced: Bytes  # of each node: it is in or beside a region that another thread is working on
    fences: int  # such regions

    # The effort of the region being worked on: the most of its awake nodes', but the fewest idle rounds.
    halo: int
    rounds: int
    sweeps: int
    idle: int
    fine: int


def fit_active_set(active: ActiveSet, nodes: int) -> None:
    active.reserve("efforts", nodes)
    active.reserve("is_fenced", nodes)
    active.reserve("queue", 2 * nodes + 1)


@kernel
def _drop_stale_entries(active: ActiveSet) -> None:
    kept = turn_end = 0
    for index in range(active.head, active.tail):
        node = active.queue[index]
        if active.efforts[node].ticket == index + 1:
            active.queue[kept] = node
            kept += 1
            active.efforts[node].ticket = kept
        if index < active.turn_end:
            turn_end = kept
    active.head, active.tail, active.turn_end = 0, kept, turn_end


@inline
def _append(active: ActiveSet, node: int) -> None:
    if active.tail == len(active.queue):
        _drop_stale_entries(active)
    active.queue[active.tail] = node
    active.tail += 1
    active.efforts[node].ticket = active.tail


@inline
def requeue(active: ActiveSet, node: int, source: ActiveSet) -> None:
    """Put the node at the back of the queue, with the effort of the region that `source` has just worked on."""
    _append(active, node)
    effort = active.efforts[node]
    effort.asleep = 0
    effort.halo, effort.rounds, effort.sweeps = source.halo, source.rounds, source.sweeps
    effort.idle, effort.fine = source.idle, source.fine


@inline
def start_afresh(active: ActiveSet) -> None:
    """Nodes requeued from now on have not resisted yet."""
    active.halo, active.sweeps = tuning.FIRST_HALO, tuning.FIRST_SWEEPS
    active.rounds = active.idle = active.fine = 0


@kernel
def next_awake(active: ActiveSet) -> int:
    while active.head < active.tail:
        if active.head >= active.turn_end:
            active.turn_end = active.tail
        node = active.queue[active.head]
        if active.efforts[node].ticket == active.head + 1:
            return int(node)
        active.head += 1
    active.head = active.tail = active.turn_end = 0
    return NONE


@kernel
def can_go_on(active: ActiveSet) -> bool:
    """Whether the first awake node may have a round. Fenced ones wait for the next turn, and that for the fences."""
    while active.fences and active.head < active.turn_end:
        node = active.queue[active.head]
        is_awake = active.efforts[node].ticket == active.head + 1
        if is_awake and not active.is_fenced[node]:
            return True
        active.head += 1
        if is_awake:
            active.efforts[node].ticket = 0
            _append(active, node)
    return not active.fences and next_awake(active) != NONE


@kernel
def dismiss_all(active: ActiveSet) -> None:
    for index in range(active.head, active.tail):
        active.efforts[active.queue[index]].ticket = 0
    active.head = active.tail = active.turn_end = 0


@inline
def _start_region(active: ActiveSet, region: Region, seed: int) -> None:
    active.halo = active.rounds = active.sweeps = region.work = region.footprint = 0
    active.idle, active.fine = active.efforts[seed].idle, 1


@inline
def _take_effort(active: ActiveSet, node: int) -> bool:
    """If it is the node's turn, let its effort count for the region."""
    effort = active.efforts[node]
    if not 0 < effort.ticket <= active.turn_end:
        return False
    active.halo, active.rounds = max(active.halo, effort.halo), max(active.rounds, effort.rounds)
    active.sweeps, active.idle = max(active.sweeps, effort.sweeps), min(active.idle, effort.idle)
    active.fine = min(active.fine, effort.fine)
    return True


@inline
def _count_slot(graph: Graph, region: Region, slot: int) -> None:
    region.work += work_of(graph, slot)
    region.footprint += graph.slots[slot].count + tuning.SLOT_FOOTPRINT


@inline
def is_full(region: Region, footprint: int) -> bool:
    return region.work > tuning.REGION_WORK or region.footprint > footprint


@entry
def take_whole_graph(active: ActiveSet, graph: Graph, region: Region, seed: int) -> bool:
    """Make the region all nodes, in order. False, with the region empty, if they do not fit."""
    if graph.message_size + graph.slot_count * tuning.SLOT_FOOTPRINT > tuning.REGION_FOOTPRINT:
        return False
    _start_region(active, region, seed)
    for node in range(graph.node_count):
        _take_effort(active, node)
        enlist(region, node)
        region.work += graph.nodes[node].count
        for slot in chain(graph.slots, graph.nodes[node].first_link):
            _count_slot(graph, region, slot)
        if is_full(region, tuning.REGION_FOOTPRINT):
            truncate(region, 0)
            return False
    return True


@kernel
def grow_region(active: ActiveSet, graph: Graph, region: Region, seed: int, least_halo: int, footprint: int) -> None:
    """The awake nodes that `seed` reaches from halo to halo, with their halos, while they fit."""
    reach = region.spare
    _start_region(active, region, seed)
    reach[0] = 0
    enlist(region, seed)
    head = 0
    while head < region.size and not is_full(region, footprint):
        node = region.nodes[head]
        if _take_effort(active, node):
            reach[head] = max(reach[head], active.efforts[node].halo, least_halo)
        onward = reach[head] - 1
        region.work += graph.nodes[node].count
        for own_slot in chain(graph.slots, graph.nodes[node].first_link):
            _count_slot(graph, region, own_slot)
            if onward >= 0:
                for slot in slots_of(graph, graph.slots[own_slot].factor):
                    neighbour = graph.slots[slot].node
                    rank = region.rank[neighbour]
                    if rank:
                        reach[rank - 1] = max(reach[rank - 1], onward)
                    elif not (active.fences and active.is_fenced[neighbour]):
                        reach[region.size] = onward
                        enlist(region, neighbour)
        head += 1
    truncate(region, head)
