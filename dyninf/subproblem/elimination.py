"""Bucket elimination: solve a problem exactly, one variable at a time, as far as small tables allow.

Where a table would grow too large, a variable is *held* at its choice instead. The result is then the optimum over
all the others, so it is never worse. A `partial` elimination stops there instead, and leaves a smaller problem in
the buckets of the variables that remain.
"""

import math

from dyninf._jit import Floats, Ints32, argmin, chain, entry, inline, kernel, lowest, minimum, span
from dyninf.model.graph import NONE
from dyninf.rng import Rng
from dyninf.subproblem.ordering import HELD, WAITING, Elimination, plan
from dyninf.subproblem.problem import (
    Subproblem,
    costs_of,
    ends_of,
    keep_term,
    new_problem,
    stage_end,
    start_variable,
    table_of,
)


@entry
def eliminate(elimination: Elimination, problem: Subproblem, rng: Rng, largest: int) -> bool:
    """Improve the choices, and return whether they are optimal, as they are if no variable was held."""
    plan(elimination, problem, rng, largest, len(elimination.results) - problem.size)
    carry_out(elimination, problem)
    return elimination.held_count == 0


@inline
def _scope_of(elimination: Elimination, variable: int) -> Ints32:
    vertex = elimination.vertices[variable]
    return span(elimination.scopes, vertex.scope_at, vertex.scope_size)


@inline
def _file_item(elimination: Elimination, index: int, bucket: int, source: int, at: int) -> None:
    item = elimination.items[index]
    item.at, item.source = at, source
    if bucket != NONE:
        item.next, elimination.vertices[bucket].first_item = elimination.vertices[bucket].first_item, index


@inline
def _earlier(elimination: Elimination, best: int, variable: int) -> int:
    step = elimination.vertices[variable].step
    return variable if step != HELD and (best == NONE or step < elimination.vertices[best].step) else best


@kernel
def _open_item(elimination: Elimination, problem: Subproblem, index: int, variable: int) -> Floats:
    """Return an item's table, sliced at the held choices, and set the strides of `variable` and its scope in it."""
    vertices, item = elimination.vertices, elimination.items[index]
    for other in _scope_of(elimination, variable):
        vertices[other].stride = 0
    if item.source < 0:
        stride = 1
        for other in _scope_of(elimination, -1 - item.source):
            vertices[other].stride = stride
            stride *= problem.variables[other].count
        return span(elimination.results, item.at, stride)
    at = item.at
    for end in ends_of(problem, item.source):
        vertices[end.variable].stride = end.stride
        if vertices[end.variable].step == HELD:
            at += end.stride * problem.variables[end.variable].choice
    return span(problem.tables, at, problem.table_size - at)


@entry
def carry_out(elimination: Elimination, problem: Subproblem) -> None:
    """Follow the plan. `results` must hold its `entries`, and `joint` its largest table."""
    fill_buckets(elimination, problem)
    take_steps(elimination, problem, 2**62)
    choose_backwards(elimination, problem)


@entry
def fill_buckets(elimination: Elimination, problem: Subproblem) -> None:
    """Put each term in the bucket of its variable that is eliminated first."""
    for variable in range(problem.size):
        if elimination.vertices[variable].step == WAITING:
            elimination.vertices[variable].step = problem.size
    for term in range(problem.term_count):
        bucket = NONE
        for end in ends_of(problem, term):
            bucket = _earlier(elimination, bucket, end.variable)
        _file_item(elimination, term, bucket, term, problem.terms[term].at)
    elimination.done = elimination.filled = 0
    elimination.work += 60 * (problem.term_count + elimination.steps)


@entry
def take_steps(elimination: Elimination, problem: Subproblem, work: int) -> None:
    """Eliminate the next variables of the plan, until about `work` is spent."""
    vertices, started = elimination.vertices, elimination.work
    while elimination.done < elimination.steps and elimination.work - started < work:
        variable = elimination.order[elimination.done]
        scope, kept, size, bucket = _scope_of(elimination, variable), 0, 1, NONE
        for other in scope:  # Drop those that the plan held after this variable's turn.
            if vertices[other].step != HELD:
                scope[kept], size = other, size * problem.variables[other].count
                bucket = _earlier(elimination, bucket, other)
                kept += 1
        vertices[variable].scope_size = kept
        if kept or elimination.partial:
            _minimise_out(elimination, problem, variable, span(elimination.results, elimination.filled, size))
            _file_item(elimination, problem.term_count + variable, bucket, -1 - variable, elimination.filled)
            elimination.filled += size
        elimination.done += 1


@entry
def choose_backwards(elimination: Elimination, problem: Subproblem) -> None:
    for step in range(elimination.steps - 1, -1, -1):
        _choose(elimination, problem, elimination.order[step])


@inline
def _axes_needed(elimination: Elimination, problem: Subproblem, index: int) -> int:
    """Return how many leading axes of the scope it takes to cover the item's other variables."""
    vertices, source, axes = elimination.vertices, elimination.items[index].source, 0
    if source < 0:
        for other in _scope_of(elimination, -1 - source):
            axes = max(axes, vertices[other].stride)
    else:
        for end in ends_of(problem, source):
            axes = max(axes, vertices[end.variable].stride if vertices[end.variable].step != HELD else 0)
    return axes


@inline
def _add_item(elimination: Elimination, problem: Subproblem, index: int, variable: int, size: int) -> None:
    """Add an item to the joint table, which so far has only the axes that the item needs."""
    vertices, offsets = elimination.vertices, elimination.offsets
    table = _open_item(elimination, problem, index, variable)
    offsets[0], filled, run = 0, 1, 1  # The item is constant over `run` consecutive entries.
    for other in span(_scope_of(elimination, variable), 0, elimination.items[index].axes):
        count, stride = problem.variables[other].count, vertices[other].stride
        if filled == 1 and stride == 0:
            run *= count
            continue
        for choice in range(1, count):
            shifted = span(offsets, choice * filled, filled)
            for position in range(filled):
                shifted[position] = offsets[position] + choice * stride
        filled *= count
    for choice in range(problem.variables[variable].count):
        row, shift = span(elimination.joint, choice * size, filled * run), choice * vertices[variable].stride
        if run == 1:
            for position in range(filled):
                row[position] += table[offsets[position] + shift]
        else:
            for position in range(filled):
                block, cost = span(row, position * run, run), table[offsets[position] + shift]
                for at in range(run):
                    block[at] += cost
    elimination.work += filled * run * problem.variables[variable].count


@kernel
def _minimise_out(elimination: Elimination, problem: Subproblem, variable: int, result: Floats) -> None:
    """Write into `result` (entries of the scope,) the minimum of the variable's bucket over its choices.

    The joint table grows an axis at a time, so that each item is added while the table is smallest.
    """
    vertices, costs, size = elimination.vertices, costs_of(problem, variable), len(result)
    joint, scope, items = elimination.joint, _scope_of(elimination, variable), elimination.items
    vertices[variable].stride = 0
    for axis in range(len(scope)):
        vertices[scope[axis]].stride = axis + 1
    for index in chain(items, vertices[variable].first_item):
        items[index].axes = _axes_needed(elimination, problem, index)
    for choice in range(len(costs)):
        joint[choice * size] = costs[choice]
    filled = 1
    for axes in range(len(scope) + 1):
        if axes:
            for choice in range(len(costs)):
                for copy in range(1, problem.variables[scope[axes - 1]].count):
                    span(joint, choice * size + copy * filled, filled)[:] = span(joint, choice * size, filled)
            filled *= problem.variables[scope[axes - 1]].count
        for index in chain(items, vertices[variable].first_item):
            if items[index].axes == axes:
                _add_item(elimination, problem, index, variable, size)
    elimination.work += size * len(costs)
    result[:] = span(joint, 0, size)
    for choice in range(1, len(costs)):
        result[:] = minimum(result, span(joint, choice * size, size))


@kernel
def _choose(elimination: Elimination, problem: Subproblem, variable: int) -> None:
    """Give the variable its best choice, given the choices of those eliminated after it."""
    vertices, record = elimination.vertices, problem.variables[variable]
    costs = span(elimination.joint, 0, record.count)
    costs[:] = costs_of(problem, variable)
    for index in chain(elimination.items, vertices[variable].first_item):
        table, at = _open_item(elimination, problem, index, variable), 0
        for other in _scope_of(elimination, variable):
            at += vertices[other].stride * problem.variables[other].choice
        for choice in range(len(costs)):
            costs[choice] += table[at + choice * vertices[variable].stride]
    if costs[record.choice] > lowest(costs):
        record.choice = argmin(costs)


def remainder(elimination: Elimination, source: Subproblem) -> Subproblem:
    """Return what a partial elimination leaves. It has the same variables; those eliminated have one live label."""
    ends = source.end_count + int(elimination.vertices["scope_size"][elimination.order[: elimination.steps]].sum())
    entries = source.table_size + elimination.filled if elimination.steps < source.size else 0
    target = new_problem(source.size, source.label_count, ends, entries)
    _copy_remainder(elimination, source, target)
    return target


@entry
def _copy_remainder(elimination: Elimination, source: Subproblem, target: Subproblem) -> None:
    items = elimination.items
    for variable in range(source.size):
        start_variable(target, variable, source.variables[variable].count)
        target.variables[variable].choice = source.variables[variable].choice
        costs, vertex = costs_of(target, variable), elimination.vertices[variable]
        costs[:] = costs_of(source, variable)
        if vertex.step < source.size:
            costs[:] = math.inf
            costs[0] = 0 if vertex.scope_size else elimination.results[items[source.term_count + variable].at]
    for variable in range(source.size):
        vertex = elimination.vertices[variable]
        for index in chain(items, vertex.first_item if vertex.step == source.size else NONE):
            item, order, entries = items[index], 0, 1
            if item.source >= 0:
                table = table_of(source, item.source)
                for end in ends_of(source, item.source):
                    stage_end(target, order, end.variable)
                    order += 1
            else:
                scope = _scope_of(elimination, -1 - item.source)
                for other in scope:
                    order, entries = order + 1, entries * source.variables[other].count
                table = span(elimination.results, item.at, entries)
                if order == 1:
                    costs_of(target, variable)[:] = costs_of(target, variable) + table
                    continue
                for position in range(order):
                    stage_end(target, position, scope[order - 1 - position])
            span(target.tables, target.table_size, len(table))[:] = table
            keep_term(target, order, len(table))
