"""A whole two-label submodular model as a minimum cut, which keeps its flow and trees from one solve to the next.

Label 1 is the sink's side. A pair costs a constant, a slope at each end, and its `half` if the labels differ.
"""

import math
from typing import Annotated

import numpy as np

from dyninf._jit import Floats, Ints32, Records, Struct, chain, entry, inline, kernel, span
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

ROUNDING = 2.0**-53  # of one operation


_PAIR = np.dtype([("first", np.int32), ("second", np.int32), ("arc", np.int32)])  # the arc from first to second


class Cut(Struct):
    dual: Dual
    network: Network
    pairs: Annotated[Records, _PAIR]  # of each factor; a removed one has no arc
    halves: Floats  # the costs that the network was last given
    slopes: Floats  # what label 1 costs more than label 0, with the node's pairs
    table_slopes: Floats  # the part of that from pairs; all 0 unless `has_tables`
    has_tables: int
    largest_half: float
    drift: float  # the most that rounding can have changed the price of any cut in the network
    labels: Ints32
    excess: Floats  # scratch
    corners: Floats  # scratch: one pair's table
    obstacle: int  # a factor that was last found unsuitable


def new_cut(dual: Dual) -> Cut:
    graph, cut = dual.graph, Cut(dual=dual, network=new_network(), obstacle=NONE)
    fit_network(cut.network, graph.node_count, graph.factor_count)
    for name in ("pairs", "halves"):
        cut.reserve(name, graph.factor_count)
    for name in ("slopes", "table_slopes", "labels", "excess"):
        cut.reserve(name, graph.node_count)
    cut.reserve("corners", 4)
    _lay_out(cut)
    return cut


@entry
def _lay_out(cut: Cut) -> None:
    graph, network = cut.dual.graph, cut.network
    begin(network, graph.node_count)
    for factor in range(graph.factor_count):
        pair, record = cut.pairs[factor], graph.factors[factor]
        if record.order == 2:
            pair.first, pair.second = graph.slots[record.first_slot].node, graph.slots[record.first_slot + 1].node
            count_edge(network, pair.first, pair.second)
    lay_out(network)
    for pair in span(cut.pairs, 0, graph.factor_count):
        pair.arc = add_edge(network, pair.first, pair.second, 0.0, 0.0) if pair.first != pair.second else NONE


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


@entry
def load_costs(cut: Cut, afresh: bool, with_pairs: bool) -> bool:
    """Give the network the graph's costs, and unless `afresh` keep its flow and trees.

    False if they do not suit; the next load must then be afresh.
    """
    cut.drift = 0.0 if afresh else cut.drift
    if (afresh or with_pairs) and not _load_pairs(cut, afresh):
        return False
    if not _load_nodes(cut, afresh):
        return False
    if afresh:
        active, orphans = cut.network.active, cut.network.orphans
        active.front = active.back = orphans.front = orphans.back = cut.network.time = 0
        plant(cut.network)
    return True


@inline
def _load_pairs(cut: Cut, afresh: bool) -> bool:
    graph, network, largest, sizes = cut.dual.graph, cut.network, 0.0, 0.0
    if cut.has_tables:
        span(cut.table_slopes, 0, graph.node_count)[:] = 0
    for factor in range(graph.factor_count):
        half, first_slope, second_slope = split_pair(graph, factor, cut.corners)
        if not half >= 0:
            cut.obstacle = factor
            return False
        change, largest, pair = half - cut.halves[factor], max(largest, half), cut.pairs[factor]
        if graph.factors[factor].kind != POTTS:
            cut.table_slopes[pair.first] += first_slope
            cut.table_slopes[pair.second] += second_slope
            cut.has_tables, cut.drift = 1, math.inf  # not tracked: each cut is checked
        if (change or afresh) and pair.arc != NONE:
            forward = network.arcs[pair.arc]
            backward = network.arcs[forward.reverse]
            if afresh:
                forward.residual = backward.residual = half
            elif min(forward.residual, backward.residual) > max(-change, 0.0):  # both stay open, so no tree changes
                forward.residual += change
                backward.residual += change
            else:
                change_edge(network, pair.arc, change, change)
                sizes += abs(network.vertices[pair.first].excess) + abs(network.vertices[pair.second].excess)
            cut.halves[factor], sizes = half, sizes + 2 * (half + abs(change))
    cut.largest_half, cut.drift = largest, cut.drift + ROUNDING * sizes
    return True


@inline
def _load_nodes(cut: Cut, afresh: bool) -> bool:
    graph, network, sizes = cut.dual.graph, cut.network, 0.0
    for node in range(graph.node_count):
        slope = graph.unary[2 * node + 1] - graph.unary[2 * node]
        if graph.nodes[node].constrained or not abs(slope) < math.inf:
            slope = _firm_slope(cut, node)
            if math.isnan(slope):
                return False
        elif cut.has_tables:
            slope += cut.table_slopes[node]
        vertex, change = network.vertices[node], slope - cut.slopes[node]
        if afresh:
            vertex.excess = slope
        elif vertex.parent == ROOT and (vertex.excess + change) * vertex.tree > 0:  # it stays a root
            vertex.excess += change
        elif change:
            change_excess(network, node, change)
        cut.slopes[node], sizes = slope, sizes + abs(slope) + abs(change) + abs(vertex.excess)
    cut.drift += ROUNDING * sizes
    return True


@kernel
def _firm_slope(cut: Cut, node: int) -> float:
    """For a node that may have one label left: enough that no pair can overrule it. NaN if it has none."""
    graph = cut.dual.graph
    slope = node_cost(graph, node, 1) - node_cost(graph, node, 0)
    if abs(slope) != math.inf:
        return float(slope + cut.table_slopes[node])
    firm = 2.0**-500
    for slot in chain(graph.slots, graph.nodes[node].first_slot):
        firm += 2 * cut.halves[graph.slots[slot].factor]
    return math.copysign(firm, slope)


@inline
def _flow(cut: Cut, arc: int) -> float:
    arcs = cut.network.arcs
    return float(arcs[arcs[arc].reverse].residual - arcs[arc].residual) / 2


@entry
def read_labels(cut: Cut) -> tuple[float, float]:
    """Fills `labels`. Returns their energy, and the sizes of its terms."""
    graph, labels, energy, size = cut.dual.graph, cut.labels, (0.0, 0.0), 0.0
    for node in range(graph.node_count):
        label = int(cut.network.vertices[node].tree == SINK)
        cost = graph.unary[2 * node + label]
        if cost == math.inf or is_ruled_out(graph, node, label):
            label = 1 - label
            cost = node_cost(graph, node, label)
        labels[node], energy, size = label, compensated(energy, cost), size + abs(cost)
    for factor in range(graph.factor_count):
        if cut.has_tables or labels[cut.pairs[factor].first] != labels[cut.pairs[factor].second]:
            cost = factor_cost(graph, factor, labels)
            energy, size = compensated(energy, cost), size + abs(cost)
    return energy[0] + energy[1], size


@entry
def measure_gap(cut: Cut) -> float:
    """Of `labels` over the flow's bound. It comes from the costs and the flows alone, so drift cannot hide in it."""
    graph, labels, excess = cut.dual.graph, cut.labels, span(cut.excess, 0, cut.dual.graph.node_count)
    excess[:] = cut.slopes
    gap = moved = 0.0
    for factor in range(graph.factor_count):
        pair, half, record = cut.pairs[factor], cut.halves[factor], graph.factors[factor]
        if pair.arc != NONE:
            flow = min(max(_flow(cut, pair.arc), -half), half)
            excess[pair.first] -= flow
            excess[pair.second] += flow
            gap += half * (labels[pair.first] != labels[pair.second]) + flow * (
                labels[pair.first] - labels[pair.second]
            )
            moved += abs(flow)
            if record.kind != POTTS:
                moved += 2 * abs(record.weight) * graph.potentials[record.potential].magnitude
    for node in range(graph.node_count):
        gap += max(excess[node] * (2 * labels[node] - 1), 0.0)
    return gap + 4 * ROUNDING * moved


@entry
def write_messages(cut: Cut) -> None:
    """The flow, as messages."""
    graph = cut.dual.graph
    for factor in range(graph.factor_count):
        half, first_slope, second_slope = split_pair(graph, factor, cut.corners)
        if graph.factors[factor].order and half >= 0:
            flow, slot = min(max(_flow(cut, cut.pairs[factor].arc), -half), half), graph.factors[factor].first_slot
            first, second = message_at(cut.dual, slot), message_at(cut.dual, slot + 1)
            first[0], first[1], second[0], second[1] = 0.0, flow - first_slope, 0.0, -flow - second_slope
