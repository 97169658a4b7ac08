"""A linear CRF: how weights become costs, and labellings become features."""

from dataclasses import dataclass

import numpy as np

import dyninf
from dyninf.learning.arrays import Floats, Ints
from dyninf.learning.examples import Example

PAIRWISE = ("full", "potts", "signed_potts")


@dataclass(frozen=True)
class LinearCRF:
    """The energy of a labelling is the dot product of the weights and its joint features."""

    labels: int
    node_width: int
    edge_width: int
    pairwise: str

    @property
    def size(self) -> int:
        return self.node_width * self.labels + self.edge_width * (self.labels**2 if self.pairwise == "full" else 1)

    @property
    def first_clipped(self) -> int:
        """The weights from here on may not be negative."""
        return self.node_width * self.labels if self.pairwise == "potts" else self.size

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return views of the weights: (F, K) for nodes, and (G, K * K) or (G,) for edges."""
        cut = self.node_width * self.labels
        edges = weights[cut:].reshape(self.edge_width, self.labels**2) if self.pairwise == "full" else weights[cut:]
        return weights[:cut].reshape(self.node_width, self.labels), edges

    def project(self, weights: Floats) -> Floats:
        """Return the nearest weights that are allowed, which is `weights` itself if none is constrained."""
        if self.first_clipped == self.size:
            return weights
        return np.concatenate([weights[: self.first_clipped], np.maximum(weights[self.first_clipped :], 0.0)])

    def costs(self, example: Example, weights: Floats) -> tuple[Floats, Floats]:
        """Return the unaries, and each edge's table or Potts weight."""
        for_nodes, for_edges = self.split(weights)
        pairs = example.pairs.times(for_edges)
        if self.pairwise == "full":
            pairs = pairs.reshape(-1, self.labels, self.labels)
        return example.nodes.times(for_nodes), pairs

    def difference(self, example: Example, labels: Ints, truth: Ints) -> Floats:
        """Return the joint features of `labels`, less those of `truth`."""
        nodes = example.nodes.moved(truth, labels, self.labels)
        source, target = self._edge_classes(example, truth), self._edge_classes(example, labels)
        if self.pairwise == "full":
            edges = example.pairs.moved(source, target, self.labels**2)
        else:
            edges = example.pairs.moved(source, target, 2)[:, 1]
        return np.concatenate([nodes, edges], axis=None)

    def edge_energy(self, example: Example, pairs: Floats, labels: Ints) -> float:
        classes = self._edge_classes(example, labels)
        if self.pairwise == "full":
            return float(pairs.take(np.arange(len(classes)) * self.labels**2 + classes).sum())
        return float(pairs @ classes)

    def _edge_classes(self, example: Example, labels: Ints) -> Ints:
        first, second = labels[example.edges[:, 0]], labels[example.edges[:, 1]]
        classes: Ints = first * self.labels + second if self.pairwise == "full" else (first != second).astype(np.int64)
        return classes

    def new_engine(self, example: Example, unaries: Floats, pairs: Floats, *, fusion: bool) -> dyninf.Engine:
        model = dyninf.Model(unaries)
        if self.pairwise == "full":
            model.add_factors(example.edges, dyninf.Table(pairs))
        else:
            model.add_factors(example.edges, dyninf.Potts(), pairs)
        return dyninf.Engine(model, fusion=fusion, threads=1)

    def edit(self, engine: dyninf.Engine, unaries: Floats, pairs: Floats) -> None:
        engine.set_unaries(None, unaries)
        if self.pairwise == "full":
            engine.set_potential(None, dyninf.Table(pairs))
        else:
            engine.set_weights(None, pairs)

    def engine_bytes(self, example: Example) -> int:
        """Estimate, on the high side, the memory of the example's engine."""
        tables = 16 * self.labels**2 if self.pairwise == "full" else 0
        per_node, per_edge = 300 + 48 * self.labels, 300 + 48 * self.labels + tables
        return 100_000 + example.nodes.count * per_node + example.pairs.count * per_edge
