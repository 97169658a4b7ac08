"""Potentials given as dense tables, the last node of the scope changing fastest."""

import itertools
import math
from typing import Any

import numpy as np

from dyninf._jit import Floats, Ints, Ints32, Records, argmin, entry, highest, inline, kernel, lowest, minimum, span
from dyninf.model.arrays import starts_of
from dyninf.model.checks import as_costs, as_ragged_costs, is_ragged
from dyninf.model.graph import POTENTIAL, Graph, row_within, slots_of
from dyninf.model.limits import MAX_TABLE_SIZE
from dyninf.model.potentials.contract import Kind, Packed, Potential, lowest_but
from dyninf.model.scale import measure

_NUMBER = 3
POTENTIAL_RECORD = np.dtype((np.record, POTENTIAL))  # fields as attributes, without the overhead of a recarray
_WORTH_SKIPPING = 64  # entries
_COLUMN_SLOWDOWN = 6  # of reading down a column, against reading along a row


class Table(Potential):
    """Explicit costs, with one axis for each node of the scope.

    An array whose rank is the factors' order is shared by all of them, and stored once. With one
    more axis in front, or as a list of arrays of any shapes, it holds one table for each factor.
    """

    def __init__(self, costs: Any) -> None:
        self.costs = costs

    def pack(self, orders: Ints, label_counts: Ints) -> Packed:
        if is_ragged(self.costs):
            shapes = list(map(np.shape, self.costs))
            ranks = np.fromiter(map(len, shapes), np.int64)
            extents = np.fromiter(itertools.chain.from_iterable(shapes), np.int64)
            _check_shapes(ranks, extents, orders, label_counts)
            sizes = np.fromiter(map(math.prod, shapes), np.int64)
            return pack_tables(as_ragged_costs("Table costs", list(self.costs)), sizes)
        costs = as_costs("Table costs", self.costs)
        if not len(orders):
            return pack_tables(np.empty(0), orders)
        stacked = costs.ndim == orders[0] + 1
        shape = costs.shape[1:] if stacked else costs.shape
        count = len(costs) if stacked else len(orders)
        if count != len(orders) or not _all_have(np.array(shape, np.int64), orders, label_counts):
            _check_shapes(np.full(count, len(shape)), np.tile(shape, count), orders, label_counts)
        return pack_tables(costs.reshape(-1), np.full(count if stacked else 1, math.prod(shape)))


@entry
def _all_have(shape: Ints, orders: Ints, label_counts: Ints) -> bool:
    """Tell whether all factors have this `shape` (order,), given `orders` (factors,) and `label_counts` (slots,)."""
    for factor in range(len(orders)):
        if orders[factor] != len(shape):
            return False
        for axis in range(len(shape)):
            if label_counts[factor * len(shape) + axis] != shape[axis]:
                return False
    return True


def _check_shapes(ranks: Ints, extents: Ints, orders: Ints, label_counts: Ints) -> None:
    if len(ranks) != len(orders):
        raise ValueError(f"Table costs holds {len(ranks)} tables, but there are {len(orders)} factors")
    starts = starts_of(orders)
    if (ranks != orders).any():
        bad = int((ranks != orders).argmax())
    elif (extents != label_counts).any():
        bad = int(np.searchsorted(starts, (extents != label_counts).argmax(), side="right")) - 1
    else:
        return
    given = tuple(extents[starts[bad] : starts[bad] + ranks[bad]].tolist())
    needed = tuple(label_counts[starts[bad] : starts[bad + 1]].tolist())
    raise ValueError(f"Table costs has shape {given} for scopes[{bad}], whose label counts are {needed}")


def pack_tables(costs: Floats, sizes: Ints) -> Packed:
    """Pack tables of these `sizes`, whose valid `costs` lie end to end."""
    records = np.zeros(len(sizes), POTENTIAL_RECORD)
    records["entries"] = sizes
    _restore(packed := Packed(records, costs), end_to_end=True)
    return packed


def _restore(packed: Packed, *, end_to_end: bool = False) -> None:
    if (largest := packed.records["entries"].max(initial=0)) > MAX_TABLE_SIZE:
        raise ValueError(f"a table has {largest} entries, above the limit of {MAX_TABLE_SIZE}")
    _measure_tables(packed.records.view(POTENTIAL_RECORD), packed.tables, end_to_end)


@entry
def _measure_tables(records: Records, costs: Floats, end_to_end: bool) -> None:
    """Complete `records` (tables,) from their entries in `costs`. With `end_to_end`, also set where each starts."""
    at = 0
    for record in records:
        record.kind, record.at = _NUMBER, at if end_to_end else record.at
        table = span(costs, record.at, record.entries)
        at += len(table)
        record.typical, record.magnitude = measure(table)
        record.low = lowest(table)
        record.forbids = highest(table) == math.inf


@inline
def _table_of(graph: Graph, factor: int) -> Floats:
    potential = graph.potentials[graph.factors[factor].potential]
    return span(graph.tables, potential.at, potential.entries)


@inline
def _cost(graph: Graph, factor: int, labels: Ints32) -> float:
    index = 0
    for slot in slots_of(graph, factor):
        index = index * graph.slots[slot].count + labels[graph.slots[slot].node]
    return float(graph.factors[factor].weight * _table_of(graph, factor)[index])


@inline
def _work(graph: Graph, factor: int, slot: int) -> int:
    order, entries = graph.factors[factor].order, len(_table_of(graph, factor))
    return int(40 + entries // 2 if order == 2 else 40 * order + 8 * entries)


@kernel
def _restrict(graph: Graph, factor: int, axes: Records, candidates: Ints32, labels: Ints32, target: Floats) -> None:
    """Build in `target` the index of each entry, an axis at a time, and then look them all up."""
    record, table = graph.factors[factor], _table_of(graph, factor)
    origin, stride, filled, waiting = 0, 1, 1, len(axes)
    target[0] = 0
    for slot in range(record.first_slot + record.order - 1, record.first_slot - 1, -1):
        node = graph.slots[slot].node
        if waiting and axes[waiting - 1].node == node:
            waiting -= 1
            for choice in range(1, axes[waiting].count):
                shift = (candidates[axes[waiting].at + choice] - labels[node]) * stride
                for index in range(filled):
                    target[choice * filled + index] = target[index] + shift
            filled *= axes[waiting].count
        origin, stride = origin + stride * labels[node], stride * graph.slots[slot].count
    for index in range(filled):
        target[index] = record.weight * table[origin + int(target[index])]


@kernel
def _add_slice(graph: Graph, factor: int, slot: int, given: int, most: float, target: Floats) -> None:
    record, table = graph.factors[factor], _table_of(graph, factor)
    if slot == record.first_slot:
        stride = graph.slots[slot + 1].count
        for label in range(len(target)):
            target[label] += min(record.weight * table[label * stride + given], most)
    else:
        target[:] = target + minimum(span(table, given * len(target), len(target)) * record.weight, most)


@kernel
def _min_plus(graph: Graph, factor: int, slot: int, source: Floats, target: Floats) -> None:
    """Start from the source's best label, and read only the entries of the table that could beat it."""
    record, table = graph.factors[factor], _table_of(graph, factor)
    weight, best = record.weight, 0
    low = rival = -math.inf  # no cost is below `low`, and no other source label gives less than `rival`
    if weight > 0 and len(table) >= _WORTH_SKIPPING:
        best, low = argmin(source), weight * graph.potentials[record.potential].low
        rival = lowest_but(source, best) + low
    if slot == record.first_slot:
        for label in range(len(target)):
            row = span(table, label * len(source), len(source))
            cost = row[best] * weight + source[best]
            target[label] = cost if cost <= rival else lowest(source + row * weight)
        return
    target[:] = _given(table, best, weight, source, target)
    beatable = 0
    for cost in target:
        beatable += int(cost > rival)
    if beatable * _COLUMN_SLOWDOWN < len(target):
        for label in range(len(target)):
            if target[label] > rival:
                target[label] = _lowest_in_column(table, label, len(target), weight, source)
        return
    ceiling, waiting, a, b, c, d = highest(target), 0, best, best, best, best
    for label in range(len(source)):  # four rows at a time, since each store to `target` holds up the next
        if label != best and (low == -math.inf or source[label] + low < ceiling):
            waiting, a, b, c, d = waiting + 1, b, c, d, label
        if waiting == 4 or (waiting and label == len(source) - 1):
            older = minimum(_given(table, a, weight, source, target), _given(table, b, weight, source, target))
            newer = minimum(_given(table, c, weight, source, target), _given(table, d, weight, source, target))
            target[:], waiting = minimum(target, minimum(older, newer)), 0


@inline
def _given(table: Floats, label: int, weight: float, source: Floats, target: Floats) -> Floats:
    """Return a formula (K,) for the costs at the second end, given this label at the first."""
    costs: Floats = span(table, label * len(target), len(target)) * weight + source[label]
    return costs


@inline
def _lowest_in_column(table: Floats, column: int, width: int, weight: float, source: Floats) -> float:
    least = math.inf
    for label in range(len(source)):
        least = min(least, table[label * width + column] * weight + source[label])
    return least


@kernel
def _min_marginal(graph: Graph, factor: int, incoming: Floats, slot: int, target: Floats) -> None:
    """Walk the table a row at a time, with an odometer over all axes but the last."""
    record, table, odometer = graph.factors[factor], _table_of(graph, factor), graph.cursor
    first, last, weight = record.first_slot, record.first_slot + record.order - 1, record.weight
    last_row = row_within(graph, factor, incoming, last)
    for axis in range(record.order):
        odometer[axis] = 0
    target[:] = math.inf
    at = 0
    while at < len(table):
        row = span(table, at, len(last_row))
        offset = 0.0
        for other in range(first, last):
            if other != slot:
                offset += row_within(graph, factor, incoming, other)[odometer[other - first]]
        if slot == last:
            target[:] = minimum(target, row * weight + offset)
        else:
            label = odometer[slot - first]
            target[label] = min(target[label], lowest(row * weight + last_row) + offset)
        at += len(row)
        for axis in range(record.order - 2, -1, -1):
            odometer[axis] += 1
            if odometer[axis] < graph.slots[first + axis].count:
                break
            odometer[axis] = 0


TABLE = Kind(
    number=_NUMBER,
    name="Table",
    cost=_cost,
    work=_work,
    restore=_restore,
    suits=lambda records, orders, entries: records["entries"] == entries,
    min_plus=_min_plus,
    add_slice=_add_slice,
    min_marginal=_min_marginal,
    restrict=_restrict,
    has_table=True,
)
