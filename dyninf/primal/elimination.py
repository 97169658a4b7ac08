"""Solve a move exactly by eliminating its variables one by one, as far as small tables allow.

Where a table would grow too large, a variable is held at its choice instead. The result is then
the optimum over all the others, so it is never worse. With tables of one variable, that is a forest.
A `partial` elimination stops there instead, and leaves a smaller problem in the buckets of the rest.
"""

import math
from typing import Annotated

import numpy as np

from dyninf._jit import Floats, Ints32, Records, Struct, argmin, chain, entry, inline, kernel, lowest, minimum, span
from dyninf.model.graph import NONE
from dyninf.primal.chance import Chance, uniform
from dyninf.primal.move import Move, costs_of, ends_of

MOST_VARIABLES = 2**16  # picking the next one scans a 64th of them
_BLOCK = 64
_WIDEST = 30  # variables in a table
_TOO_LARGE = 1e9  # a priority from here up: its table would not fit
HELD, _WAITING = -1, -2

_VERTEX = np.dtype(
    [
        ("step", np.int32),  # when it is eliminated; or HELD
        ("first_link", np.int32),  # its neighbours, with those that elimination adds
        ("stamp", np.int32),
        ("first_part", np.int32),  # its bucket: the tables in which it goes first
        ("scope_at", np.int32),  # the neighbours that it had left, which its result is a table of
        ("scope_size", np.int32),
        ("stride", np.int32),  # scratch
    ]
)
_LINK = np.dtype([("variable", np.int32), ("next", np.int32)])
# A table in a bucket: a term of the move, or else the result of the variable -1 - source.
_PART = np.dtype([("at", np.int64), ("source", np.int32), ("next", np.int32), ("axes", np.int64)])


class Elimination(Struct):
    vertices: Annotated[Records, _VERTEX]
    links: Annotated[Records, _LINK]
    link_count: int
    stamp: int
    priorities: Floats
    block_priorities: Floats
    order: Ints32
    steps: int
    scopes: Ints32
    partial: int
    held_count: int
    entries: int  # of all the results
    largest_joint: int
    effort: int  # entries to add up, roughly
    work: int
    done: int  # steps
    filled: int  # entries

    parts: Annotated[Records, _PART]
    results: Floats
    joint: Floats
    offsets: Ints32


def fit_elimination(elimination: Elimination, variables: int, ends: int, largest: int, entries: int) -> None:
    """`largest` bounds a table with its variable's own axis, and `entries` all results together."""
    for name in ("vertices", "priorities", "block_priorities", "order"):
        elimination.reserve(name, variables + _BLOCK, 0)
    elimination.reserve("links", 4 * ends + 64 * variables, 0)
    elimination.reserve("scopes", (_WIDEST + 1) * variables, 0)
    elimination.reserve("parts", ends // 2 + variables + 1, 0)
    elimination.reserve("results", entries + variables, 0)
    for name in ("joint", "offsets"):
        elimination.reserve(name, largest, 0)


@entry
def eliminate(elimination: Elimination, move: Move, chance: Chance, largest: int) -> bool:
    """Improve the move's choices. Returns whether they are now optimal: no variable was held."""
    plan(elimination, move, chance, largest, len(elimination.results) - move.size)
    carry_out(elimination, move)
    return elimination.held_count == 0


@kernel
def _stamp_neighbours(elimination: Elimination, variable: int) -> int:
    """Stamps and counts those still waiting, and unlinks the others."""
    vertices, links = elimination.vertices, elimination.links
    elimination.stamp += 1
    vertices[variable].stamp = elimination.stamp
    previous, count = NONE, 0
    for link in chain(links, vertices[variable].first_link):
        neighbour = vertices[links[link].variable]
        if neighbour.step == _WAITING:
            neighbour.stamp, previous = elimination.stamp, link
            count += 1
        elif previous == NONE:
            vertices[variable].first_link = links[link].next
        else:
            links[previous].next = links[link].next
    elimination.work += 8 + 2 * count
    return count


@inline
def _link(elimination: Elimination, variable: int, other: int) -> None:
    """After `_stamp_neighbours(variable)`."""
    if elimination.vertices[other].stamp != elimination.stamp:
        link, vertex = elimination.links[elimination.link_count], elimination.vertices[variable]
        link.variable, link.next, vertex.first_link = other, vertex.first_link, elimination.link_count
        elimination.vertices[other].stamp = elimination.stamp
        elimination.link_count += 1


@inline
def _set_priority(elimination: Elimination, variable: int, priority: float) -> None:
    block = variable // _BLOCK
    elimination.priorities[variable] = priority
    elimination.block_priorities[block] = lowest(span(elimination.priorities, block * _BLOCK, _BLOCK))


@kernel
def _rate(elimination: Elimination, move: Move, chance: Chance, variable: int, largest: int) -> None:
    """First those that add the fewest links. Of those too large, first the one best held: the most linked."""
    vertices, links = elimination.vertices, elimination.links
    degree, size = _stamp_neighbours(elimination, variable), float(move.variables[variable].count)
    for link in chain(links, vertices[variable].first_link):
        size *= move.variables[links[link].variable].count
    if degree and (size > largest or degree > _WIDEST):
        _set_priority(elimination, variable, _TOO_LARGE * (1 + 1 / (degree * uniform(chance) + 1)))
        return
    missing = degree * (degree - 1)
    if degree > 2:
        for link in chain(links, vertices[variable].first_link):
            looked = 0
            for onward in chain(links, vertices[links[link].variable].first_link):
                other = links[onward].variable
                missing -= int(other != variable and vertices[other].stamp == elimination.stamp)
                looked += 1
                if looked > 8 * _WIDEST:  # a hub
                    break
            elimination.work += 2 * looked
    _set_priority(elimination, variable, missing + 0.5 * degree + 2 * uniform(chance))


@kernel
def _link_terms(elimination: Elimination, move: Move) -> None:
    elimination.link_count = elimination.stamp = elimination.held_count = 0
    for variable in range(move.size):
        vertex = elimination.vertices[variable]
        vertex.step, vertex.stamp = _WAITING, 0
        vertex.first_link = vertex.first_part = NONE
    for variable in range(move.size):
        _stamp_neighbours(elimination, variable)
        for own in chain(move.ends, move.variables[variable].first_end):
            others = ends_of(move, move.ends[own].term)
            if elimination.link_count + len(others) > len(elimination.links):
                elimination.vertices[variable].step = HELD
                elimination.held_count += 1
                break
            for end in others:
                _link(elimination, variable, end.variable)
    elimination.work += 8 * move.end_count


@entry
def plan(elimination: Elimination, move: Move, chance: Chance, largest: int, most_entries: int) -> None:
    """Choose the order, and the variables to hold. Sets `held_count` and `entries`."""
    vertices, links = elimination.vertices, elimination.links
    blocks = span(elimination.block_priorities, 0, (move.size + _BLOCK - 1) // _BLOCK)
    span(elimination.priorities, 0, len(blocks) * _BLOCK)[:] = math.inf
    blocks[:] = math.inf
    _link_terms(elimination, move)
    for variable in range(move.size):
        if vertices[variable].step == _WAITING:
            _rate(elimination, move, chance, variable, largest)
    scope_at = elimination.steps = elimination.entries = elimination.largest_joint = elimination.effort = 0
    for _ in range(move.size - elimination.held_count):
        first = argmin(blocks) * _BLOCK
        variable = first + argmin(span(elimination.priorities, first, _BLOCK))
        vertex, degree = vertices[variable], _stamp_neighbours(elimination, variable)
        holding = elimination.priorities[variable] >= _TOO_LARGE
        _set_priority(elimination, variable, math.inf)
        if not holding:
            scope, size, position = span(elimination.scopes, scope_at, degree), 1, 0
            for link in chain(links, vertex.first_link):
                scope[position] = links[link].variable
                size *= move.variables[links[link].variable].count
                position += 1
            no_room = elimination.entries + size > most_entries or elimination.link_count + degree**2 > len(links)
            holding = degree > 0 and no_room
            if not holding:
                vertex.step, vertex.scope_at, vertex.scope_size = elimination.steps, scope_at, degree
                elimination.order[elimination.steps] = variable
                elimination.steps += 1
                elimination.entries += size if degree else 0
                joint = size * move.variables[variable].count
                elimination.largest_joint = max(elimination.largest_joint, joint)
                elimination.effort += 4 * joint
                scope_at += degree
                for neighbour in span(scope, 0, degree if degree > 1 else 0):
                    _stamp_neighbours(elimination, neighbour)
                    for other in scope:
                        _link(elimination, neighbour, other)
        if holding and elimination.partial:
            return
        if holding:
            vertex.step = HELD
            elimination.held_count += 1
        for link in chain(links, vertex.first_link):
            _rate(elimination, move, chance, links[link].variable, largest)
        elimination.work += 100 + len(blocks) // 4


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
def _open_part(elimination: Elimination, move: Move, index: int, variable: int) -> Floats:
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
def carry_out(elimination: Elimination, move: Move) -> None:
    """Follow the plan. `results` must hold its `entries`, and `joint` its largest table."""
    fill_buckets(elimination, move)
    take_steps(elimination, move, 2**62)
    choose_backwards(elimination, move)


@entry
def fill_buckets(elimination: Elimination, move: Move) -> None:
    for variable in range(move.size):
        if elimination.vertices[variable].step == _WAITING:
            elimination.vertices[variable].step = move.size
    for term in range(move.term_count):
        bucket = NONE
        for end in ends_of(move, term):
            bucket = _earlier(elimination, bucket, end.variable)
        _file_part(elimination, term, bucket, term, move.terms[term].at)
    elimination.done = elimination.filled = 0
    elimination.work += 60 * (move.term_count + elimination.steps)


@entry
def take_steps(elimination: Elimination, move: Move, work: int) -> None:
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
def choose_backwards(elimination: Elimination, move: Move) -> None:
    for step in range(elimination.steps - 1, -1, -1):
        _choose(elimination, move, elimination.order[step])


@inline
def _axes_needed(elimination: Elimination, move: Move, index: int) -> int:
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
def _add_part(elimination: Elimination, move: Move, index: int, variable: int, size: int) -> None:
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
def _minimise_out(elimination: Elimination, move: Move, variable: int, result: Floats) -> None:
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
def _choose(elimination: Elimination, move: Move, variable: int) -> None:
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
