"""QPBO: the choices of a problem with two candidates a variable that a minimum cut proves to be in an optimum.

They are persistent: writing them over any other choices never raises the cost. A vertex on the sink's side takes
choice 1. The submodular pairs are cut first, with one vertex for each unknown. Only if there are other pairs is the
network doubled, flow and trees included, with a mirror vertex for each unknown's negation.
"""

from typing import Annotated, Any

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Records, Struct, chain, entry, inline, kernel, span
from dyninf.flow.levelling import level, level_again
from dyninf.flow.maxflow import SINK, SearchTrees, fit_search, mirror_trees, new_search, plant, push_flow, watch
from dyninf.flow.network import Network, add_edge, ends_of, fit_network, set_vertex
from dyninf.flow.reduction import PAIR, Quadratic, measure_reduction, reduce_problem
from dyninf.model.graph import NONE
from dyninf.subproblem.problem import Subproblem

UNFINISHED, NO_ROOM = -1, -2
OPEN = 2  # The verdict on an unknown that the cut leaves unlabelled.
_BUILDING_WORK = 25  # The work for each unknown and each pair.


class Qpbo(Struct):
    quadratic: Quadratic
    network: Network
    search: SearchTrees
    edge_count: int
    crossings: Annotated[Records, PAIR]  # The pairs that are not submodular, with half their weights.
    crossing_count: int
    is_open: Bytes  # Whether each variable was left unlabelled.
    work: int  # The kernels only add to it.

    def __init__(self, **fields: Any) -> None:
        network = Network()
        super().__init__(**{"quadratic": Quadratic(), "network": network, "search": new_search(network)} | fields)


def fit_qpbo(qpbo: Qpbo, problem: Subproblem) -> None:
    """Make room for a problem whose terms are complete."""
    reserve_qpbo(qpbo, *measure_reduction(problem))


def reserve_qpbo(qpbo: Qpbo, unknowns: int, pairs: int, products: int, largest: int) -> None:
    sizes = {"unknowns": unknowns, "pairs": pairs, "products": products, "buckets": products}
    for name, size in (sizes | {"coefficients": largest, "subsets": largest}).items():
        qpbo.quadratic.reserve_scratch(name, size)
    fit_cut(qpbo, unknowns, pairs)


def fit_cut(qpbo: Qpbo, unknowns: int, pairs: int) -> None:
    """Make room for `build_network`. The lengths of `is_open` and `crossings` show how much there is."""
    if unknowns > len(qpbo.is_open) or pairs > len(qpbo.crossings):
        unknowns, pairs = max(unknowns, len(qpbo.is_open)), max(pairs, len(qpbo.crossings))
        fit_network(qpbo.network, 2 * unknowns, 2 * pairs)
        fit_search(qpbo.search, 2 * unknowns)
        qpbo.is_open, qpbo.crossings = np.empty(unknowns, np.uint8), np.empty(pairs, PAIR)


@entry
def solve_qpbo(qpbo: Qpbo, problem: Subproblem, most_work: int) -> int:
    """Set the persistent choices and the others to 0, and return how many others there are.

    Change nothing and return UNFINISHED if the work runs out, or NO_ROOM if `fit_qpbo` must be called first.
    """
    if _BUILDING_WORK * (problem.size + problem.table_size // 4) > most_work:
        return UNFINISHED
    return resume_qpbo(qpbo, problem, most_work) if start_qpbo(qpbo, problem) else NO_ROOM


@entry
def start_qpbo(qpbo: Qpbo, problem: Subproblem) -> bool:
    """Build the network for `resume_qpbo`. Return False if `fit_qpbo` must be called first."""
    quadratic = qpbo.quadratic
    unknowns, pairs, products, largest = measure_reduction(problem)
    if (
        unknowns > min(len(quadratic.unknowns), len(qpbo.is_open))
        or pairs > min(len(quadratic.pairs), len(qpbo.crossings))
        or products > len(quadratic.products)
        or largest > len(quadratic.subsets)
    ):
        return False
    reduce_problem(quadratic, problem, products)
    build_network(qpbo)
    qpbo.work += _BUILDING_WORK * products
    return True


@entry
def build_network(qpbo: Qpbo) -> None:
    """Build the network of the submodular pairs of `qpbo.quadratic`, and list the other pairs as crossings."""
    quadratic, network = qpbo.quadratic, qpbo.network
    for unknown in range(quadratic.size):
        set_vertex(network, unknown, quadratic.unknowns[unknown].slope)
    qpbo.crossing_count = qpbo.edge_count = 0
    for pair in span(quadratic.pairs, 0, quadratic.pair_count):
        half = pair.weight / 2  # w x y = w/2 (x + y) - w/2 [x != y]
        network.excess[pair.first] += half
        network.excess[pair.second] += half
        if half > 0:
            _add_crossing(qpbo, pair, half)
        else:
            _add_edge(qpbo, pair.first, pair.second, -half, 0.0)
    count, qpbo.crossing_count = qpbo.crossing_count, 0
    for crossing in span(qpbo.crossings, 0, count):
        half = _cancel(network, crossing)
        if half > 0:
            _add_crossing(qpbo, crossing, half)
    doubtful = level(network, 0, qpbo.edge_count)
    for _ in range(tuning.QPBO_LEVELLINGS):
        level_again(network, 0, doubtful)
    plant(qpbo.search, 0, quadratic.size)
    watch(qpbo.search, 0, qpbo.edge_count)
    qpbo.work += _BUILDING_WORK * (2 * quadratic.size + quadratic.pair_count)


@inline
def _add_crossing(qpbo: Qpbo, pair: Records, half: float) -> None:
    crossing = qpbo.crossings[qpbo.crossing_count]
    crossing.weight, crossing.first, crossing.second = half, pair.first, pair.second
    qpbo.crossing_count += 1


@inline
def _cancel(network: Network, crossing: Records) -> float:
    """Cancel a crossing against the edges between the same two unknowns, and return what is left of its weight."""
    one, two = network.first_arcs[crossing.first], network.first_arcs[crossing.second]
    left = crossing.weight
    while one != NONE and two != NONE:  # Walk both lists to find the shorter, as the other may be a hub's.
        one, two = network.arcs[one].next, network.arcs[two].next
    tail, head = (crossing.first, crossing.second) if one == NONE else (crossing.second, crossing.first)
    for arc in chain(network.arcs, network.first_arcs[tail]):
        if network.arcs[arc].head == head:
            edge = network.edges[arc >> 1]
            shared = min(left, edge.capacity)
            left, edge.capacity = left - shared, edge.capacity - shared
    return float(left)


@inline
def _add_edge(qpbo: Qpbo, first: int, second: int, capacity: float, flow: float) -> None:
    add_edge(qpbo.network, qpbo.edge_count, first, second, capacity, flow)
    qpbo.edge_count += 1


@entry
def resume_qpbo(qpbo: Qpbo, problem: Subproblem, most_work: int) -> int:
    """Go on after `start_qpbo`, or after this returned UNFINISHED. The result is as for `solve_qpbo`."""
    if not cut_network(qpbo, most_work):
        return UNFINISHED
    unlabelled = 0
    for index in range(problem.size):
        variable, verdict = problem.variables[index], verdict_on(qpbo, index)
        variable.choice = int(verdict == 1)
        qpbo.is_open[index] = int(verdict == OPEN and variable.count > 1)
        unlabelled += qpbo.is_open[index]
    return unlabelled


@entry
def cut_network(qpbo: Qpbo, most_work: int) -> bool:
    """Push flow after `build_network`, and return whether the cut is found."""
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
    """Return the unknown's persistent value, 0 or 1, or else OPEN. The cut must have been found."""
    trees = qpbo.network.trees
    is_one = trees[unknown] == SINK
    is_zero = trees[qpbo.quadratic.size + unknown] == SINK if qpbo.crossing_count else not is_one
    return OPEN if is_one == is_zero else int(is_one)


@kernel
def _mirror(qpbo: Qpbo) -> None:
    """Append the network's mirror image, and join the two by the pairs that are not submodular."""
    network, size, edge_count = qpbo.network, qpbo.quadratic.size, qpbo.edge_count
    for unknown in range(size):
        set_vertex(network, size + unknown, -network.excess[unknown])
    mirror_trees(qpbo.search, edge_count)
    for edge in range(edge_count):
        first, second = ends_of(network, edge)
        _add_edge(qpbo, size + first, size + second, network.edges[edge].capacity, -network.edges[edge].flow)
    for crossing in span(qpbo.crossings, 0, qpbo.crossing_count):
        _add_edge(qpbo, crossing.first, size + crossing.second, crossing.weight, 0.0)
        _add_edge(qpbo, size + crossing.first, crossing.second, crossing.weight, 0.0)
    watch(qpbo.search, 2 * edge_count, qpbo.edge_count)
    qpbo.search.work += 4 * (size + qpbo.edge_count)
