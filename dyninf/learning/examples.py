"""The inputs of a linear CRF: graphs with features on their nodes and edges."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

import dyninf
from dyninf import tuning
from dyninf.learning import frames
from dyninf.learning.arrays import Floats, Ints
from dyninf.model import checks


def _checked_copy(name: str, rows: Any) -> Any:
    """Return a copy of a sparse matrix, checked in its own format because SciPy converts without checking indices."""
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"{name} has type {rows.dtype}, but must hold real numbers")
    try:
        if rows.format == "lil":
            lengths = list(map(len, rows.rows))
            if len(lengths) != rows.shape[0] or lengths != list(map(len, rows.data)):
                raise ValueError("its rows and data do not match")
            rows = rows.tocsr()
        rows = rows.copy()  # the constructors of COO and DIA check in full
        if rows.format in ("csr", "csc", "bsr"):
            if (rows.indptr[1:] < rows.indptr[:-1]).any():  # check_format skips this if the last is 0
                raise ValueError("indptr must not decrease")
            if rows.format == "bsr" and np.remainder(rows.shape, rows.blocksize).any():
                raise ValueError("its blocks do not tile its shape")
            rows.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}") from error
    return rows


class Features:
    """A row of features for each node or edge, stored dense or sparse, whichever is quicker."""

    columns: list[str] | None = None  # their names, if they came in a DataFrame

    def __init__(self, name: str, rows: Any) -> None:
        if frames.is_frame(rows):
            checks.refuse_shuffled(name, rows)
            self.columns = list(map(str, rows.columns))
        if not sparse.issparse(rows):
            rows = checks.as_floats(name, frames.as_numbers(name, rows))
        if rows.ndim != 2:
            raise ValueError(f"{name} has shape {rows.shape}, but must have two axes")
        self.count, self.width = map(int, rows.shape)
        if sparse.issparse(rows) or np.count_nonzero(rows) < tuning.SPARSE_FEATURES * rows.size:
            self.matrix = sparse.csr_array(_checked_copy(name, rows) if sparse.issparse(rows) else rows, dtype=float)
            values = self.matrix.data
            self._row_of: Ints | None = np.repeat(np.arange(self.count), np.diff(self.matrix.indptr))
        else:
            self.matrix = values = np.array(rows, order="C")
            self._row_of = None
        if not np.isfinite(values).all():
            raise ValueError(f"{name} holds NaN or inf, but features must be finite")

    def canonical(self) -> tuple[Ints, Ints, Ints, Floats]:
        """Return arrays that are the same for equal features, however those are stored."""
        matrix = sparse.csr_array(self.matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return np.array(matrix.shape), matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data

    def times(self, weights: Floats) -> Floats:
        product: Floats = self.matrix @ weights
        return product

    def moved(self, source: Ints, target: Ints, classes: int) -> Floats:
        """Return the change in the (width, classes) sums of rows by class, when rows move from `source` to `target`."""
        changed = source != target
        if self._row_of is None:
            rows = np.flatnonzero(changed)
            signs, each = np.zeros((len(rows), classes)), np.arange(len(rows))
            signs[each, target[rows]], signs[each, source[rows]] = 1.0, -1.0
            sums: Floats = self.matrix[rows].T @ signs
            return sums
        entries = np.flatnonzero(changed[self._row_of])
        rows, values = self._row_of[entries], self.matrix.data[entries]
        starts = self.matrix.indices[entries] * np.int64(classes)
        cells = np.concatenate([starts + target[rows], starts + source[rows]])
        flat = np.bincount(cells, np.concatenate([values, -values]), self.width * classes)
        return flat.astype(np.float64, copy=False).reshape(self.width, classes)


class Example:
    """A graph to label.

    node_features: (n, F), dense or SciPy sparse.
    edges: (m, 2) node ids. Their order matters to a model with full label-pair weights.
    edge_features: (m, G), dense or sparse. By default every edge has the one feature 1.
    shape: of this example's labels; by default (n,).
    """

    def __init__(
        self, node_features: Any, edges: ArrayLike, edge_features: Any = None, *, shape: Sequence[int] | None = None
    ) -> None:
        self.nodes = Features("node_features", node_features)
        if not self.nodes.count:
            raise ValueError("node_features has no rows, but an example needs a node")
        ends = frames.as_numbers("edges", edges) if np.size(edges) else np.empty((0, 2), np.int64)
        if ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind not in "iu":
            raise ValueError(f"edges has shape {ends.shape} and type {ends.dtype}, but must be (m, 2) integers")
        checks.require("edges", ends, (ends >= 0) & (ends < self.nodes.count), f"there are {self.nodes.count} nodes")
        checks.require("edges", ends[:, 0], ends[:, 0] != ends[:, 1], "an edge must join two different nodes")
        self.edges: Ints = ends.astype(np.int64)
        self.pairs = Features("edge_features", np.ones((len(ends), 1)) if edge_features is None else edge_features)
        if self.pairs.count != len(ends):
            raise ValueError(f"edge_features has {self.pairs.count} rows, but there are {len(ends)} edges")
        if shape is not None and not np.iterable(shape):
            raise TypeError(f"shape is {shape!r}: it must be a sequence of whole numbers")
        sides = (self.nodes.count,) if shape is None else shape
        self.shape = tuple(checks.as_whole_number(f"shape[{axis}]", side, 1) for axis, side in enumerate(sides))
        if math.prod(self.shape) != self.nodes.count or not self.shape:
            raise ValueError(f"shape is {self.shape}, but there are {self.nodes.count} nodes")

    def __repr__(self) -> str:
        return (
            f"<Example: {self.nodes.count} nodes x {self.nodes.width} features, {self.pairs.count} edges x "
            f"{self.pairs.width}>"
        )


def chain(node_features: Any, edge_features: Any = None) -> Example:
    """A sequence of (n, F) features, with an edge from each node to the next."""
    first = np.arange(Features("node_features", node_features).count - 1)
    return Example(node_features, np.stack([first, first + 1], axis=1), edge_features)


def grid(node_features: ArrayLike, edge_features: Any = None, *, neighbours: int | None = None) -> Example:
    """A picture of (H, W, F) features, or a volume of (D, H, W, F), with the edges of `dyninf.grid`.

    `edge_features` is an (m, G) array in the order of those edges, or a function that makes one from the
    (m, F) features of their first ends, those of their second ends, and their (m, directions) one-hot
    directions. By default it is the one-hot directions.
    """
    cells = checks.as_floats("node_features", node_features)
    if cells.ndim not in (3, 4):
        raise ValueError(f"node_features has shape {cells.shape}, but must have shape (H, W, F) or (D, H, W, F)")
    shape = cells.shape[:-1]
    count = (2 * len(shape) if neighbours is None else checks.as_whole_number("neighbours", neighbours, 4, 8)) // 2
    # Each edge's weight names its direction.
    model = dyninf.grid(np.zeros((*shape, 1)), dyninf.Potts(), list(range(count)), neighbours=neighbours)
    edges = np.reshape(model.scopes(None), (-1, 2))
    directions = np.eye(count)[model.weights(None).astype(np.int64)]
    rows = cells.reshape(model.n_nodes, cells.shape[-1])
    if callable(edge_features):
        edge_features = edge_features(rows[edges[:, 0]], rows[edges[:, 1]], directions)
    return Example(rows, edges, directions if edge_features is None else edge_features, shape=shape)
