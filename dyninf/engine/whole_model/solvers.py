"""Edits and solves of the whole model at once: by a minimum cut if it suits, and else by packed sweeps.

While the core is *stale*, its heights, sums and measures of the costs are out of date, and the newest
messages may be in one of these solvers. `WholeModel.refresh` brings it back; everything but an edit of
costs and a solve must call that first.
"""

import math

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
from dyninf.model.potentials import all_have_messages
from dyninf.threads import ThreadPool


class WholeModel:
    """The step that advances whichever whole-model solver was last loaded."""

    def __init__(self, core: Core, pool: ThreadPool) -> None:
        self._core, self._pool, self._gap, self._time_limit = core, pool, -1.0, math.inf
        self._cut: WholeCut | None = None
        self._sweeps: WholeSweeps | None = None
        self._holder: WholeCut | WholeSweeps | None = None  # of the newest messages
        self._corners = np.zeros(4)  # scratch
        self.method = "sweeps"

    def applies(self) -> bool:
        """Return whether the solver has more to do. A callback that reads the messages ends it, by a `refresh`."""
        return bool(self._core.stale) and self._holder is not None and not self._holder.is_spent

    def advance(self, work: int) -> int:
        """Run one slice even if loading used up the time, or a series of tight limits would never advance."""
        assert self._holder is not None
        self._core.stale = EDITED  # in case Ctrl-C cuts the slice short
        done = self._holder.advance(self._gap, self._time_limit)
        self._core.stale = SOLVED
        return done

    def covers(self, count: int, total: int) -> bool:
        """Return whether an edit of `count` out of `total` is best taken as an edit of everything, by `go_stale`."""
        graph = self._core.graph
        is_large = count >= tuning.WHOLE_MODEL_SHARE * total and 2 * count >= graph.node_count
        return is_large and count > 0 and all_have_messages(graph)

    def go_stale(self) -> None:
        if self._core.trail.epoch:
            remember_everything(self._core)
        self._core.stale = EDITED

    def refresh(self) -> None:
        """Bring the core up to date, so that nothing is stale or dirty."""
        core = self._core
        if core.stale:
            known = (core.bound, core.gap) if self._is_unedited() else (-math.inf, math.inf)
            self._take_back_messages()
            rescore_dirty(core)
            raise_bound(core, *known)
        else:
            rescore_dirty(core)

    def drop(self) -> None:
        """Discard the solvers but keep their messages. Call this before a change of structure, a mark or a copy."""
        if self._core.stale:
            self.refresh()
        self.forget()

    def forget(self) -> None:
        self._cut = self._sweeps = self._holder = None

    def load(self, gap: float, time_limit: float) -> bool:
        """Give a stale core's costs to the solver that suits them. Return whether one does."""
        core, graph, self._gap, self._time_limit = self._core, self._core.graph, gap, time_limit
        if self._is_unedited():
            return self._holder is not None
        edited_in_part = core.stale == SOLVED
        if edited_in_part or core.schedule != AUTO or graph.node_count < tuning.SMALLEST_WHOLE_MODEL:
            return False
        may_be_forest = graph.factor_count < graph.node_count  # messages solve one in a pass; a cut can take far longer
        if not may_be_forest and self.load_cut(-math.inf, time_limit):
            return True
        # From a cold start to the last digit, packed sweeps gain too little to add much memory for.
        may_stop_early = gap > 0 or time_limit < math.inf
        is_worth_it = may_stop_early or core.known_nodes > 0 or graph.message_size <= tuning.LARGEST_PACKED_START
        return is_worth_it and self._load_sweeps()

    def may_cut(self) -> bool:
        core, graph = self._core, self._core.graph
        if graph.most_labels != 2 or graph.fewest_labels != 2 or core.schedule != AUTO:
            return False
        return not 0 < core.obstacle <= graph.factor_count or suits(graph, core.obstacle - 1, self._corners)

    def load_cut(self, bound: float, time_limit: float) -> bool:
        """Give the current costs, for which `bound` is known, to the minimum cut. Return whether they suit it."""
        if not self.may_cut():
            return False
        self._cut, self._time_limit = self._cut or WholeCut(self._core, self._pool), time_limit
        if not self._cut.load(bound):
            self._core.obstacle = self._cut.obstacle + 1
            return False
        return self._hand_to(self._cut, "cuts")

    def _load_sweeps(self) -> bool:
        if self._sweeps is None and (model := new_packed_model(self._core.dual)) is not None:
            self._sweeps = WholeSweeps(self._core, model, self._pool)
        if self._holder is not self._sweeps:
            self._take_back_messages()
        is_loaded = self._sweeps is not None and self._sweeps.load(with_messages=self._holder is None)
        return is_loaded and self._hand_to(self._sweeps, "sweeps")

    def _hand_to(self, solver: WholeCut | WholeSweeps | None, method: str) -> bool:
        self.go_stale()  # until its first slice ends
        self._holder, self.method = solver, method
        forget_dirty(self._core)
        return True

    def _take_back_messages(self) -> None:
        if self._holder is not None:
            self._holder.write_messages()
            self._holder = None

    def _is_unedited(self) -> bool:
        core = self._core
        return core.stale == SOLVED and not core.dirty_nodes.count and not core.dirty_factors.count
