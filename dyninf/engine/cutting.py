"""Solving a two-label submodular model by its minimum cut."""

import math

from dyninf import tuning
from dyninf.engine.core import SIZE_TOLERANCE, Core
from dyninf.engine.dirty import take_labelling
from dyninf.primal.cut import load_costs, new_cut, read_cut, write_messages
from dyninf.primal.maxflow import push_flow


class Cutting:
    def __init__(self, core: Core) -> None:
        self._core, self._cut = core, new_cut(core.dual)
        self.is_spent = False

    @property
    def obstacle(self) -> int:
        return self._cut.obstacle

    def load(self, bound: float) -> bool:
        """`bound` is one known for these costs; if it is finite, so is the core's energy current."""
        self._is_warm = bool(self._cut.is_built)
        self._energy, self._bound = self._core.energy if bound > -math.inf else math.inf, bound
        self.is_spent = False
        return load_costs(self._cut)

    def step(self, gap: float, may_work: bool) -> None:
        core, cut = self._core, self._cut
        is_maximal = push_flow(cut.network, tuning.CUT_STEP_WORK if may_work else 0)
        energy, size, left = read_cut(cut)
        if energy < self._energy:
            take_labelling(core, cut.labels)
            self._energy = energy
        self._bound = min(max(self._bound, energy - left), self._energy)
        core.energy, core.bound, core.tolerance = self._energy, self._bound, SIZE_TOLERANCE * size
        self.is_spent = is_maximal
        if is_maximal and left > core.tolerance and self._is_warm:  # rounding has built up in the residuals
            cut.is_built = self._is_warm = self.is_spent = False
            load_costs(cut)

    def write_messages(self) -> None:
        write_messages(self._cut)
