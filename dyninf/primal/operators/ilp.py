"""Optimal fusion: each component that persistency leaves open is solved by elimination, or else by HiGHS."""

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, clock, entry
from dyninf.primal.operators.lazy_flipper import Flipper, flip
from dyninf.rng import Rng, new_rng
from dyninf.subproblem.components import Components, copy_component, paste_choices, split
from dyninf.subproblem.elimination import eliminate
from dyninf.subproblem.integer_program import solve_program
from dyninf.subproblem.ordering import MOST_VARIABLES, Elimination, fit_elimination
from dyninf.subproblem.problem import Subproblem, reserve_problem


class ComponentSolver:
    """Solves a move one component at a time, and keeps its buffers from one move to the next."""

    def __init__(self, move: Subproblem, flipper: Flipper) -> None:
        self._move, self._components = move, Components(component=Subproblem())
        self._elimination, self._rng, self._flipper = Elimination(), new_rng(0), flipper

    def solve(self, is_open: Bytes, deadline: float) -> None:
        """Improve the choices marked in `is_open` (variables,). Given time, they become optimal under the others."""
        move, components = self._move, self._components
        split(components, move, is_open)
        reserve_problem(components.component, move.size, move.label_count, move.end_count, move.table_size)
        largest = max(tuning.COMPONENT_LARGEST_TABLE, int(move.variables["count"][: move.size].max(initial=0)))
        fit_elimination(
            self._elimination, min(move.size, MOST_VARIABLES), move.end_count, largest, tuning.LARGEST_TABLE
        )
        is_solved, done = np.zeros(components.count, np.uint8), 0
        while done < components.count and clock() < deadline:
            done = _eliminate_components(components, move, self._elimination, self._rng, is_solved, done)
        sizes, hard = np.diff(components.starts[: components.count + 1]), np.flatnonzero(is_solved == 0)
        for position, index in enumerate(hard[sizes[hard].argsort(kind="stable")]):
            # The small ones go first, so that the time that they leave goes to the large ones.
            seconds = (deadline - clock()) / (len(hard) - position)
            if seconds <= 0:
                break
            copy_component(components, move, index)
            stop = clock() + seconds
            # Flip first, because HiGHS often returns its start when time is short.
            flip(self._flipper, components.component, 2, stop)
            solve_program(components.component, stop - clock())
            paste_choices(components, move, index)


@entry
def _eliminate_components(
    components: Components, move: Subproblem, elimination: Elimination, rng: Rng, is_solved: Bytes, first: int
) -> int:
    """Improve components from `first` on, mark the optimal in `is_solved` (components,), and return the next."""
    stop = elimination.work + tuning.LONGEST_CALL_WORK
    for index in range(first, components.count):
        if elimination.work > stop:
            return index
        if components.starts[index + 1] - components.starts[index] <= MOST_VARIABLES:
            copy_component(components, move, index)
            is_solved[index] = eliminate(elimination, components.component, rng, tuning.COMPONENT_LARGEST_TABLE)
            paste_choices(components, move, index)
    return components.count
