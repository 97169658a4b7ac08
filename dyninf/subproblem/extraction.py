"""Restricts the whole model to its live labels, for the exact search. The engine is only read."""

import math

import numpy as np

from dyninf import tuning
from dyninf._jit import (
    Bytes,
    Floats,
    Ints,
    Ints32,
    Struct,
    chain,
    entry,
    highest,
    inline,
    kernel,
    maximum,
    minimum,
    span,
    where,
)
from dyninf.dual.messages import Dual, load_belief, message_at
from dyninf.dual.scores import height_above_origin
from dyninf.model.graph import NONE, Graph, slots_of
from dyninf.model.potentials import has_table, is_potts
from dyninf.model.sums import add_term, new_sum
from dyninf.subproblem.problem import Subproblem, costs_of, keep_term, labels_of, new_problem, start_variable
from dyninf.subproblem.restriction import Restriction, new_restriction, stage_factor
from dyninf.subproblem.tables import add_along, take_out_lowest
from dyninf.subproblem.wide_potts import add_chain

_ROUNDING = 2.0**-48  # of the messages that a belief is made of


class Extraction(Struct):
    dual: Dual
    live: Bytes  # laid out as the unaries
    counts: Ints32  # of each node's live labels
    trial: Ints32  # the incumbent's labels, until `start` sets them to each node's first live label
    largest_message: float  # any messages keep the energy; huge ones would cost digits
    constant: Ints  # a running sum
    rounded: float  # the part of it that went through sums with other costs
    labels: int
    helpers: int
    ends: int
    entries: int
    too_wide: int  # a node to split before the problem can be made, or NONE
    roughest: int  # a node with a choice, at the largest cost; or NONE
    roughest_cost: float
    next_factor: int
    restriction: Restriction  # variable i is node i
    row: Floats


@entry
def mark_live(dual: Dual, gap: float, live: Bytes) -> None:
    """Write into `live` (labels,) whether each label's belief is at most `gap` above its node's height."""
    graph = dual.graph
    for node in range(graph.node_count):
        belief, at = load_belief(dual, node), graph.nodes[node].at
        doubt = span(dual.marginal, 0, len(belief))
        doubt[:] = abs(belief)
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            doubt[:] = doubt + abs(message_at(dual, slot))
        for label in range(len(belief)):
            excess = belief[label] - _ROUNDING * doubt[label] - height_above_origin(dual, node)
            live[at + label] = belief[label] < math.inf and not excess > gap


def measure(dual: Dual, live: Bytes, labels: Ints32, largest_message: float) -> Extraction:
    """Count the room that the problem needs. If it is too large, `too_wide` names a node to split."""
    extraction = Extraction(
        dual=dual,
        live=live,
        counts=np.empty(dual.graph.node_count, np.int32),
        trial=labels.copy(),
        largest_message=largest_message,
        constant=new_sum(),
        row=np.empty(dual.graph.most_labels),
        roughest=NONE,
    )
    _measure(extraction)
    return extraction


def start(extraction: Extraction) -> Subproblem:
    """Return a problem with a variable for each node. Pass it to `add_factors` until that returns True."""
    variables = len(extraction.counts) + extraction.helpers
    problem = new_problem(
        variables, extraction.labels + 2 * extraction.helpers, extraction.ends, extraction.entries + 1
    )
    extraction.restriction = restriction = new_restriction(extraction.dual.graph)
    restriction.problem, restriction.variable_of = problem, np.arange(1, len(extraction.counts) + 1, dtype=np.int32)
    _add_nodes(extraction, problem)
    return problem


@inline
def _entries_of(extraction: Extraction, factor: int) -> float:
    graph, entries = extraction.dual.graph, 1.0
    for slot in slots_of(graph, factor):
        entries *= extraction.counts[graph.slots[slot].node]
    return entries


@inline
def _is_chained(graph: Graph, factor: int, entries: float) -> bool:
    record = graph.factors[factor]
    return bool(is_potts(graph, factor) and record.order > 2 and entries > tuning.EXACT_LARGEST_POTTS)


@inline
def _is_off(graph: Graph, factor: int) -> bool:
    return bool(graph.factors[factor].potential == NONE or graph.factors[factor].weight == 0)


@entry
def _measure(extraction: Extraction) -> None:
    graph, counts, total, widest = extraction.dual.graph, extraction.counts, 0.0, 0.0
    for node in range(graph.node_count):
        count = 0
        for is_live in span(extraction.live, graph.nodes[node].at, graph.nodes[node].count):
            count += is_live
        counts[node] = max(count, 1)
        extraction.labels += counts[node]
    must_split, node_to_split = False, NONE
    for factor in range(graph.factor_count):
        if not _is_off(graph, factor):
            record, entries, ends = graph.factors[factor], _entries_of(extraction, factor), graph.factors[factor].order
            if _is_chained(graph, factor, entries):
                entries, ends = 0.0, 4 * record.order
                for slot in slots_of(graph, factor):
                    entries += 4.0 * counts[graph.slots[record.first_slot].node] * counts[graph.slots[slot].node]
                extraction.helpers += record.order
            elif not has_table(graph, factor) and record.order > 2:
                must_split |= entries > tuning.EXACT_LARGEST_FORMULA
            if entries > 1:
                total += entries
                extraction.ends += max(ends, 2)
            if entries > max(widest, 1.0):
                widest, node_to_split = entries, graph.slots[record.first_slot].node
                for slot in slots_of(graph, factor):
                    if counts[graph.slots[slot].node] > counts[node_to_split]:
                        node_to_split = graph.slots[slot].node
    if must_split or total > tuning.EXACT_MOST_ENTRIES:
        extraction.too_wide = node_to_split
    else:
        extraction.too_wide, extraction.entries = NONE, int(total)


@entry
def _add_nodes(extraction: Extraction, problem: Subproblem) -> None:
    graph = extraction.dual.graph
    for node in range(graph.node_count):
        record, at = graph.nodes[node], problem.label_count
        start_variable(problem, node, extraction.counts[node])
        problem.labels[at], problem.costs[at] = 0, math.inf
        for label in range(record.count):
            if extraction.live[record.at + label]:
                problem.labels[at], problem.costs[at] = label, graph.unary[record.at + label]
                if label == extraction.trial[node]:
                    problem.variables[node].choice = at - problem.variables[node].at
                at += 1
        extraction.trial[node] = labels_of(problem, node)[0]
        _settle_row(extraction, costs_of(problem, node), node)


@kernel
def _settle_row(extraction: Extraction, row: Floats, node: int) -> None:
    """Move the lowest entry of `row` (any length) into the constant, and note `node` if the rest is the largest."""
    add_term(extraction.constant, take_out_lowest(row), 1)
    size = highest(where(row < math.inf, row, 0))
    if len(row) > 1 and size >= extraction.roughest_cost:
        extraction.roughest, extraction.roughest_cost = node, size


@entry
def add_factors(extraction: Extraction, problem: Subproblem, work: int) -> bool:
    """Add terms for about this much work, and return whether every factor has one."""
    graph = extraction.dual.graph
    while extraction.next_factor < graph.factor_count:
        if work < 0:
            return False
        factor = extraction.next_factor
        extraction.next_factor += 1
        if not _is_off(graph, factor):
            entries, before = _entries_of(extraction, factor), problem.table_size
            if _is_chained(graph, factor, entries):
                add_chain(graph, problem, factor)
                first = graph.slots[graph.factors[factor].first_slot].node
                _settle_row(extraction, costs_of(problem, problem.size - 1), first)
            else:
                _add_table(extraction, problem, factor)
            work -= (10 + problem.table_size - before) * (2 + graph.factors[factor].order)
    for variable in range(problem.size):
        low = take_out_lowest(costs_of(problem, variable))
        add_term(extraction.constant, low, 1)
        extraction.rounded += abs(low) if low < math.inf else 0.0
    return True


@inline
def _add_table(extraction: Extraction, problem: Subproblem, factor: int) -> None:
    order, table = stage_factor(extraction.restriction, extraction.trial, factor)
    free = extraction.restriction.axes[order - 1].node if order else NONE
    _settle_row(extraction, table, free)
    if order == 1:
        costs_of(problem, free)[:] = costs_of(problem, free) + table
    elif order > 1:
        _add_messages(extraction, problem, factor, table)
        keep_term(problem, order, len(table))


@kernel
def _add_messages(extraction: Extraction, problem: Subproblem, factor: int, table: Floats) -> None:
    """Reparameterize the term's `table` (entries,) and its variables' costs by the engine's messages."""
    graph, stride, most = extraction.dual.graph, len(table), extraction.largest_message
    for slot in slots_of(graph, factor):
        node, message = graph.slots[slot].node, message_at(extraction.dual, slot)
        labels, costs = labels_of(problem, node), costs_of(problem, node)
        stride //= len(labels)
        if len(message) and len(labels) > 1:
            row = span(extraction.row, 0, len(labels))
            for choice in range(len(row)):
                row[choice] = message[labels[choice]]
            row[:] = maximum(minimum(row, most), -most)
            add_along(table, stride, row)
            costs[:] = costs - row
    add_term(extraction.constant, take_out_lowest(table), 1)
