"""A graph as named arrays, and back.

Only what means something is stored, so that the layout in memory is free to change. Loading builds the graph
through the usual calls and checks every index, as kernels will trust them.
"""

import math
from typing import Any

import numpy as np

from dyninf._jit import Floats, Ints, Row, chain, entry
from dyninf.io.dense import products
from dyninf.io.potentials import pack_mixed
from dyninf.model import Model, checks, storage
from dyninf.model.arrays import starts_of
from dyninf.model.compaction import in_factor_order
from dyninf.model.graph import NONE, Graph
from dyninf.model.limits import MAX_LABELS, MAX_ORDER
from dyninf.model.potentials import POTTS, TABLE, Packed
from dyninf.model.potentials.base import pack_formula


def definition_of(graph: Graph) -> dict[str, Any]:
    fields = in_factor_order(graph).fields()
    nodes, factors, potentials = fields["nodes"], fields["factors"], fields["potentials"]
    links = np.empty(len(fields["slots"]), np.int64)
    _list_links(Graph(nodes=nodes, slots=fields["slots"]), links)
    return {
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


@entry
def _list_links(graph: Graph, links: Ints) -> None:
    """Each node's slots, in its own order: sums over them must round as they did."""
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


def require_fit(holds: Any, what: str) -> None:
    if not np.all(holds):
        raise ValueError(f"{what} do not fit together")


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
    records = packed.records[potentials[live]]
    entries = products(scope_counts, orders)
    fits = np.where(records["kind"] == TABLE, records["entries"] == entries[live], orders[live] == 2)
    require_fit(
        (fits | (records["kind"] == POTTS)) & ((weights[live] >= 0) | (records["forbids"] == 0)), "the potentials"
    )

    ids, placeholder = np.arange(len(orders)), pack_formula(POTTS, 1.0, 1.0)
    storage.add_factors(graph, storage.FactorBatch(orders, scopes, placeholder, weights, 0), ids)
    storage.assign_potentials(graph, ids[live], packed, potentials[live])
    storage.remove_factors(graph, free_ids)
    graph.free_ids[: len(free_ids)] = free_ids

    links = contents.integers("links", len(scopes), 0, len(scopes) - 1)
    require_fit(np.bincount(links, minlength=len(links)) == 1, "the links")
    require_fit(np.diff(scopes[links]) >= 0, "the links")
    is_last = np.diff(scopes[links], append=len(counts)) > 0
    graph.slots["next"][links] = np.where(is_last, NONE, np.roll(links, -1))
    firsts = links[np.roll(is_last, 1)]
    graph.nodes["first_slot"][scopes[firsts]] = graph.nodes["first_link"][scopes[firsts]] = firsts
    return graph


def _potentials_from(contents: Contents) -> Packed:
    kinds = contents.integers("kinds", None, POTTS, TABLE)
    is_table, caps = kinds == TABLE, contents.floats("caps", len(kinds), finite=True)
    sizes = contents.integers("table_sizes", len(kinds), 0, 2**31 * is_table)
    require_fit((caps >= 0) & (caps <= MAX_LABELS**2) & ((kinds != POTTS) | (caps == 1)), "the caps")
    tables = checks.as_costs("tables", contents.floats("tables", int(sizes.sum()), finite=False))
    return pack_mixed(kinds, caps, tables, sizes)
