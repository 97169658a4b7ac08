"""Kinds of input that often trouble MAP solvers, each with its right answer."""

import pickle

import numpy as np
import pytest

import dyninf
from tests.support import checks, examples, strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck


@pytest.fixture(params=strategies.SCHEDULES)
def engine_of(request):
    return lambda model: dyninf.Engine(model, schedule=request.param)


def answer(result):
    return result.labels.tolist(), result.energy, result.status


def chain(unaries=((0, 1, 2), (2, 0, 1), (1, 2, 0))):
    model = dyninf.Model(unaries)
    model.add_factors([[0, 1], [1, 2]], dyninf.Potts(), weights=0.25)
    return model


@pytest.mark.interpreted
@pytest.mark.parametrize("unaries", [[], np.zeros((0, 3)), [[2, 1]], [[3], [4]], [[1, 0, 2], [5], [-1, 0]]], ids=str)
def test_nodes_without_factors_take_their_argmin(engine_of, unaries):
    result = engine_of(dyninf.Model(unaries)).solve()
    assert answer(result) == ([np.argmin(row) for row in unaries], sum(map(min, unaries)), "optimal")


def test_an_engine_can_grow_from_nothing(engine_of):
    engine = engine_of(dyninf.Model([]))
    engine.solve()
    engine.add_factors([engine.add_nodes([[0, 3], [1, 0, 2]])], dyninf.Potts(), weights=2)
    assert answer(engine.solve()) == ([0, 0], 1, "optimal")


def test_nodes_with_one_label_pass_their_costs_on(engine_of):
    assert answer(engine_of(chain([[1], [0.375, 0], [2]])).solve()) == ([0, 0, 0], 3.375, "optimal")


@pytest.mark.parametrize("side", [3, 24])
def test_zero_weights_give_the_argmin(engine_of, side):
    costs = examples.blocks(side, side)
    result = engine_of(dyninf.grid(costs, dyninf.Potts(), weights=0)).solve()
    np.testing.assert_array_equal(result.labels, costs.argmin(axis=-1))


def test_factors_on_the_same_pair_add_and_follow_their_own_scope(engine_of):
    table = Potential("Table", (np.array([[3.0, 0, 5], [4, 6, 1]]),))
    flipped = Potential("Table", (np.array([[0.0, 0], [4, 5], [2, 0.5]]),))
    factors = {0: Factor((0, 2), table), 1: Factor((0, 2), table), 2: Factor((2, 0), flipped)}
    problem = Problem([np.zeros(2), np.zeros(1), np.zeros(3)], factors)
    assert problem.lp_optimum() == pytest.approx(2.5)  # repeated pairs can make the relaxation loose; these do not
    result = engine_of(problem.model()).solve()
    checks.check_result(problem, result)
    assert answer(result)[:2] == ([1, 0, 2], 2.5)


@pytest.mark.parametrize(
    ("potential", "weight"),
    [(examples.POTTS, -0.7), (Potential("Table", (np.array([[2.0, 0, 9], [0.5, 1, 0], [-3, 0, 4]]),)), 0.7)],
    ids=["negative", "no metric"],
)
def test_factors_that_graph_cuts_refuse_get_a_valid_bound(engine_of, potential, weight):
    problem = examples.grid_problem(examples.blocks(2, 3, n_labels=3), potential, weight)
    checks.check_result(problem, engine_of(problem.model()).solve())


def test_the_most_probable_labelling_wins_and_probability_zero_forbids(engine_of):
    likelihoods, joint = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.5, 0], [0.3, 0.2]])
    with np.errstate(divide="ignore"):
        for convert in (dyninf.costs_from_probabilities, lambda p: dyninf.costs_from_scores(np.log(p))):
            result = engine_of(dyninf.grid(convert(likelihoods[None]), dyninf.Table(convert(joint)))).solve()
            assert answer(result) == ([[0, 0]], pytest.approx(-np.log(0.9 * 0.2 * 0.5)), "optimal")


def test_a_weight_on_each_edge_stores_no_table_for_each():
    costs, table, rng = np.zeros((20, 20, 8)), dyninf.Table(np.eye(8)), np.random.default_rng(0)
    varied, even = dyninf.grid(costs, table, [rng.random((19, 20)), rng.random((20, 19))]), dyninf.grid(costs, table)
    assert len(pickle.dumps(varied)) == len(pickle.dumps(even)) < even.n_factors * np.eye(8).nbytes / 2


def read_only(array):
    return np.broadcast_to(array, array.shape)


class Tensor:
    """Speaks only NumPy's array protocol, as a CPU tensor of another library does."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return np.array(self.array, dtype)


FORMS = {
    "lists": np.ndarray.tolist,
    **{name: lambda array, name=name: array.astype(name) for name in ("uint8", "int32", "float16", "float32", ">f8")},
    "fortran": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read_only": read_only,
    "tensor": Tensor,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_kind_of_array_gives_the_result_of_clean_float64(form):
    def run(convert):
        rng = np.random.default_rng(0)

        def costs(*shape):
            return convert(rng.integers(9, size=shape).astype(float))

        def ids(values):
            is_float = np.asarray(convert(np.array(values))).dtype.kind == "f"
            return values if is_float else convert(np.array(values))

        model = dyninf.Model(costs(4, 3))
        model.add_factors(ids([[0, 1], [2, 1]]), dyninf.Table(costs(2, 3, 3)), weights=costs(2))
        engine = dyninf.Engine(model)
        engine.add_nodes(costs(2, 3))
        engine.add_factors(ids([[2, 3], [3, 4]]), dyninf.Potts(), weights=costs(2))
        engine.set_unaries(ids([3, 0]), costs(2, 3))
        engine.add_to_unaries(ids([1, 2]), costs(2, 3))
        engine.set_weights(ids([0, 2]), costs(2))
        engine.set_potential(ids([3, 1]), dyninf.Table(costs(2, 3, 3)))
        engine.clamp(ids([4, 5]), ids([2, 1]))
        labels = ids([0, 1, 2, 0, 2, 1])
        picture = dyninf.grid(costs(2, 3, 4), dyninf.Potts(), [costs(1, 3), costs(2, 2)])
        return answer(engine.solve(start=labels)), engine.energy(labels), answer(dyninf.solve(picture))

    assert run(FORMS[form]) == run(np.asarray)


@pytest.mark.parametrize("never", [np.inf, 1e20, 1e100])
@pytest.mark.parametrize("side", [3, 20])
def test_small_costs_decide_beside_never(engine_of, never, side):
    costs = 1e-3 * examples.blocks(side, side, n_labels=2)
    expected = engine_of(dyninf.grid(costs, dyninf.Potts(), 5e-4)).solve()
    table = np.array([[0, 5e-4, never], [5e-4, 0, never], [never, never, 0]])
    result = engine_of(dyninf.grid(np.dstack([costs, np.full((side, side), never)]), dyninf.Table(table))).solve()
    assert result.energy == pytest.approx(expected.energy, abs=1e-5)
    assert result.energy - 1e-5 <= result.bound <= expected.energy + 1e-12


@pytest.mark.interpreted
def test_infeasibility_is_proved_and_lifted(engine_of):
    model = dyninf.Model(np.tile([0.0, 1.0], (4, 1)))
    model.add_factors([[0, 1], [1, 2], [2, 3]], dyninf.Table(np.where(np.eye(2), 0, np.inf)))
    engine = engine_of(model)
    engine.clamp([0, 3], [0, 1])
    result = engine.solve()
    assert (result.status, result.energy, result.bound, result.gap) == ("infeasible", np.inf, np.inf, 0)
    engine.release([0])
    assert answer(engine.solve()) == ([1, 1, 1, 1], 4, "optimal")
    engine.release([3])
    assert answer(engine.solve()) == ([0, 0, 0, 0], 0, "optimal")


@pytest.mark.parametrize("side", [3, 24])
@pytest.mark.parametrize("potential", [dyninf.Potts(), dyninf.Table(np.eye(3))], ids=["agree", "differ"])
def test_equal_costs_end_in_a_consistent_optimum(engine_of, side, potential):
    result = engine_of(dyninf.grid(np.ones((side, side, 3)), potential)).solve()
    assert (result.energy, result.status) == (side * side, "optimal")


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1e-60, 0), (1e60, 0), (1, 1e6)])
@pytest.mark.parametrize("side", [4, 20])
def test_the_unit_and_origin_of_costs_do_not_matter(scale, shift, side):
    costs = examples.blocks(side, side)
    expected = dyninf.solve(dyninf.grid(costs, dyninf.Potts(), 0.5))
    result = dyninf.solve(dyninf.grid(scale * costs + shift, dyninf.Potts(), 0.5 * scale))
    assert result.status == expected.status == "optimal"
    np.testing.assert_array_equal(result.labels, expected.labels)


@pytest.mark.interpreted
def test_constraints_replace_add_up_and_lift(engine_of):
    engine = engine_of(chain())
    engine.clamp([0, 0], [1, 2])
    engine.forbid([1], [1])
    engine.forbid([1], [2])
    engine.set_unaries([0, 1], engine.unaries([0, 1]))
    assert answer(engine.solve()) == ([2, 0, 2], 4.5, "optimal")
    engine.clamp([0, 1, 2], 0)
    assert answer(engine.solve()) == ([0, 0, 0], 3, "optimal")
    assert engine.energy([1, 0, 0]) == np.inf
    engine.clamp([1], [2])
    assert engine.solve().status == "infeasible"
    engine.release([0, 1, 2])
    assert answer(engine.solve()) == ([0, 1, 2], 0.5, "optimal")


def test_an_empty_edit_and_a_second_solve_are_free(engine_of):
    engine = engine_of(examples.spin_glass(5).model())
    first = engine.solve()
    engine.set_unaries([], np.zeros((0, 2)))
    engine.add_to_unaries(np.zeros(25, bool), 1.0)
    engine.set_weights([], [])
    engine.set_potential([], dyninf.Potts())
    engine.clamp([], [])
    engine.forbid([], [])
    engine.release([])
    engine.remove_factors([])
    engine.add_nodes([])
    engine.add_factors(np.zeros((0, 2), int), dyninf.Potts())
    second = engine.solve()
    assert (answer(second), second.bound, second.messages, len(second.changed)) == (answer(first), first.bound, 0, 0)


def test_a_node_or_factor_twice_in_one_edit():
    engine = dyninf.Engine(chain())
    engine.set_unaries([0, 0], [[9, 9, 9], [1, 2, 3]])
    engine.add_to_unaries([0, 0], [[10, 0, 0], [100, 0, 1]])
    engine.set_weights([0, 0], [7, 0.5])
    engine.set_potential([0, 0], dyninf.Table(np.array([np.ones((3, 3)), np.eye(3)])))
    np.testing.assert_array_equal(engine.unaries([0]), [[111, 2, 4]])
    np.testing.assert_array_equal(engine.table(0), 0.5 * np.eye(3))
    assert answer(engine.solve()) == ([1, 1, 2], 2.75, "optimal")


def test_editing_one_user_of_a_shared_table_leaves_the_others():
    engine = dyninf.Engine(dyninf.grid(np.zeros((1, 4, 2)), dyninf.Table(np.array([[1.0, 2], [3, 4]]))))
    engine.set_potential([0], dyninf.Table(np.eye(2)))
    engine.remove_factors([1])
    engine.add_factors([[0, 3]], dyninf.Table(np.zeros((2, 2))))
    np.testing.assert_array_equal(engine.table(2), [[1, 2], [3, 4]])


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 2)])
def test_edits_take_masks_and_scalars_and_labels_keep_the_grids_shape(shape):
    engine = dyninf.Engine(dyninf.grid(np.zeros((*shape, 3)), dyninf.Potts(), 0.01))
    mask = np.random.default_rng(0).random(shape) < 0.5
    engine.clamp(mask, 2)
    engine.set_unaries(~mask, [1, 0, 1])
    engine.add_to_unaries(0, 5)
    result = engine.solve(start=np.zeros(shape, int))
    np.testing.assert_array_equal(result.labels, 1 + mask)
    np.testing.assert_array_equal(result.labels_at(mask), np.full(mask.sum(), 2))
    assert engine.messages_sent().shape == engine.to_model().shape == shape
    assert 5 < result.energy < 6


@pytest.mark.parametrize("never", [1e9, 1e12, 1e20])
@pytest.mark.parametrize("with_costs", [12, 3])
def test_small_costs_decide_a_proof_when_most_terms_mean_never(never, with_costs):
    rng = np.random.default_rng(3)
    costs = np.zeros((12, 2))
    costs[:with_costs, 1] = -rng.random(with_costs)
    pairs = np.array([rng.permutation(12)[:2] for _ in range(45)] + [[0, 1], [1, 2], [2, 0]])
    problem = examples.pairwise(costs, pairs, Potential("Table", (np.array([[0, 0], [0, never]]),)), 1.0)
    checks.check_result(problem, dyninf.solve(problem.model()))


def test_an_edit_counts_under_huge_weights():
    costs = np.random.default_rng(0).random((12, 12, 2))
    engine = dyninf.Engine(dyninf.grid(costs, dyninf.Potts(), 1e12, neighbours=8))
    costs[:4, :, engine.solve().labels[0, 0]] += 1
    engine.set_unaries(None, costs)
    assert engine.solve().energy == pytest.approx(costs.sum(axis=(0, 1)).min())


@pytest.mark.parametrize("shape", [(1, 40), (1, 1000), (60, 60)])
@pytest.mark.parametrize("cost_of_differing", [1, np.inf])
def test_a_clamp_spreads_through_ties_however_far_it_must(shape, cost_of_differing):
    table = dyninf.Table(np.where(np.eye(2), 0, cost_of_differing))
    engine = dyninf.Engine(dyninf.grid(np.zeros((*shape, 2)), table))
    engine.solve()
    engine.clamp(np.arange(shape[0]) * shape[1], 1)
    assert engine.solve().energy == 0


@pytest.mark.parametrize("weight", [5, 50])
def test_an_edit_of_a_stiff_chain_is_settled_exactly(weight):
    for seed in range(10):
        engine = dyninf.Engine(dyninf.grid(np.random.default_rng(seed).random((1, 300, 2)), dyninf.Potts(), weight))
        engine.add_to_unaries(150, 30 * (np.arange(2) == engine.solve().labels[0, 150]))
        assert engine.solve().status == "optimal"


def test_integers_beyond_int64_are_costs():
    assert dyninf.Model([[1, 10**20]]).energy([1]) == 1e20


@pytest.mark.parametrize("nodes", [np.eye(3, dtype=np.uint8), np.nonzero(np.eye(3)), (1, 2)])
def test_integer_masks_and_coordinates_are_not_taken_for_ids(nodes):
    with pytest.raises(ValueError, match=r"booleans|ravel_multi_index"):
        dyninf.Engine(dyninf.grid(np.zeros((3, 3, 2)), dyninf.Potts())).clamp(nodes, 1)


def test_ctrl_c_while_adding_factors_leaves_the_engine_valid(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    problem = examples.spin_glass(3)
    engine = dyninf.Engine(problem.model())
    monkeypatch.setattr("dyninf.model.storage.add_factors", interrupt)
    with pytest.raises(KeyboardInterrupt):
        engine.add_factors([[0, 8]] * 100_000, dyninf.Potts())
    checks.check_result(problem, engine.solve())


@pytest.mark.parametrize("seed", range(20))
def test_large_tables_on_a_chain_match_dynamic_programming(seed):
    """Mostly flat tables with a few clashes, where most of a table is skipped."""
    rng = np.random.default_rng(seed)
    costs = rng.normal(size=(6, 20)) * rng.choice([0.1, 5])
    tables = np.where(rng.random((5, 20, 20)) < rng.choice([0.05, 0.9]), rng.choice([1, 9, np.inf], (5, 20, 20)), 0)
    best = costs[0]
    for row, table in zip(costs[1:], tables, strict=True):
        best = row + (best[:, None] + table).min(axis=0)
    for schedule in ("auto", "trws"):
        result = dyninf.solve(dyninf.grid(costs[None], dyninf.Table(tables)), schedule=schedule)
        assert (result.energy, result.bound) == pytest.approx((best.min(),) * 2, abs=1e-6)


def test_an_edit_wakes_a_gap_that_sleeps_beside_it():
    problem = examples.odd_cycle()
    engine = dyninf.Engine(problem.model())
    engine.solve()
    for factor in range(3):
        with engine.branch():
            engine.remove_factors(factor)
            assert engine.solve().energy == 0
