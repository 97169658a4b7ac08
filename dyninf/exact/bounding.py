"""Passes over a problem that raise its lower bound, kill labels that cannot improve, and choose labels.

Each kernel's `scratch` has room for the labels of any one variable.
"""

import math

from dyninf import tuning
from dyninf._jit import Bytes, Floats, argmin, chain, entry, inline, kernel, span
from dyninf.model.graph import NONE
from dyninf.subproblem.problem import Subproblem, chosen_entry, costs_of, ends_of, table_of
from dyninf.subproblem.tables import add_along, lowest_along, take_out_lowest


@inline
def _reaches(problem: Subproblem, end: int, direction: int) -> bool:
    """Return whether the end's term has a variable further in this direction. A term's variables ascend."""
    term = problem.terms[problem.ends[end].term]
    return bool(end != (term.first_end + term.order - 1 if direction > 0 else term.first_end))


@inline
def _pull(problem: Subproblem, end: int, costs: Floats, row: Floats) -> None:
    """Move the min-marginal of the end's table into `costs` (K,), with `row` (K,) as scratch."""
    table, stride, is_flat = table_of(problem, problem.ends[end].term), problem.ends[end].stride, True
    lowest_along(table, stride, row)
    for choice in range(len(row)):
        costs[choice] += row[choice]
        row[choice] = -row[choice] if row[choice] < math.inf else 0.0
        is_flat &= row[choice] == 0
    if not is_flat:
        add_along(table, stride, row)


@inline
def _visit(problem: Subproblem, variable: int, direction: int, limit: float, row: Floats) -> int:
    """Pull from the terms behind, push a share into those ahead, and return the number of live labels."""
    costs, behind, ahead, live = costs_of(problem, variable), 0, 0, 0
    for index in chain(problem.ends, problem.variables[variable].first_end):
        ahead += int(_reaches(problem, index, direction))
        if _reaches(problem, index, -direction):
            _pull(problem, index, costs, row)
            behind += 1
    problem.excess += take_out_lowest(costs)
    share = 1 / (max(behind, ahead) + tuning.EXACT_SLACK)
    for choice in range(len(row)):
        if problem.excess + costs[choice] >= limit:
            costs[choice] = row[choice] = math.inf
        else:
            row[choice], live = costs[choice] * share, live + 1
            costs[choice] -= ahead * row[choice]
    for index in chain(problem.ends, problem.variables[variable].first_end):
        if _reaches(problem, index, direction):
            add_along(table_of(problem, problem.ends[index].term), problem.ends[index].stride, row)
    return live


@entry
def sweep(problem: Subproblem, passes: int, limit: float, scratch: Floats) -> int:
    """Sweep forward and back in place, kill labels that cost `limit` or more, and return how many live."""
    live = 0
    for turn in range(2 * passes):
        direction, live = 1 - 2 * (turn % 2), 0
        for step in range(problem.size):
            variable = step if direction > 0 else problem.size - 1 - step
            live += _visit(problem, variable, direction, limit, span(scratch, 0, problem.variables[variable].count))
            if problem.excess >= limit:
                return 0
    return live


@kernel
def _least_saving(table: Floats, stride: int, count: int, choice: int, best: int) -> float:
    """Return the least that changing `choice` to `best` saves in `table` (entries,)."""
    least, at = math.inf, 0
    while at < len(table):
        for index in range(at, at + stride):
            cost = table[index + choice * stride]
            if cost < math.inf:
                least = min(least, cost - table[index + best * stride])
        at += count * stride
    return least


@entry
def kill_dead_ends(problem: Subproblem) -> int:
    """Kill each label that is never better than its variable's cheapest one, and return how many live."""
    live = 0
    for variable in range(problem.size):
        costs, first = costs_of(problem, variable), problem.variables[variable].first_end
        best = argmin(costs)
        for choice in range(len(costs)):
            if choice != best and costs[choice] < math.inf:
                saving = costs[choice] - costs[best]
                for index in chain(problem.ends, first):
                    end = problem.ends[index]
                    least = _least_saving(table_of(problem, end.term), end.stride, len(costs), choice, best)
                    if least == -math.inf:
                        saving = least
                        break
                    saving += least
                if saving >= 0:
                    costs[choice] = math.inf
                    for index in chain(problem.ends, first):
                        _strike(table_of(problem, problem.ends[index].term), problem.ends[index].stride, costs, choice)
            live += int(costs[choice] < math.inf)
    return live


@inline
def _strike(table: Floats, stride: int, costs: Floats, choice: int) -> None:
    at = choice * stride
    while at < len(table):
        for index in range(at, at + stride):
            table[index] = math.inf
        at += len(costs) * stride


@entry
def choose_in_turn(problem: Subproblem, scratch: Floats) -> None:
    """Give each variable its best choice, given those before it and the best case for those after."""
    for variable in range(problem.size):
        row = span(scratch, 0, problem.variables[variable].count)
        row[:] = costs_of(problem, variable)
        for index in chain(problem.ends, problem.variables[variable].first_end):
            own, at = problem.ends[index], 0
            if _reaches(problem, index, -1):
                for end in ends_of(problem, own.term):
                    if end.variable < variable:
                        at += end.stride * problem.variables[end.variable].choice
                table = table_of(problem, own.term)
                for choice in range(len(row)):
                    least = math.inf
                    for cost in span(table, at + choice * own.stride, own.stride):
                        least = min(least, cost)
                    row[choice] += least
        problem.variables[variable].choice = argmin(row)


@entry
def widen(problem: Subproblem, inside: Bytes, negligible: float, scratch: Floats) -> None:
    """Mark in `inside` (variables,) those whose chosen costs are not negligible, and pull in its border's terms."""
    for variable in range(problem.size):
        if costs_of(problem, variable)[problem.variables[variable].choice] > negligible:
            inside[variable] = 1
    for term in range(problem.term_count):
        if problem.tables[chosen_entry(problem, term)] > negligible:
            for end in ends_of(problem, term):
                inside[end.variable] = 1
    for variable in range(problem.size):
        costs = costs_of(problem, variable)
        for index in chain(problem.ends, problem.variables[variable].first_end if inside[variable] else NONE):
            for end in ends_of(problem, problem.ends[index].term):
                if not inside[end.variable]:
                    _pull(problem, index, costs, span(scratch, 0, len(costs)))
                    break
