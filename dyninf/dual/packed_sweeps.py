"""Sweeps on a float32 copy of a region, with one message for each edge, which takes a quarter of the bytes.

A sweep only ever reads the message into the node it is visiting, so one row for each edge is enough.
The last pass writes what it pushes into the lasting messages and pulls in float64. Heights are
computed from those, so float32 can cost a little progress but never the bound's validity.
"""

from typing import Annotated, Any

import numpy as np

from dyninf import tuning
from dyninf._jit import Floats32, Ints32, Records, chain, in_registers, inline, kernel, lowest, minimum, span
from dyninf.dual.messages import Dual, count_sent, message_at, origin_of, pull
from dyninf.dual.region import Region, ends_around
from dyninf.fields import Per, Room, State, scratch
from dyninf.model.graph import Graph, other_slot, rows_of, rule_out, unary_of
from dyninf.model.potentials import is_potts, is_symmetric, min_marginal, symmetric_min_plus

_ROW_MULTIPLE = 8  # rows are padded to whole half-vectors
PADDING = 1e30  # the cost of a label that does not exist
_LARGEST_COST = 1e25
_USABLE_SCALES = 1e-20, 1e15

# A node's edges to later nodes are numbered consecutively; those to earlier nodes are listed.
# One extra vertex ends the last node's edges.
_VERTEX = np.dtype([("first_later", np.int32), ("first_earlier", np.int32)])
_EDGE = np.dtype([("potts_weight", np.float32), ("earlier_slot", np.int32)])
_NOT_POTTS = -1.0


@inline
def _stride_for(label_count: int) -> int:
    return (label_count + _ROW_MULTIPLE - 1) // _ROW_MULTIPLE * _ROW_MULTIPLE


def _rows_for(per: Per) -> Any:
    """Declare a row for each node or factor, as far as a region can need."""
    return scratch(
        size=lambda room: min(room[per] * _stride_for(room.most_labels), tuning.REGION_FOOTPRINT), zeroed=False
    )


class PackedRegion(State):
    vertices: Annotated[Records, _VERTEX] = scratch(size=lambda room: room.node_count + 1, zeroed=False)
    edges: Annotated[Records, _EDGE] = scratch(Per.FACTOR, zeroed=False)
    earlier_edges: Ints32 = scratch(Per.FACTOR, zeroed=False)
    edge_of_factor: Ints32 = scratch(Per.FACTOR, zeroed=False)
    visits: Ints32 = scratch(Per.NODE, zeroed=False)  # the positions, in the order of a forward pass
    depths: Ints32 = scratch(Per.FACTOR, zeroed=False)  # these two find that order
    depth_starts: Ints32 = scratch(Per.NODE, zeroed=False)
    unary: Floats32 = _rows_for(Per.NODE)
    messages: Floats32 = _rows_for(Per.FACTOR)
    belief: Floats32 = scratch(size=lambda room: _stride_for(room.most_labels))
    pushed: Floats32 = scratch(size=lambda room: _stride_for(room.most_labels))
    label_count: int = scratch()
    stride: int = scratch()
    has_formulas: int = scratch()  # some edges are not Potts with a weight of 0 or more
    is_view: int = scratch()  # it has another's arrays, and only its `belief` is its own


def packed_for_all(graph: Graph) -> PackedRegion:
    """Return a packed region with room for the entire graph, whose nodes all have the same labels."""
    packed = PackedRegion(label_count=graph.most_labels, stride=_stride_for(graph.most_labels))
    packed.reserve_scratch("unary", graph.node_count * packed.stride)
    packed.reserve_scratch("messages", graph.factor_count * packed.stride)
    packed.grow(Room.of(graph))
    return packed


@inline
def later_edges(packed: PackedRegion, position: int) -> range:
    return range(packed.vertices[position].first_later, packed.vertices[position + 1].first_later)


@inline
def earlier_edges(packed: PackedRegion, position: int) -> Ints32:
    first = packed.vertices[position].first_earlier
    return span(packed.earlier_edges, first, packed.vertices[position + 1].first_earlier - first)


@kernel
def lay_out(packed: PackedRegion, dual: Dual, region: Region, scale: float) -> bool:
    """Number the region's inner edges, and return whether it has a packed form. Nothing lasting changes."""
    graph = dual.graph
    packed.label_count = graph.nodes[region.nodes[0]].count
    packed.stride = _stride_for(packed.label_count)
    later = earlier = packed.has_formulas = 0
    for position in range(region.size):
        record, vertex = graph.nodes[region.nodes[position]], packed.vertices[position]
        vertex.first_later, vertex.first_earlier = later, earlier
        if record.count != packed.label_count:
            return False
        for slot in chain(graph.slots, record.first_slot):
            before, after = ends_around(graph, region, slot)
            factor = graph.slots[slot].factor
            if before:
                packed.earlier_edges[earlier] = packed.edge_of_factor[factor]
                earlier += 1
            elif after:
                edge = graph.factors[factor]
                size = abs(edge.weight) * graph.potentials[edge.potential].magnitude
                if edge.order != 2 or not is_symmetric(graph, factor) or size > dual.huge:
                    return False
                packed.edges[later].potts_weight = edge.weight if is_potts(graph, factor) else _NOT_POTTS
                packed.edges[later].earlier_slot = slot
                packed.has_formulas |= int(packed.edges[later].potts_weight < 0)
                packed.edge_of_factor[factor] = later
                later += 1
    packed.vertices[region.size].first_later, packed.vertices[region.size].first_earlier = later, earlier
    fits = region.size * packed.stride <= len(packed.unary) and later * packed.stride <= len(packed.messages)
    return fits and _USABLE_SCALES[0] < scale < _USABLE_SCALES[1]


@kernel
def _gather(packed: PackedRegion, dual: Dual, region: Region, repeats: int) -> None:
    """Fold the border into the unaries, and pull each inner edge into its earlier end."""
    graph, count, stride = dual.graph, packed.label_count, packed.stride
    costs, marginal = span(dual.belief, 0, count), span(dual.marginal, 0, count)
    edge = 0
    for position in range(region.size):
        node = region.nodes[position]
        costs[:] = unary_of(graph, node) - origin_of(dual, node)
        inner = 0
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            before, after = ends_around(graph, region, slot)
            inner += before + after
            if after:
                factor = graph.slots[slot].factor
                min_marginal(graph, factor, rows_of(graph, factor, dual.messages), slot, marginal)
                span(packed.messages, edge * stride + stride - _ROW_MULTIPLE, _ROW_MULTIPLE)[:] = 0
                span(packed.messages, edge * stride, count)[:] = marginal - lowest(marginal)
                edge += 1
            elif not before:
                pull(dual, slot)
                costs[:] = costs - message_at(dual, slot)
        rule_out(graph, node, costs)
        span(packed.unary, position * stride + stride - _ROW_MULTIPLE, _ROW_MULTIPLE)[:] = PADDING
        span(packed.unary, position * stride, count)[:] = minimum(costs - lowest(costs), min(dual.never, _LARGEST_COST))
        count_sent(dual, node, inner * repeats)


@kernel
def order_by_wavefront(packed: PackedRegion, start: int, end: int) -> None:
    """Order each band of nodes so that consecutive ones are not neighbours.

    Every edge keeps its direction, so a pass gives the same result; but a visit no longer waits
    for the one before it. Bands are short and narrow, so that memory is still read nearly in order.
    """
    starts, first = span(packed.depth_starts, start, end - start), start
    while first < end:
        stop, levels = first, 0
        most = min(end, (first // tuning.WAVEFRONT_BAND + 1) * tuning.WAVEFRONT_BAND)
        while stop < most and stop - first <= tuning.WAVEFRONT_WIDTH * levels:
            depth = _depth_in_band(packed, first, stop)
            for edge in later_edges(packed, stop):
                packed.depths[edge] = depth
            starts[depth] = 1 if depth == levels else starts[depth] + 1
            stop, levels = stop + 1, max(levels, depth + 1)
        placed = first
        for depth in range(levels):  # from counts to starts
            starts[depth], placed = placed, placed + starts[depth]
        for position in range(first, stop):
            depth = _depth_in_band(packed, first, position)
            packed.visits[starts[depth]] = position
            starts[depth] += 1
        first = stop


@inline
def _depth_in_band(packed: PackedRegion, first: int, position: int) -> int:
    depth = 0
    for edge in earlier_edges(packed, position):
        if edge >= packed.vertices[first].first_later:
            depth = max(depth, packed.depths[edge] + 1)
    return depth


@inline
def row_of(rows: Floats32, index: int, stride: int) -> Floats32:
    return span(rows, index * stride, stride)


# Which copy of the pass runs. The constant takes the others' code out of its loops, and keeps their rows in registers.
_POTTS_ONLY, _ANY, _LAST = range(3)


@inline
def _pass(
    packed: PackedRegion, dual: Dual, first: int, size: int, stride: int, forward: bool, copy: int, slack: float
) -> None:
    belief = in_registers(packed.belief, stride) if copy == _POTTS_ONLY else span(packed.belief, 0, stride)
    messages, listed, grid_share = packed.messages, packed.earlier_edges, 1.0 / (2 + slack)
    for step in range(size):
        position = size - 1 - step if copy == _LAST else packed.visits[first + (step if forward else size - 1 - step)]
        vertex, following = packed.vertices[position], packed.vertices[position + 1]
        later, later_stop = int(vertex.first_later), int(following.first_later)
        earlier, earlier_stop = int(vertex.first_earlier), int(following.first_earlier)
        unary = row_of(packed.unary, position, stride)
        if copy == _POTTS_ONLY and later_stop - later == 2 and earlier_stop - earlier == 2:  # inside a grid: no loops
            a, b, c, d = later, later + 1, listed[earlier], listed[earlier + 1]
            if not forward:
                a, b, c, d = c, d, a, b
            ahead = row_of(messages, a, stride) + row_of(messages, b, stride)
            belief[:] = (unary + ahead + (row_of(messages, c, stride) + row_of(messages, d, stride))) * grid_share
            _send_by_potts(packed, a, belief)
            _send_by_potts(packed, b, belief)
            continue
        belief[:] = unary
        for edge in range(later, later_stop):
            belief[:] = belief + row_of(messages, edge, stride)
        for index in range(earlier, earlier_stop):
            belief[:] = belief + row_of(messages, listed[index], stride)
        belief[:] = belief * (1.0 / (max(later_stop - later, earlier_stop - earlier) + slack))
        for index in range(later, later_stop) if forward else range(earlier, earlier_stop):
            edge = index if forward else listed[index]
            if copy == _LAST:
                _write_back(packed, dual, edge)
            if copy == _POTTS_ONLY or packed.edges[edge].potts_weight >= 0:
                _send_by_potts(packed, edge, belief)
            else:
                _send_by_formula(packed, dual, edge)


@inline
def _send_by_potts(packed: PackedRegion, edge: int, share: Floats32) -> None:
    """Push `share` (stride,) into an edge and pull at its other end, which turns its one message round."""
    message = row_of(packed.messages, edge, len(share))
    message[:] = minimum(share - message - lowest(share - message), packed.edges[edge].potts_weight)


@kernel
def _send_by_formula(packed: PackedRegion, dual: Dual, edge: int) -> None:
    """Only symmetric potentials are packed, so the direction does not matter."""
    factor = dual.graph.slots[packed.edges[edge].earlier_slot].factor
    message = span(packed.messages, edge * packed.stride, packed.label_count)
    pushed = span(packed.pushed, 0, len(message))
    pushed[:] = span(packed.belief, 0, len(message)) - message
    symmetric_min_plus(dual.graph, factor, packed.edges[edge].earlier_slot, pushed, message)
    message[:] = message - lowest(message)


@kernel
def _write_back(packed: PackedRegion, dual: Dual, edge: int) -> None:
    slot = packed.edges[edge].earlier_slot
    later_slot = other_slot(dual.graph, dual.graph.slots[slot].factor, slot)
    count = packed.label_count
    message_at(dual, later_slot)[:] = span(packed.belief, 0, count) - span(packed.messages, edge * packed.stride, count)
    pull(dual, slot)


@kernel
def run_passes(
    packed: PackedRegion, dual: Dual, first: int, size: int, count: int, slack: float, last_slack: float
) -> None:
    """Pass forward and backward in turn, from the start of a band. Each short stride has its own unrolled code."""
    for number in range(count):
        forward, kept = number % 2 == 0, last_slack if number == count - 1 else slack
        if packed.has_formulas or packed.stride > 24:
            _pass(packed, dual, first, size, packed.stride, forward, _ANY, kept)
        elif packed.stride == 8:
            _pass(packed, dual, first, size, 8, forward, _POTTS_ONLY, kept)
        elif packed.stride == 16:
            _pass(packed, dual, first, size, 16, forward, _POTTS_ONLY, kept)
        else:
            _pass(packed, dual, first, size, 24, forward, _POTTS_ONLY, kept)


@kernel
def sweep_packed(
    packed: PackedRegion, dual: Dual, region: Region, repeats: int, slack: float, resting_slack: float
) -> None:
    """Do what `sweep` does, on a region that `lay_out` accepted."""
    _gather(packed, dual, region, repeats)
    order_by_wavefront(packed, 0, region.size)
    run_passes(packed, dual, 0, region.size, 2 * repeats - 1, slack, slack)
    _pass(packed, dual, 0, region.size, packed.stride, False, _LAST, resting_slack)
