"""A problem as an integer program over its local polytope, solved by HiGHS."""

import atexit
import contextlib
import math
import os
import pickle
from typing import IO, Any, cast

import numpy as np

from dyninf._jit import Row, clock
from dyninf.model.arrays import ranges, starts_of
from dyninf.programs import start_program
from dyninf.subproblem.problem import Subproblem, cost_of_choices

_START_COST = 2.0**20  # The first choices are scaled to cost this, as HiGHS's tolerances are absolute.
_GAP = 1e-6  # The gap that HiGHS may leave, in those units.
_OPTIONS = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "mip_abs_gap": _GAP}
_GRACE_SECONDS = 0.1


def solve_program(problem: Subproblem, seconds: float = math.inf) -> None:
    """Improve the choices of a problem with finite costs. HiGHS starts from them."""
    deadline, start_cost = clock() + seconds, cost_of_choices(problem)
    if start_cost == 0 or seconds <= 0:  # No cost is negative, so 0 is optimal.
        return
    variables, unit = problem.variables[: problem.size], start_cost / _START_COST
    counts, choices = variables["count"], variables["choice"].copy()
    firsts = starts_of(counts)
    costs = np.concatenate([problem.costs[ranges(variables["at"], counts)], problem.tables[: problem.table_size]])
    usable = costs <= start_cost
    matrix, chosen = _constraints(problem)
    sums = (np.arange(matrix.shape[0]) < problem.size).astype(float)
    is_integer = (np.arange(len(costs)) < firsts[-1]).astype(np.int32)

    columns = np.where(usable, costs, 0) / unit, np.zeros(len(costs)), usable.astype(float)
    arrays = *columns, sums, sums, matrix.indptr, matrix.indices, matrix.data, is_integer
    start = np.bincount(chosen, minlength=len(costs)).astype(float)

    values = _run(((len(costs), len(sums), matrix.nnz), arrays, start), deadline)
    if values is not None:
        taken = np.flatnonzero(values[: firsts[-1]] > 0.5)
        if np.array_equal(np.searchsorted(firsts, taken, "right") - 1, np.arange(problem.size)):
            variables["choice"] = taken - firsts[:-1]
        if cost_of_choices(problem) >= start_cost:
            variables["choice"] = choices


def _constraints(problem: Subproblem) -> tuple[Any, Row]:
    """Return the matrix of constraints, and the columns that are 1 at the present choices.

    Columns are the candidates, then the entries of the tables. A variable's candidates add up to 1; then, for each
    end and each candidate, the entries that hold it add up to it.
    """
    from scipy import sparse

    variables = problem.variables[: problem.size]
    ends, terms = problem.ends[: problem.end_count], problem.terms[: problem.term_count]
    firsts, counts = starts_of(variables["count"]), variables["count"][ends["variable"]]
    end_rows, sizes = problem.size + starts_of(counts), terms["entries"][ends["term"]]
    owners, offsets = np.repeat(np.arange(len(ends)), sizes), ranges(np.zeros_like(sizes), sizes)
    rows = [
        np.repeat(np.arange(problem.size), variables["count"]),
        end_rows[owners] + offsets // ends["stride"][owners] % counts[owners],
        np.arange(problem.size, end_rows[-1]),
    ]
    columns = [
        np.arange(firsts[-1]),
        firsts[-1] + terms["at"][ends["term"]][owners] + offsets,
        ranges(firsts[ends["variable"]], counts),
    ]
    signs = np.repeat([1.0, 1.0, -1.0], list(map(len, rows)))
    shape = end_rows[-1], firsts[-1] + problem.table_size
    matrix = sparse.csc_array((signs, (np.concatenate(rows), np.concatenate(columns))), shape)
    steps = np.bincount(ends["term"], ends["stride"] * variables["choice"][ends["variable"]], len(terms))
    return matrix, np.concatenate([firsts[:-1] + variables["choice"], firsts[-1] + terms["at"] + steps.astype(int)])


def _run(program: tuple[Any, ...], deadline: float) -> Row | None:
    """Return the best solution found. The worker is kept for the next program if it ends this one in time."""
    idle = _idle.setdefault(os.getpid(), [])
    try:
        worker = idle.pop()
    except IndexError:
        worker = _Worker()
    try:
        if not worker.is_alive():
            worker.stop()
            worker = _Worker()
        found = worker.solve(program, deadline)
    except BaseException:
        worker.stop()
        raise
    idle.append(worker)
    return found


class _Worker:
    """A process that runs HiGHS, and ends with its parent.

    HiGHS can go long without a look at the clock or at its callbacks, and only a process can be stopped then.
    A thread left behind holds up the exit or, as a daemon, aborts the interpreter if it returns during the exit.
    """

    def __init__(self) -> None:
        # A session of its own keeps a terminal's Ctrl-C from it, which is for the parent to act on.
        self._process = start_program(__file__, "highs_worker", start_new_session=True)
        self._requests, self._replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        self._is_serving = False

    def solve(self, program: tuple[Any, ...], deadline: float) -> Row | None:
        found, state = None, "running"
        try:
            if not self._is_serving:  # its start counts against the deadline
                self._is_serving = pickle.load(self._replies)
            seconds = max(deadline - clock(), 0.0)
            self._requests.write(pickle.dumps((*program, _OPTIONS | {"time_limit": seconds}, seconds + _GRACE_SECONDS)))
            self._requests.flush()
            while state == "running":
                values, state = pickle.load(self._replies)
                found = found if values is None else values
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.stop()
            raise RuntimeError(f"the process that runs HiGHS failed, with status {self._process.returncode}") from None
        if state == "late":
            self.stop()
        return found

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        with contextlib.suppress(OSError):  # closing tries again to send what is left
            self._requests.close()


_idle: dict[int, list[_Worker]] = {}  # by process id: a fork must not talk to its parent's workers


@atexit.register
def _stop_idle_workers() -> None:
    for worker in _idle.pop(os.getpid(), []):
        worker.stop()
