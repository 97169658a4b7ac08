"""A model's costs as full tables, for formats that know no better."""

from collections.abc import Iterator

import numpy as np

from dyninf._jit import Floats, Ints, Row, entry, span
from dyninf.model import Model
from dyninf.model.arrays import products, starts_of
from dyninf.model.graph import Graph, rule_out
from dyninf.model.limits import MAX_COST, MAX_TABLE_SIZE

_BATCH = 1 << 20  # entries


def constrained_unaries(model: Model) -> Floats:
    """Return the unaries end to end, with ``inf`` at the labels that are ruled out."""
    graph = model._graph
    costs = graph.unary[: graph.unary_size].copy()
    _rule_out_all(graph, costs)
    return costs


def table_sizes(model: Model, factors: Ints, advice: str) -> Ints:
    orders, slots = model._slots_of(factors)
    sizes = products(model._label_counts_at(slots), orders)
    if sizes.max(initial=0) > MAX_TABLE_SIZE:
        raise ValueError(f"factor {factors[sizes.argmax()]} needs a table of over {MAX_TABLE_SIZE} entries; {advice}")
    return sizes.astype(np.int64)


def tables(model: Model, factors: Ints, sizes: Ints, axes: Row) -> Iterator[tuple[Floats, Ints]]:
    """Yield the weighted tables end to end, and their sizes, some factors at a time.

    `axes` holds the scopes end to end, each in the order wanted: its last node changes fastest.
    """
    axes = np.ravel(axes).astype(np.int64)
    cuts = np.flatnonzero(np.diff(starts_of(sizes)[:-1] // _BATCH)) + 1
    axis_cuts = starts_of(model._graph.factors["order"][factors])[cuts]
    for ids, lengths, nodes in zip(
        np.split(factors, cuts), np.split(sizes, cuts), np.split(axes, axis_cuts), strict=True
    ):
        yield model._tables(ids, lengths, nodes), lengths


def first_beyond(costs: Floats, limit: float) -> float | None:
    """Return the first finite cost whose size is above `limit`, if there is one."""
    beyond = costs[(abs(costs) > limit) & (costs != np.inf)]
    return float(beyond[0]) if len(beyond) else None


def check_range(costs: Floats) -> None:
    if (cost := first_beyond(costs, MAX_COST)) is not None:
        raise ValueError(f"a weighted cost is {cost:g}, but a model file holds only +-{MAX_COST:g}; use Engine.save")


@entry
def _rule_out_all(graph: Graph, costs: Floats) -> None:
    """Write ``inf`` into `costs` (unary_size,) at every label that a constraint rules out."""
    for node in range(graph.node_count):
        rule_out(graph, node, span(costs, graph.nodes[node].at, graph.nodes[node].count))
