"""Potts factors with too many entries to tabulate, written as small terms over two-label helper variables.

Each of the two forms suits only its own user. Agreements are finite pairs, which QPBO can cut. But they need
a weight of 0 or more, and every labelling pays it for all labels but one, which costs a proof its digits.
A chain adds nothing and takes either sign, but its terms have order 4 and hold +inf.
"""

import math

from dyninf._jit import Ints32, kernel, span
from dyninf.model.graph import NONE, Graph, slots_of
from dyninf.subproblem.problem import Subproblem, costs_of, keep_term, labels_of, stage_end, start_variable
from dyninf.subproblem.restriction import Restriction, free_variable


@kernel
def add_agreement(move: Restriction, trial: Ints32, factor: int, label: int) -> None:
    """Add a helper that saves the weight if it says, rightly, that all take `label`. `trial` (nodes,) is only read."""
    graph, problem = move.graph, move.problem
    weight, helper, says_so = graph.factors[factor].weight, problem.size, 0
    for slot in slots_of(graph, factor):
        if trial[graph.slots[slot].node] != label:
            says_so = 1
            if free_variable(move, slot) == NONE:
                return
    start_variable(problem, NONE, 2)
    costs_of(problem, helper)[says_so], costs_of(problem, helper)[1 - says_so] = 0.0, weight
    for slot in slots_of(graph, factor):
        free = free_variable(move, slot)
        if free != NONE:
            at, count = problem.variables[free].at, problem.variables[free].count
            table = span(problem.tables, problem.table_size, 2 * count)
            table[:] = 0
            for choice in range(count):
                table[says_so * count + choice] = weight if problem.labels[at + choice] != label else 0.0
            stage_end(problem, 0, helper)
            stage_end(problem, 1, free)
            keep_term(problem, 2, 2 * count)


@kernel
def add_chain(graph: Graph, problem: Subproblem, factor: int) -> None:
    """Add a helper for each node, which says whether any up to it differs from the first. Variable i is node i."""
    record = graph.factors[factor]
    first = graph.slots[record.first_slot].node
    for slot in slots_of(graph, factor):
        helper, node = problem.size, graph.slots[slot].node
        start_variable(problem, NONE, 2)
        costs = costs_of(problem, helper)
        costs[0], costs[1] = 0.0, math.inf if node == first else 0.0
        if node != first:
            at = problem.table_size
            for label in labels_of(problem, first):
                for other in labels_of(problem, node):
                    for flags in range(4):
                        problem.tables[at] = 0.0 if flags % 2 == int(flags > 1 or label != other) else math.inf
                        at += 1
            stage_end(problem, 0, first)
            stage_end(problem, 1, node)
            stage_end(problem, 2, helper - 1)
            stage_end(problem, 3, helper)
            keep_term(problem, 4, at - problem.table_size)
    costs_of(problem, problem.size - 1)[1] = record.weight
