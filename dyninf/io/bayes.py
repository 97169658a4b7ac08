"""BAYES files from pgmpy, in whose tables the first variable of the scope changes fastest, against the format."""

import numpy as np

from dyninf._jit import Floats, Ints
from dyninf.io.source import Source
from dyninf.io.streams import FormatError
from dyninf.model.arrays import ranges, starts_of

_EXACT, _ROUNDED = 1e-6, 0.02  # how far from 1 a distribution may sum


def in_format_order(source: Source, label_counts: Ints, orders: Ints, scope_nodes: Ints, costs: Floats) -> Floats:
    """Return the costs with the last variable of each scope changing fastest, as most files have them already."""
    ends = starts_of(orders)[1:]
    if orders.min(initial=1) == 0 or orders.max(initial=1) == 1:
        return costs
    if (np.bincount(scope_nodes[ends - 1], minlength=len(label_counts)) != 1).any():
        return costs  # pgmpy makes each variable the child of one table
    extents = label_counts[scope_nodes]
    sizes, child_counts = np.multiply.reduceat(extents, ends - orders), extents[ends - 1]
    row_counts = sizes // child_counts
    tables, places = np.repeat(np.arange(len(sizes)), sizes), ranges(0 * sizes, sizes)
    readings = places // child_counts[tables], places % row_counts[tables]
    errors = np.array([_errors(costs, row_counts, tables, rows) for rows in readings])
    child_fastest, child_slowest = errors <= (_EXACT if errors.max(axis=1).min() <= _EXACT else _ROUNDED)
    if not (child_slowest.all() or child_slowest.sum() > child_fastest.sum()):
        return costs

    transposed: Floats = costs[starts_of(sizes)[tables] + _reversed_places(extents, orders, tables, places)]
    is_like_pgmpy = _has_layout_of_pgmpy(source.text)
    if child_slowest.all() and not child_fastest.all():
        if is_like_pgmpy or orders.max() == 2:  # sums do not tell the order of several parents
            return transposed
    elif not is_like_pgmpy or np.array_equal(transposed, costs):
        return costs
    raise FormatError(
        source.path,
        None,
        "its tables may have the child changing slowest, as pgmpy writes them, and their sums do not settle the order; "
        "pass pgmpy's network to dyninf.from_pgmpy, or change BAYES to MARKOV if the last variable changes fastest",
    )


def _errors(costs: Floats, row_counts: Ints, tables: Ints, rows: Ints) -> Floats:
    """Return for each table how far from 1 its rows sum at most, given the table and the row of each entry."""
    starts = starts_of(row_counts)
    with np.errstate(over="ignore"):
        sums = np.bincount(starts[tables] + rows, np.exp(-costs))
    return np.maximum.reduceat(abs(sums - 1), starts[:-1])


def _reversed_places(extents: Ints, orders: Ints, tables: Ints, places: Ints) -> Ints:
    """Return where each entry of a table lies once the table's axes are reversed."""
    ends, result = starts_of(orders)[1:], np.zeros_like(places)
    for back in range(1, orders.max() + 1):
        extent = np.where(back <= orders, extents[ends - back], 1)[tables]
        places, labels = np.divmod(places, extent)
        result = result * extent + labels
    return result


def _has_layout_of_pgmpy(text: bytes) -> bool:
    """Return whether the text is laid out as by pgmpy: one blank line, and no end to the last line."""
    return text.count(b"\n\n") + text.count(b"\n\r\n") == 1 and not text[-1:].isspace()
