"""What is at a path before it is written to."""

import gzip
import lzma
import os
import subprocess
import sys

import numpy as np
import pytest

import dyninf
from dyninf.io import read_result, write_result
from tests.io.samples import CLEAN, saved

FIRST, SECOND = [[0.0, 1.0]], [[2.0, 3.0, 4.0]]


@pytest.mark.parametrize(
    ("name", "contents", "holding"),
    [
        ("model", CLEAN, "a model"),
        ("model.txt", "\ufeff# a comment\nbayes 0 0", "a model"),
        ("packed", lzma.compress(CLEAN.encode()), "a model"),
        ("cut.LG.gz", gzip.compress(CLEAN.encode(), mtime=0)[:20], "a model"),
        ("seen", "1 0 1\n", "evidence"),
        ("m.uai.evid", "1 0 x", "evidence"),
        ("data.mat", bytes(512) + b"\x89HDF\r\n\x1a\n", "HDF5 data"),
    ],
    ids=lambda value: value[:10] if isinstance(value, str) else "bytes",
)
def test_a_result_replaces_no_input(tmp_path, name, contents, holding):
    before = (path := saved(tmp_path, name, contents)).read_bytes()
    (tmp_path / "link").symlink_to(path)
    for target in path, tmp_path / "link":
        with pytest.raises(FileExistsError, match=f"holds {holding}"):
            write_result([0], target)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["out", "out.gz", "out.uai"])
def test_only_a_labelling_replaces_a_labelling(tmp_path, name):
    path = saved(tmp_path, name, "")
    for labels in None, None, [0, 1], [1, 1]:
        write_result(labels, path)
    with pytest.raises(FileExistsError, match="holds a labelling"):
        write_result(None, path)
    assert read_result(path)[-1].tolist() == [1, 1]


def test_earlier_is_not_one_labelling_or_a_data_frame(tmp_path):
    with pytest.raises(ValueError, match="list of labellings"):
        write_result([0, 1], tmp_path / "out", earlier=np.array([1, 1]))
    with pytest.raises(ValueError, match="list of labellings"):
        write_result([0, 1], tmp_path / "out", earlier=pytest.importorskip("pandas").DataFrame([[1, 1]]))


def test_a_protected_file_is_kept(tmp_path):
    (path := saved(tmp_path, "out", "old")).chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    with pytest.raises(PermissionError):
        write_result([0], path)
    assert path.read_text() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_a_log_behind_standard_output_is_added_to(tmp_path):
    with (path := saved(tmp_path, "log", "old\n")).open("a") as log:
        code = "import dyninf.io; dyninf.io.write_result(None, '/dev/stdout'); print('new')"
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert path.read_text() == "old\nMPE\nnew\n"


@pytest.mark.parametrize("name", ["m.uai", "m.LG.xz", "m.h5", "m.h5.gz"])
def test_without_overwrite_only_the_same_model_is_written_again(tmp_path, name):
    for _ in range(2):
        dyninf.write(dyninf.Model(FIRST), tmp_path / name, overwrite=False)
    with pytest.raises(OSError, match="only overwrite"):
        dyninf.write(dyninf.Model(SECOND), tmp_path / name, overwrite=False)
    assert dyninf.read(tmp_path / name).label_counts.tolist() == [2]
    dyninf.write(dyninf.Model(SECOND), tmp_path / name)
    assert dyninf.read(tmp_path / name).label_counts.tolist() == [3]
    assert os.listdir(tmp_path) == [name]


@pytest.fixture
def h5py():
    return pytest.importorskip("h5py")


def test_an_hdf5_file_keeps_all_but_its_model(tmp_path, h5py):
    path, potts = tmp_path / "mine.h5", dyninf.Model(np.zeros((2, 2)))
    potts.add_factors([[0, 1]], dyninf.Potts())
    with h5py.File(path, "w", userblock_size=512) as file:
        file["header"], file["gm/notes"], file["alias"] = [1, 2], [3], h5py.SoftLink("/header")
        file.attrs["unit"], file["gm"].attrs["source"] = "mm", "scan"
    for model in potts, dyninf.Model(SECOND):
        dyninf.write(model, path)
        assert dyninf.read(path).label_counts.tolist() == model.label_counts.tolist()
    with h5py.File(path) as file:
        assert (file["alias"][:].tolist(), file["gm/notes"][0]) == ([1, 2], 3)
        assert (file.attrs["unit"], file["gm"].attrs["source"], file.userblock_size) == ("mm", "scan", 512)
        assert "function-id-16006" not in file["gm"]


def test_an_hdf5_file_does_not_grow_with_each_model(tmp_path):
    sizes = []
    for _ in range(4):
        dyninf.write(dyninf.Model(np.ones((5000, 4))), tmp_path / "m.h5")
        sizes.append((tmp_path / "m.h5").stat().st_size)
    assert max(sizes) < 1.2 * sizes[0]


@pytest.mark.parametrize("fault", ["dataset", "factors", "link", "cut", "text"])
def test_an_hdf5_file_that_cannot_take_the_model_is_kept(tmp_path, h5py, fault):
    with h5py.File(path := tmp_path / "mine.h5", "w") as file:
        file[{"dataset": "gm", "factors": "gm/factors"}.get(fault, "data/values")] = np.arange(1000)
        if fault == "link":
            file["gm"] = h5py.SoftLink("/data")
    path.write_bytes(before := path.read_bytes()[: 3000 if fault == "cut" else None])
    with pytest.raises(OSError, match="left as it is"):
        dyninf.write(dyninf.Model(FIRST), path, format="uai" if fault == "text" else None)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_an_hdf5_file_that_is_being_written_is_kept(tmp_path, h5py):
    with h5py.File(path := tmp_path / "mine.h5", "w") as file:
        file.flush()
        with pytest.raises(OSError, match="lock"):
            dyninf.write(dyninf.Model(FIRST), path)
        file["late"] = [1]
    with h5py.File(path) as file:
        assert list(file) == ["late"]
