"""A core as named numbers and arrays, and back: the graph's definition, and each lasting field under its path."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dyninf._jit import Ints, entry
from dyninf.engine.state.core import SCHEDULES, Core, measure_costs, new_core, read_sums
from dyninf.fields import Field, Lifetime, Room, declared, state_at
from dyninf.model import checks
from dyninf.model.compaction import in_factor_order
from dyninf.model.definition import Contents, definition_of, graph_from
from dyninf.model.graph import node_cost
from dyninf.model.potentials import factor_cost
from dyninf.model.potentials.contract import require_fit
from dyninf.model.sums import add_term
from dyninf.primal.incumbent import count_term, set_label

VERSION = 2  # any change to the names that a snapshot holds, or to their meaning, needs a new one

# The names in format 1: of some fields, and of the states whose fields kept their own.
_FIRST_DUAL_NAMES = "messages", "node_heights", "factor_heights", "history", "history_size", "sent"
_FIRST_NAMES = {
    **{f"dual.{name}": name for name in _FIRST_DUAL_NAMES},
    "fusing": "fusion",
    "incumbent.labels": "labels",
    "forest.last_chosen": "last_chosen",
    "active.queue": "queue",
    "active.head": "queue.head",
    "near.seeds": "seeds",
}
_FIRST_PATHS = {"": "core", "active.efforts": "efforts", "bandit": "fusion", "bandit.arms": "arms", "near": "seeds"}
_FIRST_PATHS |= {"near.rng": "chance", "dual": "dual", "forest": "forest"}


def _lasting() -> Iterator[tuple[str, str, Field, str | None]]:
    """Yield the name of each stored value, the path of its state, its field, and its column if it is in records."""
    for path, field in declared(Core):
        if field.lifetime is Lifetime.LASTING:
            for column in field.valid if isinstance(field.valid, dict) else [None]:
                yield path + field.name + (f".{column}" if column else ""), path, field, column


def contents_of(core: Core) -> dict[str, Any]:
    """Return all that lasts of a core in which nothing is stale or dirty. The arrays may be views."""
    ordered = in_factor_order(core.graph)
    contents, kept, room = definition_of(core.graph, ordered), ordered.kept, Room.of(core.graph)
    for name, path, field, column in _lasting():
        value = getattr(state := state_at(core, path), field.name)
        if field.is_array:
            value = (value[column] if column else value)[kept.get(field.per, field.in_use(state, room))]
        contents[name] = value
    return contents


def _from_format_1(old: Contents) -> Contents:
    values = dict(old.values)
    for name, *_ in _lasting():
        path, _, last = name.rpartition(".")
        if (first_name := _FIRST_NAMES.get(name, f"{_FIRST_PATHS.get(path)}.{last}")) in old.values:
            values[name] = old.values[first_name]
    checks.check_choice("schedule", schedule := str(old.values.get("schedule")), SCHEDULES)
    head = old.number("queue.head", 0, 2**40)
    queue, seeds = (old.integers(name, None, 0, 2**31) for name in ("queue", "seeds"))
    values["active.tail"], values["active.turn_end"] = head + len(queue), head + old.number("queue.turn", 0, len(queue))
    return Contents(values | {"schedule": SCHEDULES.index(schedule), "near.seed_count": len(seeds)})


def core_from(contents: Contents, version: int, published: Ints) -> Core:
    """Return the core that was stored. `published` (at most one for each node) holds the labels of its last result."""
    if version > VERSION:
        raise ValueError(
            f"this engine was stored in format {version}, but this dyninf reads up to {VERSION}: upgrade it"
        )
    contents = _from_format_1(contents) if version == 1 else contents
    graph = graph_from(contents)
    contents.floats("dual.messages", graph.message_size, finite=True)  # before any room is made for them
    core, room = new_core(graph, 0, 1, False, 0), Room.of(graph)
    for name, path, field, column in _lasting():
        if version < field.since:  # it starts as in a new engine
            continue
        state, valid = state_at(core, path), field.valid[column] if column else field.valid
        limits = [limit(core) if callable(limit) else limit for limit in valid]
        if field.is_number:
            setattr(state, field.name, contents.checked(name, field.type, (), *limits))
            continue
        used = field.in_use(state, room)
        is_float = (field.dtype[column] if column else field.dtype).kind == "f"
        values = contents.checked(name, float if is_float else int, (used.stop - used.start,), *limits)
        state.reserve(field.name, used.stop)
        (getattr(state, field.name)[column] if column else getattr(state, field.name))[used] = values
    tickets = core.active.efforts["ticket"][: graph.node_count]
    awake = np.flatnonzero(tickets)
    require_fit((tickets[awake] > core.active.head) & (core.active.queue[tickets[awake] - 1] == awake), "the tickets")
    require_fit(len(published) <= graph.node_count, "the labels")
    _derive(core, published)
    return core


@entry
def _derive(core: Core, published: Ints) -> None:
    """Compute the sums and measures of a core whose lasting fields were just loaded."""
    graph, dual, incumbent = core.graph, core.dual, core.incumbent
    core.stale, core.known_nodes = 0, graph.node_count
    for node in range(graph.node_count):
        label = incumbent.proposal[node] = incumbent.labels[node]
        if node >= len(published) or published[node] != label:
            set_label(incumbent, node, label)
        count_term(incumbent, node_cost(graph, node, label), 1)
        add_term(dual.minima, dual.node_heights[node], 1)
        add_term(dual.minima, dual.height_residues[node], 1)
    for factor in range(graph.factor_count):
        count_term(incumbent, factor_cost(graph, factor, incumbent.labels), 1)
        add_term(dual.minima, dual.factor_heights[factor], 1)
    measure_costs(core)
    read_sums(core)
