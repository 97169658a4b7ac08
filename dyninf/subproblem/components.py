"""The connected components of a move's open variables, each as a move of its own, given all other choices."""

from dyninf._jit import Bytes, Ints32, Struct, chain, entry, kernel, span
from dyninf.model.graph import NONE
from dyninf.subproblem.problem import Subproblem, costs_of, ends_of, keep_term, stage_end, start_variable


class Components(Struct):
    component: Subproblem  # its variables have no nodes
    members: Ints32  # the open variables, component by component
    starts: Ints32  # of each component in `members`, and the end of the last
    count: int
    rank: Ints32  # of each variable within its component, or NONE


def split(components: Components, move: Subproblem, is_open: Bytes) -> None:
    """Sets `members`, `starts` and `count`."""
    for name in ("members", "starts", "rank"):
        components.reserve(name, move.size + 1, 0)
    _find_components(components, move, is_open)


@entry
def _find_components(components: Components, move: Subproblem, is_open: Bytes) -> None:
    for variable in range(move.size):
        components.rank[variable] = NONE
    head = stop = components.count = components.starts[0] = 0
    for root in range(move.size):
        if is_open[root] and components.rank[root] == NONE:
            start, components.members[stop], components.rank[root] = stop, root, 0
            stop += 1
            while head < stop:
                for own in chain(move.ends, move.variables[components.members[head]].first_end):
                    for end in ends_of(move, move.ends[own].term):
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
def cut_out(components: Components, move: Subproblem, index: int) -> None:
    """Make `components.component` the component with this index, at the move's choices. It needs the move's room."""
    component = components.component
    component.size = component.label_count = component.term_count = component.end_count = component.table_size = 0
    for variable in _members_of(components, index):
        start_variable(component, NONE, move.variables[variable].count)
        component.variables[component.size - 1].choice = move.variables[variable].choice
        costs_of(component, component.size - 1)[:] = costs_of(move, variable)
    for variable in _members_of(components, index):
        for own in chain(move.ends, move.variables[variable].first_end):
            _copy_term(components, move, move.ends[own].term, variable)


@kernel
def _copy_term(components: Components, move: Subproblem, term: int, leader: int) -> None:
    """Its slice over the open variables, if `leader` is the first of them."""
    component, ends, order, entries = components.component, ends_of(move, term), 0, 1
    for end in ends:
        if components.rank[end.variable] != NONE:
            if not order and end.variable != leader:
                return
            stage_end(component, order, components.rank[end.variable])
            order, entries = order + 1, entries * move.variables[end.variable].count
    table = span(component.tables, component.table_size, entries)
    for index in range(entries):
        at, stride = move.terms[term].at, entries
        for end in ends:
            variable = move.variables[end.variable]
            if components.rank[end.variable] == NONE:
                at += end.stride * variable.choice
            else:
                stride //= variable.count
                at += end.stride * (index // stride % variable.count)
        table[index] = move.tables[at]
    if order > 1:
        keep_term(component, order, entries)
    else:
        costs = costs_of(component, components.rank[leader])
        costs[:] = costs + table


@entry
def paste(components: Components, move: Subproblem, index: int) -> None:
    """Give the move the choices of the component that was cut out."""
    for variable in _members_of(components, index):
        move.variables[variable].choice = components.component.variables[components.rank[variable]].choice
