"""Which variable to branch on, and how to divide its labels."""

import math

from dyninf import tuning
from dyninf._jit import Floats, chain, entry, lowest, span, where
from dyninf.model.graph import NONE
from dyninf.subproblem.problem import Subproblem, chosen_entry, costs_of, table_of
from dyninf.subproblem.tables import count_live


@entry
def branching_variable(problem: Subproblem, costs: Floats, gap: float) -> int:
    """Return the variable whose terms bear most on the gap, of those with a choice in `costs` (labels,), or NONE."""
    best, best_score = NONE, -math.inf
    for variable in range(problem.size):
        record = problem.variables[variable]
        live, score = count_live(span(costs, record.at, record.count)), 0.0
        for index in chain(problem.ends, record.first_end):
            term, total = problem.ends[index].term, 0.0
            for cost in table_of(problem, term):
                total += min(cost, gap)
            score += total / problem.terms[term].entries + min(problem.tables[chosen_entry(problem, term)], gap)
        if live > 1 and score / live > best_score:
            best, best_score = variable, score / live
    return best


@entry
def split_labels(problem: Subproblem, costs: Floats, variable: int, keep_cheap: bool) -> float:
    """Kill in `costs` (labels,) the variable's dear labels or its cheap ones, and return the least cost kept."""
    own = costs_of(problem, variable)
    row = span(costs, problem.variables[variable].at, len(own))
    live, last_cost, last = count_live(row), -math.inf, 0  # `last` becomes the dearest label of the cheap group.
    for _ in range(max(1, int(live * tuning.EXACT_FIRST_BRANCH))):
        cost, choice = math.inf, 0
        for other in range(len(row)):
            if (row[other] > last_cost or (row[other] == last_cost and other > last)) and row[other] < cost:
                cost, choice = row[other], other
        last_cost, last = cost, choice
    for other in range(len(row)):
        if (row[other] < last_cost or (row[other] == last_cost and other <= last)) != keep_cheap:
            row[other] = math.inf
    return lowest(where(row < math.inf, own, math.inf))
