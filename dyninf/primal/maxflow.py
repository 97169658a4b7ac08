"""Minimum cuts by two search trees (Boykov and Kolmogorov), kept across edits (Kohli and Torr).

    begin; count_edge...; lay_out; add_edge..., and add to each `excess`; plant; push_flow
    then, any number of times: change_excess..., change_edge...; push_flow

A cut pays a vertex's `excess` if the vertex is on the sink's side, and the capacity of each arc from the
source's side to the sink's. Only residuals are stored: they price every cut alike, up to a constant.
Capacities are finite. An augmentation leaves exactly 0 on its narrowest arc, so no tolerance is needed.
"""

from typing import Annotated

import numpy as np

from dyninf._jit import Records, Struct, entry, inline, kernel, span
from dyninf.primal.ring import Ring, put, take

SOURCE, FREE, SINK = 1, 0, -1  # a vertex's tree. Once the flow is maximal, FREE ones may all join either side.
ROOT, _ORPHAN = -1, -2  # in place of a parent
_FAR = 2**30
_LAST_TIME = 2**31 - 2
_VISIT_WORK, _STEP_WORK = 30, 6
ADDITION_WORK = 5  # `work` rises by at least this much for each addition to a residual or an excess

VERTEX = np.dtype(
    [
        ("excess", np.float64),  # what the source can still send it, less what it can still send the sink
        ("first_arc", np.int32),  # its arcs end where the next vertex's begin
        ("parent", np.int32),
        ("parent_arc", np.int32),  # the arc between the two that carries flow towards the sink
        ("time", np.int32),  # when `depth` was last known to be right
        ("depth", np.int32),
        ("tree", np.int8),
        ("is_active", np.int8),
        ("is_listed", np.int8),  # among the orphans
    ],
    align=True,
)
ARC = np.dtype([("residual", np.float64), ("head", np.int32), ("reverse", np.int32)])


class Network(Struct):
    vertices: Annotated[Records, VERTEX]
    size: int
    arcs: Annotated[Records, ARC]
    active: Ring  # vertices from which a tree may still grow
    orphans: Ring
    time: int
    work: int  # only ever rises


def new_network() -> Network:
    return Network(active=Ring(), orphans=Ring())


def fit_network(network: Network, vertices: int, edges: int) -> None:
    """Make room, before `begin`."""
    if max(vertices, 2 * edges) >= _FAR:
        raise MemoryError(f"a network of {vertices} vertices and {edges} edges is too large for a max-flow")
    network.reserve_scratch("vertices", vertices + 1)
    network.reserve_scratch("arcs", 2 * edges)
    for ring in (network.active, network.orphans):
        ring.reserve_scratch("items", vertices + 1)


@inline
def arcs_of(network: Network, vertex: int) -> range:
    return range(network.vertices[vertex].first_arc, network.vertices[vertex + 1].first_arc)


@inline
def begin(network: Network, size: int) -> None:
    network.size, network.time = size, 0
    network.active.front = network.active.back = network.orphans.front = network.orphans.back = 0
    for vertex in span(network.vertices, 0, size + 1):
        vertex.excess, vertex.first_arc = 0.0, 0


@inline
def count_edge(network: Network, tail: int, head: int) -> None:
    network.vertices[tail].first_arc += 1
    network.vertices[head].first_arc += 1


@inline
def lay_out(network: Network) -> None:
    """Point each vertex past its arcs: `add_edge` fills them from the back."""
    total = 0
    for vertex in span(network.vertices, 0, network.size + 1):
        total += vertex.first_arc
        vertex.first_arc = total


@inline
def add_edge(network: Network, tail: int, head: int, capacity: float, reverse_capacity: float) -> int:
    """Every edge that was counted must be added. Returns the arc from `tail` to `head`."""
    forward, backward = network.vertices[tail].first_arc - 1, network.vertices[head].first_arc - 1
    network.vertices[tail].first_arc, network.vertices[head].first_arc = forward, backward
    arc, reverse = network.arcs[forward], network.arcs[backward]
    arc.residual, arc.head, arc.reverse = capacity, head, backward
    reverse.residual, reverse.head, reverse.reverse = reverse_capacity, tail, forward
    return int(forward)


@inline
def activate(network: Network, vertex: int) -> None:
    if not network.vertices[vertex].is_active:
        network.vertices[vertex].is_active = 1
        put(network.active, vertex)


@inline
def _orphan(network: Network, vertex: int) -> None:
    record = network.vertices[vertex]
    record.parent = _ORPHAN
    if not record.is_listed:
        record.is_listed = 1
        put(network.orphans, vertex)


@inline
def _send(network: Network, arc: int, amount: float) -> bool:
    """Returns whether that fills the arc."""
    record = network.arcs[arc]
    record.residual -= amount
    network.arcs[record.reverse].residual += amount
    return bool(record.residual == 0)


@kernel
def plant(network: Network) -> None:
    """Fill the paths of one arc, which need no tree, and make a root of each vertex with excess left."""
    vertices, arcs = network.vertices, network.arcs
    for index in range(network.size):
        vertex = vertices[index]
        if vertex.excess > 0:
            for arc in arcs_of(network, index):
                other = vertices[arcs[arc].head]
                amount = min(vertex.excess, -other.excess, arcs[arc].residual)
                if amount > 0:
                    _send(network, arc, amount)
                    vertex.excess -= amount
                    other.excess += amount
    for index in range(network.size):
        vertex = vertices[index]
        tree = vertex.tree = int(vertex.excess > 0) - int(vertex.excess < 0)
        vertex.parent, vertex.depth = ROOT, 1
        vertex.time = vertex.is_active = vertex.is_listed = 0
        if tree != FREE:
            for arc in arcs_of(network, index):
                if vertices[arcs[arc].head].excess * tree <= 0 and arcs[_outward(network, arc, tree)].residual > 0:
                    activate(network, index)
                    break
    network.work += _VISIT_WORK * network.size


@inline
def _outward(network: Network, arc: int, tree: int) -> int:
    """Of `arc` and its reverse, the one that needs room if `tree` is to grow along `arc`."""
    return arc if tree == SOURCE else int(network.arcs[arc].reverse)


@entry
def push_flow(network: Network, most_work: int) -> bool:
    """Returns whether the flow is maximal. If not, the work ran out: call again, with or without edits."""
    vertices, active, started = network.vertices, network.active, network.work
    while True:
        if network.orphans.front != network.orphans.back:
            _tick(network)
            while network.orphans.front != network.orphans.back:
                _adopt(network, take(network.orphans))
        bridge = -1
        while bridge < 0:
            if active.front == active.back:
                return True
            if network.work - started > most_work:
                return False
            vertex = active.items[active.front]
            bridge = _grow(network, vertex) if vertices[vertex].tree != FREE else -1
            if bridge < 0:
                vertices[take(active)].is_active = 0
        _augment(network, bridge)


@inline
def _tick(network: Network) -> None:
    if network.time == _LAST_TIME:
        network.time = 0
        for vertex in span(network.vertices, 0, network.size):
            vertex.time, vertex.depth = 0, 1
    network.time += 1


@inline
def _grow(network: Network, index: int) -> int:
    """Claim the free neighbours. Returns an arc with room from the source's tree to the sink's, or -1."""
    vertex, arcs = network.vertices[index], network.arcs
    tree = vertex.tree
    network.work += _VISIT_WORK + 2 * (network.vertices[index + 1].first_arc - vertex.first_arc)
    for arc in arcs_of(network, index):
        outward = _outward(network, arc, tree)
        if arcs[outward].residual > 0:
            other = network.vertices[arcs[arc].head]
            if other.tree == -tree:
                return outward
            if other.tree == FREE:
                other.tree = tree
                activate(network, arcs[arc].head)
            elif other.time > vertex.time or other.depth <= vertex.depth + 1:
                continue
            other.parent, other.parent_arc, other.time, other.depth = index, outward, vertex.time, vertex.depth + 1
    return -1


@inline
def _augment(network: Network, bridge: int) -> None:
    vertices, arcs = network.vertices, network.arcs
    amount, steps = arcs[bridge].residual, 0
    ends = arcs[arcs[bridge].reverse].head, arcs[bridge].head
    for end in ends:
        vertex = vertices[end]
        while vertex.parent != ROOT:
            amount, steps = min(amount, arcs[vertex.parent_arc].residual), steps + 1
            vertex = vertices[vertex.parent]
        amount = min(amount, abs(vertex.excess))
    _send(network, bridge, amount)
    for end in ends:
        index = end
        while vertices[index].parent != ROOT:
            parent = vertices[index].parent
            if _send(network, vertices[index].parent_arc, amount):
                _orphan(network, index)
            index = parent
        vertices[index].excess -= vertices[index].tree * amount
        if vertices[index].excess == 0:
            _orphan(network, index)
    network.work += _VISIT_WORK + 2 * _STEP_WORK * steps


@inline
def _depth_of(network: Network, start: int) -> int:
    """Its distance from the terminal, which is noted along the way; _FAR if it hangs from an orphan."""
    vertices, time, steps = network.vertices, network.time, 0
    top = vertices[start]
    while top.time != time and top.parent >= 0:
        top, steps = vertices[top.parent], steps + 1
    network.work += _STEP_WORK * steps
    if top.parent == _ORPHAN:
        return _FAR
    if top.parent == ROOT:
        top.time, top.depth = time, 1
    vertex = vertices[start]
    for above in range(steps, 0, -1):
        vertex.time, vertex.depth = time, top.depth + above
        vertex = vertices[vertex.parent]
    return int(top.depth + steps)


@inline
def _adopt(network: Network, index: int) -> None:
    """Hang an orphan from its shallowest neighbour, or else set it free."""
    vertices, arcs, vertex = network.vertices, network.arcs, network.vertices[index]
    vertex.is_listed = 0
    if vertex.parent != _ORPHAN:  # an edit has made it a root since
        return
    tree, least, best = vertex.tree, _FAR, -1
    network.work += _VISIT_WORK + 4 * (vertices[index + 1].first_arc - vertex.first_arc)
    for arc in arcs_of(network, index):
        if vertices[arcs[arc].head].tree == tree and arcs[_outward(network, arc, -tree)].residual > 0:
            depth = _depth_of(network, arcs[arc].head)
            if depth < least:
                least, best = depth, arc
    if best >= 0:
        vertex.parent, vertex.parent_arc = arcs[best].head, _outward(network, best, -tree)
        vertex.time, vertex.depth = network.time, least + 1
    else:
        _leave_tree(network, index)


@inline
def _leave_tree(network: Network, index: int) -> None:
    tree = network.vertices[index].tree
    network.vertices[index].tree = FREE
    for arc in arcs_of(network, index):
        head = network.arcs[arc].head
        if network.vertices[head].tree == tree:
            if network.arcs[_outward(network, arc, -tree)].residual > 0:
                activate(network, head)
            if network.vertices[head].parent == index:
                _orphan(network, head)


@kernel
def change_excess(network: Network, index: int, change: float) -> None:
    """After `plant`: make the sink's side cost a vertex `change` more."""
    vertex = network.vertices[index]
    vertex.excess += change
    tree = int(vertex.excess > 0) - int(vertex.excess < 0)
    if tree != FREE:
        if vertex.tree != tree:
            if vertex.tree != FREE:
                _leave_tree(network, index)
            activate(network, index)
        vertex.tree, vertex.parent, vertex.time, vertex.depth = tree, ROOT, network.time, 1
    elif vertex.tree != FREE and vertex.parent == ROOT:
        _orphan(network, index)


@kernel
def change_edge(network: Network, arc: int, change: float, reverse_change: float) -> None:
    """After `plant`: add to the capacities of an arc and its reverse. Their sum must not fall below 0."""
    forward = network.arcs[arc]
    backward = network.arcs[forward.reverse]
    room, reverse_room = forward.residual + change, backward.residual + reverse_change
    returned = max(-room, 0.0) - max(-reverse_room, 0.0)  # flow that no longer fits
    forward.residual, backward.residual = max(room + returned, 0.0), max(reverse_room - returned, 0.0)
    for end, gain in ((backward.head, returned), (forward.head, -returned)):
        change_excess(network, end, gain)
        vertex = network.vertices[end]
        if vertex.tree != FREE:
            activate(network, end)
            if vertex.parent >= 0 and network.arcs[vertex.parent_arc].residual == 0:
                _orphan(network, end)
