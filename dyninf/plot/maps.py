"""One value for each node: an image for a grid, else a chart against the nodes' ids."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.ticker import LogFormatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

import dyninf
from dyninf.model import checks
from dyninf.plot.canvas import axes, note, picture, refuse_booleans, require
from dyninf.search.space import incidences

_INFINITE = "cyan"
_DECADES = 6  # of a heatmap: what lies further down is mostly rounding


def labels(source: dyninf.Result | ArrayLike, *, colours: Any = None, ax: Axes | None = None) -> Axes:
    """A result's labels, or an array of them. `colours` holds a matplotlib colour for each label."""
    values = source.labels if isinstance(source, dyninf.Result) else _counts("source", source, "Result")
    count = int(values.max(initial=0)) + 1
    checks.refuse_shuffled("colours", colours)
    if colours is not None and len(colours) < count:
        raise ValueError(f"colours has {len(colours)} entries, but there is a label {count - 1}")
    if colours is None:
        palette = ListedColormap(colormaps["tab10"](np.arange(count))) if count <= 10 else colormaps["viridis"]
    else:
        palette = ListedColormap(colours[:count])
    ax, norm = axes(ax), Normalize(-0.5, count - 0.5)
    if _is_grid(values):
        image = ax.imshow(picture(values), cmap=palette, norm=norm, interpolation="nearest")
        if colours is None:
            _colour_bar(ax, image, "label", ticks=MaxNLocator(integer=True, min_n_ticks=1))
        ax.set_axis_off()
    else:
        ax.scatter(np.arange(values.size), values, c=values.reshape(-1), s=12, cmap=palette, norm=norm)
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        _against_nodes(ax, "label")
    ax.set_title("Labels")
    return ax


def messages(source: dyninf.Engine | ArrayLike, *, since: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """The messages at each node of an engine, or an array of counts, less an earlier `messages_sent()`."""
    if isinstance(source, dyninf.Engine):
        sent = source.messages_sent()
    else:
        sent = _counts("source", source, "Engine")
        refuse_booleans("source", source)
    if since is not None:
        earlier = _per_node("since", since)
        refuse_booleans("since", earlier)
        if earlier.shape != sent.shape or (earlier > sent).any():
            raise ValueError(f"since must be an earlier messages_sent() of this engine, with shape {sent.shape}")
        sent = sent - earlier
    ax = axes(ax)
    _heat(ax, sent, "messages", "no messages")
    ax.set_title(f"{sent.sum():,} messages, at {np.count_nonzero(sent) / max(sent.size, 1):.1%} of the nodes")
    return ax


def gaps(engine: dyninf.Engine, *, ax: Axes | None = None) -> Axes:
    """Where the best labelling is not proved optimal. A factor's gap is split evenly among its nodes."""
    require("engine", engine, dyninf.Engine)
    scores, factors = engine.gaps(), engine.factors
    places, nodes = incidences(engine, factors)
    shares = scores.factors[factors][places] / np.bincount(places)[places]
    values = scores.nodes + np.bincount(nodes, shares, engine.n_nodes)
    ax = axes(ax)
    _heat(ax, values.reshape(engine.shape), "gap", "no gap")
    ax.set_title(f"Where the gap of {values.sum():.3g} sits")
    return ax


def _counts(name: str, source: ArrayLike, alternative: str) -> NDArray[np.int64]:
    if np.asarray(source).dtype.kind not in "biu":
        raise TypeError(f"{name} must be a dyninf.{alternative} or an array of integers, not {source!r:.60}")
    values = _per_node(name, source)
    if not 1 <= values.ndim <= 3 or values.min(initial=0) < 0:
        raise ValueError(f"{name} must have 1 to 3 axes and no negative entry")
    return values.astype(np.int64)


def _per_node(name: str, given: ArrayLike) -> NDArray[Any]:
    values = checks.as_numbers(name, given)
    if values.ndim == 1:  # a table is a picture, whatever its rows are called
        checks.refuse_shuffled(name, given)
    return values


def _is_grid(values: NDArray[Any]) -> bool:
    return values.ndim > 1 and values.size > 0


def _heat(ax: Axes, values: NDArray[Any], name: str, if_empty: str) -> None:
    """Draw the values as a heatmap or as bars. Zero is black in an image, and infinity has a colour of its own."""
    infinite = np.isinf(values)
    shown = values[(values > 0) & ~infinite]
    top = float(shown.max()) if shown.size else 1.0
    if _is_grid(values):
        least = min(max(float(shown.min()) if shown.size else top, top / 10**_DECADES), top / 10)
        norm = LogNorm(max(least, 1), max(top, 10)) if values.dtype.kind == "i" else LogNorm(least, top)
        palette = colormaps["plasma"].with_extremes(under="black", over=_INFINITE)
        heights = np.where(values > 0, np.where(infinite, 10 * top, np.maximum(values, least)), least / 10)
        image = ax.imshow(picture(heights), cmap=palette, norm=norm, interpolation="nearest")
        if shown.size:
            bar = _colour_bar(ax, image, name)
            if values.dtype.kind == "i":
                bar.ax.yaxis.set_major_formatter("{x:,.0f}")
                bar.ax.yaxis.set_minor_formatter(LogFormatter())
        ax.set_axis_off()
    else:
        nodes = np.flatnonzero(values)
        ax.vlines(nodes, 0, np.minimum(values.reshape(-1)[nodes], 1.1 * top))
        if infinite.any():
            ax.plot(np.flatnonzero(infinite), np.full(infinite.sum(), 1.1 * top), "^", color=_INFINITE, label="inf")
            ax.legend()
        ax.set(xlim=(-1, values.size), ylim=(0, 1.15 * top))
        _against_nodes(ax, name)
    if not values.any():
        note(ax, if_empty)


def _against_nodes(ax: Axes, name: str) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ax.set(xlabel="node", ylabel=name)


def _colour_bar(ax: Axes, image: Any, name: str, **options: Any) -> Colorbar:
    return ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.03, 1)), label=name, **options)
