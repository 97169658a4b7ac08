"""Writing to a `Graph`. Arguments are valid by now, and each change is one kernel call."""

from typing import NamedTuple

import numpy as np

from dyninf._jit import Callbacks, Floats, Ints, Records, as_bytes, chain, copy_bytes, entry, inline, kernel, span
from dyninf.fields import Room, copy_of
from dyninf.model.arrays import ranges
from dyninf.model.graph import NONE, Graph, slots_of, unary_of
from dyninf.model.potentials import SWITCHED_OFF, forget_failures, has_messages, is_unbounded
from dyninf.model.potentials.contract import Packed
from dyninf.model.potentials.table import POTENTIAL_RECORD
from dyninf.model.scale import measure, octave_of, tally


class FactorBatch(NamedTuple):
    orders: Ints
    scope_nodes: Ints  # scopes end to end
    potentials: Packed
    weights: Floats
    message_size: int


def copy_graph(graph: Graph) -> Graph:
    """Return an independent graph, with current measures of its costs and no failures."""
    copy = copy_of(graph, Room.of(graph))
    forget_failures(copy)
    if copy.unmeasured:
        remeasure(copy)
    return copy


def room_for_nodes(graph: Graph, counts: Ints) -> Room:
    nodes, labels, factors, slots, messages, most_labels, longest = Room.of(graph)
    most_labels = max(most_labels, int(counts.max(initial=0)))
    return Room(nodes + len(counts), labels + int(counts.sum()), factors, slots, messages, most_labels, longest)


def room_for_factors(graph: Graph, batch: FactorBatch) -> Room:
    nodes, labels, factors, slots, messages, most_labels, longest = Room.of(graph)
    longest = max(longest, min(batch.message_size, int(batch.orders.max(initial=0)) * most_labels))
    factors, slots = factors + len(batch.orders), slots + len(batch.scope_nodes)
    return Room(nodes, labels, factors, slots, messages + batch.message_size, most_labels, longest)


@inline
def _tally_node(graph: Graph, node: int, sign: int) -> None:
    tally(graph.typical, graph.nodes[node].typical_octave, sign)
    tally(graph.sizes, graph.nodes[node].size_octave, sign)


@inline
def _tally_factor(graph: Graph, factor: int, sign: int) -> None:
    record = graph.factors[factor]
    potential = graph.potentials[record.potential]
    tally(graph.typical, octave_of(record.weight * potential.typical), sign)
    tally(graph.sizes, octave_of(record.weight * potential.magnitude), sign)
    if is_unbounded(graph, factor):
        graph.unbounded_count += sign
    if record.failed:  # an edit clears the failure
        record.failed = 0
        graph.failed_count -= 1
        if graph.first_failed == factor:
            graph.first_failed = NONE


@kernel
def _remeasure_node(graph: Graph, node: int) -> None:
    _tally_node(graph, node, -1)
    typical, size = measure(unary_of(graph, node))
    graph.nodes[node].typical_octave, graph.nodes[node].size_octave = octave_of(typical), octave_of(size)
    _tally_node(graph, node, 1)


def add_nodes(graph: Graph, costs: Floats, counts: Ints) -> None:
    graph.grow(room_for_nodes(graph, counts))
    _append_nodes(graph, costs, counts)


@entry
def _append_nodes(graph: Graph, costs: Floats, counts: Ints) -> None:
    """Add a node for each of `counts` (nodes,). Their `costs` lie end to end."""
    read = 0
    for count in counts:
        record = graph.nodes[graph.node_count]
        record.at, record.count = graph.unary_size, count
        record.first_slot = record.first_link = record.clamp = NONE
        record.constrained = record.typical_octave = record.size_octave = 0
        unary_of(graph, graph.node_count)[:] = span(costs, read, count)
        _remeasure_node(graph, graph.node_count)
        graph.fewest_labels, graph.most_labels = min(graph.fewest_labels, count), max(graph.most_labels, count)
        graph.node_count += 1
        graph.unary_size += count
        read += count


@entry
def write_unaries(graph: Graph, nodes: Ints, costs: Floats, adding: bool, measuring: bool) -> None:
    """Set the unaries of `nodes` to `costs`, whose rows lie end to end, or add those rows to them."""
    read = 0
    graph.unmeasured |= int(not measuring)
    for node in nodes:
        unary = unary_of(graph, node)
        if adding:
            unary[:] = unary + span(costs, read, len(unary))
        else:
            unary[:] = span(costs, read, len(unary))
        if measuring:
            _remeasure_node(graph, node)
        read += len(unary)


def overwrite_unaries(graph: Graph, costs: Floats) -> None:
    """Replace the unaries of all nodes, and leave their scale to be measured later."""
    graph.unmeasured = 1
    graph.unary[: len(costs)] = costs


@entry
def overwrite_weights(graph: Graph, factors: Ints, weights: Floats) -> None:
    """Do as `write_weights`, but leave the scale to be measured later. All factors must have messages."""
    graph.unmeasured = 1
    graph.factor_edits += 1
    for index in range(len(factors)):
        record = graph.factors[factors[index]]
        if record.weight == 0 or weights[index] == 0:
            record.kind = graph.potentials[record.potential].kind if weights[index] != 0 else SWITCHED_OFF
        record.weight = weights[index]


@entry
def remeasure(graph: Graph) -> None:
    if graph.unmeasured:
        graph.unmeasured = 0
        graph.typical.stop, graph.sizes.stop = graph.typical.first, graph.sizes.first
        for node in range(graph.node_count):
            graph.nodes[node].typical_octave = graph.nodes[node].size_octave = 0
            _remeasure_node(graph, node)
        for factor in range(graph.factor_count):
            if graph.factors[factor].potential != NONE:
                _tally_factor(graph, factor, 1)


CLAMP, FORBID, RELEASE = range(3)


@entry
def constrain(graph: Graph, action: int, nodes: Ints, labels: Ints) -> None:
    """Clamp, forbid or release each of `nodes` (n,), at its entry of `labels` (n,)."""
    for index in range(len(nodes)):
        record = graph.nodes[nodes[index]]
        if action == CLAMP:
            record.clamp = labels[index]
        elif action == FORBID:
            graph.forbidden[record.at + labels[index]] = 1
        elif record.constrained:
            record.clamp = NONE
            for label in range(record.count):
                graph.forbidden[record.at + label] = 0
        record.constrained = action != RELEASE


@inline
def _define_factor(graph: Graph, factor: int, potential: int, weight: float) -> None:
    record = graph.factors[factor]
    record.potential, record.weight = potential, weight
    graph.factor_edits += 1
    record.kind = graph.potentials[potential].kind
    if weight == 0 and has_messages(graph, factor):
        record.kind = SWITCHED_OFF
    _tally_factor(graph, factor, 1)


def _store_potentials(graph: Graph, packed: Packed, factor_count: int) -> Ints:
    """Store the potentials, and return each factor's."""
    first, count = graph.potential_count, len(packed.records)
    graph.reserve("potentials", first + count, first)
    if len(packed.tables):
        graph.reserve("tables", graph.table_size + len(packed.tables), graph.table_size)
        graph.tables[graph.table_size : graph.table_size + len(packed.tables)] = packed.tables
    as_bytes(graph.potentials[first : first + count])[:] = as_bytes(packed.records)  # records are slow to assign
    if graph.table_size:
        graph.potentials["at"][first : first + count] += graph.table_size
    if packed.callbacks:
        members = tuple(dict.fromkeys(graph.callbacks.members + packed.callbacks))
        if members != graph.callbacks.members:
            graph.callbacks = Callbacks(members)
        places = [members.index(callback) for callback in packed.callbacks]
        graph.potentials["callback"][first : first + count] = np.take(places, packed.records["callback"])
    graph.table_size += len(packed.tables)
    graph.potential_count += count
    if packed.chosen is not None:
        return np.where(packed.chosen == NONE, NONE, packed.chosen + first)
    return np.arange(first, first + count) if count == factor_count else np.full(factor_count, first)


def next_factor_ids(graph: Graph, count: int) -> Ints:
    """Return the ids that `add_factors` will hand out: those of removed factors first."""
    reused = min(count, graph.free_count)
    ids = np.arange(graph.factor_count - reused, graph.factor_count - reused + count)
    if reused:
        ids[:reused] = np.sort(graph.free_ids[graph.free_count - reused : graph.free_count])
    return ids


def add_factors(graph: Graph, batch: FactorBatch, ids: Ints) -> None:
    """The graph must have grown to `room_for_factors`."""
    potentials = _store_potentials(graph, batch.potentials, len(ids))
    _link_factors(graph, ids, batch.orders, batch.scope_nodes, batch.weights, potentials)


@inline
def _link_slot(graph: Graph, slot: int) -> None:
    """Put a slot first in its node's list; if it has a message, first among those that do."""
    end = graph.slots[slot]
    record = graph.nodes[end.node]
    if end.count == 0 or record.first_link == record.first_slot:
        end.next, record.first_link = record.first_link, slot
    else:
        previous = record.first_link
        while graph.slots[previous].next != record.first_slot:
            previous = graph.slots[previous].next
        end.next, graph.slots[previous].next = record.first_slot, slot
    if end.count:
        record.first_slot = slot


@entry
def _link_factors(graph: Graph, ids: Ints, orders: Ints, scope_nodes: Ints, weights: Floats, potentials: Ints) -> None:
    """Add factors, as removed ones where `potentials` is NONE. Only `scope_nodes` (slots,) is not (factors,)."""
    read = 0
    for index in range(len(ids)):
        factor, first_message = ids[index], graph.message_size
        if factor < graph.factor_count:
            graph.free_count -= 1
        else:
            graph.factor_count += 1
        graph.factors[factor].first_slot, graph.factors[factor].order = graph.slot_count, orders[index]
        if potentials[index] == NONE:
            _free_factor(graph, factor)
            continue
        _define_factor(graph, factor, potentials[index], weights[index])
        for node in span(scope_nodes, read, orders[index]):
            end = graph.slots[graph.slot_count]
            end.at, end.node, end.factor = graph.message_size, node, factor
            end.count = graph.nodes[node].count if has_messages(graph, factor) else 0
            _link_slot(graph, graph.slot_count)
            graph.slot_count += 1
            graph.message_size += end.count
        graph.longest_factor = max(graph.longest_factor, graph.message_size - first_message)
        read += orders[index]


@entry
def write_weights(graph: Graph, factors: Ints, weights: Floats) -> None:
    for index in range(len(factors)):
        _tally_factor(graph, factors[index], -1)
        _define_factor(graph, factors[index], graph.factors[factors[index]].potential, weights[index])


def write_potentials(graph: Graph, factors: Ints, packed: Packed) -> None:
    _point_to_potentials(graph, factors, _store_potentials(graph, packed, len(factors)))


@entry
def _point_to_potentials(graph: Graph, factors: Ints, potentials: Ints) -> None:
    for index in range(len(factors)):
        _tally_factor(graph, factors[index], -1)
        _define_factor(graph, factors[index], potentials[index], graph.factors[factors[index]].weight)


def replace_potentials(graph: Graph, factors: Ints, packed: Packed) -> None:
    """Give all the factors new potentials, and drop the old tables. All factors must have messages."""
    tables = packed.tables.copy()  # a new array: copies of the graph share the old one
    graph.reserve("potentials", len(packed.records), graph.potential_count)
    try:
        graph.tables = tables
    finally:  # Ctrl-C must not part the tables from their records
        if graph.tables is tables:
            _replace_records(graph, factors, packed.records.view(POTENTIAL_RECORD))


@entry
def _replace_records(graph: Graph, factors: Ints, records: Records) -> None:
    graph.potential_count, graph.table_size, graph.unmeasured = len(records), len(graph.tables), 1
    graph.factor_edits += 1
    copy_bytes(as_bytes(span(graph.potentials, 0, len(records))), as_bytes(records))
    for index in range(len(factors)):
        record = graph.factors[factors[index]]
        record.potential = index if len(records) > 1 else 0
        record.kind = records[record.potential].kind if record.weight != 0 else SWITCHED_OFF


def remove_factors(graph: Graph, factors: Ints) -> None:
    """Make each id a factor of order 0 and cost 0, which no kernel needs to tell apart."""
    factors = np.unique(factors)
    records = graph.factors[factors]
    nodes = np.unique(graph.slots["node"][ranges(records["first_slot"], records["order"])]).astype(np.int64)
    _unlink_factors(graph, factors, nodes)


@inline
def _free_factor(graph: Graph, factor: int) -> None:
    record = graph.factors[factor]
    record.order, record.weight, record.kind, record.potential = 0, 0.0, SWITCHED_OFF, NONE
    graph.free_ids[graph.free_count] = factor
    graph.free_count += 1


@entry
def _unlink_factors(graph: Graph, factors: Ints, nodes: Ints) -> None:
    """Free `factors`, and take their slots out of the lists of `nodes`, which are all the nodes in their scopes."""
    for factor in factors:
        _tally_factor(graph, factor, -1)
        for slot in slots_of(graph, factor):
            graph.slots[slot].factor = NONE
        _free_factor(graph, factor)
    for node in nodes:
        previous = graph.nodes[node].first_slot = NONE
        for slot in chain(graph.slots, graph.nodes[node].first_link):
            if graph.slots[slot].factor != NONE:
                previous = slot
                if graph.slots[slot].count and graph.nodes[node].first_slot == NONE:
                    graph.nodes[node].first_slot = slot
            elif previous == NONE:
                graph.nodes[node].first_link = graph.slots[slot].next
            else:
                graph.slots[previous].next = graph.slots[slot].next


def footprint(graph: Graph) -> int:
    """Return the number of entries stored, live or not, which is also the work of compacting."""
    links = max(graph.message_size, graph.slot_count)  # compiled factors have slots, but no messages
    return graph.node_count + graph.factor_count + links + graph.potential_count + graph.table_size
