"""What a `Model` and an `Engine` share: reading the costs, and checking arguments against the graph."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Floats, Ints, Ints32, Row, entry, span
from dyninf.model import checks
from dyninf.model.arrays import as_rows, first_ids, ranges, starts_of
from dyninf.model.display import html_table
from dyninf.model.graph import NONE, Graph, node_cost, slots_of
from dyninf.model.limits import MAX_COST, MAX_FACTORS, MAX_LABELS, MAX_NODES, MAX_ORDER, MAX_SLOTS, MAX_TABLE_SIZE
from dyninf.model.potentials import all_have_messages, check_failures, factor_cost, kind_numbered, lack_messages
from dyninf.model.potentials.contract import Packed, Potential
from dyninf.model.storage import FactorBatch
from dyninf.model.sums import add_term, new_sum, value_of

Selection = ArrayLike | slice | None
"""Nodes or factors: ids in any shape, a boolean mask, a slice, or None for all."""

_WHOLE = int, np.int64, np.int32


class GraphView:
    """The costs of a factor graph, read-only."""

    _graph: Graph
    _grid_shape: tuple[int, ...] = ()
    _edge_count: int = 0  # of the grid

    @property
    def n_nodes(self) -> int:
        return self._graph.node_count

    @property
    def n_factors(self) -> int:
        return self._graph.factor_count - self._graph.free_count

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that labellings come back in: a grid's, else ``(n_nodes,)``."""
        grid, count = self._grid_shape, self._graph.node_count
        return grid if grid and math.prod(grid) == count else (count,)

    @property
    def label_counts(self) -> Ints:
        return np.array(self._graph.nodes["count"][: self.n_nodes], np.int64)

    @property
    def factors(self) -> Ints:
        """The ids of all factors."""
        if not self._graph.free_count:
            return np.arange(self._graph.factor_count)
        return np.flatnonzero(self._graph.factors["potential"][: self._graph.factor_count] != NONE)

    @property
    def edges(self) -> Ints:
        """The ids of a grid's own factors, direction by direction; else of all pairwise factors."""
        count = self._edge_count if self._grid_shape else self._graph.factor_count
        return np.flatnonzero(self._graph.factors["order"][:count] == 2)

    def unaries(self, nodes: Selection = None) -> Row | list[Row]:
        """A row of costs for each node, without the constraints: an array, or a list if ragged."""
        return self._rows_at(self._graph.unary, self._node_ids(nodes))

    def weights(self, factors: Selection = None) -> Floats:
        weights: Floats = self._graph.factors["weight"][self._factor_ids(factors)]
        return weights

    def scopes(self, factors: Selection = None) -> Row | list[Row]:
        """The nodes of each factor: an (m, order) array, or a list if the orders differ."""
        ids = self._factor_ids(factors)
        orders, slots = self._slots_of(ids.reshape(-1))
        scopes = as_rows(self._graph.slots["node"][slots].astype(np.int64), orders, 2)
        return scopes if ids.ndim else scopes[0]

    def table(self, factor: int) -> Floats:
        """One factor's weighted costs as a dense array, with an axis for each node of its scope."""
        ids = self._factor_ids(factor)
        if ids.ndim:
            raise ValueError(f"factor must be one id, not an array of shape {ids.shape}")
        nodes = self._graph.slots["node"][self._slots_of(ids.reshape(1))[1]].astype(np.int64)
        shape = self._graph.nodes["count"][nodes].tolist()
        if math.prod(shape) > MAX_TABLE_SIZE:
            raise ValueError(f"factor {factor} has {math.prod(shape)} entries, above the limit of {MAX_TABLE_SIZE}")
        return self._tables(ids.reshape(1), np.array([math.prod(shape)]), nodes).reshape(shape)

    def energy(self, labels: ArrayLike) -> float:
        """The total cost of a labelling, flat or in `shape`; ``inf`` if it breaks a constraint."""
        energy = energy_of(self._graph, self._labelling("labels", labels), new_sum())
        self._check_failures()
        return energy

    def factor_costs(self, labels: ArrayLike) -> Floats:
        """What each factor adds to the energy of a labelling, in the order of `factors`."""
        costs = np.empty(self._graph.factor_count)
        _price_factors(self._graph, self._labelling("labels", labels), costs)
        self._check_failures()
        return costs[self.factors] if self._graph.free_count else costs

    def __repr__(self) -> str:
        sizes = ", ".join(f"{value} {name[:-1] if value == '1' else name}" for name, value in self._sizes().items())
        return f"<{type(self).__name__}: {sizes}>"

    def _repr_html_(self) -> str:
        return html_table(type(self).__name__, self._sizes())

    def _sizes(self) -> dict[str, object]:
        fewest, most = self._graph.fewest_labels, self._graph.most_labels
        sizes: dict[str, object] = {"nodes": " x ".join(f"{side:,}" for side in self.shape)}
        if self.n_nodes:
            sizes["labels"] = str(most) if fewest == most else f"{fewest} to {most}"
        return sizes | {"factors": f"{self.n_factors:,}"}

    def _check_failures(self) -> None:
        check_failures(self._graph)

    def _label_counts_at(self, slots: Ints) -> Ints:
        return np.asarray(self._graph.nodes["count"][self._graph.slots["node"][slots]], np.int64)

    def _tables(self, factors: Ints, sizes: Ints, axes: Ints) -> Floats:
        """Return the weighted tables end to end. `axes` holds their scopes likewise; a last node changes fastest."""
        costs = np.empty(sizes.sum())
        _tabulate(self._graph, factors, sizes, axes, np.empty(self.n_nodes, np.int32), costs)
        self._check_failures()
        return costs

    def _rows_at(self, values: Floats, nodes: Ints) -> Row | list[Row]:
        records = self._graph.nodes[nodes.reshape(-1)]
        return self._as_rows(values[ranges(records["at"], records["count"])], nodes)

    def _as_rows(self, values: Floats, nodes: Ints) -> Row | list[Row]:
        rows = as_rows(values, self._graph.nodes["count"][nodes.reshape(-1)], self._graph.most_labels)
        return rows if isinstance(rows, list) else rows.reshape(*nodes.shape, rows.shape[1])

    def _slots_of(self, factors: Ints) -> tuple[Ints, Ints]:
        """Return the factors' orders, and their slots end to end."""
        records = self._graph.factors[factors]
        return records["order"].astype(np.int64), ranges(records["first_slot"], records["order"])

    def _node_ids(self, nodes: Selection) -> Ints:
        return first_ids(self.n_nodes) if nodes is None else checks.as_selection("nodes", nodes, self.shape)

    def _factor_ids(self, factors: Selection) -> Ints:
        if factors is None:
            return self.factors if self._graph.free_count else first_ids(self._graph.factor_count)
        ids = checks.as_selection("factors", factors, (self._graph.factor_count,))
        if self._graph.free_count and (removed := self._graph.factors["potential"][ids] == NONE).any():
            raise ValueError(f"factors[{removed.argmax()}] is {ids.flat[removed.argmax()]}: that factor was removed")
        return ids

    def _labelling(self, name: str, labels: ArrayLike) -> Ints32:
        given = checks.as_indices(name, labels, MAX_LABELS, "labels")
        if given.shape not in (self.shape, (self.n_nodes,)):
            raise ValueError(f"{name} has shape {given.shape}, but must have shape {self.shape}")
        checks.refuse_shuffled(name, labels)
        narrowed = np.empty(self.n_nodes, np.int32)
        if not _narrow_labels(self._graph, given.reshape(-1), narrowed):  # again, to name the fault
            checks.as_labels(name, given, np.arange(self.n_nodes).reshape(given.shape), self.label_counts)
        return narrowed

    def _nodes_and_labels(self, nodes: Selection, labels: Any, *, masking: bool = False) -> tuple[Ints, Ints]:
        """Return flat arrays of nodes and their labels. With `masking`, booleans are a row of flags for each node."""
        graph, node, label = self._graph, cast(int, nodes), cast(int, labels)
        is_one = type(node) in _WHOLE and type(label) in _WHOLE and 0 <= node < graph.node_count
        if is_one and label >= 0 and (label < graph.fewest_labels or label < graph.nodes["count"][node]):
            return np.array([node], np.int64), np.array([label], np.int64)  # a search does this at every step
        ids = self._node_ids(nodes)
        if nodes is None:
            checks.refuse_shuffled("labels", labels)
        if checks.is_mask("labels", labels):
            if masking:
                return self._flagged_labels(ids, labels)
            self._refuse_rows_of_flags(ids, labels)
        if ids.ndim == 0:  # one node may be given several labels
            ids = np.full(np.shape(labels), ids)
        flat = ids.reshape(-1)
        return flat, checks.as_labels("labels", labels, ids, self._graph.nodes["count"][flat])

    def _flagged_labels(self, nodes: Ints, mask: Any) -> tuple[Ints, Ints]:
        shape = None if checks.is_ragged(mask) else np.shape(mask)
        if shape == () or shape == nodes.shape == (2,):
            raise ValueError(
                "labels holds booleans, so it must be a mask with a row for each node: pass labels 0 and 1 as integers"
            )
        flat, flags = nodes.reshape(-1), np.flatnonzero(self._cost_rows("the mask of labels", mask, nodes))
        starts = starts_of(self._graph.nodes["count"][flat])
        rows = starts.searchsorted(flags, "right") - 1
        return flat[rows], flags - starts[rows]

    def _refuse_rows_of_flags(self, nodes: Ints, labels: Any) -> None:
        """Booleans are labels 0 and 1, unless they could as well be a mask of the labels to keep."""
        shape = (0, 0) if checks.is_ragged(labels) else np.shape(labels)
        counts = self._graph.nodes["count"][nodes]
        if len(shape) > nodes.ndim or (len(shape) == 1 and shape[0] > 2 and (counts == shape[0]).any()):
            raise ValueError(
                "labels looks like a mask, but a clamp takes one label for each node: to keep the labels of a mask, "
                "call forbid(nodes, ~mask)"
            )

    def _cost_rows(self, name: str, costs: Any, nodes: Ints) -> Floats:
        """Return `costs` as one row for each of `nodes`, end to end."""
        graph, width = self._graph, self._graph.most_labels
        if not nodes.size:
            return checks.as_costs(name, costs).reshape(-1)[:0]
        if graph.fewest_labels != width or checks.is_ragged(costs):
            counts = graph.nodes["count"][nodes.reshape(-1)]
            width = int(counts[0])
            if checks.is_ragged(costs) or (counts != width).any():
                return _ragged_rows(name, costs, nodes.reshape(-1), counts)
        array = checks.as_costs(name, costs)
        if array.ndim > 1 and array.shape[-1] == width and array.size == nodes.size * width:
            return array.reshape(-1)
        if array.ndim and array.shape[-1] != width:
            raise ValueError(f"{name} has shape {array.shape}, but node {nodes.flat[0]} has {width} labels")
        return checks.broadcast(name, array, (*nodes.shape, width))

    def _check_sums(self, name: str, nodes: Ints, delta: Floats) -> None:
        """Refuse to add rows that would take a cost past the limit."""
        if not len(delta) or checks.largest_finite(delta) < 1e-17 * MAX_COST:  # at the limit, rounding absorbs it
            return
        records = self._graph.nodes[nodes]
        places, inverse = np.unique(ranges(records["at"], records["count"]), return_inverse=True)
        sums = self._graph.unary[places]
        np.add.at(sums, inverse, delta)
        if (beyond := (np.isfinite(sums) & (abs(sums) > MAX_COST))[inverse]).any():
            bad = beyond.argmax()
            node, total = nodes.repeat(records["count"])[bad], sums[inverse[bad]]
            raise ValueError(f"{name} takes a cost of node {node} to {total:g}: its size may be at most {MAX_COST:g}")

    def _check_new_nodes(self, name: str, counts: Ints) -> None:
        if self.n_nodes + len(counts) > MAX_NODES:
            raise ValueError(f"{self.n_nodes + len(counts)} nodes are above the limit of {MAX_NODES}")
        if (outside := (counts < 1) | (counts > MAX_LABELS)).any():
            bad = outside.argmax()
            raise ValueError(f"{name}[{bad}] has {counts[bad]} labels: a node has from 1 to {MAX_LABELS}")

    def _batch(self, scopes: ArrayLike, potential: Potential, weights: ArrayLike) -> FactorBatch:
        nodes = checks.as_indices("scopes", scopes, self.n_nodes, "nodes")
        if nodes.ndim != 2 and nodes.shape != (0,):
            raise ValueError(f"scopes has shape {nodes.shape}, but must have shape (factors, order)")
        orders = np.full(len(nodes), nodes.shape[-1])
        counts = self._scope_label_counts(orders, nodes.reshape(-1))
        weights = checks.as_weights("weights", weights, (len(nodes),))
        packed = _pack(potential, orders, counts, weights)
        return FactorBatch(orders, nodes.reshape(-1), packed, weights, 0 if packed.callbacks else int(counts.sum()))

    def _scope_label_counts(self, orders: Ints, scope_nodes: Ints) -> Ints:
        """Check the scopes of new factors, whose nodes are known to exist, and return their label counts."""
        if orders.max(initial=0) > MAX_ORDER:
            raise ValueError(f"scopes[{orders.argmax()}] has {orders.max()} nodes, above the limit of {MAX_ORDER}")
        if (
            self._graph.factor_count + len(orders) > MAX_FACTORS
            or self._graph.slot_count + len(scope_nodes) > MAX_SLOTS
        ):
            raise ValueError(f"a model has at most {MAX_FACTORS} factors, with {MAX_SLOTS} nodes in all their scopes")
        counts = np.empty(len(scope_nodes), np.int64)
        factor, node = _count_labels(self._graph, orders, scope_nodes, counts)
        if factor != NONE:
            raise ValueError(f"scopes[{factor}] holds node {node} twice")
        return counts

    def _repack(self, factors: Ints, potential: Potential) -> Packed:
        """Pack `potential` for factors that exist already."""
        graph, orders = self._graph, np.empty(len(factors), np.int64)
        counts = np.empty(_list_shapes(graph, factors, orders, orders[:0]), np.int64)
        _list_shapes(graph, factors, orders, counts)
        packed = _pack(potential, orders, counts, graph.factors["weight"][factors])
        if packed.callbacks or not all_have_messages(graph):
            same_sort = lack_messages(graph.factors["kind"][factors]) == bool(packed.callbacks)
            reason = "a factor cannot change between Compiled and other potentials, so remove it and add a new one"
            checks.require("factors", factors, same_sort, reason)
        return packed

    def _new_weights(self, factors: Ints, weights: ArrayLike) -> Floats:
        flat = checks.as_weights("weights", weights, factors.shape)
        if flat.min(initial=0) < 0:
            potentials = self._graph.factors["potential"][factors.reshape(-1)]
            _check_signs(flat, self._graph.potentials["forbids"][potentials])
        return flat


def _ragged_rows(name: str, costs: Any, nodes: Ints, counts: Row) -> Floats:
    if not checks.is_ragged(costs) and np.ndim(costs) == 0:
        return np.full(counts.sum(), checks.as_costs(name, costs))
    flat, lengths = checks.as_cost_rows(name, costs)
    if len(lengths) != len(counts):
        raise ValueError(f"{name} has {len(lengths)} rows, but there are {len(counts)} nodes")
    if (lengths != counts).any():
        bad = (lengths != counts).argmax()
        raise ValueError(f"{name}[{bad}] has {lengths[bad]} costs, but node {nodes[bad]} has {counts[bad]} labels")
    return flat


def _pack(potential: Potential, orders: Ints, label_counts: Ints, weights: Floats) -> Packed:
    if not isinstance(potential, Potential):
        raise TypeError(f"potential must be one such as Potts() or Table(costs), not {potential!r:.60}")
    packed = potential.pack(orders, label_counts)
    if len(packed.records):
        kind_numbered(packed.records["kind"].item(0))
    if np.count_nonzero(packed.records["forbids"]):
        _check_signs(weights, packed.records["forbids"])
    return packed


def _check_signs(weights: Floats, forbids: Row) -> None:
    if (clash := (weights < 0) & (forbids != 0)).any():
        bad = clash.argmax()
        raise ValueError(f"weights[{bad}] is {weights[bad]}: a table that holds inf cannot have a negative weight")


@entry
def _list_shapes(graph: Graph, factors: Ints, orders: Ints, counts: Ints) -> int:
    """Write `orders` (factors,) and, unless it is empty, the label `counts` (slots,). Return the number of slots."""
    total = 0
    for index in range(len(factors)):
        orders[index] = graph.factors[factors[index]].order
        for slot in slots_of(graph, factors[index]):
            if len(counts):
                counts[total] = graph.nodes[graph.slots[slot].node].count
            total += 1
    return total


@entry
def _narrow_labels(graph: Graph, labels: Ints, narrowed: Ints32) -> bool:
    """Copy `labels` (nodes,) into `narrowed` (nodes,). Return False if one is out of range for its node."""
    for node in range(len(labels)):
        narrowed[node] = labels[node]
        if labels[node] >= graph.fewest_labels and labels[node] >= graph.nodes[node].count:
            return False
    return True


@entry
def _count_labels(graph: Graph, orders: Ints, scope_nodes: Ints, counts: Ints) -> tuple[int, int]:
    """Write the label `counts` (slots,) of `scope_nodes` (slots,). Return the first factor and node that repeat."""
    read = 0
    for factor in range(len(orders)):
        scope = span(scope_nodes, read, orders[factor])
        for position in range(len(scope)):
            counts[read + position] = graph.nodes[scope[position]].count
            for earlier in span(scope, 0, position):
                if earlier == scope[position]:
                    return factor, earlier
        read += len(scope)
    return NONE, NONE


@entry
def _tabulate(graph: Graph, factors: Ints, sizes: Ints, axes: Ints, labels: Ints32, costs: Floats) -> None:
    """Write into `costs` (sum of `sizes`,) the tables of `factors` (m,), with `labels` (n,) as an odometer."""
    written = read = 0
    for node in axes:  # each table then brings its labels round to zero again
        labels[node] = 0
    for index in range(len(factors)):
        order = graph.factors[factors[index]].order
        read += order
        for _ in range(sizes[index]):
            costs[written] = factor_cost(graph, factors[index], labels)
            written += 1
            for back in range(order):
                node = axes[read - 1 - back]
                labels[node] += 1
                if labels[node] < graph.nodes[node].count:
                    break
                labels[node] = 0


@entry
def _price_factors(graph: Graph, labels: Ints32, costs: Floats) -> None:
    """Write into `costs` (factors,) the cost of each factor under `labels` (nodes,)."""
    for factor in range(len(costs)):
        costs[factor] = factor_cost(graph, factor, labels)


@entry
def energy_of(graph: Graph, labels: Ints32, total: Ints) -> float:
    """Add the energy of `labels` (nodes,) to the empty running sum `total`, and return it."""
    for node in range(graph.node_count):
        add_term(total, node_cost(graph, node, labels[node]), 1)
    for factor in range(graph.factor_count):
        add_term(total, factor_cost(graph, factor, labels), 1)
    return value_of(total)
