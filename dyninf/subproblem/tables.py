"""Operations on one dense table, which is stored flat and may hold +inf."""

import math

from dyninf._jit import Floats, inline, kernel, lowest, minimum, span


@inline
def add_along(table: Floats, stride: int, row: Floats) -> None:
    """Add `row` (K,) to `table` (entries,) along the axis that has this stride."""
    count, at = len(row), 0
    if len(table) == 4 and count == 2:
        table[0] += row[0]
        table[3 - stride] += row[0]
        table[stride] += row[1]
        table[3] += row[1]
        return
    while at < len(table):
        if stride == 1 and count > 4:
            span(table, at, count)[:] = span(table, at, count) + row
        elif stride > 4:
            for choice in range(count):
                block = span(table, at + choice * stride, stride)
                block[:] = block + row[choice]
        else:
            for choice in range(count):
                for index in range(at + choice * stride, at + (choice + 1) * stride):
                    table[index] += row[choice]
        at += count * stride


@inline
def lowest_along(table: Floats, stride: int, row: Floats) -> None:
    """Write into `row` (K,) the min-marginal of `table` (entries,) on the axis that has this stride."""
    count, at = len(row), 0
    if len(table) == 4 and count == 2:
        row[0], row[1] = min(table[0], table[3 - stride]), min(table[stride], table[3])
        return
    row[:] = math.inf
    while at < len(table):
        if stride == 1 and count > 4:
            row[:] = minimum(row, span(table, at, count))
        elif stride > 4:
            for choice in range(count):
                row[choice] = min(row[choice], lowest(span(table, at + choice * stride, stride)))
        else:
            for choice in range(count):
                for index in range(at + choice * stride, at + (choice + 1) * stride):
                    row[choice] = min(row[choice], table[index])
        at += count * stride


@kernel
def take_out_lowest(row: Floats) -> float:
    """Subtract from `row` (n,) its lowest entry, unless that is +inf, and return that entry."""
    low = lowest(row)
    if low != 0 and low < math.inf:
        row[:] = row - low
    return low


@inline
def count_live(costs: Floats) -> int:
    """Return how many of `costs` (K,) are finite."""
    live = 0
    for cost in costs:
        live += int(cost < math.inf)
    return live
