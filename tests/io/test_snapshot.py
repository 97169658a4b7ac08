"""Saving and loading engines."""

import contextlib
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from dyninf.io.container import read_container, write_container
from tests.support import checks, examples

pytestmark = pytest.mark.boundscheck
SAMPLES = Path(__file__).parent / "snapshots"


def sample_engine():
    """Something of everything. Each file in `SAMPLES` is this engine, as the first release of a format saved it."""
    costs = np.sin(np.arange(36.0)).round(2).reshape(3, 4, 3)
    engine = dyninf.Engine(dyninf.grid(costs, dyninf.Potts(), -0.5), score="wta", threads=1)
    engine.add_factors(
        [[0, 5, 10]], dyninf.Table(np.where(np.arange(27) % 5, np.arange(27) / 9, np.inf).reshape(3, 3, 3))
    )
    engine.add_factors([[1, 6], [2, 7]], dyninf.TruncatedQuadratic(3), [0.25, 0])
    engine.remove_factors([2, 4])
    engine.solve()
    engine.clamp(3, 1)
    engine.forbid(8, [0, 2])
    return engine


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_every_format_still_loads_whole(sample):
    loaded, engine = dyninf.Engine.load(sample), sample_engine()
    assert (loaded.shape, list(loaded.factors)) == (engine.shape, list(engine.factors))
    for labels in np.random.default_rng(0).integers(3, size=(300, 12)):
        assert loaded.energy(labels) == engine.energy(labels)
    assert loaded.messages().any()
    assert loaded.solve(exact=True).energy == pytest.approx(engine.solve(exact=True).energy)


@pytest.mark.parametrize("calls", [0, 1, 4, 12, 1000])
@pytest.mark.parametrize(
    "model", [examples.spin_glass(12).model(), dyninf.grid(examples.blocks(50, 50, noise=2), dyninf.Potts())]
)
def test_a_loaded_engine_goes_on_as_the_saved_one(model, calls, tmp_path):
    engine = dyninf.Engine(model, seed=3)
    if calls:
        engine.solve(callback=checks.stop_after(calls))
    engine.save(tmp_path / "no suffix")
    assert [path.name for path in tmp_path.iterdir()] == ["no suffix"]
    loaded = dyninf.Engine.load(tmp_path / "no suffix")
    np.testing.assert_array_equal(loaded.copy().solve().changed, engine.copy().solve().changed)
    checks.check_same_state(loaded, engine)


@pytest.mark.parametrize("name", ["labels", "node_heights", "core.bound", "efforts.halo"])
def test_an_older_snapshot_that_lacks_one_of_its_values_is_refused(name, tmp_path):
    version, contents = read_container(SAMPLES / "format-1")
    del contents[name]
    write_container(tmp_path / "e", contents, version)
    with pytest.raises(dyninf.FormatError, match="missing"):
        dyninf.Engine.load(tmp_path / "e")


def test_an_empty_engine(tmp_path):
    dyninf.Engine(dyninf.Model([])).save(tmp_path / "e")
    assert dyninf.Engine.load(tmp_path / "e").solve().energy == 0


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "e").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        sample_engine().save(tmp_path / "e")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"e": "old"}


def test_a_compiled_potential_is_refused_by_name(tmp_path):
    model = dyninf.Model([[0, 1]])
    model.add_factors([[0]], dyninf.Compiled(lambda labels, parameters: 0.0, lowest=0))
    with pytest.raises(ValueError, match="Compiled"):
        dyninf.Engine(model).save(tmp_path / "e")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-9], "cut short"),
        (lambda data: data[:900] + b"?" + data[901:], "damaged"),
        (lambda data: data[:16] + b"\x63" + data[17:], "format 99"),
        (lambda data: b"MARKOV 1 2 0", "not a dyninf snapshot"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(change, cause, tmp_path):
    (tmp_path / "mine").write_bytes(change((SAMPLES / "format-1").read_bytes()))
    with pytest.raises(dyninf.FormatError, match=f"mine.*{cause}"):
        dyninf.Engine.load(tmp_path / "mine")


@given(st.randoms(use_true_random=True))
def test_no_contents_with_a_right_checksum_can_crash_the_engine(tmp_path_factory, random):
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    sample_engine().save(current := path.with_name("current"))
    for _ in range(20):
        version, contents = read_container(random.choice([SAMPLES / "format-1", current]))
        name, odd = (
            random.choice(list(contents)),
            random.choice([-1, 0, 1, 2, 3, 11, 12, 99, 2**31 - 1, 2**62, 1e300, np.nan]),
        )
        value = contents[name]
        if isinstance(value, np.ndarray) and len(value) and random.random() < 0.8:
            contents[name] = value.astype(np.float64 if isinstance(odd, float) or value.dtype.kind == "f" else np.int64)
            contents[name][random.randrange(len(value))] = odd
        else:
            contents[name] = random.choice([odd, None, "x", {}, np.arange(3)])
        write_container(path, contents, version)
        with contextlib.suppress(dyninf.FormatError):
            engine = dyninf.Engine.load(path)
            result = engine.solve(callback=checks.stop_after(20))
            assert result.energy == pytest.approx(engine.energy(result.labels))


def test_a_snapshot_replaces_a_snapshot_but_not_a_model(tmp_path):
    engine = sample_engine()
    dyninf.write(engine, tmp_path / "model.uai")
    before = (tmp_path / "model.uai").read_bytes()
    with pytest.raises(FileExistsError, match="holds a model"):
        engine.save(tmp_path / "model.uai")
    assert (tmp_path / "model.uai").read_bytes() == before
    for label in (0, 2):
        engine.clamp(0, label)
        engine.save(tmp_path / "snapshot.uai")
    assert dyninf.Engine.load(tmp_path / "snapshot.uai").solve().labels_at(0) == 2


def test_a_queue_that_grew_in_a_branch_can_still_be_stored():
    engine = dyninf.Engine(examples.odd_cycle().model(), schedule="mplp")
    with engine.branch():
        engine.add_nodes(np.zeros((1000, 2)))
    for step in range(60):
        engine.set_unaries(0, [step % 2, 0.5])
        engine.solve(callback=checks.stop_after(1))
    assert engine._core.active.tail > 8 * engine.n_nodes + 99
    checks.check_same_state(pickle.loads(pickle.dumps(engine)), engine)
