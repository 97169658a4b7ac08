"""Reading the largest UAI files, against toulbar2's reader."""

import lzma
import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dyninf
from scenarios.bench import toulbar2
from scenarios.bench.rows import Row, Settings, Target, UnavailableError
from scenarios.bench.timing import median, timed

LARGEST = ("protein_side_chain/pdb1b25.uai.xz", "image_alignment/ImageAlignment_13.uai.xz")


def _toulbar2_seconds(path: Path) -> float:
    import pytoulbar2

    return timed(pytoulbar2.CFN(resolution=toulbar2.DIGITS).Read, str(path))[0]


def largest_files(settings: Settings) -> Iterator[Row]:
    """Both read the unpacked file, and build their model from it."""
    toulbar2.require()
    for name in LARGEST:
        packed = settings.data / "uai" / name
        if not packed.exists():
            raise UnavailableError(f"{packed} is missing")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, packed.stem)
            size = path.write_bytes(lzma.decompress(packed.read_bytes()))
            dyninf.read(path)  # loads the kernels
            ours, theirs = [], []
            for _ in range(settings.repeats):
                ours.append(timed(dyninf.read, path)[0])
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    theirs.append(pool.submit(_toulbar2_seconds, path).result())
        yield Row(f"read {path.name}, {size / 1e6:.0f} MB", median(ours), median(theirs), Target(1), Target(2))
