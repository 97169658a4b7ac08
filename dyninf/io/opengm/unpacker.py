"""A program that reads an HDF5 file on standard input, and writes a line of JSON and then the model's arrays.

The HDF5 library can crash, hang or claim all memory on a damaged file, so it reads in a process of its own.
"""

import contextlib
import io
import json
import sys
from typing import Any

import h5py
import numpy as np

_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF}


def _member(group: Any, name: str) -> Any:
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is a link, and links are not followed")
    return group[name]


def _model_group(file: Any) -> Any:
    if "header" in list(file) and "gm" not in list(file):
        return file
    members = {name: _member(file, name) for name in (["gm"] if "gm" in list(file) else file)}
    names = [name for name, member in members.items() if isinstance(member, h5py.Group) and "header" in list(member)]
    if len(names) != 1:
        raise ValueError(f"expected one OpenGM model, or one named gm, but it holds {len(names)}")
    return members[names[0]]


def _datasets(group: Any) -> dict[str, Any]:
    found = {}
    for name in group:
        if name in ("header", "numbers-of-states", "factors"):
            found[name] = _member(group, name)
        elif name.startswith("function-id-"):
            found |= {f"{name}/{part}": _member(_member(group, name), part) for part in ("indices", "values")}
    for name, dataset in found.items():
        if not isinstance(dataset, h5py.Dataset) or dataset.ndim != 1 or dataset.dtype.kind not in "uif":
            raise ValueError(f"{name} is not a flat array of numbers")
        if dataset.external or dataset.is_virtual:
            raise ValueError(f"{name} is stored in other files, which are not opened")
        settings = dataset.id.get_create_plist()
        if {settings.get_filter(index)[0] for index in range(settings.get_nfilters())} - _FILTERS:
            raise ValueError(f"{name} is compressed with a filter other than gzip and lzf")
    return found


def main(most_bytes: int) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError, OverflowError):  # no such caps, or a lower one is set
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (2**29 + 3 * most_bytes,) * 2)
    report: dict[str, Any] = {}
    arrays = {}
    try:
        datasets = _datasets(_model_group(h5py.File(io.BytesIO(sys.stdin.buffer.read()))))
        report["size"] = 8 * sum(dataset.size for dataset in datasets.values())
        if report["size"] <= most_bytes:
            arrays = {name: np.ascontiguousarray(dataset[()]) for name, dataset in datasets.items()}
    except Exception as error:  # h5py raises many kinds
        report["fault"] = str(error) or type(error).__name__
    report["arrays"] = {name: [array.dtype.str, len(array)] for name, array in arrays.items()}
    sys.stdout.buffer.write(json.dumps(report).encode() + b"\n")
    sys.stdout.buffer.writelines(array.tobytes() for array in arrays.values())


if __name__ == "__main__":
    main(int(sys.argv[1]))
