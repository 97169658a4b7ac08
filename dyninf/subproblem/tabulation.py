"""Fills in a move's costs and terms from the graph, once its variables and candidates are chosen."""

import math

from dyninf._jit import Floats, Ints32, chain, entry, highest, inline, kernel, lowest, minimum, span, where
from dyninf.model.graph import NONE, Graph, node_cost, other_slot, slots_of
from dyninf.model.potentials import has_table, is_potts
from dyninf.subproblem.problem import Subproblem, cost_of_choices, costs_of, keep_term, labels_of, stage_end, table_of
from dyninf.subproblem.restriction import Restriction, free_variable, stage_factor
from dyninf.subproblem.wide_potts import add_agreement

_LARGEST_FORMULA_TERM = 2**12  # entries made for a factor that has no table of its own
_HEADROOM = 2.0**20  # costs are capped at this many times what the move could gain


@inline
def _leads(move: Restriction, own_slot: int) -> bool:
    """Tell whether this is its factor's first slot with a free variable, so that each factor counts once."""
    graph = move.graph
    for slot in range(graph.factors[graph.slots[own_slot].factor].first_slot, own_slot):
        if free_variable(move, slot) != NONE:
            return False
    return True


@inline
def _takes_helpers(graph: Graph, factor: int) -> bool:
    return bool(is_potts(graph, factor) and graph.factors[factor].weight >= 0)


@kernel
def _narrow(move: Restriction, factor: int) -> None:
    """Fix some variables of a factor that is too wide to tabulate, and that no helper can stand for."""
    record, order, entries = move.graph.factors[factor], 0, 1
    for position in range(record.order):
        variable = free_variable(move, record.first_slot + (position + move.rotation) % record.order)
        if variable != NONE:
            if order >= 2 and entries * move.problem.variables[variable].count > _LARGEST_FORMULA_TERM:
                move.problem.variables[variable].count = 1
                move.widest_narrowed = max(move.widest_narrowed, record.order)
            else:
                order, entries = order + 1, entries * move.problem.variables[variable].count


@kernel
def _measure_term(move: Restriction, factor: int) -> tuple[int, int]:
    """Return the order and the entries of a factor's term. A Potts factor that gets helpers has 0 entries."""
    graph, order, entries = move.graph, 0, 1
    for slot in slots_of(graph, factor):
        variable = free_variable(move, slot)
        if variable != NONE:
            order, entries = order + 1, entries * move.problem.variables[variable].count
            if order > 2 and entries > _LARGEST_FORMULA_TERM and _takes_helpers(graph, factor):
                entries = 0
    return order, entries


@entry
def tabulate(move: Restriction, trial: Ints32) -> bool:
    """Price the candidates. If there is no room, return False: call `fit_restriction`, and then this again.

    `trial` (nodes,) is the labelling. It is written to, and restored.
    """
    graph, problem = move.graph, move.problem
    variables = span(problem.variables, 0, move.node_count)
    for variable in variables:  # before anything is measured
        for slot in chain(graph.slots, graph.nodes[variable.node].first_link):
            factor = graph.slots[slot].factor
            if graph.factors[factor].order > 2 and not (has_table(graph, factor) or _takes_helpers(graph, factor)):
                _narrow(move, factor)
    helpers = ends = entries = 0
    for variable in variables:
        for slot in chain(graph.slots, graph.nodes[variable.node].first_link):
            if _is_potts_pair(move, slot):
                other = free_variable(move, other_slot(graph, graph.slots[slot].factor, slot))
                if other != NONE and variable.at < problem.variables[other].at:
                    ends, entries = ends + 2, entries + variable.count * problem.variables[other].count
            elif variable.count > 1 and _leads(move, slot):
                order, size = _measure_term(move, graph.slots[slot].factor)
                if not size:
                    helpers += variable.count
                    order, size = 2 * order * variable.count, 2 * variable.count * _candidates_in(move, slot)
                ends, entries = ends + order, entries + size
    move.helpers_needed, move.ends_needed, move.entries_needed = helpers, ends, entries
    if problem.size + helpers > len(problem.variables) or problem.label_count + 2 * helpers > len(problem.costs):
        return False
    if ends > len(problem.ends) or ends // 2 >= len(problem.terms) or entries > len(problem.tables):
        return False
    for variable in variables:
        for at in range(variable.at, variable.at + variable.count):
            problem.costs[at] = node_cost(graph, variable.node, problem.labels[at])
    for index in range(move.node_count):
        variable = variables[index]
        for slot in chain(graph.slots, graph.nodes[variable.node].first_link if variable.count > 1 else NONE):
            if _is_potts_pair(move, slot):
                _add_potts_pair(move, trial, index, slot)
            elif _leads(move, slot):
                factor = graph.slots[slot].factor
                if graph.factors[factor].order <= 2 or _measure_term(move, factor)[1]:
                    _add_table(move, trial, factor)
                else:
                    for label in labels_of(problem, index):
                        add_agreement(move, trial, factor, label)
    _make_finite(problem)
    return True


@kernel
def _candidates_in(move: Restriction, own_slot: int) -> int:
    graph, count = move.graph, 0
    for slot in slots_of(graph, graph.slots[own_slot].factor):
        variable = free_variable(move, slot)
        count += move.problem.variables[variable].count if variable != NONE else 0
    return count


@inline
def _add_table(move: Restriction, trial: Ints32, factor: int) -> None:
    problem, (order, table) = move.problem, stage_factor(move, trial, factor)
    varies = False
    for cost in table:
        varies |= cost != table[0]
    if varies and order > 1:
        keep_term(problem, order, len(table))
    elif varies:
        costs = costs_of(problem, problem.ends[problem.end_count].variable)
        costs[:] = costs + table


@inline
def _is_potts_pair(move: Restriction, slot: int) -> bool:
    factor = move.graph.slots[slot].factor
    return bool(is_potts(move.graph, factor) and move.graph.factors[factor].order == 2)


@inline
def _add_potts_pair(move: Restriction, trial: Ints32, variable: int, own_slot: int) -> None:
    """Do what `_add_table` would, but faster, since Potts pairs are the common case."""
    graph, problem = move.graph, move.problem
    own = problem.variables[variable]
    factor = graph.slots[own_slot].factor
    weight, slot = graph.factors[factor].weight, other_slot(graph, factor, own_slot)
    other = free_variable(move, slot)
    if other == NONE:
        given = trial[graph.slots[slot].node]
        for at in range(own.at, own.at + own.count):
            problem.costs[at] += weight * (problem.labels[at] != given)
    elif variable < other:
        at, matches = problem.table_size, 0
        for label in labels_of(problem, variable):
            for given in labels_of(problem, other):
                problem.tables[at] = weight * (label != given)
                at, matches = at + 1, matches + (label == given)
        if matches and weight:
            stage_end(problem, 0, variable)
            stage_end(problem, 1, other)
            keep_term(problem, 2, at - problem.table_size)


@inline
def _row(problem: Subproblem, index: int) -> Floats:
    return costs_of(problem, index) if index < problem.size else table_of(problem, index - problem.size)


@kernel
def _make_finite(problem: Subproblem) -> None:
    """Shift each table down to 0, and cap what no improvement can hold, so that small costs keep their digits."""
    excess = top = 0.0
    for index in range(problem.size + problem.term_count):
        row = _row(problem, index)
        low = lowest(row)
        if low == math.inf:
            row[:] = 0
        elif low != 0:
            row[:] = row - low
        excess += row[0]
    if excess == math.inf:  # breaking one constraint fewer must outweigh everything else
        for index in range(problem.size + problem.term_count):
            row = _row(problem, index)
            top += highest(where(row < math.inf, row, 0))
    problem.penalty = _HEADROOM * excess if excess < math.inf else 2 * top if top else 1.0
    for values in (span(problem.costs, 0, problem.label_count), span(problem.tables, 0, problem.table_size)):
        values[:] = minimum(values, problem.penalty)
    problem.excess = excess if excess < math.inf else cost_of_choices(problem)
