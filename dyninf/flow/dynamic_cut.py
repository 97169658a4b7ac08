"""A whole two-label submodular model as a minimum cut, which keeps its flow from one solve to the next.

Label 1 is the sink's side. A pair costs a constant, a slope at each end, and its `half` if the labels differ. Each
kernel does one `Share` of the work: that of a block, or that of the seam, which has no nodes. Every `corners` (4,)
is scratch space for one pair's table.
"""

import math
from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import Floats, Ints, Ints32, Records, Struct, chain, entry, inline, kernel, span
from dyninf.dual.messages import Dual, message_at
from dyninf.flow.levelling import level, level_again
from dyninf.flow.maxflow import SINK, SearchTrees, fit_search, new_search, plant, take_over, watch
from dyninf.flow.network import ends_of
from dyninf.flow.partition import Partition, join, new_partition, nodes_of
from dyninf.model.graph import NONE, Graph, node_cost
from dyninf.model.potentials import add_slice, has_messages, is_potts
from dyninf.model.sums import add_term, new_sum

ROUNDING = 2.0**-53  # The relative error of one operation.
_FIRM = 1e250  # The slope of a node with one label left, which no pairs can overrule.

_TALLY = np.dtype([("inflow", np.float64), ("traffic", np.float64)])  # `traffic` bounds the sum's rounding.


class Cut(Struct):
    dual: Dual
    partition: Partition
    slopes: Floats  # What label 1 costs each node more than label 0, its pairs' slopes included.
    table_slopes: Floats  # The pairs' slopes alone. They are all 0 unless `has_tables`.
    has_tables: int
    inflows: Floats  # The flow into each node through its edges, at the last reading.
    tallies: Annotated[Records, _TALLY]  # The same while it is added up; 0 between readings.
    labels: Ints32


class Share(Struct):
    cut: Cut
    search: SearchTrees
    first_node: int
    stop_node: int
    first_run: int
    corners: Floats
    obstacle: int  # A factor that the last load found unsuitable, or NONE.

    # What `read_cut` found.
    energy: Ints  # An exact running sum.
    size: float  # The sum of its terms' absolute values.
    gap: float  # How far it is above the flow's bound, with the most that rounding can hide.
    traffic: float


def new_cut(dual: Dual, block_count: int) -> tuple[Cut, list[Share]]:
    """Return the cut and its shares. The last share is the seam's, and its search has room for all nodes."""
    nodes, partition = dual.graph.node_count, new_partition(dual.graph, block_count)
    cut, shares = Cut(dual=dual, partition=partition), []
    for name in ("slopes", "inflows", "tallies", "labels"):
        cut.reserve_scratch(name, nodes)
    cut.reserve("table_slopes", nodes)
    for block, first_run in enumerate(partition.first_runs):
        share = Share(cut=cut, search=new_search(partition.network), first_run=first_run, obstacle=NONE)
        share.first_node, share.stop_node = nodes_of(partition, block, nodes)
        share.corners, share.energy = np.zeros(4), new_sum()
        fit_search(share.search, share.stop_node - share.first_node or nodes)
        shares.append(share)
    return cut, shares


@kernel
def _split_table(graph: Graph, factor: int, corners: Floats) -> tuple[float, float, float]:
    if not has_messages(graph, factor):
        return math.nan, 0.0, 0.0
    span(corners, 0, 4)[:] = 0
    for first in range(2):
        add_slice(graph, factor, graph.factors[factor].first_slot + 1, first, math.inf, span(corners, 2 * first, 2))
    if not max(corners[0], corners[1], corners[2], corners[3]) < math.inf:
        return math.nan, 0.0, 0.0
    both, across = corners[3] - corners[0], corners[2] - corners[1]
    half = ((corners[1] - corners[0]) + (corners[2] - corners[3])) / 2
    if half > -(2.0**-50) * (abs(corners[1]) + abs(corners[2])):  # The table is modular, but for rounding.
        half = max(half, 0.0)
    return half, (both + across) / 2, (both - across) / 2


@inline
def split_pair(graph: Graph, factor: int, corners: Floats) -> tuple[float, float, float]:
    """Return the factor's half and its two slopes. The half is 0 or more only if the factor suits a cut."""
    record = graph.factors[factor]
    if record.order != 2:
        return 0.0 if record.potential == NONE else math.nan, 0.0, 0.0
    return (float(record.weight), 0.0, 0.0) if is_potts(graph, factor) else _split_table(graph, factor, corners)


@entry
def suits(graph: Graph, factor: int, corners: Floats) -> bool:
    return split_pair(graph, factor, corners)[0] >= 0


@entry
def load_costs(share: Share, afresh: bool, with_pairs: bool, levelling: bool) -> bool:
    """Give the network the graph's costs, and keep its flow unless `afresh`. The seam must be loaded first.

    Return False if the costs do not suit a cut; the next load must then be afresh.
    """
    cut, runs, share.obstacle = share.cut, share.cut.partition.runs, NONE
    for run in chain(runs, share.first_run if afresh or with_pairs else NONE):
        if not _load_pairs(share, runs[run].first, runs[run].stop, afresh):
            return False
    if share.first_node == share.stop_node:
        return True
    excess = cut.partition.network.excess
    for node in range(share.first_node, share.stop_node):
        if afresh:
            cut.inflows[node] = cut.tallies[node].inflow = cut.tallies[node].traffic = 0.0
        slope = cut.slopes[node] = _slope(cut, node)
        if math.isnan(slope):
            return False
        excess[node] = slope + cut.inflows[node]
    if levelling:
        _level_runs(share)
    plant(share.search, share.first_node, share.stop_node)
    _watch_runs(share)
    return True


@inline
def _load_pairs(share: Share, first_edge: int, stop_edge: int, afresh: bool) -> bool:
    cut, graph, network = share.cut, share.cut.dual.graph, share.cut.partition.network
    for factor in range(first_edge, stop_edge):
        half, first_slope, second_slope = split_pair(graph, factor, share.corners)
        if not half >= 0:
            share.obstacle = factor
            return False
        edge, (first, second) = network.edges[factor], ends_of(network, factor)
        edge.capacity = half
        if not is_potts(graph, factor):
            cut.table_slopes[first] += first_slope
            cut.table_slopes[second] += second_slope
            cut.has_tables = 1
        if afresh:
            edge.flow = 0.0
        elif abs(edge.flow) > half:
            returned, edge.flow = edge.flow - math.copysign(half, edge.flow), math.copysign(half, edge.flow)
            cut.inflows[first] += returned
            cut.inflows[second] -= returned
    return True


@inline
def _slope(cut: Cut, node: int) -> float:
    """Return what label 1 costs the node more than label 0, or NaN if it has no label left."""
    graph = cut.dual.graph
    slope = graph.unary[2 * node + 1] - graph.unary[2 * node]
    if graph.nodes[node].constrained or not abs(slope) < math.inf:
        slope = node_cost(graph, node, 1) - node_cost(graph, node, 0)
        if abs(slope) == math.inf:
            return math.copysign(_FIRM, slope)
    return float(slope + cut.table_slopes[node] if cut.has_tables else slope)


@inline
def _level_runs(share: Share) -> None:
    network, runs = share.cut.partition.network, share.cut.partition.runs
    for run in chain(runs, share.first_run):
        runs[run].doubtful = level(network, runs[run].first, runs[run].stop)
    for _ in range(tuning.CUT_LEVELLINGS):
        for run in chain(runs, share.first_run):
            level_again(network, runs[run].first, runs[run].doubtful)


@kernel
def _watch_runs(share: Share) -> None:
    runs = share.cut.partition.runs
    for run in chain(runs, share.first_run):
        watch(share.search, runs[run].first, runs[run].stop)


@entry
def join_blocks(seam: Share, time: int) -> None:
    """Let the seam's search go on from the blocks' trees and latest `time`, once each block's flow is maximal."""
    join(seam.cut.partition)
    take_over(seam.search, 0, seam.cut.dual.graph.node_count, time)
    _watch_runs(seam)


@entry
def read_cut(share: Share) -> None:
    """Write the cut's labels into `cut.labels` and price them. The seam must be read first.

    The gap comes from the costs and the flows alone, so rounding in the excesses cannot hide in it.
    """
    runs = share.cut.partition.runs
    for digit in range(len(share.energy)):
        share.energy[digit] = 0
    share.size = share.gap = share.traffic = 0.0
    for run in chain(runs, share.first_run):
        _read_pairs(share, runs[run].first, runs[run].stop)
    _read_nodes(share)


@inline
def _read_pairs(share: Share, first_edge: int, stop_edge: int) -> None:
    cut, graph, network = share.cut, share.cut.dual.graph, share.cut.partition.network
    has_tables = cut.has_tables
    for factor in range(first_edge, stop_edge):
        flow, (first, second) = network.edges[factor].flow, ends_of(network, factor)
        _add_inflow(cut, first, -flow)
        _add_inflow(cut, second, flow)
        if has_tables or network.trees[first] != network.trees[second]:
            label, other = int(network.trees[first] == SINK), int(network.trees[second] == SINK)
            cost = network.edges[factor].capacity * (label != other)
            share.gap += cost + flow * (label - other)
            if has_tables and not is_potts(graph, factor):
                _split_table(graph, factor, share.corners)
                record, cost = graph.factors[factor], share.corners[2 * label + other]
                share.gap += 8 * ROUNDING * abs(record.weight) * graph.potentials[record.potential].magnitude
            add_term(share.energy, cost, 1)
            share.size += abs(cost)


@inline
def _add_inflow(cut: Cut, node: int, flow: float) -> None:
    tally = cut.tallies[node]
    tally.inflow += flow
    tally.traffic += abs(tally.inflow)


@inline
def _read_nodes(share: Share) -> None:
    cut, unary, trees = share.cut, share.cut.dual.graph.unary, share.cut.partition.network.trees
    size = gap = traffic = 0.0
    for node in range(share.first_node, share.stop_node):
        label, slope, tally = int(trees[node] == SINK), cut.slopes[node], cut.tallies[node]
        cost, excess, error = unary[2 * node + label], slope + tally.inflow, 2 * ROUNDING * (abs(slope) + tally.traffic)
        add_term(share.energy, cost, 1)
        size, traffic = size + abs(cost), traffic + tally.traffic
        gap += max(excess * (2 * label - 1) + error, 0.0)
        cut.inflows[node] = tally.inflow - excess * (abs(excess) < 2 * error)  # Drop a tiny excess: it needs a path.
        cut.labels[node], tally.inflow, tally.traffic = label, 0.0, 0.0
    share.size, share.gap, share.traffic = share.size + size, share.gap + gap, traffic


@entry
def write_messages(cut: Cut, corners: Floats) -> None:
    """Write the flow into the dual's messages."""
    graph = cut.dual.graph
    for factor in range(graph.factor_count):
        half, first_slope, second_slope = split_pair(graph, factor, corners)
        if graph.factors[factor].order and half >= 0:
            flow = min(max(cut.partition.network.edges[factor].flow, -half), half)
            slot = graph.factors[factor].first_slot
            first, second = message_at(cut.dual, slot), message_at(cut.dual, slot + 1)
            first[0], first[1], second[0], second[1] = 0.0, flow - first_slope, 0.0, -flow - second_slope
