"""Edits and solves of the whole model at once: by a minimum cut if it suits, else as a model of sweeps.

While the core is *stale*, its heights, sums and measures of the costs are out of date, and the newest
messages may be in one of these solvers. `WholeModel.refresh` brings it back; everything but an edit of
costs and a solve must call that first.
"""

import math
from typing import Protocol

import numpy as np

from dyninf import tuning
from dyninf.dual.packed_model import new_packed_model
from dyninf.engine.dirty import forget_dirty, rescore_dirty
from dyninf.engine.rounds import AUTO
from dyninf.engine.state.core import EDITED, SOLVED, Core, raise_bound
from dyninf.engine.state.undo import remember_everything
from dyninf.engine.whole_model.cut import WholeCut
from dyninf.engine.whole_model.sweeps import WholeSweeps
from dyninf.flow.dynamic_cut import suits
from dyninf.threads import ThreadPool


class WholeSolver(Protocol):
    is_spent: bool  # more steps would gain too little

    def step(self, gap: float, may_work: bool, hurried: bool) -> None: ...
    def write_messages(self) -> None: ...


class WholeModel:
    def __init__(self, core: Core, pool: ThreadPool) -> None:
        self._core, self._pool = core, pool
        self._cutting: WholeCut | None = None
        self._sweeping: WholeSweeps | None = None
        self._holder: WholeSolver | None = None  # of the newest messages
        self._corners = np.zeros(4)  # scratch

    def covers(self, count: int, total: int) -> bool:
        """Whether an edit of `count` out of `total` is best taken as one of everything, after `go_stale`."""
        graph = self._core.graph
        is_large = count >= tuning.WHOLE_MODEL_SHARE * total and 2 * count >= graph.node_count
        return is_large and count > 0 and not graph.callbacks.members

    def go_stale(self) -> None:
        if self._core.trail.epoch:
            remember_everything(self._core)
        self._core.stale = EDITED

    def refresh(self) -> None:
        """Afterwards nothing is stale or dirty."""
        core = self._core
        if core.stale:
            known = (core.bound, core.gap) if self._is_unedited() else (-math.inf, math.inf)
            self._take_back_messages()
            rescore_dirty(core)
            raise_bound(core, *known)
        else:
            rescore_dirty(core)

    def drop(self) -> None:
        """Before the structure changes, or the engine is marked or copied: the solvers are not lasting state."""
        if self._core.stale:
            self.refresh()
        self.forget()

    def forget(self) -> None:
        self._cutting = self._sweeping = self._holder = None

    def solver(self, may_stop_early: bool) -> WholeSolver | None:
        """The one for a stale core, with the current costs."""
        core, graph = self._core, self._core.graph
        if self._is_unedited():
            return self._holder
        edited_in_part = core.stale == SOLVED
        if edited_in_part or core.schedule != AUTO or graph.node_count < tuning.SMALLEST_WHOLE_MODEL:
            return None
        # From a cold start to the last digit, a model gains too little to add much memory for.
        worth_packing = may_stop_early or core.known_nodes or graph.message_size <= tuning.LARGEST_PACKED_START
        may_be_forest = graph.factor_count < graph.node_count  # messages solve one in a pass; a cut can take far longer
        cutting = None if may_be_forest else self.cutting(-math.inf)
        return cutting or (self._loaded_sweeps() if worth_packing else None)

    def may_cut(self) -> bool:
        core, graph = self._core, self._core.graph
        if graph.most_labels != 2 or graph.fewest_labels != 2 or core.schedule != AUTO:
            return False
        return not 0 < core.obstacle <= graph.factor_count or suits(graph, core.obstacle - 1, self._corners)

    def cutting(self, bound: float) -> WholeSolver | None:
        """The cut with the current costs, if they suit. `bound` is one known for them."""
        if not self.may_cut():
            return None
        self._cutting = self._cutting or WholeCut(self._core, self._pool)
        if not self._cutting.load(bound):
            self._core.obstacle = self._cutting.obstacle + 1
            return None
        return self._hand_to(self._cutting)

    def _loaded_sweeps(self) -> WholeSolver | None:
        if self._sweeping is None and (model := new_packed_model(self._core.dual)) is not None:
            self._sweeping = WholeSweeps(self._core, model, self._pool)
        if self._holder is not self._sweeping:
            self._take_back_messages()
        if self._sweeping is None or not self._sweeping.load(with_messages=self._holder is None):
            return None
        return self._hand_to(self._sweeping)

    def _hand_to(self, solver: WholeSolver) -> WholeSolver:
        self.go_stale()  # until its first step ends
        self._holder = solver
        forget_dirty(self._core)
        return solver

    def _take_back_messages(self) -> None:
        if self._holder is not None:
            self._holder.write_messages()
            self._holder = None

    def _is_unedited(self) -> bool:
        core = self._core
        return core.stale == SOLVED and not core.dirty_nodes.count and not core.dirty_factors.count
