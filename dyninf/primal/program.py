"""A move as an integer program over its local polytope, solved by HiGHS."""

import math
import threading
from typing import Any

import numpy as np

from dyninf._jit import Row, clock
from dyninf.model.arrays import ranges, starts_of
from dyninf.primal.move import Move, cost_of_choices

_START_COST = 2.0**20  # what the choices cost in HiGHS's units: its tolerances are absolute
_GAP = 1e-6  # in those units
_POLL_SECONDS, _GRACE_SECONDS = 0.02, 0.1


def solve_program(move: Move, seconds: float = math.inf) -> None:
    """Improve the choices of a tabulated move, with any candidate counts. HiGHS starts from them."""
    deadline, start_cost = clock() + seconds, cost_of_choices(move)
    if start_cost == 0 or seconds <= 0:  # no cost of a move is negative
        return
    import highspy

    variables, unit = move.variables[: move.size], start_cost / _START_COST
    counts, choices = variables["count"], variables["choice"].copy()
    firsts = starts_of(counts)
    costs = np.concatenate([move.costs[ranges(variables["at"], counts)], move.tables[: move.table_size]])
    usable = costs <= start_cost
    matrix, chosen = _constraints(move)
    sums = (np.arange(matrix.shape[0]) < move.size).astype(float)
    is_integer = (np.arange(len(costs)) < firsts[-1]).astype(np.int32)

    highs = highspy.Highs()
    options = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "mip_abs_gap": _GAP}
    for name, value in options.items():
        highs.setOptionValue(name, value)
    sizes = len(costs), len(sums), matrix.nnz
    form = int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize), 0.0
    columns = np.where(usable, costs, 0) / unit, np.zeros(len(costs)), usable.astype(float)
    highs.passModel(*sizes, *form, *columns, sums, sums, matrix.indptr, matrix.indices, matrix.data, is_integer)
    start = highspy.HighsSolution()
    start.col_value = np.bincount(chosen, minlength=len(costs)).astype(float)
    highs.setSolution(start)

    values = _run(highs, deadline)
    if values is not None:
        taken = np.flatnonzero(values[: firsts[-1]] > 0.5)
        if np.array_equal(np.searchsorted(firsts, taken, "right") - 1, np.arange(move.size)):
            variables["choice"] = taken - firsts[:-1]
        if cost_of_choices(move) >= start_cost:
            variables["choice"] = choices


def _constraints(move: Move) -> tuple[Any, Row]:
    """The matrix, and the columns that are 1 at the move's choices.

    Columns are the candidates, then the entries of the tables. A variable's candidates add up to 1; then,
    for each end and each candidate, the entries that hold it add up to it.
    """
    from scipy import sparse

    variables, ends, terms = move.variables[: move.size], move.ends[: move.end_count], move.terms[: move.term_count]
    firsts, counts = starts_of(variables["count"]), variables["count"][ends["variable"]]
    end_rows, sizes = move.size + starts_of(counts), terms["entries"][ends["term"]]
    owners, offsets = np.repeat(np.arange(len(ends)), sizes), ranges(np.zeros_like(sizes), sizes)
    rows = [
        np.repeat(np.arange(move.size), variables["count"]),
        end_rows[owners] + offsets // ends["stride"][owners] % counts[owners],
        np.arange(move.size, end_rows[-1]),
    ]
    columns = [
        np.arange(firsts[-1]),
        firsts[-1] + terms["at"][ends["term"]][owners] + offsets,
        ranges(firsts[ends["variable"]], counts),
    ]
    signs = np.repeat([1.0, 1.0, -1.0], list(map(len, rows)))
    shape = end_rows[-1], firsts[-1] + move.table_size
    matrix = sparse.csc_array((signs, (np.concatenate(rows), np.concatenate(columns))), shape)
    steps = np.bincount(ends["term"], ends["stride"] * variables["choice"][ends["variable"]], len(terms))
    return matrix, np.concatenate([firsts[:-1] + variables["choice"], firsts[-1] + terms["at"] + steps.astype(int)])


def _run(highs: Any, deadline: float) -> Row | None:
    """The best solution found.

    HiGHS can go seconds without a look at the clock or at its callbacks. So it runs on a thread, which
    Ctrl-C and the deadline leave behind to stop when it next looks.
    """
    found: list[Row | None] = [None]
    abandoned, returned = threading.Event(), threading.Event()

    def keep(event: Any) -> None:
        found[0] = np.array(event.data_out.mip_solution)

    def run() -> None:
        try:
            highs.run()
        finally:
            returned.set()

    highs.cbMipImprovingSolution.subscribe(keep)
    highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(abandoned.is_set()))
    highs.setOptionValue("time_limit", max(deadline - clock(), 0.0))
    try:
        threading.Thread(target=run, name="dyninf-highs").start()
        while not returned.wait(_POLL_SECONDS):
            if clock() > deadline + _GRACE_SECONDS:
                return found[0]
    finally:
        abandoned.set()
    solution = highs.getSolution()
    return np.array(solution.col_value) if solution.value_valid else found[0]
