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


class Agenda(Struct):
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


def fit_agenda(agenda: Agenda, nodes: int) -> None:
    agenda.reserve("efforts", nodes)
    agenda.reserve("is_fenced", nodes)
    agenda.reserve("queue", 2 * nodes + 1)


@kernel
def _drop_stale_entries(agenda: Agenda) -> None:
    kept = turn_end = 0
    for index in range(agenda.head, agenda.tail):
        node = agenda.queue[index]
        if agenda.efforts[node].ticket == index + 1:
            agenda.queue[kept] = node
            kept += 1
            agenda.efforts[node].ticket = kept
        if index < agenda.turn_end:
            turn_end = kept
    agenda.head, agenda.tail, agenda.turn_end = 0, kept, turn_end


@inline
def _append(agenda: Agenda, node: int) -> None:
    if agenda.tail == len(agenda.queue):
        _drop_stale_entries(agenda)
    agenda.queue[agenda.tail] = node
    agenda.tail += 1
    agenda.efforts[node].ticket = agenda.tail


@inline
def requeue(agenda: Agenda, node: int, source: Agenda) -> None:
    """Put the node at the back of the queue, with the effort of the region that `source` has just worked on."""
    _append(agenda, node)
    effort = agenda.efforts[node]
    effort.asleep = 0
    effort.halo, effort.rounds, effort.sweeps = source.halo, source.rounds, source.sweeps
    effort.idle, effort.fine = source.idle, source.fine


@inline
def start_afresh(agenda: Agenda) -> None:
    """Nodes requeued from now on have not resisted yet."""
    agenda.halo, agenda.sweeps = tuning.FIRST_HALO, tuning.FIRST_SWEEPS
    agenda.rounds = agenda.idle = agenda.fine = 0


@kernel
def next_awake(agenda: Agenda) -> int:
    while agenda.head < agenda.tail:
        if agenda.head >= agenda.turn_end:
            agenda.turn_end = agenda.tail
        node = agenda.queue[agenda.head]
        if agenda.efforts[node].ticket == agenda.head + 1:
            return int(node)
        agenda.head += 1
    agenda.head = agenda.tail = agenda.turn_end = 0
    return NONE


@kernel
def can_go_on(agenda: Agenda) -> bool:
    """Whether the first awake node may have a round. Fenced ones wait for the next turn, and that for the fences."""
    while agenda.fences and agenda.head < agenda.turn_end:
        node = agenda.queue[agenda.head]
        is_awake = agenda.efforts[node].ticket == agenda.head + 1
        if is_awake and not agenda.is_fenced[node]:
            return True
        agenda.head += 1
        if is_awake:
            agenda.efforts[node].ticket = 0
            _append(agenda, node)
    return not agenda.fences and next_awake(agenda) != NONE


@kernel
def dismiss_all(agenda: Agenda) -> None:
    for index in range(agenda.head, agenda.tail):
        agenda.efforts[agenda.queue[index]].ticket = 0
    agenda.head = agenda.tail = agenda.turn_end = 0


@inline
def _start_region(agenda: Agenda, region: Region, seed: int) -> None:
    agenda.halo = agenda.rounds = agenda.sweeps = region.work = region.footprint = 0
    agenda.idle, agenda.fine = agenda.efforts[seed].idle, 1


@inline
def _take_effort(agenda: Agenda, node: int) -> bool:
    """If it is the node's turn, let its effort count for the region."""
    effort = agenda.efforts[node]
    if not 0 < effort.ticket <= agenda.turn_end:
        return False
    agenda.halo, agenda.rounds = max(agenda.halo, effort.halo), max(agenda.rounds, effort.rounds)
    agenda.sweeps, agenda.idle = max(agenda.sweeps, effort.sweeps), min(agenda.idle, effort.idle)
    agenda.fine = min(agenda.fine, effort.fine)
    return True


@inline
def _count_slot(graph: Graph, region: Region, slot: int) -> None:
    region.work += work_of(graph, slot)
    region.footprint += graph.slots[slot].count + tuning.SLOT_FOOTPRINT


@inline
def is_full(region: Region, footprint: int) -> bool:
    return region.work > tuning.REGION_WORK or region.footprint > footprint


@entry
def take_whole_graph(agenda: Agenda, graph: Graph, region: Region, seed: int) -> bool:
    """Make the region all nodes, in order. False, with the region empty, if they do not fit."""
    if graph.message_size + graph.slot_count * tuning.SLOT_FOOTPRINT > tuning.REGION_FOOTPRINT:
        return False
    _start_region(agenda, region, seed)
    for node in range(graph.node_count):
        _take_effort(agenda, node)
        enlist(region, node)
        region.work += graph.nodes[node].count
        for slot in chain(graph.slots, graph.nodes[node].first_link):
            _count_slot(graph, region, slot)
        if is_full(region, tuning.REGION_FOOTPRINT):
            truncate(region, 0)
            return False
    return True


@kernel
def grow_region(agenda: Agenda, graph: Graph, region: Region, seed: int, least_halo: int, footprint: int) -> None:
    """The awake nodes that `seed` reaches from halo to halo, with their halos, while they fit."""
    reach = region.spare
    _start_region(agenda, region, seed)
    reach[0] = 0
    enlist(region, seed)
    head = 0
    while head < region.size and not is_full(region, footprint):
        node = region.nodes[head]
        if _take_effort(agenda, node):
            reach[head] = max(reach[head], agenda.efforts[node].halo, least_halo)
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
                    elif not (agenda.fences and agenda.is_fenced[neighbour]):
                        reach[region.size] = onward
                        enlist(region, neighbour)
        head += 1
    truncate(region, head)
