"""The fusion operators: from several labellings, one that is no worse than any of them."""

import functools
import math

import numpy as np

from dyninf import tuning
from dyninf._jit import Ints, Ints32, clock
from dyninf.fields import Room
from dyninf.flow.fifo import Fifo
from dyninf.flow.qpbo import Qpbo, build_network, cut_network, fit_cut, fit_qpbo, resume_qpbo, start_qpbo
from dyninf.model.graph import Graph
from dyninf.model.potentials import is_thread_safe
from dyninf.model.sums import new_sum, value_of
from dyninf.model.view import energy_of
from dyninf.primal.incumbent import Incumbent, adopt
from dyninf.primal.operators.ilp import ComponentSolver
from dyninf.primal.operators.lazy_flipper import Flipper, flip
from dyninf.primal.operators.pairwise import Pricer, take_cut
from dyninf.subproblem.problem import cost_of_choices
from dyninf.subproblem.restriction import Restriction, add_differences, clear, fit_restriction, new_restriction
from dyninf.subproblem.tabulation import tabulate
from dyninf.threads import ThreadPool

OPERATORS = ("base", "qpbo", "lazy", "ilp")
_COLLAPSE = 2.0**-10  # A move whose cost falls to this share is repeated, as it had too few digits for the rest.


class Fuser:
    """A labelling of `graph` that only ever improves, as proposals are fused into it.

    Labellings are flat int32 arrays, valid for the graph, which must not change meanwhile. Of two
    labellings, the one that breaks fewer constraints is better, and then the one that costs less.

    operator: one of OPERATORS, as `dyninf.fuse` describes them.
    depth: the most nodes that "lazy" changes at once.
    time_limit: seconds for each call of `fuse`.
    threads: the most that "qpbo" may use.
    """

    def __init__(
        self,
        graph: Graph,
        labels: Ints32,
        operator: str = "qpbo",
        depth: int = 2,
        time_limit: float = math.inf,
        threads: int = 1,
    ) -> None:
        self.operator, self.depth, self.time_limit = operator, depth, time_limit
        self._incumbent, self._qpbo, self._is_priced = Incumbent(graph=graph), Qpbo(), False
        self._incumbent.labels = labels.astype(np.int32)
        self._threads = threads if is_thread_safe(graph) else 1

    # Each operator needs only some of these.
    @functools.cached_property
    def _pricer(self) -> Pricer:
        return Pricer(self._incumbent, self._qpbo.quadratic, ThreadPool(self._threads))

    @functools.cached_property
    def _move(self) -> Restriction:
        self._incumbent.grow(Room.of(self._incumbent.graph))
        return new_restriction(self._incumbent.graph)

    @functools.cached_property
    def _flipper(self) -> Flipper:
        return Flipper(queue=Fifo())

    @functools.cached_property
    def _components(self) -> ComponentSolver:
        return ComponentSolver(self._move.problem, self._flipper)

    @property
    def labels(self) -> Ints32:
        """The best labelling so far: a view, which the next `fuse` changes."""
        return self._incumbent.labels[: self._incumbent.graph.node_count]

    @property
    def energy(self) -> float:
        return value_of(self._total())

    def fuse(self, *proposals: Ints32, seconds: float = math.inf) -> bool:
        """Fuse the proposals, and return whether the labelling improved. If time runs out, the best so far is kept."""
        deadline = clock() + min(seconds, self.time_limit)
        improved = None
        if self.operator == "qpbo" and len(proposals) == 1:
            improved = self._fuse_pairwise(proposals[0], deadline)
        if improved is None:
            improved = self._fuse_any(proposals, deadline)
        return improved

    def _fuse_pairwise(self, other: Ints32, deadline: float) -> bool | None:
        """Fuse without tables, and return whether that gained, or None if the move is declined or time ran out."""
        qpbo = self._qpbo
        if not self._pricer.pose(other):
            return None
        fit_cut(qpbo, qpbo.quadratic.size, qpbo.quadratic.pair_count)
        build_network(qpbo)
        while clock() < deadline:
            if cut_network(qpbo, tuning.LONGEST_CALL_WORK):
                was_priced, self._is_priced = self._is_priced, False
                improved = take_cut(self._pricer.move, other, qpbo)
                self._is_priced = was_priced and not improved
                return improved
        return None

    def _fuse_any(self, proposals: tuple[Ints32, ...], deadline: float) -> bool:
        before, others = self._total().copy(), list(proposals)
        for position, proposal in enumerate(proposals):
            total = self._price(proposal)
            if _is_better(total, self._incumbent.energy):
                others[position] = self.labels.copy()
                self._take(proposal, total)
        if self.operator == "qpbo":
            for other in others:
                self._improve([other], deadline)
        elif self.operator != "base" and others:
            self._improve(others, deadline)
        return _is_better(self._incumbent.energy, before)

    def _improve(self, others: list[Ints32], deadline: float) -> None:
        move, inputs, idle = self._move, [self.labels.copy(), *others], 0
        while clock() < deadline and self._span(others):
            if self.operator == "lazy":
                flip(self._flipper, move.problem, self.depth, deadline)
            elif self.operator == "qpbo":
                self._cut(deadline)
            elif move.problem.variables["count"][: move.problem.size].max() > 2:
                self._components.solve(np.ones(move.problem.size, np.uint8), deadline)
            elif self._cut(deadline) > 0:
                self._components.solve(self._qpbo.is_open, deadline)
            energy = self._incumbent.energy.copy()
            adopt(self._incumbent, move)
            gained = _is_better(self._incumbent.energy, energy)
            idle = 0 if gained else idle + 1
            if move.widest_narrowed > idle:  # Give the other nodes of a wide factor their turn.
                move.rotation += 1
            elif not (gained and cost_of_choices(move.problem) < _COLLAPSE * move.problem.excess):
                break
            others = inputs

    def _total(self) -> Ints:
        if not self._is_priced:
            self._incumbent.energy, self._is_priced = self._price(self.labels), True
        return self._incumbent.energy

    def _price(self, labels: Ints32) -> Ints:
        total = new_sum()
        energy_of(self._incumbent.graph, labels, total)
        return total

    def _take(self, labels: Ints32, total: Ints) -> None:
        self.labels[:] = labels
        self._incumbent.energy = total

    def _span(self, others: list[Ints32]) -> bool:
        """Build the move between the labelling and `others`, and return whether they differ at all."""
        move, nodes = self._move, len(self.labels)
        room = nodes, nodes * (1 + len(others))
        self._total()  # From here on, `adopt` keeps it current.
        self._incumbent.proposal[:nodes] = self.labels
        clear(move)
        fit_restriction(move, *room)
        add_differences(move, self._incumbent.labels, np.concatenate(others), len(others))
        while not tabulate(move, self._incumbent.proposal):
            fit_restriction(move, *room)
        return move.problem.size > 0

    def _cut(self, deadline: float) -> int:
        """Run QPBO, and return how many variables it left open, or a negative number if time ran out."""
        fit_qpbo(self._qpbo, self._move.problem)
        start_qpbo(self._qpbo, self._move.problem)
        unlabelled = -1
        while unlabelled < 0 and clock() < deadline:
            unlabelled = resume_qpbo(self._qpbo, self._move.problem, tuning.LONGEST_CALL_WORK)
        return unlabelled


def _is_better(total: Ints, other: Ints) -> bool:
    """Return whether one running sum is exactly below another. Their last cells count the infinite terms."""
    difference = total - other
    return bool(difference[-1] < 0 if difference[-1] else value_of(difference) < 0)
