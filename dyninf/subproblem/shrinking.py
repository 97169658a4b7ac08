"""A smaller copy of a problem for the exact search: on some of its variables, and without its dead labels.

The copy's `node` and `labels` refer to the variables and choices of its source. Its costs are shifted down to 0,
and its `excess` is the constant taken out, so that is a lower bound. As nothing cancels, rounding changes a
labelling's cost only in proportion to its height above that bound.
"""

import math
from typing import Annotated

import numpy as np

from dyninf._jit import Floats, Ints32, Records, Struct, argmin, chain, entry, inline, kernel, span
from dyninf.model.graph import NONE
from dyninf.subproblem.problem import Subproblem, costs_of, ends_of, keep_term, new_problem, start_variable, table_of
from dyninf.subproblem.tables import count_live, take_out_lowest

_IMAGE = np.dtype(
    [
        ("live", np.int32),  # Its number of live labels, or 0 if it is left out.
        ("variable", np.int32),  # Its index in the copy, or NONE.
        ("choice", np.int32),  # Its cheapest label.
        ("degree", np.int32),  # Its number of terms in the copy so far.
        ("stamp", np.int32),  # The last term copied that holds it.
        ("stride", np.int32),  # Its stride in that term.
    ]
)


class Shrinker(Struct):
    """Scratch for copying a problem."""

    images: Annotated[Records, _IMAGE]  # What becomes of each variable of the source.
    orders: Ints32  # How many free variables each term of the source keeps.
    offsets: Ints32
    labels: int
    ends: int
    entries: int
    largest: int


def shrink(shrinker: Shrinker, source: Subproblem, costs: Floats, variables: Ints32) -> tuple[Subproblem, Ints32]:
    """Return the problem on those `variables` that have several live labels, and each source variable's cheapest.

    `costs` (source labels,) replaces the source's. `variables` (n,) must ascend, and terms that reach outside them
    are left out. The source's own `excess` is not included.
    """
    shrinker.reserve("images", source.size, 0)
    shrinker.reserve("orders", source.term_count, 0)
    terms = np.empty(source.term_count, np.int32)
    terms = terms[: _measure(shrinker, source, costs, variables, terms)]
    shrinker.reserve("offsets", shrinker.largest, 0)
    target = new_problem(len(variables), shrinker.labels, shrinker.ends, shrinker.entries)
    _copy(shrinker, source, costs, variables, terms[np.argsort(-shrinker.orders[terms], kind="stable")], target)
    return target, shrinker.images["choice"][: source.size].copy()


@entry
def _measure(shrinker: Shrinker, source: Subproblem, costs: Floats, variables: Ints32, terms: Ints32) -> int:
    """Size the copy, write the terms that it needs into `terms` (source terms,), and return their number."""
    shrinker.labels = shrinker.ends = shrinker.entries = term_count = 0
    shrinker.largest = 1
    for image in span(shrinker.images, 0, source.size):
        image.live = image.choice = 0
    for variable in variables:
        record, image = source.variables[variable], shrinker.images[variable]
        live = count_live(span(costs, record.at, record.count))
        image.live, image.choice = max(live, 1), argmin(span(costs, record.at, record.count))
        shrinker.labels += live
        for index in chain(source.ends, record.first_end):
            if source.terms[source.ends[index].term].first_end == index:
                terms[term_count] = source.ends[index].term
                term_count += 1
    kept = 0
    for term in span(terms, 0, term_count):
        order, entries = 0, 1
        for end in ends_of(source, term):
            order += int(shrinker.images[end.variable].live > 1)
            entries *= shrinker.images[end.variable].live
        if not entries:
            continue
        shrinker.orders[term], terms[kept] = order, term
        kept += 1
        shrinker.largest = max(shrinker.largest, source.terms[term].entries, entries)
        if order > 1:
            shrinker.ends, shrinker.entries = shrinker.ends + order, shrinker.entries + entries
    return kept


@entry
def _copy(
    shrinker: Shrinker, source: Subproblem, costs: Floats, variables: Ints32, terms: Ints32, target: Subproblem
) -> None:
    """Fill `target` from `terms` (kept terms,), which come widest first so that they absorb those that they cover."""
    for variable in variables:
        record, image = source.variables[variable], shrinker.images[variable]
        row, live = span(costs, record.at, record.count), image.live
        image.variable, image.degree, image.stride, image.stamp = target.size if live > 1 else NONE, 0, 0, NONE
        if live == 1:
            target.excess += row[image.choice]
            continue
        at = target.label_count
        start_variable(target, variable, live)
        copy = target.variables[image.variable]
        for choice in range(len(row)):
            if row[choice] < math.inf:
                target.labels[at], target.costs[at] = choice, row[choice]
                if choice == record.choice or (choice == image.choice and row[record.choice] == math.inf):
                    copy.choice = at - copy.at
                at += 1
    for term in terms:
        _copy_term(shrinker, source, term, target)
    for variable in range(target.size):
        target.excess += take_out_lowest(costs_of(target, variable))
    for term in range(target.term_count):
        target.excess += take_out_lowest(table_of(target, term))


@inline
def _copy_term(shrinker: Shrinker, source: Subproblem, term: int, target: Subproblem) -> None:
    table, order, base, rarest = table_of(source, term), shrinker.orders[term], 0, NONE
    for end in ends_of(source, term):
        image = shrinker.images[end.variable]
        if image.variable == NONE:
            base += end.stride * image.choice
        else:
            image.stamp, image.stride = term, end.stride
            if rarest == NONE or image.degree < shrinker.images[rarest].degree:
                rarest = end.variable
    if order == 0:
        target.excess += table[base]
    elif order == 1:
        image = shrinker.images[rarest]
        copy = target.variables[image.variable]
        for at in range(copy.at, copy.at + copy.count):
            target.costs[at] += table[base + image.stride * target.labels[at]]
    else:
        host = _covering_term(shrinker, target, shrinker.images[rarest].variable, term)
        if host == NONE:
            host = _new_term(shrinker, source, term, target)
        offsets, filled, ends = shrinker.offsets, 1, ends_of(target, host)
        offsets[0] = base
        for position in range(len(ends) - 1, -1, -1):
            copy = target.variables[ends[position].variable]
            stride = shrinker.images[copy.node].stride if shrinker.images[copy.node].stamp == term else 0
            filled = spread_labels(offsets, filled, span(target.labels, copy.at, copy.count), stride)
        sums = table_of(target, host)
        for index in range(filled):
            sums[index] += table[offsets[index]]


@inline
def spread_labels(offsets: Ints32, filled: int, labels: Ints32, stride: int) -> int:
    """Extend the first `filled` table `offsets` by a slowest axis over `labels` (K,), and return their new number."""
    for choice in range(len(labels) - 1, -1, -1):
        shifted, shift = span(offsets, choice * filled, filled), labels[choice] * stride
        for position in range(filled):
            shifted[position] = offsets[position] + shift
    return filled * len(labels)


@inline
def _covering_term(shrinker: Shrinker, target: Subproblem, variable: int, term: int) -> int:
    """Return a term of the copy that holds all free variables of the source's `term`, or NONE."""
    for index in chain(target.ends, target.variables[variable].first_end):
        shared = 0
        for end in ends_of(target, target.ends[index].term):
            shared += int(shrinker.images[target.variables[end.variable].node].stamp == term)
        if shared == shrinker.orders[term]:
            return int(target.ends[index].term)
    return NONE


@kernel
def _new_term(shrinker: Shrinker, source: Subproblem, term: int, target: Subproblem) -> int:
    """Add a table of zeros on the free variables of `term`, in ascending order, and return its index."""
    order, entries, staged = 0, 1, span(target.ends, target.end_count, shrinker.orders[term])
    for end in ends_of(source, term):
        image = shrinker.images[end.variable]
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
