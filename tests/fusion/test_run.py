"""Algorithm 1: its answer, its stopping rules, and what it refuses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from dyninf import fusion
from dyninf.primal.operators.fuser import OPERATORS
from tests.support import examples, strategies

GENERATORS = [fusion.Expansion(), fusion.Uniform(), fusion.LoopyBP(), fusion.Forest(), fusion.Roundings()]


@pytest.fixture
def model():
    return dyninf.grid(examples.blocks(9, 10), dyninf.Potts(), weights=0.5)


@given(strategies.problems(), st.sampled_from(GENERATORS), st.sampled_from(OPERATORS))
def test_the_energy_is_the_labels_and_never_rises(problem, generator, operator):
    outcome = fusion.run(problem.model(), generator, operator, n_max=5)
    rounding = 1e-12 * problem.size(outcome.labels)
    assert outcome.energy == pytest.approx(problem.energy(outcome.labels), abs=rounding)
    energies = outcome.trace["energy"]
    assert (energies[1:] <= energies[:-1] + rounding).all()
    assert (len(energies), energies[-1]) == (outcome.moves + 1, outcome.energy)


def test_each_limit_stops_the_run(model):
    def ending(generator, **options):
        outcome = fusion.run(model, generator, **options)
        return outcome.status, outcome.moves

    assert ending(fusion.Uniform(), n_max=3) == ("move_limit", 3)
    assert ending(fusion.Uniform(), time_limit=0) == ("time_limit", 0)
    assert ending(np.zeros((2, 9, 10))) == ("exhausted", 2)
    assert ending(lambda labels: labels) == ("stalled", 50)
    assert ending(lambda labels: labels, m_max=7) == ("stalled", 7)
    best = dyninf.solve(model).labels
    assert ending(fusion.Expansion(), start=best, operator="base") == ("stalled", 4)
    assert ending(fusion.Swap(), start=best, operator="base") == ("stalled", 6)
    assert ending([best * 0, best, best, best, best], start=best * 0, m_max=2, operator="base") == ("stalled", 4)


def test_the_seed_decides_the_run(model):
    first, again, other = (fusion.run(model, fusion.Uniform(), n_max=3, seed=seed).labels for seed in (1, 1, 2))
    assert first.shape == (9, 10)
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("generator", [fusion.Expansion(), fusion.Roundings(), fusion.History()], ids=repr)
def test_an_engine_lends_its_costs_and_labels_and_stays_as_it_was(model, generator):
    engine = dyninf.Engine(model, score="wta")
    solved = engine.solve().labels
    assert (fusion.run(engine, generator, n_max=0).labels == solved).all()
    engine.add_to_unaries([0], [0, 0, 0, -50])
    engine.add_nodes([[1.0, 0.0]])
    messages = engine.messages()
    outcome = fusion.run(engine, generator)
    assert outcome.labels[[0, -1]].tolist() == [3, 1]
    assert outcome.energy == pytest.approx(engine.energy(outcome.labels))
    assert (engine.messages() == messages).all()


def test_a_callable_can_harm_neither_the_labels_nor_the_costs(model):
    def meddle(labels):
        model.add_factors([[0, 1, 2]], dyninf.Potts(), weights=9)
        labels[:] = 1
        return labels

    expected = fusion.run(model, [np.ones(90)])
    assert fusion.run(model, meddle, n_max=1).energy == expected.energy


@pytest.mark.parametrize("generator", [*GENERATORS, fusion.Swap(), fusion.LocalMarginals(), fusion.History()], ids=repr)
def test_an_empty_model(generator):
    assert fusion.run(dyninf.Model([]), generator).energy == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: fusion.run(model, [np.zeros(90), np.full(90, 4)]), r"proposal 2\[0\] is 4"),
        (lambda model: fusion.run(model, lambda labels: labels.T), "proposal 1 has shape"),
        (lambda model: fusion.run(model, lambda labels: labels + 0.5), "not a whole number"),
        (lambda model: fusion.run(model, lambda labels: None), "proposal 1 must hold real numbers"),
        (lambda model: fusion.run(model, fusion.Swap), r"pass Swap\(\)"),
        (lambda model: fusion.run(model, "swap"), "generator must be"),
        (lambda model: fusion.run(None, fusion.Swap()), "model must be"),
        (lambda model: fusion.run(model, fusion.Swap(), "best"), "operator is 'best'"),
        (lambda model: fusion.run(model, fusion.Swap(), start=[0]), "start has shape"),
        (lambda model: fusion.run(model, fusion.Swap(), m_max=0), "m_max is 0"),
        (lambda model: fusion.run(model, fusion.Swap(), depth=0), "depth is 0"),
        (lambda model: fusion.run(model, fusion.Swap(), time_limit=-1), "time_limit is -1"),
        (lambda model: fusion.run(model, fusion.BlurredUniform(shape=(9, 9))), "has 90 nodes"),
        (lambda model: fusion.run(dyninf.Model([[0, 1]]), fusion.BlurredUniform()), "needs a grid"),
        (lambda model: fusion.LoopyBP(1), "damping is 1"),
        (lambda model: fusion.LocalMarginals(np.inf), "temperature is inf"),
    ],
)
def test_refusals(model, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(model)


def broken_at_two(labels, parameters):
    return np.nan if labels.min() == labels.max() == 2 else 1.0 - labels[0]


@pytest.mark.parametrize("generator", [fusion.Expansion(), fusion.Forest()], ids=repr)
def test_a_compiled_potential_that_fails_is_reported(generator):
    model = dyninf.Model(np.zeros((6, 9)))
    model.add_factors([range(6)], dyninf.Compiled(broken_at_two))
    with pytest.raises(ValueError, match="returned nan"):
        fusion.run(model, generator, start=[0, 2, 2, 2, 2, 2])
