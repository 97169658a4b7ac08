"""`Hinge` against brute force and finite differences."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import assume, given, settings

import dyninf
from dyninf.learning import Hinge
from tests.support import examples, strategies

CLASS_WEIGHTS = np.array([0.5, 2.0, 0.0, 1.0])


def brute_force(problem, truth, class_weights):
    energies = problem.energies()
    wrong = [
        class_weights[label] * (axis != label) for axis, label in zip(np.indices(energies.shape), truth, strict=True)
    ]
    return (problem.energy(truth) - energies + sum(wrong)).max()


@settings(max_examples=60)
@given(strategies.problems(strategies.MODERATE), strategies.seeds)
def test_the_loss_is_that_of_brute_force(problem, seed):
    assume(problem.unaries and problem.optimum() < np.inf)
    rng, model = np.random.default_rng(seed), problem.model()
    class_weights = CLASS_WEIGHTS[: max(problem.counts)]
    exact, rough = Hinge(model, class_weights, exact=True), Hinge(model, class_weights, time_limit=0)
    for _ in range(3):
        feasible = np.argwhere(np.isfinite(problem.energies()))
        truth = feasible[rng.integers(len(feasible))]
        expected = brute_force(problem, truth, class_weights)
        loss, bracket = exact(problem.unaries, truth), rough(problem.unaries, truth)
        assert (loss.value, loss.upper_bound) == pytest.approx((expected, expected), abs=1e-5)
        assert 0 <= bracket.value <= expected + 1e-9 <= bracket.upper_bound + 2e-9
        for found in (loss, bracket):
            hamming = class_weights[truth] @ (found.labels != truth)
            assert found.value == pytest.approx(problem.energy(truth) - problem.energy(found.labels) + hamming)
            assert np.isfinite(found.weight_gradient).all()
        assert list(map(len, loss.unary_gradient)) == list(problem.counts)
        problem.unaries = [row + rng.normal(size=len(row)) for row in problem.unaries]


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    unaries, truth = rng.normal(size=(2, 3, 3)), rng.integers(3, size=(2, 3))
    model = dyninf.grid(unaries, dyninf.TruncatedQuadratic(3), weights=0.0)
    model.add_factors([[0, 2, 4], [1, 3, 5]], dyninf.Table(rng.normal(size=(2, 3, 3, 3))))
    model.add_factors([[0, 5], [2, 3]], dyninf.Potts())
    model.add_factors([[1, 2, 3]], dyninf.Compiled(lambda labels, _: float(labels.sum()), [0.0], lowest=0))
    weights = rng.uniform(-0.2, 0.4, model.n_factors)
    weights[[0, 7]], weights[-1] = 0, 0.1
    hinge, step = Hinge(model, [1, 2, 0.5], exact=True), 1e-4
    loss = hinge(unaries, truth, weights)
    for values, gradient in ((unaries, loss.unary_gradient), (weights, loss.weight_gradient)):
        assert gradient.any()
        for index in np.ndindex(values.shape):
            values[index] += step
            assert (hinge(unaries, truth, weights).value - loss.value) / step == pytest.approx(
                gradient[index], abs=1e-5
            )
            values[index] -= step


def test_calls_do_not_depend_on_earlier_ones():
    unaries, truth = examples.blocks(4, 4, 2), np.eye(4, dtype=int)
    engine = dyninf.Engine(dyninf.grid(unaries, dyninf.Potts(), weights=0.3))
    engine.remove_factors([0, 5])
    hinge = Hinge(engine.to_model())
    first = hinge(unaries, truth)
    assert first.weight_gradient.shape == (22,)
    assert hinge(unaries, truth, 2.0).value > first.value
    for arguments, message in [
        ((unaries[1:], truth), "unaries has shape"),
        ((unaries * np.nan, truth), "unaries.* is nan"),
        ((unaries, truth + 1), "true_labels"),
        ((unaries, truth, np.ones(3)), "weights has shape"),
        ((unaries + np.array([0, np.inf]), truth, 5.0), "energy inf"),
    ]:
        with pytest.raises(ValueError, match=message):
            hinge(*arguments)
    assert pickle.loads(pickle.dumps(hinge))(unaries, truth).value == pytest.approx(first.value)


@pytest.mark.parametrize("class_weights", [[1, -1], [1, 1, 1], [1, np.inf]])
def test_bad_class_weights_are_refused(class_weights):
    with pytest.raises(ValueError, match="class_weights"):
        Hinge(dyninf.Model([[0, 1]]), class_weights)


def test_it_needs_no_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; from dyninf.learning import Hinge; print(Hinge.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "Hinge"
