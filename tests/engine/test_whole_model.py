"""Edits of the whole model: the stream of sweeps and the minimum cut, against brute force and peers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from dyninf import tuning
from tests.support import checks, examples, strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck
EDITS = ["unaries", "weights", "signs", "clamp", "release", "mark"]


@pytest.fixture(scope="module", autouse=True)
def small_models_count_as_large():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"SMALLEST_WHOLE_MODEL": 1, "NODES_PER_THREAD": 2, "WORK_BEFORE_CUT": 1}.items():
            patch.setattr(tuning, name, value)
        yield


@given(st.sampled_from([2, 2, 3, 9]), st.sampled_from(strategies.ANY), st.integers(1, 3), st.data())
def test_any_run_of_whole_and_small_edits_keeps_every_promise(labels, palette, threads, data):
    draw, nodes = data.draw, 4 if labels == 9 else 6
    pairs = draw(st.lists(st.permutations(range(nodes)).map(lambda order: order[:2]), min_size=nodes, max_size=12))
    problem = examples.pairwise(np.zeros((nodes, labels)), pairs, examples.POTTS, palette.unit)
    engine = dyninf.Engine(problem.model(), threads=threads)
    for _ in range(5):
        for edit in draw(st.lists(st.sampled_from(EDITS), unique=True)):
            if edit == "unaries":
                problem.unaries = list(draw(palette.costs((nodes, labels))))
                engine.set_unaries(None, problem.unaries)
            elif edit in ("weights", "signs"):
                for factor in problem.factors.values():
                    weight = draw(strategies.weights(factor.potential, palette))
                    factor.weight = weight if edit == "signs" else abs(weight)
                engine.set_weights(None, [factor.weight for factor in problem.factors.values()])
            elif edit == "clamp":
                problem.clamps[0] = draw(strategies.labels_of(problem, 0))
                engine.clamp(0, problem.clamps[0])
            elif edit == "release":
                problem.release(0)
                engine.release(0)
            else:
                twin = engine.copy()
                with engine.branch():
                    engine.set_unaries(None, draw(palette.costs((nodes, labels))))
                    engine.solve(gap=0.1)
                checks.check_same_state(engine.copy(), twin)
        options = st.sampled_from([{}, {"gap": 1e-3}, {"gap": 0.5}, {"time_limit": 0}])
        results = [engine.solve(**draw(options)) for _ in range(2)]
        for result in results:
            checks.check_result(problem, result)
        checks.check_monotone(results)
    checks.check_reparameterization(problem, engine)
    checks.check_caches(problem, engine)


@given(strategies.seeds, st.sampled_from([1e12, 1e15]), st.integers(1, 2))
def test_a_stream_keeps_the_exact_energy_when_huge_terms_come_and_go(seed, huge, threads):
    rng = np.random.default_rng(seed)
    engine = dyninf.Engine(dyninf.grid(np.zeros((5, 5, 3)), dyninf.Potts()), threads=threads)
    engine.solve()
    engine.set_unaries(None, np.where(rng.random((25, 3)) < 0.15, huge, 1e-3 * rng.normal(size=(25, 3))))
    engine.set_weights(None, np.where(rng.random(40) < 0.2, huge, 1e-3))
    for options in ({"time_limit": 0}, {"gap": 0.5}, {"gap": 1e-3}, {}):
        result = engine.solve(**options)
        assert result.energy == engine.energy(result.labels)


@given(strategies.seeds)
def test_a_stream_keeps_the_old_labelling_if_that_is_still_better(seed):
    costs, rng = examples.blocks(12, 12, noise=2, seed=seed), np.random.default_rng(seed)
    engine = dyninf.Engine(dyninf.grid(costs, dyninf.Potts(), 3))
    old = engine.solve(exact=True).labels
    engine.set_unaries(None, costs + rng.normal(0, 0.3, costs.shape))
    engine.set_weights(None, 12)
    assert engine.solve(time_limit=0).energy <= engine.energy(old) + 1e-3


@given(st.integers(0, 999), st.sampled_from([1e-9, 1, 1e9]))
def test_submodular_tables_are_solved_exactly_and_their_flow_reads_as_messages(seed, unit):
    rng = np.random.default_rng(seed)
    problem = Problem(list(unit * rng.normal(size=(9, 2))))
    for index, pair in enumerate(examples.lattice(3, 3)):
        table = rng.normal(size=(2, 2))
        table[0, 1] += max(0, np.trace(table) - table[0, 1] - table[1, 0]) + rng.random()
        problem.factors[index] = Factor(tuple(rng.permutation(pair)), Potential("Table", (unit * table,)))
    engine = dyninf.Engine(problem.model())
    result = engine.solve()
    assert (result.status, result.messages) == ("optimal", 0)
    assert (result.energy, engine.sum_of_minima) == pytest.approx((problem.optimum(),) * 2, rel=1e-12)


def test_a_cut_follows_a_clip_into_a_model_that_is_not_submodular_and_back():
    maxflow = pytest.importorskip("maxflow")
    rng, pairs = np.random.default_rng(0), examples.lattice(30, 30)
    engine = dyninf.Engine(dyninf.grid(np.zeros((30, 30, 2)), dyninf.Potts()))
    for frame in range(12):
        costs, weights = examples.blocks(30, 30, 2, noise=1, seed=frame // 3).reshape(-1, 2), rng.random(len(pairs))
        engine.set_unaries(None, costs)
        engine.set_weights(None, weights - (frame == 5))
        result = engine.solve()
        if frame != 5:
            peer = maxflow.Graph[float]()
            peer.add_grid_tedges(peer.add_nodes(900), costs[:, 1], costs[:, 0])
            peer.add_edges(*pairs.T, weights, weights)
            assert (result.status, result.messages) == ("optimal", 0)
            assert result.energy == pytest.approx(peer.maxflow(), rel=1e-12)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_stream_meets_its_gap_repeatably_with_a_true_bound(threads):
    def run():
        rng, engine = np.random.default_rng(0), dyninf.Engine(dyninf.grid(costs, dyninf.Potts(), 0.7), threads=threads)
        for _ in range(4):
            engine.set_unaries(None, costs + rng.normal(0, 0.1, costs.shape))
            result = engine.solve(gap=1e-4)
        return engine, result

    costs = examples.blocks(60, 60, noise=1) + 2
    (engine, result), (_, again) = run(), run()
    reference = dyninf.solve(engine.to_model(), schedule="trws")
    assert result.gap <= 1e-4
    assert result.bound <= reference.energy
    assert result.energy == pytest.approx(engine.energy(result.labels), rel=1e-14)
    assert (result.bound, result.messages) == (again.bound, again.messages)
    assert engine.solve(gap=1e-4).messages == 0
    assert engine.sum_of_minima >= result.bound


@pytest.mark.parametrize("seed", range(6))
def test_an_unfinished_flow_through_huge_weights_gives_a_true_bound(seed):
    rng = np.random.default_rng(seed)
    model = dyninf.grid(rng.random((46, 46, 2)) - 1, dyninf.Potts(), 0.3)
    engine = dyninf.Engine(model)
    engine.set_weights(None, np.where(rng.random(model.n_factors) < 0.005, 1e18, 0.3))
    reached = dyninf.solve(engine.to_model(), schedule="trws").energy
    assert engine.solve(time_limit=0).bound <= reached


def test_huge_unaries_that_cancel_leave_a_stream_its_bound():
    costs = np.random.default_rng(0).random((46, 46, 3)) - 1
    costs[0, 0] = costs[-1, -1] = 0
    reached = dyninf.solve(dyninf.grid(costs, dyninf.Potts(), 0.3)).energy
    costs[0, 0], costs[-1, -1] = 1e17, -1e17
    assert dyninf.solve(dyninf.grid(costs, dyninf.Potts(), 0.3), gap=1e-4).bound <= reached


@pytest.mark.parametrize("labels", [2, 4])
def test_solves_that_are_all_cut_short_still_advance(labels):
    costs = examples.blocks(60, 60, labels, noise=1) + 2
    engine = dyninf.Engine(dyninf.grid(costs, dyninf.Potts(), 0.7))
    for _ in range(30):
        engine.set_unaries(None, costs)
        result = engine.solve(time_limit=1e-9)
    assert result.gap < 1e-3
