"""Writing a model and reading it back: every labelling keeps its energy."""

import gzip
import io
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings

import dyninf
from dyninf.io import dense, printing, read_result, write_result
from dyninf.model.limits import MAX_COST
from tests.io.samples import CLEAN, naive_energy, naive_tables, saved
from tests.support import strategies

pytestmark = [pytest.mark.boundscheck, pytest.mark.interpreted]
FORMATS = ["uai", "LG", "h5"]


def labellings(model):
    return itertools.islice(itertools.product(*map(range, model.label_counts)), 300)


def assert_same_energies(model, twin):
    assert twin.label_counts.tolist() == model.label_counts.tolist()
    for labels in labellings(model):
        assert twin.energy(labels) == pytest.approx(model.energy(labels), abs=1e-12)


@pytest.fixture
def model(tmp_path):
    return dyninf.read(saved(tmp_path, "clean.uai", CLEAN))


@pytest.mark.parametrize("format", ["uai", "LG"])
@settings(max_examples=60)
@given(problem=strategies.problems(max_nodes=5))
def test_any_model_comes_back(format, problem):
    model, stream = problem.model(), io.BytesIO()
    if format == "uai" and any((abs(table[np.isfinite(table)]) > 708).any() for _, table in problem.terms()):
        with pytest.raises(ValueError, match=r"use \.LG"):
            dyninf.write(model, stream, format=format)
        return
    dyninf.write(model, stream, format=format)
    twin = dyninf.read(io.BytesIO(stream.getvalue()), format=format)
    for labels in labellings(model):
        assert twin.energy(labels) == pytest.approx(problem.energy(labels), abs=1e-13 * (1 + problem.size(labels)))


@pytest.mark.parametrize("format", ["uai", "LG"])
def test_a_plain_reader_agrees(tmp_path, monkeypatch, model, format):
    monkeypatch.setattr(dense, "_BATCH", 4)
    monkeypatch.setattr(printing, "_BATCH", 3)
    model.clamp(3, 1)
    model.forbid(1, 2)
    dyninf.write(model, tmp_path / f"m.{format}")
    tables = naive_tables((tmp_path / f"m.{format}").read_text())[1]
    for labels in labellings(model):
        assert naive_energy(tables, labels, format == "LG") == pytest.approx(model.energy(labels), abs=1e-13)


@pytest.mark.parametrize("exponents", [True, False])
def test_digits_round_trip(exponents):
    random = np.random.default_rng(0)
    tens = np.array([float(f"1e{power}") for power in range(-323, 309)])
    bits = random.integers(0, 0x7FF << 52, 5000).view(np.float64)
    values = np.r_[bits, tens, np.nextafter(tens, 0), np.nextafter(tens, math.inf), -random.random(2000), 5e-324]
    stream = io.BytesIO()
    printing.print_rows(stream, values, np.array([len(values)]), exponents=exponents)
    assert (b"e" in stream.getvalue()) == exponents
    assert list(map(float, stream.getvalue().split()[1:])) == values.tolist()


def test_short_numbers_stay_short():
    stream = io.BytesIO()
    printing.print_rows(stream, np.array([0.1, -2.5, 300, -0.0, 1e-30, 1e20, -1e300]), np.array([3, 0, 4]))
    assert stream.getvalue() == b"3 0.1 -2.5 300\n0\n4 0 1e-30 1e20 -1e300\n"


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("suffix", "magic"), [("", b""), (".gz", b"\x1f\x8b"), (".xz", b"\xfd7z"), (".bz2", b"BZh")])
def test_the_name_gives_format_and_compression(tmp_path, model, format, suffix, magic):
    path = tmp_path / f"m.{format}{suffix}"
    dyninf.write(model, path)
    assert path.read_bytes().startswith(magic)
    assert_same_energies(model, dyninf.read(path))
    assert_same_energies(model, dyninf.read(io.BytesIO(path.read_bytes()), format=format + suffix))


def test_open_files(tmp_path, model):
    with gzip.open(tmp_path / "m.LG.gz", "wb") as stream:
        dyninf.write(model, stream)
    assert_same_energies(model, dyninf.read(tmp_path / "m.LG.gz"))
    with pytest.raises(TypeError, match="binary mode"):
        dyninf.read(io.StringIO(CLEAN))
    with pytest.raises(ValueError, match="must be uai, lg or h5"):
        dyninf.read(io.BytesIO(), format="xml")


@pytest.mark.parametrize("format", FORMATS)
def test_an_engine_is_written_as_edited(tmp_path, model, format):
    engine = dyninf.Engine(model)
    engine.add_to_unaries(1, [1, 2, 3])
    engine.set_weights(0, 0)
    engine.remove_factors([1])
    engine.clamp(0, 1)
    dyninf.write(engine, tmp_path / f"m.{format}")
    assert_same_energies(engine, dyninf.read(tmp_path / f"m.{format}"))


@pytest.mark.parametrize(
    ("name", "order", "weight", "cause"),
    [
        ("m.uai", 2, 800, r"underflows; use \.LG"),
        ("m.uai.gz", 2, -800, r"overflows; use \.LG"),
        ("m.LG", 40, 1, r"use \.h5"),
        ("m.txt", 2, 1, "cannot tell the format"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, name, order, weight, cause):
    model, path = dyninf.Model(np.zeros((order, 2))), saved(tmp_path, name, "old")
    model.add_factors([range(order)], dyninf.Potts(), weight)
    with pytest.raises(ValueError, match=cause):
        dyninf.write(model, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("format", ["uai", "lg", "uai.gz", "lg.bz2", "h5.gz"])
def test_a_refusal_writes_nothing_to_an_open_file(format, monkeypatch):
    monkeypatch.setattr(dense, "_BATCH", 4)
    model, stream = dyninf.Model(np.zeros((3, 2))), io.BytesIO()
    model.add_factors([[0, 1], [1, 2]], dyninf.Table(np.eye(2) * MAX_COST), [1 / MAX_COST, 2])
    with pytest.raises(ValueError, match="a weighted cost"):
        dyninf.write(model, stream, format=format)
    assert not stream.getvalue()


@pytest.mark.parametrize("length", [0, 1, 2, 1022, 1023, 1024, 3071, 5000])
def test_results_come_back(tmp_path, length):
    rows = np.random.default_rng(0).integers(0, 3, (3, length))
    write_result(rows[2], tmp_path / "r.gz", earlier=rows[:2])
    assert [row.tolist() for row in read_result(tmp_path / "r.gz")] == rows.tolist()


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("MPE\n", []),
        ("MPE 1 0", [[0]]),
        ("\ufeffmap\r\n2 0 1\r\n-BEGIN-\r\n2 1 1", [[0, 1], [1, 1]]),
        ("MPE\n1\n3 0 1 0\n-BEGIN-\n", [[0, 1, 0]]),
    ],
)
def test_results_of_other_solvers(text, rows):
    assert [row.tolist() for row in read_result(io.BytesIO(text.encode()))] == rows


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("MAR\n1 0", "line 1: expected the task"),
        ("MPE\n3 0 1\n-BEGIN-\n1 0", "line 2: the count of variables is 3, but 2"),
        ("MPE\n2 0\n0.5", "line 3: expected a label"),
    ],
)
def test_faults_of_results(text, cause):
    with pytest.raises(dyninf.FormatError, match=cause):
        read_result(io.BytesIO(text.encode()))
