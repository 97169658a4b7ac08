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


@pytest.mark.parametrize("form", ["bayesian", "markov", "factor graph"])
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
    elif form == "factor graph":
        network, parts = models.FactorGraph(), [cpd.to_factor() for cpd in bayesian.cpds]
        network.add_edges_from([(variable, part) for part in parts for variable in part.variables])
        network.add_factors(*parts)
    model = dyninf.from_pgmpy(network)
    for labels in itertools.product(*map(range, model.label_counts)):
        assert math.exp(-model.energy(labels)) == pytest.approx(bayesian.get_state_probability(model.decode(labels)))
