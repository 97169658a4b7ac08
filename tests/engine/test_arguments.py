"""Booleans, masked arrays and pandas objects mean what they say, or are refused."""

import numpy as np
import pytest

import dyninf
from dyninf import fusion, search
from tests.support import examples

pytestmark = pytest.mark.boundscheck


@pytest.fixture(params=[lambda model: model, dyninf.Engine], ids=["model", "engine"])
def holder(request):
    return request.param


def ruled_out(holder):
    engine = holder if isinstance(holder, dyninf.Engine) else dyninf.Engine(holder)
    return [np.isinf(row).tolist() for row in engine.beliefs()]


def test_a_mask_from_label_bounds_forbids_those_labels():
    engine = dyninf.Engine(dyninf.Model([[0, 1, 2, 3, 4]]))
    engine.solve()
    engine.forbid(0, engine.label_bounds(0) > 2.5)
    assert ruled_out(engine) == [[False, False, False, True, True]]
    assert engine.solve().labels.tolist() == [0]


@pytest.mark.parametrize("labels", [2, 3, 6])
def test_a_mask_has_a_row_for_each_node_or_one_for_all(holder, labels):
    mask = np.random.default_rng(labels).random((2, 3, labels)) < 0.5
    rows = mask.reshape(6, labels)
    for nodes, given, expected in [
        (None, mask, rows),
        (None, rows.tolist(), rows),
        (np.arange(6)[::-1], rows, rows[::-1]),
        (np.ones((2, 3), bool), rows[0], np.tile(rows[0], (6, 1))),
        ([], rows[:0], np.zeros_like(rows)),
    ]:
        grid = holder(dyninf.grid(np.zeros(mask.shape), dyninf.Potts()))
        grid.forbid(nodes, given)
        assert ruled_out(grid) == expected.tolist()


def test_a_mask_may_be_ragged(holder):
    model = holder(dyninf.Model([[0, 5], [5, 0, 5], [0]]))
    model.forbid(None, [row > 1 for row in model.unaries()])
    assert ruled_out(model) == [[False, True], [True, False, True], [False]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.forbid(0, True), "must be a mask"),
        (lambda model: model.forbid([3, 4], [True, False]), "must be a mask"),
        (lambda model: model.forbid(0, [True, False]), "node 0 has 3 labels"),
        (lambda model: model.clamp(0, [True, False, False]), "forbid"),
        (lambda model: model.clamp(3, [True, False]), "forbid"),
        (lambda model: model.clamp([0, 1, 2], [True, False, False]), "forbid"),
        (lambda model: model.clamp([3, 4], np.eye(2, dtype=bool)), "forbid"),
        (lambda model: model.add_factors(np.eye(2, dtype=bool), dyninf.Potts()), "scopes holds booleans"),
        (lambda model: model.add_factors([[0, 1]], dyninf.TruncatedLinear(True)), "cap is True"),
    ],
)
def test_booleans_that_could_mean_two_things_are_refused(holder, call, cause):
    model = holder(dyninf.Model([[0, 0, 0]] * 3 + [[0, 0]] * 2))
    with pytest.raises(ValueError, match=cause):
        call(model)
    assert not any(map(any, ruled_out(model)))


@pytest.mark.parametrize("option", ["time_limit", "gap", "cutoff", "threads", "seed"])
def test_a_boolean_is_not_a_number(option):
    with pytest.raises(ValueError, match=f"{option} is (True|False)"):
        dyninf.solve(dyninf.Model([[0, 1]]), **{option: option == "threads"})


def test_a_binary_picture_is_a_labelling(holder):
    picture = np.eye(3, dtype=bool)
    grid = holder(dyninf.grid(np.zeros((3, 3, 2)), dyninf.Potts()))
    grid.clamp(np.ones((3, 3), bool), picture.ravel())
    assert grid.energy(picture) == 8


def test_a_branching_rule_may_return_a_mask():
    kept = []

    def last_label_first(engine, undecided):
        kept.append(np.isfinite(engine.beliefs(0)).tolist())
        return (0, np.arange(3) == 2) if len(kept) == 1 else undecided[0]

    model = dyninf.Model(np.zeros((4, 3)))
    model.add_factors(np.transpose(np.triu_indices(4, 1)), dyninf.Potts(), -1)
    assert search.branch_and_bound(model, branching=last_label_first).energy == -5
    assert kept[1] == [False, False, True]


def masked(*shape):
    values = np.ma.zeros(shape, int)
    values[(0,) * len(shape)] = np.ma.masked
    return values


@pytest.mark.parametrize(
    "call",
    [
        lambda engine: dyninf.Model(masked(2, 2)),
        lambda engine: dyninf.Model(list(masked(2, 2))),
        lambda engine: dyninf.Model([masked(2), np.zeros(3)]),
        lambda engine: dyninf.grid([list(masked(2, 2))], dyninf.Potts()),
        lambda engine: dyninf.grid(np.zeros((2, 2, 2)), dyninf.Potts(), masked(2)),
        lambda engine: dyninf.contrast_weights(masked(2, 2)),
        lambda engine: dyninf.costs_from_scores(masked(2)),
        lambda engine: dyninf.fuse(engine, masked(3), [0, 0, 0]),
        lambda engine: fusion.run(engine, [masked(3)]),
        lambda engine: engine.add_factors([[0, 1]], dyninf.Table(masked(2, 2))),
        lambda engine: engine.set_unaries(masked(3) > 0, 0),
        lambda engine: engine.set_unaries([0, 1], [[0, np.ma.masked], [0, 0]]),
        lambda engine: engine.set_weights(None, masked(3)),
        lambda engine: engine.clamp(None, masked(3)),
        lambda engine: engine.forbid(0, masked(2) > 0),
        lambda engine: engine.solve(start=masked(3)),
    ],
)
def test_masked_entries_are_refused(call):
    with pytest.raises(ValueError, match="masked entries"):
        call(dyninf.Engine(examples.odd_cycle().model()))


def test_a_masked_array_with_nothing_masked_is_an_array():
    assert dyninf.solve(dyninf.Model(np.ma.masked_invalid([[1.0, 0.0]]))).labels.tolist() == [1]


def test_pandas_objects_go_by_position_unless_their_index_says_otherwise():
    pd = pytest.importorskip("pandas")
    costs = pd.DataFrame([[0, 1], [2, 0], [0, 3]], index=list("abc"))
    model = dyninf.Model(costs)
    model.add_factors([[0, 1], [1, 2], [0, 2]], dyninf.Potts(), 0)
    engine, shuffled = dyninf.Engine(model), pd.Series([1, 0, 0], index=[2, 0, 1])
    for call in (
        lambda: engine.energy(shuffled),
        lambda: engine.clamp(None, shuffled),
        lambda: engine.release(shuffled > 0),
        lambda: engine.set_weights(None, shuffled),
        lambda: engine.set_unaries(None, costs.set_index(shuffled.index)),
        lambda: dyninf.Model(costs.set_index(shuffled.index)),
    ):
        with pytest.raises(ValueError, match="shuffled index"):
            call()
    engine.clamp(shuffled.index, shuffled)
    assert engine.solve().labels.tolist() == [0, 0, 1]
    grid = dyninf.grid(np.zeros((2, 2, 2)), dyninf.Potts(), pd.DataFrame([[1, 2], [3, 4]]).iloc[:, 0].set_axis([5, 0]))
    assert grid.weights().tolist() == [1, 1, 3, 3]
