"""Fills in a move's costs and terms from the graph, once its variables and candidates are chosen."""

import math

from dyninf._jit import Floats, chain, entry, highest, inline, kernel, lowest, minimum, span, where
from dyninf.model.graph import NONE, node_cost, other_slot, slots_of
from dyninf.model.potentials import POTTS, TABLE, factor_cost
from dyninf.subproblem.problem import Move, cost_of_choices, costs_of, keep_term, stage_end, start_variable, table_of

_LARGEST_FORMULA_TERM = 2**12  # entries made for a factor that has no table of its own
_HEADROOM = 2.0**20  # costs are capped at this many times what the move could gain


@inline
def _free_variable(move: Move, slot: int) -> int:
    variable = move.variable_of[move.incumbent.graph.slots[slot].node] - 1
    return int(variable) if variable >= 0 and move.variables[variable].count > 1 else NONE


@inline
def _leads(move: Move, own_slot: int) -> bool:
    """Whether this is its factor's first slot with a free variable, so that each factor counts once."""
    graph = move.incumbent.graph
    for slot in range(graph.factors[graph.slots[own_slot].factor].first_slot, own_slot):
        if _free_variable(move, slot) != NONE:
            return False
    return True


@kernel
def _narrow(move: Move, factor: int) -> None:
    """Fix some variables of a factor that is too wide to tabulate, and that no helper can stand for."""
    record, order, entries = move.incumbent.graph.factors[factor], 0, 1
    for position in range(record.order):
        variable = _free_variable(move, record.first_slot + (position + move.rotation) % record.order)
        if variable != NONE:
            if order >= 2 and entries * move.variables[variable].count > _LARGEST_FORMULA_TERM:
                move.variables[variable].count = 1
                move.widest_narrowed = max(move.widest_narrowed, record.order)
            else:
                order, entries = order + 1, entries * move.variables[variable].count


@kernel
def _measure_term(move: Move, factor: int) -> tuple[int, int]:
    """Its free variables and its entries; 0 entries for a Potts factor that gets helpers."""
    graph = move.incumbent.graph
    record, order, entries = graph.factors[factor], 0, 1
    for slot in slots_of(graph, factor):
        variable = _free_variable(move, slot)
        if variable != NONE:
            order, entries = order + 1, entries * move.variables[variable].count
            if record.kind == POTTS and record.weight >= 0 and order > 2 and entries > _LARGEST_FORMULA_TERM:
                entries = 0
    return order, entries


@entry
def tabulate(move: Move) -> bool:
    """Price the candidates. False if there is no room: call `fit_move`, and this again."""
    graph, variables = move.incumbent.graph, span(move.variables, 0, move.node_count)
    for variable in variables:  # before anything is measured
        for slot in chain(graph.slots, graph.nodes[variable.node].first_link):
            record = graph.factors[graph.slots[slot].factor]
            if record.order > 2 and record.kind != TABLE and (record.kind != POTTS or record.weight < 0):
                _narrow(move, graph.slots[slot].factor)
    helpers = ends = entries = 0
    for variable in variables:
        for slot in chain(graph.slots, graph.nodes[variable.node].first_link):
            if _is_potts_pair(move, slot):
                other = _free_variable(move, other_slot(graph, graph.slots[slot].factor, slot))
                if other != NONE and variable.at < move.variables[other].at:
                    ends, entries = ends + 2, entries + variable.count * move.variables[other].count
            elif variable.count > 1 and _leads(move, slot):
                order, size = _measure_term(move, graph.slots[slot].factor)
                if not size:
                    helpers += variable.count
                    order, size = 2 * order * variable.count, 2 * variable.count * _candidates_in(move, slot)
                ends, entries = ends + order, entries + size
    move.helpers_needed, move.ends_needed, move.entries_needed = helpers, ends, entries
    if move.size + helpers > len(move.variables) or move.label_count + 2 * helpers > len(move.costs):
        return False
    if ends > len(move.ends) or ends // 2 >= len(move.terms) or entries > len(move.tables):
        return False
    for variable in variables:
        for at in range(variable.at, variable.at + variable.count):
            move.costs[at] = node_cost(graph, variable.node, move.labels[at])
    for index in range(move.node_count):
        variable = variables[index]
        for slot in chain(graph.slots, graph.nodes[variable.node].first_link if variable.count > 1 else NONE):
            if _is_potts_pair(move, slot):
                _add_potts_pair(move, index, slot)
            elif _leads(move, slot):
                factor = graph.slots[slot].factor
                if graph.factors[factor].order <= 2 or _measure_term(move, factor)[1]:
                    _add_table(move, factor)
                else:
                    for label in span(move.labels, variable.at, variable.count):
                        _add_agreement(move, factor, label)
    _make_finite(move)
    return True


@kernel
def _candidates_in(move: Move, own_slot: int) -> int:
    graph, count = move.incumbent.graph, 0
    for slot in slots_of(graph, graph.slots[own_slot].factor):
        variable = _free_variable(move, slot)
        count += move.variables[variable].count if variable != NONE else 0
    return count


@inline
def _add_table(move: Move, factor: int) -> None:
    graph, trial = move.incumbent.graph, move.incumbent.proposal
    order, entries = 0, 1
    for slot in slots_of(graph, factor):
        free = _free_variable(move, slot)
        if free != NONE:
            stage_end(move, order, free)
            order, entries = order + 1, entries * move.variables[free].count
    table, varies = span(move.tables, move.table_size, entries), False
    for index in range(entries):  # an odometer, which ends back at the incumbent's labels
        table[index] = factor_cost(graph, factor, trial)
        varies |= table[index] != table[0]
        for position in range(order - 1, -1, -1):
            variable = move.variables[move.ends[move.end_count + position].variable]
            variable.choice = variable.choice + 1 if variable.choice + 1 < variable.count else 0
            trial[variable.node] = move.labels[variable.at + variable.choice]
            if variable.choice:
                break
    if varies and order > 1:
        keep_term(move, order, entries)
    elif varies:
        costs = costs_of(move, move.ends[move.end_count].variable)
        costs[:] = costs + table


@inline
def _is_potts_pair(move: Move, slot: int) -> bool:
    record = move.incumbent.graph.factors[move.incumbent.graph.slots[slot].factor]
    return bool(record.kind == POTTS and record.order == 2)


@inline
def _add_potts_pair(move: Move, variable: int, own_slot: int) -> None:
    """What `_add_table` would do, without its odometer: the common case."""
    graph, own = move.incumbent.graph, move.variables[variable]
    factor = graph.slots[own_slot].factor
    weight, slot = graph.factors[factor].weight, other_slot(graph, factor, own_slot)
    other = _free_variable(move, slot)
    if other == NONE:
        given = move.incumbent.labels[graph.slots[slot].node]
        for at in range(own.at, own.at + own.count):
            move.costs[at] += weight * (move.labels[at] != given)
    elif variable < other:
        at, matches = move.table_size, 0
        for label in span(move.labels, own.at, own.count):
            for given in span(move.labels, move.variables[other].at, move.variables[other].count):
                move.tables[at] = weight * (label != given)
                at, matches = at + 1, matches + (label == given)
        if matches and weight:
            stage_end(move, 0, variable)
            stage_end(move, 1, other)
            keep_term(move, 2, at - move.table_size)


@kernel
def _add_agreement(move: Move, factor: int, label: int) -> None:
    """A helper variable that earns a Potts factor's weight if it says, rightly, that all take `label`."""
    graph, labels = move.incumbent.graph, move.incumbent.labels
    weight, helper, says_so = graph.factors[factor].weight, move.size, 0
    for slot in slots_of(graph, factor):
        if labels[graph.slots[slot].node] != label:
            says_so = 1
            if _free_variable(move, slot) == NONE:
                return
    start_variable(move, NONE, 2)
    costs_of(move, helper)[says_so], costs_of(move, helper)[1 - says_so] = 0.0, weight
    for slot in slots_of(graph, factor):
        free = _free_variable(move, slot)
        if free != NONE:
            at, count = move.variables[free].at, move.variables[free].count
            table = span(move.tables, move.table_size, 2 * count)
            table[:] = 0
            for choice in range(count):
                table[says_so * count + choice] = weight if move.labels[at + choice] != label else 0.0
            stage_end(move, 0, helper)
            stage_end(move, 1, free)
            keep_term(move, 2, 2 * count)


@inline
def _row(move: Move, index: int) -> Floats:
    return costs_of(move, index) if index < move.size else table_of(move, index - move.size)


@kernel
def _make_finite(move: Move) -> None:
    """Shift each table down to 0, and cap what no improvement can hold, so that small costs keep their digits."""
    excess = top = 0.0
    for index in range(move.size + move.term_count):
        row = _row(move, index)
        low = lowest(row)
        if low == math.inf:
            row[:] = 0
        elif low != 0:
            row[:] = row - low
        excess += row[0]
    if excess == math.inf:  # breaking one constraint fewer must outweigh everything else
        for index in range(move.size + move.term_count):
            row = _row(move, index)
            top += highest(where(row < math.inf, row, 0))
    move.penalty = _HEADROOM * excess if excess < math.inf else 2 * top if top else 1.0
    for values in (span(move.costs, 0, move.label_count), span(move.tables, 0, move.table_size)):
        values[:] = minimum(values, move.penalty)
    move.excess = excess if excess < math.inf else cost_of_choices(move)
