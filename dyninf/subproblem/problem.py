"""A small discrete problem: variables with a few candidate labels each, and terms with dense tables.

Every fusion operator and the exact search work on this one form. A solver answers by setting each variable's
`choice`, which is an index into its candidates. No cost is negative. In a fusion move all costs are finite; in the
exact search a label is *dead* once its cost is +inf, and *live* until then.
"""

from typing import Annotated

import numpy as np

from dyninf._jit import Floats, Ints32, Records, Struct, entry, inline, span
from dyninf.model.graph import NONE

VARIABLE = np.dtype(
    [
        ("node", np.int32),  # Its node, or its variable in a larger problem; NONE for a helper.
        ("at", np.int32),  # Where its candidates start in `labels` and `costs`.
        ("count", np.int32),  # A variable with only one candidate is in no term.
        ("first_end", np.int32),
        ("choice", np.int32),
    ]
)
# A term has one end for each of its two or more variables. They are consecutive, and the last varies fastest.
TERM = np.dtype([("at", np.int64), ("entries", np.int64), ("first_end", np.int32), ("order", np.int32)])
END = np.dtype([("variable", np.int32), ("term", np.int32), ("stride", np.int32), ("next", np.int32)])


class Subproblem(Struct):
    variables: Annotated[Records, VARIABLE]
    size: int
    labels: Ints32
    costs: Floats  # Each candidate's cost, with the factors that hold no other variable.
    label_count: int

    terms: Annotated[Records, TERM]
    term_count: int
    ends: Annotated[Records, END]
    end_count: int
    tables: Floats
    table_size: int

    excess: float  # In a move, the cost of choice 0 throughout. In the search, the constant taken out of the costs.
    penalty: float  # In a move, the highest cost, which stands for +inf.


def _array_sizes(variables: int, labels: int, ends: int, entries: int) -> dict[str, int]:
    sizes = {"variables": variables, "labels": labels, "costs": labels}
    return sizes | {"terms": ends // 2 + 1, "ends": ends, "tables": entries}


def new_problem(variables: int, labels: int, ends: int, entries: int) -> Subproblem:
    """Return an empty problem with exactly this much room."""
    problem = Subproblem()
    for name, size in _array_sizes(variables, labels, ends, entries).items():
        setattr(problem, name, np.empty(size, getattr(problem, name).dtype))  # `allocate` is too slow for the search.
    return problem


def reserve_problem(problem: Subproblem, variables: int, labels: int, ends: int, entries: int) -> None:
    """Make room for at least this much. The variables so far are kept, and the terms are not."""
    for name, size in _array_sizes(variables, labels, ends, entries).items():
        problem.reserve(name, size, 0 if name in ("terms", "ends", "tables") else None)


def choices_of(problem: Subproblem) -> Ints32:
    """Return the choices (variables,) as a view that can be written."""
    choices: Ints32 = problem.variables["choice"][: problem.size]
    return choices


@inline
def clear_problem(problem: Subproblem) -> None:
    problem.size = problem.label_count = problem.term_count = problem.end_count = problem.table_size = 0


@inline
def start_variable(problem: Subproblem, node: int, count: int) -> None:
    """Append a variable with `count` candidates, whose labels and costs the caller writes."""
    variable = problem.variables[problem.size]
    variable.node, variable.at, variable.count = node, problem.label_count, count
    variable.first_end, variable.choice = NONE, 0
    problem.size += 1
    problem.label_count += count


@inline
def labels_of(problem: Subproblem, variable: int) -> Ints32:
    return span(problem.labels, problem.variables[variable].at, problem.variables[variable].count)


@inline
def costs_of(problem: Subproblem, variable: int) -> Floats:
    return span(problem.costs, problem.variables[variable].at, problem.variables[variable].count)


@inline
def table_of(problem: Subproblem, term: int) -> Floats:
    return span(problem.tables, problem.terms[term].at, problem.terms[term].entries)


@inline
def ends_of(problem: Subproblem, term: int) -> Records:
    return span(problem.ends, problem.terms[term].first_end, problem.terms[term].order)


@inline
def chosen_entry(problem: Subproblem, term: int) -> int:
    """Return the index in `problem.tables` of the term's cost at the present choices."""
    at = problem.terms[term].at
    for end in ends_of(problem, term):
        at += end.stride * problem.variables[end.variable].choice
    return int(at)


@entry
def cost_of_choices(problem: Subproblem) -> float:
    total = 0.0
    for variable in span(problem.variables, 0, problem.size):
        total += problem.costs[variable.at + variable.choice]
    for term in range(problem.term_count):
        total += problem.tables[chosen_entry(problem, term)]
    return total


@inline
def stage_end(problem: Subproblem, position: int, variable: int) -> None:
    """Put `variable` at this position in the scope of the term that `keep_term` will add next."""
    problem.ends[problem.end_count + position].variable = variable


@inline
def keep_term(problem: Subproblem, order: int, entries: int) -> None:
    """Add a term from the staged ends, with the table that the caller wrote at `table_size`."""
    term = problem.terms[problem.term_count]
    term.at, term.entries, term.first_end, term.order = problem.table_size, entries, problem.end_count, order
    stride = 1
    for index in range(problem.end_count + order - 1, problem.end_count - 1, -1):
        end = problem.ends[index]
        variable = problem.variables[end.variable]
        end.term, end.stride, end.next, variable.first_end = problem.term_count, stride, variable.first_end, index
        stride *= variable.count
    problem.term_count += 1
    problem.end_count += order
    problem.table_size += entries
