"""Heights, and how far labels are above them: the LPDG and WTA scores.

Both are one formula over each node's last R best labels. At R = 1 it is LPDG.
"""

import math

from dyninf._jit import Floats, Ints32, argmin, chain, inline, kernel, lowest, minimum, span, where
from dyninf.dual.messages import Dual, message_at, origin_of, set_height
from dyninf.model.graph import node_cost, row_within, rows_of, rule_out, slots_of, unary_of
from dyninf.model.potentials import factor_cost, has_messages, is_unbounded, min_marginal, promised_height

# Heights round down: each pays this share of every message and partial sum that it is made of. That covers the
# rounding in a node's own sum and in its factors', so the bound holds however large the messages are.
_ROUNDING_CHARGE = 2.0**-51
_MOST_CHARGED = 8  # messages of a node; the charges on more would add up to a gap, so their sum is compensated instead
_INFINITE = 1e300  # stands for inf where that would give NaN
_NOISE = 2.0**-47  # a gap under this share of the terms it is made of is rounding error


@inline
def history_of(dual: Dual, node: int) -> Ints32:
    return span(dual.history, node * dual.history_size, dual.history_size)


@kernel
def _compensated_belief(dual: Dual, node: int, origin: float, belief: Floats) -> None:
    """Write `belief` (K,) by two-sum, which finds the error of each subtraction exactly."""
    graph, error = dual.graph, span(dual.marginal, 0, len(belief))
    belief[:] = minimum(unary_of(graph, node) - origin, _INFINITE)
    error[:] = 0
    for slot in chain(graph.slots, graph.nodes[node].first_slot):
        message = message_at(dual, slot)
        taken = belief - (belief - message)
        error[:] = error + ((belief - (belief - message + taken)) + (taken - message) - abs(message) * _ROUNDING_CHARGE)
        belief[:] = belief - message
    belief[:] = where(belief < _INFINITE, belief + (error - abs(belief) * _ROUNDING_CHARGE), math.inf)


@inline
def _cautious_belief(dual: Dual, node: int, origin: float) -> Floats:
    """Return the node's belief minus `origin`, rounded down, in scratch."""
    graph, count = dual.graph, 0
    belief = span(dual.belief, 0, graph.nodes[node].count)
    belief[:] = unary_of(graph, node) - origin
    for slot in chain(graph.slots, graph.nodes[node].first_slot):
        message, count = message_at(dual, slot), count + 1
        if count > _MOST_CHARGED:
            _compensated_belief(dual, node, origin, belief)
            break
        left = belief - message
        belief[:] = left - (minimum(abs(left), _INFINITE) * 0.5 + abs(message)) * _ROUNDING_CHARGE
    rule_out(graph, node, belief)
    return belief


@inline
def height_above_origin(dual: Dual, node: int) -> float:
    return float(dual.node_heights[node] - origin_of(dual, node) + dual.height_residues[node])


@kernel
def _belief_above_origin(dual: Dual, node: int) -> Floats:
    return _cautious_belief(dual, node, origin_of(dual, node))


@kernel
def excess_over_height(dual: Dual, node: int) -> Floats:
    """Return, in scratch, the node's belief minus its height, which must be current and finite."""
    belief = _belief_above_origin(dual, node)
    belief[:] = belief - height_above_origin(dual, node)
    return belief


@kernel
def rescore_node(dual: Dual, node: int, label: int) -> bool:
    """Update the node's height and label history. Return whether its belief at `label` is above that height."""
    belief, history = _cautious_belief(dual, node, 0.0), history_of(dual, node)
    least, residue = lowest(belief), 0.0
    set_height(dual, dual.node_heights, node, least)
    if origin_of(dual, node):
        belief = _belief_above_origin(dual, node)
        least = residue = lowest(belief)
    set_height(dual, dual.height_residues, node, residue)
    for age in range(len(history) - 1, 0, -1):
        history[age] = history[age - 1]
    if belief[history[0]] != least:
        history[0] = argmin(belief)
    return bool(belief[label] > least)


@kernel
def rescore_factor(dual: Dual, factor: int) -> None:
    graph = dual.graph
    record = graph.factors[factor]
    if record.order == 0:
        height = factor_cost(graph, factor, dual.history)
    elif not has_messages(graph, factor):
        height = promised_height(graph, factor)
    else:
        last = record.first_slot + record.order - 1
        marginal = span(dual.marginal, 0, graph.slots[last].count)
        min_marginal(graph, factor, rows_of(graph, factor, dual.messages), last, marginal)
        height = lowest(marginal + message_at(dual, last))
        height -= min(abs(height), _INFINITE) * _ROUNDING_CHARGE
    set_height(dual, dual.factor_heights, factor, height)


@inline
def _above(value: float, height: float, size: float) -> float:
    if value == math.inf:
        return math.inf if height < math.inf else 0.0
    return value - height if value - height > _NOISE * size else 0.0


@kernel
def node_gap(dual: Dual, node: int, label: int) -> float:
    """Return how far the node's belief at `label` is above its height."""
    graph = dual.graph
    belief = node_cost(graph, node, label) - origin_of(dual, node)
    size = abs(belief)
    for slot in chain(graph.slots, graph.nodes[node].first_slot):
        message = message_at(dual, slot)[label]
        belief -= message
        size += abs(message)
    return _above(belief, height_above_origin(dual, node), size)


@kernel
def _compiled_gap(dual: Dual, factor: int, cost: float) -> float:
    """An unbounded factor always has a gap. Its cost, or else its scale, stands in for the size."""
    graph = dual.graph
    if is_unbounded(graph, factor):
        record = graph.factors[factor]
        return float(max(abs(cost), abs(record.weight) * graph.potentials[record.potential].typical))
    return _above(cost, dual.factor_heights[factor], abs(cost))


@inline
def factor_gap(dual: Dual, factor: int, labels: Ints32) -> float:
    """Return how far the factor's reparameterized cost at `labels` (nodes,) is above its height."""
    graph = dual.graph
    cost = factor_cost(graph, factor, labels)
    if not has_messages(graph, factor):
        return _compiled_gap(dual, factor, cost)
    size = abs(cost)
    for slot in slots_of(graph, factor):
        message = message_at(dual, slot)[labels[graph.slots[slot].node]]
        cost += message
        size += abs(message)
    return _above(cost, dual.factor_heights[factor], size)


@kernel
def node_score(dual: Dual, node: int) -> float:
    """Return the largest gap among the labels in the node's history."""
    score = 0.0
    for label in history_of(dual, node):
        score = max(score, node_gap(dual, node, label))
    return score


@kernel
def _compiled_score(dual: Dual, factor: int) -> float:
    """Return the gap of the newest labels, since the factor has no min-marginals to choose by."""
    for slot in slots_of(dual.graph, factor):
        node = dual.graph.slots[slot].node
        dual.newest[node] = history_of(dual, node)[0]
    return factor_gap(dual, factor, dual.newest)


@kernel
def factor_score(dual: Dual, factor: int) -> float:
    """Return the largest gap that a label in one node's history leaves, when the others choose from theirs."""
    graph = dual.graph
    if dual.history_size == 1 or graph.factors[factor].order == 0:
        return factor_gap(dual, factor, dual.history)
    if not has_messages(graph, factor):
        return _compiled_score(dual, factor)
    allowed = span(dual.rows, 0, len(rows_of(graph, factor, dual.messages)))
    allowed[:] = math.inf
    for slot in slots_of(graph, factor):
        for label in history_of(dual, graph.slots[slot].node):
            row_within(graph, factor, allowed, slot)[label] = message_at(dual, slot)[label]
    score = 0.0
    for slot in slots_of(graph, factor):
        message = message_at(dual, slot)
        marginal = span(dual.marginal, 0, len(message))
        min_marginal(graph, factor, allowed, slot, marginal)
        for label in history_of(dual, graph.slots[slot].node):
            size = abs(marginal[label]) + abs(message[label])
            score = max(score, _above(marginal[label] + message[label], dual.factor_heights[factor], size))
    return score
