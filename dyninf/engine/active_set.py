"""Which nodes are awake, in what order, and how hard their regions have resisted."""

from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Ints32, Records, chain, entry, inline, kernel
from dyninf.dual.region import Region, enlist, truncate
from dyninf.engine.effort import WHOLE_GRAPH, RegionEffort
from dyninf.fields import Per, State, lasting, scratch
from dyninf.model.graph import NONE, Graph, last_node, slots_of
from dyninf.model.potentials import work_of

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
_VALID_EFFORTS = {
    "ticket": (0, lambda core: core.active.tail),
    "halo": (0, WHOLE_GRAPH),
    "asleep": (0, 1),
    "fine": (0, 1),
}
_VALID_EFFORTS |= dict.fromkeys(("rounds", "sweeps", "idle"), (0, 2**14))


class ActiveSet(State):
    tail: int = lasting(valid=(0, 2**31 - 1))
    head: int = lasting(valid=(0, lambda core: core.active.tail))
    turn_end: int = lasting(valid=(0, lambda core: core.active.tail))  # the entries from here on wait for the next turn
    queue: Ints32 = lasting(  # an entry counts only while it matches its node's ticket
        valid=(0, last_node), size=lambda room: 2 * room.node_count + 1, used=("head", "tail")
    )
    efforts: Annotated[Records, EFFORT] = lasting(Per.NODE, _VALID_EFFORTS)
    effort: RegionEffort  # of the current region: the most of its awake nodes', but the fewest idle rounds
    is_fenced: Bytes = scratch(Per.NODE)  # it is in or beside a region that another thread is working on
    fences: int = scratch()  # the number of such regions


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
def requeue(active: ActiveSet, node: int, source: RegionEffort) -> None:
    """Put the node at the back of the queue, with the effort of the region that it was last in."""
    _append(active, node)
    effort = active.efforts[node]
    effort.asleep = 0
    effort.halo, effort.rounds, effort.sweeps = source.halo, source.rounds, source.sweeps
    effort.idle, effort.fine = source.idle, source.fine


@kernel
def next_awake(active: ActiveSet) -> int:
    """Return the first awake node, or NONE. A new turn begins when all of the last have had theirs."""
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
    """Return whether a round can start. Fenced nodes wait for the next turn, which waits for the fences to lift."""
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
    active.effort.halo = active.effort.rounds = active.effort.sweeps = region.work = region.footprint = 0
    active.effort.idle, active.effort.fine = active.efforts[seed].idle, 1


@inline
def _take_effort(active: ActiveSet, node: int) -> bool:
    """Return whether it is the node's turn. If so, merge its effort into the region's."""
    effort = active.efforts[node]
    if not 0 < effort.ticket <= active.turn_end:
        return False
    most = active.effort
    most.halo, most.rounds = max(most.halo, effort.halo), max(most.rounds, effort.rounds)
    most.sweeps, most.idle = max(most.sweeps, effort.sweeps), min(most.idle, effort.idle)
    most.fine = min(most.fine, effort.fine)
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
    """Make the region all nodes, in order. If they do not fit, leave it empty and return False."""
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
    """Fill the region with the awake nodes that `seed` reaches from halo to halo, and their halos, while they fit."""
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
