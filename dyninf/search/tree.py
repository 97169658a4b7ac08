"""A* and depth-first branch and bound: one search, with and without room for a frontier."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sortedcontainers import SortedList

from dyninf import tuning
from dyninf.api import Engine
from dyninf.engine.result import Progress, Result, Status
from dyninf.engine.scheduler import Callback
from dyninf.model import Model, checks
from dyninf.search.branching import Branching, LargestGap, split
from dyninf.search.effort import CLOSED, Effort, SearchResult
from dyninf.search.space import Space, TreeNode

_ROUNDING = 4e-15  # relative: a bound this near the incumbent closes a subproblem, well within "optimal"


def astar(
    model: Model | Engine,
    *,
    branching: Branching | None = None,
    time_limit: float | None = None,
    max_frontier: int = 100_000,
    callback: Callback | None = None,
) -> SearchResult:
    """Find and prove the optimum, always expanding the subproblem with the lowest bound.

    If it is cut short, the result has the best labelling found and a bound on all labellings.
    An engine stands for its current costs, and is not changed.

    branching: called with a subproblem's engine and its undecided nodes. It returns one of them, or that and
        the labels of the first child. By default `LargestGap`, and the half of the labels with the lowest bounds.
    max_frontier: with this many subproblems waiting, those taken are searched depth first.
    callback: called often with the `Progress` of the whole search; a true return stops it.
    """
    max_frontier = checks.as_whole_number("max_frontier", max_frontier, 0)
    checks.check_callable("branching", branching)
    effort = Effort(time_limit, callback)
    tree = Tree(effort.own_engine(model), effort, branching, max_frontier)
    return effort.report(*tree.search())


def branch_and_bound(
    model: Model | Engine,
    *,
    branching: Branching | None = None,
    time_limit: float | None = None,
    callback: Callback | None = None,
) -> SearchResult:
    """As `astar`, but depth first: little memory and cheap steps, and a bound that rises late."""
    return astar(model, branching=branching, time_limit=time_limit, max_frontier=0, callback=callback)


def _overall(bound: float, other_energy: float, other_bound: float) -> Callable[[Progress], tuple[float, float]]:
    """Return the function from the progress of a subproblem, known to reach `bound`, to that of the whole search."""

    def overall(progress: Progress) -> tuple[float, float]:
        energy = min(other_energy, progress.energy)
        return energy, min(other_bound, max(bound, progress.bound), energy)

    return overall


def prove(
    engine: Engine,
    effort: Effort,
    bound: float,
    cutoff: float = math.inf,
    elsewhere: tuple[float, float] = (math.inf, math.inf),
) -> tuple[Result, Status, float]:
    """Solve exactly, and return the best labelling, the status and the bound, which is at least `bound`.

    `elsewhere` is the lowest energy and the lowest bound in the rest of the search, for its callback.
    """
    result = effort.solve(engine, _overall(bound, *elsewhere), exact=True, cutoff=cutoff)
    status, reached = result.status, result.bound
    if status not in CLOSED and not effort.stopped:  # `Compiled` factors can leave the engine without a proof
        with engine.branch():
            result, status, reached = Tree(engine, effort, None, 0, elsewhere).search()
    return result, status if status in CLOSED else effort.stopped or status, min(max(bound, reached), result.energy)


class _Waiting(NamedTuple):
    bound: float
    age: int  # falls, so that ties go to the newest, which is near the engine
    subproblem: TreeNode


class Tree:
    """One search, which leaves `engine` in some subproblem. `elsewhere` is as for `prove`."""

    def __init__(
        self,
        engine: Engine,
        effort: Effort,
        branching: Branching | None,
        max_frontier: int,
        elsewhere: tuple[float, float] = (math.inf, math.inf),
    ) -> None:
        self._elsewhere = elsewhere
        self._space, self._effort, self._max_frontier = Space(engine), effort, max_frontier
        self._branching = LargestGap(engine) if branching is None else branching
        self._ages = itertools.count(0, -1)
        self._frontier = SortedList()
        self._stack: list[tuple[_Waiting, float]] = []  # each with the lowest bound from there down
        self._closed_bound = math.inf  # the lowest of all that was closed or pruned
        self._incumbent: Result | None = None
        self._energy = self._cutoff = math.inf

    def search(self) -> tuple[Result, Status, float]:
        """Search, and return the best labelling found, the status and the bound."""
        self._expand(self._space.root, -math.inf)
        while (self._stack or self._frontier) and not self._effort.stopped:
            bound, _, subproblem = self._stack.pop()[0] if self._stack else self._frontier.pop(0)
            if not self._closes(bound):
                self._expand(subproblem, bound)
        assert self._incumbent is not None
        proof: Status = "optimal" if self._energy < math.inf else "infeasible"
        status = self._effort.stopped if self._waiting_bound() < self._cutoff else None
        return self._incumbent, status or proof, min(self._waiting_bound(), self._closed_bound, self._energy)

    def _expand(self, subproblem: TreeNode, bound: float) -> None:
        space = self._space
        space.go_to(subproblem)
        result = self._solve(bound)
        bound = max(bound, result.bound)
        if result.status in CLOSED:
            self._closed_bound = min(self._closed_bound, bound)
            return
        if self._effort.stopped:
            self._wait(subproblem, bound)
            return

        bounds = np.maximum(space.label_bounds(), bound)
        pruned = np.flatnonzero((bounds >= self._cutoff) & (bounds < math.inf))
        self._closes(float(bounds[pruned].min(initial=math.inf)))
        bounds[pruned] = math.inf
        counts = space.by_node(np.add, (bounds < math.inf).astype(np.int64))
        if not counts.all():
            return
        if len(pruned):
            subproblem = TreeNode(subproblem, pruned)
            space.go_to(subproblem)
        undecided = np.flatnonzero(counts > 1)
        if not len(undecided):  # a `Compiled` factor's bound can stay below the one labelling left
            self._solve(bound, np.flatnonzero(bounds < math.inf) - space.starts[:-1])
            return
        first, second = split(space, self._branching, undecided, bounds)
        depth_first = bool(self._stack) or len(self._frontier) + 2 > self._max_frontier
        for kept, dropped in ((second, first), (first, second)):
            self._wait(TreeNode(subproblem, dropped), float(bounds[kept].min()), depth_first)

    def _solve(self, bound: float, start: np.ndarray | None = None) -> Result:
        other_bound = min(self._waiting_bound(), self._closed_bound, self._elsewhere[1])
        overall = _overall(bound, min(self._energy, self._elsewhere[0]), other_bound)
        reached: list[float] = []

        def too_slow(progress: Progress) -> bool:
            """A bound that is not heading for the cutoff gains more from a split. The root is always settled."""
            reached.append(progress.bound)
            if self._incumbent is None or len(reached) <= tuning.SEARCH_PATIENCE:
                return False
            gap = min(self._cutoff, progress.energy) - progress.bound
            return gap < math.inf and progress.bound - reached[-1 - tuning.SEARCH_PATIENCE] < tuning.SEARCH_GAIN * gap

        result = self._effort.solve(self._space.engine, overall, too_slow, cutoff=self._cutoff, start=start)
        if self._incumbent is None or result.energy < self._energy:
            self._incumbent, self._energy = result, result.energy
            if result.energy < math.inf:
                self._cutoff = result.energy - _ROUNDING * abs(result.energy)
        return result

    def _closes(self, bound: float) -> bool:
        if bound >= self._cutoff:
            self._closed_bound = min(self._closed_bound, bound)
        return bound >= self._cutoff

    def _wait(self, subproblem: TreeNode, bound: float, depth_first: bool = True) -> None:
        waiting = _Waiting(bound, next(self._ages), subproblem)
        if depth_first:
            self._stack.append((waiting, min(bound, self._stack[-1][1] if self._stack else math.inf)))
        else:
            self._frontier.add(waiting)

    def _waiting_bound(self) -> float:
        stacked = self._stack[-1][1] if self._stack else math.inf
        return min(stacked, self._frontier[0].bound if self._frontier else math.inf)
