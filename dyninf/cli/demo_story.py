"""What the demo does: one cold segmentation of a photograph, then edits such as a user would make."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import skimage.data
from numpy.typing import NDArray

import dyninf

_COLOURS = 8
_SMOOTHNESS = 4.0


class TimedSolve(NamedTuple):
    name: str
    region: NDArray[np.bool_]  # the pixels edited
    seconds: float  # of the edit and the solve
    result: dyninf.Result


class Story(NamedTuple):
    photograph: NDArray[np.float64]
    palette: NDArray[np.float64]
    cold: TimedSolve
    edits: list[TimedSolve]
    messages: NDArray[Any]  # per pixel, sent since the cold solve


def photograph() -> NDArray[np.float64]:
    return np.asarray(skimage.data.coffee(), float)


def _distances(pixels: NDArray[np.float64], palette: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.linalg.norm(pixels[..., None, :] - palette, axis=-1))


def _palette(picture: NDArray[np.float64]) -> NDArray[np.float64]:
    """K-means on a sample of the pixels, started from equal bands of brightness."""
    pixels = picture[::5, ::5].reshape(-1, 3)
    labels = pixels.sum(axis=1).argsort().argsort() * _COLOURS // len(pixels)
    for _ in range(15):
        members = np.eye(_COLOURS)[labels]
        palette = members.T @ pixels / members.sum(axis=0)[:, None]
        labels = _distances(pixels, palette).argmin(axis=1)
    return np.asarray(palette)


def play(picture: NDArray[np.float64]) -> Story:
    palette = _palette(picture)
    costs = np.minimum(_distances(picture, palette) / 10, 8)
    model = dyninf.grid(costs, dyninf.Potts(), weights=dyninf.contrast_weights(picture, scale=_SMOOTHNESS))
    engine = dyninf.Engine(model)

    def step(name: str, region: NDArray[np.bool_], edit: Callable[[], None]) -> TimedSolve:
        started = time.perf_counter()
        edit()
        result = engine.solve()
        return TimedSolve(name, region, time.perf_counter() - started, result)

    cold = step("cold solve", np.ones(model.shape, bool), lambda: None)
    sent_cold = engine.messages_sent().copy()

    rows, columns = np.indices(model.shape)

    def disc(row: int, column: int, radius: int) -> NDArray[np.bool_]:
        return np.asarray(np.hypot(rows - row, columns - column) <= radius)

    # Ids, not masks: the engine would have to scan a whole mask to find a small edit.
    click, spot, coffee, grain = disc(60, 80, 2), disc(230, 130, 12), disc(150, 290, 26), disc(352, 68, 42)
    click_nodes, spot_nodes, coffee_nodes = (np.flatnonzero(region) for region in (click, spot, coffee))
    grain_edges = model.edges[grain.ravel()[model.scopes(model.edges)].all(axis=1)]
    darkest, brightest = palette.sum(axis=1).argsort()[[0, -1]]
    spot_costs = np.where(np.arange(_COLOURS) == brightest, 0.0, 8.0)
    coffee_label = np.bincount(cold.result.labels[coffee]).argmax()
    grain_weights = 10 * model.weights(grain_edges)

    edits = [
        step("clamp a dot", click, lambda: engine.clamp(click_nodes, darkest)),
        step("repaint a spot", spot, lambda: engine.set_unaries(spot_nodes, spot_costs)),
        step("forbid a colour", coffee, lambda: engine.forbid(coffee_nodes, coffee_label)),
        step("smooth a patch", grain, lambda: engine.set_weights(grain_edges, grain_weights)),
    ]
    return Story(picture, palette, cold, edits, engine.messages_sent() - sent_cold)
