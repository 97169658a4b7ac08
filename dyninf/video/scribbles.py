"""What the user drew: which pixels are held to a class, and which colours each class was shown."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Floats, Ints
from dyninf.model import checks
from dyninf.model.limits import MAX_LABELS

NONE = -1
_FARTHEST_PIXEL = 2**31


@dataclass(frozen=True)
class Stroke:
    """Labels for some pixels; `NONE` erases. It can be made before the size of the frames is known."""

    pixels: Ints  # (n, 2): row and column
    labels: Ints
    shape: tuple[int, ...] | None  # of the mask that it came from

    @classmethod
    def of_label(cls, where: ArrayLike, label: int) -> Self:
        array = checks.as_numbers("pixels", where)
        if array.dtype == bool and array.ndim == 2:
            pixels, shape = np.argwhere(array), array.shape
        elif array.dtype != bool and (array.shape in ((0,), (2,)) or array.shape[1:] == (2,)):
            if isinstance(where, tuple) and all(isinstance(part, np.ndarray) for part in where) and array.ndim == 2:
                raise ValueError("pixels is a tuple of arrays: pass np.column_stack((rows, columns))")
            _refuse_columns_first(where)
            pixels, shape = checks.as_indices("pixels", array, _FARTHEST_PIXEL, "rows and columns").copy(), None
        else:
            raise ValueError(
                f"pixels holds {array.dtype} in shape {array.shape}, "
                "but must be an (H, W) mask of booleans or (n, 2) rows and columns"
            )
        return cls(pixels.reshape(-1, 2), np.full(pixels.size // 2, label), shape)

    @classmethod
    def of_image(cls, label_image: ArrayLike) -> Self:
        image = checks.as_numbers("scribbles", label_image)
        if image.ndim != 2 or image.dtype == bool:
            raise ValueError(
                f"scribbles holds {image.dtype} in shape {image.shape}: "
                "pass a mask and its label, or an (H, W) image of labels that is negative where there is none"
            )
        drawn = ~(image < 0)
        labels = checks.as_indices("scribbles", np.where(drawn, image, 0), MAX_LABELS, "labels")
        return cls(np.argwhere(drawn), labels[drawn], image.shape)

    def nodes(self, shape: tuple[int, ...]) -> Ints:
        if self.shape not in (None, shape):
            raise ValueError(f"a scribble has shape {self.shape}, but the frames have shape {shape}")
        if (outside := (self.pixels >= shape).any(axis=1)).any():
            row, column = self.pixels[outside.argmax()]
            raise ValueError(f"a scribble at row {row}, column {column} is outside the frames, of shape {shape}")
        return np.asarray(self.pixels[:, 0] * shape[1] + self.pixels[:, 1])


def _refuse_columns_first(where: Any) -> None:
    """Refuse a pandas table or row whose keys put x before y, since `np.asarray` drops the keys."""
    first = str(next(iter(where.keys()))).lower() if hasattr(where, "keys") and np.size(where) else ""
    if first in ("x", "c", "col", "cols", "column", "columns"):
        raise ValueError(f"pixels has {first!r} first, but the row (y) must come before the column (x): reorder them")


@dataclass(frozen=True)
class Scribbles:
    """All strokes so far. Every change makes a new object, so that a refused frame leaves the old one whole."""

    labels: Ints  # of each pixel, or NONE
    colours: Floats  # that each pixel had when it was drawn on
    held: Ints  # `labels`, where they are still constraints
    samples: dict[int, Floats]  # a class whose scribbles are all erased keeps its last sample
    darkest: float = np.inf  # in the frames that were drawn on
    brightest: float = -np.inf

    @classmethod
    def blank(cls, pixels: Floats) -> Self:
        none = np.full(pixels[..., 0].size, NONE)
        return cls(none, np.zeros((len(none), pixels.shape[-1])), none, {})

    def drawn(self, stroke: Stroke, pixels: Floats) -> Self:
        """Return the scribbles with `stroke` drawn on the frame `pixels`."""
        nodes = stroke.nodes(pixels.shape[:2])
        labels, colours, held = self.labels.copy(), self.colours.copy(), self.held.copy()
        labels[nodes] = held[nodes] = stroke.labels
        colours[nodes] = pixels.reshape(colours.shape)[nodes]
        samples = self.samples | {int(label): colours[labels == label] for label in np.unique(labels[labels != NONE])}
        darkest, brightest = min(self.darkest, float(pixels.min())), max(self.brightest, float(pixels.max()))
        return type(self)(labels, colours, held, samples, darkest, brightest)

    def lifted(self) -> Self:
        return replace(self, held=np.full_like(self.held, NONE)) if self.held.max() > NONE else self
