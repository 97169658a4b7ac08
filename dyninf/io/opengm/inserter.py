"""A program that puts the model of the HDF5 file on standard input into a copy of another, and keeps all else there.

The HDF5 library can crash on a damaged file, so it writes in a process of its own.
"""

import io
import sys

import h5py
import numpy as np


def _members(group: h5py.Group) -> list[str]:
    """Return the names of those members that make up a model."""
    fixed = ("header", "numbers-of-states", "factors")
    return [name for name in group if name in fixed or name.startswith("function-id-")]


def _are_equal(old: h5py.HLObject, new: h5py.HLObject) -> bool:
    if isinstance(new, h5py.Dataset):
        return isinstance(old, h5py.Dataset) and np.array_equal(old, new)
    return all(name in old and _are_equal(old[name], new[name]) for name in new)


def main(copy: str, original: str, overwrite: bool) -> None:
    if h5py.is_hdf5(original):
        h5py.File(original).close()  # this fails while a program has it open for writing, whose work would be lost
    new = h5py.File(io.BytesIO(sys.stdin.buffer.read()))["gm"]
    with h5py.File(copy, "r+") as file:
        if not isinstance(file.get("gm", h5py.HardLink(), getlink=True), h5py.HardLink):
            sys.exit("its gm is a link, and links are not followed")
        group = file.get("gm")
        if group is None:
            group = file.create_group("gm")
        if not isinstance(group, h5py.Group) or (_members(group) and not {"header", "numbers-of-states"} <= set(group)):
            sys.exit("its gm holds something other than a model")
        if _members(group) and not overwrite and not _are_equal(group, new):
            sys.exit("its gm is another model, which only overwrite (--overwrite) replaces")
        for name in _members(group):
            del group[name]
        for name in new:
            group.copy(new[name], name)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3] == "True")
