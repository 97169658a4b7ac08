"""The step that proves: branch and bound on a private copy of the costs that can still matter."""

import math
from collections.abc import Iterator

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Ints, Ints32, span
from dyninf.engine.dirty import offer
from dyninf.engine.state.core import SIZE_TOLERANCE, Core, is_proved, raise_bound
from dyninf.exact.branch_and_bound import BranchAndBound
from dyninf.model.graph import NONE
from dyninf.model.sums import difference, value_of
from dyninf.rng import Rng
from dyninf.subproblem import extraction
from dyninf.subproblem.problem import Subproblem

_SLACK = 5e-9  # in s: the search ignores smaller gains
_LARGEST_MESSAGE = 1e5  # in s
_ALLOWED_ERROR = 1e-6  # in s: the most that the rounding of huge costs which are at stake may hide
_SPLITTING_WORK = 1_000_000_000  # the most that is spent on getting below that
_ROUNDING = 2.0**-49  # of a labelling's height above the problem's constant


class ExactSearch:
    """The search changes only the incumbent and the bound. It ignores gains that the relative `gap` allows."""

    method = "search"

    def __init__(self, core: Core, gap: float) -> None:
        self.core, self.work, self._is_over = core, 0, False
        self.slack, self._slices = _SLACK * core.finest_scale, self._search_all(gap)
        self._reading_work = 4 * core.graph.message_size + 40 * core.graph.slot_count
        self.one_pass = core.graph.table_size + self._reading_work

    def applies(self) -> bool:
        return not (self._is_over or is_proved(self.core))

    def advance(self, work: int) -> int:
        before = self.work
        if work:
            next(self._slices, None)
        return self.work - before

    @property
    def goal(self) -> float:
        """The energy that a labelling must beat to matter."""
        return min(self.core.energy, self.core.cutoff + 2 * self.slack)

    def goal_above(self, total: Ints) -> float:
        """Return `goal` minus a running sum, with no digits lost to huge costs that are in both."""
        cutoff = self.core.cutoff + 2 * self.slack - value_of(total) if self.core.cutoff < math.inf else math.inf
        return min(difference(self.core.incumbent.energy, total), cutoff)

    def _search_all(self, gap: float) -> Iterator[None]:
        """Search all labellings, splitting a node's labels where one problem cannot hold them or has too few digits."""
        core = self.core
        if core.energy < math.inf:  # the least that `gap` will allow, wherever the energy ends
            self.slack = max(self.slack, 0.99 * gap * max(1.0, core.bound, -core.energy))
        waiting: list[list[tuple[int, Bytes]]] = [[]]  # each a list of nodes, with the labels that they may take
        most_error = hidden = 0.0  # what rounding may have hidden: at all, and where that is more than a proof allows
        while waiting:
            splits = waiting.pop()
            live, labels = self._live_labels(splits), core.incumbent.labels[: core.graph.node_count]
            source = extraction.measure(core.dual, live, labels, _LARGEST_MESSAGE * core.finest_scale)
            self.work += 100_000 + self._reading_work
            node = source.too_wide
            if node == NONE:
                yield from self._search(source, is_last=not waiting)
                height, rounding = self.goal_above(source.constant), SIZE_TOLERANCE * core.size
                error = min(height, 0) + (max(height, 0) + source.rounded) * _ROUNDING
                if math.inf > error > max(core.tolerance + min(rounding, _ALLOWED_ERROR * core.scale), self.slack):
                    costs_cancel = error > core.tolerance + rounding
                    node = source.roughest if costs_cancel or self.work < _SPLITTING_WORK else NONE
                    hidden = max(hidden, error) if node == NONE else hidden
                most_error = max(most_error, error) if node == NONE and error < math.inf else most_error
            if node != NONE:
                second = self._row_of(live, node).copy()
                first = second * (np.cumsum(second) <= second.sum() // 2)
                waiting += [[*splits, (node, second - first)], [*splits, (node, first)]]
            if waiting:
                yield
        self._is_over = True
        raise_bound(core, self.goal - self.slack - most_error, math.inf)
        if core.energy < math.inf and self.goal_above(core.incumbent.energy) == 0:
            raise_bound(core, -math.inf, self.slack + hidden)
        else:
            raise_bound(core, core.cutoff, math.inf)

    def _row_of(self, live: Bytes, node: int) -> Bytes:
        record = self.core.graph.nodes[node]
        return span(live, record["at"], record["count"])

    def _live_labels(self, splits: list[tuple[int, Bytes]]) -> Bytes:
        core, live = self.core, np.empty(self.core.graph.unary_size, np.uint8)
        gap = math.inf if core.graph.unbounded_count else self.goal_above(core.dual.minima)
        extraction.mark_live(core.dual, gap * (1 + _ROUNDING) + core.tolerance, live)
        for node, allowed in splits:
            self._row_of(live, node)[:] &= allowed
        return live

    def _search(self, source: extraction.Extraction, *, is_last: bool) -> Iterator[None]:
        problem = extraction.start(source)
        while not extraction.add_factors(source, problem, tuning.LONGEST_CALL_WORK):
            yield
        constant = value_of(source.constant)
        if (limit := self.goal_above(source.constant)) <= 0:
            return
        search = BranchAndBound(problem, limit, self.slack, Rng(state=self.core.near.rng.state))
        while True:
            before = search.shared.work
            is_over = search.advance(tuning.LONGEST_CALL_WORK)
            self.work += search.shared.work - before
            self._take(problem, search.news())
            if is_over:
                return
            search.lower_limit(self.goal_above(source.constant))
            if is_last and search.bound() < math.inf:
                height = search.bound() * (1 - _ROUNDING) - self.slack
                raise_bound(self.core, min(constant + height, self.goal - self.slack), math.inf)
            yield

    def _take(self, problem: Subproblem, choices: Ints32 | None) -> None:
        if choices is not None:
            count = self.core.graph.node_count
            offer(self.core, problem.labels[problem.variables["at"][:count] + choices[:count]])
