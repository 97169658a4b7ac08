"""A factor graph as kernels see it: flat arrays that grow in place.

A *slot* is one (factor, node) pair. A factor's slots are consecutive, in scope order; a node's
slots form a linked list. Each slot owns a row of its node's label count in the messages.

A compiled potential has no messages. Its slots come first in the list, between `first_link` and
`first_slot`: code that prices labellings starts at the one, and code that passes messages at the other.
Such a slot's `count` is 0, as its row is empty: the label count is the node's.
"""

import math
from typing import Annotated, Any

import numpy as np

from dyninf._jit import Bytes, Callbacks, Floats, Ints, Ints32, Records, inline, span
from dyninf.fields import Lifetime, Per, Room, State, derived, scratch, unrecorded
from dyninf.model.limits import MAX_LABELS, MAX_ORDER
from dyninf.model.scale import Histogram

NONE = -1  # no slot, no clamp; also the potential of a removed factor

NODE = np.dtype(
    [
        ("at", np.int64),  # of its row in `unary` and `forbidden`
        ("count", np.int32),  # of labels
        ("first_slot", np.int32),
        ("first_link", np.int32),  # the same list, but from its start: see above
        ("clamp", np.int32),
        ("constrained", np.int32),  # it is clamped, or has a forbidden label
        ("typical_octave", np.int16),  # where it is counted in the two histograms
        ("size_octave", np.int16),
    ],
    align=True,
)
FACTOR = np.dtype(
    [
        ("weight", np.float64),
        ("first_slot", np.int32),
        ("order", np.int32),
        ("potential", np.int32),
        ("kind", np.int16),  # its potential's; at weight 0 Potts (unless compiled), so that 0 * inf never occurs
        ("failed", np.int16),  # its compiled function gave an invalid cost
    ]
)
SLOT = np.dtype([("at", np.int64), ("node", np.int32), ("factor", np.int32), ("next", np.int32), ("count", np.int32)])
POTENTIAL = np.dtype(
    [
        ("at", np.int64),  # of its entries, or its parameters, in `tables`
        ("entries", np.int64),
        ("cap", np.float64),
        ("typical", np.float64),  # difference between its costs
        ("magnitude", np.float64),  # of its largest finite cost; a NumPy record has its own `size`
        ("low", np.float64),  # its lowest cost
        ("kind", np.int16),
        ("forbids", np.int16),  # it holds +inf
        ("callback", np.int32),  # its place in `callbacks`, if compiled
    ]
)


class Graph(State):
    """Its fields count as derived because loading rebuilds them from named arrays: see `definition.py`."""

    node_count: int = derived()
    nodes: Annotated[Records, NODE] = derived(Per.NODE)
    unary: Floats = derived(Per.LABEL)
    forbidden: Bytes = derived(Per.LABEL, sparse=True)
    unary_size: int = derived()
    fewest_labels: int = derived(initial=MAX_LABELS)
    most_labels: int = derived()

    factors: Annotated[Records, FACTOR] = derived(Per.FACTOR)
    factor_count: int = derived()  # ids handed out, removed ones included
    factor_edits: int = derived()  # rises with every change to a weight or a potential
    free_ids: Ints32 = derived(Per.FACTOR, sparse=True)  # a stack of the removed factors
    free_count: int = derived()
    slots: Annotated[Records, SLOT] = derived(Per.SLOT)
    slot_count: int = derived()
    message_size: int = derived()
    unbounded_count: int = derived()  # factors with no known lowest cost
    longest_factor: int = derived()  # the most message entries that one factor has
    reclaimed_footprint: int = derived()  # when its storage last held nothing unused

    # These only grow while a mark is kept, so undoing their counts is enough.
    potentials: Annotated[Records, POTENTIAL] = unrecorded(used=(None, "potential_count"))
    potential_count: int = derived()
    tables: Floats = unrecorded(used=(None, "table_size"), shared=True)
    table_size: int = derived()
    callbacks: Callbacks = unrecorded(initial=Callbacks)
    failed_count: int = derived()  # of factors
    first_failed: int = derived()  # NONE once that factor is edited
    failed_labels: Ints = unrecorded(initial=lambda: np.zeros(MAX_ORDER, np.int64))  # of its scope

    typical: Histogram  # of the typical difference between the costs of each node and factor
    sizes: Histogram  # of their largest finite costs
    unmeasured: int = derived()  # the costs were written without keeping those current

    cursor: Ints = scratch(size=lambda room: max(MAX_ORDER, room.most_labels), zeroed=False)  # for potentials
    breakpoints: Floats = scratch(size=lambda room: room.most_labels, zeroed=False)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out scratch and spare room, whose contents mean nothing."""
        values, room = super().__getstate__(), Room.of(self)
        for name, field in self.fields.items():
            if field.is_array:
                values[name] = values[name][
                    slice(0) if field.lifetime is Lifetime.SCRATCH else field.in_use(self, room)
                ]
        return values

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name in self.nested:
            if isinstance(counts := fields[name], np.ndarray):  # version 0.1.0 kept the range after the counts
                first, stop = min(counts[-2], counts[-1] + 1), counts[-1] + 1
                fields[name] = Histogram(counts=np.array(counts[:-2]), first=first, stop=stop)
        super().__setstate__(fields)
        self.grow(Room.of(self))


def last_labels(core: Any) -> Ints32:
    """Return the highest label of each node, for the valid range of a labelling."""
    return np.asarray(core.graph.nodes["count"][: core.graph.node_count] - 1)


def last_node(core: Any) -> int:
    return int(core.graph.node_count - 1)


@inline
def unary_of(graph: Graph, node: int) -> Floats:
    record = graph.nodes[node]
    return span(graph.unary, record.at, record.count)


@inline
def is_ruled_out(graph: Graph, node: int, label: int) -> bool:
    record = graph.nodes[node]
    if not record.constrained:
        return False
    return bool(graph.forbidden[record.at + label]) or (record.clamp != NONE and record.clamp != label)


@inline
def is_decided(graph: Graph, node: int) -> bool:
    return bool(graph.nodes[node].count == 1 or graph.nodes[node].clamp != NONE)


@inline
def node_cost(graph: Graph, node: int, label: int) -> float:
    """Return the unary cost of one label, or +inf if a constraint rules it out."""
    return math.inf if is_ruled_out(graph, node, label) else graph.unary[graph.nodes[node].at + label]


@inline
def rule_out(graph: Graph, node: int, row: Floats) -> None:
    """Write +inf into `row` (K,) at the labels that the node's constraints exclude."""
    if graph.nodes[node].constrained:
        for label in range(len(row)):
            if is_ruled_out(graph, node, label):
                row[label] = math.inf


@inline
def other_slot(graph: Graph, factor: int, slot: int) -> int:
    """Return the slot at the other end of a pairwise factor."""
    return int(2 * graph.factors[factor].first_slot + 1 - slot)


@inline
def slots_of(graph: Graph, factor: int) -> range:
    record = graph.factors[factor]
    return range(record.first_slot, record.first_slot + record.order)


@inline
def rows_of(graph: Graph, factor: int, messages: Floats) -> Floats:
    """Return the span of `messages` that belongs to a factor of order 1 or more."""
    record = graph.factors[factor]
    first, last = graph.slots[record.first_slot], graph.slots[record.first_slot + record.order - 1]
    return span(messages, first.at, last.at + last.count - first.at)


@inline
def row_within(graph: Graph, factor: int, rows: Floats, slot: int) -> Floats:
    """Return one slot's row in `rows`, which is laid out as `rows_of` the factor."""
    record = graph.slots[slot]
    return span(rows, record.at - graph.slots[graph.factors[factor].first_slot].at, record.count)
