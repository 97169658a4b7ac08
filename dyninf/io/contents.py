"""What a model that came from a file holds, as it is stored."""

from typing import Any

import numpy as np

from dyninf.model import Model
from dyninf.model.definition import definition_of
from dyninf.model.graph import NONE
from dyninf.model.potentials import KINDS
from dyninf.model.view import GraphView


def facts_of(model: Model) -> dict[str, Any]:
    """Return the rows of `dyninf info`."""
    graph = model._graph
    factors, counts = graph.factors[model.factors], model.label_counts
    orders, kinds = np.bincount(factors["order"]), np.bincount(graph.potentials["kind"][factors["potential"]])
    potentials = graph.potentials[: graph.potential_count]
    entries = int(potentials["entries"].sum())
    return {
        "variables": int(model.n_nodes),
        "labels": [int(counts.min()), int(counts.max())] if len(counts) else [0, 0],
        "factors": int(model.n_factors),
        "orders": {int(order): int(orders[order]) for order in np.flatnonzero(orders)},
        "kinds": {KINDS[kind].name: int(kinds[kind]) for kind in np.flatnonzero(kinds)},
        "entries": entries,
        "forbidden": int(np.isinf(graph.unary[: graph.unary_size]).sum() + np.isinf(graph.tables[:entries]).sum()),
        "observed": count_observed(model),
    }


def count_observed(model: Model) -> int:
    return int((model._graph.nodes["clamp"][: model.n_nodes] != NONE).sum())


def are_alike(first: GraphView, second: GraphView) -> bool:
    """Tell whether they store the same costs and constraints under the same ids."""
    ours, theirs = definition_of(first._graph), definition_of(second._graph)
    return all(np.array_equal(ours[name], theirs.get(name, ())) for name in ours.keys() - {"links", "free_ids"})
