"""A region: the connected nodes that one round works on, in the order it visits them."""

from dyninf._jit import Ints, Ints32, chain, entry, inline, kernel, span
from dyninf.fields import Per, State, scratch
from dyninf.model.graph import Graph, other_slot, slots_of

_INSERTION_SORT_UP_TO = 32


class Region(State):
    nodes: Ints32 = scratch(Per.NODE, zeroed=False)
    size: int = scratch()
    rank: Ints32 = scratch(Per.NODE)  # of every node of the graph: its position in `nodes` plus 1, or 0 if outside
    work: int = scratch()  # of one pull into every slot of the region
    footprint: int = scratch()  # in the cache, as a number of message entries
    spare: Ints32 = scratch(Per.NODE, zeroed=False)
    buckets: Ints = scratch(size=lambda room: 257, zeroed=False)

    # The outcome of the round on this region.
    gap: float = scratch()
    spent: int = scratch()  # work
    sleeps: int = scratch()
    by_forest: int = scratch()  # 1 if a forest updated it, and 0 if sweeps did


@inline
def members(region: Region) -> Ints32:
    return span(region.nodes, 0, region.size)


@inline
def enlist(region: Region, node: int) -> None:
    region.nodes[region.size] = node
    region.size += 1
    region.rank[node] = region.size


@entry
def truncate(region: Region, size: int) -> None:
    for node in span(region.nodes, size, region.size - size):
        region.rank[node] = 0
    region.size = size


@kernel
def reorder(region: Region, order: Ints32) -> None:
    """Make `order` (size,), which lists the same nodes, the order of the region."""
    for position in range(region.size):
        region.nodes[position] = order[position]
        region.rank[order[position]] = position + 1


@inline
def ends_around(graph: Graph, region: Region, slot: int) -> tuple[int, int]:
    """Count the other nodes of the slot's factor that come before its own in the region, and those after."""
    end = graph.slots[slot]
    own = region.rank[end.node]
    if graph.factors[end.factor].order == 2:
        rank = region.rank[graph.slots[other_slot(graph, end.factor, slot)].node]
        return int(0 < rank < own), int(rank > own)
    before = after = 0
    for other in slots_of(graph, end.factor):
        rank = region.rank[graph.slots[other].node]
        before += int(0 < rank < own)
        after += int(rank > own)
    return before, after


@kernel
def is_tree(graph: Graph, region: Region) -> bool:
    """Return whether the region, which is connected, has no more links than a tree needs."""
    links = 0
    for node in members(region):
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            links += int(ends_around(graph, region, slot)[0] > 0)
        if links >= region.size:
            return False
    return True


@kernel
def sort_by_id(region: Region) -> None:
    """Sort the region. Ids usually follow the geometry, so sweeps then get long chains and read memory in order."""
    nodes, spare = members(region), span(region.spare, 0, region.size)
    if len(nodes) <= _INSERTION_SORT_UP_TO:
        for placed in range(1, len(nodes)):
            node, position = nodes[placed], placed
            while position and nodes[position - 1] > node:
                nodes[position] = nodes[position - 1]
                position -= 1
            nodes[position] = node
    else:
        first = last = nodes[0]
        for node in nodes:
            first, last = min(first, node), max(last, node)
        shift = 0
        while (last - first) >> shift:
            _sort_by_byte(nodes, spare, region.buckets, first, shift)
            nodes, spare = spare, nodes
            shift += 8
    reorder(region, nodes)


@inline
def _sort_by_byte(source: Ints32, target: Ints32, starts: Ints, base: int, shift: int) -> None:
    """Sort `source` (n,) into `target` (n,), stably, by one byte of each id. It overwrites `starts` (257,)."""
    for byte in range(257):
        starts[byte] = 0
    for node in source:
        starts[(((node - base) >> shift) & 255) + 1] += 1
    for byte in range(256):
        starts[byte + 1] += starts[byte]
    for node in source:
        byte = ((node - base) >> shift) & 255
        target[starts[byte]] = node
        starts[byte] += 1
