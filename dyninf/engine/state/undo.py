"""The undo trail: the first time a node or factor is touched after a checkpoint, all its state is copied.

What that state is follows from the declarations of `Core`. Kernels cannot allocate, so a checkpoint reserves
room for all of it; only the pages written take memory.
"""

import weakref
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from dyninf._jit import Bytes, Ints, Records, as_bytes, chain, copy_bytes, entry, inline, kernel, span
from dyninf.engine.active_set import EFFORT
from dyninf.engine.state.core import Core, Trail, set_flags
from dyninf.fields import Per, Room, declared
from dyninf.model.arrays import ranges
from dyninf.model.graph import NONE, Graph, slots_of
from dyninf.primal.incumbent import set_label

_NODE, _LABEL, _FACTOR, _SLOT, _MESSAGE, _MODEL = map(int, Per)  # an entry is of a node, a factor or the model
_RECORDS = "core.graph.nodes", "core.graph.factors", "core.graph.slots"
_EFFORT_BYTES = EFFORT.itemsize
_UNTIDY_BYTES = 2**17  # a trail this short is not worth tidying


class Mark:
    """A state that an engine can be rolled back to, for as long as this object is kept."""


class _Place(NamedTuple):
    """A mark's checkpoint on the trail, whose entry has the epoch as its index. It does not keep the mark alive."""

    mark: weakref.ref[Mark]
    epoch: int


class _Undone(NamedTuple):
    """An array, or the numbers of a struct, that a rollback restores."""

    source: str  # an expression in `core`
    per: Per
    item_size: int = 1
    width: str | None = None  # the path of the number of items for each owner


def _list_undone() -> list[_Undone]:
    """List what a rollback restores. Numbers and the graph come first, as they say where the other entries are."""
    fields = [(path, field) for path, field in declared(Core) if field.is_undone]
    structs = dict.fromkeys(path for path, field in fields if field.is_number)
    listed = [_Undone(f"core.{path}"[:-1], Per.MODEL) for path in structs]
    for path, field in fields:
        if field.is_array:
            source = f"core.{path}{field.name}"
            if field.used:
                start, stop = (f"core.{path}{name}" if name else 0 for name in field.used)
                source = f"span({source}, {start}, {stop} - {start})"
            item_size = field.dtype.itemsize
            listed.append(_Undone(source, field.per, item_size, field.width and path + field.width))
    listed += [_Undone("core.trail.node_epochs", Per.NODE, 8), _Undone("core.trail.factor_epochs", Per.FACTOR, 8)]
    return sorted(listed, key=lambda undone: (undone.per, undone.source not in _RECORDS))


_UNDONE = _list_undone()


def _for_each(action: Callable[..., None], *owners: Per) -> Callable[[Core, int], None]:
    """Write the kernel that calls ``action(core, its bytes, owner, bytes for each, index)`` on all that they own."""
    name = f"{action.__name__}_{owners[0].name}"
    lines = [f"def {name}(core, index):"]
    for source, per, item_size, width in _UNDONE:
        if per in owners:
            size = f"{item_size} * core.{width}" if width else item_size
            lines.append(f"    action(core, as_bytes({source}), {int(per)}, {size}, index)")
    scope: dict[str, Any] = {"__name__": __name__, "action": action, "as_bytes": as_bytes, "span": span}
    exec("\n".join(lines), scope)
    return kernel(scope[name])  # type: ignore[no-any-return]


@inline
def _entries_of(graph: Graph, per: int, index: int) -> tuple[int, int]:
    """Return where the entries of a node or factor start, in an array with one `per` something, and their count."""
    if per == _LABEL:
        return int(graph.nodes[index].at), int(graph.nodes[index].count)
    if per == _NODE or per == _FACTOR:
        return index, 1
    first, order = int(graph.factors[index].first_slot), int(graph.factors[index].order)
    if per == _SLOT or not order:
        return first * (order > 0), order
    start, last = int(graph.slots[first].at), graph.slots[first + order - 1]
    return start, int(last.at + last.count - start)


@inline
def _count_of(graph: Graph, per: int) -> int:
    return (graph.node_count, graph.unary_size, graph.factor_count, graph.slot_count, graph.message_size)[per]


@kernel
def _exchange(trail: Trail, state: Bytes) -> None:
    """Copy `state` (bytes,) to the trail or, during a rollback, overwrite it from there."""
    saved = span(trail.saved, trail.cursor, len(state))
    if trail.restoring:
        copy_bytes(state, saved)
    else:
        copy_bytes(saved, state)
    trail.cursor += len(state)


@inline
def _copy(core: Core, array: Bytes, per: int, size: int, index: int) -> None:
    if per == _MODEL:
        _exchange(core.trail, array)
    else:
        start, count = _entries_of(core.graph, per, index)
        _exchange(core.trail, span(array, start * size, count * size))


@inline
def _measure(core: Core, array: Bytes, per: int, size: int, index: int) -> None:
    core.trail.needed += len(array) if per == _MODEL else size * core.trail.counts[per]


@kernel
def _clear(core: Core, array: Bytes, per: int, size: int, index: int) -> None:
    """Zero the entries from the graph's count up to the trail's: storage beyond the graph must be as new."""
    for at in range(_count_of(core.graph, per) * size, core.trail.counts[per] * size):
        array[at] = 0


_copy_node = _for_each(_copy, Per.NODE, Per.LABEL)
_copy_factor = _for_each(_copy, Per.FACTOR, Per.SLOT, Per.MESSAGE)
_copy_model = _for_each(_copy, Per.MODEL)
_measure_all = _for_each(_measure, *Per)
_clear_additions = _for_each(_clear, *list(Per)[:_MODEL])


@kernel
def _copy_checkpoint(core: Core) -> None:
    _copy_model(core, 0)
    active = core.active
    for node in span(active.queue, active.head, active.tail - active.head):  # tidying the queue changes their tickets
        _exchange(core.trail, as_bytes(span(active.efforts, node, 1)))


@inline
def _open_entry(trail: Trail, kind: int, index: int) -> None:
    record = trail.entries[trail.entry_count]
    record.kind, record.index, record.at = kind, index, trail.cursor
    trail.entry_count += 1


@inline
def remember_node(core: Core, node: int) -> None:
    """Call this before writing anything that belongs to the node."""
    trail = core.trail
    if trail.epoch and trail.node_epochs[node] < trail.epoch:
        _open_entry(trail, _NODE, node)
        _copy_node(core, node)
        trail.node_epochs[node] = trail.epoch


@inline
def remember_factor(core: Core, factor: int) -> None:
    """Call this before writing anything that belongs to the factor, its messages included."""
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


@entry
def remember_everything(core: Core) -> None:
    for node in range(core.graph.node_count):
        remember_node(core, node)
    for factor in range(core.graph.factor_count):
        remember_factor(core, factor)


@entry
def remember_links(core: Core, nodes: Ints, factors: Ints) -> None:
    """Call this before adding factors on `nodes` (n,), or removing `factors` (m,)."""
    graph = core.graph
    for node in nodes:
        remember_star(core, node)
    for index in range(len(factors)):
        remember_factor(core, graph.free_count + index)  # which owns that place in the list of free ids
        for slot in slots_of(graph, factors[index]):
            remember_star(core, graph.slots[slot].node)


@inline
def _note_counts(core: Core) -> None:
    for per in range(_MODEL):
        core.trail.counts[per] = _count_of(core.graph, per)


@entry
def _has_room(core: Core, is_counted: bool) -> bool:
    """Set `needed` to the bytes on the trail, were all touched after one more checkpoint. Return whether they fit."""
    trail, active = core.trail, core.active
    if not is_counted:
        _note_counts(core)
    trail.needed = trail.cursor + (active.tail - active.head) * _EFFORT_BYTES
    _measure_all(core, 0)
    nodes, factors = trail.counts[_NODE], trail.counts[_FACTOR]
    has_epochs = nodes <= len(trail.node_epochs) and factors <= len(trail.factor_epochs)
    return has_epochs and trail.needed <= len(trail.saved) and trail.entry_count + nodes + factors < len(trail.entries)


def fit_trail(core: Core, room: Room | None = None) -> None:
    """Make room for the graph as it is, or as it will be."""
    trail = core.trail
    if room is not None:
        trail.counts[:] = room[:_MODEL]
    if not _has_room(core, room is not None):
        nodes, factors = int(trail.counts[_NODE]), int(trail.counts[_FACTOR])
        trail.reserve("saved", trail.needed, trail.cursor)
        trail.reserve("entries", trail.entry_count + nodes + factors + 1, trail.entry_count)
        trail.reserve("node_epochs", nodes)
        trail.reserve("factor_epochs", factors)


@entry
def _begin(core: Core) -> int:
    trail = core.trail
    trail.epoch = trail.last_epoch = trail.last_epoch + 1
    _open_entry(trail, _MODEL, trail.epoch)
    _copy_checkpoint(core)
    return trail.epoch


@entry
def _undo(core: Core, epoch: int) -> bool:
    """Restore the checkpoint of `epoch`. Return whether any compiled function has failed, before it or since."""
    graph, trail, incumbent, failed = core.graph, core.trail, core.incumbent, core.graph.failed_count
    _note_counts(core)
    set_flags(core.dirty_nodes, 0)
    set_flags(core.dirty_factors, 0)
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
        else:
            _copy_checkpoint(core)
            if record.index == epoch:
                trail.entry_count = index + 1
                break
    trail.restoring, trail.epoch = 0, epoch
    set_flags(core.dirty_nodes, 1)
    set_flags(core.dirty_factors, 1)
    _clear_additions(core, 0)
    if graph.node_count < trail.counts[_NODE]:
        changes, kept = incumbent.changes, 0
        for node in span(changes.nodes, 0, changes.count):
            changes.nodes[kept], changes.flags[node] = node, node < graph.node_count
            kept += int(node < graph.node_count)
        changes.count = kept
    return failed + graph.failed_count > 0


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
    is_checkpoint = kinds == _MODEL
    marks_before = np.cumsum(is_checkpoint & np.isin(indices, [place.epoch for place in trail.places]))
    things = (marks_before * len(Per) + kinds) * 2**31 + np.where(is_checkpoint, 0, indices)
    firsts = np.sort(np.unique(things, return_index=True)[1])
    _keep_entries(trail, firsts[marks_before[firsts] > 0])


@entry
def _keep_entries(trail: Trail, kept: Ints) -> None:
    """Drop all entries but `kept` (n,), which ascends, and close the holes."""
    cursor = 0
    for index in range(len(kept)):
        old, new = trail.entries[kept[index]], trail.entries[index]
        start = old.at
        stop = trail.entries[kept[index] + 1].at if kept[index] + 1 < trail.entry_count else trail.cursor
        new.kind, new.index, new.at = old.kind, old.index, cursor
        distance, cursor = start - cursor, cursor + stop - start
        while distance and start < stop:  # in copies so short that source and target do not overlap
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
    trail, graph = core.trail, core.graph
    if is_recording(core):
        _tidy(trail)
    entries = trail.entries[: trail.entry_count]
    nodes, factors, checkpoints = (entries["at"][entries["kind"] == kind] for kind in (_NODE, _FACTOR, _MODEL))

    def saved(dtype: np.dtype[Any], offsets: Ints) -> Saved:
        return Saved(np.ndarray(max(len(trail.saved) + 1 - dtype.itemsize, 0), dtype, trail.saved, 0, (1,)), offsets)

    orders = saved(graph.factors.dtype, factors).read()["order"]
    own = [undone for undone in _UNDONE if undone.per is Per.FACTOR]
    slots = factors + sum(size * (attrgetter(width)(core) if width else 1) for *_, size, width in own)
    slots = np.repeat(slots, orders) + graph.slots.itemsize * ranges(np.zeros_like(orders), orders)
    return {
        "nodes": saved(graph.nodes.dtype, nodes),
        "factors": saved(graph.factors.dtype, factors),
        "slots": saved(graph.slots.dtype, slots),
        "graphs": saved(Graph.numbers, checkpoints),
    }


def checkpoint(core: Core) -> Mark:
    is_recording(core)
    fit_trail(core)
    mark = Mark()
    core.trail.places.append(_Place(weakref.ref(mark), _begin(core)))
    return mark


def depth_of(core: Core, mark: Mark) -> int:
    """Return the mark's place among the marks, oldest first. Raise ValueError if it has none."""
    places = core.trail.places
    for depth in range(len(places) - 1, -1, -1):
        if places[depth].mark() is mark:
            return depth
    raise ValueError("this mark is another engine's, or a rollback to an older one has ended it")


def rollback(core: Core, depth: int) -> None:
    """Go back to the mark at `depth`. It stays valid, but newer ones do not."""
    places, graph = core.trail.places, core.graph
    del places[depth + 1 :]
    if _undo(core, places[-1].epoch):  # a failure is marked where it happens, on or off the trail
        graph.failed_count, graph.first_failed = int(graph.factors["failed"][: graph.factor_count].sum()), NONE
