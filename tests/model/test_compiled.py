"""Compiled potentials, against the same functions run by Python."""

import copy
import gc
import itertools
import math
import os
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest

import dyninf
from dyninf import Compiled, Engine, Model, Potts

COUNTS = [2, 3, 2, 3, 2]
LABELLINGS = [np.array(labels) for labels in itertools.product(*map(range, COUNTS))]


def spread(labels, parameters):
    return abs(labels.sum() - parameters[0]) + parameters[1]


@numba.njit
def pick(row, index):
    return row[index]


def trap(labels, parameters):
    """Goes wrong only at the labels 17 and 23, which the door does not try."""
    if labels[0] != 17 or labels[1] != 23:
        return 1.0
    if parameters[0] == 1:
        return parameters[10**9]
    if parameters[0] == 2:
        return pick(parameters, 10**9)
    if parameters[0] == 3:
        raise KeyError("no such pair")
    return parameters[1]


def run_python(code, data=b"", **environment):
    return subprocess.check_output([sys.executable, "-c", code], input=data, env=os.environ | environment).split()


def chain_model(lowest=0.5, weights=1.0):
    model = Model([np.arange(count) * 0.1 for count in COUNTS])
    model.add_factors([[0, 1, 2], [2, 3, 4]], Compiled(spread, [[1, 0.5], [3, 2]], lowest), weights)
    return model


@pytest.mark.parametrize("options", [{}, {"score": "wta"}, {"schedule": "mplp"}])
def test_energy_and_bound_hold_through_edits(options):
    rng = np.random.default_rng(0)
    unaries = [rng.normal(size=count) for count in COUNTS]
    engine, factors = Engine(Model(unaries), **options), {}

    def draw(compiled):
        if not compiled:
            return Potts(), lambda labels: float(len(set(labels)) > 1), False
        row, promised = rng.normal(size=2) * [2, 100], rng.random() < 0.9
        return (
            Compiled(spread, row, row[1] if promised else -math.inf),
            lambda labels: spread(labels, row),
            not promised,
        )

    def energy(labels):
        total = sum(row[label] for row, label in zip(unaries, labels, strict=True))
        return total + sum(weight * cost(labels[scope]) for scope, weight, _, cost, _ in factors.values())

    for step in range(600):
        action, weight = rng.integers(4), rng.choice([0, 1, 2.5, -1], p=[0.15, 0.4, 0.4, 0.05])
        factor = rng.choice(list(factors)) if factors else None
        if len(factors) < 3 or (action < 2 and len(factors) < 6):
            scope, compiled = rng.permutation(5)[: rng.integers(1, 5)], rng.random() < 0.5
            potential, *truth = draw(compiled)
            factors[engine.add_factors([scope], potential, weight)[0]] = [scope, weight, compiled, *truth]
        elif action < 2:
            engine.remove_factors(factor)
            del factors[factor]
        elif action == 2:
            engine.set_weights(factor, weight)
            factors[factor][1] = weight
        else:
            potential, *factors[factor][3:] = draw(factors[factor][2])
            engine.set_potential(factor, potential)
        if step % 5 == 0:
            result, best = engine.solve(), min(map(energy, LABELLINGS))
            assert result.energy == pytest.approx(energy(result.labels))
            assert result.bound <= best + 1e-9
            assert result.status != "optimal" or result.energy == pytest.approx(best)
            unbounded = any(c and (w < 0 or (w and free)) for _, w, c, _, free in factors.values())
            assert (result.bound == -math.inf) == unbounded
            assert np.isfinite(engine.scores().factors).all()
            if not unbounded:
                assert sum(map(np.sum, engine.gaps())) == pytest.approx(result.energy - engine.sum_of_minima, abs=1e-8)
    assert engine._graph.potential_count < 300  # storage was compacted on the way


@pytest.mark.interpreted
def test_it_has_a_table_but_no_messages():
    engine = Engine(chain_model(weights=[2, 0]))
    expected = [2 * spread(np.array(labels), [1, 0.5]) for labels in np.ndindex(2, 3, 2)]
    assert engine.table(0).ravel().tolist() == engine.reparameterized(0).ravel().tolist() == expected
    assert not engine.table(1).any()
    assert engine.messages().size == engine._core.dual.messages.size == 0


def test_an_unbounded_factor_has_a_finite_gap():
    engine = Engine(chain_model(-math.inf))
    assert engine.sum_of_minima == engine.solve().bound == -math.inf
    assert ((engine.gaps().factors > 0) & np.isfinite(engine.gaps().factors)).all()


@pytest.mark.parametrize("lowest", [1e30, 0.0, -1e30, -math.inf])
@pytest.mark.interpreted
def test_huge_costs_do_not_prove_infeasibility(lowest):
    model = Model(np.eye(2))
    model.add_factors([[0, 1]], Compiled(spread, [0, 1e30], lowest))
    result = dyninf.solve(model)
    assert result.bound <= result.energy == 1e30


def test_tiny_costs_set_the_tolerance():
    model = Model(np.zeros((3, 4)))
    model.add_factors([[0, 1, 2]], Compiled(lambda labels, _: 1e-12 * (9 - labels.sum()), lowest=0))
    result = dyninf.solve(model)
    assert result.status != "optimal" or result.energy == 0


@pytest.mark.parametrize(
    ("parameters", "weight", "message"),
    [
        ([1, 0], 1, "raised IndexError"),
        ([2, 0], 1, "raised IndexError"),
        ([3, 0], 1, "no such pair"),
        ([0, math.nan], 1, "returned nan"),
        ([0, -math.inf], 1, "returned -inf"),
        ([0, 1e200], 1, "size at most"),
        ([0, -1], 1, "below lowest"),
        ([0, math.inf], -1, "negative weight"),
    ],
)
def test_a_failure_is_reported_until_the_factor_is_replaced(parameters, weight, message):
    model = Model(np.zeros((2, 50)))
    model.add_factors([[0, 1]], Compiled(trap, parameters, lowest=0), weight)
    for read in (lambda: model.energy([17, 23]), lambda: model.table(0), lambda: dyninf.fuse(model, [17, 0], [17, 23])):
        with pytest.raises(ValueError, match=rf"factor 0: at labels \[17, 23\], trap.*{message}"):
            read()
    assert model.energy([0, 0]) == weight
    engine = Engine(model)
    engine.clamp([0, 1], [17, 23])
    for read in (engine.solve, engine.solve, engine.gaps):
        with pytest.raises(ValueError, match=message):
            read()
    engine.set_potential(0, Compiled(trap, [0, 5], lowest=0))
    assert engine.solve().energy == 5 * weight


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda labels, parameters: object(),), "does not compile|raised TypeError"),
        ((lambda labels: 0.0,), "does not compile|raised TypeError"),
        ((lambda labels, parameters: parameters.fill(0) or 0.0, [1]), "does not compile|read-only"),
        ((spread,), "raised IndexError"),
        ((spread, [[0, 0]] * 2), "one row, or 1 rows"),
        ((spread, [0, 0], math.nan), "lowest is nan"),
        ((spread, [0, 0], 1), "below lowest"),
        ((3,), "plain or numba.njit function"),
    ],
)
def test_the_door_refuses(arguments, message):
    model = Model(np.eye(2))
    with pytest.raises((ValueError, TypeError), match=message):
        model.add_factors([[0, 1]], Compiled(*arguments))
    assert model.n_factors == 0


def test_a_factor_cannot_gain_or_lose_its_messages():
    engine = Engine(chain_model())
    plain = engine.add_factors([[0, 1]], Potts())
    for factors, potential in ((0, Potts()), (plain, Compiled(spread, [0, 0]))):
        with pytest.raises(ValueError, match="remove it and add a new one"):
            engine.set_potential(factors, potential)


def test_outside_values_are_those_of_when_it_was_made():
    model, costs = Model([[0.0]]), np.ones(1)

    def outside(labels, parameters):
        return costs[labels[0]]

    model.add_factors([[0]], Compiled(outside))
    costs[0] = 10
    model.add_factors([[0]], Compiled(numba.njit(outside)))
    assert model.energy([0]) == pickle.loads(pickle.dumps(model)).energy([0]) == 11


@pytest.mark.interpreted
def test_copies_outlive_their_original():
    engine = Engine(chain_model())
    expected = engine.energy([1] * 5)
    copies = [copy.copy(engine), copy.deepcopy(engine), engine.to_model(), pickle.loads(pickle.dumps(engine))]
    del engine
    gc.collect()
    assert [each.energy([1] * 5) for each in copies] == [expected] * 4


@pytest.mark.parametrize("disabled", ["0", "1"])
def test_an_engine_goes_on_in_another_process(disabled):
    engine = Engine(chain_model())
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).solve().energy)"
    if numba.config.DISABLE_JIT and disabled == "0":
        pytest.skip("it would compile the whole library")
    assert float(run_python(code, pickle.dumps(engine), NUMBA_DISABLE_JIT=disabled)[0]) == engine.solve().energy


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_a_new_function_compiles_no_kernel_and_new_parameters_nothing():
    dyninf.solve(chain_model())

    def compiled_by(parameters):
        with numba.core.event.install_recorder("numba:run_pass") as passes:
            model = Model(np.eye(2))
            model.add_factors([[0, 1]], Compiled(lambda labels, row: labels[0] * row[0], parameters))
            dyninf.solve(model)
        return {event.data["module"] for _, event in passes.buffer}

    assert {name for name in compiled_by([1]) if name.startswith("dyninf")} == {"dyninf._jit.callbacks"}
    assert not compiled_by([2])


def test_indices_are_checked_in_a_helper_from_another_module(tmp_path, monkeypatch):
    (tmp_path / "lookups.py").write_text("import numba\n\nat = numba.njit(lambda row, index: row[index])\n")
    monkeypatch.syspath_prepend(tmp_path)
    import lookups

    def priced(labels, prices):
        return np.abs(lookups.at(prices, 1000 * labels[0]))

    model = dyninf.Model([[0], [0, 0]])
    model.add_factors([[0]], dyninf.Compiled(priced, [-3]))
    assert model.energy([0, 0]) == 3
    with pytest.raises(ValueError, match="IndexError"):
        model.add_factors([[1]], dyninf.Compiled(priced, [-3]))
