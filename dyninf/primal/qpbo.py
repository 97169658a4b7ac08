"""QPBO: the choices of a two-candidate move that a minimum cut proves to be part of an optimum.

They are persistent: writing them over any other choices never raises the cost. A vertex on the sink's
side takes choice 1. The submodular pairs are cut first, on one vertex an unknown. Only if there are others
is the network doubled, flow and trees included, with a mirror vertex for each unknown's negation.
"""

from typing import Any

from dyninf._jit import Bytes, Ints32, Struct, chain, entry, inline, kernel, span
from dyninf.primal.maxflow import (
    SINK,
    Network,
    activate,
    add_edge,
    begin,
    count_edge,
    fit_network,
    lay_out,
    new_network,
    plant,
    push_flow,
)
from dyninf.primal.move import Move
from dyninf.primal.reduction import Quadratic, fit_quadratic, measure_reduction, reduce_move

UNFINISHED, NO_ROOM = -1, -2
OPEN = 2  # a verdict, beside 0 and 1
_BUILDING_WORK = 25  # for each unknown and each pair


class Qpbo(Struct):
    quadratic: Quadratic
    network: Network
    marks: Ints32  # of each unknown: the last pair seen that leads to it
    crossings: Ints32  # for each pair that is not submodular: its index, then its arc
    crossing_count: int
    is_open: Bytes  # of each variable: it was left unlabelled
    work: int  # only ever rises

    def __init__(self, **fields: Any) -> None:
        super().__init__(**{"quadratic": Quadratic(), "network": new_network()} | fields)


def fit_qpbo(qpbo: Qpbo, move: Move) -> None:
    """Make room for a move that has been tabulated."""
    reserve_qpbo(qpbo, *measure_reduction(move))


def reserve_qpbo(qpbo: Qpbo, unknowns: int, pairs: int, products: int, largest: int) -> None:
    fit_quadratic(qpbo.quadratic, unknowns, pairs, products, largest)
    fit_cut(qpbo, unknowns, pairs)


def fit_cut(qpbo: Qpbo, unknowns: int, pairs: int) -> None:
    """Make room for `build_network`."""
    fit_network(qpbo.network, 2 * unknowns, 2 * pairs)
    for name, size in (("marks", unknowns), ("crossings", 2 * pairs), ("is_open", unknowns)):
        qpbo.reserve_scratch(name, size)


@entry
def solve_qpbo(qpbo: Qpbo, move: Move, most_work: int) -> int:
    """Set the persistent choices, and the others to 0. Returns how many others there are.

    Or changes nothing, and returns UNFINISHED if the work ran out, or NO_ROOM if `fit_qpbo` is due.
    """
    if _BUILDING_WORK * (move.size + move.table_size // 4) > most_work:
        return UNFINISHED
    return resume_qpbo(qpbo, move, most_work) if start_qpbo(qpbo, move) else NO_ROOM


@entry
def start_qpbo(qpbo: Qpbo, move: Move) -> bool:
    """Build the network for `resume_qpbo`. False if `fit_qpbo` is due."""
    quadratic, network = qpbo.quadratic, qpbo.network
    unknowns, pairs, products, largest = measure_reduction(move)
    if (
        unknowns > min(len(quadratic.unknowns), len(qpbo.is_open), (len(network.vertices) - 1) // 2)
        or pairs > min(len(quadratic.pairs), len(qpbo.crossings) // 2, len(network.arcs) // 4)
        or products > len(quadratic.products)
        or largest > len(quadratic.subsets)
    ):
        return False
    reduce_move(quadratic, move, products)
    build_network(qpbo)
    qpbo.work += _BUILDING_WORK * products
    return True


@entry
def build_network(qpbo: Qpbo) -> None:
    """From `qpbo.quadratic`."""
    quadratic, network = qpbo.quadratic, qpbo.network
    begin(network, quadratic.size)
    _merge_pairs(qpbo)
    lay_out(network)
    qpbo.crossing_count = 0
    for unknown in range(quadratic.size):
        network.vertices[unknown].excess += quadratic.unknowns[unknown].slope
        for index in chain(quadratic.pairs, quadratic.unknowns[unknown].first_pair):
            # w x y = w/2 (x + y) - w/2 [x != y]
            half, other = quadratic.pairs[index].weight / 2, quadratic.pairs[index].other
            network.vertices[unknown].excess += half
            network.vertices[other].excess += half
            arc = add_edge(network, unknown, other, max(-half, 0.0), max(-half, 0.0))
            if half > 0:
                qpbo.crossings[2 * qpbo.crossing_count], qpbo.crossings[2 * qpbo.crossing_count + 1] = index, arc
                qpbo.crossing_count += 1
    plant(network)
    qpbo.work += _BUILDING_WORK * (2 * quadratic.size + quadratic.pair_count)


@inline
def _merge_pairs(qpbo: Qpbo) -> None:
    """Add up the pairs on the same two unknowns, whose signs may cancel, and count the edges left."""
    quadratic, pairs, marks = qpbo.quadratic, qpbo.quadratic.pairs, qpbo.marks
    for unknown in range(quadratic.size):
        marks[unknown] = -1
    for unknown in range(quadratic.size):
        previous = -1
        for index in chain(pairs, quadratic.unknowns[unknown].first_pair):
            other = pairs[index].other
            if marks[other] >= 0:
                pairs[marks[other]].weight += pairs[index].weight
                pairs[previous].next = pairs[index].next
            else:
                marks[other] = previous = index
                count_edge(qpbo.network, unknown, other)
        for index in chain(pairs, quadratic.unknowns[unknown].first_pair):
            marks[pairs[index].other] = -1


@entry
def resume_qpbo(qpbo: Qpbo, move: Move, most_work: int) -> int:
    """Go on after `start_qpbo`, or after this returned UNFINISHED. Returns as `solve_qpbo` does."""
    if not cut_network(qpbo, most_work):
        return UNFINISHED
    unlabelled = 0
    for index in range(move.size):
        variable, verdict = move.variables[index], verdict_on(qpbo, index)
        variable.choice = int(verdict == 1)
        qpbo.is_open[index] = int(verdict == OPEN and variable.count > 1)
        unlabelled += qpbo.is_open[index]
    return unlabelled


@entry
def cut_network(qpbo: Qpbo, most_work: int) -> bool:
    """Go on after `build_network`. Returns whether the cut is found."""
    network, started = qpbo.network, qpbo.network.work
    while True:
        finished = push_flow(network, most_work - (network.work - started))
        if not finished or not qpbo.crossing_count or network.size > qpbo.quadratic.size:
            break
        _mirror(qpbo)
    qpbo.work += network.work - started
    return finished


@inline
def verdict_on(qpbo: Qpbo, unknown: int) -> int:
    """Once the cut is found: 0, 1 or OPEN."""
    vertices = qpbo.network.vertices
    is_one = vertices[unknown].tree == SINK
    is_zero = vertices[qpbo.quadratic.size + unknown].tree == SINK if qpbo.crossing_count else not is_one
    return OPEN if is_one == is_zero else int(is_one)


@kernel
def _mirror(qpbo: Qpbo) -> None:
    """Append the network's mirror image, and join the two by the pairs that are not submodular."""
    network, size = qpbo.network, qpbo.network.size
    vertices, arcs, arc_count = network.vertices, network.arcs, network.vertices[size].first_arc
    for index in range(size):
        vertex, image = vertices[index], vertices[size + index]
        image.excess, image.first_arc, image.tree = -vertex.excess, vertex.first_arc + arc_count, -vertex.tree
        image.parent, image.time, image.depth = vertex.parent, vertex.time, vertex.depth
        image.is_active = image.is_listed = 0
        if vertex.parent >= 0:
            image.parent, image.parent_arc = vertex.parent + size, arcs[vertex.parent_arc].reverse + arc_count
    vertices[2 * size].first_arc, network.size = 2 * arc_count, 2 * size
    for index in range(arc_count):
        arc, twin = arcs[index], arcs[arc_count + index]
        twin.residual, twin.head, twin.reverse = arcs[arc.reverse].residual, arc.head + size, arc.reverse + arc_count
    for position in range(qpbo.crossing_count):
        crossing = span(qpbo.crossings, 2 * position, 2)
        forward = arcs[crossing[1]]
        for index in (arcs[forward.reverse].reverse, forward.reverse):
            arc, twin = arcs[index], arcs[arc_count + index]
            arc.head, arc.reverse, twin.head, twin.reverse = twin.head, twin.reverse, arc.head, arc.reverse
            arc.residual = twin.residual = qpbo.quadratic.pairs[crossing[0]].weight / 2
            activate(network, arc.head)
            activate(network, twin.head)
    network.work += 8 * (size + arc_count)
