"""The connected components of a problem's open variables, each of which can be solved given all other choices."""

from dyninf._jit import Bytes, Ints32, Struct, chain, entry, kernel, span
from dyninf.model.graph import NONE
from dyninf.subproblem.problem import Subproblem, clear_problem, costs_of, ends_of, keep_term, stage_end, start_variable


class Components(Struct):
    component: Subproblem  # The one that was copied last. Its variables have no nodes.
    members: Ints32  # The open variables, component by component.
    starts: Ints32  # Where each component starts in `members`, and where the last ends.
    count: int
    rank: Ints32  # Each variable's position in its component, or NONE.


def split(components: Components, problem: Subproblem, is_open: Bytes) -> None:
    """Find the components of the variables marked in `is_open` (variables,)."""
    for name in ("members", "starts", "rank"):
        components.reserve(name, problem.size + 1, 0)
    _find_components(components, problem, is_open)


@entry
def _find_components(components: Components, problem: Subproblem, is_open: Bytes) -> None:
    for variable in range(problem.size):
        components.rank[variable] = NONE
    head = stop = components.count = components.starts[0] = 0
    for root in range(problem.size):
        if is_open[root] and components.rank[root] == NONE:
            start, components.members[stop], components.rank[root] = stop, root, 0
            stop += 1
            while head < stop:
                for own in chain(problem.ends, problem.variables[components.members[head]].first_end):
                    for end in ends_of(problem, problem.ends[own].term):
                        if is_open[end.variable] and components.rank[end.variable] == NONE:
                            components.members[stop], components.rank[end.variable] = end.variable, stop - start
                            stop += 1
                head += 1
            components.count += 1
            components.starts[components.count] = stop


@kernel
def _members_of(components: Components, index: int) -> Ints32:
    return span(components.members, components.starts[index], components.starts[index + 1] - components.starts[index])


@entry
def copy_component(components: Components, problem: Subproblem, index: int) -> None:
    """Copy one component into `components.component`, which must have as much room as `problem`."""
    component = components.component
    clear_problem(component)
    for variable in _members_of(components, index):
        start_variable(component, NONE, problem.variables[variable].count)
        component.variables[component.size - 1].choice = problem.variables[variable].choice
        costs_of(component, component.size - 1)[:] = costs_of(problem, variable)
    for variable in _members_of(components, index):
        for own in chain(problem.ends, problem.variables[variable].first_end):
            _copy_term(components, problem, problem.ends[own].term, variable)


@kernel
def _copy_term(components: Components, problem: Subproblem, term: int, leader: int) -> None:
    """Copy the term's slice over the open variables, but only if `leader` is the first of them."""
    component, ends, order, entries = components.component, ends_of(problem, term), 0, 1
    for end in ends:
        if components.rank[end.variable] != NONE:
            if not order and end.variable != leader:
                return
            stage_end(component, order, components.rank[end.variable])
            order, entries = order + 1, entries * problem.variables[end.variable].count
    table = span(component.tables, component.table_size, entries)
    for index in range(entries):
        at, stride = problem.terms[term].at, entries
        for end in ends:
            variable = problem.variables[end.variable]
            if components.rank[end.variable] == NONE:
                at += end.stride * variable.choice
            else:
                stride //= variable.count
                at += end.stride * (index // stride % variable.count)
        table[index] = problem.tables[at]
    if order > 1:
        keep_term(component, order, entries)
    else:
        costs = costs_of(component, components.rank[leader])
        costs[:] = costs + table


@entry
def paste_choices(components: Components, problem: Subproblem, index: int) -> None:
    """Give the problem the choices of the component that was copied last."""
    for variable in _members_of(components, index):
        problem.variables[variable].choice = components.component.variables[components.rank[variable]].choice
