"""A graph as named arrays, and back.

Only what means something is stored, so that the layout in memory is free to change. Loading builds the graph
through the usual calls and checks every index, as kernels will trust them.

A graph that calls users' functions also has the key "callbacks". A pickle can hold that, but no file can.
"""

import math
from typing import Any

import numpy as np

from dyninf._jit import Floats, Ints, Row, chain, entry
from dyninf.model import Model, checks, storage
from dyninf.model.arrays import products, starts_of
from dyninf.model.compaction import Compaction, in_factor_order
from dyninf.model.graph import NONE, Graph
from dyninf.model.limits import MAX_FACTORS, MAX_LABELS, MAX_ORDER
from dyninf.model.potentials import KINDS, kinds_among, new_records, unpack
from dyninf.model.potentials.contract import Packed, require_fit


def definition_of(graph: Graph, ordered: Compaction | None = None) -> dict[str, Any]:
    """Return the graph's named arrays. A caller that has `in_factor_order(graph)` already can pass it."""
    fields = (ordered or in_factor_order(graph)).fields()
    nodes, factors, potentials = fields["nodes"], fields["factors"], fields["potentials"]
    links = np.empty(len(fields["slots"]), np.int64)
    _list_links(Graph(nodes=nodes, slots=fields["slots"]), links)
    definition = {
        "label_counts": nodes["count"],
        "unaries": graph.unary[: graph.unary_size],
        "forbidden": graph.forbidden[: graph.unary_size],
        "clamps": nodes["clamp"],
        "orders": factors["order"],
        "scopes": fields["slots"]["node"],
        "links": links,
        "weights": factors["weight"],
        "potentials": factors["potential"],
        "free_ids": graph.free_ids[: graph.free_count],
        "kinds": potentials["kind"],
        "caps": potentials["cap"],
        "table_sizes": potentials["entries"],
        "tables": fields["tables"],
    }
    for kind, mask in kinds_among(potentials):
        definition |= {f"{kind.name}.{column}": potentials[column][mask] for column in kind.stored_columns}
    if callbacks := fields["callbacks"].members:
        definition |= {"callbacks": callbacks, "failed": factors["failed"], "first_failed": graph.first_failed}
        definition["failed_labels"] = graph.failed_labels[: factors["order"].max()]
    return definition


@entry
def _list_links(graph: Graph, links: Ints) -> None:
    """Write into `links` (slots,) each node's slots in their order, so that sums over them will round as they did."""
    count = 0
    for node in graph.nodes:
        for slot in chain(graph.slots, node.first_link):
            links[count] = slot
            count += 1


class Contents:
    """What a file holds. Each getter raises ValueError unless the value is one that kernels can take."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    def checked(self, name: str, kind: type, shape: tuple[int | None, ...], least: Any, most: Any) -> Row:
        """Return a number, of shape (), or a flat array. `kind` is int or float, and a length of None allows any."""
        if name not in self.values:
            raise ValueError(f"{name} is missing")
        values = np.asarray(self.values[name])
        fits = values.shape == shape or (shape == (None,) and values.ndim == 1)
        if not fits or values.dtype.kind not in ("f" if kind is float else "iu"):
            raise ValueError(f"{name} has the wrong type or length")
        values = values.astype(kind)
        is_sane = kind is int or (abs(values) < 1e290) | np.isinf(values)  # sums of such numbers stay finite
        checks.require(name, values, (values >= least) & (values <= most) & is_sane, "out of range")
        return values

    def number(self, name: str, least: int, most: int) -> int:
        return int(self.checked(name, int, (), least, most))

    def integers(self, name: str, length: int | None, least: int, most: Any) -> Ints:
        return self.checked(name, int, (length,), least, most)

    def floats(self, name: str, length: int | None, *, finite: bool) -> Floats:
        return self.checked(name, float, (length,), -1e290, 1e290 if finite else math.inf)


def graph_from(contents: Contents) -> Graph:
    counts, model = contents.integers("label_counts", None, 1, MAX_LABELS), Model([])
    graph, size = model._graph, int(counts.sum())
    storage.add_nodes(graph, contents.floats("unaries", size, finite=False), counts)
    forbidden, starts = np.flatnonzero(contents.integers("forbidden", size, 0, 1)), starts_of(counts)
    nodes = np.searchsorted(starts, forbidden, "right") - 1
    model.forbid(nodes, forbidden - starts[nodes])
    clamps = contents.integers("clamps", len(counts), NONE, counts - 1)
    model.clamp(np.flatnonzero(clamps != NONE), clamps[clamps != NONE])

    orders = contents.integers("orders", None, 0, MAX_ORDER)
    scopes = contents.integers("scopes", int(orders.sum()), 0, len(counts) - 1)
    scope_counts, packed = model._scope_label_counts(orders, scopes), _potentials_from(contents)
    potentials = contents.integers("potentials", len(orders), NONE, len(packed.records) - 1)
    weights = checks.as_weights("weights", contents.floats("weights", len(orders), finite=True), orders.shape)
    live, free_ids = potentials != NONE, contents.integers("free_ids", None, 0, len(orders) - 1)
    require_fit(
        np.array_equal(np.sort(free_ids), np.flatnonzero(~live)) and not orders[~live].any(), "the removed factors"
    )
    records, entries = packed.records[potentials[live]], products(scope_counts, orders)[live]
    require_fit((weights[live] >= 0) | (records["forbids"] == 0), "the potentials")
    for kind, mask in kinds_among(records):
        require_fit(kind.suits(records[mask], orders[live][mask], entries[mask]), "the potentials")
    batch = storage.FactorBatch(orders, scopes, packed._replace(chosen=potentials), weights, 0)
    model._add(batch)
    graph.free_ids[: len(free_ids)] = free_ids
    _order_links(graph, contents, scopes)
    if packed.callbacks:
        graph.factors["failed"][: len(orders)] = failed = contents.integers("failed", len(orders), 0, 1)
        graph.failed_count, graph.first_failed = failed.sum(), contents.number("first_failed", NONE, MAX_FACTORS)
        graph.failed_labels[: orders.max()] = contents.values["failed_labels"]
    return graph


def _order_links(graph: Graph, contents: Contents, scopes: Ints) -> None:
    links = contents.integers("links", len(scopes), 0, len(scopes) - 1)
    require_fit(np.bincount(links, minlength=len(links)) == 1, "the links")
    require_fit(np.diff(scopes[links]) >= 0, "the links")
    is_last = np.diff(scopes[links], append=graph.node_count) > 0
    graph.slots["next"][links] = np.where(is_last, NONE, np.roll(links, -1))
    for name, listed in ("first_link", links), ("first_slot", links[graph.slots["count"][links] > 0]):
        firsts = listed[np.diff(scopes[listed], prepend=NONE) > 0]
        graph.nodes[name][scopes[firsts]] = firsts


def _potentials_from(contents: Contents) -> Packed:
    kinds = contents.integers("kinds", None, 0, len(KINDS) - 1)
    sizes = contents.integers("table_sizes", len(kinds), 0, 2**31)
    records = new_records(kinds, contents.floats("caps", len(kinds), finite=True), sizes)
    for kind, mask in kinds_among(records):
        for column in kind.stored_columns:
            limits = (-math.inf, math.inf) if (is_float := records[column].dtype.kind == "f") else (0, 2**31 - 1)
            name, shape = f"{kind.name}.{column}", (int(mask.sum()),)
            records[column][mask] = contents.checked(name, float if is_float else int, shape, *limits)
    if isinstance(callbacks := contents.values.get("callbacks"), tuple):  # then the tables hold any parameters too
        return unpack(records, np.array(contents.values["tables"]), callbacks)
    return unpack(records, checks.as_costs("tables", contents.floats("tables", int(sizes.sum()), finite=False)))
