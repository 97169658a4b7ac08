"""Adding and removing nodes and factors on a live engine. All other messages stay as they are."""

from dyninf._jit import Floats, Ints
from dyninf.engine.core import Core, make_room
from dyninf.engine.dirty import clear_messages, mark_factors
from dyninf.engine.trail import fit_trail, is_recording, remember_links
from dyninf.model import storage


def add_nodes(core: Core, costs: Floats, counts: Ints) -> None:
    make_room(core, nodes=len(counts), longest_row=int(counts.max(initial=0)))
    if core.trail.epoch:
        fit_trail(core, nodes=len(counts), size=len(costs))
    storage.add_nodes(core.graph, costs, counts)


def add_factors(core: Core, batch: storage.FactorBatch) -> Ints:
    ids = storage.next_factor_ids(core.graph, len(batch.orders))
    longest_row = min(batch.message_size, int(batch.orders.max(initial=0)) * core.graph.most_labels)
    make_room(core, factors=len(ids), message_size=batch.message_size, longest_row=longest_row)
    if core.trail.epoch:
        fit_trail(core, factors=len(ids), size=batch.message_size + len(batch.scope_nodes))
    remember_links(core, batch.scope_nodes, ids[:0])
    mark_factors(core, ids)
    storage.add_factors(core.graph, batch, ids)
    return ids


def remove_factors(core: Core, factors: Ints) -> None:
    remember_links(core, factors[:0], factors)
    clear_messages(core, factors)
    storage.remove_factors(core.graph, factors)


def reclaim(core: Core) -> None:
    """Drop what removed factors and replaced tables left behind, once storage has grown by half."""
    graph = core.graph
    if storage.footprint(graph) > 1.5 * core.reclaimed_footprint + 1000 and not is_recording(core):
        fields, kept_messages = storage.compacted(graph)
        messages = core.dual.messages[kept_messages]

        def install() -> None:
            for name, value in fields.items():
                setattr(graph, name, value)
            core.dual.messages = messages
            core.reclaimed_footprint = storage.footprint(graph)

        try:
            install()
        except KeyboardInterrupt:  # half of the fields would not fit the other half
            install()
            raise
