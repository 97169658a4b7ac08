"""Fills in a move's costs and terms from the graph, once its variables and candidates are chosen."""

import math

from dyninf._jit import Floats, Ints32, chain, entry, highest, inline, kernel, lowest, minimum, span, where
from dyninf.model.graph import NONE, Graph, node_cost, other_slot, slots_of
from dyninf.model.potentials import factor_cost, has_table, is_potts
from dyninf.subproblem.problem import (
    Subproblem,
    cost_of_choices,
    costs_of,
    keep_term,
    stage_end,
    start_variable,
    table_of,
)
from dyninf.subproblem.restriction import Restriction

_LARGEST_FORMULA_TERM = 2**12  # entries made for a factor that has no table of its own
_HEADROOM = 2.0**20  # costs are capped at this many times what the move could gain


@inline
def _free_variable(move: Restriction, slot: int) -> int:
    variable = move.variable_of[move.graph.slots[slot].node] - 1
    return int(variable) if variable >= 0 and move.problem.variables[variable].count > 1 else NONE


@inline
def _leads(move: Restriction, own_slot: int) -> bool:
    """Whether this is its factor's first slot with a free variable, so that each factor counts once."""
    graph = move.graph
    for slot in range(graph.factors[graph.slots[own_slot].factor].first_slot, own_slot):
        if _free_variable(move, slot) != NONE:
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
        variable = _free_variable(move, record.first_slot + (position + move.rotation) % record.order)
        if variable != NONE:
            if order >= 2 and entries * move.problem.variables[variable].count > _LARGEST_FORMULA_TERM:
                move.problem.variables[variable].count = 1
                move.widest_narrowed = max(move.widest_narrowed, record.order)
            else:
                order, entries = order + 1, entries * move.problem.variables[variable].count


@kernel
def _measure_term(move: Restriction, factor: int) -> tuple[int, int]:
    """Its free variables and its entries; 0 entries for a Potts factor that gets helpers."""
    graph, order, entries = move.graph, 0, 1
    for slot in slots_of(graph, factor):
        variable = _free_variable(move, slot)
        if variable != NONE:
            order, entries = order + 1, entries * move.problem.variables[variable].count
            if order > 2 and entries > _LARGEST_FORMULA_TERM and _takes_helpers(graph, factor):
                entries = 0
    return order, entries


@entry
def tabulate(move: Restriction, trial: Ints32) -> bool:
    """Price the candidates. False if there is no room: call `fit_restriction`, and this again.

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
                other = _free_variable(move, other_slot(graph, graph.slots[slot].factor, slot))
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
                    for label in span(problem.labels, variable.at, variable.count):
                        _add_agreement(move, trial, factor, label)
    _make_finite(problem)
    return True


@kernel
def _candidates_in(move: Restriction, own_slot: int) -> int:
    graph, count = move.graph, 0
    for slot in slots_of(graph, graph.slots[own_slot].factor):
        variable = _free_variable(move, slot)
        count += move.problem.variables[variable].count if variable != NONE else 0
    return count


@inline
def _add_table(move: Restriction, trial: Ints32, factor: int) -> None:
    graph, problem, order, entries = move.graph, move.problem, 0, 1
    for slot in slots_of(graph, factor):
        free = _free_variable(move, slot)
        if free != NONE:
            stage_end(problem, order, free)
            order, entries = order + 1, entries * problem.variables[free].count
    table, varies = span(problem.tables, problem.table_size, entries), False
    for index in range(entries):  # an odometer, which ends back at the given labels
        table[index] = factor_cost(graph, factor, trial)
        varies |= table[index] != table[0]
        for position in range(order - 1, -1, -1):
            variable = problem.variables[problem.ends[problem.end_count + position].variable]
            variable.choice = variable.choice + 1 if variable.choice + 1 < variable.count else 0
            trial[variable.node] = problem.labels[variable.at + variable.choice]
            if variable.choice:
                break
    if varies and order > 1:
        keep_term(problem, order, entries)
    elif varies:
        costs = costs_of(problem, problem.ends[problem.end_count].variable)
        costs[:] = costs + table


@inline
def _is_potts_pair(move: Restriction, slot: int) -> bool:
    factor = move.graph.slots[slot].factor
    return bool(is_potts(move.graph, factor) and move.graph.factors[factor].order == 2)


@inline
def _add_potts_pair(move: Restriction, trial: Ints32, variable: int, own_slot: int) -> None:
    """What `_add_table` would do, without its odometer: the common case."""
    graph, problem = move.graph, move.problem
    own = problem.variables[variable]
    factor = graph.slots[own_slot].factor
    weight, slot = graph.factors[factor].weight, other_slot(graph, factor, own_slot)
    other = _free_variable(move, slot)
    if other == NONE:
        given = trial[graph.slots[slot].node]
        for at in range(own.at, own.at + own.count):
            problem.costs[at] += weight * (problem.labels[at] != given)
    elif variable < other:
        at, matches = problem.table_size, 0
        for label in span(problem.labels, own.at, own.count):
            for given in span(problem.labels, problem.variables[other].at, problem.variables[other].count):
                problem.tables[at] = weight * (label != given)
                at, matches = at + 1, matches + (label == given)
        if matches and weight:
            stage_end(problem, 0, variable)
            stage_end(problem, 1, other)
            keep_term(problem, 2, at - problem.table_size)


@kernel
def _add_agreement(move: Restriction, trial: Ints32, factor: int, label: int) -> None:
    """A helper variable that earns a Potts factor's weight if it says, rightly, that all take `label`."""
    graph, problem = move.graph, move.problem
    weight, helper, says_so = graph.factors[factor].weight, problem.size, 0
    for slot in slots_of(graph, factor):
        if trial[graph.slots[slot].node] != label:
            says_so = 1
            if _free_variable(move, slot) == NONE:
                return
    start_variable(problem, NONE, 2)
    costs_of(problem, helper)[says_so], costs_of(problem, helper)[1 - says_so] = 0.0, weight
    for slot in slots_of(graph, factor):
        free = _free_variable(move, slot)
        if free != NONE:
            at, count = problem.variables[free].at, problem.variables[free].count
            table = span(problem.tables, problem.table_size, 2 * count)
            table[:] = 0
            for choice in range(count):
                table[says_so * count + choice] = weight if problem.labels[at + choice] != label else 0.0
            stage_end(problem, 0, helper)
            stage_end(problem, 1, free)
            keep_term(problem, 2, 2 * count)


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
