"""A move: the small problem that is left when some nodes may take a few candidate labels each.

All other nodes keep the incumbent's label. Every fusion operator works on this one form: it
reads the finite tables, and changes each variable's `choice`. Choice 0 is the incumbent's.

    clear(move); for each node: add_variable, add_candidate...; tabulate; an operator; adopt
"""

from typing import Annotated

import numpy as np

from dyninf._jit import Floats, Ints32, Records, Struct, entry, inline, span
from dyninf.model.graph import NONE
from dyninf.primal.incumbent import Incumbent, adopt_proposal

VARIABLE = np.dtype(
    [
        ("node", np.int32),  # NONE for a helper that stands for a wide Potts factor
        ("at", np.int32),  # of its candidates in `labels` and `costs`
        ("count", np.int32),  # of candidates; a variable with 1 is in no term
        ("first_end", np.int32),
        ("choice", np.int32),
    ]
)
# A term has two or more variables. Its ends are consecutive, and the last changes fastest in its table.
TERM = np.dtype([("at", np.int64), ("entries", np.int64), ("first_end", np.int32), ("order", np.int32)])
END = np.dtype([("variable", np.int32), ("term", np.int32), ("stride", np.int32), ("next", np.int32)])


class Move(Struct):
    incumbent: Incumbent
    variables: Annotated[Records, VARIABLE]
    size: int
    nodes: Ints32  # of the variables that have one: they come first
    node_count: int
    variable_of: Ints32  # of every node of the graph: its variable plus 1, or 0
    labels: Ints32
    costs: Floats  # of each candidate, with all factors that hold no other variable
    label_count: int

    terms: Annotated[Records, TERM]
    term_count: int
    ends: Annotated[Records, END]
    end_count: int
    tables: Floats
    table_size: int

    excess: float  # the cost of choice 0 throughout; each table's lowest entry is 0
    penalty: float  # the highest cost, which stands for inf
    rotation: int  # where in a scope the variables that stay free begin, if not all can
    widest_narrowed: int  # the highest order of such a factor
    # What `tabulate` last needed, at most.
    helpers_needed: int
    ends_needed: int
    entries_needed: int


def fit_move(move: Move, variables: int, candidates: int, ends: int = 0, entries: int = 0) -> None:
    """Make room for this much, and for what `tabulate` last asked for. The variables so far are kept."""
    move.reserve("variable_of", len(move.incumbent.labels))
    for name in ("variables", "nodes"):
        move.reserve(name, variables + move.helpers_needed)
    for name in ("labels", "costs"):
        move.reserve(name, candidates + 2 * move.helpers_needed)
    ends = max(ends, move.ends_needed)
    move.reserve("ends", ends, 0)
    move.reserve("terms", ends // 2 + 1, 0)
    move.reserve("tables", max(entries, move.entries_needed), 0)


@entry
def clear(move: Move) -> None:
    for node in span(move.nodes, 0, move.node_count):
        move.variable_of[node] = 0
    move.widest_narrowed = 0
    move.size = move.node_count = move.label_count = move.term_count = move.end_count = move.table_size = 0


@inline
def start_variable(move: Move, node: int, count: int) -> None:
    variable = move.variables[move.size]
    variable.node, variable.at, variable.count = node, move.label_count, count
    variable.first_end, variable.choice = NONE, 0
    move.size += 1
    move.label_count += count


@inline
def add_variable(move: Move, node: int) -> None:
    move.labels[move.label_count], move.nodes[move.size] = move.incumbent.labels[node], node
    start_variable(move, node, 1)
    move.variable_of[node] = move.node_count = move.size


@inline
def add_candidate(move: Move, label: int) -> None:
    """One more label for the newest variable, unless it has it already."""
    variable = move.variables[move.size - 1]
    for known in span(move.labels, variable.at, variable.count):
        if known == label:
            return
    move.labels[move.label_count] = label
    move.label_count += 1
    variable.count += 1


@inline
def costs_of(move: Move, variable: int) -> Floats:
    return span(move.costs, move.variables[variable].at, move.variables[variable].count)


@inline
def table_of(move: Move, term: int) -> Floats:
    return span(move.tables, move.terms[term].at, move.terms[term].entries)


@inline
def ends_of(move: Move, term: int) -> Records:
    return span(move.ends, move.terms[term].first_end, move.terms[term].order)


@inline
def chosen_entry(move: Move, term: int) -> int:
    """Where the variables' choices point in `move.tables`."""
    at = move.terms[term].at
    for end in ends_of(move, term):
        at += end.stride * move.variables[end.variable].choice
    return int(at)


@entry
def cost_of_choices(move: Move) -> float:
    total = 0.0
    for variable in span(move.variables, 0, move.size):
        total += move.costs[variable.at + variable.choice]
    for term in range(move.term_count):
        total += move.tables[chosen_entry(move, term)]
    return total


@inline
def stage_end(move: Move, position: int, variable: int) -> None:
    move.ends[move.end_count + position].variable = variable


@inline
def keep_term(move: Move, order: int, entries: int) -> None:
    """Link in the staged ends, and the table written after the last one."""
    term = move.terms[move.term_count]
    term.at, term.entries, term.first_end, term.order = move.table_size, entries, move.end_count, order
    stride = 1
    for index in range(move.end_count + order - 1, move.end_count - 1, -1):
        end = move.ends[index]
        variable = move.variables[end.variable]
        end.term, end.stride, end.next, variable.first_end = move.term_count, stride, variable.first_end, index
        stride *= variable.count
    move.term_count += 1
    move.end_count += order
    move.table_size += entries


@entry
def adopt(move: Move) -> float:
    """Give the incumbent each connected group of choices that improves it; returns the finite gain."""
    for variable in span(move.variables, 0, move.node_count):
        move.incumbent.proposal[variable.node] = move.labels[variable.at + variable.choice]
    return adopt_proposal(move.incumbent, span(move.nodes, 0, move.node_count))
