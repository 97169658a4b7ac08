"""Structured learning, with a warm engine for each training example."""

import importlib
from typing import TYPE_CHECKING, Any

from dyninf.learning.examples import Example, chain, grid
from dyninf.learning.hinge import Hinge, HingeLoss

if TYPE_CHECKING:
    from dyninf.learning.perceptron import StructuredPerceptron
    from dyninf.learning.svm import StructuredSVM

__all__ = ["Example", "Hinge", "HingeLoss", "StructuredPerceptron", "StructuredSVM", "chain", "grid"]

_NEED_SCIKIT_LEARN = {"StructuredPerceptron": "perceptron", "StructuredSVM": "svm"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_SCIKIT_LEARN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"{__name__}.{_NEED_SCIKIT_LEARN[name]}"), name)
    except ModuleNotFoundError as error:
        raise ImportError(f"{name} needs scikit-learn: pip install 'dyninf[learning]'") from error
