"""Smaller problems from larger ones: without dead labels, on some variables, or after elimination."""

import math
from typing import Annotated

import numpy as np

from dyninf._jit import Floats, Ints32, Records, Struct, argmin, chain, entry, inline, kernel, span
from dyninf.model.graph import NONE
from dyninf.subproblem.elimination import scope_of
from dyninf.subproblem.ordering import Elimination
from dyninf.subproblem.problem import Subproblem, costs_of, ends_of, keep_term, stage_end, start_variable, table_of
from dyninf.subproblem.tables import new_problem, normalise

_IMAGE = np.dtype(
    [
        ("live", np.int32),  # labels; 0 for a variable that is left out
        ("variable", np.int32),  # in the copy, or NONE
        ("degree", np.int32),  # its terms in the copy so far
        ("stamp", np.int32),  # the latest term copied that holds it
        ("stride", np.int32),  # in that term
    ]
)


class Cutter(Struct):
    """Scratch for copying a problem."""

    images: Annotated[Records, _IMAGE]  # of each variable
    orders: Ints32  # of each term, in the copy
    offsets: Ints32
    labels: int
    ends: int
    entries: int
    largest: int


def cut(cutter: Cutter, source: Subproblem, costs: Floats, variables: Ints32) -> tuple[Subproblem, Ints32]:
    """The problem on those of `variables` that have several live labels in `costs`, and the choices of the others.

    `variables` must ascend. Terms that reach outside them are left out. The copy's `excess` starts from 0.
    """
    cutter.reserve("images", source.size, 0)
    cutter.reserve("orders", source.term_count, 0)
    choices, terms = np.zeros(source.size, np.int32), np.empty(source.term_count, np.int32)
    terms = terms[: _measure(cutter, source, costs, variables, choices, terms)]
    cutter.reserve("offsets", cutter.largest, 0)
    target = new_problem(len(variables), cutter.labels, cutter.ends, cutter.entries)
    _copy(cutter, source, costs, variables, choices, terms[np.argsort(-cutter.orders[terms], kind="stable")], target)
    return target, choices


@entry
def _measure(
    cutter: Cutter, source: Subproblem, costs: Floats, variables: Ints32, choices: Ints32, terms: Ints32
) -> int:
    cutter.labels = cutter.ends = cutter.entries = term_count = 0
    cutter.largest = 1
    for image in span(cutter.images, 0, source.size):
        image.live = 0
    for variable in variables:
        record, live = source.variables[variable], 0
        for cost in span(costs, record.at, record.count):
            live += int(cost < math.inf)
        choices[variable] = argmin(span(costs, record.at, record.count))
        cutter.images[variable].live = max(live, 1)
        cutter.labels += live
        for index in chain(source.ends, record.first_end):
            if source.terms[source.ends[index].term].first_end == index:
                terms[term_count] = source.ends[index].term
                term_count += 1
    kept = 0
    for term in span(terms, 0, term_count):
        order, entries = 0, 1
        for end in ends_of(source, term):
            order += int(cutter.images[end.variable].live > 1)
            entries *= cutter.images[end.variable].live
        if not entries:
            continue
        cutter.orders[term], terms[kept] = order, term
        kept += 1
        cutter.largest = max(cutter.largest, source.terms[term].entries, entries)
        if order > 1:
            cutter.ends, cutter.entries = cutter.ends + order, cutter.entries + entries
    return kept


@entry
def _copy(
    cutter: Cutter,
    source: Subproblem,
    costs: Floats,
    variables: Ints32,
    choices: Ints32,
    terms: Ints32,
    target: Subproblem,
) -> None:
    for variable in variables:
        record, image = source.variables[variable], cutter.images[variable]
        row, live = span(costs, record.at, record.count), image.live
        image.variable, image.degree, image.stride, image.stamp = target.size if live > 1 else NONE, 0, 0, NONE
        if live == 1:
            target.excess += row[choices[variable]]
            continue
        at = target.label_count
        start_variable(target, variable, live)
        copy = target.variables[image.variable]
        for choice in range(len(row)):
            if row[choice] < math.inf:
                target.labels[at], target.costs[at] = choice, row[choice]
                if choice == record.choice or (choice == choices[variable] and row[record.choice] == math.inf):
                    copy.choice = at - copy.at
                at += 1
    for term in terms:  # the widest first, so that they take in those that they cover
        _copy_term(cutter, source, term, choices, target)
    normalise(target)


@inline
def _copy_term(cutter: Cutter, source: Subproblem, term: int, choices: Ints32, target: Subproblem) -> None:
    table, order, base, rarest = table_of(source, term), cutter.orders[term], 0, NONE
    for end in ends_of(source, term):
        image = cutter.images[end.variable]
        if image.variable == NONE:
            base += end.stride * choices[end.variable]
        else:
            image.stamp, image.stride = term, end.stride
            if rarest == NONE or image.degree < cutter.images[rarest].degree:
                rarest = end.variable
    if order == 0:
        target.excess += table[base]
    elif order == 1:
        image = cutter.images[rarest]
        copy = target.variables[image.variable]
        for at in range(copy.at, copy.at + copy.count):
            target.costs[at] += table[base + image.stride * target.labels[at]]
    else:
        host = _covering_term(cutter, target, cutter.images[rarest].variable, term)
        if host == NONE:
            host = _new_term(cutter, source, term, target)
        offsets, filled, ends = cutter.offsets, 1, ends_of(target, host)
        offsets[0] = base
        for position in range(len(ends) - 1, -1, -1):
            copy = target.variables[ends[position].variable]
            stride = cutter.images[copy.node].stride if cutter.images[copy.node].stamp == term else 0
            filled = spread_labels(offsets, filled, span(target.labels, copy.at, copy.count), stride)
        sums = table_of(target, host)
        for index in range(filled):
            sums[index] += table[offsets[index]]


@inline
def spread_labels(offsets: Ints32, filled: int, labels: Ints32, stride: int) -> int:
    """Give the first `filled` offsets into a table one more axis, the slowest. Returns their new number."""
    for choice in range(len(labels) - 1, -1, -1):
        shifted, shift = span(offsets, choice * filled, filled), labels[choice] * stride
        for position in range(filled):
            shifted[position] = offsets[position] + shift
    return filled * len(labels)


@inline
def _covering_term(cutter: Cutter, target: Subproblem, variable: int, term: int) -> int:
    for index in chain(target.ends, target.variables[variable].first_end):
        shared = 0
        for end in ends_of(target, target.ends[index].term):
            shared += int(cutter.images[target.variables[end.variable].node].stamp == term)
        if shared == cutter.orders[term]:
            return int(target.ends[index].term)
    return NONE


@kernel
def _new_term(cutter: Cutter, source: Subproblem, term: int, target: Subproblem) -> int:
    """A table of zeros, its variables in ascending order."""
    order, entries, staged = 0, 1, span(target.ends, target.end_count, cutter.orders[term])
    for end in ends_of(source, term):
        image = cutter.images[end.variable]
        if image.variable != NONE:
            position = order
            while position and staged[position - 1].variable > image.variable:
                staged[position].variable = staged[position - 1].variable
                position -= 1
            staged[position].variable = image.variable
            order, entries = order + 1, entries * target.variables[image.variable].count
            image.degree += 1
    span(target.tables, target.table_size, entries)[:] = 0
    keep_term(target, order, entries)
    return target.term_count - 1


def remainder(elimination: Elimination, source: Subproblem) -> Subproblem:
    """What a partial elimination leaves, on the same variables: those eliminated have one live label."""
    ends = source.end_count + int(elimination.vertices["scope_size"][elimination.order[: elimination.steps]].sum())
    entries = source.table_size + elimination.filled if elimination.steps < source.size else 0
    target = new_problem(source.size, source.label_count, ends, entries)
    _copy_remainder(elimination, source, target)
    return target


@entry
def _copy_remainder(elimination: Elimination, source: Subproblem, target: Subproblem) -> None:
    for variable in range(source.size):
        start_variable(target, variable, source.variables[variable].count)
        target.variables[variable].choice = source.variables[variable].choice
        costs, vertex = costs_of(target, variable), elimination.vertices[variable]
        costs[:] = costs_of(source, variable)
        if vertex.step < source.size:
            costs[:] = math.inf
            costs[0] = (
                0 if vertex.scope_size else elimination.results[elimination.parts[source.term_count + variable].at]
            )
    for variable in range(source.size):
        vertex = elimination.vertices[variable]
        for index in chain(elimination.parts, vertex.first_part if vertex.step == source.size else NONE):
            part, order, entries = elimination.parts[index], 0, 1
            if part.source >= 0:
                table = table_of(source, part.source)
                for end in ends_of(source, part.source):
                    stage_end(target, order, end.variable)
                    order += 1
            else:
                scope = scope_of(elimination, -1 - part.source)
                for other in scope:
                    order, entries = order + 1, entries * source.variables[other].count
                table = span(elimination.results, part.at, entries)
                if order == 1:
                    costs_of(target, variable)[:] = costs_of(target, variable) + table
                    continue
                for position in range(order):
                    stage_end(target, position, scope[order - 1 - position])
            span(target.tables, target.table_size, len(table))[:] = table
            keep_term(target, order, len(table))
