"""`Engine`: a model that stays solved while its costs change."""

import contextlib
import math
import os
import threading
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Ints, clock
from dyninf.api.progress import live_progress
from dyninf.api.state import EngineState, exclusive, writing
from dyninf.dual.messages import LONGEST_HISTORY
from dyninf.engine import structure
from dyninf.engine.dirty import mark_factors, mark_nodes, offer
from dyninf.engine.fusion import Workshops
from dyninf.engine.plan import Plan
from dyninf.engine.result import LabelLog, Result
from dyninf.engine.scheduler import Callback, Scheduler
from dyninf.engine.state import snapshot, undo
from dyninf.engine.state.core import SCHEDULES, Core, new_core
from dyninf.engine.state.undo import Mark
from dyninf.engine.whole_model.solvers import WholeModel
from dyninf.engine.workers import Fusion, Rounds
from dyninf.fields import Room, copy_of
from dyninf.io import FormatError
from dyninf.io.container import read_container, write_container
from dyninf.io.existing import Holding, refuse_replacing
from dyninf.model import Model, Potential, checks, storage
from dyninf.model.definition import Contents
from dyninf.model.limits import MAX_LABELS, MAX_NODES
from dyninf.model.model import model_of
from dyninf.model.view import GraphView, Selection
from dyninf.threads import ThreadPool, default_threads

_DEFAULT_HISTORY = {"lpdg": 1, "wta": 4}
_OWN_ATTRIBUTES = {"_core", "_graph", "_grid_shape", "_edge_count", "_pool", "_workshops", "_log", "_whole"}
_OWN_ATTRIBUTES |= {"_lock", "_solving", "_branches"}


class Engine(EngineState):
    """Finds the lowest-cost labelling of a model, with a lower bound, and keeps both current through edits.

    The engine works on its own copy of `model`. A refused edit raises ValueError and changes nothing.

    schedule: "auto" picks between forests and sweeps. "forests" (the published method), "static"
        (trees in a fixed rotation), "stars", "mplp" and "trws" are there to compare with.
    score, history: forests are chosen by "lpdg", or by "wta" over each node's last `history` labels.
    fusion: whether to refine the labelling by fusion moves where a gap remains. By default only "auto" does.
    seed: fixes every random choice.
    threads: the most threads that a solve may use.
    """

    def __init__(
        self,
        model: Model,
        *,
        schedule: str = "auto",
        score: str = "lpdg",
        history: int | None = None,
        fusion: bool | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a dyninf.Model, not {type(model).__name__}")
        checks.check_choice("schedule", schedule, SCHEDULES)
        checks.check_choice("score", score, _DEFAULT_HISTORY)
        history = _DEFAULT_HISTORY[score] if history is None else history
        history = checks.as_whole_number("history", history, 1, LONGEST_HISTORY)
        if score == "lpdg" and history != 1:
            raise ValueError(f"history is {history}, but LPDG scores one label a node: pass score='wta'")
        checks.check_choice("fusion", fusion, (True, False, None))
        seed = checks.as_whole_number("seed", seed, 0)
        threads = default_threads() if threads is None else checks.as_whole_number("threads", threads, 1, 1024)

        fusing = schedule == "auto" if fusion is None else fusion
        core = new_core(storage.copy_graph(model._graph), SCHEDULES.index(schedule), history, fusing, seed)
        self._start(core, threads)
        self._grid_shape, self._edge_count = model._grid_shape, model._edge_count

    def _start(self, core: Core, threads: int, published: ArrayLike = ()) -> None:
        self._core, self._graph = core, core.graph
        self._pool, self._workshops, self._log = ThreadPool(threads), Workshops(), LabelLog(published)
        self._whole = WholeModel(core, self._pool)
        self._lock, self._solving = threading.RLock(), False
        self._branches: list[Mark] = []

    @writing
    def solve(
        self,
        *,
        time_limit: float | None = None,
        gap: float | None = None,
        cutoff: float | None = None,
        start: ArrayLike | None = None,
        improve: bool = False,
        exact: bool = False,
        callback: Callback | None = None,
        progress: bool = False,
    ) -> Result:
        """Settle everything that the edits since the last solve disturbed.

        time_limit: seconds. Work that is cut short stays queued for the next solve.
        gap: stop once ``(energy - bound) / max(1, |energy|)`` is this small. Until it is, sleeping
            regions are woken for as long as that gains.
        cutoff: stop once the bound reaches this, which proves that no labelling costs less.
        start: a labelling to start from. The result is never worse.
        improve: if a gap remains, spend the time left on the labelling; with no limit, for as long as that gains.
        exact: search until the labelling is proved optimal, or the model infeasible. This can take exponential time.
        callback: called now and then with a `Progress`; a true return stops the solve.
        progress: show energy and bound on stderr, if it is a terminal.
        """
        started = clock()
        time_limit = math.inf if time_limit is None else checks.as_option("time_limit", time_limit)
        wanted_gap = -1.0 if gap is None else checks.as_option("gap", gap)
        labels = None if start is None else self._labelling("start", start)
        checks.check_callable("callback", callback)

        core = self._core
        core.cutoff = math.inf if cutoff is None else checks.as_number("cutoff", cutoff)
        if labels is not None:
            self._whole.refresh()
            offer(core, labels)
        scheduler = Scheduler(core, started, time_limit, wanted_gap, callback)
        fusion, rounds = Fusion(core, self._pool, self._workshops), Rounds(core, self._pool, wanted_gap)
        plan = Plan(scheduler, self._whole, fusion, rounds)
        try:
            self._solving = True
            if progress:
                with live_progress(callback) as scheduler.callback:
                    status = plan.solve(improve, exact)
            else:  # even an empty `with` would slow the smallest solves
                status = plan.solve(improve, exact)
        finally:
            self._solving = False
        _, messages, energy, bound = scheduler.trace[-1]
        published = self._log.publish(core.incumbent, self.n_nodes)
        course = scheduler.trace, scheduler.work_by_method()
        return Result(status, energy, bound, messages, clock() - started, self.shape, *published, *course)

    @writing
    def set_unaries(self, nodes: Selection, costs: Any) -> None:
        """Replace the costs of `nodes`: one row each, one row for all, or a scalar. Constraints stay."""
        self._write_unaries(nodes, "costs", costs, adding=False)

    @writing
    def add_to_unaries(self, nodes: Selection, delta: Any) -> None:
        """Add to the costs of `nodes`. A node listed twice gets both rows."""
        self._write_unaries(nodes, "delta", delta, adding=True)

    @writing
    def set_weights(self, factors: Selection, weights: ArrayLike) -> None:
        """Give `factors` new weights: one each, or a scalar. Weight 0 switches a factor off."""
        ids = self._factor_ids(factors)
        if factors is None:
            checks.refuse_shuffled("weights", weights)
        flat_weights = self._new_weights(ids, weights)
        if self._whole.covers(ids.size, self.n_factors):
            self._whole.go_stale()
            storage.overwrite_weights(self._graph, ids.reshape(-1), flat_weights)
        else:
            mark_factors(self._core, ids.reshape(-1))
            storage.write_weights(self._graph, ids.reshape(-1), flat_weights)

    @writing
    def set_potential(self, factors: Selection, potential: Potential) -> None:
        """Give `factors` another potential. Their scopes and weights stay."""
        ids = self._factor_ids(factors).reshape(-1)
        packed = self._repack(ids, potential)
        is_all = len(ids) == self.n_factors and (factors is None or np.array_equal(ids, self.factors))
        if is_all and not undo.is_recording(self._core) and self._whole.covers(len(ids), len(ids)):
            self._whole.go_stale()
            storage.replace_potentials(self._graph, ids, packed)
        else:
            self._whole.drop()
            mark_factors(self._core, ids)
            storage.write_potentials(self._graph, ids, packed)
            structure.reclaim(self._core)

    @writing
    def clamp(self, nodes: Selection, labels: ArrayLike) -> None:
        """Allow each of `nodes` only one label. A new clamp replaces the old."""
        self._constrain(storage.CLAMP, *self._nodes_and_labels(nodes, labels))

    @writing
    def forbid(self, nodes: Selection, labels: ArrayLike) -> None:
        """Rule out one label of each of `nodes`, or those of a boolean mask that is shaped like `unaries`.

        Forbidden labels add up.
        """
        self._constrain(storage.FORBID, *self._nodes_and_labels(nodes, labels, masking=True))

    @writing
    def release(self, nodes: Selection) -> None:
        """Lift the clamps and the forbidden labels of `nodes`."""
        ids = self._node_ids(nodes).reshape(-1)
        self._constrain(storage.RELEASE, ids, ids)

    @writing
    def add_nodes(self, unaries: Any) -> Ints:
        """Add a node for each row of costs; returns their ids. A grid's labels then come back flat."""
        costs, counts = checks.as_cost_rows("unaries", unaries)
        self._check_new_nodes("unaries", counts)
        self._whole.drop()
        structure.add_nodes(self._core, costs, counts)
        return np.arange(self.n_nodes - len(counts), self.n_nodes)

    @writing
    def add_factors(self, scopes: ArrayLike, potential: Potential, weights: ArrayLike = 1.0) -> Ints:
        """As `Model.add_factors`. The ids of removed factors are used again first."""
        batch = self._batch(scopes, potential, weights)
        self._whole.drop()
        ids = structure.add_factors(self._core, batch)
        structure.reclaim(self._core)
        return ids

    @writing
    def remove_factors(self, factors: Selection) -> None:
        """Remove `factors`. All others keep their ids."""
        ids = self._factor_ids(factors).reshape(-1)
        self._whole.drop()
        structure.remove_factors(self._core, ids)

    @exclusive
    def to_model(self) -> Model:
        """A model with the current costs and constraints, and the same ids."""
        self._unshare_tables(model := model_of(self))
        return model

    @writing
    def checkpoint(self) -> Mark:
        """A mark to roll back to. The engine records what it overwrites for as long as the mark is kept."""
        self._whole.drop()
        return undo.checkpoint(self._core)

    @writing
    def rollback(self, mark: Mark) -> None:
        """Undo every edit and solve since `mark`, exactly. It stays valid; newer marks do not."""
        if not isinstance(mark, Mark):
            raise TypeError(f"mark must come from checkpoint(), not be {mark!r:.60}")
        depth, branch = undo.depth_of(self._core, mark), self._branches[-1] if self._branches else mark
        if branch is not mark and depth < undo.depth_of(self._core, branch):
            raise ValueError("this mark is older than an open branch: leave the branch first")
        self._whole.forget()
        try:
            undo.rollback(self._core, depth)
        finally:
            self._log.shrink(self.n_nodes)

    @contextlib.contextmanager
    def branch(self) -> Iterator[Self]:
        """A block whose edits and solves are undone on the way out, also by an exception. Blocks nest."""
        mark = self.checkpoint()
        try:
            self._branches.append(mark)
            yield self
        finally:
            try:
                self._leave_branch(mark)
            except KeyboardInterrupt:  # the caller has no mark to try again with
                self._leave_branch(mark)
                raise

    def _leave_branch(self, mark: Mark) -> None:
        if mark in reversed(self._branches):  # an outer block may have ended first, around a generator
            while self._branches[-1] is not mark:
                self._branches.pop()
            try:
                self.rollback(mark)
            except Exception:
                self._branches.pop()
                raise
            self._branches.pop()

    @exclusive
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot to exactly `path`. The old file stays whole until the new one is. Marks are not saved."""
        refuse_replacing(path, unless=Holding.SNAPSHOT)
        if "callbacks" in (contents := self._contents()):
            raise ValueError("an engine with a Compiled potential cannot be saved: a snapshot holds no code")
        write_container(path, contents)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The engine that `save` wrote. It goes on as that one would. A damaged or newer file raises FormatError."""
        stored, engine = read_container(path), cls.__new__(cls)
        try:
            engine._restore(*stored)
        except ValueError as error:
            raise FormatError(os.fspath(path), None, f"the snapshot is damaged: {error}") from None
        return engine

    def _contents(self) -> dict[str, Any]:
        self._gather_state()
        shape, published = np.array(self._grid_shape, np.int64), self._log.published()
        own = {"threads": self._pool.count, "shape": shape, "edges": self._edge_count, "published": published}
        return snapshot.contents_of(self._core) | own

    def _restore(self, version: int, values: dict[str, Any]) -> None:
        contents = Contents(values)
        published = contents.integers("published", None, 0, MAX_LABELS)
        self._start(snapshot.core_from(contents, version, published), contents.number("threads", 1, 1024), published)
        self._grid_shape = tuple(contents.integers("shape", None, 0, MAX_NODES)[:3].tolist())
        self._edge_count = contents.number("edges", 0, self._graph.factor_count)

    def _gather_state(self) -> None:
        """Bring all lasting state into the core."""
        if not self._solving:
            self._whole.drop()
        self._whole.refresh()

    def copy(self) -> "Engine":
        """An independent engine in the same state, with no marks or open branches."""
        return self.__deepcopy__({})

    __copy__ = copy

    @exclusive
    def _copy(self) -> Self:
        self._gather_state()
        copy = object.__new__(type(self))
        copy._start(copy_of(self._core, Room.of(self._graph)), self._pool.count, self._log.published())
        copy._grid_shape, copy._edge_count = self._grid_shape, self._edge_count
        self._unshare_tables(copy)
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> "Engine":
        copy = memo[id(self)] = self._copy()
        vars(copy).update(deepcopy(self._users_attributes(), memo))
        return copy

    @exclusive
    def __getstate__(self) -> tuple[int, dict[str, Any], dict[str, Any]]:
        """Return a snapshot's contents, which later versions can read."""
        return snapshot.VERSION, self._contents(), self._users_attributes()

    def __setstate__(self, state: tuple[int, dict[str, Any], dict[str, Any]]) -> None:
        self._restore(*state[:2])
        vars(self).update(state[2])

    def _users_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}

    def _unshare_tables(self, copy: GraphView) -> None:
        if self._core.trail.epoch:  # a rollback frees tables for overwriting
            copy._graph.tables = copy._graph.tables.copy()

    def _write_unaries(self, nodes: Selection, name: str, costs: Any, *, adding: bool) -> None:
        ids = self._node_ids(nodes)
        if nodes is None:
            checks.refuse_shuffled(name, costs)
        rows = self._cost_rows(name, costs, ids)
        if adding:
            self._check_sums(name, ids.reshape(-1), rows)
        if not self._whole.covers(ids.size, self.n_nodes):
            mark_nodes(self._core, ids.reshape(-1))
            storage.write_unaries(self._graph, ids.reshape(-1), rows, adding, True)
            return
        self._whole.go_stale()
        if nodes is None and not adding:
            storage.overwrite_unaries(self._graph, rows)
        else:
            storage.write_unaries(self._graph, ids.reshape(-1), rows, adding, False)

    def _constrain(self, action: int, nodes: Ints, labels: Ints) -> None:
        mark_nodes(self._core, nodes)
        storage.constrain(self._graph, action, nodes, labels)
