"""Huge costs that every good labelling pays must not loosen "optimal"."""

import numpy as np
import pytest

import dyninf
from dyninf import search
from tests.support import examples


def in_unaries(costs, seeds, labels, reward):
    costs = costs.copy()
    costs.reshape(-1, costs.shape[-1])[seeds, labels] -= reward
    return dyninf.grid(costs, dyninf.Potts(), 0.5)


def in_tables(costs, seeds, labels, reward):
    model = dyninf.grid(costs, dyninf.Potts(), 0.5)
    model.add_factors(seeds[:, None], dyninf.Table(-reward * np.eye(costs.shape[-1])[labels]))
    return model


def in_pairs(costs, seeds, labels, reward):
    model, rows = dyninf.grid(costs, dyninf.Potts(), 0.5), np.eye(costs.shape[-1])[labels]
    model.add_factors(seeds.reshape(-1, 2), dyninf.Table(-rows[::2, :, None] * rows[1::2, None, :]), reward)
    return model


def paid_at_clamps(costs, seeds, labels, reward):
    model = in_unaries(costs, seeds, labels, -reward)
    model.clamp(seeds, labels)
    return model


def as_a_constant(costs, seeds, labels, reward):
    model = clamped(costs, seeds, labels)
    model.add_factors(np.empty((len(seeds), 0), int), dyninf.Table(reward))
    return model


def clamped(costs, seeds, labels):
    model = dyninf.grid(costs, dyninf.Potts(), 0.5)
    model.clamp(seeds, labels)
    return model


def seeded(height, width, labels):
    rng, count = np.random.default_rng(0), height * width // 20 * 2
    seeds = rng.choice(height * width, count, replace=False)
    return 2 * rng.random((height, width, labels)), seeds, rng.integers(labels, size=count)


FORMS = [in_unaries, in_tables, in_pairs, paid_at_clamps, as_a_constant]


@pytest.mark.parametrize("reward", [1e12, 1e17])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(30, 30, 3), (50, 50, 2), (1, 400, 4)])
def test_seeds_give_the_labelling_of_clamps(shape, form, reward):
    reference = clamped(*seeded(*shape))
    optimum, engine = dyninf.solve(reference, exact=True).energy, dyninf.Engine(form(*seeded(*shape), reward))
    plain = engine.solve()
    assert reference.energy(plain.labels) <= optimum + (1e-6 if plain.status == "optimal" else 0.1)
    assert plain.status == "optimal" or shape == (30, 30, 3)
    for result in (engine.solve(exact=True), dyninf.solve(engine.to_model(), exact=True)):
        assert result.status == "optimal"
        assert reference.energy(result.labels) == pytest.approx(optimum, abs=1e-6)


@pytest.mark.parametrize("labels", [2, 3])
def test_small_edits_beside_huge_rewards_are_answered_locally(labels):
    costs, *seeds = seeded(50, 50, labels)
    engine, reference = dyninf.Engine(in_unaries(costs, *seeds, 1e15)), dyninf.Engine(clamped(costs, *seeds))
    first, rng = engine.solve(exact=True), np.random.default_rng(1)
    for node in rng.choice(np.setdiff1d(np.arange(2500), seeds[0]), 10):
        change = rng.random(labels)
        for each in (engine, reference):
            each.add_to_unaries(node, change)
        result = engine.solve()
        assert reference.energy(result.labels) == pytest.approx(reference.solve(exact=True).energy, abs=1e-6)
        assert labels == 2 or result.messages < first.messages / 4


@pytest.mark.parametrize("reward", [1e15, 1e100])
def test_searches_rank_by_the_small_costs(reward):
    problem = examples.spin_glass(3)
    model = problem.model()
    model.add_factors(np.empty((3, 0), int), dyninf.Table(-reward))
    energies = np.sort(problem.energies().ravel())
    for found in (search.astar(model), search.branch_and_bound(model), next(search.diverse(model, 1, 1))):
        assert problem.energy(found.labels) == pytest.approx(energies[0])
        assert found.energy == pytest.approx(model.energy(found.labels), rel=1e-15)
    assert [problem.energy(item.labels) for item in search.best(model, 8)] == pytest.approx(energies[:8])
    assert len(list(search.within(model, (energies[4] + energies[5]) / 2 - energies[0]))) == 5


def test_a_snapshot_keeps_a_proof_that_is_finer_than_the_energy(tmp_path):
    model = examples.spin_glass(4).model()
    model.add_factors([[0]], dyninf.Table([0, -1e17]))
    engine = dyninf.Engine(model)
    assert engine.solve().status == "stalled"
    engine.solve(exact=True)
    engine.save(tmp_path / "proved")
    assert dyninf.Engine.load(tmp_path / "proved").solve().status == "optimal"


def test_a_huge_cost_on_several_labels_leaves_the_choice_to_the_small_ones():
    engine = dyninf.Engine(dyninf.Model([[0, 1], [0, 1]]))
    engine.add_factors([[0, 1]], dyninf.Potts(), 0.001)
    engine.solve()
    engine.set_unaries(0, [-1e12 + 0.006, -1e12])
    result = engine.solve()
    assert (result.status, result.labels.tolist()) == ("optimal", [1, 0])


@pytest.mark.parametrize("huge", [2.0**40, 2.0**48])
@pytest.mark.parametrize("form", ["shifted", "competing", "tied", "frustrated"])
def test_optimal_is_never_claimed_for_a_worse_labelling(form, huge):
    """All costs are multiples of 1/16, so whole numbers give the true order."""
    pairs = examples.lattice(2, 3)
    everything = np.indices([3] * 6).reshape(6, -1).T
    for seed in range(12):
        rng = np.random.default_rng(seed)
        unaries, weights = rng.integers(16, size=(6, 3)) / 16, rng.integers(-8, 9, size=len(pairs)) / 16
        model = dyninf.Model(unaries - huge * (form == "shifted"))
        model.add_factors(pairs, dyninf.Potts(), weights)
        if form == "competing":
            model.add_factors([[0], [0]], dyninf.Table(-huge * np.eye(3)[:2]))
        elif form == "tied":
            model.add_factors([[0, 5]], dyninf.Table(-np.eye(3)), huge * 2**12)
        elif form == "frustrated":
            model.add_factors(np.transpose(np.triu_indices(4, 1)), dyninf.Table(np.eye(3)), huge)
        terms = np.c_[model.unaries()[np.arange(6), everything], list(map(model.factor_costs, everything))]
        energies = [sum(map(int, row)) for row in 16 * terms]
        plain, exact = dyninf.solve(model), dyninf.solve(model, exact=True)
        assert exact.status == "optimal"
        for result in (plain, exact):
            is_best = energies[np.ravel_multi_index(result.labels, [3] * 6)] == min(energies)
            assert is_best or result.status == "stalled"


def test_a_few_tiny_weights_do_not_make_the_ordinary_costs_huge():
    model = examples.spin_glass(8).model()
    model.add_factors([[0, 9], [1, 20]], dyninf.Potts(), 1e-30)
    assert dyninf.solve(model, exact=True).status == "optimal"


@pytest.mark.parametrize("schedule", ["auto", "forests", "stars"])
def test_a_tree_is_proved_although_a_huge_factor_blurs_its_messages(schedule):
    model = dyninf.Model([[1e12, 1e12]] * 4 + [[1e12, -1.32e-4, 6.4e-4], [1.26e-4], [1e12, 1e12]])
    model.add_factors([[1, 2], [0, 6]], dyninf.Potts(), 0.001)
    model.add_factors([[0, 3, 4, 5]], dyninf.Potts(), 1e12)
    result = dyninf.solve(model, schedule=schedule)
    assert (result.status, result.labels[4]) == ("optimal", 1)
