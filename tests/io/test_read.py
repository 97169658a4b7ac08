"""Files that are right, in every spelling, against a plain reading of the format."""

import bz2
import gzip
import itertools
import lzma
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import dyninf
from dyninf.io import source, uai, write_result
from tests.io.samples import CLEAN, naive_energy, naive_tables, saved

pytestmark = [pytest.mark.boundscheck, pytest.mark.interpreted]


def assert_is_clean(model, logarithmic=False, observed=()):
    counts, tables = naive_tables(CLEAN)
    assert list(model.label_counts) == counts
    for labels in itertools.product(*map(range, counts)):
        allowed = all(labels[node] == label for node, label in observed)
        expected = naive_energy(tables, labels, logarithmic) if allowed else math.inf
        assert model.energy(labels) == pytest.approx(expected, abs=1e-13)


SPELLINGS = {
    "clean": CLEAN,
    "bayes": CLEAN.replace("MARKOV", "BAYES"),
    "lower case": CLEAN.lower(),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr and comments": CLEAN.replace("\n", " # 1 2\r"),
    "tabs": CLEAN.replace(" ", "\t"),
    "one line, no end": " ".join(CLEAN.split()),
    "a token a line": "\n\n".join(CLEAN.split()),
    "comments": "# modèle 3\nc 4 5\n" + CLEAN.replace("\n", "#9\n") + "# the end",
    "exponents": CLEAN.replace("0.5 2 0.125", "5E-1 +2. .0125e+001").replace("4 0 6", "4.0e0 -0.0 0006"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_model(tmp_path, spelling):
    assert_is_clean(dyninf.read(saved(tmp_path, "model.uai", SPELLINGS[spelling])))


@pytest.mark.parametrize("name", ["m.uai", "m.LG", "m.lg", "m.LG.uai", "m"])
@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".XZ", lzma.compress), (".bz2", bz2.compress)]
)
def test_the_name_gives_format_and_compression(tmp_path, name, suffix, pack):
    path = saved(tmp_path, name + suffix, pack(CLEAN.encode()))
    assert_is_clean(dyninf.read(str(path)), logarithmic=name in ("m.LG", "m.lg"))


@pytest.mark.parametrize("batch", [1, 2, 5])
def test_reading_resumes_between_batches(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(source, "BATCH", batch)
    monkeypatch.setattr(uai, "BATCH", batch)
    assert_is_clean(dyninf.read(saved(tmp_path, "model.uai", CLEAN)))


@pytest.mark.parametrize(
    ("text", "observed"),
    [
        ("", []),
        ("0", []),
        ("1\n0\n", []),
        ("1 1 2", [(1, 2)]),
        ("1\n1 1 2", [(1, 2)]),
        ("2 3 1 0 0", [(3, 1), (0, 0)]),
        ("\ufeff1\r\n2 # seen\r\n3 1\r\n0 0\r\n", [(3, 1), (0, 0)]),
        ("2 1 2 1 2", [(1, 2)]),
        ("2 0 1 3 0", [(0, 1), (3, 0)]),
        ("2\n0 1 3 0\n", [(0, 1), (3, 0)]),
        ("2\n0 1\n3 0\n", [(0, 1), (3, 0)]),
    ],
)
def test_evidence_clamps_and_keeps_the_numbering(tmp_path, text, observed):
    model = dyninf.read(saved(tmp_path, "m.uai", CLEAN), evidence=saved(tmp_path, "m.uai.evid", text))
    assert_is_clean(model, observed=observed)


@pytest.mark.parametrize(("text", "counts"), [("MARKOV 0 0", []), ("MARKOV 2 3 1 0", [3, 1])])
def test_models_without_factors(tmp_path, text, counts):
    model = dyninf.read(saved(tmp_path, "m.uai", text))
    assert list(model.label_counts) == counts
    assert model.energy(np.zeros(len(counts), int)) == 0


def cost_of(folder, token, suffix):
    path = saved(folder, "entry" + suffix, f"MARKOV 1 1 1 1 0 1 {token}")
    return uai.read_tables(source.Source(path), logarithmic=suffix == ".LG").costs[0]


@given(st.floats(-1e100, 1e100), st.sampled_from(["{!r}", "{:.17g}", "{:.30e}", "{:.6f}", "{:.3E}"]))
@example(1e23, "{!r}")
@example(5e-324, "{!r}")
@example(0.1 + 0.2, "{!r}")
def test_logarithms_are_read_to_the_last_bit(tmp_path_factory, value, style):
    token = style.format(value)
    assert cost_of(tmp_path_factory.getbasetemp(), token, ".LG") == -float(token)


@given(st.integers(1, 10**30), st.integers(0, 30), st.integers(-330, 330) | st.integers(-(10**5), 10**5))
@example(1, 0, -400)
@example(1, 0, 400)
@example(3, 0, -323)
def test_weights_keep_their_cost_beyond_float_range(tmp_path_factory, digits, decimals, exponent):
    token = f"{Decimal(digits).scaleb(-decimals):f}e{exponent}"
    expected = float(-Decimal(token).ln())
    assert cost_of(tmp_path_factory.getbasetemp(), token, ".uai") == pytest.approx(expected, rel=5e-16, abs=3e-16)


@pytest.mark.parametrize(
    ("token", "suffix", "cost"),
    [
        ("0." + "0" * 499 + "1", ".uai", 500 * math.log(10)),
        ("1" + "0" * 500, ".uai", -500 * math.log(10)),
        ("0e999", ".uai", math.inf),
        ("1.000", ".uai", 0),
        ("-inf", ".LG", math.inf),
        ("-Infinity", ".LG", math.inf),
        ("-1e300", ".LG", math.inf),
        ("-1.7976931348623157e308", ".LG", math.inf),
        ("1e-999", ".LG", 0),
        ("0e999", ".LG", 0),
    ],
    ids=lambda value: str(value)[:12],
)
def test_extreme_entries(tmp_path, token, suffix, cost):
    assert cost_of(tmp_path, token, suffix) == pytest.approx(cost, rel=1e-15, abs=0)


def test_result_format(tmp_path):
    write_result(np.array([[0, 1], [12, 0]]), tmp_path / "result")
    assert (tmp_path / "result").read_text() == "MPE\n4 0 1 12 0\n"
