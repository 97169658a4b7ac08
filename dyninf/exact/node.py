"""A node of the search. It shrinks its problem as far as it can before it branches."""

import functools
import math
from collections.abc import Callable, Generator

import numpy as np

from dyninf import tuning
from dyninf._jit import Floats, Ints32, Row
from dyninf.exact.bounding import choose_in_turn, kill_dead_ends, sweep, widen
from dyninf.exact.branching import branching_variable, split_labels
from dyninf.model.graph import NONE
from dyninf.rng import Rng
from dyninf.subproblem.components import Components, split
from dyninf.subproblem.elimination import choose_backwards, fill_buckets, remainder, take_steps
from dyninf.subproblem.ordering import MOST_VARIABLES, Elimination, fit_elimination, plan
from dyninf.subproblem.problem import Subproblem, choices_of, cost_of_choices
from dyninf.subproblem.shrinking import Shrinker, shrink

Lift = Callable[[Ints32], Ints32]  # It maps the choices of a smaller problem to those of its source.
Steps = Generator["Node | None", None, None]  # It yields a child to solve first, or None after some work.

_LARGEST_SCORE = 1e30  # This stands for an infinite gap.


def _bytes_of(problem: Subproblem) -> int:
    rows = problem.variables, problem.labels, problem.costs, problem.terms, problem.ends, problem.tables
    return 4096 + sum(row.nbytes for row in rows)


def pass_work(problem: Subproblem) -> int:
    """Estimate the work of one pass over the problem."""
    return 4 * problem.table_size + 40 * problem.end_count + 40 * problem.size


def _lift_shrunk(variables: Ints32, starts: Ints32, labels: Ints32, others: Ints32, choices: Ints32) -> Ints32:
    lifted = others.copy()
    lifted[variables] = labels[starts + choices]
    return lifted


def _lift_subset(inside: Row, others: Ints32, choices: Ints32) -> Ints32:
    return np.where(inside, choices, others)


def _lift_eliminated(elimination: Elimination, problem: Subproblem, choices: Ints32) -> Ints32:
    choices_of(problem)[:] = choices
    choose_backwards(elimination, problem)
    return choices_of(problem).copy()


class Shared:
    """What all nodes of one search share: scratch space, random numbers and the count of work."""

    def __init__(self, problem: Subproblem, rng: Rng) -> None:
        self.rng, self.shrinker, self.planner, self.work = rng, Shrinker(), Elimination(partial=1), 0
        self.components = Components()
        self.scratch = np.empty(int(problem.variables["count"][: problem.size].max(initial=0)))


class Node:
    """A problem to solve below `limit`. Call `shrink` to give it the problem, and then run its `steps`."""

    def __init__(self, shared: Shared, limit: float, slack: float, held: int) -> None:
        self.shared, self.limit, self.slack = shared, limit, slack
        self.held = held  # The bytes that it and its ancestors hold.
        self.may_branch = held < tuning.EXACT_STACK_BYTES
        self.may_confine, self.floor = True, 0.0  # `floor` is the bound that `confine` has proved.
        self.is_open = False  # Whether it stopped because it was not allowed to branch.
        self.best: Ints32 | None = None  # The best choices of the source so far, which cost `limit`.
        self.has_news, self.started_at = False, shared.work
        self.lifts: list[Lift] = []
        self.beside = 0.0  # The cost of all that its present child leaves out.
        self.rest = math.inf  # A lower bound on the labellings that this child does not cover.
        self.steps = self.solve()

    def shrink(self, source: Subproblem, costs: Floats, excess: float, variables: Ints32 | None = None) -> None:
        """Take as the problem `source` under `costs` (labels,), on all or some of its variables, plus `excess`."""
        variables = np.arange(source.size, dtype=np.int32) if variables is None else variables
        self.problem, others = shrink(self.shared.shrinker, source, costs, variables)
        self.problem.excess += excess
        kept = self.problem.variables[: self.problem.size]
        self.lifts.append(functools.partial(_lift_shrunk, kept["node"], kept["at"], self.problem.labels, others))
        self.held += others.nbytes + kept.nbytes + self.problem.labels.nbytes
        self.shared.work += tuning.EXACT_COPY_OVERHEAD + pass_work(source)

    def lifted(self, choices: Ints32) -> Ints32:
        """Translate choices of the present problem into choices of the one that the node was made from."""
        for lift in reversed(self.lifts):
            choices = lift(choices)
        return choices

    def consider(self, cost: float, choices: Ints32) -> None:
        if cost < self.limit:
            self.limit, self.best, self.has_news = cost, self.lifted(choices), True

    def consider_choices(self) -> None:
        self.consider(self.problem.excess + cost_of_choices(self.problem), choices_of(self.problem))

    @property
    def gap(self) -> float:
        """How far the bound is below the limit. It is positive while better choices may be left."""
        return self.limit - self.slack - self.problem.excess if self.problem.excess < math.inf else 0.0

    def solve(self) -> Steps:
        while True:
            self.consider_choices()
            yield from self.tighten()
            if self.gap <= 0 or not self.problem.size:
                return
            size = self.problem.size
            yield from self.eliminate()
            if self.problem.size < size * tuning.EXACT_SHRINK:
                continue
            if not self.may_branch:
                self.is_open = True
                return
            components = self.shared.components
            split(components, self.problem, np.ones(self.problem.size, np.uint8))
            if components.count > 1:
                members = components.members[: self.problem.size].copy()  # The children overwrite the original.
                yield from self.solve_components(np.split(members, components.starts[1 : components.count]))
                return
            if self.may_confine and self.problem.size >= tuning.EXACT_SMALLEST_CONFINED:
                self.may_confine = False
                yield from self.confine()
            else:
                yield from self.branch()

    def tighten(self) -> Steps:
        """Sweep, label and kill labels for as long as that gains."""
        shared = self.shared
        while self.gap > 0 and self.problem.size:
            problem, before = self.problem, self.problem.excess
            passes = tuning.EXACT_PASSES if pass_work(problem) < tuning.LONGEST_CALL_WORK else 1
            if not sweep(problem, passes, self.limit - self.slack, shared.scratch):
                problem.excess = math.inf
                return
            shared.work += tuning.EXACT_SWEEP_OVERHEAD + (2 * passes + 2) * pass_work(problem)
            yield None
            choose_in_turn(problem, shared.scratch)
            self.consider_choices()
            is_shrinking = kill_dead_ends(problem) <= problem.label_count * tuning.EXACT_SHRINK
            if self.gap <= 0:
                return
            is_idle = problem.excess - before <= tuning.EXACT_IDLE_GAIN * self.gap
            if is_shrinking or (is_idle and problem.costs[: problem.label_count].max() == math.inf):
                yield None
                self.shrink(problem, problem.costs, problem.excess)
                self.consider_choices()
            if is_idle and not is_shrinking:
                return

    def plan(self, largest: int, entries: int) -> bool:
        """Plan an elimination, and return whether it covers every variable."""
        planner, before = self.shared.planner, self.shared.planner.work
        plan(planner, self.problem, self.shared.rng, largest, entries)
        self.shared.work += 2 * (planner.work - before)
        return planner.steps == self.problem.size

    def eliminate(self) -> Steps:
        """Eliminate all variables if that is cheap beside branching, and else those with small tables."""
        shared, problem, planner = self.shared, self.problem, self.shared.planner
        if problem.size > MOST_VARIABLES:
            return
        fit_elimination(planner, problem.size, problem.end_count + int(problem.terms["order"][0]) ** 2, 0, 0)
        # The work of its earlier children predicts what more branching would cost.
        passes = tuning.EXACT_ELIMINATION_PASSES * (pass_work(problem) + tuning.EXACT_SWEEP_OVERHEAD)
        budget = int(tuning.EXACT_ELIMINATION_EAGERNESS * (shared.work - self.started_at + passes))
        entries = min(budget // 4, tuning.EXACT_MOST_ENTRIES)
        stop = shared.work + budget * tuning.EXACT_PLANNING_SHARE
        for _ in range(tuning.EXACT_ORDER_TRIES):
            is_whole = self.plan(min(entries, tuning.LARGEST_TABLE), entries) and planner.effort <= budget
            yield None
            if is_whole or shared.work > stop:
                break
        if not is_whole:
            self.plan(tuning.EXACT_CHEAP_TABLE, tuning.EXACT_MOST_ENTRIES - problem.table_size)
        if planner.held_count or not planner.steps:
            return
        shared.planner = Elimination(partial=1)  # The old one is kept, to label the variables that it eliminates.
        planner.results = np.empty(planner.entries + problem.size)
        planner.joint, planner.offsets = np.empty(planner.largest_joint), np.empty(planner.largest_joint, np.int32)
        fill_buckets(planner, problem)
        while planner.done < planner.steps:
            before = planner.work
            take_steps(planner, problem, tuning.LONGEST_CALL_WORK)
            shared.work += planner.work - before
            yield None
        left = remainder(planner, problem)
        self.lifts.append(functools.partial(_lift_eliminated, planner, problem))
        self.held += _bytes_of(problem) + planner.results.nbytes + planner.links.nbytes + planner.scopes.nbytes
        self.shrink(left, left.costs, problem.excess)

    def child(self, costs: Floats, variables: Ints32 | None, slack: float) -> "Node":
        child = Node(self.shared, self.limit - self.beside, slack, self.held + _bytes_of(self.problem))
        child.shrink(self.problem, costs, 0.0, variables)
        return child

    def solve_subset(self, inside: Row, others: Ints32, slack: float) -> Generator["Node", None, "Node"]:
        """Solve and return a child on the variables marked in `inside`, while the rest keep the choices `others`."""
        self.lifts.append(functools.partial(_lift_subset, inside, others))
        child = self.child(self.problem.costs, np.flatnonzero(inside).astype(np.int32), slack)
        child.may_branch = True
        yield child
        self.lifts.pop()
        return child

    def solve_components(self, components: list[Ints32]) -> Steps:
        """Solve each connected component on its own, the small ones first."""
        choices = choices_of(self.problem).copy()
        self.beside, self.rest = self.problem.excess, math.inf
        for members in sorted(components, key=len):
            inside = np.zeros(len(choices), bool)
            inside[members] = True
            child = yield from self.solve_subset(inside, choices, self.slack * inside.mean())
            if child.best is None:
                return
            choices[inside] = child.best[inside]
            self.beside += child.limit
        self.consider(self.beside, choices)

    def confine(self) -> Steps:
        """CombiLP: solve only where the relaxation is undecided, and widen that until the rest agrees."""
        problem, shared = self.problem, self.shared
        for _ in range(tuning.EXACT_CONFINING_PASSES):
            sweep(problem, 1, self.limit - self.slack, shared.scratch)
            shared.work += 2 * pass_work(problem)
            yield None
            if self.gap <= 0:
                return
        choose_in_turn(problem, shared.scratch)
        inside, negligible = np.zeros(problem.size, np.uint8), self.slack / 2 / (problem.size + problem.term_count)
        self.beside, self.rest, count = problem.excess, math.inf, -1
        while True:
            widen(problem, inside, negligible, shared.scratch)
            if inside.sum() == count:  # Everything outside costs next to nothing, so the child's optimum holds.
                problem.excess = math.inf
                return
            count = int(inside.sum())
            if count > problem.size * tuning.EXACT_LARGEST_CONFINED:
                return
            child = yield from self.solve_subset(inside, choices_of(problem).copy(), self.slack / 2)
            if child.best is None:
                problem.excess = math.inf
                return
            self.floor = self.beside + child.limit
            choices_of(problem)[:] = np.where(inside, child.best, choices_of(problem))
            self.consider_choices()

    def branch(self) -> Steps:
        """Solve the problem under a variable's best labels, and then kill those."""
        problem = self.problem
        variable = self.pick(problem.costs)
        if variable == NONE:
            self.shrink(problem, problem.costs, problem.excess)
            return
        first, second = problem.costs.copy(), problem.costs.copy()
        split_labels(problem, first, variable, True)
        self.beside = problem.excess
        self.rest = problem.excess + split_labels(problem, second, variable, False)
        yield from self.solve_branch(first)
        self.shrink(problem, second, problem.excess)

    def pick(self, costs: Floats) -> int:
        return branching_variable(self.problem, costs, min(self.gap, _LARGEST_SCORE))

    def solve_branch(self, costs: Floats) -> Steps:
        """Solve the problem under `costs` in one child, or in several if memory is too short for them to branch."""
        decisions: list[tuple[int, bool]] = []
        while True:
            current = costs.copy()
            for variable, is_first in decisions:
                split_labels(self.problem, current, variable, is_first)
            child = self.child(current, None, self.slack)
            child.may_confine = False
            yield child
            if child.best is not None:
                self.consider(self.beside + child.limit, child.best)
            if child.is_open:
                decisions.append((self.pick(current), True))
                self.rest = self.beside
                continue
            while decisions and not decisions[-1][1]:
                decisions.pop()
            if not decisions:
                return
            decisions[-1] = decisions[-1][0], False
