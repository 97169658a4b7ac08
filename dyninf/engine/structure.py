"""Adding and removing nodes and factors on a live engine. All other messages stay as they are."""

import numpy as np

from dyninf._jit import Floats, Ints
from dyninf.engine.dirty import clear_messages, mark_factors
from dyninf.engine.state.core import Core
from dyninf.engine.state.undo import fit_trail, remember_links, saved_records
from dyninf.fields import Room, declared, state_at
from dyninf.model import storage
from dyninf.model.compaction import Compaction, slots_in


def _make_room(core: Core, room: Room) -> None:
    core.grow(room)
    if core.trail.epoch:
        fit_trail(core, room)


def add_nodes(core: Core, costs: Floats, counts: Ints) -> None:
    _make_room(core, storage.room_for_nodes(core.graph, counts))
    storage.add_nodes(core.graph, costs, counts)


def add_factors(core: Core, batch: storage.FactorBatch) -> Ints:
    ids = storage.next_factor_ids(core.graph, len(batch.orders))
    _make_room(core, storage.room_for_factors(core.graph, batch))
    if core.trail.epoch:
        remember_links(core, batch.scope_nodes, ids[:0])
    mark_factors(core, ids)
    storage.add_factors(core.graph, batch, ids)
    return ids


def remove_factors(core: Core, factors: Ints) -> None:
    if core.trail.epoch:
        remember_links(core, factors[:0], factors)
    clear_messages(core, factors)
    storage.remove_factors(core.graph, factors)


def reclaim(core: Core) -> None:
    """Drop what neither the graph nor a kept mark needs, once storage has grown by half."""
    graph = core.graph
    if storage.footprint(graph) <= 1.5 * graph.reclaimed_footprint + 1000:
        return
    saved = saved_records(core)
    old = {name: records.read() for name, records in saved.items()}
    factors = np.concatenate([graph.factors[: graph.factor_count], old["factors"]])
    is_kept = np.zeros(graph.slot_count, bool)
    is_kept[slots_in(factors)] = True
    plan = Compaction(graph, np.flatnonzero(is_kept), factors)  # in the old order, so that older slots come first
    moved = [(graph, name, value) for name, value in plan.fields().items()]
    for path, field in declared(Core):
        if field.per in plan.kept and (state := state_at(core, path), field.name) != (graph, "slots"):
            moved.append((state, field.name, getattr(state, field.name)[plan.kept[field.per]]))
    new = {
        "nodes": plan.nodes(old["nodes"]),
        "factors": plan.factors(old["factors"]),
        "slots": plan.slots(old["slots"], slots_in(old["factors"])),
        "graphs": plan.sizes(old["graphs"]),
    }

    def install() -> None:
        for state, name, value in moved:
            setattr(state, name, value)
        # Were a rollback to restore the old figure, each branch could set off this whole pass again.
        graph.reclaimed_footprint = new["graphs"]["reclaimed_footprint"] = storage.footprint(graph)
        for name, records in new.items():
            saved[name].write(records)

    try:
        install()
    except KeyboardInterrupt:  # half of the fields would not fit the other half
        install()
        raise
