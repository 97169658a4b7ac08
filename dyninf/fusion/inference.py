"""Generators that take one step of an inference method and round its messages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dyninf import tuning
from dyninf._jit import Ints32, chain, entry
from dyninf.api import Engine
from dyninf.dual.messages import Dual
from dyninf.dual.region import Region, enlist, truncate
from dyninf.dual.sweeps import mplp, sweep
from dyninf.fields import Room
from dyninf.fusion.generator import Generator, RunState, check_number
from dyninf.model.graph import Graph
from dyninf.model.potentials import work_of
from dyninf.primal.propagation import decode, propagate_at_once, propagate_in_order
from dyninf.primal.rounding import round_region


def fresh_dual(state: RunState) -> Dual:
    """Return a dual state for the run's model, with all messages 0."""
    engine = Engine(state.model)
    engine._whole.refresh()
    return engine._core.dual


def _blocks(state: RunState, graph: Graph, order: Ints32 | None = None) -> Iterator[Region]:
    """Yield all nodes as one region, or as several if one call would hold up a time limit or Ctrl-C."""
    order = np.arange(graph.node_count, dtype=np.int32) if order is None else order
    region = Region(Room.of(graph))
    while len(order) and state.seconds_left():
        _take_block(graph, region, order)
        yield region
        order = order[region.size :]


@entry
def _take_block(graph: Graph, region: Region, nodes: Ints32) -> None:
    """Make the region as many of the first `nodes` (n,) as one call can work on."""
    truncate(region, 0)
    work = 0
    for node in nodes:
        enlist(region, node)
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            work += work_of(graph, slot)
        if work > tuning.REGION_WORK:
            return


@entry
def _round(dual: Dual, region: Region, labels: Ints32) -> None:
    round_region(dual, region, labels, False)


def _rounded_steps(state: RunState, step: Callable[[Dual, Region], None]) -> Iterator[Ints32]:
    dual, labels = fresh_dual(state), state.labels.copy()
    while True:
        for region in _blocks(state, dual.graph):
            step(dual, region)
            _round(dual, region, labels)
        yield labels


@dataclass(frozen=True)
class TRWS(Generator):
    """One forward and backward pass of TRW-S (SRMP, above order 2)."""

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        return _rounded_steps(state, lambda dual, region: sweep(dual, region, 1, tuning.TRWS_SLACK, tuning.TRWS_SLACK))


@dataclass(frozen=True)
class MPLP(Generator):
    """One MPLP update of every factor."""

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        return _rounded_steps(state, mplp)


@dataclass(frozen=True)
class _BeliefPropagation(Generator):
    damping: float
    _propagate: ClassVar[Any]

    def __post_init__(self) -> None:
        check_number("damping", self.damping, below=1)

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        dual, labels = fresh_dual(state), state.labels.copy()
        outgoing = np.zeros(dual.graph.message_size)
        while True:
            for region in _blocks(state, dual.graph):
                self._propagate(dual, region, outgoing, float(self.damping))
                decode(dual, region, outgoing, labels)
            yield labels


@dataclass(frozen=True)
class LoopyBP(_BeliefPropagation):
    """One parallel step of min-sum belief propagation. A message keeps the share `damping` of its old value."""

    damping: float = 0.5
    _propagate = staticmethod(propagate_at_once)


@dataclass(frozen=True)
class SequentialBP(_BeliefPropagation):
    """One forward and backward pass of min-sum belief propagation."""

    damping: float = 0.0
    _propagate = staticmethod(propagate_in_order)


def _advance(engine: Engine, state: RunState) -> bool:
    """Solve for about one pass over the graph, and return whether the engine has more to do."""
    seconds, slots = state.seconds_left(), engine._graph.slot_count
    result = engine.solve(time_limit=seconds, callback=lambda at: at.messages >= slots)
    engine._whole.refresh()
    return result.status in ("interrupted", "time_limit")


@dataclass(frozen=True)
class Roundings(Generator):
    """The engine's messages, rounded as it solves; then its answer; then roundings in random orders."""

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        engine, labels = state.own_engine(), state.labels.copy()
        dual = engine._core.dual
        while _advance(engine, state):
            for region in _blocks(state, dual.graph):
                _round(dual, region, labels)
            yield labels
        yield engine._core.incumbent.labels[: len(labels)]
        while True:
            for region in _blocks(state, dual.graph, state.rng.permutation(len(labels)).astype(np.int32)):
                _round(dual, region, labels)
            yield labels


@dataclass(frozen=True)
class History(Generator):
    """The columns of `Engine.label_history`, now and after each step of a solve. It ends when the solve does."""

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        engine, awake = state.own_engine(), True
        while True:
            yield from np.ascontiguousarray(engine.label_history().T, np.int32)
            if not awake:
                return
            awake = _advance(engine, state)
