"""UAI model files, whose entries are weights, and LG files, whose entries are their logarithms."""

from typing import NamedTuple

import numpy as np

from dyninf._jit import Floats, Ints
from dyninf.io import factors as scan
from dyninf.io.bayes import in_format_order
from dyninf.io.decimals import powers_of_ten
from dyninf.io.source import BATCH, Source
from dyninf.io.streams import FormatError
from dyninf.model.limits import MAX_COST, MAX_FACTORS, MAX_LABELS, MAX_NODES, MAX_ORDER, MAX_TABLE_SIZE

# A label of a variable in some table takes bytes of the file, but any other label takes only
# memory. This many are allowed, so that a small file cannot claim all of it.
_LABELS_BEYOND_FILE_SIZE = 1 << 24


class Tables(NamedTuple):
    """The arguments of `Model.from_tables`."""

    label_counts: Ints
    orders: Ints
    scope_nodes: Ints
    costs: Floats


def read_tables(source: Source, logarithmic: bool) -> Tables:
    if (header := source.word().upper()) not in ("MARKOV", "BAYES"):
        raise source.expected("the header MARKOV or BAYES")
    factors = scan.Factors(label_counts=_read_label_counts(source))
    _read_scopes(source, factors)
    _read_costs(source, factors, logarithmic)
    if source.word():
        raise source.expected(f"the end of the file after its {len(factors.orders)} tables")
    tables = Tables(factors.label_counts, factors.orders, factors.scope_nodes[: factors.nodes_read], factors.costs)
    return tables._replace(costs=in_format_order(source, *tables)) if header == "BAYES" and not logarithmic else tables


def _read_label_counts(source: Source) -> Ints:
    declared = source.count("the number of variables", MAX_NODES)
    label_counts = source.integers(declared, 1, MAX_LABELS)
    if len(label_counts) < declared:
        raise source.expected(f"the label count (1 to {MAX_LABELS}) of variable {len(label_counts)} of {declared}")
    if (total := label_counts.sum()) > len(source.text) + _LABELS_BEYOND_FILE_SIZE:
        raise source.error(f"the variables declare {total} labels, too many for a file of {len(source.text)} bytes")
    return label_counts


def _read_scopes(source: Source, factors: scan.Factors) -> None:
    declared = source.count("the number of factors", MAX_FACTORS)
    factors.latest_factor = np.full(len(factors.label_counts), -1, np.int64)
    factors.orders = np.empty(source.room_for(declared), np.int64)
    factors.table_lengths = np.empty_like(factors.orders)
    factors.scope_nodes = np.empty(source.room_for(declared * MAX_ORDER), np.int64)
    while (outcome := scan.read_scopes(source.cursor, factors, MAX_ORDER, MAX_TABLE_SIZE, BATCH)) == scan.PAUSED:
        pass
    scope = f"the scope of factor {factors.factor} of {declared}"
    match outcome:
        case scan.BAD_ORDER:
            raise source.expected(f"the size (0 to {MAX_ORDER}) of {scope}")
        case scan.BAD_VARIABLE:
            raise source.expected(f"a variable (0 to {len(factors.label_counts) - 1}) in {scope}")
        case scan.REPEATED_VARIABLE:
            raise source.error(f"variable {source.token} is twice in {scope}")
        case scan.HUGE_TABLE:
            raise source.error(f"{scope} needs a table of more than {MAX_TABLE_SIZE} entries")


def _read_costs(source: Source, factors: scan.Factors, logarithmic: bool) -> None:
    factors.costs = np.empty(source.room_for(int(factors.table_lengths.sum())))
    factors.factor = 0
    outcome = scan.PAUSED
    while outcome == scan.PAUSED:
        outcome = scan.read_tables(source.cursor, factors, powers_of_ten(), logarithmic, MAX_COST, BATCH)
    if outcome != scan.FINISHED:
        raise _table_error(source, factors, outcome, logarithmic)


def _table_error(source: Source, factors: scan.Factors, fault: int, logarithmic: bool) -> FormatError:
    length = factors.table_lengths[factors.factor]
    table = f"the table of factor {factors.factor}"
    entry = f"entry {length - factors.entries_left + 1} of {length} in {table}"
    match fault:
        case scan.BAD_LENGTH:
            return source.expected(f"{length} as the length of {table} (the product of its label counts)")
        case scan.NEGATIVE_ENTRY:
            return source.error(
                f"negative probability {source.token} as {entry}; a file of logarithms must be named .LG"
            )
        case scan.HUGE_ENTRY:
            return source.error(f"{source.token} as {entry} is outside the range of costs, +-{MAX_COST:g}")
    return source.expected(f"{'a finite number or -inf' if logarithmic else 'a finite number'} as {entry}")
