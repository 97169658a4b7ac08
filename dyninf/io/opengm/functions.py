"""OpenGM's types of function, and how each becomes a potential."""

import functools
import math
from typing import NamedTuple

import numpy as np

from dyninf._jit import Floats, Ints, Row, entry
from dyninf.io.streams import Allowance
from dyninf.model import checks
from dyninf.model.arrays import products, ranges, starts_of
from dyninf.model.limits import MAX_LABELS, MAX_ORDER
from dyninf.model.potentials.potts import POTTS
from dyninf.model.potentials.table import TABLE
from dyninf.model.potentials.truncated import LINEAR, QUADRATIC

EXPLICIT, ABSOLUTE, TRUNCATED_ABSOLUTE, SQUARED, TRUNCATED_SQUARED = 16000, 16002, 16003, 16004, 16005
POTTS_2, POTTS_N, CONSTANT, POTTS_G = 16006, 16007, 16008, 16011
PAIRWISE = (ABSOLUTE, TRUNCATED_ABSOLUTE, SQUARED, TRUNCATED_SQUARED, POTTS_2)  # their order is not stored

_VALUE_COUNTS = {ABSOLUTE: 1, SQUARED: 1, CONSTANT: 1, TRUNCATED_ABSOLUTE: 2, TRUNCATED_SQUARED: 2}
_VALUE_COUNTS |= {POTTS_2: 2, POTTS_N: 2}
_HIGHEST_POTTS_G = 10  # order
_HARMLESS_OFFSET = 1e3  # with an `a` larger than this many times `b`, a + (b - a) would lose b's digits


class Functions(NamedTuple):
    """Each is ``offset + weight * potential``. Extents and tables lie end to end, first argument fastest."""

    orders: Ints
    extents: Ints
    kinds: Ints
    caps: Floats
    weights: Floats
    offsets: Floats
    sizes: Ints
    tables: Floats


def split_records(name: str, row: Ints, count: int, lead: int) -> tuple[Ints, Ints, Ints]:
    """Return the starts, lengths and tails of `count` records. Each is `lead` numbers, a length, and a tail."""
    starts = np.empty(min(count, len(row)), np.int64)
    if count > len(row) or not _find_records(row, lead, starts):
        raise ValueError(f"{name} does not hold the {count} records that the header declares")
    lengths = row[starts + lead]
    return starts, lengths, row[ranges(starts + lead + 1, lengths)]


@entry
def _find_records(row: Ints, lead: int, starts: Ints) -> bool:
    """Write into `starts` (records,) where each begins in `row`. Return whether they fill it exactly."""
    at = 0
    for index in range(len(starts)):
        if at + lead >= len(row) or row[at + lead] > MAX_ORDER:
            return False
        starts[index] = at
        at += lead + 1 + row[at + lead]
    return at == len(row)


def decode_functions(type_id: int, count: int, indices: Ints, values: Floats, allowance: Allowance) -> Functions:
    name = f"function-id-{type_id}"
    if type_id not in (EXPLICIT, POTTS_G, *_VALUE_COUNTS):
        raise ValueError(f"functions of type {type_id} are not supported; store them as explicit tables")
    if type_id not in PAIRWISE:
        _, orders, extents = split_records(f"{name}/indices", indices, count, 0)
    elif len(indices) == 2 * count:
        orders, extents = np.full(count, 2), indices
    else:
        raise ValueError(f"{name}/indices has {len(indices)} entries, not {2 * count}")
    checks.require(f"{name} label counts", extents, (extents >= 1) & (extents <= MAX_LABELS), "out of range")
    sizes = products(extents, orders)
    if type_id == POTTS_G:
        checks.require(f"{name} orders", orders, orders <= _HIGHEST_POTTS_G, f"the most is {_HIGHEST_POTTS_G}")
        lengths = np.array([len(_partition_codes(order)) for order in range(orders.max(initial=0) + 1)])[orders]
    else:
        lengths = sizes if type_id == EXPLICIT else np.full(count, _VALUE_COUNTS[type_id])
    if lengths.max(initial=0) > len(values) or lengths.sum() != len(values):
        raise ValueError(f"{name}/values has {len(values)} entries, which does not fit {name}/indices")
    values = checks.as_costs(f"{name}/values", values)

    kinds, caps, weights, offsets = np.full(count, POTTS.number), np.ones(count), np.zeros(count), np.zeros(count)
    tabled, tables = np.full(count, type_id in (EXPLICIT, POTTS_G)), values[:0]
    if type_id == EXPLICIT:
        tables = values
    elif type_id == CONSTANT:
        offsets = values
    elif type_id in (POTTS_2, POTTS_N):
        equal, unequal = values[::2], values[1::2]
        tabled = ~np.isfinite(equal + unequal) | (abs(equal) > _HARMLESS_OFFSET * np.maximum(abs(unequal), 1))
        offsets[~tabled], weights[~tabled] = equal[~tabled], unequal[~tabled] - equal[~tabled]
    elif type_id != POTTS_G:
        is_linear, is_capped = type_id in (ABSOLUTE, TRUNCATED_ABSOLUTE), _VALUE_COUNTS[type_id] == 2
        kinds[:] = (LINEAR if is_linear else QUADRATIC).number
        farthest = (extents.max(initial=1) - 1) ** (1 if is_linear else 2)
        weights = checks.as_weights(f"{name} weights", values[1::2] if is_capped else values, (count,))
        caps = values[::2] if is_capped else np.full(count, math.inf)
        caps, offsets = np.clip(caps, 0, farthest), weights * np.minimum(caps, 0)
    sizes[~tabled] = 0
    if type_id != EXPLICIT and tabled.any():
        allowance.check(float(sizes.max()))
        allowance.check(8 * float(sizes @ (orders + 4)))  # with what it takes to build them
        picks = _picks(type_id, orders, extents, sizes.astype(np.int64))
        tables = values[np.repeat(starts_of(lengths)[:-1], sizes.astype(np.int64)) + picks]
    kinds[tabled], weights = TABLE.number, np.where(tabled, 1.0, weights)
    return Functions(orders, extents, kinds, caps, weights, offsets, sizes.astype(np.int64), tables)


def _picks(type_id: int, orders: Ints, extents: Ints, sizes: Ints) -> Ints:
    """Return, for each entry of the tables of Potts-like functions, which of its function's values it takes."""
    picks, entry_starts, extent_starts = np.zeros(sizes.sum(), np.int64), starts_of(sizes), starts_of(orders)
    for order in np.unique(orders[(sizes > 0) & (orders > 1)]).tolist():
        chosen = np.flatnonzero(orders == order)
        rest, labels = ranges(0 * chosen, sizes[chosen]), []
        for axis in range(order):
            rest, label = np.divmod(rest, np.repeat(extents[extent_starts[chosen] + axis], sizes[chosen]))
            labels.append(label)
        picks[ranges(entry_starts[chosen], sizes[chosen])] = (
            np.searchsorted(_partition_codes(order), _code(labels))
            if type_id == POTTS_G
            else np.ptp(labels, axis=0) > 0
        )
    return picks


def _code(labels: list[Row]) -> Ints:
    """Return a bit for each pair of arguments, set if their labels are equal."""
    pairs = [(first, second) for second in range(len(labels)) for first in range(second)]
    return np.asarray(sum((labels[a] == labels[b]) << bit for bit, (a, b) in enumerate(pairs)), np.int64).reshape(-1)


@functools.cache
def _partition_codes(order: int) -> Ints:
    """Return the codes that a labelling can have, ascending. Each argument joins an earlier group or opens the next."""
    groups = np.zeros((1, 1), np.int64)
    for _ in range(order - 1):
        choices = groups.max(axis=0) + 2
        groups = np.vstack([np.repeat(groups, choices, axis=1), ranges(0 * choices, choices)])
    return np.sort(_code(list(groups)))
