"""The forest that the scores choose, and how well they foretell what it gains."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse import csgraph

import dyninf
from dyninf.model import checks
from dyninf.model.view import Selection
from dyninf.plot.canvas import axes, note, pixels, refuse_booleans, require
from dyninf.search.space import incidences


def forest(
    engine: dyninf.Engine, nodes: Selection = None, *, positions: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """`engine.forest(nodes)`, in red where there is a score.

    `positions` holds (x, y) for each node. By default a grid's nodes lie at their pixels, and others on a circle.
    """
    require("engine", engine, dyninf.Engine)
    refuse_booleans("positions", positions)
    checks.refuse_shuffled("positions", positions)
    points = _layout(engine) if positions is None else checks.as_floats("positions", positions)
    if points.shape != (engine.n_nodes, 2) or not np.isfinite(points).all():
        raise ValueError(f"positions must be finite, with shape ({engine.n_nodes}, 2)")
    chosen, scores = engine.forest(nodes), engine.scores()
    places, ends = incidences(engine, chosen.factors)
    # A spoke from each node to the middle of its factor draws factors of any order.
    middles = np.zeros((len(chosen.factors), 2))
    np.add.at(middles, places, points[ends] / np.bincount(places)[places, None])
    spokes: Any = np.stack([points[ends], middles[places]], axis=1)
    scored = (scores.factors[chosen.factors] + np.bincount(places, scores.nodes[ends], len(middles)) > 0)[places]

    ax, shown = axes(ax), points[checks.as_selection("nodes", nodes, engine.shape).reshape(-1)]
    width = float(np.clip(30 / np.sqrt(len(shown) + 1), 0.2, 1.5))
    ax.add_collection(LineCollection(spokes[~scored], colors="0.7", linewidths=width, label="no score"))
    ax.add_collection(LineCollection(spokes[scored], colors="tab:red", linewidths=1.5 * width, label="a score"))
    ax.scatter(shown[:, 0], shown[:, 1], s=(2 * width) ** 2, color="0.2", linewidths=0, zorder=3)
    if positions is None and len(engine.shape) > 1 and not ax.yaxis_inverted():
        ax.invert_yaxis()
    ax.set(aspect="equal", title=f"Forest: score {chosen.score:.3g}, gain {chosen.gain:.3g}")
    ax.set_axis_off()
    return ax


def score_against_gain(
    engine: dyninf.Engine, *, samples: int = 100, size: int = 30, seed: int = 0, ax: Axes | None = None
) -> Axes:
    """A dot for each of `samples` forests, on up to `size` nodes around a random one with a score nearby."""
    require("engine", engine, dyninf.Engine)
    samples, size = checks.as_whole_number("samples", samples, 1), checks.as_whole_number("size", size, 2)
    random = np.random.default_rng(checks.as_whole_number("seed", seed, 0))
    scores, factors, links = engine.scores(), engine.factors, _links(engine)
    places, ends = incidences(engine, factors)
    centres = np.union1d(np.flatnonzero(scores.nodes), ends[scores.factors[factors][places] > 0])
    forests = [
        engine.forest(_around(links, random.choice(centres), int(random.integers(2, size + 1))))
        for _ in range(samples if len(centres) else 0)
    ]
    dots = np.array([(chosen.score, chosen.gain) for chosen in forests]).reshape(-1, 2)
    dots = dots[np.isfinite(dots).all(axis=1)]
    ax = axes(ax)
    ax.scatter(dots[:, 0], dots[:, 1], s=12, alpha=0.7)
    ax.axline((0, 0), slope=1, color="grey", linestyle="--", linewidth=1, label="gain = score")
    ax.update_datalim([(0, dots[:, 0].max(initial=0) / 2)])  # so that gains of no size look it
    ax.autoscale_view()
    if not len(dots):
        note(ax, "no forest has a finite score above 0")
    ax.set(xlabel="score of the forest", ylabel="rise of the bound", title="Score against dual gain")
    ax.legend(loc="upper left")
    return ax


def _links(engine: dyninf.Engine) -> Any:
    """Return a symmetric sparse matrix that chains the nodes of each scope."""
    places, nodes = incidences(engine, engine.factors)
    at = np.flatnonzero(places[1:] == places[:-1])
    links = sparse.csr_array((np.ones(len(at)), (nodes[at], nodes[at + 1])), shape=(engine.n_nodes,) * 2)
    return links + links.T


def _around(links: Any, centre: int, size: int) -> NDArray[np.int64]:
    """Return up to `size` nodes that are connected to `centre`, nearest first."""
    found = frontier = np.array([centre])
    while len(frontier) and len(found) < size:
        frontier = np.setdiff1d(links[frontier].indices, found)
        found = np.append(found, frontier)
    return found[:size]


def _layout(engine: dyninf.Engine) -> NDArray[np.float64]:
    if len(engine.shape) > 1:
        return np.column_stack(pixels(engine.shape)[::-1]).astype(float)
    if not engine.n_nodes:
        return np.empty((0, 2))
    ranks = np.argsort(csgraph.reverse_cuthill_mckee(_links(engine), symmetric_mode=True))  # keeps neighbours close
    angles = 2 * np.pi * ranks / engine.n_nodes
    return np.column_stack([np.cos(angles), np.sin(angles)])
