"""The short way for pairwise moves, in runs of a few factors on threads, against brute force and thinqpbo."""

import numpy as np
import pytest

import dyninf
from dyninf import tuning
from dyninf.primal.operators.fuser import Fuser
from tests.support import examples
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(tuning, "PRICING_RUN", 5)


def fused(model, start, other, threads=2):
    fuser = Fuser(model._graph, np.asarray(start, np.int32), threads=threads)
    improved = fuser._fuse_pairwise(np.asarray(other, np.int32), np.inf)
    assert improved == (fuser.energy < model.energy(start))
    assert improved or (fuser.labels == start).all()
    return fuser.labels


@pytest.mark.interpreted
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("submodular", [False, True])
def test_it_beats_both_inputs_and_is_optimal_on_a_submodular_move(tied, submodular):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        costs = rng.integers(-2, 3, (11, 16)) * 1.0 if tied else rng.normal(size=(11, 16))
        problem = Problem(list(costs[10].reshape(8, 2)))
        for index in range(0, 20, 2):  # two factors a pair, of which only the sum need be submodular
            pair, weight, table = (
                tuple(rng.permutation(8)[:2]),
                costs[index // 2, 4],
                costs[index // 2, :4].reshape(2, 2),
            )
            if submodular:
                table[0, 1] += max(0, np.trace(table) - table[0, 1] - table[1, 0] - 2 * weight)
            problem.factors[index] = Factor(pair, Potential("Table", (table,)))
            problem.factors[index + 1] = Factor(pair[::-1], Potential("Potts"), weight)
        start = rng.integers(0, 2, 8) * (not submodular)
        other = np.where(rng.random(8) < 0.8, 1 - start, start)
        energy = problem.energy(fused(problem.model(), start, other))
        assert energy <= min(problem.energy(start), problem.energy(other)) + 1e-9
        if submodular:
            assert energy == pytest.approx(problem.energies()[tuple(slice(1 + label) for label in other)].min())


@pytest.mark.parametrize("weight", [0.1, 0.4, 2])
def test_it_keeps_every_label_that_thinqpbo_proves_on_any_number_of_threads(weight):
    thinqpbo = pytest.importorskip("thinqpbo")
    rng, pairs = np.random.default_rng(0), examples.lattice(25, 25)
    costs, weights = rng.random((625, 3)), weight * rng.random(len(pairs))
    model = dyninf.Model(costs)
    model.add_factors(pairs, dyninf.Potts(), weights)
    candidates = rng.integers(0, 3, (625, 2))
    peer = thinqpbo.QPBODouble()
    peer.add_node(625)
    for node, labels in enumerate(candidates):
        peer.add_unary_term(node, *costs[node, labels])
    for (first, second), size in zip(pairs, weights, strict=True):
        peer.add_pairwise_term(first, second, *(size * (candidates[first, :, None] != candidates[second])).ravel())
    peer.solve()
    choices = np.array([peer.get_label(node) for node in range(625)])
    labels, *others = (fused(model, *candidates.T, threads) for threads in (1, 2, 3))
    assert (labels == others).all()
    assert (choices >= 0).sum() > 200
    assert (labels == candidates[np.arange(625), choices])[choices >= 0].all()


@pytest.mark.parametrize("obstacle", ["forbidden label", "huge weight", "wide factor"])
def test_a_move_declined_in_its_last_run_is_fused_the_long_way(obstacle):
    rng = np.random.default_rng(0)
    problem = examples.pairwise(rng.random((12, 2)), examples.lattice(3, 4), examples.POTTS, 0.1)
    if obstacle == "forbidden label":
        problem.unaries[11][1] = np.inf
    else:
        scope, weight = ((0, 11), 1e12) if obstacle == "huge weight" else ((0, 5, 11), 0.3)
        problem.factors[len(problem.factors)] = Factor(scope, examples.POTTS, weight)
    model, inputs = problem.model(), np.indices((2, 12), np.int32)[0]
    assert Fuser(model._graph, inputs[0], threads=2)._fuse_pairwise(inputs[1], np.inf) is None
    assert problem.energy(dyninf.fuse(model, *inputs, threads=2)) == pytest.approx(problem.optimum())


def test_a_model_with_no_factors_or_no_difference_is_fused():
    model = dyninf.Model([[0, 1], [1, 0]])
    assert fused(model, [1, 0], [0, 1]).tolist() == [0, 1]
    assert fused(model, [1, 0], [1, 0]).tolist() == [1, 0]
