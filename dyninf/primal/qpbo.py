"""QPBO: the choices of a two-candidate move that a minimum cut proves to be part of an optimum.

They are persistent: writing them over any other choices never raises the cost. A vertex on the sink's
side takes choice 1. The submodular pairs are cut first, on one vertex an unknown. Only if there are others
is the network doubled, flow included, with a mirror vertex for each unknown's negation.
"""

from typing import Any

from dyninf._jit import Bytes, Ints32, Struct, chain, entry, inline, kernel, span
from dyninf.primal.maxflow import SINK, Search, fit_search, new_search, plant, push_flow, watch
from dyninf.primal.move import Move
from dyninf.primal.network import Network, add_edge, ends_of, fit_network, level, set_vertex
from dyninf.primal.reduction import Quadratic, fit_quadratic, measure_reduction, reduce_move

UNFINISHED, NO_ROOM = -1, -2
OPEN = 2  # a verdict, beside 0 and 1
_BUILDING_WORK = 25  # for each unknown and each pair


class Qpbo(Struct):
    quadratic: Quadratic
    network: Network
    search: Search
    edge_count: int
    marks: Ints32  # of each unknown: the last pair seen that leads to it
    crossings: Ints32  # for each pair that is not submodular: its lower unknown, then its index
    crossing_count: int
    is_open: Bytes  # of each variable: it was left unlabelled
    work: int  # only ever rises

    def __init__(self, **fields: Any) -> None:
        network = Network()
        super().__init__(**{"quadratic": Quadratic(), "network": network, "search": new_search(network)} | fields)


def fit_qpbo(qpbo: Qpbo, move: Move) -> None:
    """Make room for a move that has been tabulated."""
    reserve_qpbo(qpbo, *measure_reduction(move))


def reserve_qpbo(qpbo: Qpbo, unknowns: int, pairs: int, products: int, largest: int) -> None:
    fit_quadratic(qpbo.quadratic, unknowns, pairs, products, largest)
    fit_cut(qpbo, unknowns, pairs)


def fit_cut(qpbo: Qpbo, unknowns: int, pairs: int) -> None:
    """Make room for `build_network`."""
    fit_network(qpbo.network, 2 * unknowns, 2 * pairs)
    fit_search(qpbo.search, 2 * unknowns)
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
        unknowns > min(len(quadratic.unknowns), len(qpbo.is_open), len(network.excess) // 2)
        or pairs > min(len(quadratic.pairs), len(qpbo.crossings) // 2, len(network.arcs) // 4, len(network.edges) // 2)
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
    for unknown in range(quadratic.size):
        set_vertex(network, unknown, quadratic.unknowns[unknown].slope)
        qpbo.marks[unknown] = -1
    qpbo.crossing_count = qpbo.edge_count = 0
    for unknown in range(quadratic.size):
        _merge_pairs(qpbo, unknown)
        for index in chain(quadratic.pairs, quadratic.unknowns[unknown].first_pair):
            # w x y = w/2 (x + y) - w/2 [x != y]
            half, other = quadratic.pairs[index].weight / 2, quadratic.pairs[index].other
            network.excess[unknown] += half
            network.excess[other] += half
            qpbo.marks[other] = -1
            if half > 0:
                crossing = span(qpbo.crossings, 2 * qpbo.crossing_count, 2)
                crossing[0], crossing[1] = unknown, index
                qpbo.crossing_count += 1
            else:
                _add_edge(qpbo, unknown, other, -half, 0.0)
    level(network, 0, qpbo.edge_count)
    _plant(qpbo, quadratic.size)
    qpbo.work += _BUILDING_WORK * (2 * quadratic.size + quadratic.pair_count)


@inline
def _merge_pairs(qpbo: Qpbo, unknown: int) -> None:
    """Add up its pairs that lead to the same unknown, as their signs may cancel. Leaves their `marks` set."""
    pairs, marks, previous = qpbo.quadratic.pairs, qpbo.marks, -1
    for index in chain(pairs, qpbo.quadratic.unknowns[unknown].first_pair):
        other = pairs[index].other
        if marks[other] >= 0:
            pairs[marks[other]].weight += pairs[index].weight
            pairs[previous].next = pairs[index].next
        else:
            marks[other] = previous = index


@inline
def _add_edge(qpbo: Qpbo, first: int, second: int, capacity: float, flow: float) -> None:
    add_edge(qpbo.network, qpbo.edge_count, first, second, capacity, flow)
    qpbo.edge_count += 1


@inline
def _plant(qpbo: Qpbo, vertices: int) -> None:
    plant(qpbo.search, 0, vertices)
    watch(qpbo.search, 0, qpbo.edge_count)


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
    search, started = qpbo.search, qpbo.search.work
    while True:
        finished = push_flow(search, most_work - (search.work - started))
        if not finished or not qpbo.crossing_count or search.stop > qpbo.quadratic.size:
            break
        _mirror(qpbo)
    qpbo.work += search.work - started
    return finished


@inline
def verdict_on(qpbo: Qpbo, unknown: int) -> int:
    """Once the cut is found: 0, 1 or OPEN."""
    trees = qpbo.network.trees
    is_one = trees[unknown] == SINK
    is_zero = trees[qpbo.quadratic.size + unknown] == SINK if qpbo.crossing_count else not is_one
    return OPEN if is_one == is_zero else int(is_one)


@kernel
def _mirror(qpbo: Qpbo) -> None:
    """Append the network's mirror image, and join the two by the pairs that are not submodular."""
    network, size = qpbo.network, qpbo.quadratic.size
    for unknown in range(size):
        set_vertex(network, size + unknown, -network.excess[unknown])
    for edge in range(qpbo.edge_count):
        first, second = ends_of(network, edge)
        _add_edge(qpbo, size + first, size + second, network.edges[edge].capacity, -network.edges[edge].flow)
    for position in range(qpbo.crossing_count):
        unknown, pair = qpbo.crossings[2 * position], qpbo.quadratic.pairs[qpbo.crossings[2 * position + 1]]
        _add_edge(qpbo, unknown, size + pair.other, pair.weight / 2, 0.0)
        _add_edge(qpbo, size + unknown, pair.other, pair.weight / 2, 0.0)
    _plant(qpbo, 2 * size)
    qpbo.search.work += 4 * (size + qpbo.edge_count)
