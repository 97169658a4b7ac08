"""A whole two-label submodular model as a minimum cut, which keeps its flow and trees from one solve to the next.

Label 1 is the sink's side. A pair costs a constant, a slope at each end, and its `half` if the labels differ.
"""

import math

from dyninf._jit import Floats, Ints32, Struct, chain, entry, inline, kernel, span
from dyninf.dual.state import Dual, message_at
from dyninf.model.graph import NONE, Graph, is_ruled_out, node_cost
from dyninf.model.potentials import COMPILED, POTTS, add_slice, factor_cost
from dyninf.model.sums import compensated
from dyninf.primal.maxflow import (
    ROOT,
    SINK,
    Network,
    add_edge,
    begin,
    change_edge,
    change_excess,
    count_edge,
    fit_network,
    lay_out,
    new_network,
    plant,
)

_ROUNDING_CHARGE = 2.0**-51  # of all that was added to the slopes


class Cut(Struct):
    dual: Dual
    network: Network
    is_built: int
    arcs: Ints32  # of each factor: from its first node to its second
    halves: Floats  # the costs that the network was last given
    slopes: Floats
    new_halves: Floats
    new_slopes: Floats  # what label 1 costs more than label 0, with the node's pairs
    labels: Ints32
    corners: Floats  # scratch: one pair's table
    obstacle: int  # a factor that was last found unsuitable


def new_cut(dual: Dual) -> Cut:
    graph, cut = dual.graph, Cut(dual=dual, network=new_network(), obstacle=NONE)
    fit_network(cut.network, graph.node_count, graph.factor_count)
    for name in ("arcs", "halves", "new_halves"):
        cut.reserve(name, graph.factor_count)
    for name in ("slopes", "new_slopes", "labels"):
        cut.reserve(name, graph.node_count)
    cut.reserve("corners", 4)
    return cut


@kernel
def _split_table(graph: Graph, factor: int, corners: Floats) -> tuple[float, float, float]:
    if graph.factors[factor].kind == COMPILED:
        return math.nan, 0.0, 0.0
    span(corners, 0, 4)[:] = 0
    for first in range(2):
        add_slice(graph, factor, graph.factors[factor].first_slot + 1, first, math.inf, span(corners, 2 * first, 2))
    if not max(corners[0], corners[1], corners[2], corners[3]) < math.inf:
        return math.nan, 0.0, 0.0
    both, across = corners[3] - corners[0], corners[2] - corners[1]
    half = ((corners[1] - corners[0]) + (corners[2] - corners[3])) / 2
    if half > -(2.0**-50) * (abs(corners[1]) + abs(corners[2])):  # a modular table, but for rounding
        half = max(half, 0.0)
    return half, (both + across) / 2, (both - across) / 2


@inline
def split_pair(graph: Graph, factor: int, corners: Floats) -> tuple[float, float, float]:
    """Its half and its two slopes. The half is 0 or more only if the factor suits a cut."""
    record = graph.factors[factor]
    if record.order != 2:
        return 0.0 if record.potential == NONE else math.nan, 0.0, 0.0
    return (float(record.weight), 0.0, 0.0) if record.kind == POTTS else _split_table(graph, factor, corners)


@entry
def suits(graph: Graph, factor: int, corners: Floats) -> bool:
    return split_pair(graph, factor, corners)[0] >= 0


@inline
def _nodes_of(graph: Graph, factor: int) -> tuple[int, int]:
    first = graph.factors[factor].first_slot
    return int(graph.slots[first].node), int(graph.slots[first + 1].node)


@entry
def load_costs(cut: Cut) -> bool:
    """Give the network the graph's costs. False, with the network as it was, if they do not suit."""
    graph = cut.dual.graph
    slopes, halves, is_finite = cut.new_slopes, cut.new_halves, True
    for node in range(graph.node_count):
        slopes[node] = graph.unary[2 * node + 1] - graph.unary[2 * node]
        if graph.nodes[node].constrained:
            slopes[node] = node_cost(graph, node, 1) - node_cost(graph, node, 0)
        is_finite &= abs(slopes[node]) < math.inf
    for factor in range(graph.factor_count):
        half, first_slope, second_slope = split_pair(graph, factor, cut.corners)
        if not half >= 0:
            cut.obstacle = factor
            return False
        halves[factor] = half
        if first_slope or second_slope:
            first, second = _nodes_of(graph, factor)
            cut.new_slopes[first] += first_slope
            cut.new_slopes[second] += second_slope
    for node in range(0 if is_finite else graph.node_count):
        if not abs(cut.new_slopes[node]) < math.inf:
            if math.isnan(cut.new_slopes[node]):  # it has no label left
                return False
            firm = 2.0**-500  # enough that no pair can overrule it
            for slot in chain(graph.slots, graph.nodes[node].first_slot):
                firm += 2 * cut.new_halves[graph.slots[slot].factor]
            cut.new_slopes[node] = math.copysign(firm, cut.new_slopes[node])
    if cut.is_built:
        _update(cut)
    else:
        _build(cut)
    span(cut.slopes, 0, graph.node_count)[:] = cut.new_slopes
    span(cut.halves, 0, graph.factor_count)[:] = cut.new_halves
    return True


@kernel
def _build(cut: Cut) -> None:
    graph, network = cut.dual.graph, cut.network
    begin(network, graph.node_count)
    for factor in range(graph.factor_count):
        if graph.factors[factor].order:
            first, second = _nodes_of(graph, factor)
            count_edge(network, first, second)
    lay_out(network)
    for factor in range(graph.factor_count):
        if graph.factors[factor].order:
            first, second = _nodes_of(graph, factor)
            cut.arcs[factor] = add_edge(network, first, second, cut.new_halves[factor], cut.new_halves[factor])
    for node in range(graph.node_count):
        network.vertices[node].excess = cut.new_slopes[node]
    plant(network)
    cut.is_built = 1


@kernel
def _update(cut: Cut) -> None:
    graph, network = cut.dual.graph, cut.network
    for factor in range(graph.factor_count):
        change = cut.new_halves[factor] - cut.halves[factor]
        if change:
            forward = network.arcs[cut.arcs[factor]]
            backward = network.arcs[forward.reverse]
            if min(forward.residual, backward.residual) > max(-change, 0.0):  # both stay open, so no tree changes
                forward.residual += change
                backward.residual += change
            else:
                change_edge(network, cut.arcs[factor], change, change)
    for node in range(graph.node_count):
        vertex, change = network.vertices[node], cut.new_slopes[node] - cut.slopes[node]
        if vertex.parent == ROOT and (vertex.excess + change) * vertex.tree > 0:  # it stays a root
            vertex.excess += change
        elif change:
            change_excess(network, node, change)


@inline
def _flow(cut: Cut, arc: int) -> float:
    arcs = cut.network.arcs
    return float(arcs[arcs[arc].reverse].residual - arcs[arc].residual) / 2


@entry
def read_cut(cut: Cut) -> tuple[float, float, float]:
    """Fills `labels`. Returns their energy, the sizes of its terms, and its gap over the flow's bound.

    The gap comes from the costs and the flows alone, so it is right whatever rounding did to the residuals.
    """
    graph, network, labels, excess = cut.dual.graph, cut.network, cut.labels, cut.new_slopes
    energy, size, gap, moved = (0.0, 0.0), 0.0, 0.0, 0.0
    for node in range(graph.node_count):
        labels[node], excess[node] = network.vertices[node].tree == SINK, cut.slopes[node]
        cost = graph.unary[2 * node + labels[node]]
        if cost == math.inf or is_ruled_out(graph, node, labels[node]):
            labels[node] = 1 - labels[node]
            cost = node_cost(graph, node, labels[node])
        energy, size = compensated(energy, cost), size + abs(cost)
    for factor in range(graph.factor_count):
        record = graph.factors[factor]
        if not record.order:
            continue
        forward, half = network.arcs[cut.arcs[factor]], cut.halves[factor]
        first, second = network.arcs[forward.reverse].head, forward.head
        flow = min(max(_flow(cut, cut.arcs[factor]), -half), half)
        excess[first] -= flow
        excess[second] += flow
        moved += abs(flow)
        if labels[first] != labels[second] or record.kind != POTTS:
            cost = half
            if record.kind != POTTS:
                cost = factor_cost(graph, factor, labels)
                moved += 2 * abs(record.weight) * graph.potentials[record.potential].magnitude
            energy, size = compensated(energy, cost), size + abs(cost)
            gap += half * (labels[first] != labels[second]) + flow * (labels[first] - labels[second])
    for node in range(graph.node_count):
        gap += max(excess[node] * (2 * labels[node] - 1), 0.0)
    return energy[0] + energy[1], size, gap + _ROUNDING_CHARGE * moved


@entry
def write_messages(cut: Cut) -> None:
    """The flow, as messages."""
    graph = cut.dual.graph
    for factor in range(graph.factor_count):
        half, first_slope, second_slope = split_pair(graph, factor, cut.corners)
        if graph.factors[factor].order and half >= 0:
            flow, slot = min(max(_flow(cut, cut.arcs[factor]), -half), half), graph.factors[factor].first_slot
            first, second = message_at(cut.dual, slot), message_at(cut.dual, slot + 1)
            first[0], first[1], second[0], second[1] = 0.0, flow - first_slope, 0.0, -flow - second_slope
