"""Fusion moves around the nodes where a gap remains, for as long as the bandit allows."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from dyninf import tuning
from dyninf._jit import Ints32, Struct, entry, kernel, span
from dyninf.dual.messages import Dual
from dyninf.dual.region import Region
from dyninf.engine.active_set import take_whole_graph
from dyninf.engine.dirty import take_from, wake_around
from dyninf.engine.state.core import Core, above_minima, is_proved, read_sums
from dyninf.engine.state.undo import remember_node
from dyninf.fields import Room
from dyninf.flow.qpbo import Qpbo, reserve_qpbo, solve_qpbo
from dyninf.model.sums import infinite_terms
from dyninf.primal.bandit import DESCENT, QPBO, RESTART, grant, next_arm, record
from dyninf.primal.incumbent import adopt
from dyninf.primal.neighbourhoods import gather
from dyninf.primal.operators.annealing import Annealer, anneal, fit_annealer
from dyninf.primal.propagation import decode, propagate_at_once
from dyninf.rng import below, uniform
from dyninf.subproblem.elimination import carry_out
from dyninf.subproblem.ordering import Elimination, fit_elimination, plan
from dyninf.subproblem.restriction import (
    Restriction,
    add_candidate,
    add_variable,
    clear,
    fit_restriction,
    new_restriction,
)
from dyninf.subproblem.tabulation import tabulate


class Workshop(Struct):
    """The scratch memory in which fusion moves are built and solved."""

    move: Restriction
    elimination: Elimination
    annealer: Annealer
    qpbo: Qpbo
    differing: Ints32  # a restart's proposal: nodes, and their labels
    proposed: Ints32
    work: int


class Workshops:
    """An engine's workshops, made when first needed.

    Each one's room follows from the graph and the allowance alone. A move that does not fit is
    skipped, so room left from earlier solves would make results depend on them.
    """

    def __init__(self) -> None:
        self._graph_size, self._by_work = (0, 0, 0), dict[int, Workshop]()

    def fitting(self, core: Core) -> Workshop:
        graph, allowed = core.graph, core.bandit.full_allowance // tuning.FEWEST_MOVES
        size = graph.node_count.bit_length(), graph.unary_size.bit_length(), graph.slot_count.bit_length()
        if size != self._graph_size:
            self._by_work.clear()
            self._graph_size = size
        work = max(work for work in tuning.MOVE_WORK if work <= max(allowed, tuning.MOVE_WORK[0]))
        if work not in self._by_work:
            self._by_work[work] = _new_workshop(core, work, *(2**bits for bits in size))
        self._by_work[work].move.reserve("variable_of", graph.node_count)
        return self._by_work[work]


def _new_workshop(core: Core, work: int, nodes: int, labels: int, slots: int) -> Workshop:
    move = new_restriction(core.graph)
    shop = Workshop(move=move, elimination=Elimination(), annealer=Annealer(), qpbo=Qpbo())
    variables = 2 * min(nodes, work // 100, tuning.MOST_MOVE_VARIABLES) + 64  # half for wide factors' helpers
    candidates = min(labels, 16 * variables) + variables
    fit_restriction(move, variables, candidates, min(8 * slots, work // 8), work // 8 + 2**16)
    variables, largest = len(move.problem.variables), min(work // 8, tuning.LARGEST_MOVE_TABLE)
    fit_elimination(shop.elimination, variables, len(move.problem.ends), largest, work // 8)
    fit_annealer(shop.annealer, len(move.problem.costs), len(move.problem.terms))
    reserve_qpbo(shop.qpbo, variables + len(move.problem.ends), len(move.problem.ends), len(move.problem.ends), 2**12)
    for name in ("differing", "proposed"):
        shop.reserve(name, variables)
    return shop


@contextlib.contextmanager
def fusing_everywhere(core: Core, allowance: int) -> Iterator[None]:
    """Allow fusion moves at every node. What is left of the allowance ends with the block."""
    near, bandit, count, gap = core.near, core.bandit, core.graph.node_count, core.energy - core.bound
    try:
        near.seeds[:count], near.seed_count, bandit.allowance = np.arange(count, dtype=np.int32), count, 0
        grant(bandit, allowance, gap if gap < math.inf else core.scale * count, True)
        yield
    finally:
        if bandit.full_allowance == allowance:
            bandit.allowance = near.seed_count = 0


@kernel
def _eliminate(core: Core, shop: Workshop, largest: int, work: int) -> None:
    elimination = shop.elimination
    elimination.work = 0
    plan(elimination, shop.move.problem, core.near.rng, min(largest, len(elimination.joint)), work // 8)
    carry_out(elimination, shop.move.problem)
    shop.work += elimination.work


@kernel
def _tabulate(core: Core, shop: Workshop) -> bool:
    move = shop.move
    fits = tabulate(move, core.incumbent.proposal)
    shop.work += 10 * move.entries_needed + 40 * move.ends_needed + 20 * move.problem.label_count
    return fits and move.problem.excess > 0


@kernel
def _restart(core: Core, shop: Workshop, work: int) -> bool:
    """Anneal the move to another local optimum, polish that, and leave the choice between the two as the move."""
    move, problem, rng = shop.move, shop.move.problem, core.near.rng
    anneal(shop.annealer, problem, rng, work // 2, True)
    shop.work += shop.annealer.work + 4 * problem.table_size
    polished_by = shop.work + work // 4
    for _ in range(tuning.MOST_POLISHES):
        if shop.work + 1000 * problem.size < polished_by:
            _eliminate(core, shop, max(work // (40 * problem.size), 64), work // 8)
    count = 0
    for variable in span(problem.variables, 0, move.node_count):
        if variable.choice:
            shop.differing[count] = variable.node
            shop.proposed[count] = problem.labels[variable.at + variable.choice]
            count += 1
    clear(move)
    for index in range(count):
        add_variable(move, shop.differing[index], core.incumbent.labels[shop.differing[index]])
        add_candidate(move, shop.proposed[index])
    if not _tabulate(core, shop):
        return False
    for variable in span(problem.variables, 0, move.node_count):
        variable.choice = variable.count - 1
    return True


@kernel
def _make_move(core: Core, shop: Workshop, arm: int) -> bool:
    """Build a move of the size that suits the arm, and solve it. Return whether there is anything to adopt."""
    near, problem, tactic = core.near, shop.move.problem, core.bandit.arms[arm]
    work = min(tactic.work, max(core.bandit.full_allowance // tuning.FEWEST_MOVES, tactic.work // 8))
    # The work goes into many variables with small tables or few sweeps, or into fewer with more.
    work_each = tuning.VARIABLE_WORK * (work / (30 * tuning.VARIABLE_WORK) + 1) ** uniform(near.rng)
    if tactic.operator == QPBO or tactic.operator == DESCENT:
        work_each = tuning.VARIABLE_WORK / 3
    near.generator, near.most_candidates = tactic.generator, tactic.candidates
    near.most_variables = min(int(work / work_each) + 2, tuning.MOST_MOVE_VARIABLES)
    near.ball_size = max(near.most_variables >> 3 * below(near.rng, 2), 24)
    near.most_entries = work // 16
    near.negligible, near.total_gap = core.negligible, above_minima(core) if core.energy < math.inf else math.inf
    shop.move.rotation = below(near.rng, 1024)
    gather(near, shop.move, core.incumbent.labels, core.scale)
    shop.work += near.work + 1000
    if not _tabulate(core, shop):
        return False
    if tactic.operator == RESTART and not _restart(core, shop, work):
        return False
    if tactic.operator == QPBO:
        shop.qpbo.work = 0
        solved = solve_qpbo(shop.qpbo, problem, work) >= 0
        shop.work += shop.qpbo.work
        return solved
    if tactic.operator == DESCENT:
        anneal(shop.annealer, problem, near.rng, problem.table_size + 20 * problem.label_count, False)
        shop.work += shop.annealer.work + 2 * problem.table_size
        return True
    largest = max(int(work / (problem.size + 1)) // 2, tactic.candidates**2)
    _eliminate(core, shop, largest, work)
    return True


@entry
def refine(core: Core, shop: Workshop, work: int) -> None:
    """Make fusion moves until `work` or the bandit's allowance is spent."""
    bandit, stop_at_work = core.bandit, core.work + work
    while bandit.allowance > 0 and core.work < stop_at_work:
        arm, broken = next_arm(bandit), infinite_terms(core.incumbent.energy)
        shop.work, gain = 0, 0.0
        if _make_move(core, shop, arm):
            for variable in span(shop.move.problem.variables, 0, shop.move.node_count):
                if variable.choice:
                    remember_node(core, variable.node)
            gain = adopt(core.incumbent, shop.move) + (broken - infinite_terms(core.incumbent.energy)) * core.scale
        record(bandit, arm, gain, shop.work)
        core.work += shop.work
        read_sums(core)
        if is_proved(core):
            bandit.allowance = 0
    if bandit.allowance <= 0 and bandit.gain > tuning.RESISTS_BELOW * bandit.gap:
        # Beside what is left of the gap, the bound's slow rise may now count.
        wake_around(core, span(core.near.seeds, 0, core.near.seed_count))


class BeliefPropagation:
    """The step that fuses proposals from damped belief propagation, if the graph fits in one region.

    Where the relaxation is very loose, it often finds a valley that no local move reaches.
    """

    method = "fusion"

    def __init__(self, core: Core) -> None:
        graph, room = core.graph, Room.of(core.graph)
        self._core, self._region, self._passes_left = core, Region(room), 0
        if take_whole_graph(core.active, graph, self._region, 0):
            affordable = 2 * tuning.IMPROVING_ALLOWANCE // (tuning.LOOPY_STEPS * self._region.work)
            proposals = min(tuning.MOST_LOOPY_PROPOSALS, affordable)
            self._dual, self._outgoing = Dual(room, graph=graph, never=core.dual.never), np.zeros(graph.message_size)
            self._labels = core.incumbent.labels[: graph.node_count].copy()
            self._passes_left = proposals * tuning.LOOPY_STEPS

    def applies(self) -> bool:
        return self._passes_left > 0

    def advance(self, work: int) -> int:
        if not work:
            return 0
        propagate_at_once(self._dual, self._region, self._outgoing, 0.5)
        self._passes_left -= 1
        if self._passes_left % tuning.LOOPY_STEPS == 0:
            decode(self._dual, self._region, self._outgoing, self._labels)
            take_from(self._core, self._labels)
        return self._region.work
