"""Min-sum belief propagation. It keeps no bound, so it has its own two messages a slot.

The dual's messages hold minus what each factor tells a node, which makes `load_belief` right. Every `outgoing`
(message entries,) is laid out like them, and is written with what each node tells a factor.
"""

from dyninf._jit import Floats, Ints32, chain, entry, inline, kernel, minimum, span
from dyninf.dual.messages import Dual, load_belief, message_at, to_excess
from dyninf.dual.region import Region, ends_around, members
from dyninf.model.graph import rows_of
from dyninf.model.potentials import min_marginal
from dyninf.primal.rounding import round_region


@inline
def _outgoing_at(dual: Dual, outgoing: Floats, slot: int) -> Floats:
    end = dual.graph.slots[slot]
    return span(outgoing, end.at, end.count)


@kernel
def _send(dual: Dual, outgoing: Floats, node: int) -> None:
    belief = load_belief(dual, node)
    for slot in chain(dual.graph.slots, dual.graph.nodes[node].first_slot):
        row = _outgoing_at(dual, outgoing, slot)
        row[:] = belief + message_at(dual, slot)
        to_excess(dual, row)


@kernel
def _receive(dual: Dual, outgoing: Floats, slot: int, damping: float) -> None:
    graph, message = dual.graph, message_at(dual, slot)
    factor, marginal = graph.slots[slot].factor, span(dual.marginal, 0, len(message))
    min_marginal(graph, factor, rows_of(graph, factor, outgoing), slot, marginal)
    to_excess(dual, marginal)
    message[:] = message * damping - minimum(marginal, dual.never) * (1 - damping)


@entry
def propagate_at_once(dual: Dual, region: Region, outgoing: Floats, damping: float) -> None:
    """Let every node send its messages, and then every factor."""
    for node in members(region):
        _send(dual, outgoing, node)
    for node in members(region):
        for slot in chain(dual.graph.slots, dual.graph.nodes[node].first_slot):
            _receive(dual, outgoing, slot, damping)


@entry
def propagate_in_order(dual: Dual, region: Region, outgoing: Floats, damping: float) -> None:
    """Sweep forward and backward. Each node hears from the factors behind it, and then sends its messages."""
    graph = dual.graph
    for node in members(region):
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            before, after = ends_around(graph, region, slot)
            if before or not after:
                _receive(dual, outgoing, slot, damping)
        _send(dual, outgoing, node)
    for position in range(region.size - 1, -1, -1):
        node = region.nodes[position]
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            if ends_around(graph, region, slot)[1]:
                _receive(dual, outgoing, slot, damping)
        _send(dual, outgoing, node)


@entry
def decode(dual: Dual, region: Region, outgoing: Floats, labels: Ints32) -> None:
    """Round into `labels` (nodes,), from what a factor tells its first node and what its later nodes tell it."""
    _exchange_later_rows(dual, region, outgoing)
    round_region(dual, region, labels, False)
    _exchange_later_rows(dual, region, outgoing)


@kernel
def _exchange_later_rows(dual: Dual, region: Region, outgoing: Floats) -> None:
    graph = dual.graph
    for node in members(region):
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            if ends_around(graph, region, slot)[0]:
                message, row = message_at(dual, slot), _outgoing_at(dual, outgoing, slot)
                for label in range(len(row)):
                    message[label], row[label] = row[label], message[label]
