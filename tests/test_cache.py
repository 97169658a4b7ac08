"""The kernel cache is only a cache: whatever happens to it, a call gives the right value."""

import errno
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import dyninf
from dyninf._jit import cache, entry
from dyninf.model.checks import _first_invalid

PACKAGE = Path(dyninf.__file__).parent
COMPILED, LOADED = False, True


def was_loaded(dtype=np.float64):
    """Calls a tiny kernel as a new process would."""
    fresh = entry(_first_invalid.__wrapped__)
    assert fresh(np.array([1, 2, np.nan], dtype), np.inf) == 2
    return bool(fresh.dispatcher.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path / "kernels" / "name")
    return cache._folder()


def flipped(contents, at):
    return contents[:at] + bytes([contents[at] ^ 1]) + contents[at + 1 :]


DAMAGES = {
    "empty": lambda contents: b"",
    "cut short": lambda contents: contents[: len(contents) // 2],
    "zeroed": lambda contents: bytes(len(contents)),
    "checksum": lambda contents: flipped(contents, 0),
    "machine code": lambda contents: flipped(contents, 200),
    "last byte": lambda contents: flipped(contents, len(contents) - 1),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_not_run_and_heals(folder, damage):
    assert was_loaded() == COMPILED
    (path,) = folder.iterdir()
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert [was_loaded(), was_loaded()] == [COMPILED, LOADED]


def test_an_entry_in_the_place_of_another_is_not_run(folder):
    assert [was_loaded(np.float64), was_loaded(np.float32)] == [COMPILED, COMPILED]
    first, second = folder.iterdir()
    shutil.copy(first, second)
    assert {was_loaded(np.float64), was_loaded(np.float32)} == {COMPILED, LOADED}


@pytest.mark.parametrize("fault", [errno.ENOSPC, errno.EROFS, errno.EACCES], ids=errno.errorcode.get)
def test_a_failed_write_leaves_nothing_behind(folder, monkeypatch, fault):
    def fail(path, contents):
        path.touch()
        raise OSError(fault, os.strerror(fault))

    assert was_loaded() == COMPILED
    monkeypatch.setattr(Path, "write_bytes", fail)
    assert [was_loaded(np.float32), was_loaded(np.float32), was_loaded()] == [COMPILED, COMPILED, LOADED]
    assert len(list(folder.iterdir())) == 1


def test_a_folder_that_vanishes_is_made_again_if_it_can_be(folder):
    assert was_loaded() == COMPILED
    shutil.rmtree(folder.parent)
    folder.parent.touch()
    assert was_loaded() == COMPILED
    folder.parent.unlink()
    assert [was_loaded(), was_loaded()] == [COMPILED, LOADED]


def test_a_function_from_outside_the_package_is_not_kept(folder):
    assert entry(lambda number: number + 1)(1) == 2
    assert not folder.exists()


def probe(home, package=PACKAGE.parent, **variables):
    """Whether 50 is a valid cost, and whether the kernel that says so was cached, in a new process."""
    code = """
import numpy as np
from dyninf.model.checks import _first_invalid
print(_first_invalid(np.array([50.0]), np.inf) < 0, bool(_first_invalid.dispatcher.stats.cache_hits))
"""
    environment = os.environ | {"DYNINF_CACHE_DIR": str(home / "kernels"), "PYTHONPATH": str(package)} | variables
    return subprocess.check_output([sys.executable, "-c", code], cwd=home, env=environment, text=True).strip()


def test_each_cpu_has_a_folder_of_its_own(tmp_path):
    for variables in ({}, {"NUMBA_CPU_FEATURES": ""}, {"NUMBA_CPU_FEATURES": "", "NUMBA_CPU_NAME": "generic"}):
        assert probe(tmp_path, **variables) == "True False"
    assert len(list(tmp_path.glob("kernels/*"))) == 3
    assert list(tmp_path.glob("kernels/generic-*"))


@pytest.mark.parametrize("bytecode_only", [False, True])
def test_an_import_from_a_zip_is_cached_and_runs_no_stale_kernel(tmp_path, bytecode_only):
    copy = shutil.copytree(PACKAGE, tmp_path / "source" / "dyninf", ignore=shutil.ignore_patterns("__pycache__"))

    def zipped():
        with zipfile.PyZipFile(tmp_path / "package.whl", "w") as archive:
            if bytecode_only:
                archive.writepy(copy)
            else:
                for path in copy.rglob("*.py"):
                    archive.write(path, path.relative_to(copy.parent))
        return archive.filename

    archive = zipped()
    assert [probe(tmp_path, archive), probe(tmp_path, archive)] == ["True False", "True True"]
    with open(copy / "model" / "limits.py", "a") as file:
        file.write("MAX_COST = 10.0")
    shutil.rmtree(copy / "model" / "__pycache__", ignore_errors=True)
    assert probe(tmp_path, zipped()) == "False False"
