"""The minimum cut of a whole model, in one part and in several, against brute force and PyMaxflow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from dyninf import tuning
from dyninf.engine.whole_model import cut as cutting
from tests.support import checks, examples, strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck
THREADS = pytest.mark.parametrize("threads", [1, 2, 3])
USUAL_TURN = tuning.WORK_BEFORE_CUT


@pytest.fixture(scope="module", autouse=True)
def small_models_are_cut_in_parts():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "SMALLEST_WHOLE_MODEL": 1,
            "NODES_PER_THREAD": 2,
            "WIDEST_SEAM": 1,
            "WORK_BEFORE_CUT": 1,
        }.items():
            patch.setattr(tuning, name, value)
        yield


def by_pymaxflow(costs, pairs, weights):
    peer = pytest.importorskip("maxflow").Graph[float]()
    peer.add_grid_tedges(peer.add_nodes(len(costs)), costs[:, 1], costs[:, 0])
    peer.add_edges(*pairs.T, weights, weights)
    return peer.maxflow()


@given(st.sampled_from(strategies.ANY), st.integers(1, 3), st.data())
def test_a_run_of_cuts_keeps_every_promise(palette, threads, data):
    problem = examples.pairwise(np.zeros((9, 2)), examples.lattice(3, 3), examples.POTTS, palette.unit)
    engine = dyninf.Engine(problem.model(), threads=threads)
    for _ in range(5):
        problem.unaries = list(data.draw(palette.costs((9, 2))))
        engine.set_unaries(None, problem.unaries)
        if data.draw(st.booleans()):
            for factor in problem.factors.values():
                factor.weight = abs(data.draw(strategies.weights(factor.potential, palette)))
            engine.set_weights(None, [factor.weight for factor in problem.factors.values()])
        results = [engine.solve(time_limit=data.draw(st.sampled_from([None, 0, 60]))), engine.solve()]
        for result in results:
            checks.check_result(problem, result)
        checks.check_monotone(results)
    checks.check_reparameterization(problem, engine)


@THREADS
@pytest.mark.interpreted
def test_tables_constraints_and_removed_factors_are_cut_exactly(threads):
    rng = np.random.default_rng(threads)
    problem = Problem(list(rng.normal(size=(12, 2))))
    for index, pair in enumerate(examples.lattice(4, 3)):
        table = rng.normal(size=(2, 2))
        table[0, 1] += max(0, np.trace(table) - table[0, 1] - table[1, 0]) + rng.random()
        potential = Potential("Table", (table,)) if index % 3 else examples.POTTS
        problem.factors[index] = Factor(tuple(rng.permutation(pair)), potential)
    engine = dyninf.Engine(problem.model(), threads=threads)
    engine.remove_factors(4)
    del problem.factors[4]
    for frame in range(12):
        problem.release(frame - 1) if frame else None
        engine.release(None)
        problem.clamps[frame] = frame % 2
        engine.clamp(frame, frame % 2)
        problem.unaries = list(rng.normal(size=(12, 2)))
        engine.set_unaries(None, problem.unaries)
        if frame % 3 == 0:
            for factor in problem.factors.values():
                factor.weight = rng.random()
            engine.set_weights(list(problem.factors), [factor.weight for factor in problem.factors.values()])
        result = engine.solve()
        assert (result.status, result.messages) == ("optimal", 0)
        assert result.energy == engine.energy(result.labels) == pytest.approx(problem.optimum(), rel=1e-12)


@THREADS
@pytest.mark.parametrize("step", [1, 60])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_clip_is_cut_exactly_and_repeatably(threads, step, shuffled, monkeypatch):
    monkeypatch.setattr(tuning, "SHORT_CUT_STEP", step)
    rng = np.random.default_rng(0)
    order = rng.permutation(900) if shuffled else np.arange(900)
    pairs, model = order.argsort()[examples.lattice(30, 30)], dyninf.Model(np.zeros((900, 2)))
    model.add_factors(pairs, dyninf.Potts())
    engines = [dyninf.Engine(model, threads=threads) for _ in range(2)]
    for frame in range(16):
        costs = examples.blocks(30, 30, 2, noise=1, seed=frame // 4).reshape(-1, 2)[order] + 4
        costs += rng.normal(0, 0.1, costs.shape)
        costs[order % 30 < 5] = 4  # where any flow is a tie
        if frame % 6 == 0:
            weights = rng.random(len(pairs))
        for engine in engines:
            engine.set_unaries(None, costs)
            if frame % 6 == 0:
                engine.set_weights(None, weights)
        result, again = (engine.solve(time_limit=60) for engine in engines)
        optimum = by_pymaxflow(costs, pairs, weights)
        assert (result.status, result.messages) == ("optimal", 0)
        assert result.energy == pytest.approx(optimum, rel=1e-12)
        assert (result.trace.bound <= optimum * (1 + 1e-12)).all()
        assert (result.bound, result.labels.tolist()) == (again.bound, again.labels.tolist())


@THREADS
def test_the_energy_keeps_its_last_digit_when_the_engine_takes_over(threads):
    for seed in range(300):
        rng = np.random.default_rng(seed)
        costs = rng.normal(size=(4, 4, 2)) + rng.normal(size=(4, 4, 1)) * 10.0 ** rng.integers(0, 12, (4, 4, 1))
        engine = dyninf.Engine(dyninf.grid(costs, dyninf.Potts(), 0.3), threads=threads)
        result = engine.solve(gap=0)
        assert result.energy == engine.energy(result.labels)
        engine.checkpoint()
        assert engine.solve().energy == result.energy


@THREADS
def test_huge_flows_are_dropped_with_their_cause(threads):
    rng, pairs = np.random.default_rng(0), examples.lattice(3, 4)
    problem = examples.pairwise(np.zeros((12, 2)), pairs, examples.POTTS, 1e-3)
    for factor in list(problem.factors.values())[::2]:
        factor.weight = 1e12
    engine = dyninf.Engine(problem.model(), threads=threads)
    for size in (1e12, 1e-3, 1e-3, 1e12, 1e-3):
        problem.unaries = list(size * rng.random((12, 2)))
        engine.set_unaries(None, problem.unaries)
        result = engine.solve()
        assert result.status == "optimal"
        assert result.messages == 0 or size == 1e12  # a huge flow has too few digits to prove the small costs
        assert result.energy == pytest.approx(problem.optimum(), rel=1e-12)
    checks.check_reparameterization(problem, engine)


@pytest.mark.parametrize("kernel", ["load_costs", "join_blocks", "read_cut", "take_labelling"])
def test_ctrl_c_at_any_stage_leaves_no_false_proof(kernel, monkeypatch):
    def interrupt(*arguments):
        original(*arguments)
        raise KeyboardInterrupt

    original, pairs = getattr(cutting, kernel), examples.lattice(12, 12)
    engine = dyninf.Engine(dyninf.grid(np.zeros((12, 12, 2)), dyninf.Potts(), 0.5), threads=2)
    for seed in range(4):
        costs = np.random.default_rng(seed).random((144, 2))
        engine.set_unaries(None, costs)
        with monkeypatch.context() as patch:
            patch.setattr(cutting, kernel, interrupt)
            with pytest.raises(KeyboardInterrupt):
                engine.solve()
        result = engine.solve()
        assert (result.energy, result.bound) == pytest.approx((by_pymaxflow(costs, pairs, np.full(264, 0.5)),) * 2)


def test_a_model_with_no_narrow_seam_is_cut_in_one_part(monkeypatch):
    monkeypatch.setattr(tuning, "WIDEST_SEAM", 0.1)
    rng = np.random.default_rng(0)
    for order, count in ((np.arange(900), 4), (rng.permutation(900), 1)):
        model = dyninf.Model(rng.random((900, 2)))
        model.add_factors(order[examples.lattice(30, 30)], dyninf.Potts(), 0.2)
        engine = dyninf.Engine(model, threads=2)
        assert engine.solve(gap=1e-9).status == "optimal"
        assert engine._whole._cut._cut.partition.count == count


def test_long_paths_between_a_few_seeds_are_found_only_once(monkeypatch):
    loads, load = [], cutting.WholeCut._load
    monkeypatch.setattr(cutting.WholeCut, "_load", lambda self: loads.append(self) or load(self))
    pairs, costs = examples.lattice(60, 60), np.zeros((3600, 2))
    costs[:60, 0] = costs[-60:, 1] = 100
    weights, model = np.random.default_rng(0).random(len(pairs)), dyninf.Model(costs)
    model.add_factors(pairs, dyninf.Potts(), weights)
    result = dyninf.Engine(model, threads=2).solve()
    assert (result.status, result.messages, len(loads)) == ("optimal", 0, 1)
    assert result.energy == pytest.approx(by_pymaxflow(costs, pairs, weights), rel=1e-12)


@pytest.mark.parametrize("shape", ["star", "grid and hub", "chain"])
def test_hubs_and_chains_take_no_quadratic_work(shape, monkeypatch):
    monkeypatch.setattr(tuning, "WORK_BEFORE_CUT", USUAL_TURN)
    rng, nodes = np.random.default_rng(0), 20_000
    costs, spokes = rng.normal(size=(nodes, 2)), np.c_[np.zeros(nodes - 1, int), 1:nodes]
    if shape == "chain":  # every path leads from one half to the other
        costs = np.c_[np.zeros(nodes), np.linspace(-1e-3, 1.1e-3, nodes)]
        model = dyninf.grid(costs.reshape(-1, 1, 2), dyninf.Potts(), 1e3)
    else:
        model = dyninf.Model(costs) if shape == "star" else dyninf.grid(costs.reshape(-1, 100, 2), dyninf.Potts(), 0.5)
        model.add_factors(spokes, dyninf.Potts(), 2 * rng.random(nodes - 1) if shape == "star" else 0.2)
    works, push = [], cutting.push_flow

    def counted(search, work):
        before, is_maximal = search.work, push(search, work)
        works.append(search.work - before)
        return is_maximal

    monkeypatch.setattr(cutting, "push_flow", counted)
    assert dyninf.Engine(model, threads=1).solve(gap=1e-6).gap <= 1e-6
    assert sum(works) < 1000 * model.n_factors


def test_a_copy_and_a_snapshot_know_which_factor_ruled_out_the_cut(tmp_path):
    engine = dyninf.Engine(examples.spin_glass(50).model(), fusion=False)
    engine.solve()
    engine.add_to_unaries(slice(0, 2000), np.random.default_rng(0).normal(size=(2000, 2)))
    engine.save(tmp_path / "engine")
    engines = [engine.copy(), dyninf.Engine.load(tmp_path / "engine"), engine]
    assert len({each.solve(callback=lambda _: False).trace["messages"].tobytes() for each in engines}) == 1
