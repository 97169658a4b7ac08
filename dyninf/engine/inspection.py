"""The dual state as arrays, for users who want to see inside."""

import math
from typing import NamedTuple

from dyninf._jit import Floats, Ints, chain, entry, maximum, minimum, span, where
from dyninf.dual.region import enlist, truncate
from dyninf.dual.scores import excess_over_height, factor_gap, factor_score, node_gap, node_score
from dyninf.dual.state import Dual, load_belief, message_at
from dyninf.engine.core import Core
from dyninf.model.graph import row_within, rows_of, slots_of
from dyninf.model.potentials import min_marginal
from dyninf.model.sums import value_of

_ROUNDING = 2.0**-48  # of the numbers that a label's bound is made of


class Scores(NamedTuple):
    """One number for each node, and one for each factor id (0 for a removed factor)."""

    nodes: Floats
    factors: Floats


@entry
def write_beliefs(dual: Dual, nodes: Ints, beliefs: Floats) -> None:
    at = 0
    for node in nodes:
        belief = load_belief(dual, node)
        span(beliefs, at, len(belief))[:] = belief
        at += len(belief)


@entry
def write_scores(core: Core, of_incumbent: bool, nodes: Floats, factors: Floats) -> None:
    dual, labels = core.dual, core.incumbent.labels
    for node in range(len(nodes)):
        nodes[node] = node_gap(dual, node, labels[node]) if of_incumbent else node_score(dual, node)
    for factor in range(len(factors)):
        factors[factor] = factor_gap(dual, factor, labels) if of_incumbent else factor_score(dual, factor)


@entry
def write_label_bounds(core: Core, nodes: Ints, bounds: Floats) -> None:
    """The sum of minima, with the node's star minimised jointly at each of its labels."""
    graph, dual, counted = core.graph, core.dual, core.region
    minima, at = -math.inf if graph.unbounded_count else value_of(dual.minima), 0
    for node in nodes:
        row = span(bounds, at, graph.nodes[node].count)
        at += len(row)
        if core.bound == math.inf:
            row[:] = math.inf
            continue
        row[:] = excess_over_height(dual, node)
        for own_slot in chain(graph.slots, graph.nodes[node].first_slot):
            factor = graph.slots[own_slot].factor
            incoming = span(dual.rows, 0, len(rows_of(graph, factor, dual.messages)))
            incoming[:] = rows_of(graph, factor, dual.messages)
            for slot in slots_of(graph, factor):
                if slot != own_slot and not counted.rank[graph.slots[slot].node]:
                    enlist(counted, graph.slots[slot].node)
                    theirs = row_within(graph, factor, incoming, slot)
                    theirs[:] = theirs + excess_over_height(dual, graph.slots[slot].node)
            marginal, message = span(dual.marginal, 0, len(row)), message_at(dual, own_slot)
            min_marginal(graph, factor, incoming, own_slot, marginal)
            rise = marginal + message - dual.factor_heights[factor] - abs(message) * _ROUNDING
            row[:] = row + maximum(rise, 0)
        truncate(counted, 0)
        row[:] = where(row < math.inf, maximum(minimum(row, 1e300) * (1 - _ROUNDING) + minima, core.bound), math.inf)
