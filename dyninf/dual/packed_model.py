"""An entire Potts model in the float32 form of `packed_sweeps`, kept from one edit of all its costs to the next.

Between passes, each edge holds its message into its earlier end. Capped at the weight, that and its negative
at the later end leave the edge a height of 0. So any stored rows give a bound, whatever the costs are now.
"""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import (
    Floats32,
    Ints,
    Ints32,
    Records,
    Struct,
    chain,
    entry,
    highest,
    inline,
    kernel,
    lowest,
    minimum,
    span,
)
from dyninf.dual import packed_sweeps
from dyninf.dual.messages import Dual, message_at, pulled_message
from dyninf.dual.packed_sweeps import PackedRegion, earlier_edges, later_edges, order_by_wavefront, row_of, run_passes
from dyninf.model.graph import NONE, Graph, other_slot, rule_out, unary_of
from dyninf.model.potentials import all_have_messages, is_potts
from dyninf.model.sums import compensated

LARGEST_COST, _LARGEST_WEIGHT = 1e20, 1e15
_ENDS = np.dtype([("earlier", np.int32), ("later", np.int32), ("factor", np.int32)])


class PackedModel(Struct):
    dual: Dual
    whole: PackedRegion  # all nodes, so that a node's position is its id
    ends: Annotated[Records, _ENDS]
    edge_count: int
    chosen: Ints32  # the nodes being worked on, ascending
    chosen_count: int
    rank: Ints32  # of every node: its place among them plus 1, or 0


def new_packed_model(dual: Dual) -> PackedModel | None:
    """Return the packed model, or None unless all factors are pairs and all nodes have the same labels."""
    graph = dual.graph
    if graph.fewest_labels != graph.most_labels or not all_have_messages(graph):
        return None
    model = PackedModel(dual=dual, whole=packed_sweeps.packed_for_all(graph))
    model.reserve_scratch("ends", graph.factor_count)
    for name in ("chosen", "rank"):
        model.reserve(name, graph.node_count + 1)
    return model if _lay_out(model) else None


@entry
def _lay_out(model: PackedModel) -> bool:
    graph, whole = model.dual.graph, model.whole
    for factor in span(graph.factors, 0, graph.factor_count):
        if factor.order != 2 and factor.potential != NONE:
            return False
    later = earlier = 0
    for node in range(graph.node_count):
        whole.vertices[node].first_later, whole.vertices[node].first_earlier = later, earlier
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            factor = graph.slots[slot].factor
            other = graph.slots[other_slot(graph, factor, slot)].node
            if other < node:
                whole.earlier_edges[earlier] = whole.edge_of_factor[factor]
                earlier += 1
            else:
                ends = model.ends[later]
                ends.earlier, ends.later, ends.factor = node, other, factor
                whole.edges[later].earlier_slot, whole.edge_of_factor[factor] = slot, later
                later += 1
    whole.vertices[graph.node_count].first_later, whole.vertices[graph.node_count].first_earlier = later, earlier
    model.edge_count = later
    return True


@entry
def prepare(model: PackedModel, first: int, stop: int) -> None:
    """Finish a new model's layout for a run of nodes that starts a wavefront band, and touch most of its pages."""
    whole, first_edge = model.whole, model.whole.vertices[first].first_later
    edge_count = whole.vertices[stop].first_later - first_edge
    span(whole.messages, first_edge * whole.stride, edge_count * whole.stride)[:] = 0
    for node in range(first, stop):
        span(whole.unary, (node + 1) * whole.stride - 8, 8)[:] = packed_sweeps.PADDING
    order_by_wavefront(whole, first, stop)


@inline
def _suits(graph: Graph, factor: int) -> bool:
    return bool(is_potts(graph, factor) and 0 <= graph.factors[factor].weight <= _LARGEST_WEIGHT)


@entry
def load_costs(model: PackedModel, first: int, stop: int) -> float:
    """Copy the costs of a run of nodes and of their later edges.

    Return the constant that was taken off the unaries, which is not finite if the costs do not suit.
    """
    graph, whole, offset, size = model.dual.graph, model.whole, (0.0, 0.0), 0.0
    for edge in range(whole.vertices[first].first_later, whole.vertices[stop].first_later):
        if not _suits(graph, model.ends[edge].factor):
            return math.inf
        whole.edges[edge].potts_weight = graph.factors[model.ends[edge].factor].weight
    for node in range(first, stop):
        costs, row = unary_of(graph, node), span(whole.unary, node * whole.stride, whole.label_count)
        low = lowest(costs)
        if graph.nodes[node].constrained:
            low = _lowest_allowed(graph, node, row)
        row[:] = minimum(costs - low, LARGEST_COST)
        if graph.nodes[node].constrained:
            rule_out(graph, node, row)
            row[:] = minimum(row, LARGEST_COST)
        offset, size = compensated(offset, low), size + abs(low)
    return offset[0] + offset[1] - 2.0**-49 * size  # so that sums of it round down


@kernel
def _lowest_allowed(graph: Graph, node: int, scratch: Floats32) -> float:
    """Return the lowest cost of a label that is not ruled out. It overwrites `scratch` (K,)."""
    scratch[:] = 0
    rule_out(graph, node, scratch)
    return lowest(unary_of(graph, node) + scratch)


@entry
def read_messages(model: PackedModel) -> None:
    graph, whole = model.dual.graph, model.whole
    for edge in range(model.edge_count):
        sent, weight = message_at(model.dual, whole.edges[edge].earlier_slot), whole.edges[edge].potts_weight
        row_of(whole.messages, edge, whole.stride)[:] = 0
        span(whole.messages, edge * whole.stride, graph.most_labels)[:] = minimum(highest(sent) - sent, weight)


@entry
def write_messages(model: PackedModel) -> None:
    dual, whole = model.dual, model.whole
    for edge in range(model.edge_count):
        slot, factor = whole.edges[edge].earlier_slot, model.ends[edge].factor
        most = abs(dual.graph.factors[factor].weight)  # an edit may have lowered it from a huge one
        message_at(dual, slot)[:] = -minimum(span(whole.messages, edge * whole.stride, whole.label_count), most)
        later = other_slot(dual.graph, factor, slot)
        pulled_message(dual, later, message_at(dual, later))


@inline
def into_earlier(whole: PackedRegion, edge: int, stride: int) -> Floats32:
    """Return a formula for the edge's message into its earlier end. The negative goes into the later end."""
    return minimum(row_of(whole.messages, edge, stride), whole.edges[edge].potts_weight)


@entry
def sweep_block(
    model: PackedModel, block: PackedRegion, first: int, stop: int, repeats: int, slack: float, resting: float
) -> None:
    """Sweep a run of the chosen nodes on a copy that fits the cache. The edges that leave it stay as they are.

    If `block` is a view of the model, it is swept in place, and `Seams` must have cut those edges.
    """
    whole, in_place = model.whole, block.is_view
    edges = 0 if in_place else _gather(model, block, first, stop)
    run_passes(block, model.dual, first if in_place else 0, stop - first, 2 * repeats, slack, resting)
    for edge in range(edges):
        message = row_of(block.messages, edge, whole.stride)
        row_of(whole.messages, block.edges[edge].earlier_slot, whole.stride)[:] = message


@inline
def _gather(model: PackedModel, block: PackedRegion, first: int, stop: int) -> int:
    """Copy a run of the chosen nodes to `block`, and return its edge count. `earlier_slot` holds edges' old ids."""
    whole, stride = model.whole, model.whole.stride
    later = earlier = 0
    for position in range(stop - first):
        node, unary = model.chosen[first + position], row_of(block.unary, position, stride)
        block.vertices[position].first_later, block.vertices[position].first_earlier = later, earlier
        unary[:] = row_of(whole.unary, node, stride)
        for edge in later_edges(whole, node):
            if first < model.rank[model.ends[edge].later] <= stop:
                row_of(block.messages, later, stride)[:] = row_of(whole.messages, edge, stride)
                block.edges[later].potts_weight, block.edges[later].earlier_slot = whole.edges[edge].potts_weight, edge
                whole.depths[edge] = later
                later += 1
            else:
                unary[:] = unary + into_earlier(whole, edge, stride)
        for edge in earlier_edges(whole, node):
            if first < model.rank[model.ends[edge].earlier]:
                block.earlier_edges[earlier] = whole.depths[edge]
                earlier += 1
            else:
                unary[:] = unary - into_earlier(whole, edge, stride)
    block.vertices[stop - first].first_later, block.vertices[stop - first].first_earlier = later, earlier
    order_by_wavefront(block, 0, stop - first)
    return later


class Seams:
    """The edges between runs of nodes that threads sweep in place."""

    def __init__(self, model: PackedModel, runs: int) -> None:
        whole, nodes, band = model.whole, model.dual.graph.node_count, tuning.WAVEFRONT_BAND
        self.cuts = sorted({nodes * run // runs // band * band for run in range(runs)} | {nodes})
        crossing = np.empty(model.edge_count, np.int64)
        # Where ids do not follow the geometry, most edges would lie between two runs.
        halfway = _list_crossings(model, np.array([nodes // 2]), crossing)
        self.are_too_wide = halfway > tuning.WIDEST_SEAM * len(crossing)
        if self.are_too_wide:
            self.cuts = [0, nodes]
        self._edges = crossing[: _list_crossings(model, np.array(self.cuts[1:]), crossing)].copy()
        self._model, self._ends = model, model.ends[self._edges]
        self.views = [
            whole.shallow_copy(is_view=1, belief=np.zeros(whole.stride + 64, np.float32)) for _ in self.cuts[1:]
        ]

    def while_cut(self, sweep: Callable[[], object]) -> None:
        """Call `sweep` with these edges switched off, and their messages folded into the unaries.

        The threads on both sides then only ever write 0 to them.
        """
        whole, edges, earlier, later = self._model.whole, self._edges, self._ends["earlier"], self._ends["later"]
        unary = span(whole.unary, 0, self.cuts[-1] * whole.stride).reshape(-1, whole.stride)
        messages = span(whole.messages, 0, self._model.edge_count * whole.stride).reshape(-1, whole.stride)
        weights = whole.edges["potts_weight"]
        kept = unary[earlier], unary[later], np.minimum(messages[edges], weights[edges, None]), weights[edges]
        try:
            np.add.at(unary, earlier, kept[2])
            np.subtract.at(unary, later, kept[2])
            messages[edges], weights[edges] = 0, 0
            sweep()
        finally:
            unary[earlier], unary[later], messages[edges], weights[edges] = kept


@entry
def _list_crossings(model: PackedModel, cuts: Ints, crossing: Ints) -> int:
    """List in `crossing` (edges,) the edges that pass one of the ascending node ids `cuts` (n,). Return how many."""
    count = edge = 0
    for cut in cuts:
        while edge < model.whole.vertices[cut].first_later:
            crossing[count] = edge
            count, edge = count + int(model.ends[edge].later >= cut), edge + 1
    return count
