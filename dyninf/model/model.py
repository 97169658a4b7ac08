"""`Model`: what the user describes."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Ints
from dyninf.model import checks, storage
from dyninf.model.arrays import products, ranges, starts_of
from dyninf.model.graph import Graph
from dyninf.model.limits import MAX_LABELS, MAX_ORDER
from dyninf.model.potentials import forget_failures
from dyninf.model.potentials.contract import Potential
from dyninf.model.potentials.table import pack_tables
from dyninf.model.view import GraphView, Selection


class Model(GraphView):
    """A factor graph whose total cost is to be minimised. A cost of ``+inf`` forbids.

    `unaries` is an (n, K) array, or n rows of any lengths: the cost of each label of each node.
    All arrays are copied, so the caller may change them afterwards.
    """

    def __init__(self, unaries: Any) -> None:
        self._graph = Graph()
        checks.refuse_shuffled("unaries", unaries)
        costs, counts = checks.as_cost_rows("unaries", unaries)
        self._check_new_nodes("unaries", counts)
        storage.add_nodes(self._graph, costs, counts)

    @classmethod
    def from_tables(cls, label_counts: ArrayLike, orders: ArrayLike, scope_nodes: ArrayLike, costs: ArrayLike) -> Self:
        """A model from flat arrays: the scopes end to end, and likewise their tables in C order.

        Tables of order 1 are added to the unaries. The others become factors, in the order given.
        """
        model = cls([])
        counts = checks.as_indices("label_counts", label_counts, MAX_LABELS + 1, "label counts").reshape(-1)
        orders = checks.as_indices("orders", orders, MAX_ORDER + 1, "orders").reshape(-1)
        nodes = checks.as_indices("scope_nodes", scope_nodes, len(counts), "nodes").reshape(-1)
        costs = checks.as_costs("costs", costs).reshape(-1)
        model._check_new_nodes("label_counts", counts)
        if orders.sum() != len(nodes):
            raise ValueError(f"scope_nodes has {len(nodes)} entries, but the orders add up to {orders.sum()}")
        entries = products(counts[nodes], orders)
        if entries.sum() != len(costs):
            raise ValueError(f"costs has {len(costs)} entries, but the scopes need {entries.sum():.0f}")
        sizes = entries.astype(np.int64)

        unary = orders == 1
        is_unary_entry, is_unary_slot = np.repeat(unary, sizes), np.repeat(unary, orders)
        positions = ranges(starts_of(counts)[nodes[is_unary_slot]], sizes[unary])
        unaries = np.bincount(positions, costs[is_unary_entry], counts.sum()).astype(np.float64, copy=False)
        storage.add_nodes(model._graph, unaries, counts)

        message_size = int(model._scope_label_counts(orders, nodes)[~is_unary_slot].sum())
        packed = pack_tables(costs[~is_unary_entry], sizes[~unary])
        weights = np.ones(len(packed.records))
        model._add(storage.FactorBatch(orders[~unary], nodes[~is_unary_slot], packed, weights, message_size))
        return model

    def add_factors(self, scopes: ArrayLike, potential: Potential, weights: ArrayLike = 1.0) -> Ints:
        """Add one factor for each row of the (m, order) array `scopes`; returns their m ids.

        A factor costs its weight times the potential. Weight 0 switches it off.
        """
        return self._add(self._batch(scopes, potential, weights))

    def clamp(self, nodes: Selection, labels: ArrayLike) -> None:
        """Observe `nodes`: any other label costs ``inf``. A new clamp replaces the old."""
        storage.constrain(self._graph, storage.CLAMP, *self._nodes_and_labels(nodes, labels))

    def forbid(self, nodes: Selection, labels: ArrayLike) -> None:
        """Make one label of each of `nodes` cost ``inf``, or those of a boolean mask that is shaped like `unaries`."""
        storage.constrain(self._graph, storage.FORBID, *self._nodes_and_labels(nodes, labels, masking=True))

    def __copy__(self) -> "Model":
        return model_of(self)

    def _check_failures(self) -> None:
        try:
            super()._check_failures()
        finally:
            forget_failures(self._graph)  # a model keeps nothing that they could have spoilt

    def _add(self, batch: storage.FactorBatch) -> Ints:
        ids = storage.next_factor_ids(self._graph, len(batch.orders))
        self._graph.grow(storage.room_for_factors(self._graph, batch))
        storage.add_factors(self._graph, batch, ids)
        return ids


def model_of(view: GraphView) -> Model:
    """Return an independent model with the same costs, constraints and ids."""
    model = Model.__new__(Model)
    model._graph = storage.copy_graph(view._graph)
    model._grid_shape, model._edge_count = view._grid_shape, view._edge_count
    return model
