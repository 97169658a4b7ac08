"""The UAI result format."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dyninf.io.source import PathLike


def write_result(labels: ArrayLike | None, path: PathLike) -> None:
    """Write ``MPE``, then the number of variables and their labels. None writes a file with no solution."""
    text = "MPE\n"
    if labels is not None:
        flat = np.ravel(labels)
        text += " ".join(map(str, [len(flat), *flat.tolist()])) + "\n"
    Path(path).write_text(text, encoding="ascii")
