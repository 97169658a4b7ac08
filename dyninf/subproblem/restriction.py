"""The model restricted to a few candidate labels on some nodes, while all others keep a given labelling.

Choice 0 of each variable is its node's label in that labelling. To build one, call `clear`, then
`add_variable` and `add_candidate` for each node, and then `tabulate`. The exact search builds one over
all the nodes instead, in `extraction.py`.
"""

from typing import Annotated

import numpy as np

from dyninf._jit import Floats, Ints32, Records, Struct, entry, inline, span
from dyninf.model.graph import NONE, Graph, slots_of
from dyninf.model.limits import MAX_ORDER
from dyninf.model.potentials import restrict
from dyninf.model.potentials.contract import AXIS
from dyninf.subproblem.problem import Subproblem, clear_problem, reserve_problem, stage_end, start_variable


class Restriction(Struct):
    graph: Graph
    problem: Subproblem
    nodes: Ints32  # The node of each variable. Helper variables have none, and come last.
    node_count: int
    variable_of: Ints32  # For each node of the graph, its variable plus 1, or 0.
    axes: Annotated[Records, AXIS]  # Scratch, for the free nodes of one factor.

    # If a factor is too wide to tabulate, only some of its variables stay free.
    rotation: int  # The position in the scope at which they begin.
    widest_narrowed: int  # The highest order of such a factor.

    # Upper bounds on the room that the last `tabulate` needed.
    helpers_needed: int
    ends_needed: int
    entries_needed: int


def new_restriction(graph: Graph) -> Restriction:
    return Restriction(graph=graph, problem=Subproblem(), axes=np.empty(MAX_ORDER, AXIS))


def fit_restriction(move: Restriction, variables: int, candidates: int, ends: int = 0, entries: int = 0) -> None:
    """Make room for this much, and for what `tabulate` last asked for. The variables so far are kept."""
    variables, candidates = variables + move.helpers_needed, candidates + 2 * move.helpers_needed
    move.reserve("variable_of", move.graph.node_count)
    move.reserve("nodes", variables)
    reserve_problem(move.problem, variables, candidates, max(ends, move.ends_needed), max(entries, move.entries_needed))


@entry
def clear(move: Restriction) -> None:
    for node in span(move.nodes, 0, move.node_count):
        move.variable_of[node] = 0
    move.widest_narrowed = move.node_count = 0
    clear_problem(move.problem)


@inline
def add_variable(move: Restriction, node: int, label: int) -> None:
    """Add a variable for `node`, whose first candidate is its present `label`."""
    problem = move.problem
    problem.labels[problem.label_count], move.nodes[problem.size] = label, node
    start_variable(problem, node, 1)
    move.variable_of[node] = move.node_count = problem.size


@inline
def add_candidate(move: Restriction, label: int) -> None:
    """Give the newest variable one more label, unless it has it already."""
    problem = move.problem
    variable = problem.variables[problem.size - 1]
    for known in span(problem.labels, variable.at, variable.count):
        if known == label:
            return
    problem.labels[problem.label_count] = label
    problem.label_count += 1
    variable.count += 1


@entry
def add_differences(move: Restriction, labels: Ints32, labellings: Ints32, count: int) -> None:
    """Add each label of `labellings` (count * nodes,) that differs from `labels` (nodes,) as a candidate."""
    nodes = move.graph.node_count
    for node in range(nodes):
        for index in range(count):
            label = labellings[index * nodes + node]
            if label != labels[node]:
                if not move.variable_of[node]:
                    add_variable(move, node, labels[node])
                add_candidate(move, label)


@inline
def free_variable(move: Restriction, slot: int) -> int:
    """Return the variable of the slot's node, or NONE unless it has a choice."""
    variable = move.variable_of[move.graph.slots[slot].node] - 1
    return int(variable) if variable >= 0 and move.problem.variables[variable].count > 1 else NONE


@inline
def stage_factor(move: Restriction, labels: Ints32, factor: int) -> tuple[int, Floats]:
    """Stage the ends and the table of a factor's term, for `keep_term`. Return its order and that table.

    `labels` (nodes,) holds each variable's first candidate and the other nodes' labels. It is written and restored.
    """
    problem, order, entries = move.problem, 0, 1
    for slot in slots_of(move.graph, factor):
        free = free_variable(move, slot)
        if free != NONE:
            axis, variable = move.axes[order], problem.variables[free]
            axis.node, axis.at, axis.count, axis.choice = variable.node, variable.at, variable.count, 0
            stage_end(problem, order, free)
            order, entries = order + 1, entries * variable.count
    table = span(problem.tables, problem.table_size, entries)
    restrict(move.graph, factor, span(move.axes, 0, order), problem.labels, labels, table)
    return order, table
