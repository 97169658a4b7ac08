"""The undo trail: the first time a node or factor is touched after a checkpoint, all its state is copied.

Each `_copy_*` kernel lists one kind of state, once, and copies it to the trail or back. Kernels cannot
allocate, so a checkpoint reserves room for the whole state; only the pages written take memory.
"""

import weakref
from typing import Any, NamedTuple

import numpy as np

from dyninf._jit import Bytes, Ints, Records, as_bytes, chain, copy_bytes, entry, inline, kernel, span
from dyninf.dual.scores import history_of
from dyninf.engine.state.core import Core, Dirty, Trail
from dyninf.model.arrays import ranges
from dyninf.model.graph import FACTOR, NODE, NONE, SLOT, Graph, rows_of, slots_of, unary_of
from dyninf.model.scale import counts_of, empty, limits_of
from dyninf.primal.incumbent import set_label

_NODE, _FACTOR, _FREE_ID, _CHECKPOINT = range(4)
_FIXED_BYTES = 2**16  # the sums, histograms and numbers in a checkpoint, at most
_UNTIDY_BYTES = 2**17  # a trail this short is not worth tidying


class Mark:
    """A state that an engine can be rolled back to, for as long as this object is kept."""


class _Place(NamedTuple):
    """A mark's checkpoint on the trail, whose entry has the epoch as its index. It does not keep the mark alive."""

    mark: weakref.ref[Mark]
    epoch: int


@kernel
def _copy(trail: Trail, state: Bytes) -> None:
    saved = span(trail.saved, trail.cursor, len(state))
    if trail.restoring:
        copy_bytes(state, saved)
    else:
        copy_bytes(saved, state)
    trail.cursor += len(state)


@kernel
def _copy_node(core: Core, node: int) -> None:
    graph, dual, trail = core.graph, core.dual, core.trail
    record = graph.nodes[node]
    _copy(trail, as_bytes(span(graph.nodes, node, 1)))
    _copy(trail, as_bytes(unary_of(graph, node)))
    _copy(trail, span(graph.forbidden, record.at, record.count))
    _copy(trail, as_bytes(span(dual.node_heights, node, 1)))
    _copy(trail, as_bytes(span(dual.height_residues, node, 1)))
    _copy(trail, as_bytes(history_of(dual, node)))
    _copy(trail, as_bytes(span(dual.sent, node, 1)))
    _copy(trail, as_bytes(span(core.active.efforts, node, 1)))
    _copy(trail, as_bytes(span(core.incumbent.labels, node, 1)))
    _copy(trail, as_bytes(span(trail.node_epochs, node, 1)))


@kernel
def _copy_factor(core: Core, factor: int) -> None:
    graph, trail = core.graph, core.trail
    record = graph.factors[factor]
    _copy(trail, as_bytes(span(graph.factors, factor, 1)))
    if record.order:
        _copy(trail, as_bytes(span(graph.slots, record.first_slot, record.order)))
        _copy(trail, as_bytes(rows_of(graph, factor, core.dual.messages)))
    _copy(trail, as_bytes(span(core.dual.factor_heights, factor, 1)))
    _copy(trail, as_bytes(span(core.forest.last_chosen, factor, 1)))
    _copy(trail, as_bytes(span(trail.factor_epochs, factor, 1)))


@kernel
def _copy_the_rest(core: Core) -> None:
    """All that belongs to no node or factor, but the list of changed labels: that is the results' business."""
    graph, active, near, trail = core.graph, core.active, core.near, core.trail
    for numbers in (as_bytes(core), as_bytes(graph), as_bytes(core.dual), as_bytes(active), as_bytes(core.forest)):
        _copy(trail, numbers)
    for numbers in (as_bytes(core.bandit), as_bytes(core.bandit.arms), as_bytes(near), as_bytes(near.rng)):
        _copy(trail, numbers)
    for total in (core.dual.minima, core.incumbent.energy, core.incumbent.size):
        _copy(trail, as_bytes(total))
    for histogram in (graph.typical, graph.sizes):
        if trail.restoring:
            empty(histogram)
        _copy(trail, as_bytes(limits_of(histogram)))
        _copy(trail, as_bytes(counts_of(histogram)))
    for dirty in (core.dirty_nodes, core.dirty_factors):
        _copy(trail, as_bytes(dirty))
        _copy(trail, as_bytes(span(dirty.ids, 0, dirty.count)))
    _copy(trail, as_bytes(span(near.seeds, 0, near.seed_count if core.bandit.allowance > 0 else 0)))
    awake = span(active.queue, active.head, active.tail - active.head)
    _copy(trail, as_bytes(awake))
    for node in awake:  # tidying the queue renumbers their tickets
        _copy(trail, as_bytes(span(active.efforts, node, 1)))


@inline
def _open_entry(trail: Trail, kind: int, index: int) -> None:
    record = trail.entries[trail.entry_count]
    record.kind, record.index, record.at = kind, index, trail.cursor
    trail.entry_count += 1


@inline
def remember_node(core: Core, node: int) -> None:
    """Call before writing anything that belongs to the node."""
    trail = core.trail
    if trail.epoch and trail.node_epochs[node] < trail.epoch:
        _open_entry(trail, _NODE, node)
        _copy_node(core, node)
        trail.node_epochs[node] = trail.epoch


@inline
def remember_factor(core: Core, factor: int) -> None:
    """Call before writing anything that belongs to the factor, its messages included."""
    trail = core.trail
    if trail.epoch and factor < core.graph.factor_count and trail.factor_epochs[factor] < trail.epoch:
        _open_entry(trail, _FACTOR, factor)
        _copy_factor(core, factor)
        trail.factor_epochs[factor] = trail.epoch


@kernel
def remember_star(core: Core, node: int) -> None:
    remember_node(core, node)
    for slot in chain(core.graph.slots, core.graph.nodes[node].first_link):
        remember_factor(core, core.graph.slots[slot].factor)


def remember_links(core: Core, nodes: Ints, factors: Ints) -> None:
    """Call before adding factors on `nodes`, or removing `factors`."""
    if core.trail.epoch:
        fit_trail(core, len(factors))
        _remember_links(core, nodes, factors)


@entry
def _remember_links(core: Core, nodes: Ints, factors: Ints) -> None:
    graph, trail = core.graph, core.trail
    for node in nodes:
        remember_star(core, node)
    for factor in factors:
        for slot in slots_of(graph, factor):
            remember_star(core, graph.slots[slot].node)
    for index in range(graph.free_count, min(graph.free_count + len(factors), len(graph.free_ids))):
        _open_entry(trail, _FREE_ID, index)
        _copy(trail, as_bytes(span(graph.free_ids, index, 1)))


@entry
def _room_needed(core: Core) -> tuple[int, int, bool]:
    """Bytes and entries, were everything touched after one more checkpoint; and whether they are there."""
    graph, trail = core.graph, core.trail
    size = trail.cursor + _FIXED_BYTES + graph.node_count * (168 + 4 * core.dual.history_size) + 9 * graph.unary_size
    size += 64 * graph.factor_count + 24 * graph.slot_count + 8 * graph.message_size
    entries = trail.entry_count + graph.node_count + graph.factor_count + 1
    has_epochs = graph.node_count <= len(trail.node_epochs) and graph.factor_count <= len(trail.factor_epochs)
    return size, entries, has_epochs and size <= len(trail.saved) and entries <= len(trail.entries)


def fit_trail(core: Core, free_ids: int = 0, nodes: int = 0, factors: int = 0, size: int = 0) -> None:
    """Make room for the graph as it will be with this much more in it; `size` counts labels, slots and messages."""
    trail = core.trail
    needed, entries, enough = _room_needed(core)
    if not enough or free_ids or nodes or factors:
        extra = 4 * free_ids + nodes * (168 + 4 * core.dual.history_size) + 64 * factors + 24 * size
        trail.reserve("saved", needed + extra, trail.cursor)
        trail.reserve("entries", entries + free_ids + nodes + factors, trail.entry_count)
        trail.reserve("node_epochs", core.graph.node_count + nodes)
        trail.reserve("factor_epochs", core.graph.factor_count + factors)


@entry
def _begin(core: Core) -> int:
    trail = core.trail
    trail.epoch = trail.last_epoch = trail.last_epoch + 1
    _open_entry(trail, _CHECKPOINT, trail.epoch)
    _copy_the_rest(core)
    return trail.epoch


@inline
def _flag(dirty: Dirty, value: int) -> None:
    for index in span(dirty.ids, 0, dirty.count):
        dirty.flags[index] = value


@entry
def _undo(core: Core, epoch: int) -> bool:
    """Returns whether any compiled function has failed, before or since."""
    graph, trail, incumbent = core.graph, core.trail, core.incumbent
    nodes, factors, messages, failed = graph.node_count, graph.factor_count, graph.message_size, graph.failed_count
    _flag(core.dirty_nodes, 0)
    _flag(core.dirty_factors, 0)
    trail.restoring = 1
    for index in range(trail.entry_count - 1, -1, -1):
        record = trail.entries[index]
        trail.cursor = record.at
        if record.kind == _NODE:
            label = incumbent.labels[record.index]
            _copy_node(core, record.index)
            if label != incumbent.labels[record.index]:
                set_label(incumbent, record.index, incumbent.labels[record.index])
        elif record.kind == _FACTOR:
            _copy_factor(core, record.index)
        elif record.kind == _FREE_ID:
            _copy(trail, as_bytes(span(graph.free_ids, record.index, 1)))
        else:
            _copy_the_rest(core)
            if record.index == epoch:
                trail.entry_count = index + 1
                break
    trail.restoring, trail.epoch = 0, epoch
    _flag(core.dirty_nodes, 1)
    _flag(core.dirty_factors, 1)
    _clear_additions(core, nodes, factors, messages)
    return failed + graph.failed_count > 0


@inline
def _clear_additions(core: Core, nodes: int, factors: int, messages: int) -> None:
    """Storage beyond the graph must be as new."""
    graph, incumbent = core.graph, core.incumbent
    span(core.dual.messages, graph.message_size, messages - graph.message_size)[:] = 0
    for factor in range(graph.factor_count, factors):
        core.dual.factor_heights[factor] = 0.0
        core.forest.last_chosen[factor] = graph.factors[factor].failed = 0
    if graph.node_count < nodes:
        kept = 0
        for node in span(incumbent.changed, 0, incumbent.changed_count):
            incumbent.changed[kept], incumbent.is_changed[node] = node, node < graph.node_count
            kept += int(node < graph.node_count)
        incumbent.changed_count = kept


def is_recording(core: Core) -> bool:
    """Return whether any mark is kept, after forgetting what only dropped marks could return to."""
    trail, places = core.trail, core.trail.places
    while places and places[-1].mark() is None:
        places.pop()
    if not places:
        trail.epoch = trail.entry_count = trail.cursor = trail.tidy_size = 0
        return False
    trail.epoch = places[-1].epoch
    if trail.cursor > 2 * trail.tidy_size + _UNTIDY_BYTES:
        _tidy(trail)
    return True


def _tidy(trail: Trail) -> None:
    """From each kept mark to the next, keep only the first copy of each thing: a rollback ends on that one."""
    trail.places[:] = [place for place in trail.places if place.mark() is not None]
    kinds, indices = (trail.entries[name][: trail.entry_count] for name in ("kind", "index"))
    is_checkpoint = kinds == _CHECKPOINT
    marks_before = np.cumsum(is_checkpoint & np.isin(indices, [place.epoch for place in trail.places]))
    things = (marks_before * 4 + kinds) * 2**31 + np.where(is_checkpoint, 0, indices)
    firsts = np.sort(np.unique(things, return_index=True)[1])
    _keep_entries(trail, firsts[marks_before[firsts] > 0])


@entry
def _keep_entries(trail: Trail, kept: Ints) -> None:
    cursor = 0
    for index in range(len(kept)):
        old, new = trail.entries[kept[index]], trail.entries[index]
        start = old.at
        stop = trail.entries[kept[index] + 1].at if kept[index] + 1 < trail.entry_count else trail.cursor
        new.kind, new.index, new.at = old.kind, old.index, cursor
        distance, cursor = start - cursor, cursor + stop - start
        while distance and start < stop:  # in pieces that do not overlap
            size = min(distance, stop - start)
            copy_bytes(span(trail.saved, start - distance, size), span(trail.saved, start, size))
            start += size
    trail.entry_count, trail.cursor, trail.tidy_size = len(kept), cursor, cursor


class Saved(NamedTuple):
    """Records of one type on the trail."""

    at_every_byte: Records  # the trail, read as such a record from each offset
    offsets: Ints

    def read(self) -> Records:
        return self.at_every_byte[self.offsets]

    def write(self, records: Records) -> None:
        self.at_every_byte[self.offsets] = records


def saved_records(core: Core) -> dict[str, Saved]:
    """Return all that refers to places in the graph's storage, so that `reclaim` can move what it refers to."""
    trail = core.trail
    if is_recording(core):
        _tidy(trail)
    entries = trail.entries[: trail.entry_count]
    nodes, factors, checkpoints = (entries["at"][entries["kind"] == kind] for kind in (_NODE, _FACTOR, _CHECKPOINT))

    def saved(dtype: np.dtype[Any], offsets: Ints) -> Saved:
        return Saved(np.ndarray(max(len(trail.saved) + 1 - dtype.itemsize, 0), dtype, trail.saved, 0, (1,)), offsets)

    orders = saved(FACTOR, factors).read()["order"]
    slots = np.repeat(factors + FACTOR.itemsize, orders) + SLOT.itemsize * ranges(np.zeros_like(orders), orders)
    return {
        "nodes": saved(NODE, nodes),
        "factors": saved(FACTOR, factors),
        "slots": saved(SLOT, slots),
        "cores": saved(Core.numbers, checkpoints),
        "graphs": saved(Graph.numbers, checkpoints + Core.numbers.itemsize),
    }


def checkpoint(core: Core) -> Mark:
    is_recording(core)
    fit_trail(core)
    mark = Mark()
    core.trail.places.append(_Place(weakref.ref(mark), _begin(core)))
    return mark


def depth_of(core: Core, mark: Mark) -> int:
    """Its place among the marks, oldest first. Raises if it has none."""
    places = core.trail.places
    for depth in range(len(places) - 1, -1, -1):
        if places[depth].mark() is mark:
            return depth
    raise ValueError("this mark is another engine's, or a rollback to an older one has ended it")


def rollback(core: Core, depth: int) -> None:
    """To the mark at `depth`. It stays valid; newer ones do not."""
    places, graph = core.trail.places, core.graph
    del places[depth + 1 :]
    if _undo(core, places[-1].epoch):  # a failure is marked where it happens, on or off the trail
        graph.failed_count, graph.first_failed = int(graph.factors["failed"][: graph.factor_count].sum()), NONE


@entry
def remember_everything(core: Core) -> None:
    for node in range(core.graph.node_count):
        remember_node(core, node)
    for factor in range(core.graph.factor_count):
        remember_factor(core, factor)
