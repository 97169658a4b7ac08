"""Named flat arrays in and out of HDF5."""

import importlib.util
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from dyninf._jit import Row
from dyninf.io.streams import Allowance, FormatError

_PATIENCE_SECONDS, _SLOWEST_BYTES_A_SECOND = 10, 2e7


def _require_h5py() -> None:
    if importlib.util.find_spec("h5py") is None:
        raise ImportError("OpenGM files need h5py: pip install 'dyninf[hdf5]'", name="h5py")


def load_datasets(contents: bytes, allowance: Allowance) -> dict[str, Row]:
    _require_h5py()
    command = [sys.executable, "-P", str(Path(__file__).with_name("unpacker.py")), str(allowance.most)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    seconds = min(_PATIENCE_SECONDS + allowance.most / _SLOWEST_BYTES_A_SECOND, 1e6)
    try:
        done = subprocess.run(
            command, input=contents, capture_output=True, env=environment, timeout=seconds, check=True
        )
    except subprocess.TimeoutExpired:
        raise FormatError(allowance.path, None, f"the HDF5 library did not finish it in {seconds:.0f} s") from None
    except subprocess.CalledProcessError as error:
        last_words = error.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {error.returncode}"
        raise FormatError(allowance.path, None, f"the HDF5 library failed on it: {last_words}") from None
    at = done.stdout.index(b"\n") + 1
    report, datasets = json.loads(done.stdout[:at]), {}
    if "fault" in report:
        raise FormatError(allowance.path, None, f"cannot read it as an OpenGM HDF5 file: {report['fault']}")
    allowance.check(report["size"])
    for name, (kind, length) in report["arrays"].items():
        datasets[name] = np.frombuffer(done.stdout, kind, length, at)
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
