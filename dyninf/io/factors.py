"""Kernels that read the scopes and the tables of a UAI file, a batch at a call."""

import math

from dyninf._jit import Floats, Ints, Struct, entry, inline
from dyninf.io.decimals import PowersOfTen, decimal_log, decimal_value
from dyninf.io.tokens import FINITE, INFINITE, Cursor, read_decimal, read_integer

# Why a kernel returned. After a fault, `Factors.factor` and the cursor's token say where.
FINISHED, PAUSED, BAD_ORDER, BAD_VARIABLE, REPEATED_VARIABLE, HUGE_TABLE = range(6)
BAD_LENGTH, BAD_ENTRY, NEGATIVE_ENTRY, HUGE_ENTRY = range(6, 10)

FORBIDDING_COST = 1e300  # in an LG file, this stands for infinity, which toulbar2 cannot read


class Factors(Struct):
    """The arrays being filled, and how far that has come."""

    label_counts: Ints
    latest_factor: Ints  # per variable: the last factor seen to hold it
    orders: Ints
    scope_nodes: Ints
    table_lengths: Ints
    costs: Floats
    factor: int
    nodes_read: int
    costs_read: int
    entries_left: int  # in the table of `factor`; 0 before its length is read


@entry
def read_scopes(cursor: Cursor, factors: Factors, highest_order: int, longest_table: int, batch: int) -> int:
    while factors.factor < len(factors.orders):
        if batch <= 0:
            return PAUSED
        order = read_integer(cursor)
        if not 0 <= order <= highest_order:
            return BAD_ORDER
        length = 1
        for _ in range(order):
            node = read_integer(cursor)
            if not 0 <= node < len(factors.label_counts):
                return BAD_VARIABLE
            if factors.latest_factor[node] == factors.factor:
                return REPEATED_VARIABLE
            if length > longest_table // factors.label_counts[node]:
                return HUGE_TABLE
            length *= factors.label_counts[node]
            factors.latest_factor[node] = factors.factor
            factors.scope_nodes[factors.nodes_read] = node
            factors.nodes_read += 1
        factors.orders[factors.factor] = order
        factors.table_lengths[factors.factor] = length
        factors.factor += 1
        batch -= 1 + order
    return FINISHED


@inline
def _read_cost(cursor: Cursor, powers: PowersOfTen, logarithmic: bool, largest_cost: float) -> tuple[int, float]:
    """Read the next entry, and return `FINISHED` or a fault, and its cost. Subtracting from 0 avoids a cost of -0."""
    kind, sign, mantissa, exponent = read_decimal(cursor)
    if kind == INFINITE and logarithmic and sign < 0:
        return FINISHED, math.inf
    if kind != FINITE:
        return BAD_ENTRY, 0.0
    if logarithmic:
        size = decimal_value(powers, mantissa, exponent)
        if sign < 0 and size >= FORBIDDING_COST:
            return FINISHED, math.inf
        return FINISHED if size <= largest_cost else HUGE_ENTRY, 0.0 - sign * size
    if sign < 0 and mantissa > 0:
        return NEGATIVE_ENTRY, 0.0
    return FINISHED, 0.0 - decimal_log(powers, mantissa, exponent)


@entry
def read_tables(
    cursor: Cursor, factors: Factors, powers: PowersOfTen, logarithmic: bool, largest_cost: float, batch: int
) -> int:
    for _ in range(batch):
        if factors.entries_left == 0:
            if factors.factor == len(factors.orders):
                return FINISHED
            if read_integer(cursor) != factors.table_lengths[factors.factor]:
                return BAD_LENGTH
            factors.entries_left = factors.table_lengths[factors.factor]
        outcome, cost = _read_cost(cursor, powers, logarithmic, largest_cost)
        if outcome != FINISHED:
            return outcome
        factors.costs[factors.costs_read] = cost
        factors.costs_read += 1
        factors.entries_left -= 1
        if factors.entries_left == 0:
            factors.factor += 1
    return PAUSED
