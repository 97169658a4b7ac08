"""Exact optimisation over a random induced forest, given the labels of all other nodes.

A node joins only if at most one of its factors already holds a node of the forest. The order of
joining thus has parents first, and that one factor leads to the root.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dyninf import tuning
from dyninf._jit import Bytes, Floats, Ints32, Struct, argmin, chain, entry, inline, kernel, lowest, span
from dyninf.dual.messages import Dual, message_at
from dyninf.dual.region import Region, ends_around, enlist, truncate
from dyninf.fields import Room
from dyninf.fusion.generator import Generator, RunState
from dyninf.fusion.inference import fresh_dual
from dyninf.model.graph import NONE, Graph, is_decided, is_ruled_out, other_slot, rule_out, slots_of, unary_of
from dyninf.model.potentials import add_slice, check_failures, has_messages, work_of
from dyninf.primal.rounding import BROKEN, add_conditioned
from dyninf.rng import Rng, below, new_rng

_CLOSES_CYCLE = -2


class _Trees(Struct):
    dual: Dual  # the message at a node's parent slot holds the least cost of its subtree
    region: Region
    labels: Ints32
    parent_slots: Ints32  # by node
    frontier: Ints32
    seen: Bytes


@dataclass(frozen=True)
class Forest(Generator):
    """The best labels for a random induced forest, all other nodes keeping theirs. Never worse, so "base" suffices."""

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        count = state.model.n_nodes
        trees = _Trees(dual=fresh_dual(state), region=Region(Room.of(state.model._graph)))
        for name in ("parent_slots", "frontier", "seen"):
            trees.reserve(name, count)
        rng = new_rng(int(state.rng.integers(2**31)))
        while True:
            trees.labels, trees.seen[:] = state.labels.copy(), 0
            _grow(trees, state.rng.permutation(count).astype(np.int32), rng)
            step = 0
            while step < 2 * trees.region.size and state.seconds_left():
                step = _optimise(trees, step)
            check_failures(trees.dual.graph)
            yield trees.labels


@entry
def _grow(trees: _Trees, roots: Ints32, rng: Rng) -> None:
    """Grow a tree from each of `roots` (nodes,) in turn, trying the nodes beside it once each, in random order."""
    graph, region, frontier = trees.dual.graph, trees.region, trees.frontier
    truncate(region, 0)
    for root in roots:
        waiting = _list(trees, root, 0)
        while waiting:
            picked = below(rng, waiting)
            waiting -= 1
            node, frontier[picked] = frontier[picked], frontier[waiting]
            if is_decided(graph, node) and not is_ruled_out(graph, node, trees.labels[node]):
                continue
            trees.parent_slots[node] = _parent_slot(graph, region, node)
            if trees.parent_slots[node] != _CLOSES_CYCLE:
                enlist(region, node)
                for own_slot in chain(graph.slots, graph.nodes[node].first_slot):
                    for slot in slots_of(graph, graph.slots[own_slot].factor):
                        waiting = _list(trees, graph.slots[slot].node, waiting)


@inline
def _list(trees: _Trees, node: int, waiting: int) -> int:
    if trees.seen[node]:
        return waiting
    trees.frontier[waiting], trees.seen[node] = node, 1
    return waiting + 1


@kernel
def _parent_slot(graph: Graph, region: Region, node: int) -> int:
    """Return the slot that leads to the forest, NONE or _CLOSES_CYCLE. A link needs a factor with min-marginals."""
    parent, has_messages = NONE, False
    for slot in chain(graph.slots, graph.nodes[node].first_link):
        has_messages |= slot == graph.nodes[node].first_slot
        if ends_around(graph, region, slot)[1]:  # the node has rank 0, so all of the forest comes after it
            if parent != NONE or not has_messages:
                return _CLOSES_CYCLE
            parent = slot
    return parent


@entry
def _optimise(trees: _Trees, step: int) -> int:
    """Make some steps from `step` on, and return the next. They go from the leaves up to the roots, and then down."""
    dual, region, labels = trees.dual, trees.region, trees.labels
    graph, work = dual.graph, 0
    while step < 2 * region.size and work < tuning.LONGEST_CALL_WORK:
        upward = step < region.size
        node = region.nodes[region.size - 1 - step if upward else step - region.size]
        parent_slot, costs = trees.parent_slots[node], span(dual.belief, 0, graph.nodes[node].count)
        step += 1
        if upward == (parent_slot != NONE):  # a root's subtree is priced on the way down, when it takes its label
            work += _price_subtree(trees, node, costs)
        elif not upward:
            costs[:] = message_at(dual, parent_slot)
            work += _add_factor(trees, parent_slot, costs)
        if upward and parent_slot != NONE:
            message_at(dual, parent_slot)[:] = costs
        elif not upward and costs[labels[node]] > lowest(costs):
            labels[node] = argmin(costs)
    return step


@kernel
def _price_subtree(trees: _Trees, node: int, costs: Floats) -> int:
    """Write into `costs` (K,) the least cost of the node's subtree at each label. Return the work done."""
    graph, work = trees.dual.graph, len(costs)
    costs[:] = unary_of(graph, node)
    rule_out(graph, node, costs)
    for slot in chain(graph.slots, graph.nodes[node].first_link):
        if slot != trees.parent_slots[node]:
            work += _add_factor(trees, slot, costs)
    return work


@kernel
def _add_factor(trees: _Trees, slot: int, costs: Floats) -> int:
    """Add to `costs` (K,) the least cost of a factor and of its later nodes' subtrees. Return the work done."""
    dual, graph = trees.dual, trees.dual.graph
    factor, later = graph.slots[slot].factor, ends_around(graph, trees.region, slot)[1]
    if not later and graph.factors[factor].order == 2 and has_messages(graph, factor):
        given = trees.labels[graph.slots[other_slot(graph, factor, slot)].node]
        add_slice(graph, factor, slot, given, dual.never * BROKEN, costs)
        return 16 + len(costs)
    add_conditioned(dual, trees.region, slot, later, False, trees.labels, costs)
    return work_of(graph, slot) if later else int(16 * len(costs) * graph.factors[factor].order)
