"""What the plots share: their axes, and where nodes go on them."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here: it picks a backend, and keeps its figures alive

    return pyplot.subplots(layout="constrained")[1]


def require(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a dyninf.{kind.__name__}, not {type(value).__name__}")


def refuse_booleans(name: str, values: Any) -> None:
    if np.asarray(values).dtype == bool:
        raise ValueError(f"{name} holds booleans, but must hold numbers")


def note(ax: Axes, text: str) -> None:
    """Write on the axes why the plot is empty."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", bbox={"facecolor": "white", "edgecolor": "grey"})


def pixels(shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """Return each node's row and column. The slices of a volume are tiled, one pixel apart."""
    depth, height, width = (1, *shape)[-3:]
    slices, rows, columns = np.indices((depth, height, width)).reshape(3, -1)
    across = math.ceil(math.sqrt(depth))
    return rows + slices // across * (height + 1), columns + slices % across * (width + 1)


def picture(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return the values of a grid as one image, with NaN between slices."""
    rows, columns = pixels(values.shape)
    image = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    image[rows, columns] = values.reshape(-1)
    return image
