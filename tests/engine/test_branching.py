"""Branches, marks, cutoffs and label bounds, on models too large for the stateful machine."""

import collections

import numpy as np
import pytest

import dyninf
from dyninf.model.storage import footprint
from tests.support import checks, examples

pytestmark = pytest.mark.boundscheck


@pytest.fixture(params=["solved", "cut short", "unsolved"])
def engine(request):
    engine = dyninf.Engine(examples.spin_glass(12).model())
    if request.param != "unsolved":
        engine.solve(callback=checks.stop_after(2) if request.param == "cut short" else None)
    return engine


def test_nested_branches_restore_everything_even_through_an_exception(engine):
    def descend(depth):
        twin = engine.copy()
        try:
            with engine.branch():
                engine.clamp(7 * depth, 1)
                engine.remove_factors(depth)
                engine.add_factors([[depth, *engine.add_nodes([[0, 1]])]], dyninf.Table(np.eye(2)))
                engine.solve()
                if depth == 5:
                    raise KeyError
                descend(depth + 1)
        finally:
            checks.check_same_state(engine.copy(), twin)

    with pytest.raises(KeyError):
        descend(0)


def test_results_and_models_made_in_a_branch_outlive_it(engine):
    with engine.branch():
        engine.set_potential(0, dyninf.Table(np.full((2, 2), 7)))
        engine.clamp(None, 1)
        inside, model = engine.solve(), engine.to_model()
    engine.set_potential(0, dyninf.Table(np.zeros((2, 2))))
    after = engine.solve()
    assert (inside.labels == 1).all()
    assert model.energy(inside.labels) == pytest.approx(inside.energy)
    assert list(after.changed) == list(np.flatnonzero(after.labels == 0))


def test_a_branch_records_only_what_it_touches():
    engine = dyninf.Engine(dyninf.grid(examples.blocks(128, 128), dyninf.Potts(), 0.5))
    engine.solve()
    with engine.branch():
        engine.clamp(0, 3)
        engine.solve()
        assert 0 < engine._core.trail.entry_count < 2000


@pytest.mark.parametrize("rolling_back", [False, True])
def test_marks_that_are_dropped_free_their_records(engine, rolling_back):
    sizes = []
    for step in range(1000):
        mark = engine.checkpoint()
        engine.set_unaries(step % 9, [0, step])
        if rolling_back:
            engine.rollback(mark)
        sizes.append(engine._core.trail.cursor)
    assert max(sizes[500:]) <= 1.1 * max(sizes[:100])
    engine.rollback(mark)
    assert engine.unaries(0)[1] != 999


def test_marks_that_cannot_be_used_are_refused(engine):
    older, newer = engine.checkpoint(), engine.checkpoint()
    with engine.branch(), pytest.raises(ValueError, match="open branch"):
        engine.rollback(newer)
    engine.rollback(older)
    for owner, mark in ((engine, newer), (engine.copy(), older)):
        with pytest.raises(ValueError, match="ended"):
            owner.rollback(mark)
    with pytest.raises(TypeError, match="checkpoint"):
        engine.rollback(0)


def test_a_cutoff_stops_a_solve_and_leaves_the_rest_queued():
    engine = dyninf.Engine(dyninf.grid(examples.blocks(64, 64, noise=2), dyninf.Potts(), 1.5))
    full, start = engine.copy().solve(), engine.sum_of_minima
    cut = engine.solve(cutoff=(start + full.bound) / 2)
    assert cut.status == "cutoff"
    assert cut.bound >= (start + full.bound) / 2
    assert cut.messages < full.messages
    assert engine.solve(cutoff=-np.inf).messages == 0
    assert engine.solve().energy == pytest.approx(full.energy)


def test_label_bounds_are_exact_at_the_centre_of_a_star():
    costs = np.random.default_rng(0).normal(size=(5, 3))
    problem = examples.pairwise(costs, [(0, leaf) for leaf in range(1, 5)], examples.POTTS, 0.7)
    engine = dyninf.Engine(problem.model())
    engine.solve()
    assert engine.label_bounds(0) == pytest.approx(problem.energies().reshape(3, -1).min(axis=1))


def test_branches_and_marks_inside_a_branch_leave_nothing_behind(engine):
    sizes, twin = [], engine.copy()
    with engine.branch():
        for _ in range(500):
            with engine.branch():
                engine.clamp(0, 1)
            mark = engine.checkpoint()
            engine.clamp(1, 1)
            engine.rollback(mark)
            sizes.append(engine._core.trail.cursor)
    assert max(sizes[250:]) <= 1.1 * max(sizes[:50])
    checks.check_same_state(engine, twin)


def churn(engine, rng):
    """Edits that leave storage behind, and keep the model's size."""
    replaced = rng.choice(engine.factors, 12, replace=False)
    scopes = engine.scopes(replaced[:6])
    engine.remove_factors(replaced[:6])
    engine.add_factors(scopes[:, ::-1], dyninf.Table(rng.random((6, 5, 5))))
    engine.set_potential(replaced[6:], dyninf.Table(rng.random((6, 5, 5))))
    engine.set_unaries(rng.integers(engine.n_nodes), rng.random(5))


@pytest.mark.parametrize("keeps_first", [False, True])
@pytest.mark.parametrize("recent", [0, 1, 4])
def test_kept_marks_hold_only_the_storage_that_they_can_return_to(keeps_first, recent):
    rng, sizes = np.random.default_rng(recent), []
    engine = dyninf.Engine(dyninf.grid(examples.blocks(6, 6, 5), dyninf.Potts(), 0.3))
    engine.solve()
    first = [(engine.checkpoint(), engine.copy())] if keeps_first else []
    latest = collections.deque(maxlen=recent)
    for _ in range(400):
        latest.append((engine.checkpoint(), engine.copy()))
        churn(engine, rng)
        engine.solve(callback=checks.stop_after(2))
        sizes.append((footprint(engine._graph), engine._core.trail.cursor))
    assert (np.max(sizes[300:], axis=0) <= 1.3 * np.max(sizes[:100], axis=0)).all()
    for mark, twin in reversed([*first, *latest]):
        for _ in range(2):
            engine.rollback(mark)
            for labels in rng.integers(5, size=(5, 36)):
                assert engine.energy(labels) == twin.energy(labels)
            np.testing.assert_array_equal(engine.scopes(), twin.scopes())
            np.testing.assert_array_equal(engine.beliefs(), twin.beliefs())
            assert engine.solve(exact=True).energy == pytest.approx(twin.copy().solve(exact=True).energy)
            for _ in range(30):
                churn(engine, rng)
