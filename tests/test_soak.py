import pickle

import pytest

from scenarios import soak


def test_energy_and_bound_equal_a_recomputation_through_mixed_edits():
    last = list(soak.run(5000, side=10))[-1]
    assert last.edits == 5000
    assert last.solves > 500


def test_the_state_does_not_grow():
    run, sizes = soak.Soak(6, seed=1), []
    for _ in range(60):
        for _ in range(200):
            run.edit()
        run.solve()
        sizes.append(len(pickle.dumps(run.engine)))
    assert max(sizes[40:]) < 1.3 * max(sizes[:20])


def test_the_check_sees_an_edit_that_the_engine_missed():
    run = soak.Soak(4, seed=0)
    run.costs[3] += 1e-6
    with pytest.raises(AssertionError, match="energy"):
        run.check(run.solve())
