"""Checking and converting a frame, and the scores that come with it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dyninf._jit import Floats
from dyninf.model import checks, costs_from_probabilities, costs_from_scores
from dyninf.video.levels import without_alpha

# A network's softmax rounds to 0, which is no reason to forbid a class, least of all under a scribble.
_SMALLEST_PROBABILITY = 1e-12
_BRIGHTEST = 1e30  # squared distances must not overflow


def as_frame(name: str, frame: ArrayLike) -> NDArray[Any]:
    """Return the frame, checked, as (H, W, 1 or 3) with no alpha, in the type given."""
    image = checks.as_numbers(name, frame)
    if image.ndim not in (2, 3) or image.shape[2:] > (4,) or not image.size:
        raise ValueError(f"{name} has shape {image.shape}, but must be (H, W), (H, W, 3) or (H, W, 4), not empty")
    image = without_alpha(image)
    if image.dtype.kind == "f":
        finite = abs(image) <= np.float64(_BRIGHTEST)
        checks.require(name, image, finite, f"a pixel must be finite, at most {_BRIGHTEST:g}")
    return image


def as_pixels(frame: ArrayLike) -> Floats:
    """Return a new (H, W, 1 or 3) array of floats with no alpha. White in uint8 and uint16 becomes 1."""
    image = as_frame("frame", frame)
    pixels = np.array(image, np.float64, order="C")
    if image.dtype.kind == "u" and image.itemsize <= 2:
        pixels *= 1 / np.iinfo(image.dtype).max
    return pixels


def given_costs(
    shape: tuple[int, ...], probabilities: ArrayLike | None, logits: ArrayLike | None, costs: ArrayLike | None
) -> Floats | None:
    """Return (H, W, K) costs from the one kind of score given, if any. An (H, W) map scores class 1 of two."""
    offered = {"probabilities": probabilities, "logits": logits, "costs": costs}
    names = [name for name, values in offered.items() if values is not None]
    if not names:
        return None
    if len(names) > 1:
        raise ValueError(f"{' and '.join(names)} were given: pass only one of them")
    (name,) = names
    given = checks.as_numbers(name, offered[name])
    if given.dtype == bool and name != "probabilities":
        raise ValueError(f"{name} holds booleans: pass a mask as probabilities, or convert it to the numbers meant")
    values = checks.as_floats(name, given)
    if values.shape == shape:
        if name == "probabilities":
            checks.require(name, values, (values >= 0) & (values <= 1), "it must be from 0 to 1")
        values = np.stack([1 - values if name == "probabilities" else np.zeros(shape), values], axis=-1)
    if values.shape[:-1] != shape or values.shape[-1] < 2:
        hint = f"; put the classes last, with np.moveaxis({name}, 0, -1)" if values.shape[1:] == shape else ""
        wanted = f"({shape[0]}, {shape[1]}, classes) with 2 classes or more, or {shape}"
        raise ValueError(f"{name} has shape {values.shape}, but this frame needs {wanted}{hint}")
    if name == "probabilities":
        values = costs_from_probabilities(values)
        np.minimum(values, -np.log(_SMALLEST_PROBABILITY), out=values)
        return values
    return checks.as_costs(name, costs_from_scores(values) if name == "logits" else values)
