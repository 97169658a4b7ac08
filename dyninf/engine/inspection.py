"""The dual state as arrays, for users who want to see inside."""

import math
from typing import NamedTuple

import numpy as np

from dyninf._jit import Floats, Ints, chain, entry, lowest, maximum, minimum, span, where
from dyninf.dual.forests import BY_SCORE, SpanningForest, choose_forest
from dyninf.dual.messages import Dual, load_belief, message_at, origin_of
from dyninf.dual.region import Region, enlist, truncate
from dyninf.dual.scores import excess_over_height, factor_gap, factor_score, node_gap, node_score
from dyninf.engine.state.core import Core
from dyninf.fields import Room
from dyninf.model.graph import NONE, row_within, rows_of, slots_of
from dyninf.model.potentials import min_marginal
from dyninf.model.sums import value_of

_ROUNDING = 2.0**-48  # of the numbers that a label's bound is made of


class Scores(NamedTuple):
    """One number for each node, and one for each factor id (0 for a removed factor)."""

    nodes: Floats
    factors: Floats


class ChosenForest(NamedTuple):
    """A forest's factor ids, its total score, and what its update would add to the sum of minima."""

    factors: Ints
    score: float
    gain: float


def forest_on(dual: Dual, nodes: Ints) -> ChosenForest:
    """Choose a forest on `nodes` (n,). It has its own scratch, so that the engine's later choices stay the same."""
    graph, room = dual.graph, Room.of(dual.graph)
    forest, region = SpanningForest(room), Region(room)
    score, gain = _try_forest(forest, dual, region, nodes, np.empty(graph.unary_size))
    factors = np.flatnonzero(forest.last_chosen[: graph.factor_count])
    return ChosenForest(factors, score, gain if value_of(dual.minima) < math.inf else 0.0)


@entry
def _try_forest(
    forest: SpanningForest, dual: Dual, region: Region, nodes: Ints, subtrees: Floats
) -> tuple[float, float]:
    """Return the score and gain. Write into `subtrees` (labels,) the least excess of each label's subtree."""
    graph, score, gain = dual.graph, 0.0, 0.0
    for node in nodes:
        if not region.rank[node]:
            enlist(region, node)
    choose_forest(forest, dual, region, BY_SCORE)
    for position in range(region.size - 1, -1, -1):
        node, parent_slot = region.nodes[position], forest.vertices[position].parent_slot
        row = span(subtrees, graph.nodes[node].at, graph.nodes[node].count)
        row[:] = excess_over_height(dual, node)
        score += node_score(dual, node)
        for own_slot in chain(graph.slots, graph.nodes[node].first_slot):
            factor = graph.slots[own_slot].factor
            if own_slot == parent_slot or not forest.last_chosen[factor]:
                continue
            score += factor_score(dual, factor)
            incoming = span(dual.rows, 0, len(rows_of(graph, factor, dual.messages)))
            incoming[:] = rows_of(graph, factor, dual.messages)
            for slot in slots_of(graph, factor):
                child = graph.slots[slot].node
                if slot != own_slot and region.rank[child]:
                    theirs = row_within(graph, factor, incoming, slot)
                    theirs[:] = theirs + span(subtrees, graph.nodes[child].at, len(theirs))
            marginal = span(dual.marginal, 0, len(row))
            min_marginal(graph, factor, incoming, own_slot, marginal)
            row[:] = row + (marginal + message_at(dual, own_slot) - dual.factor_heights[factor])
        if parent_slot == NONE:
            gain += max(lowest(row), 0.0)
    return score, gain


@entry
def write_beliefs(core: Core, nodes: Ints, beliefs: Floats) -> None:
    """Write the beliefs of `nodes` (n,), end to end, into `beliefs` (their labels,)."""
    dual, at = core.dual, 0
    for node in nodes:
        belief = load_belief(dual, node)
        span(beliefs, at, len(belief))[:] = belief + origin_of(dual, node)
        at += len(belief)


@entry
def write_scores(core: Core, of_incumbent: bool, nodes: Floats, factors: Floats) -> None:
    """Write the scores, or else the incumbent's gaps, into `nodes` (nodes,) and `factors` (factors,)."""
    dual, labels = core.dual, core.incumbent.labels
    for node in range(len(nodes)):
        nodes[node] = node_gap(dual, node, labels[node]) if of_incumbent else node_score(dual, node)
    for factor in range(len(factors)):
        factors[factor] = factor_gap(dual, factor, labels) if of_incumbent else factor_score(dual, factor)


@entry
def write_label_bounds(core: Core, nodes: Ints, bounds: Floats) -> None:
    """Write into `bounds` (their labels,) the sum of minima, with each star of `nodes` (n,) minimised jointly."""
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
