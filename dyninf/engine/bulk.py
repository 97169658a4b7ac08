"""Edits and solves of the whole model at once: by a minimum cut if it suits, else as a stream of sweeps.

While the core is *stale*, its heights, sums and measures of the costs are out of date, and the newest
messages may be in one of these solvers. `Bulk.refresh` brings it back; everything but an edit of
costs and a solve must call that first.
"""

import math
from typing import Protocol

import numpy as np

from dyninf import tuning
from dyninf.dual.stream import new_stream
from dyninf.engine.core import EDITED, SOLVED, Core, raise_bound
from dyninf.engine.cutting import Cutting
from dyninf.engine.dirty import forget_dirty, rescore_dirty
from dyninf.engine.rounds import AUTO
from dyninf.engine.streaming import Streaming
from dyninf.engine.trail import remember_everything
from dyninf.lanes import Lanes
from dyninf.primal.cut import suits


class WholeSolver(Protocol):
    is_spent: bool  # more steps would gain too little

    def step(self, gap: float, may_work: bool, hurried: bool) -> None: ...
    def write_messages(self) -> None: ...


class Bulk:
    def __init__(self, core: Core, lanes: Lanes) -> None:
        self._core, self._lanes = core, lanes
        self._cutting: Cutting | None = None
        self._streaming: Streaming | None = None
        self._holder: WholeSolver | None = None  # of the newest messages
        self._corners = np.zeros(4)  # scratch

    def __reduce__(self) -> tuple[type, tuple[Core, Lanes]]:
        return Bulk, (self._core, self._lanes)

    def covers(self, count: int, total: int) -> bool:
        """Whether an edit of `count` out of `total` is best taken as one of everything, after `go_stale`."""
        graph = self._core.graph
        is_large = count >= tuning.BULK_SHARE * total and 2 * count >= graph.node_count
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
        self._cutting = self._streaming = self._holder = None

    def solver(self, may_stop_early: bool) -> WholeSolver | None:
        """The one for a stale core, with the current costs."""
        core, graph = self._core, self._core.graph
        if self._is_unedited():
            return self._holder
        edited_in_part = core.stale == SOLVED
        if edited_in_part or core.schedule != AUTO or graph.node_count < tuning.SMALLEST_BULK:
            return None
        # From a cold start to the last digit, a stream gains too little to add much memory for.
        worth_streaming = may_stop_early or core.known_nodes or graph.message_size <= tuning.LARGEST_PASSING_STREAM
        may_be_forest = graph.factor_count < graph.node_count  # messages solve one in a pass; a cut can take far longer
        cutting = None if may_be_forest else self.cutting(-math.inf)
        return cutting or (self._loaded_stream() if worth_streaming else None)

    def may_cut(self) -> bool:
        core, graph = self._core, self._core.graph
        if graph.most_labels != 2 or graph.fewest_labels != 2 or core.schedule != AUTO:
            return False
        return not 0 < core.obstacle <= graph.factor_count or suits(graph, core.obstacle - 1, self._corners)

    def cutting(self, bound: float) -> WholeSolver | None:
        """The cut with the current costs, if they suit. `bound` is one known for them."""
        if not self.may_cut():
            return None
        self._cutting = self._cutting or Cutting(self._core, self._lanes)
        if not self._cutting.load(bound):
            self._core.obstacle = self._cutting.obstacle + 1
            return None
        return self._hand_to(self._cutting)

    def _loaded_stream(self) -> WholeSolver | None:
        if self._streaming is None and (stream := new_stream(self._core.dual)) is not None:
            self._streaming = Streaming(self._core, stream, self._lanes)
        if self._holder is not self._streaming:
            self._take_back_messages()
        if self._streaming is None or not self._streaming.load(with_messages=self._holder is None):
            return None
        return self._hand_to(self._streaming)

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
