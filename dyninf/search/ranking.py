"""Labellings in order of energy, by Lawler's partition.

What is left of a subproblem once its best labelling is taken splits into one part for each node: the
labellings that first differ from it there. A part is solved only when its bound is the lowest of all.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from sortedcontainers import SortedList

from dyninf._jit import Floats, Ints
from dyninf.api import Engine
from dyninf.engine.result import Result
from dyninf.engine.scheduler import Callback
from dyninf.model import Model, checks
from dyninf.search.effort import CLOSED, Effort, Results
from dyninf.search.space import Space, TreeNode
from dyninf.search.tree import prove

_SLACK = 1e-9  # relative: a bound's rounding must not cut off a labelling that is just at the margin


def best(
    model: Model | Engine, m: int, *, time_limit: float | None = None, callback: Callback | None = None
) -> Results:
    """Up to `m` distinct feasible labellings, lazily, in order of energy.

    Each result's `bound` and `status` speak of the labellings not yielded before it, and `changed` compares
    it with the one before. An engine stands for its costs at this call, and is not changed.

    time_limit, callback: as for `astar`; the time between items is not counted. If they cut the search short, it
        yields the best candidate that it has, with that status, and returns the status.
    """
    return _Ranking(model, Effort(time_limit, callback), m=checks.as_whole_number("m", m, 0)).results()


def within(
    model: Model | Engine, margin: float, *, time_limit: float | None = None, callback: Callback | None = None
) -> Results:
    """As `best`, for all feasible labellings whose energy is at most the optimum plus `margin`."""
    return _Ranking(model, Effort(time_limit, callback), margin=checks.as_option("margin", margin)).results()


class _Solved(NamedTuple):
    energy: float
    age: int
    bound: float
    result: Result
    subproblem: TreeNode


class _Partition(NamedTuple):
    """The unsolved parts of `parent`. Part i keeps the labels at `places[:i]`, and loses that at `places[i]`."""

    bound: float  # of the next part
    age: int
    parent: TreeNode
    places: Ints
    bounds: Floats  # ascending
    next: int


class _Ranking:
    def __init__(self, model: Model | Engine, effort: Effort, m: float = math.inf, margin: float = math.inf) -> None:
        self._space, self._effort = Space(effort.own_engine(model)), effort
        self._wanted, self._margin = m, margin
        self._ages = itertools.count(0, -1)
        self._solved, self._unsolved = SortedList(), SortedList()
        self._highest = math.inf  # energy wanted
        self._cut_short = math.inf  # the bound of a part whose solve was stopped

    def results(self) -> Results:
        effort, previous = self._effort, None
        effort.resume()
        if self._wanted:
            effort.solve(self._space.engine, lambda progress: progress[2:])  # a proof can leave the messages unsettled
            self._solve(self._space.root, -math.inf)
        while self._wanted:
            while not self._is_next_known() and not effort.stopped:
                self._solve_next_part()
            unproved = None if self._is_next_known() else effort.stopped
            if not self._solved:
                return unproved
            energy, _, bound, found, subproblem = self._solved.pop(0)
            labels = found.labels.flatten()
            changed = None if previous is None else np.flatnonzero(labels != previous)
            previous, self._wanted = labels, self._wanted - 1
            self._highest = min(self._highest, energy + self._margin)
            yield effort.report(found, unproved or "optimal", min(bound, self._unsolved_bound()), changed)
            effort.resume()
            if not self._wanted:
                return unproved
            if effort.stopped:
                return effort.stopped
            self._partition(subproblem, energy, labels)
        return None

    def _is_next_known(self) -> bool:
        return self._unsolved_bound() >= min(self._lowest_energy(), self._cutoff())

    def _partition(self, subproblem: TreeNode, energy: float, labels: Ints) -> None:
        """Queue what is left of `subproblem` without `labels`, its best."""
        space = self._space
        space.go_to(subproblem)
        self._effort.solve(space.engine, lambda _: (self._lowest_energy(), energy))  # for bounds and warm parts
        places = space.starts[:-1] + labels
        bounds = space.label_bounds()
        bounds[places] = math.inf
        leaving = np.maximum(space.by_node(np.minimum, bounds), energy)
        nodes = np.flatnonzero(leaving < self._cutoff())
        nodes = nodes[leaving[nodes].argsort(kind="stable")]
        self._queue(subproblem, places[nodes], leaving[nodes], 0)

    def _queue(self, parent: TreeNode, places: Ints, bounds: Floats, part: int) -> None:
        if part < len(bounds):
            self._unsolved.add(_Partition(float(bounds[part]), next(self._ages), parent, places, bounds, part))

    def _solve_next_part(self) -> None:
        bound, _, parent, places, bounds, part = self._unsolved.pop(0)
        self._queue(parent, places, bounds, part + 1)
        self._solve(TreeNode(parent, places[part : part + 1], places[:part]), bound)

    def _solve(self, subproblem: TreeNode, bound: float) -> None:
        self._space.go_to(subproblem)
        elsewhere = self._lowest_energy(), self._unsolved_bound()
        found, status, bound = prove(self._space.engine, self._effort, bound, self._cutoff(), elsewhere)
        if status not in CLOSED:
            self._cut_short = bound
        if status != "cutoff" and found.energy < math.inf and found.energy <= self._highest:
            self._solved.add(_Solved(found.energy, next(self._ages), bound, found, subproblem))

    def _cutoff(self) -> float:
        """No labelling with this energy or more is needed."""
        cutoff = self._highest + _SLACK * (1 + abs(self._highest))
        if 0 < self._wanted <= len(self._solved):
            return min(cutoff, float(self._solved[int(self._wanted) - 1].energy))
        return cutoff

    def _lowest_energy(self) -> float:
        return float(self._solved[0].energy) if self._solved else math.inf

    def _unsolved_bound(self) -> float:
        return min(self._cut_short, float(self._unsolved[0].bound) if self._unsolved else math.inf)
