"""MAP inference, with lower bounds, on discrete factor graphs whose costs keep changing."""

import importlib
from types import ModuleType

from dyninf import _launch as _launch  # first, to guard the slow imports
from dyninf import fusion, search, video
from dyninf.api import Engine, fuse, solve, solve_all
from dyninf.engine.inspection import Scores
from dyninf.engine.result import Progress, Result
from dyninf.engine.state.undo import Mark
from dyninf.io import FormatError, from_pgmpy, read, write
from dyninf.model import (
    Compiled,
    Model,
    Potential,
    Potts,
    Table,
    TruncatedLinear,
    TruncatedQuadratic,
    contrast_weights,
    costs_from_probabilities,
    costs_from_scores,
    grid,
)

__all__ = [
    "Compiled",
    "Engine",
    "FormatError",
    "Mark",
    "Model",
    "Potential",
    "Potts",
    "Progress",
    "Result",
    "Scores",
    "Table",
    "TruncatedLinear",
    "TruncatedQuadratic",
    "contrast_weights",
    "costs_from_probabilities",
    "costs_from_scores",
    "from_pgmpy",
    "fuse",
    "fusion",
    "grid",
    "read",
    "search",
    "solve",
    "solve_all",
    "video",
    "write",
]


def __getattr__(name: str) -> ModuleType:
    if name not in ("learning", "plot"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"dyninf.{name}")
