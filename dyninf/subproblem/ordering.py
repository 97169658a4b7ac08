"""The plan of an elimination: a randomised min-fill order, and the variables to hold so that tables stay small."""

import math
from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import Floats, Ints32, Records, Struct, argmin, chain, entry, inline, kernel, lowest, span
from dyninf.model.graph import NONE
from dyninf.rng import Rng, uniform
from dyninf.subproblem.problem import Subproblem, ends_of

MOST_VARIABLES = 2**16  # Picking the next variable scans a 64th of them.
_BLOCK = 64
_WIDEST = 30  # The most variables in one table.
_TOO_LARGE = 1e9  # A priority this high means that the variable's table would not fit.
HELD, WAITING = -1, -2

_VERTEX = np.dtype(
    [
        ("step", np.int32),  # When it is eliminated, or HELD, or WAITING.
        ("first_link", np.int32),  # The list of its neighbours, fill-in included.
        ("stamp", np.int32),
        ("first_item", np.int32),  # Its bucket: the list of tables of which it is eliminated first.
        ("scope_at", np.int32),  # Where the variables of its result start in `scopes`.
        ("scope_size", np.int32),
        ("stride", np.int32),  # Scratch space.
    ]
)
_LINK = np.dtype([("variable", np.int32), ("next", np.int32)])
# An item is a table in a bucket: the term `source`, or if that is negative, the result of variable -1 - source.
_ITEM = np.dtype([("at", np.int64), ("source", np.int32), ("next", np.int32), ("axes", np.int64)])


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
    entries: int  # The size of all results together.
    largest_joint: int
    effort: int  # Roughly how many entries the plan will add up.
    work: int
    done: int  # The steps taken so far.
    filled: int  # The entries of `results` in use.

    items: Annotated[Records, _ITEM]
    results: Floats
    joint: Floats
    offsets: Ints32


def fit_elimination(elimination: Elimination, variables: int, ends: int, largest: int, entries: int) -> None:
    """Make room. `largest` bounds the entries of one joint table, and `entries` those of all results together."""
    for name in ("vertices", "priorities", "block_priorities", "order"):
        elimination.reserve(name, variables + _BLOCK, 0)
    elimination.reserve("links", 4 * ends + 64 * variables, 0)
    elimination.reserve("scopes", (_WIDEST + 1) * variables, 0)
    elimination.reserve("items", ends // 2 + variables + 1, 0)
    elimination.reserve("results", entries + variables, 0)
    for name in ("joint", "offsets"):
        elimination.reserve(name, largest, 0)


@kernel
def _stamp_neighbours(elimination: Elimination, variable: int) -> int:
    """Stamp and count the neighbours that are still waiting, and unlink the others."""
    vertices, links = elimination.vertices, elimination.links
    elimination.stamp += 1
    vertices[variable].stamp = elimination.stamp
    previous, count = NONE, 0
    for link in chain(links, vertices[variable].first_link):
        neighbour = vertices[links[link].variable]
        if neighbour.step == WAITING:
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
    """Make `other` a neighbour unless it is one. `_stamp_neighbours(variable)` must come first."""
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
def _rate(elimination: Elimination, problem: Subproblem, rng: Rng, variable: int, largest: int) -> None:
    """Set a priority: least fill-in goes first. Those with too large a table go last, the most linked first."""
    vertices, links = elimination.vertices, elimination.links
    degree, size = _stamp_neighbours(elimination, variable), float(problem.variables[variable].count)
    for link in chain(links, vertices[variable].first_link):
        size *= problem.variables[links[link].variable].count
    if degree and (size > largest or degree > _WIDEST):
        _set_priority(elimination, variable, _TOO_LARGE * (1 + 1 / (degree * uniform(rng) + 1)))
        return
    missing = degree * (degree - 1)
    if degree > 2:
        for link in chain(links, vertices[variable].first_link):
            looked = 0
            for onward in chain(links, vertices[links[link].variable].first_link):
                other = links[onward].variable
                missing -= int(other != variable and vertices[other].stamp == elimination.stamp)
                looked += 1
                if looked > tuning.HUB_LINKS:
                    break
            elimination.work += 2 * looked
    _set_priority(elimination, variable, missing + 0.5 * degree + 2 * uniform(rng))


@kernel
def _link_terms(elimination: Elimination, problem: Subproblem) -> None:
    elimination.link_count = elimination.stamp = elimination.held_count = 0
    for variable in range(problem.size):
        vertex = elimination.vertices[variable]
        vertex.step, vertex.stamp = WAITING, 0
        vertex.first_link = vertex.first_item = NONE
    for variable in range(problem.size):
        _stamp_neighbours(elimination, variable)
        for own in chain(problem.ends, problem.variables[variable].first_end):
            others = ends_of(problem, problem.ends[own].term)
            if elimination.link_count + len(others) > len(elimination.links):
                elimination.vertices[variable].step = HELD
                elimination.held_count += 1
                break
            for end in others:
                _link(elimination, variable, end.variable)
    elimination.work += 8 * problem.end_count


@entry
def plan(elimination: Elimination, problem: Subproblem, rng: Rng, largest: int, most_entries: int) -> None:
    """Choose the order and the variables to hold, so that no joint table has over `largest` entries."""
    vertices, links = elimination.vertices, elimination.links
    blocks = span(elimination.block_priorities, 0, (problem.size + _BLOCK - 1) // _BLOCK)
    span(elimination.priorities, 0, len(blocks) * _BLOCK)[:] = math.inf
    blocks[:] = math.inf
    _link_terms(elimination, problem)
    for variable in range(problem.size):
        if vertices[variable].step == WAITING:
            _rate(elimination, problem, rng, variable, largest)
    scope_at = elimination.steps = elimination.entries = elimination.largest_joint = elimination.effort = 0
    for _ in range(problem.size - elimination.held_count):
        first = argmin(blocks) * _BLOCK
        variable = first + argmin(span(elimination.priorities, first, _BLOCK))
        vertex, degree = vertices[variable], _stamp_neighbours(elimination, variable)
        holding = elimination.priorities[variable] >= _TOO_LARGE
        _set_priority(elimination, variable, math.inf)
        if not holding:
            scope, size, position = span(elimination.scopes, scope_at, degree), 1, 0
            for link in chain(links, vertex.first_link):
                scope[position] = links[link].variable
                size *= problem.variables[links[link].variable].count
                position += 1
            no_room = elimination.entries + size > most_entries or elimination.link_count + degree**2 > len(links)
            holding = degree > 0 and no_room
            if not holding:
                vertex.step, vertex.scope_at, vertex.scope_size = elimination.steps, scope_at, degree
                elimination.order[elimination.steps] = variable
                elimination.steps += 1
                elimination.entries += size if degree else 0
                joint = size * problem.variables[variable].count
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
            _rate(elimination, problem, rng, links[link].variable, largest)
        elimination.work += 100 + len(blocks) // 4
