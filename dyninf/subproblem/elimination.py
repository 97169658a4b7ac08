"""Solve a move exactly by eliminating its variables one by one, as far as small tables allow.

Where a table would grow too large, a variable is held at its choice instead. The result is then
the optimum over all the others, so it is never worse. With tables of one variable, that is a forest.
A `partial` elimination stops there instead, and leaves a smaller problem in the buckets of the rest.
"""

from dyninf._jit import Floats, Ints32, argmin, chain, entry, inline, kernel, lowest, minimum, span
from dyninf.model.graph import NONE
from dyninf.rng import Rng
from dyninf.subproblem.ordering import HELD, WAITING, Elimination, plan
from dyninf.subproblem.problem import Subproblem, costs_of, ends_of


@entry
def eliminate(elimination: Elimination, move: Subproblem, rng: Rng, largest: int) -> bool:
    """Improve the move's choices. Returns whether they are now optimal: no variable was held."""
    plan(elimination, move, rng, largest, len(elimination.results) - move.size)
    carry_out(elimination, move)
    return elimination.held_count == 0


@inline
def scope_of(elimination: Elimination, variable: int) -> Ints32:
    vertex = elimination.vertices[variable]
    return span(elimination.scopes, vertex.scope_at, vertex.scope_size)


@inline
def _file_part(elimination: Elimination, index: int, bucket: int, source: int, at: int) -> None:
    if bucket != NONE:
        part, vertex = elimination.parts[index], elimination.vertices[bucket]
        part.at, part.source, part.next, vertex.first_part = at, source, vertex.first_part, index


@inline
def _earlier(elimination: Elimination, best: int, variable: int) -> int:
    step = elimination.vertices[variable].step
    return variable if step != HELD and (best == NONE or step < elimination.vertices[best].step) else best


@kernel
def _open_part(elimination: Elimination, move: Subproblem, index: int, variable: int) -> Floats:
    """A table of the variable's bucket, at the held choices. Sets the strides of the variable and its scope."""
    vertices, part = elimination.vertices, elimination.parts[index]
    for other in scope_of(elimination, variable):
        vertices[other].stride = 0
    if part.source < 0:
        stride = 1
        for other in scope_of(elimination, -1 - part.source):
            vertices[other].stride = stride
            stride *= move.variables[other].count
        return span(elimination.results, part.at, stride)
    at = part.at
    for end in ends_of(move, part.source):
        vertices[end.variable].stride = end.stride
        if vertices[end.variable].step == HELD:
            at += end.stride * move.variables[end.variable].choice
    return span(move.tables, at, move.table_size - at)


@entry
def carry_out(elimination: Elimination, move: Subproblem) -> None:
    """Follow the plan. `results` must hold its `entries`, and `joint` its largest table."""
    fill_buckets(elimination, move)
    take_steps(elimination, move, 2**62)
    choose_backwards(elimination, move)


@entry
def fill_buckets(elimination: Elimination, move: Subproblem) -> None:
    for variable in range(move.size):
        if elimination.vertices[variable].step == WAITING:
            elimination.vertices[variable].step = move.size
    for term in range(move.term_count):
        bucket = NONE
        for end in ends_of(move, term):
            bucket = _earlier(elimination, bucket, end.variable)
        _file_part(elimination, term, bucket, term, move.terms[term].at)
    elimination.done = elimination.filled = 0
    elimination.work += 60 * (move.term_count + elimination.steps)


@entry
def take_steps(elimination: Elimination, move: Subproblem, work: int) -> None:
    vertices, started = elimination.vertices, elimination.work
    while elimination.done < elimination.steps and elimination.work - started < work:
        variable = elimination.order[elimination.done]
        scope, kept, size, bucket = scope_of(elimination, variable), 0, 1, NONE
        for other in scope:  # some were held after this variable's turn
            if vertices[other].step != HELD:
                scope[kept], size = other, size * move.variables[other].count
                bucket = _earlier(elimination, bucket, other)
                kept += 1
        vertices[variable].scope_size = kept
        if kept or elimination.partial:
            _minimise_out(elimination, move, variable, span(elimination.results, elimination.filled, size))
            _file_part(elimination, move.term_count + variable, bucket, -1 - variable, elimination.filled)
            elimination.parts[move.term_count + variable].at = elimination.filled
            elimination.filled += size
        elimination.done += 1


@entry
def choose_backwards(elimination: Elimination, move: Subproblem) -> None:
    for step in range(elimination.steps - 1, -1, -1):
        _choose(elimination, move, elimination.order[step])


@inline
def _axes_needed(elimination: Elimination, move: Subproblem, index: int) -> int:
    """How many leading axes of the scope hold all of a part's other variables."""
    vertices, source, axes = elimination.vertices, elimination.parts[index].source, 0
    if source < 0:
        for other in scope_of(elimination, -1 - source):
            axes = max(axes, vertices[other].stride)
    else:
        for end in ends_of(move, source):
            axes = max(axes, vertices[end.variable].stride if vertices[end.variable].step != HELD else 0)
    return axes


@inline
def _add_part(elimination: Elimination, move: Subproblem, index: int, variable: int, size: int) -> None:
    """Add a part to the joint table, which has only the axes that the part needs so far."""
    vertices, offsets, table = elimination.vertices, elimination.offsets, _open_part(elimination, move, index, variable)
    offsets[0], filled, run = 0, 1, 1  # the part is constant along a run
    for other in span(scope_of(elimination, variable), 0, elimination.parts[index].axes):
        count, stride = move.variables[other].count, vertices[other].stride
        if filled == 1 and stride == 0:
            run *= count
            continue
        for choice in range(1, count):
            shifted = span(offsets, choice * filled, filled)
            for position in range(filled):
                shifted[position] = offsets[position] + choice * stride
        filled *= count
    for choice in range(move.variables[variable].count):
        row, shift = span(elimination.joint, choice * size, filled * run), choice * vertices[variable].stride
        if run == 1:
            for position in range(filled):
                row[position] += table[offsets[position] + shift]
        else:
            for position in range(filled):
                block, cost = span(row, position * run, run), table[offsets[position] + shift]
                for at in range(run):
                    block[at] += cost
    elimination.work += filled * run * move.variables[variable].count


@kernel
def _minimise_out(elimination: Elimination, move: Subproblem, variable: int, result: Floats) -> None:
    """The joint table grows an axis at a time, and takes each part while it is smallest."""
    vertices, costs, size = elimination.vertices, costs_of(move, variable), len(result)
    joint, scope, parts = elimination.joint, scope_of(elimination, variable), elimination.parts
    vertices[variable].stride = 0
    for axis in range(len(scope)):
        vertices[scope[axis]].stride = axis + 1
    for index in chain(parts, vertices[variable].first_part):
        parts[index].axes = _axes_needed(elimination, move, index)
    for choice in range(len(costs)):
        joint[choice * size] = costs[choice]
    filled = 1
    for axes in range(len(scope) + 1):
        if axes:
            for choice in range(len(costs)):
                for copy in range(1, move.variables[scope[axes - 1]].count):
                    span(joint, choice * size + copy * filled, filled)[:] = span(joint, choice * size, filled)
            filled *= move.variables[scope[axes - 1]].count
        for index in chain(parts, vertices[variable].first_part):
            if parts[index].axes == axes:
                _add_part(elimination, move, index, variable, size)
    elimination.work += size * len(costs)
    result[:] = span(joint, 0, size)
    for choice in range(1, len(costs)):
        result[:] = minimum(result, span(joint, choice * size, size))


@kernel
def _choose(elimination: Elimination, move: Subproblem, variable: int) -> None:
    """Its best choice, given those eliminated after it. Adds the bucket to the variable's costs in `joint`."""
    vertices, record = elimination.vertices, move.variables[variable]
    costs = span(elimination.joint, 0, record.count)
    costs[:] = costs_of(move, variable)
    for index in chain(elimination.parts, vertices[variable].first_part):
        table, at = _open_part(elimination, move, index, variable), 0
        for other in scope_of(elimination, variable):
            at += vertices[other].stride * move.variables[other].choice
        for choice in range(len(costs)):
            costs[choice] += table[at + choice * vertices[variable].stride]
    if costs[record.choice] > lowest(costs):
        record.choice = argmin(costs)
