"""Small files that claim much memory, and damaged bytes: only our errors come out."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zlib

import numpy as np
import pytest

import dyninf
from dyninf.io import read_result
from tests.io.samples import CLEAN, saved

UNDER_A_CAP = """
import resource, sys
import dyninf
clean, *bombs = sys.argv[1:]
dyninf.read(clean)
with open("/proc/self/statm") as sizes:
    cap = int(sizes.read().split()[0]) * resource.getpagesize() + 400 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in bombs:
    try:
        dyninf.read(clean, evidence=path) if ".evid" in path else dyninf.read(path)
    except dyninf.FormatError as error:
        print(error.cause)
"""


def hdf5_bomb(path, **factors):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w") as file:
        file["gm/header"] = [2, 0, 2000, 0, 1, 16000, 0]
        file["gm/numbers-of-states"] = np.full(2000, 2**20)
        if factors:
            dataset = file.create_dataset("gm/factors", dtype="u8", compression="gzip", chunks=(2**17,), **factors)
            chunk = zlib.compress(bytes(2**20))
            for start in range(0, len(dataset), 2**17):
                dataset.id.write_direct_chunk((start,), chunk)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    blanks, expands = b" " * 2**23, "expands to more than"
    bombs = {
        saved(tmp_path, "nodes.uai", "MARKOV 268435456 2"): "ends early",
        saved(tmp_path, "labels.uai", "MARKOV 2000 " + "1048576 " * 2000 + "0"): "too many for a file",
        saved(tmp_path, "table.LG", "MARKOV 2 16384 16384 1 2 0 1 268435456 1"): "ends early",
        saved(tmp_path, "m.uai.xz", lzma.compress(blanks, preset=0) * 128): expands,
        saved(tmp_path, "m.uai.bz2", bz2.compress(blanks) * 128): expands,
        saved(tmp_path, "m.evid.gz", gzip.compress(blanks) * 64): expands,
        hdf5_bomb(tmp_path / "labels.h5"): expands,
        hdf5_bomb(tmp_path / "zeros.h5", shape=(2**27,)): expands,
    }
    command = [sys.executable, "-c", UNDER_A_CAP, saved(tmp_path, "clean.uai", CLEAN), *bombs]
    causes = subprocess.check_output(command, text=True).splitlines()
    for cause, expected in zip(causes, bombs.values(), strict=True):
        assert expected in cause


def test_the_caller_sets_how_far_a_file_may_expand(tmp_path):
    path = saved(tmp_path, "m.uai.gz", gzip.compress(CLEAN.encode()))
    assert dyninf.read(path, max_bytes=len(CLEAN)).n_nodes == 4
    with pytest.raises(dyninf.FormatError, match="raise max_bytes"):
        dyninf.read(path, max_bytes=len(CLEAN) - 1)


def model_reader(format):
    return lambda stream: dyninf.read(stream, format=format)


READERS = {
    "uai": (CLEAN.encode(), model_reader("uai")),
    "lg": (CLEAN.encode(), model_reader("lg")),
    "gz": (gzip.compress(CLEAN.encode(), mtime=0), model_reader("uai.gz")),
    "xz": (lzma.compress(CLEAN.encode(), preset=0), model_reader("uai.xz")),
    "bz2": (bz2.compress(CLEAN.encode()), model_reader("uai.bz2")),
    "evidence": (b"1\n2 3 1 0 0\n", lambda stream: dyninf.read(io.BytesIO(CLEAN.encode()), stream)),
    "result": (b"MPE\n3 0 1 0\n-BEGIN-\n3 1 1 0\n", read_result),
}
SCRAPS = [
    *b"0 1 9 - . e # c inf nan 1e100 1e999 268435456 99999999999999999999 -BEGIN- \0 \xff".split(),
    b" ",
    b"\n",
    b"",
]


@pytest.mark.boundscheck
@pytest.mark.parametrize("name", READERS)
def test_fuzzed_bytes_raise_only_format_errors(name):
    (clean, read), random, refused = READERS[name], np.random.default_rng(0), 0
    for _ in range(1000):
        contents = bytearray(clean)
        for at in random.integers(len(clean), size=random.integers(1, 4)):
            contents[at : at + random.choice([0, 1, 1, 2, 50])] = SCRAPS[random.integers(len(SCRAPS))]
        try:
            read(io.BytesIO(contents))
        except dyninf.FormatError:
            refused += 1
    assert 500 < refused < 1000
