"""Files that pgmpy writes, and ours as pgmpy and toulbar2 read them."""

import io
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

import dyninf
from tests.io.samples import naive_energy, naive_tables

ROOTS = "BAYES\n3\n2 2 2\n3\n1 0\n1 1\n3 1 0 2\n\n2\n0.5 0.5\n2\n0.5 0.5\n8\n"
CHILD_SLOWEST = ROOTS + "0.1 0.2 0.3 0.4 0.9 0.8 0.7 0.6"
EITHER_WAY = "BAYES\n2\n3 3\n2\n1 0\n2 0 1\n\n3\n0.2 0.3 0.5\n9\n0.1 0.2 0.7 0.7 0.1 0.2 0.2 0.7 0.1"


def read(text):
    return dyninf.read(io.BytesIO(text.encode()))


def labellings(model):
    return itertools.product(*map(range, model.label_counts))


def test_tables_with_the_child_slowest():
    model = read("BAYES 2 2 3 2 1 0 2 0 1 2 0.6 0.4 6 0.1 0.5 0.1 0.4 0.8 0.1")
    assert model.energy([0, 2]) == pytest.approx(-math.log(0.6 * 0.8))
    nearly_symmetric = read("BAYES 2 2 2 2 1 0 2 0 1 2 0.5 0.5 4 0.99 0.02 0.01 0.98")
    assert nearly_symmetric.energy([0, 1]) == pytest.approx(-math.log(0.5 * 0.01))
    for text in CHILD_SLOWEST, CHILD_SLOWEST.replace("\n", "\r\n"):
        assert read(text).energy([1, 0, 0]) == pytest.approx(-math.log(0.25 * 0.3))


@pytest.mark.parametrize("text", [EITHER_WAY, " ".join(CHILD_SLOWEST.split()), CHILD_SLOWEST.replace("0.5", "0.7")])
def test_an_order_in_doubt_is_refused_by_name(text):
    with pytest.raises(dyninf.FormatError, match="pgmpy"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        ROOTS + "0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6",
        ROOTS + "0.1 0 0.2 0 0.3 0 0.4 0",
        ROOTS + "1 2 3 4 5 6 7 1e300",
        ROOTS + "0.9 0.1 0.1 0.9 0.1 0.9 0.9 0.1",
        EITHER_WAY + "\n",
        CHILD_SLOWEST.replace("BAYES", "MARKOV"),
        CHILD_SLOWEST.replace("3 1 0 2", "3 2 1 0"),
    ],
    ids=["normalised", "evidence absorbed", "weights", "symmetric", "another layout", "markov", "child first"],
)
def test_other_networks_are_read_as_the_format_says(text):
    model, tables = read(text), naive_tables(text)[1]
    for labels in labellings(model):
        assert model.energy(labels) == pytest.approx(naive_energy(tables, labels))


@pytest.mark.parametrize("seed", range(3))
def test_a_network_that_pgmpy_wrote(seed):
    models, readwrite = pytest.importorskip("pgmpy.models"), pytest.importorskip("pgmpy.readwrite")
    counts = {"a": 2, "b": 2, "c": 3, "d": 3, "e": 4}  # in the order in which pgmpy numbers them
    pairs = itertools.combinations(np.random.default_rng(seed).permutation(list(counts)).tolist(), 2)
    network = models.DiscreteBayesianNetwork(list(pairs)[seed:])
    network.add_nodes_from(counts)
    network.get_random_cpds(counts, inplace=True, seed=seed)
    model, rounded = (read(str(readwrite.UAIWriter(network, round_values=digits))) for digits in (None, 2))
    for labels in labellings(model):
        probability = network.get_state_probability(dict(zip(counts, labels, strict=True)))
        assert math.exp(-model.energy(labels)) == pytest.approx(probability)
        assert math.exp(-rounded.energy(labels)) == pytest.approx(probability, rel=0.1, abs=1e-3)


def test_pgmpy_reads_tiny_and_huge_weights(tmp_path):
    model = dyninf.Model([[700, -700], [50, -50]])
    model.add_factors([[0, 1]], dyninf.Table([[np.inf, 20], [0, -40]]))
    dyninf.write(model, path := tmp_path / "m.uai")
    assert "e" not in path.read_text()
    assert dyninf.read(path).energy([0, 1]) == pytest.approx(670, rel=1e-15)
    network = pytest.importorskip("pgmpy.readwrite").UAIReader(str(path)).get_model()
    weights = np.concatenate([factor.values.ravel() for factor in network.factors])
    np.testing.assert_allclose(weights, np.exp([-700, 700, -50, 50, -np.inf, -20, 0, 40]), rtol=1e-15)


@pytest.mark.parametrize("name", ["m.LG", "m.uai"])
def test_toulbar2_reads_what_is_forbidden(tmp_path, name):
    model = dyninf.Model([[0, 1], [0, 2], [0, 60]])
    model.add_factors([[0, 1]], dyninf.Table([[np.inf, 0], [0, 0]]))
    model.forbid(2, 0)
    dyninf.write(model, tmp_path / name)
    assert "inf" not in (tmp_path / name).read_text()
    twin = dyninf.read(tmp_path / name)
    assert twin.energy([0, 0, 1]) == twin.energy([1, 0, 0]) == math.inf
    pytest.importorskip("pytoulbar2")
    code = f"import pytoulbar2; p = pytoulbar2.CFN(resolution=6); p.Read({name!r}); print(p.Solve()[0])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).endswith("[1, 0, 1]\n")
