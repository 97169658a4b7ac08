"""Rounding: choose a labelling from the messages."""

import math

from dyninf._jit import Floats, Ints32, argmin, chain, kernel, lowest, minimum, ramp, span, where
from dyninf.dual.messages import Dual, message_at, origin_of
from dyninf.dual.region import Region, ends_around, members
from dyninf.model.graph import other_slot, row_within, rows_of, rule_out, slots_of, unary_of
from dyninf.model.potentials import add_slice, factor_cost, min_marginal

# Breaking a constraint costs this many times `dual.never`, since messages can add up to many times that.
BROKEN = 2.0**24


@kernel
def round_region(dual: Dual, region: Region, labels: Ints32, free_border: bool) -> None:
    """Label the region in order, each node given those before it and, unless `free_border`, those outside.

    This writes `labels` (nodes,). Messages stand in for the nodes to come. After `collect` on a tree, it is exact.
    """
    graph = dual.graph
    for node in members(region):
        costs = span(dual.belief, 0, graph.nodes[node].count)
        costs[:] = unary_of(graph, node) - origin_of(dual, node)
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            factor = graph.slots[slot].factor
            order, (before, after) = graph.factors[factor].order, ends_around(graph, region, slot)
            undecided = order - 1 - before if free_border else after
            if undecided and undecided == order - 1:
                costs[:] = costs - message_at(dual, slot)
            elif order == 2:
                given = labels[graph.slots[other_slot(graph, factor, slot)].node]
                add_slice(graph, factor, slot, given, dual.never * BROKEN, costs)
            else:
                add_conditioned(dual, region, slot, undecided, free_border, labels, costs)
        rule_out(graph, node, costs)
        if costs[labels[node]] > lowest(costs):  # A tie keeps the label.
            labels[node] = argmin(costs)


@kernel
def add_conditioned(
    dual: Dual, region: Region, own_slot: int, undecided: int, free_border: bool, labels: Ints32, costs: Floats
) -> None:
    """Add to `costs` (K,) a factor's min-marginal, given those of its nodes that have their label in `labels`."""
    graph = dual.graph
    own, factor = graph.slots[own_slot].node, graph.slots[own_slot].factor
    if not undecided:
        kept = labels[own]
        for label in range(len(costs)):
            labels[own] = label
            costs[label] += min(factor_cost(graph, factor, labels), dual.never * BROKEN)
        labels[own] = kept
        return
    incoming = span(dual.rows, 0, len(rows_of(graph, factor, dual.messages)))
    for slot in slots_of(graph, factor):
        node, row = graph.slots[slot].node, row_within(graph, factor, incoming, slot)
        if region.rank[node] > region.rank[own] or (free_border and not region.rank[node]):
            row[:] = message_at(dual, slot)
        else:
            row[:] = where(ramp(len(row)) == labels[node], 0, math.inf)
    marginal = span(dual.marginal, 0, len(costs))
    min_marginal(graph, factor, incoming, own_slot, marginal)
    if lowest(marginal) < math.inf:
        costs[:] = costs + minimum(marginal - lowest(marginal), dual.never * BROKEN)
