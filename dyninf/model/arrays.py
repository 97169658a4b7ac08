"""NumPy helpers for rows of unequal length that lie end to end."""

import functools

import numpy as np

from dyninf._jit import Floats, Ints, Row

_MOST_KEPT_IDS = 2**20


@functools.cache
def _kept_ids(count: int) -> Ints:
    ids = np.arange(count)
    ids.flags.writeable = False
    return ids


def first_ids(count: int) -> Ints:
    """``np.arange(count)``, but shared and read-only. Making it would be a sixth of a whole-model edit."""
    return _kept_ids(1 << count.bit_length())[:count] if count < _MOST_KEPT_IDS else np.arange(count)


def starts_of(counts: Row) -> Ints:
    """Where each row starts, and then where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def ranges(starts: Row, counts: Row) -> Ints:
    """The ranges ``start, ..., start + count - 1``, end to end."""
    packed = starts_of(counts)
    positions: Ints = np.repeat(starts - packed[:-1], counts) + np.arange(packed[-1])
    return positions


def products(values: Row, counts: Row) -> Floats:
    """Return the product of each row, as a float so that it cannot wrap round."""
    with np.errstate(over="ignore"):
        result: Floats = np.multiply.reduceat(np.append(values, 1.0), starts_of(counts)[:-1])
    result[counts == 0] = 1
    return result


def as_rows(values: Row, counts: Row, width_if_empty: int = 0) -> Row | list[Row]:
    """A 2-D array if all rows are equally long, else a list of them."""
    if not len(counts):
        return values.reshape(0, width_if_empty)
    if counts.min() == counts.max():
        return values.reshape(len(counts), counts[0])
    return np.split(values, starts_of(counts)[1:-1])
