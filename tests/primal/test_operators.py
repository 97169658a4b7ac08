"""The fusion operators, against brute force over the move space and against thinqpbo."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from dyninf.flow.qpbo import NO_ROOM, UNFINISHED, Qpbo, fit_qpbo, solve_qpbo
from dyninf.primal.incumbent import adopt
from dyninf.primal.operators.fuser import OPERATORS, Fuser
from dyninf.subproblem.integer_program import solve_program
from dyninf.subproblem.problem import cost_of_choices
from tests.support import strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck


@st.composite
def moves(draw, palettes=strategies.ANY, most=4):
    problem = draw(strategies.problems(palettes))
    rng = np.random.default_rng(draw(strategies.seeds))
    return problem, rng.integers(0, problem.counts, (draw(st.integers(2, most)), len(problem.counts)))


def binary_problem(seed, nodes=8, factors=12, orders=(2, 3, 4), tied=False):
    rng = np.random.default_rng(seed)
    costs = (lambda shape: rng.integers(-2, 3, shape) * 1.0) if tied else (lambda shape: rng.normal(size=shape))
    problem = Problem(list(2 * costs((nodes, 2))))
    for index, order in enumerate(rng.choice(orders, factors)):
        problem.factors[index] = Factor(
            tuple(rng.permutation(nodes)[:order]), Potential("Table", (costs((2,) * order),))
        )
    return problem


def rank(problem, labels):
    costs = problem.costs_of(labels)
    return np.isinf(costs).sum(), costs[np.isfinite(costs)].sum(dtype=np.longdouble)


def assert_no_worse(problem, labels, other):
    (broken, cost), (other_broken, other_cost) = rank(problem, labels), rank(problem, other)
    assert (broken, cost) <= (other_broken, other_cost + 1e-9 + 1e-12 * problem.size(other))


def after_qpbo(model):
    """The fuser of a binary model, with choices that are labels, and which of them are still open."""
    fuser = Fuser(model._graph, np.zeros(model.n_nodes, np.int32))
    fuser._span([np.ones(model.n_nodes, np.int32)])
    unlabelled = fuser._cut(np.inf)
    is_open = fuser._qpbo.is_open[: model.n_nodes].astype(bool)
    assert unlabelled == is_open.sum()
    return fuser, fuser._move.problem.variables["choice"][: model.n_nodes], is_open


@given(moves(), st.sampled_from(OPERATORS))
def test_a_fusion_mixes_its_inputs_and_is_no_worse_than_any(move, operator):
    problem, inputs = move
    fused = dyninf.fuse(problem.model(), *inputs, operator=operator)
    assert (fused == inputs).any(axis=0).all()
    assert operator != "base" or (fused == inputs).all(axis=1).any()
    for labels in inputs:
        assert_no_worse(problem, fused, labels)


@pytest.mark.parametrize("orders", [(2,), (2, 3), (2, 3, 4, 5)])
@pytest.mark.parametrize("tied", [False, True])
def test_qpbo_labels_are_persistent(orders, tied):
    labelled = 0
    for seed in range(40):
        problem = binary_problem(seed, factors=48 // 2 ** max(orders) + 2, orders=orders, tied=tied)
        _, choices, is_open = after_qpbo(problem.model())
        energies = problem.energies()
        overwritten = tuple(slice(None) if free else slice(c, c + 1) for c, free in zip(choices, is_open, strict=True))
        assert (energies[overwritten] <= energies + 1e-9).all()
        assert not choices[is_open].any()
        labelled += (~is_open).sum()
    assert labelled > 20


@pytest.mark.parametrize("seed", range(20))
def test_the_reduction_keeps_every_energy_as_a_minimum_over_its_helpers(seed):
    problem = binary_problem(seed, nodes=5, factors=3, orders=(3, 4))
    quadratic = after_qpbo(problem.model())[0]._qpbo.quadratic
    values = np.indices((2,) * quadratic.size, np.int8).reshape(quadratic.size, -1)
    reduced = quadratic.unknowns["slope"][: quadratic.size] @ values
    for weight, first, second in quadratic.pairs[: quadratic.pair_count]:
        reduced += weight * values[first] * values[second]
    energies = problem.energies().ravel()
    assert reduced.reshape(32, -1).min(axis=1) == pytest.approx(energies - energies[0])


@pytest.mark.parametrize("repulsive", [0, 0.2, 0.5])
def test_qpbo_agrees_with_thinqpbo(repulsive):
    thinqpbo = pytest.importorskip("thinqpbo")
    rng = np.random.default_rng(1)
    model = dyninf.grid(rng.integers(0, 4000, (30, 30, 2)), dyninf.Potts())
    signs = np.where(rng.random(model.n_factors) < repulsive, -1, 1)
    pairs, weights, unaries = model.scopes(), signs * rng.integers(1, 2500, model.n_factors), model.unaries()
    model = dyninf.Model(unaries)
    model.add_factors(pairs, dyninf.Potts(), weights)
    peer = thinqpbo.QPBODouble()
    peer.add_node(len(unaries))
    for node, costs in enumerate(unaries):
        peer.add_unary_term(node, *costs)
    for pair, weight in zip(pairs, weights, strict=True):
        peer.add_pairwise_term(*pair, 0, weight, weight, 0)
    peer.solve()
    expected = np.array([peer.get_label(node) for node in range(len(unaries))])
    _, choices, is_open = after_qpbo(model)
    assert (np.where(is_open, -1, choices) == expected)[(expected >= 0) | bool(repulsive)].all()
    assert is_open.any() == bool(repulsive)


def move_space(inputs):
    return map(np.array, itertools.product(*(set(column) for column in np.transpose(inputs))))


def frustrated(nodes, labels, seed=0):
    """A complete graph, on which QPBO labels nothing."""
    rng = np.random.default_rng(seed)
    problem = Problem(list(0.1 * rng.normal(size=(nodes, labels))))
    for index, pair in enumerate(itertools.combinations(range(nodes), 2)):
        problem.factors[index] = Factor(pair, Potential("Potts"), rng.normal())
    return problem


def best_in_move(problem, inputs):
    return problem.energies()[np.ix_(*map(np.unique, np.transpose(inputs)))].min()


@given(moves())
def test_ilp_is_optimal(move):
    problem, inputs = move
    fused = dyninf.fuse(problem.model(), *inputs, operator="ilp")
    assert problem.energy(fused) == pytest.approx(best_in_move(problem, inputs), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_ilp_is_optimal_on_what_qpbo_leaves(seed):
    problem = binary_problem(seed, nodes=14, factors=14, orders=(2, 2, 3), tied=seed % 2)
    fused = dyninf.fuse(problem.model(), [0] * 14, [1] * 14, operator="ilp")
    assert problem.energy(fused) == pytest.approx(problem.energies().min())


def test_ilp_is_optimal_where_elimination_is_not():
    problem = frustrated(19, 2)
    fused = dyninf.fuse(problem.model(), [0] * 19, [1] * 19, operator="ilp")
    assert problem.energy(fused) == pytest.approx(problem.energies().min())


@given(moves(strategies.MODERATE))
def test_highs_finds_the_optimum_of_any_move(move):
    problem, inputs = move
    first, *others = inputs.astype(np.int32)
    fuser = Fuser(problem.model()._graph, first)
    fuser._span(others)
    solve_program(fuser._move.problem)
    adopt(fuser._incumbent, fuser._move)
    assert fuser.energy == pytest.approx(best_in_move(problem, inputs))


def test_highs_cut_short_is_never_worse():
    fuser = Fuser(frustrated(70, 2).model()._graph, np.zeros(70, np.int32))
    fuser._span([np.ones(70, np.int32)])
    solve_program(fuser._move.problem, 0.2)
    assert cost_of_choices(fuser._move.problem) <= fuser._move.problem.excess + 1e-9


@given(moves(strategies.PLAIN, most=3), st.integers(1, 4))
def test_the_lazy_flipper_ends_with_no_improving_flip(move, depth):
    problem, inputs = move
    fused, energies = dyninf.fuse(problem.model(), *inputs, operator="lazy", depth=depth), problem.energies()
    near = [energies[tuple(labels)] for labels in move_space(inputs) if (labels != fused).sum() <= depth]
    assert problem.energy(fused) == pytest.approx(min(near), abs=1e-9)


@pytest.mark.parametrize("depth", [1, 2, 3, 10**30])
@pytest.mark.parametrize("seed", range(5))
def test_the_lazy_flipper_on_a_larger_move(seed, depth):
    problem = binary_problem(seed, nodes=12, factors=25)
    fused, energies = dyninf.fuse(problem.model(), [0] * 12, [1] * 12, operator="lazy", depth=depth), problem.energies()
    near = min(depth, 12) >= (fused != np.indices(energies.shape).T).sum(axis=-1).T
    assert problem.energy(fused) == pytest.approx(energies[near].min())


@pytest.mark.parametrize("operator", ["qpbo", "ilp"])
@pytest.mark.parametrize("weight", [0.5, 4, 30, 1e15])
def test_a_wide_potts_factor_is_fused_optimally(weight, operator):
    costs = np.random.default_rng(0).normal(size=(16, 2))
    problem = Problem(list(costs), {0: Factor(tuple(range(16)), Potential("Potts"), weight)})
    fused = dyninf.fuse(problem.model(), [0] * 16, [1] * 16, operator=operator)
    assert problem.energy(fused) == pytest.approx(problem.optimum())


@pytest.mark.parametrize("operator", OPERATORS[1:])
@pytest.mark.parametrize("large", [1e12, 1e20, np.inf])
def test_two_bad_labellings_fuse_into_a_good_one_to_the_last_digit(operator, large):
    model = dyninf.Model([[large, 0], [0, large], [0, 1e-3], [2e-3, 0]])
    model.add_factors([[2, 3]], dyninf.Table([[0, large], [large, 0]]))
    assert dyninf.fuse(model, [0] * 4, [1] * 4, operator=operator).tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_fuser_tracks_its_energy_and_its_progress(operator):
    rng = np.random.default_rng(0)
    model = dyninf.grid(rng.random((9, 9, 5)), dyninf.TruncatedLinear(2), weights=0.2)
    fuser = Fuser(model._graph, np.zeros(81, np.int32), operator)
    for count in (1, 3, 1, 2, 1):
        before = fuser.energy
        improved = fuser.fuse(*rng.integers(0, 5, (count, 81), np.int32))
        assert (improved, fuser.energy) == (fuser.energy < before, model.energy(fuser.labels))
    assert not fuser.fuse(fuser.labels)
    assert not fuser.fuse()


@pytest.mark.parametrize("operator", OPERATORS)
def test_with_no_time_the_best_input_comes_back(operator):
    model = dyninf.Model([[0, 1], [3, 0]])
    assert dyninf.fuse(model, [0, 0], [1, 1], operator=operator, time_limit=0).tolist() == [1, 1]
    assert dyninf.fuse(dyninf.Model([]), [], [], operator=operator).shape == (0,)


def test_qpbo_changes_nothing_without_work_or_room():
    move = after_qpbo(binary_problem(0).model())[0]._move.problem
    move.variables["choice"], qpbo = 1, Qpbo()
    assert solve_qpbo(qpbo, move, 10**9) == NO_ROOM
    fit_qpbo(qpbo, move)
    assert solve_qpbo(qpbo, move, 0) == UNFINISHED
    assert move.variables["choice"].all()
    assert solve_qpbo(qpbo, move, 10**9) >= 0


def test_an_engine_lends_its_current_costs_and_is_not_changed():
    engine = dyninf.Engine(dyninf.grid(np.tile([0.0, 1.0], (2, 3, 1)), dyninf.Potts(), weights=0.1))
    engine.solve()
    engine.clamp([4], [1])
    assert dyninf.fuse(engine, np.zeros((2, 3)), np.ones(6)).tolist() == [[0, 0, 0], [0, 1, 0]]
    assert engine.solve().changed.tolist() == [4]


@pytest.mark.parametrize(
    ("labellings", "options", "message"),
    [
        (([0], [0, 0]), {}, "labels_a has shape"),
        (([0, 0], [0, 2]), {}, r"labels_b\[1\] is 2"),
        (([0, 0], [0, 0], [-1, 0]), {}, r"more\[0\]\[0\] is -1"),
        (([0, 0], [1, 1]), {"operator": "icm"}, "operator is 'icm'"),
        (([0, 0], [1, 1]), {"depth": 0}, "depth is 0"),
        (([0, 0], [1, 1]), {"time_limit": np.nan}, "time_limit is nan"),
        (([0, 0], [1, 1]), {"threads": 0}, "threads is 0"),
    ],
)
def test_bad_arguments_are_refused(labellings, options, message):
    with pytest.raises(ValueError, match=message):
        dyninf.fuse(dyninf.Model(np.zeros((2, 2))), *labellings, **options)


def test_only_models_and_engines_are_fused():
    with pytest.raises(TypeError, match="model must be"):
        dyninf.fuse(np.zeros((2, 2)), [0, 0], [1, 1])


@pytest.mark.parametrize("potential", [dyninf.Potts(), dyninf.TruncatedQuadratic(5), dyninf.Table(np.eye(6)[::-1])])
def test_the_short_way_for_pairwise_moves_agrees_with_the_general_one(potential):
    rng = np.random.default_rng(0)
    model = dyninf.grid(rng.random((20, 20, 6)), potential, weights=0.7)
    first, second = rng.integers(0, 6, (2, 400), np.int32)
    for start, other in ((first, second), (second, first)):
        short, general = Fuser(model._graph, start), Fuser(model._graph, start)
        assert short._fuse_pairwise(other, np.inf)
        assert general._fuse_any((other,), np.inf)
        assert short.energy == model.energy(short.labels) == pytest.approx(general.energy)


@pytest.mark.parametrize("operator", ["lazy", "ilp"])
def test_every_node_of_a_wide_factor_gets_its_turn(operator):
    best = np.arange(20) // 10
    model = dyninf.Model(1.0 - np.eye(2)[best])
    model.add_factors([range(20)], dyninf.Potts(), -0.01)
    assert (dyninf.fuse(model, np.zeros(20, int), np.ones(20, int), operator=operator) == best).all()


@pytest.mark.boundscheck
def test_fixing_a_node_for_one_wide_factor_leaves_room_for_another():
    model = dyninf.Model(np.random.default_rng(0).random((25, 3)))
    model.add_factors([range(13), [*range(13, 25), 12]], dyninf.Potts(), [1, -1])
    proposals = [np.full(25, 1), np.full(25, 2)]
    outcome = dyninf.fusion.run(model, proposals, "lazy", start=np.zeros(25, int))
    assert outcome.energy == pytest.approx(model.energy(outcome.labels))
    assert outcome.energy <= min(map(model.energy, proposals))
