"""Bad input gives an error that names its cause, and changes nothing."""

import copy

import numpy as np
import pytest
from numpy import inf, nan

import dyninf
from dyninf import Potts, Table, TruncatedLinear, TruncatedQuadratic

pytestmark = pytest.mark.boundscheck

HARD = np.where(np.eye(3), inf, 0)
HARD_FACTOR, NEGATIVE_FACTOR, REMOVED_FACTOR = 2, 1, 3

# (method, arguments, words that the error must hold). Bad entries come last, after some good ones.
BUILDING = [
    ("add_factors", ([[0, 1], [2, 2]], Potts()), "scopes 1 2"),
    ("add_factors", ([[0, 1], [2, 7]], Potts()), "scopes 1 7"),
    ("add_factors", ([[0, 1], [2, -1]], Potts()), "scopes -1"),
    ("add_factors", ([[0, 1], [2, 2.5]], Potts()), "scopes 1 2.5"),
    ("add_factors", ([[0, 1], [2]], Potts()), "scopes"),
    ("add_factors", ([[0, 1], [1, 2]], Potts(), [1, nan]), "weights 1 nan"),
    ("add_factors", ([[0, 1], [1, 2]], Potts(), [1, inf]), "weights 1 inf"),
    ("add_factors", ([[0, 1], [1, 2]], Potts(), [1, 2, 3]), "weights 3"),
    ("add_factors", ([[0, 1], [1, 2]], Table(HARD), [1, -2]), "weight inf"),
    ("add_factors", ([[0, 1], [1, 4]], Table(HARD)), "table 3 2"),
    ("add_factors", ([[0, 1], [1, 2]], Table(np.zeros((3, 3, 3)))), "table 3"),
    ("add_factors", ([[0, 1]], Table(np.zeros(3))), "table"),
    ("add_factors", ([[0, 4]], Table([[0, 0], [0, 0], [0, nan]])), "costs 2 1 nan"),
    ("add_factors", ([[4], [0]], Table([[0, 0], [0, 0, -inf]])), "costs 1 2 -inf"),
    ("add_factors", ([[0, 1, 2]], TruncatedLinear(2)), "TruncatedLinear"),
    ("clamp", ([0, 4], [1, 2]), "labels 1 2"),
    ("clamp", ([0, 1], [1, -1]), "labels -1"),
    ("clamp", ([0, 1], [1, 0.5]), "labels 0.5"),
    ("clamp", ([0, 9], [1, 1]), "nodes 1 9"),
    ("clamp", ([0, 1], [1, 1, 1]), "labels 3"),
    ("forbid", ([0, 1], [0, 3]), "labels 1 3"),
    ("forbid", (np.ones(4, bool), 0), "nodes 4"),
    ("energy", ([0, 0, 0, 0],), "labels 4"),
    ("energy", ([0, 0, 0, 0, 2],), "labels 4 2"),
    ("unaries", ([5],), "nodes 5"),
    ("weights", ([8],), "8"),
    ("table", (-1,), "-1"),
]
EDITING = [
    ("set_unaries", ([0, 1], [[0, 0, 0], [0, 0, nan]]), "costs 1 2 nan"),
    ("set_unaries", ([0, 1], [[0, 0, 0], [0, -inf, 0]]), "costs 1 -inf"),
    ("set_unaries", ([0, 4], np.zeros((2, 3))), "costs"),
    ("set_unaries", ([0, 1], np.zeros((3, 3))), "costs 3"),
    ("set_unaries", ([0, 1], np.zeros((3, 2))), "costs 3"),
    ("set_unaries", ([0, -2], 0), "nodes 1 -2"),
    ("set_unaries", ([0, 1.5], 0), "nodes 1.5"),
    ("set_unaries", ([0, nan], 0), "nodes nan"),
    ("set_unaries", ([0, 2**32], 0), "nodes 4294967296"),
    ("add_to_unaries", ([0, 1], [[1, 1, 1], [1, -inf, 1]]), "delta 1 -inf"),
    ("add_to_unaries", ([0, 1, 1], 6e99), "delta node 1 1.2e.100"),
    ("add_to_unaries", ([0, 4, 4], [[inf, 0, 1e100], [0, -1e100], [0, -1e90]]), "delta node 4 -1e.100"),
    ("add_to_unaries", ([0, 5], 1), "nodes 1 5"),
    ("set_weights", ([0, 1], [3, nan]), "nan"),
    ("set_weights", ([0, 1], [3, -inf]), "-inf"),
    ("set_weights", ([0, HARD_FACTOR], -1), "weight inf"),
    ("set_weights", ([0, REMOVED_FACTOR], 2), "factors 3"),
    ("set_potential", ([0, NEGATIVE_FACTOR], Table(HARD)), "weight inf"),
    ("set_potential", ([0, 1], Table([np.eye(3), np.eye(2)])), "table 2"),
    ("set_potential", ([0, REMOVED_FACTOR], TruncatedQuadratic(3)), "factors 3"),
    ("remove_factors", ([0, REMOVED_FACTOR],), "factors 3"),
    ("remove_factors", ([0, 11],), "factors 1 11"),
    ("release", ([3, 6],), "nodes 1 6"),
    ("add_nodes", ([[0, 1], [0, nan]],), "unaries 1 nan"),
    ("add_nodes", ([[0, 1], []],), "unaries 1"),
    ("reparameterized", (REMOVED_FACTOR,), "3"),
    ("beliefs", ([5],), "nodes 5"),
]


def naming(words):
    return "(?is)" + "".join(f"(?=.*{word})" for word in words.split())


@pytest.fixture
def model():
    model = dyninf.Model([*np.random.default_rng(0).normal(size=(4, 3)), [0.5, 0]])
    model.add_factors([[0, 1], [1, 2]], Potts(), weights=[1, -1])
    model.add_factors([[2, 0], [2, 3]], Table(HARD))
    model.clamp([3], [1])
    return model


def costs(holder):
    energies = [holder.energy(labels) for labels in np.ndindex(3, 3, 3, 3, 2)]
    return holder.n_nodes, holder.n_factors, energies


@pytest.mark.parametrize(("method", "arguments", "words"), BUILDING)
def test_a_model_refuses(model, method, arguments, words):
    before = costs(model)
    with pytest.raises(ValueError, match=naming(words)):
        getattr(model, method)(*arguments)
    assert costs(model) == before


@pytest.mark.parametrize(("method", "arguments", "words"), BUILDING + EDITING)
def test_an_engine_refuses(model, method, arguments, words):
    engine = dyninf.Engine(model)
    engine.remove_factors([REMOVED_FACTOR])
    engine.solve()
    untouched = copy.deepcopy(engine)
    with pytest.raises(ValueError, match=naming(words)):
        getattr(engine, method)(*arguments)
    assert costs(engine) == costs(untouched)
    np.testing.assert_array_equal(engine.messages(), untouched.messages())
    assert engine.solve().messages == 0
    assert engine.add_factors([[0, 3]], Potts()) == untouched.add_factors([[0, 3]], Potts())


@pytest.mark.parametrize(
    ("build", "argument", "words"),
    [
        (dyninf.Model, [[0, 1, 2], [3, 4, nan]], "unaries 1 2 nan"),
        (dyninf.Model, [[0], [3, 4, -inf]], "unaries 1 2 -inf"),
        (dyninf.Model, np.zeros((2, 0)), "unaries"),
        (dyninf.Model, np.zeros((2, 2, 2)), "unaries"),
        (dyninf.Model, np.zeros(3), "unaries"),
        (dyninf.Model, [[0, 1e300]], "unaries 1 300"),
        (dyninf.Model, [["0", "1"]], "unaries numbers"),
        (TruncatedLinear, nan, "cap nan"),
        (TruncatedQuadratic, -1, "cap -1"),
    ],
)
def test_costs_that_mean_nothing_are_refused(build, argument, words):
    with pytest.raises(ValueError, match=naming(words)):
        build(argument)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("schedule", "fastest"),
        ("score", "best"),
        ("history", 0),
        ("threads", 0),
        ("time_limit", -1),
        ("time_limit", nan),
        ("gap", -0.1),
        ("gap", nan),
        ("start", [0, 0]),
        ("start", [0, 0, 0, 0, 2]),
    ],
)
def test_a_bad_option_is_named(model, option, value):
    with pytest.raises(ValueError, match=option):
        dyninf.solve(model, **{option: value})
