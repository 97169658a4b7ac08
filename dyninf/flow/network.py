"""A flow network: vertices with an excess, and edges that carry flow either way, up to their capacity.

A cut pays a vertex's `excess` if the vertex is on the sink's side, and the room left on each arc from the
source's side to the sink's. Sending flow changes the price of every cut alike. Capacities are finite.

Edge e is the arc 2e from its first end to its second, and the arc 2e + 1 back. A vertex's arcs form a list.
"""

from typing import Annotated

import numpy as np

from dyninf._jit import Bytes, Floats, Ints32, Records, Row, Struct, inline
from dyninf.model.graph import NONE

LARGEST = 2**30  # A network has fewer vertices and fewer arcs than this.

ARC = np.dtype([("head", np.int32), ("next", np.int32)])
EDGE = np.dtype([("capacity", np.float64), ("flow", np.float64)])  # Flow runs from the first end to the second.
BRANCH = np.dtype(
    [
        ("parent", np.int32),
        ("arc", np.int32),  # The arc between vertex and parent that points towards the sink.
        ("time", np.int32),  # When `depth` was last known to be right.
        ("depth", np.int32),
    ]
)


class Network(Struct):
    excess: Floats  # What the source can still send each vertex, less what that can still send the sink.
    first_arcs: Ints32
    arcs: Annotated[Records, ARC]
    edges: Annotated[Records, EDGE]
    doubtful: Ints32  # Scratch space for `levelling`.

    # The search trees of `maxflow`, for each vertex.
    trees: Annotated[Row, np.dtype(np.int8)]
    branches: Annotated[Records, BRANCH]
    is_active: Bytes


def fit_network(network: Network, vertices: int, edges: int) -> None:
    if max(vertices, 2 * edges) >= LARGEST:
        raise MemoryError(f"a network of {vertices} vertices and {edges} edges is too large for a max-flow")
    for name in ("excess", "first_arcs", "trees", "branches", "is_active"):
        network.reserve_scratch(name, vertices)
    for name, size in (("arcs", 2 * edges), ("edges", edges), ("doubtful", edges)):
        network.reserve_scratch(name, size)


@inline
def set_vertex(network: Network, vertex: int, excess: float) -> None:
    """Start a vertex with this excess and no arcs."""
    network.excess[vertex], network.first_arcs[vertex] = excess, NONE


@inline
def set_ends(network: Network, edge: int, first: int, second: int) -> None:
    network.arcs[2 * edge + 1].head, network.arcs[2 * edge].head = first, second


@inline
def ends_of(network: Network, edge: int) -> tuple[int, int]:
    return int(network.arcs[2 * edge + 1].head), int(network.arcs[2 * edge].head)


@inline
def link(network: Network, edge: int) -> None:
    """Put the edge's two arcs at the front of their vertices' lists."""
    first, second = ends_of(network, edge)
    network.arcs[2 * edge].next, network.first_arcs[first] = network.first_arcs[first], 2 * edge
    network.arcs[2 * edge + 1].next, network.first_arcs[second] = network.first_arcs[second], 2 * edge + 1


@inline
def add_edge(network: Network, edge: int, first: int, second: int, capacity: float, flow: float) -> None:
    """Set up and link an edge. The excesses must already allow for `flow`."""
    network.edges[edge].capacity, network.edges[edge].flow = capacity, flow
    set_ends(network, edge, first, second)
    link(network, edge)


@inline
def room(network: Network, arc: int) -> float:
    edge = network.edges[arc >> 1]
    return float(edge.capacity + edge.flow * (2 * (arc & 1) - 1))


@inline
def send(network: Network, arc: int, amount: float) -> bool:
    """Send flow, and return whether that fills the arc. Its room is then exactly 0, so no tolerance is needed."""
    edge, direction = network.edges[arc >> 1], 1 - 2 * (arc & 1)
    along = edge.flow * direction + amount
    is_full = (amount >= room(network, arc)) | (along >= edge.capacity)
    edge.flow = (edge.capacity if is_full else along) * direction
    return bool(is_full)
