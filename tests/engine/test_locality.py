"""An edit costs what it disturbs. Work is counted in messages and bytes, never in seconds."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import dyninf
from tests.support import checks, examples, strategies


def solved_picture(side):
    """The top left corner is the same whatever the side."""
    engine = dyninf.Engine(dyninf.grid(examples.blocks(256, 256)[:side, :side], dyninf.Potts(), 0.5))
    return engine, engine.solve()


def patch(side):
    return np.arange(side * side).reshape(side, side)[10:13, 10:13].ravel()


def add_a_node_with_an_edge(engine, nodes):
    engine.add_factors([[nodes[0], *engine.add_nodes([[9, 9, 9, 0]])]], dyninf.Potts(), weights=5)


EDITS = {
    "set_unaries": lambda engine, nodes: engine.set_unaries(nodes, [3, 3, 3, 0]),
    "add_to_unaries": lambda engine, nodes: engine.add_to_unaries(nodes, [0, 0, 0, -4]),
    "clamp": lambda engine, nodes: engine.clamp(nodes, np.arange(9) % 4),
    "forbid": lambda engine, nodes: engine.forbid(np.repeat(nodes, 3), [0, 1, 2] * 9),
    # The edge that points down from a node has the node's id.
    "set_weights": lambda engine, nodes: engine.set_weights(nodes, -3),
    "set_potential": lambda engine, nodes: engine.set_potential(nodes, dyninf.Table(9 * np.eye(4))),
    "remove_factors": lambda engine, nodes: engine.remove_factors(nodes),
    "add_factors": lambda engine, nodes: engine.add_factors(nodes.reshape(3, 3), dyninf.Potts(), weights=-4),
    "add_nodes": add_a_node_with_an_edge,
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_stays_near_and_costs_the_same_in_a_larger_picture(edit):
    messages = []
    for side in (48, 144):
        engine, _ = solved_picture(side)
        before = engine.messages_sent().ravel().copy()
        EDITS[edit](engine, patch(side))
        result = engine.solve()
        sent = (engine.messages_sent().ravel()[: side * side] - before).reshape(side, side)
        assert not sent[40:].any()
        assert not sent[:, 40:].any()
        assert result.energy == pytest.approx(engine.energy(result.labels), rel=1e-12)
        messages.append(result.messages)
    assert messages[1] <= 3 * messages[0] + 500


def test_an_edit_and_its_solve_allocate_nothing_as_large_as_the_picture():
    engine, result = solved_picture(256)
    nodes = patch(256)

    def edit_and_solve(label):
        engine.clamp(nodes, label)
        result = engine.solve()
        assert (result.labels_at(nodes) == label).all()
        assert set(nodes) <= set(result.changed) or label == 0
        return result

    result = edit_and_solve(0)
    tracemalloc.start()
    for label in (1, 2, 3):
        result = edit_and_solve(label)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < result.labels.size


def test_a_small_edit_is_answered_however_large_the_energy():
    engine, first = solved_picture(48)
    engine.add_to_unaries([0], 1e7)
    label = (first.labels[11, 11] + 1) % 4
    engine.add_to_unaries(patch(48), -4.0 * (np.arange(4) == label))
    assert engine.solve().labels[11, 11] == label


@pytest.mark.parametrize("schedule", strategies.SCHEDULES)
@given(strategies.problems(strategies.MODERATE), st.data())
def test_an_edit_that_leaves_the_optimum_certified_sends_no_message(schedule, problem, data):
    engine = dyninf.Engine(problem.model(), schedule=schedule)
    first = engine.solve()
    assume(first.status == "optimal")
    node = data.draw(st.integers(0, len(problem.unaries) - 1))
    label, others = first.labels[node], np.arange(problem.counts[node]) != first.labels[node]
    edits = [
        lambda: engine.add_to_unaries([node], [2.0 * others]),
        lambda: engine.add_to_unaries([node], [-0.5 * ~others]),
        lambda: engine.add_to_unaries([node], 3.0),
        lambda: engine.set_unaries([node], engine.unaries([node])),
        lambda: engine.set_weights(engine.factors, engine.weights(engine.factors)),
        lambda: engine.forbid(np.full(others.sum(), node), np.flatnonzero(others)),
        lambda: engine.clamp([node], [label]),
    ]
    data.draw(st.sampled_from(edits))()
    second = engine.solve()
    assert (second.status, second.messages, len(second.changed)) == ("optimal", 0, 0)


@pytest.mark.parametrize("options", [{}, {"score": "wta"}, {"schedule": "forests"}], ids=str)
def test_a_loose_region_sleeps_through_edits_elsewhere_and_wakes_for_its_own(options):
    rng = np.random.default_rng(0)
    costs, weights = examples.blocks(10, 80, n_labels=2), [np.full((9, 80), 0.5), np.full((10, 79), 0.5)]
    costs[:, :10] *= 0.05
    for direction in weights:
        direction[:, :10] = rng.normal(size=(len(direction), 10))
    engine = dyninf.Engine(dyninf.grid(costs, dyninf.Potts(), weights), **options)
    assert engine.solve().status == "stalled"
    before = engine.messages_sent().copy()
    for step in range(10):
        engine.set_unaries([5 * 80 + 70], [[0, 9] if step % 2 else [9, 0]])
        assert engine.solve().labels[5, 70] == 1 - step % 2
    np.testing.assert_array_equal(engine.messages_sent()[:, :40], before[:, :40])

    loose = np.zeros((10, 80), bool)
    loose[:, :10] = True
    engine.set_weights(np.flatnonzero(engine.weights() < 0), 0.5)
    engine.set_unaries(loose, [0, 1])
    result = engine.solve()
    assert result.gap < 1e-3
    assert not result.labels[:, :8].any()


def test_adding_and_removing_factors_keeps_the_other_messages():
    engine, _ = solved_picture(16)
    kept = engine.factors[100:].copy()
    before = engine.messages(kept).copy()
    engine.remove_factors([0, 1])
    new = engine.add_nodes(np.zeros((500, 4)))
    engine.add_factors(np.c_[new[:-1], new[1:]], dyninf.Potts())
    np.testing.assert_array_equal(engine.messages(kept), before)
    assert abs(before).sum() > 0


def test_storage_that_edits_free_is_used_again():
    engine, _ = solved_picture(8)
    rng, sizes = np.random.default_rng(0), []
    for _ in range(2):
        for _ in range(200):
            ids = engine.add_factors([[0, 9, 20], [5, 30, 2]], dyninf.Table(rng.random((2, 4, 4, 4))))
            engine.set_potential([3], dyninf.Table(rng.random((4, 4))))
            engine.solve()
            engine.remove_factors(ids)
        sizes.append(len(pickle.dumps(engine)))
    assert sizes[1] <= 1.1 * sizes[0]


def test_results_stay_right_through_later_edits_read_or_not():
    (engine, _), (twin, _) = solved_picture(80), solved_picture(80)
    rng, unread, expected = np.random.default_rng(0), [], []
    for step in range(30):
        nodes, labels = rng.integers(80 * 80, size=5), rng.integers(4, size=5)
        for each in (engine, twin):
            each.clamp(nodes, labels)
        result, at_once = engine.solve(), twin.solve()
        if step % 3:
            unread.append(result)
            expected.append((at_once.labels.copy(), at_once.changed.copy(), at_once.energy))
    for result, (labels, changed, energy) in zip(unread, expected, strict=True):
        np.testing.assert_array_equal(result.labels_at(changed), labels.ravel()[changed])
        np.testing.assert_array_equal(result.labels, labels)
        np.testing.assert_array_equal(result.changed, changed)
        assert result.energy == checks.close_to(energy)


def test_a_proof_leaves_no_work_for_the_next_edit():
    for seed in range(20):
        engine = dyninf.Engine(dyninf.grid(examples.blocks(32, 32, seed=seed), dyninf.Potts(), 0.5))
        if engine.solve().status == "optimal":
            assert engine._core.active.head == engine._core.active.tail


def test_a_gap_out_of_reach_does_not_wake_everything_after_each_edit():
    engine = dyninf.Engine(examples.spin_glass(60).model())
    engine.solve(gap=1e-6)
    before = engine.messages_sent()
    engine.add_to_unaries(0, [0, 1])
    engine.solve(gap=1e-6)
    assert (engine.messages_sent() == before)[-600:].all()
