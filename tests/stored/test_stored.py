"""What users stored with a released version opens, whole."""

import lzma
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import dyninf
from dyninf.io.container import read_container
from tests.stored import recipes

pytestmark = pytest.mark.boundscheck
FOLDERS = sorted(Path(__file__).parent.glob("format-*"))


def stored(folder, recipe):
    return lzma.decompress((folder / f"{recipe.__name__}.xz").read_bytes())


def check_same_costs(loaded, fresh):
    assert (loaded.shape, list(loaded.factors)) == (fresh.shape, list(fresh.factors))
    np.testing.assert_array_equal(loaded.edges, fresh.edges)
    for labels in np.random.default_rng(0).integers(fresh.label_counts, size=(200, fresh.n_nodes)):
        assert loaded.energy(labels) == pytest.approx(fresh.energy(labels))
        np.testing.assert_allclose(loaded.factor_costs(labels), fresh.factor_costs(labels))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("recipe", recipes.MODELS)
def test_a_pickled_model_opens_and_can_be_extended(folder, recipe):
    if recipe is recipes.compiled_model and sys.version_info[:2] != (3, 11):
        pytest.skip("the sample holds a function in the bytecode of Python 3.11")
    loaded, fresh = pickle.loads(stored(folder, recipe)), recipe()
    assert type(loaded) is type(fresh)
    for model in (loaded, fresh):
        model.add_factors([[0, 1]], dyninf.Potts(), 0.125)
    check_same_costs(loaded, fresh)
    result = dyninf.solve(loaded, exact=True)
    assert result.energy == pytest.approx(dyninf.solve(fresh, exact=True).energy)
    if recipe is recipes.named_model:
        assert loaded.decode(result.labels) == {"rain": "yes", "wet": "yes"}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("recipe", recipes.ENGINES)
def test_a_snapshot_opens_warm_and_goes_on(folder, recipe, tmp_path):
    path = tmp_path / "snapshot"
    path.write_bytes(stored(folder, recipe))
    loaded, fresh, contents = dyninf.Engine.load(path), recipe(), read_container(path)[1]
    check_same_costs(loaded, fresh)
    names = (
        ("messages", "labels", "core.bound")
        if folder.name == "format-1"
        else ("dual.messages", "incumbent.labels", "bound")
    )
    messages, labels, bound = (contents[name] for name in names)
    np.testing.assert_array_equal(loaded.messages(), messages)
    now = loaded.solve(time_limit=0)
    np.testing.assert_array_equal(now.labels.ravel(), labels)
    assert now.bound >= bound
    if recipe in (recipes.proved, recipes.after_a_cut):
        assert now.status == "optimal"
    for engine in (loaded, fresh):
        engine.release(0)
        engine.add_to_unaries(1, np.arange(engine.label_counts[1]))
    assert loaded.solve(exact=True).energy == pytest.approx(fresh.solve(exact=True).energy)


@pytest.mark.parametrize("folder", FOLDERS[1:], ids=lambda folder: folder.name)
def test_a_pickled_engine_opens_from_format_2_on(folder):
    loaded, fresh = pickle.loads(lzma.decompress((folder / "pickled_engine.xz").read_bytes())), recipes.cut_short()
    check_same_costs(loaded, fresh)
    assert loaded.messages().any()
    assert loaded.solve(exact=True).energy == pytest.approx(fresh.solve(exact=True).energy)


def test_what_a_snapshot_holds_changes_only_with_its_version(tmp_path):
    (tmp_path / "old").write_bytes(stored(FOLDERS[-1], recipes.unsolved))
    recipes.unsolved().save(tmp_path / "new")
    old, new = ((version, sorted(contents)) for version, contents in map(read_container, sorted(tmp_path.iterdir())))
    assert old == new
