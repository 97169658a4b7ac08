"""Estimators that dyninf 0.1.0 pickled. They must always open, so never write them again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from dyninf.learning import chain

# The samples name the version of scikit-learn that wrote them.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

STORED = Path(__file__).parent / "stored"
RECORDED = json.loads((STORED / "recorded.json").read_text())
X = [chain(features) for features in RECORDED.pop("features")]


def load(name):
    return pickle.loads((STORED / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", RECORDED)
def test_it_predicts_what_it_did(name):
    estimator = load(name)
    assert [labels.tolist() for labels in estimator.predict(X)] == RECORDED[name]["predicted"]
    assert estimator.n_iter_ == RECORDED[name]["passes"]


@pytest.mark.parametrize("name", [name for name in RECORDED if name.endswith("resumable")])
def test_it_resumes_as_it_did(name):
    estimator = load(name).fit(X, RECORDED[name]["labels"])
    assert estimator.n_iter_ == RECORDED[name]["resumed_passes"]
    np.testing.assert_allclose(estimator.weights_, RECORDED[name]["resumed_weights"], atol=1e-6)
