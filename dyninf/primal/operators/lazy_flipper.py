"""The lazy flipper (Andres et al.): change connected sets of a few variables until none gains.

It is lazy in that a set is tried again only after a change in it or beside it. Such variables wait in
a queue, and a set is tried when the last of them leaves. The search is depth first, and keeps its
stack here, so that it can stop anywhere.
"""

from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Ints, Ints32, Records, Struct, chain, clock, entry, inline, kernel, span
from dyninf.flow.fifo import Fifo, put, take
from dyninf.subproblem.problem import Subproblem, chosen_entry, ends_of

_REAL_GAIN = 2.0**-44  # A gain below this share of the summed absolute differences may be rounding.
_IDLE, _QUEUED, _IN_REACH = range(3)

# Each level of the stack is one member of the set being tried.
_LEVEL = np.dtype(
    [
        ("change", np.float64),  # How the members before it change the cost.
        ("size", np.float64),  # The summed absolute differences in that change.
        ("position", np.int32),  # Where the member is in `reach`.
        ("stop", np.int32),  # Where the variables that could be this member end.
        ("shift", np.int32),  # It tries the choice this many after its own, cyclically.
    ],
    align=True,
)


class Flipper(Struct):
    queue: Fifo
    states: Bytes
    reach: Ints32  # The set's first member, and then its members' neighbours.
    levels: Annotated[Records, _LEVEL]
    height: int  # The number of levels in use.
    entries: Ints  # Each term's place in the tables, with all members but the last changed.
    work: int


def flip(flipper: Flipper, move: Subproblem, depth: int, deadline: float) -> None:
    """Improve the move's choices, by small sets first. The helper of a wide Potts factor counts as a member."""
    flipper.queue.reserve("items", move.size + 1, 0)
    for name, size in (("states", move.size), ("reach", move.size), ("entries", move.term_count)):
        flipper.reserve(name, size, 0)
    for most in range(1, min(depth, move.size) + 1):
        flipper.reserve("levels", most, 0)
        _queue_all(flipper, move)
        finished = False
        while not finished:
            if clock() >= deadline:
                return
            finished = _search(flipper, move, most, tuning.LONGEST_CALL_WORK)


@entry
def _queue_all(flipper: Flipper, move: Subproblem) -> None:
    flipper.queue.front = flipper.queue.back = flipper.height = 0
    for variable in range(move.size):
        flipper.states[variable] = _QUEUED
        put(flipper.queue, variable)
    for term in range(move.term_count):
        flipper.entries[term] = chosen_entry(move, term)


@entry
def _search(flipper: Flipper, move: Subproblem, depth: int, most_work: int) -> bool:
    """Try sets of up to `depth` variables until the work runs out, and return whether none gains any more."""
    levels, stop = flipper.levels, flipper.work + most_work
    while flipper.work < stop:
        if not flipper.height:
            if flipper.queue.front == flipper.queue.back:
                return True
            flipper.reach[0] = take(flipper.queue)
            flipper.states[flipper.reach[0]] = _IN_REACH
            _push_level(flipper, 0, 1, 0.0, 0.0)
        level = levels[flipper.height - 1]
        if level.position == level.stop:
            _pop_level(flipper, move)
            continue
        variable = flipper.reach[level.position]
        level.shift += 1
        if level.shift == move.variables[variable].count:
            level.position, level.shift = level.position + 1, 0
            continue
        record, step = move.variables[variable], _step(move, variable, level.shift)
        change = move.costs[record.at + record.choice + step] - move.costs[record.at + record.choice]
        change, size = level.change + change, level.size + abs(change)
        for end in chain(move.ends, record.first_end):
            at = flipper.entries[move.ends[end].term]
            difference = move.tables[at + step * move.ends[end].stride] - move.tables[at]
            change, size = change + difference, size + abs(difference)
            flipper.work += 6
        flipper.work += 20
        if change < -_REAL_GAIN * size:
            _shift_entries(flipper, move, variable, step)
            _accept(flipper, move)
        elif flipper.height < depth:
            _shift_entries(flipper, move, variable, step)
            _push_level(flipper, level.position + 1, _reach_from(flipper, move, variable, level.stop), change, size)
    return False


@inline
def _step(move: Subproblem, variable: int, shift: int) -> int:
    record = move.variables[variable]
    return int(shift if record.choice + shift < record.count else shift - record.count)


@inline
def _shift_entries(flipper: Flipper, move: Subproblem, variable: int, step: int) -> None:
    for end in chain(move.ends, move.variables[variable].first_end):
        flipper.entries[move.ends[end].term] += step * move.ends[end].stride


@inline
def _push_level(flipper: Flipper, position: int, stop: int, change: float, size: float) -> None:
    level = flipper.levels[flipper.height]
    level.position, level.stop, level.shift, level.change, level.size = position, stop, 0, change, size
    flipper.height += 1


@inline
def _pop_level(flipper: Flipper, move: Subproblem) -> None:
    flipper.height -= 1
    kept = 0
    if flipper.height:
        level = flipper.levels[flipper.height - 1]
        variable, kept = flipper.reach[level.position], level.stop
        _shift_entries(flipper, move, variable, -_step(move, variable, level.shift))
    for position in range(kept, flipper.levels[flipper.height].stop):
        flipper.states[flipper.reach[position]] = _IDLE


@inline
def _reach_from(flipper: Flipper, move: Subproblem, variable: int, stop: int) -> int:
    for own in chain(move.ends, move.variables[variable].first_end):
        for end in ends_of(move, move.ends[own].term):
            flipper.work += 6
            if flipper.states[end.variable] == _IDLE:
                flipper.states[end.variable], flipper.reach[stop] = _IN_REACH, end.variable
                stop += 1
    return stop


@inline
def _queue(flipper: Flipper, variable: int) -> None:
    flipper.work += 6
    if flipper.states[variable] != _QUEUED:
        flipper.states[variable] = _QUEUED
        put(flipper.queue, variable)


@kernel
def _accept(flipper: Flipper, move: Subproblem) -> None:
    for variable in span(flipper.reach, 0, flipper.levels[flipper.height - 1].stop):
        flipper.states[variable] = _IDLE
    for level in span(flipper.levels, 0, flipper.height):
        variable = flipper.reach[level.position]
        move.variables[variable].choice += _step(move, variable, level.shift)
        _queue(flipper, variable)
        for own in chain(move.ends, move.variables[variable].first_end):
            for end in ends_of(move, move.ends[own].term):
                _queue(flipper, end.variable)
    flipper.height = 0
