"""The read-only half of `Engine`: its messages, reparameterized costs and scores."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from dyninf._jit import Floats, Ints, Row
from dyninf.engine.inspection import ChosenForest, Scores, forest_on, write_beliefs, write_label_bounds, write_scores
from dyninf.engine.state.core import Core
from dyninf.engine.whole_model.solvers import WholeModel
from dyninf.model.arrays import ranges
from dyninf.model.sums import value_of
from dyninf.model.view import GraphView, Selection

Method = TypeVar("Method", bound=Callable[..., Any])


def exclusive(method: Method, *, writes: bool = False) -> Method:
    """Make `method` refuse a second thread, since kernels free the GIL and check nothing."""

    @functools.wraps(method)
    def guarded(engine: "EngineState", *arguments: Any, **keywords: Any) -> Any:
        try:  # from before `acquire`, since Ctrl-C can strike as it returns
            if not engine._lock.acquire(False):
                raise RuntimeError("this engine is in use on another thread: give each thread its own engine")
            if writes and engine._solving:
                raise RuntimeError("a callback may read the engine, but not edit or solve it")
            return method(engine, *arguments, **keywords)
        finally:
            try:  # noqa: SIM105  (Ctrl-C could strike inside `suppress`)
                engine._lock.release()
            except RuntimeError:  # the other thread has it
                pass

    return cast(Method, guarded)


def writing(method: Method) -> Method:
    return exclusive(method, writes=True)


class EngineState(GraphView):
    _core: Core
    _whole: WholeModel
    _lock: threading.RLock
    _solving: bool

    energy = exclusive(GraphView.energy)
    factor_costs = exclusive(GraphView.factor_costs)
    table = exclusive(GraphView.table)
    unaries = exclusive(GraphView.unaries)
    weights = exclusive(GraphView.weights)
    scopes = exclusive(GraphView.scopes)

    @exclusive
    def messages(self, factors: Selection = None) -> Floats:
        """One row for each node of each factor, all end to end. A `Compiled` factor has none.

        A belief is the unary minus the node's rows; a reparameterized factor is its table plus its rows.
        """
        self._whole.refresh()
        slots = self._graph.slots[self._slots_of(self._factor_ids(factors).reshape(-1))[1]]
        return self._core.dual.messages[ranges(slots["at"], slots["count"])]

    @exclusive
    def beliefs(self, nodes: Selection = None) -> Row | list[Row]:
        """The reparameterized unaries, shaped like `unaries`, with ``inf`` where a label is ruled out."""
        return self._rows_by(write_beliefs, nodes)

    @exclusive
    def label_bounds(self, nodes: Selection = None) -> Row | list[Row]:
        """For each label of each node, a lower bound on the labellings that use it. Shaped like `unaries`.

        It comes from the messages as they are, so solve first. Clamping the label and solving is tighter.
        """
        return self._rows_by(write_label_bounds, nodes)

    def _rows_by(self, write: Callable[[Core, Ints, Floats], None], nodes: Selection) -> Row | list[Row]:
        self._whole.refresh()
        ids = self._node_ids(nodes)
        rows = np.empty(self._graph.nodes["count"][ids].sum())
        write(self._core, ids.reshape(-1), rows)
        return self._as_rows(rows, ids)

    def reparameterized(self, factor: int) -> Floats:
        """One factor's reparameterized costs, shaped like `table`."""
        table = self.table(factor)
        messages = self.messages(factor)
        rows = np.split(messages, np.cumsum(table.shape, dtype=int))[:-1] if len(messages) else []
        return sum(np.ix_(*rows), table)

    def scores(self) -> Scores:
        """The LPDG or WTA score of each node and factor, on the labels of `label_history`."""
        return self._scores(of_incumbent=False)

    def gaps(self) -> Scores:
        """The LPDG scores of the best labelling. They add up to its energy minus `sum_of_minima`, if that is finite."""
        return self._scores(of_incumbent=True)

    @exclusive
    def _scores(self, *, of_incumbent: bool) -> Scores:
        self._whole.refresh()
        scores = Scores(np.empty(self.n_nodes), np.empty(self._graph.factor_count))
        write_scores(self._core, of_incumbent, *scores)
        self._check_failures()
        return scores

    @exclusive
    def forest(self, nodes: Selection = None) -> ChosenForest:
        """The forest of greatest score on `nodes`, as a round on that region would choose it now. Changes nothing."""
        self._whole.refresh()
        chosen = forest_on(self._core.dual, self._node_ids(nodes).reshape(-1))
        self._check_failures()
        return chosen

    @exclusive
    def label_history(self) -> Ints:
        """An (n, R) array: the label with the lowest belief, the last R times each node was scored."""
        self._whole.refresh()
        dual = self._core.dual
        return dual.history[: self.n_nodes * dual.history_size].astype(np.int64).reshape(-1, dual.history_size)

    @property
    @exclusive
    def sum_of_minima(self) -> float:
        """The lower bound that the messages give now."""
        self._whole.refresh()
        self._check_failures()
        return -math.inf if self._graph.unbounded_count else value_of(self._core.dual.minima)

    def messages_sent(self) -> Ints:
        """How many messages each node has received since the engine was made, in the model's shape."""
        return self._core.dual.sent[: self.n_nodes].reshape(self.shape).copy()
