"""Generators that look at no factor: deterministic ones, and samples from the unary costs."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dyninf._jit import Floats, Ints32, argmin, entry, span
from dyninf.fusion.generator import Generator, RunState, check_number
from dyninf.io.dense import constrained_unaries
from dyninf.model import Model, checks
from dyninf.model.arrays import starts_of
from dyninf.model.graph import Graph, rule_out, unary_of
from dyninf.model.limits import MAX_NODES


@dataclass(frozen=True)
class Expansion(Generator):
    """Each label in turn, for every node that has it."""

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        counts = state.model.label_counts
        for alpha in itertools.cycle(range(counts.max(initial=1))):
            yield np.where(alpha < counts, np.int32(alpha), state.labels)

    def _patience(self, most_labels: int) -> int:
        return max(1, most_labels)


@dataclass(frozen=True)
class Swap(Generator):
    """For each pair of labels in turn, the nodes with one are offered the other."""

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        counts = state.model.label_counts
        while True:
            for alpha, beta in itertools.combinations(range(counts.max(initial=2)), 2):
                proposal = state.labels.copy()
                proposal[state.labels == beta] = alpha
                proposal[(state.labels == alpha) & (beta < counts)] = beta
                yield proposal

    def _patience(self, most_labels: int) -> int:
        return max(1, math.comb(most_labels, 2))


@dataclass(frozen=True)
class Uniform(Generator):
    """A random label for each node."""

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        counts = state.model.label_counts
        while True:
            yield state.rng.integers(counts, dtype=np.int32)


@dataclass(frozen=True)
class LocalMarginals(Generator):
    """Labels drawn in proportion to ``exp(-temperature * unary)``. As in the paper, higher is greedier."""

    temperature: float = 1.0

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature)

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        return _samples(state, constrained_unaries(state.model), self.temperature)


@dataclass(frozen=True)
class BlurredMarginals(Generator):
    """`LocalMarginals` of the unaries after a Gaussian blur of `sigma` nodes.

    `shape` lays out the nodes of a model that `dyninf.grid` did not make.
    """

    temperature: float = 1.0
    sigma: float = 1.0
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature)
        check_number("sigma", self.sigma)

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        return _samples(state, _blurred_unaries(state.model, self.sigma, self.shape).reshape(-1), self.temperature)


@dataclass(frozen=True)
class BlurredUniform(Generator):
    """In turn: a label within `radius` (default ``1.5 * sigma``) of the cheapest after a blur, and any label."""

    sigma: float = 1.0
    radius: float | None = None
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma)
        if self.radius is not None:
            check_number("radius", self.radius)

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        centres = _blurred_unaries(state.model, self.sigma, self.shape).argmin(axis=1)
        count = int(state.model.label_counts.max())
        radius = int(min(1.5 * self.sigma if self.radius is None else self.radius, count))
        low, high = np.maximum(centres - radius, 0), np.minimum(centres + radius + 1, count)
        for anything in Uniform()._proposals(state):
            yield state.rng.integers(low, high, dtype=np.int32)
            yield anything


def _samples(state: RunState, costs: Floats, temperature: float) -> Iterator[Ints32]:
    """Yield labellings drawn from `costs`, which become one running sum of odds in which each draw is looked up."""
    counts = state.model.label_counts
    starts = starts_of(counts)[:-1]
    lowest = np.minimum.reduceat(costs, starts)
    costs[np.repeat(lowest == math.inf, counts)] = 0
    costs -= np.repeat(np.where(lowest < math.inf, lowest, 0), counts)
    forbidden = costs == math.inf
    costs[forbidden] = 0
    with np.errstate(over="ignore", under="ignore"):
        costs *= -temperature
        odds = np.exp(costs, out=costs)
    odds[forbidden] = 0
    running = np.cumsum(odds, out=odds)
    high = running[starts + counts - 1]
    low, last = np.append(0, high)[:-1], np.nextafter(high, 0)
    while True:
        draws = np.minimum(state.rng.uniform(low, high), last)
        yield (np.searchsorted(running, draws, side="right") - starts).astype(np.int32)


def _blurred_unaries(model: Model, sigma: float, shape: tuple[int, ...] | None) -> Floats:
    """Return (n, K) blurred costs. A forbidden label stays so; its neighbours see the node's dearest allowed cost."""
    from scipy import ndimage  # slow to import

    if shape is None and not model._grid_shape:
        raise ValueError("blurring needs a grid: use dyninf.grid, or give the generator shape=(height, width)")
    sides = model._grid_shape if shape is None else checks.as_indices("shape", shape, MAX_NODES + 1, "sides")
    sides = tuple(np.ravel(sides).tolist())
    if not model.n_nodes or math.prod(sides) != model.n_nodes:
        raise ValueError(f"cannot blur a grid of shape {sides}: the model has {model.n_nodes} nodes")
    if np.ptp(model.label_counts):
        raise ValueError("blurring needs the same number of labels at every node")
    costs = constrained_unaries(model).reshape(model.n_nodes, -1)
    forbidden = costs == math.inf
    dearest = costs.max(axis=1, where=~forbidden, initial=-math.inf, keepdims=True)
    np.copyto(costs, np.where(dearest > -math.inf, dearest, 0), where=forbidden)
    grid = costs.reshape(*sides, -1)
    ndimage.gaussian_filter(grid, [*np.minimum(sigma, sides), 0], output=grid)
    costs[forbidden] = math.inf
    return costs


def cheapest_labels(model: Model) -> Ints32:
    labels = np.empty(model.n_nodes, np.int32)
    _write_cheapest(model._graph, np.empty(model._graph.most_labels), labels)
    return labels


@entry
def _write_cheapest(graph: Graph, scratch: Floats, labels: Ints32) -> None:
    """Write into `labels` (n,) each node's cheapest allowed label, using `scratch` (most labels,)."""
    for node in range(graph.node_count):
        row = span(scratch, 0, graph.nodes[node].count)
        row[:] = unary_of(graph, node)
        rule_out(graph, node, row)
        labels[node] = argmin(row)
