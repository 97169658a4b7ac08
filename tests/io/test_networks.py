"""Networks of pgmpy, against its own tables."""

import copy
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

import dyninf

STATES = {"rain": ["no", "yes"], "grass": ["dry", "damp", "wet"]}


def test_states_are_matched_by_name():
    """On an object with pgmpy's attributes, so that it runs without pgmpy."""
    pair = SimpleNamespace(variables=["grass", "rain"], state_names=STATES, values=np.arange(6.0).reshape(3, 2))
    flipped = SimpleNamespace(variables=["rain"], state_names={"rain": ["yes", "no"]}, values=np.array([2.0, 7.0]))
    network = SimpleNamespace(factors=[pair, flipped], nodes=lambda: ["rain", "grass"])
    model = copy.copy(dyninf.from_pgmpy(network, evidence={"grass": "wet"}))
    assert model.decode([1, 2]) == {"rain": "yes", "grass": "wet"}
    assert model.energy([1, 2]) == pytest.approx(-math.log(5 * 2))
    assert model.energy([1, 1]) == math.inf
    for evidence, cause in [({"snow": "no"}, "no variable 'snow'"), ({"rain": 1}, "no state 1")]:
        with pytest.raises(ValueError, match=cause):
            model.encode(evidence)
    flipped.state_names = {"rain": [0, 1]}
    with pytest.raises(ValueError, match="in another"):
        dyninf.from_pgmpy(network)
    with pytest.raises(TypeError, match="discrete network"):
        dyninf.from_pgmpy("alarm.bif")


@pytest.mark.parametrize("form", ["bayesian", "markov", "factor graph", "junction tree"])
def test_energies_are_those_of_pgmpy(form):
    models, factors = pytest.importorskip("pgmpy.models"), pytest.importorskip("pgmpy.factors.discrete")
    bayesian = network = models.DiscreteBayesianNetwork([("rain", "grass")])
    table = [[0.7, 0.0], [0.2, 0.4], [0.1, 0.6]]
    bayesian.add_cpds(factors.TabularCPD("grass", 3, table, ["rain"], [2], state_names=STATES))
    with pytest.raises(ValueError, match="no CPD for 'rain'"):
        dyninf.from_pgmpy(bayesian)
    bayesian.add_cpds(factors.TabularCPD("rain", 2, [[0.8], [0.2]], state_names={"rain": STATES["rain"]}))
    if form == "markov":
        network = bayesian.to_markov_model()
    elif form == "junction tree":
        network = bayesian.to_junction_tree()
    elif form == "factor graph":
        network, parts = models.FactorGraph(), [cpd.to_factor() for cpd in bayesian.cpds]
        network.add_edges_from([(variable, part) for part in parts for variable in part.variables])
        network.add_factors(*parts)
    model = dyninf.from_pgmpy(network)
    for labels in itertools.product(*map(range, model.label_counts)):
        assert math.exp(-model.energy(labels)) == pytest.approx(bayesian.get_state_probability(model.decode(labels)))


def test_a_junction_tree_of_several_cliques():
    models = pytest.importorskip("pgmpy.models")
    network = models.DiscreteBayesianNetwork([("a", "b"), ("b", "c"), ("d", "c")])
    network.get_random_cpds(n_states=3, inplace=True, seed=0)
    model = dyninf.from_pgmpy(network.to_junction_tree())
    assert sorted(model.variables) == ["a", "b", "c", "d"]
    for labels in itertools.product(range(3), repeat=4):
        assert math.exp(-model.energy(labels)) == pytest.approx(network.get_state_probability(model.decode(labels)))


def network_of(**states):
    factors = [
        SimpleNamespace(variables=[name], state_names=states, values=np.ones(len(states[name]))) for name in states
    ]
    return SimpleNamespace(factors=factors, nodes=lambda: list(states))


def encoded(model, evidence):
    return [row.tolist() for row in model.encode(evidence)]


def test_states_that_are_numpy_scalars_or_missing():
    model = dyninf.from_pgmpy(network_of(a=[2, 1, 0], b=[True, False], c=["x", None], d=[(1,), 1]))
    evidence = {"a": np.float32(0), "b": np.False_, "c": np.str_("x"), "d": np.int64(1)}
    assert encoded(model, evidence) == [[0, 1, 2, 3], [2, 1, 0, 1]]
    assert encoded(model, {"a": None, "b": math.nan, "c": None, "d": np.ma.masked}) == [[2], [1]]
    for state in True, np.array([1]), np.array([True, False, False]):
        with pytest.raises(ValueError, match="no state"):
            model.encode({"a": state})


def test_a_row_of_a_data_frame_as_evidence():
    pd = pytest.importorskip("pandas")
    network = network_of(a=[0, 1], b=[5, 7])
    model, frame = dyninf.from_pgmpy(network), pd.DataFrame({"b": [7, 5], "a": [None, 1]})
    for table in frame, frame.convert_dtypes(), frame.astype("category"):
        assert encoded(model, table.iloc[0]) == [[1], [1]]
        assert encoded(model, table.iloc[1]) == [[1, 0], [0, 1]]
    clamped = dyninf.from_pgmpy(network, frame.iloc[0])
    assert (clamped.energy([0, 1]), clamped.energy([0, 0])) == (0, math.inf)
    with pytest.raises(TypeError, match="one row"):
        model.encode(frame[:1])
    with pytest.raises(ValueError, match="two states"):
        model.encode(pd.Series([0, 1], ["a", "a"]))
