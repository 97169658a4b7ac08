"""OpenGM files: the reference files, a plain reading of the format, and files that are wrong."""

import io
import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings

import dyninf
from dyninf.io import opengm
from dyninf.io.streams import Allowance
from tests.support import strategies

h5py = pytest.importorskip("h5py")
pytestmark = pytest.mark.boundscheck


def decoded(datasets):
    return opengm.model_from({name: np.array(row) for name, row in datasets.items()}, Allowance("m.h5", 1 << 22))


def one_factor(type_id, counts, values):
    lead = [] if type_id in (16002, 16003, 16004, 16005, 16006) else [len(counts)]
    return {
        "header": [2, 0, len(counts), 1, 2, 16033, 0, type_id, 1],
        "numbers-of-states": counts,
        "factors": [0, 1, len(counts), *range(len(counts))],
        f"function-id-{type_id}/indices": [*lead, *counts],
        f"function-id-{type_id}/values": values,
    }


def test_the_reference_files(data, tmp_path):
    references = json.loads((data / "opengm" / "reference.json").read_text())
    assert len(references) == 8
    for name, reference in references.items():
        model, tolerance = dyninf.read(data / "opengm" / name), 1e-5 if "float32" in name else 1e-12
        twin = decoded(opengm.datasets_of(model))
        assert model.label_counts.tolist() == reference["label_counts"]
        for case, each in itertools.product([*reference["labellings"], reference["optimum"]], [model, twin]):
            assert each.energy(case["labels"]) == pytest.approx(case["energy"], abs=tolerance), name


@pytest.mark.parametrize(
    ("type_id", "counts", "values", "formula"),
    [
        (16000, [2, 3], [0, 1, 2, 3, 4, 5], lambda a, b: a + 2 * b),
        (16002, [4, 3], [-2.0], lambda a, b: -2 * abs(a - b)),
        (16003, [4, 5], [2.5, 3], lambda a, b: 3 * min(abs(a - b), 2.5)),
        (16003, [2, 2], [-1, 3], lambda a, b: -3),
        (16004, [4, 3], [2.0], lambda a, b: 2 * (a - b) ** 2),
        (16005, [4, 5], [5, 3], lambda a, b: 3 * min((a - b) ** 2, 5)),
        (16006, [2, 3], [4, 1], lambda a, b: 4 if a == b else 1),
        (16006, [2, 3], [1e15, 1e-3], lambda a, b: 1e15 if a == b else 1e-3),
        (16007, [2, 3, 2], [1, math.inf], lambda a, b, c: 1 if a == b == c else math.inf),
        (16008, [2, 3], [7], lambda a, b: 7),
        (16011, [3, 2, 3], [0, 1, 2, 4, 7], lambda a, b, c: (a == b) + 2 * (a == c) + 4 * (b == c)),
    ],
)
def test_each_type_of_function(type_id, counts, values, formula):
    model = decoded(one_factor(type_id, counts, values))
    for labels in np.ndindex(*counts):
        assert model.energy(labels) == formula(*labels)


@settings(max_examples=100)
@given(strategies.problems(max_nodes=5))
def test_any_model_comes_back(problem):
    twin = decoded(opengm.datasets_of(problem.model()))
    for labels in itertools.islice(np.ndindex(*twin.label_counts), 200):
        labels = np.array(labels, int)  # noqa: PLW2901
        assert twin.energy(labels) == pytest.approx(problem.energy(labels), abs=1e-13 * (1 + problem.size(labels)))


@pytest.mark.parametrize(
    ("potential", "type_id", "values"),
    [
        (dyninf.Potts(), 16006, [0, 2]),
        (dyninf.TruncatedLinear(3), 16003, [3, 2]),
        (dyninf.TruncatedQuadratic(5), 16005, [5, 2]),
        (dyninf.Table(np.arange(25).reshape(5, 5)), 16000, [2 * (5 * a + b) for b in range(5) for a in range(5)]),
    ],
)
def test_structure_and_sharing_are_kept_both_ways(tmp_path, potential, type_id, values):
    model = dyninf.grid(np.zeros((3, 4, 5)), potential, weights=2.0)
    dyninf.write(model, tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5") as file:
        assert file[f"gm/function-id-{type_id}/values"][60 if type_id == 16000 else 0 :].tolist() == values
        assert file["gm/factors"].dtype == np.uint64
    twin = dyninf.read(tmp_path / "m.h5")
    assert np.array_equal(np.sort(twin.scopes()), model.scopes())
    assert len(set(twin._graph.factors["potential"][: twin.n_factors])) == 1
    assert twin._graph.table_size == model._graph.table_size


def spoil(name, **options):
    def change(file):
        del file[name]
        if "link" in options:
            file[name] = options["link"]
        elif options:
            file.create_dataset(name, **options)

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (spoil("gm", link=h5py.ExternalLink("other.h5", "gm")), "links are not followed"),
        (spoil("gm/factors", link=h5py.SoftLink("/gm/factors")), "links are not followed"),
        (spoil("gm/factors", shape=(4,), dtype="u8", external=[("other.bin", 0, 32)]), "other files"),
        (spoil("gm/factors", shape=(2**40,), dtype="u8", chunks=(64,)), "expands to more than"),
        (spoil("gm/factors", data=["text"]), "not a flat array of numbers"),
        (spoil("gm/factors", data=[0, 0, 1, 5]), "factor 0 has a variable that is not in the model"),
        (spoil("gm/header", data=[3, 0, 1, 1, 1, 16000, 1]), "only version 2.0"),
        (spoil("gm/header"), "expected one OpenGM model"),
    ],
)
def test_faults_of_the_file(tmp_path, monkeypatch, change, cause):
    monkeypatch.chdir(tmp_path)
    dyninf.write(dyninf.Model([[1, 2]]), "m.h5")
    with h5py.File("m.h5", "r+") as file:
        change(file)
    with pytest.raises(dyninf.FormatError, match=cause):
        dyninf.read("m.h5")


@pytest.mark.parametrize(
    ("datasets", "cause"),
    [
        (one_factor(16001, [2, 2], [1]), "type 16001 are not supported"),
        (one_factor(16000, [2], [1, math.nan]), "nan"),
        (one_factor(16007, [2] * 60, [0, math.inf]), "expands to more than"),
        (one_factor(16011, [2**20] * 2, [0, 1]), "expands to more than"),
        (one_factor(16011, [1000] * 2, [0, 1]), "expands to more than"),
        (one_factor(16006, [2, 2], [0, 1]) | {"factors": [0, 1, 2, 1, 0]}, "do not ascend"),
        (one_factor(16006, [2, 2], [0, 1]) | {"numbers-of-states": [2, 3]}, "other label counts"),
    ],
)
def test_faults_of_the_model(datasets, cause):
    with pytest.raises(dyninf.FormatError, match=cause):
        decoded(datasets)


def test_fuzzed_arrays_are_refused_or_give_a_model():
    random, refused = np.random.default_rng(0), 0
    mixed = dyninf.grid(np.zeros((2, 2, 3)), dyninf.TruncatedLinear(1))
    mixed.add_factors([[2, 0, 1]], dyninf.Potts())
    mixed.add_factors([[3, 1]], dyninf.Table(np.eye(3)))
    samples = [opengm.datasets_of(mixed), one_factor(16011, [3, 2, 3], [0.0, 1, 2, 4, 7])]
    for trial in range(3000):
        datasets = {name: np.array(row) for name, row in samples[trial % 2].items()}
        name = random.choice(list(datasets))
        odd = [math.nan, math.inf, -math.inf, -1, 1e100, 1e308] if "values" in name else [-1, 2**20, 2**39, 16006]
        datasets[name][random.integers(len(datasets[name]))] = random.choice([0, 1, 2, 3, *odd])
        if trial % 5 == 0:
            datasets[name] = datasets[name][: random.integers(len(datasets[name]))]
        try:
            model = decoded(datasets)
        except dyninf.FormatError:
            refused += 1
        else:
            assert model.energy(model.label_counts - 1) > -math.inf
    assert 1000 < refused < 3000


def test_fuzzed_bytes_are_refused_or_give_a_model():
    random, stream, refused = np.random.default_rng(0), io.BytesIO(), 0
    dyninf.write(dyninf.grid(np.ones((2, 2, 3)), dyninf.Potts()), stream, format="h5")
    for _ in range(8):
        contents = np.frombuffer(stream.getvalue(), np.uint8).copy()
        contents[random.choice(np.flatnonzero(contents), 3)] = random.integers(256, size=3)
        try:
            assert dyninf.read(io.BytesIO(contents.tobytes()), format="h5").n_nodes == 4
        except dyninf.FormatError:
            refused += 1
    assert refused
