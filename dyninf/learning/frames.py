"""Series and DataFrames, recognised without importing pandas."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dyninf.model import checks


def is_series(given: Any) -> bool:
    return hasattr(given, "iloc") and given.ndim == 1


def is_frame(given: Any) -> bool:
    return hasattr(given, "iloc") and given.ndim == 2


def as_numbers(name: str, given: Any) -> NDArray[Any]:
    """As `checks.as_numbers`, and also for DataFrames with nullable or mixed columns, of which NumPy makes objects."""
    if is_frame(given) and (kinds := {dtype.kind for dtype in given.dtypes}) <= set("biuf"):
        if given.isna().any(axis=None):
            raise ValueError(f"{name} has missing values: fill them in first")
        given = given.to_numpy(bool if kinds == {"b"} else np.int64 if kinds <= set("iu") else np.float64)
    return checks.as_numbers(name, given)


def by_label(name: str, series: Any, count: int) -> Any:
    """Return a Series in the order of the labels that index it. `value_counts` gives one in the order of its values."""
    if len(series) != count or set(series.index) != set(range(count)):
        raise ValueError(f"{name} is a Series, so its index must hold each label from 0 to {count - 1} once")
    return series.iloc[np.argsort(series.index.to_numpy(np.int64))]
