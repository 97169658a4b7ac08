"""An engine as named arrays, and back.

Only what means something is stored, field by field, so that the layout in memory is free to change. Loading
builds the graph through the usual calls and checks every index, as kernels will trust them.
"""

import math
from typing import Any

import numpy as np

from dyninf._jit import Floats, Ints, Row, chain, entry
from dyninf.dual.messages import set_height
from dyninf.engine.dirty import rescore_dirty
from dyninf.engine.rounds import SCHEDULES
from dyninf.engine.state.core import Core, new_core, read_sums
from dyninf.io.dense import products
from dyninf.io.potentials import pack_mixed
from dyninf.model import Model, checks, storage
from dyninf.model.arrays import starts_of
from dyninf.model.compaction import compacted
from dyninf.model.graph import NONE, Graph
from dyninf.model.limits import MAX_LABELS, MAX_ORDER
from dyninf.model.potentials import COMPILED, POTTS, TABLE, Packed
from dyninf.model.potentials.base import pack_formula
from dyninf.primal.incumbent import set_label

_EFFORTS = {"halo": 2**30, "rounds": 2**14, "sweeps": 2**14, "idle": 2**14, "asleep": 1, "fine": 1}  # and the most
_HUGE = 1e290


def _numbers(core: Core) -> dict[str, tuple[Any, ...]]:
    """For each prefix: a struct, and the numbers of it that are stored."""
    return {
        "core": (
            core,
            "bound",
            "gap",
            "obstacle",
            "sleepers_are_stuck",
            "stuck_gap",
            "forest_efficiency",
            "sweep_efficiency",
            "first_rounds",
            "work",
        ),
        "dual": (core.dual, "sent_total"),
        "forest": (core.forest, "number"),
        "fusion": (core.bandit, "clock", "allowance", "full_allowance", "gap", "gain", "renewed_at"),
        "seeds": (core.near, "next_seed"),
        "chance": (core.near.rng, "state"),
    }


def contents_of(core: Core, published: Row) -> dict[str, Any]:
    """Of a core with nothing stale or dirty. `published` holds the labels of the last result."""
    graph, dual, active, count = core.graph, core.dual, core.active, core.graph.node_count
    if (graph.factors["kind"][: graph.factor_count] == COMPILED).any():
        raise ValueError("an engine with a Compiled potential cannot be saved: a snapshot holds no code")
    fields, kept_messages = compacted(graph)
    nodes, factors, potentials = fields["nodes"], fields["factors"], fields["potentials"]
    links = np.empty(len(fields["slots"]), np.int64)
    _list_links(Graph(nodes=nodes, slots=fields["slots"]), links)
    return {
        "schedule": SCHEDULES[core.schedule],
        "fusion": core.fusing,
        "history_size": dual.history_size,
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
        "messages": dual.messages[kept_messages],
        "node_heights": dual.node_heights[:count],
        "factor_heights": dual.factor_heights[: graph.factor_count],
        "history": dual.history[: count * dual.history_size],
        "sent": dual.sent[:count],
        "last_chosen": core.forest.last_chosen[: graph.factor_count],
        "labels": core.incumbent.labels[:count],
        "published": published,
        "queue": active.queue[active.head : active.tail],
        "queue.head": active.head,
        "queue.turn": max(active.turn_end - active.head, 0),
        "seeds": core.near.seeds[: core.near.seed_count if core.bandit.allowance > 0 else 0],
        **{f"efforts.{name}": active.efforts[name][:count] for name in ("ticket", *_EFFORTS)},
        **{f"arms.{name}": core.bandit.arms[name] for name in ("efficiency", "charged")},
        **{f"{key}.{name}": getattr(part, name) for key, (part, *names) in _numbers(core).items() for name in names},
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
    """What a file holds. Each getter raises ValueError unless the value is one that the engine can take."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = {"core.gap": math.inf} | values  # format 1 has only the bound, which implies a gap

    def get(self, name: str) -> Any:
        if name not in self._values:
            raise ValueError(f"{name} is missing")
        return self._values[name]

    def number(self, name: str, least: int, most: float) -> int:
        return checks.as_whole_number(name, self.get(name), least, most)

    def _array(self, name: str, kinds: str, length: int | None) -> Row:
        values = self.get(name)
        if not isinstance(values, np.ndarray) or values.dtype.kind not in kinds or length not in (None, len(values)):
            raise ValueError(f"{name} has the wrong type or length")
        return values

    def integers(self, name: str, length: int | None, least: int, most: Any) -> Ints:
        values = self._array(name, "iu", length).astype(np.int64)
        checks.require(name, values, (values >= least) & (values <= most), "out of range")
        return values

    def floats(self, name: str, length: int | None, *, finite: bool) -> Floats:
        values = self._array(name, "f", length).astype(np.float64)
        checks.require(name, values, (abs(values) < _HUGE) | ((values == math.inf) & (not finite)), "out of range")
        return values


def _require(holds: Any, what: str) -> None:
    if not np.all(holds):
        raise ValueError(f"{what} do not fit together")


def _graph_from(contents: Contents) -> Graph:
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
    _require(
        np.array_equal(np.sort(free_ids), np.flatnonzero(~live)) and not orders[~live].any(), "the removed factors"
    )
    records = packed.records[potentials[live]]
    entries = products(scope_counts, orders)
    fits = np.where(records["kind"] == TABLE, records["entries"] == entries[live], orders[live] == 2)
    _require((fits | (records["kind"] == POTTS)) & ((weights[live] >= 0) | (records["forbids"] == 0)), "the potentials")

    ids, placeholder = np.arange(len(orders)), pack_formula(POTTS, 1.0, 1.0)
    storage.add_factors(graph, storage.FactorBatch(orders, scopes, placeholder, weights, 0), ids)
    storage.assign_potentials(graph, ids[live], packed, potentials[live])
    storage.remove_factors(graph, free_ids)
    graph.free_ids[: len(free_ids)] = free_ids

    links = contents.integers("links", len(scopes), 0, len(scopes) - 1)
    _require(np.bincount(links, minlength=len(links)) == 1, "the links")
    _require(np.diff(scopes[links]) >= 0, "the links")
    is_last = np.diff(scopes[links], append=len(counts)) > 0
    graph.slots["next"][links] = np.where(is_last, NONE, np.roll(links, -1))
    firsts = links[np.roll(is_last, 1)]
    graph.nodes["first_slot"][scopes[firsts]] = graph.nodes["first_link"][scopes[firsts]] = firsts
    return graph


def _potentials_from(contents: Contents) -> Packed:
    kinds = contents.integers("kinds", None, POTTS, TABLE)
    is_table, caps = kinds == TABLE, contents.floats("caps", len(kinds), finite=True)
    sizes = contents.integers("table_sizes", len(kinds), 0, 2**31 * is_table)
    _require((caps >= 0) & (caps <= MAX_LABELS**2) & ((kinds != POTTS) | (caps == 1)), "the caps")
    tables = checks.as_costs("tables", contents.floats("tables", int(sizes.sum()), finite=False))
    return pack_mixed(kinds, caps, tables, sizes)


def core_from(contents: Contents) -> tuple[Core, Row]:
    """The core, and the labels of its last result."""
    graph = _graph_from(contents)
    nodes, factors, top = graph.node_count, graph.factor_count, graph.nodes["count"][: graph.node_count] - 1
    messages = contents.floats("messages", graph.message_size, finite=True)  # before any room is made for them
    checks.check_choice("schedule", contents.get("schedule"), SCHEDULES)
    history_size = contents.number("history_size", 1, 64)
    history = contents.integers("history", nodes * history_size, 0, np.repeat(top, history_size))
    schedule, fusing = SCHEDULES.index(contents.get("schedule")), bool(contents.number("fusion", 0, 1))
    core = new_core(graph, schedule, history_size, fusing, 0)
    labels, published = contents.integers("labels", nodes, 0, top), contents.integers("published", None, 0, MAX_LABELS)
    _require(len(published) <= nodes, "the labels")
    heights = [contents.floats(f"{of}_heights", n, finite=False) for of, n in (("node", nodes), ("factor", factors))]
    core.known_nodes = nodes
    for is_scored in (False, True):  # scoring gives the sums, but rounds the heights its own way
        core.dual.messages[: len(messages)] = messages
        _restore(core, labels, published, *heights)
        if not is_scored:
            rescore_dirty(core)
    core.dual.history[: len(history)] = history
    core.dual.sent[:nodes] = contents.integers("sent", nodes, 0, 2**62)
    core.forest.last_chosen[:factors] = contents.integers(
        "last_chosen", factors, 0, contents.number("forest.number", 0, 2**62)
    )
    _restore_plans(core, contents)
    return core, published.astype(np.int32)


@entry
def _restore(core: Core, labels: Ints, published: Ints, node_heights: Floats, factor_heights: Floats) -> None:
    for node in range(len(labels)):
        core.incumbent.labels[node] = core.incumbent.proposal[node] = labels[node]
        if node >= len(published) or published[node] != labels[node]:
            set_label(core.incumbent, node, labels[node])
        set_height(core.dual, core.dual.node_heights, node, node_heights[node])
    for factor in range(len(factor_heights)):
        set_height(core.dual, core.dual.factor_heights, factor, factor_heights[factor])


def _restore_plans(core: Core, contents: Contents) -> None:
    """What was still to do, and all that decides how."""
    active, nodes = core.active, core.graph.node_count
    queue, head = contents.integers("queue", None, 0, nodes - 1), contents.number("queue.head", 0, 8 * nodes + 99)
    active.head, active.tail = head, head + len(queue)
    active.turn_end = head + contents.number("queue.turn", 0, len(queue))
    active.reserve("queue", active.tail)
    active.queue[head : active.tail] = queue
    tickets = contents.integers("efforts.ticket", nodes, 0, active.tail)
    awake = np.flatnonzero(tickets)
    _require((tickets[awake] > head) & (active.queue[tickets[awake] - 1] == awake), "the queue and its tickets")
    active.efforts["ticket"][:nodes] = tickets
    for name, most in _EFFORTS.items():
        active.efforts[name][:nodes] = contents.integers(f"efforts.{name}", nodes, 0, most)

    seeds = contents.integers("seeds", None, 0, nodes - 1)
    _require(len(seeds) <= nodes, "the seeds")
    core.near.seeds[: len(seeds)], core.near.seed_count = seeds, len(seeds)
    for name in ("efficiency", "charged"):
        values = contents.floats(f"arms.{name}", None, finite=True)
        if len(values) == len(core.bandit.arms):  # else the tactics have changed since, and start anew
            core.bandit.arms[name] = values
    for key, (part, *names) in _numbers(core).items():
        for name in names:
            full_name, is_whole = f"{key}.{name}", isinstance(getattr(part, name), int)
            least, most = (-(2**40), 2**40) if "allowance" in name else (0, 2**62)
            value = (
                contents.number(full_name, least, most)
                if is_whole
                else checks.as_number(full_name, contents.get(full_name))
            )
            setattr(part, name, value)
    read_sums(core)
