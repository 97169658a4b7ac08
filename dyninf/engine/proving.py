"""`exact=True`: the engine and the search take turns until the gap is closed."""

import math
from collections.abc import Iterator

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Ints, Ints32, span
from dyninf.engine.dirty import offer
from dyninf.engine.fusion import fusing_everywhere
from dyninf.engine.result import Status
from dyninf.engine.scheduler import Run
from dyninf.engine.state.core import SIZE_TOLERANCE, is_proved, raise_bound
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
_DIGIT_PASSES = 100  # over the model, for a plain solve that lacks only digits
_ROUNDING = 2.0**-49  # of a labelling's height above the problem's constant


class Proof:
    """One exact solve. It changes only the engine's messages, incumbent and bound."""

    def __init__(self, run: Run) -> None:
        self.run, self.core = run, run.core
        self.work, self.is_over = 0, False  # of the search
        self.slack, self._steps = _SLACK * self.core.finest_scale, self.steps()
        graph = self.core.graph
        self.one_pass = graph.table_size + 4 * graph.message_size + 40 * graph.slot_count

    def solve(self) -> Status:
        core, one_pass = self.core, self.one_pass
        self.engine_turn(tuning.EXACT_FIRST_PASSES * one_pass, fusing=False)
        status = self.run.verdict(busy=not is_proved(core))
        next_turn = max(tuning.EXACT_FIRST_TURN, tuning.EXACT_FIRST_PASSES * one_pass)
        share = tuning.EXACT_ENGINE_SHARE
        while status is None:
            next(self._steps, None)
            if self.work >= next_turn:
                energy = core.energy
                self.engine_turn(int(share * next_turn), fusing=True)
                share = (
                    tuning.EXACT_ENGINE_SHARE
                    if core.energy < energy
                    else max(share / 2, tuning.EXACT_LEAST_ENGINE_SHARE)
                )
                next_turn *= 2
            status = self.run.verdict(busy=not (self.is_over or is_proved(core)))
        return status

    def turn(self) -> Status:
        """A share of `improve`, on a model small enough: it finds what no move can, and a proof saves the time left."""
        return self.search_for(tuning.IMPROVING_ALLOWANCE if self.one_pass <= tuning.LARGEST_SEARCHED_PASS else 0)

    def supply_digits(self) -> Status:
        """The search takes huge costs out exactly, and has little else to do where the messages leave no real gap."""
        return self.search_for(tuning.EXACT_FIRST_TURN + _DIGIT_PASSES * self.one_pass)

    def search_for(self, work: int) -> Status:
        stop = self.work + work
        while self.work < stop and not self.is_over:
            self.work += 1000
            next(self._steps, None)
            if status := self.run.verdict(busy=not is_proved(self.core)):
                return status
        return "stalled"

    def engine_turn(self, work: int, *, fusing: bool) -> None:
        """Settle for about this much work; with `fusing`, what is left of it goes into the labelling."""
        core, stop = self.core, self.core.work + work
        if self.run.settle(most_work=work) == "stalled" and fusing and core.fusing and core.work < stop:
            with fusing_everywhere(core, stop - core.work):
                self.run.settle(most_work=stop - core.work)

    @property
    def goal(self) -> float:
        """Only labellings under this matter."""
        return min(self.core.energy, self.core.cutoff + 2 * self.slack)

    def goal_above(self, total: Ints) -> float:
        """Return `goal` minus a running sum, with no digits lost to huge costs that are in both."""
        cutoff = self.core.cutoff + 2 * self.slack - value_of(total) if self.core.cutoff < math.inf else math.inf
        return min(difference(self.core.incumbent.energy, total), cutoff)

    def steps(self) -> Iterator[None]:
        """Search all labellings, in parts where one problem cannot hold them. Yields after bounded work."""
        core, graph = self.core, self.core.graph
        if core.energy < math.inf:  # the least that `gap` will allow, wherever the energy ends
            self.slack = max(self.slack, 0.99 * self.run.gap * max(1.0, core.bound, -core.energy))
        splits: list[tuple[int, Bytes]] = []  # a node, and the labels that it may take
        parts, hidden = [splits], 0.0  # the most that rounding has hidden, beyond what a proof allows
        while parts:
            splits = parts.pop()
            live = self.live_labels(splits)
            source = extraction.measure(
                core.dual, live, core.incumbent.labels[: graph.node_count], _LARGEST_MESSAGE * core.finest_scale
            )
            self.work += 100_000 + 4 * graph.message_size + 40 * graph.slot_count
            node = source.too_wide
            if node == NONE:
                yield from self.search(source, is_last=not parts)
                height, rounding = self.goal_above(source.constant), SIZE_TOLERANCE * core.size
                error = min(height, 0) + (max(height, 0) + source.rounded) * _ROUNDING
                if math.inf > error > max(core.tolerance + min(rounding, _ALLOWED_ERROR * core.scale), self.slack):
                    if (
                        self.work < _SPLITTING_WORK or error > core.tolerance + rounding
                    ):  # the second: huge costs cancel
                        node = source.roughest
                    hidden = max(hidden, error) if node == NONE else hidden
            if node != NONE:
                second = self.row_of(live, node).copy()
                first = second * (np.cumsum(second) <= second.sum() // 2)
                parts += [[*splits, (node, second - first)], [*splits, (node, first)]]
            if parts:
                yield
        self.is_over = True
        raise_bound(core, self.goal - self.slack - hidden, math.inf)
        if core.energy < math.inf and self.goal_above(core.incumbent.energy) == 0:
            raise_bound(core, -math.inf, self.slack + hidden)
        else:
            raise_bound(core, core.cutoff, math.inf)

    def row_of(self, live: Bytes, node: int) -> Bytes:
        record = self.core.graph.nodes[node]
        return span(live, record["at"], record["count"])

    def live_labels(self, splits: list[tuple[int, Bytes]]) -> Bytes:
        core, live = self.core, np.empty(self.core.graph.unary_size, np.uint8)
        gap = math.inf if core.graph.unbounded_count else self.goal_above(core.dual.minima)
        extraction.mark_live(core.dual, gap * (1 + _ROUNDING) + core.tolerance, live)
        for node, allowed in splits:
            self.row_of(live, node)[:] &= allowed
        return live

    def search(self, source: extraction.Extraction, *, is_last: bool) -> Iterator[None]:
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
            self.take(problem, search.news())
            if is_over:
                return
            search.lower_limit(self.goal_above(source.constant))
            if is_last and search.bound() < math.inf:
                height = search.bound() * (1 - _ROUNDING) - self.slack
                raise_bound(self.core, min(constant + height, self.goal - self.slack), math.inf)
            yield

    def take(self, problem: Subproblem, choices: Ints32 | None) -> None:
        if choices is not None:
            count = self.core.graph.node_count
            offer(self.core, problem.labels[problem.variables["at"][:count] + choices[:count]])
