"""Named flat arrays in and out of HDF5."""

import contextlib
import importlib.util
import io
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dyninf._jit import Row
from dyninf.io.existing import opened
from dyninf.io.streams import UNPACKING_FAULTS, Allowance, FormatError, PathLike
from dyninf.programs import start_program

_PATIENCE_SECONDS, _SLOWEST_BYTES_A_SECOND = 10, 2e7


def _require_h5py() -> None:
    if importlib.util.find_spec("h5py") is None:
        raise ImportError("OpenGM files need h5py: pip install 'dyninf[hdf5]'", name="h5py")


def _run(program: str, arguments: list[object], contents: Any, size: int) -> bytes:
    """Return the output of a program beside this file, given time for `size` bytes, or raise ChildProcessError."""
    seconds = min(_PATIENCE_SECONDS + size / _SLOWEST_BYTES_A_SECOND, 1e6)
    with start_program(__file__, program, *arguments, stderr=subprocess.PIPE) as process:
        try:
            output, errors = process.communicate(contents, seconds)
        except subprocess.TimeoutExpired:
            raise ChildProcessError(f"it did not finish in {seconds:.0f} s") from None
        finally:
            process.kill()
    if process.returncode:
        last_words = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise ChildProcessError(last_words or f"status {process.returncode}")
    return output


def load_datasets(contents: bytes, allowance: Allowance) -> dict[str, Row]:
    _require_h5py()
    try:
        output = _run("unpacker", [allowance.most], contents, allowance.most)
    except ChildProcessError as error:
        raise FormatError(allowance.path, None, f"the HDF5 library failed on it: {error}") from None
    at = output.index(b"\n") + 1
    report, datasets = json.loads(output[:at]), {}
    if "fault" in report:
        raise FormatError(allowance.path, None, f"cannot read it as an OpenGM HDF5 file: {report['fault']}")
    allowance.check(report["size"])
    for name, (kind, length) in report["arrays"].items():
        datasets[name] = np.frombuffer(output, kind, length, at)
        at += datasets[name].nbytes
    return datasets


def store_datasets(datasets: dict[str, Row]) -> memoryview:
    _require_h5py()
    import h5py

    contents = io.BytesIO()
    with h5py.File(contents, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(f"gm/{name}", data=values, dtype="<f8" if name.endswith("values") else "<u8")
    return contents.getbuffer()


@contextlib.contextmanager
def with_model(path: PathLike, contents: memoryview, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a copy of the HDF5 file `path` whose `gm` is the model in `contents`. It may be huge, so it is on disk."""
    with tempfile.TemporaryDirectory(".part", ".", Path(path).resolve().parent) as folder:
        copy = Path(folder, "copy.h5")
        try:
            with opened(path) as old, copy.open("wb") as new:
                shutil.copyfileobj(old, new)
            _run("inserter", [copy, os.fspath(path), overwrite], contents, copy.stat().st_size + len(contents))
        except UNPACKING_FAULTS as error:
            raise OSError(f"cannot put the model into {path}, which is left as it is: {error}") from None
        with copy.open("rb") as result:
            yield result
