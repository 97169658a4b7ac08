"""Class scores of each frame, from NumPy files. Nothing is ever unpickled."""

import itertools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dyninf.video.needs import ReadError
from dyninf.video.order import files_in, in_order


def score_files(path: Path) -> list[Path]:
    return files_in(path, (".npy", ".npz")) if path.is_dir() else [path]


def read_scores(path: Path, shape: tuple[int, ...], frames: int | None) -> Iterator[NDArray[Any]]:
    """Yield an array (height, width, classes) for each frame. `frames`, if known, tells frames from classes."""
    files = score_files(path)
    if not files:
        raise ReadError(f"{path} holds no .npy or .npz files")
    arrays = itertools.chain.from_iterable(map(_arrays, files))
    head = list(itertools.islice(arrays, 2))
    for name, array in itertools.chain(head, arrays):
        stacked = array.ndim == 4 or (len(head) == 1 and frames != 1 and array.shape[1:] == shape)
        for scores in array if stacked else [array]:
            yield _classes_last(name, scores, shape)


def _arrays(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            yield str(path), loaded
            return
        with loaded:
            for key in in_order(loaded.files):
                yield f"{key} in {path}", np.asarray(loaded[key])
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ReadError(f"{path} is not a complete .npy or .npz file of numbers (pickles are never loaded)") from error


def _classes_last(name: str, scores: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if scores.dtype.kind not in "biuf":
        raise ReadError(f"{name} holds {scores.dtype}, not real numbers")
    if scores.shape == shape:
        return scores[..., None]
    last, first = scores.shape[:-1] == shape, scores.shape[1:] == shape
    if not (last or first):
        height, width = shape
        raise ReadError(
            f"{name} gives a frame the shape {scores.shape}: "
            f"expected ({height}, {width}, classes), (classes, {height}, {width}) or ({height}, {width})"
        )
    return scores if last else np.moveaxis(scores, 0, -1)
