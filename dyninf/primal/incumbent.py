"""The best labelling found, with its exact energy."""

import math

from dyninf._jit import Bytes, Ints, Ints32, chain, entry, inline, kernel, span
from dyninf.fields import Per, State, derived, lasting, reference, scratch, unrecorded
from dyninf.model.graph import Graph, last_labels, node_cost, slots_of
from dyninf.model.potentials import factor_cost
from dyninf.model.sums import add_term, compensated, new_sum
from dyninf.subproblem.restriction import Restriction

# Both are shares of the summed absolute differences between two labellings' costs.
_TIE = 2.0**-50  # A smaller gain may come from the rounding of the user's costs.
_SUM_ERROR = 2.0**-90  # A smaller gain may come from the rounding of our own sums.
_Totals = tuple[int, tuple[float, float], float]


class Changes(State):
    """The nodes relabelled since the last result. A rollback is one more change, so this is not undone."""

    nodes: Ints32 = unrecorded(size=lambda room: room.node_count, used=(None, "count"))
    count: int = unrecorded()
    flags: Bytes = unrecorded(Per.NODE)


class Incumbent(State):
    graph: Graph = reference()
    labels: Ints32 = lasting(Per.NODE, (0, last_labels))
    proposal: Ints32 = derived(Per.NODE)  # equal to `labels`, but for the nodes of a move in progress
    energy: Ints = derived(initial=new_sum, summed=True)  # running sum of the labelling's terms
    size: Ints = derived(initial=new_sum, summed=True)  # and of their sizes
    real_gain: float = derived(initial=math.inf)  # a gain this large is no tie, however huge the costs in it
    changes: Changes

    component: Ints32 = scratch(Per.NODE, zeroed=False)
    in_component: Bytes = scratch(Per.NODE)


@kernel
def count_term(incumbent: Incumbent, cost: float, sign: int) -> None:
    add_term(incumbent.energy, cost, sign)
    if cost < math.inf:
        add_term(incumbent.size, abs(cost), sign)


@inline
def _replace_term(incumbent: Incumbent, old: float, new: float) -> None:
    if old != new:
        count_term(incumbent, old, -1)
        count_term(incumbent, new, 1)


@inline
def set_label(incumbent: Incumbent, node: int, label: int) -> None:
    """Relabel a node and note the change. The caller must update the sums."""
    incumbent.labels[node] = incumbent.proposal[node] = label
    changes = incumbent.changes
    if not changes.flags[node]:
        changes.flags[node], changes.nodes[changes.count] = 1, node
        changes.count += 1


@entry
def adopt(incumbent: Incumbent, move: Restriction) -> float:
    """Take each connected group of the move's choices that improves the labelling, and return the finite gain."""
    for variable in span(move.problem.variables, 0, move.node_count):
        incumbent.proposal[variable.node] = move.problem.labels[variable.at + variable.choice]
    return adopt_proposal(incumbent, span(move.nodes, 0, move.node_count))


@kernel
def adopt_proposal(incumbent: Incumbent, nodes: Ints32) -> float:
    """Take the proposal on each connected group of changes that it improves, and return the finite gain.

    `nodes` (n,) must hold all nodes that differ. Groups share no factor, so the result is no worse than either
    labelling. Breaking fewer constraints counts for more than any cost.
    """
    gain = 0.0
    for start in nodes:
        if incumbent.proposal[start] == incumbent.labels[start]:
            continue
        group = _group_from(incumbent, start)
        violations, change, size = _compare(incumbent, group, False)
        adopting = violations < 0 or (
            violations == 0 and -change > min(_TIE * size, incumbent.real_gain) + _SUM_ERROR * size
        )
        if adopting:
            _compare(incumbent, group, True)
            gain += max(-change, 0.0)
        for node in group:
            incumbent.in_component[node] = 0
            if adopting:
                set_label(incumbent, node, incumbent.proposal[node])
            else:
                incumbent.proposal[node] = incumbent.labels[node]
    return gain


@inline
def _group_from(incumbent: Incumbent, start: int) -> Ints32:
    graph, group = incumbent.graph, incumbent.component
    group[0], incumbent.in_component[start] = start, 1
    head, count = 0, 1
    while head < count:
        for own_slot in chain(graph.slots, graph.nodes[group[head]].first_link):
            for slot in slots_of(graph, graph.slots[own_slot].factor):
                node = graph.slots[slot].node
                if incumbent.proposal[node] != incumbent.labels[node] and not incumbent.in_component[node]:
                    group[count], incumbent.in_component[node] = node, 1
                    count += 1
        head += 1
    return span(group, 0, count)


@kernel
def _compare(incumbent: Incumbent, group: Ints32, recounting: bool) -> tuple[int, float, float]:
    """Return the proposal's change on `group` (n,) in infinite terms, in finite cost, and in absolute value."""
    graph, labels, proposal = incumbent.graph, incumbent.labels, incumbent.proposal
    totals = 0, (0.0, 0.0), 0.0
    for node in group:
        old, new = node_cost(graph, node, labels[node]), node_cost(graph, node, proposal[node])
        totals = _tally_change(incumbent, totals, old, new, recounting)
        for slot in chain(graph.slots, graph.nodes[node].first_link):
            factor = graph.slots[slot].factor
            first = graph.factors[factor].first_slot
            while not incumbent.in_component[graph.slots[first].node]:
                first += 1
            if first == slot:  # Count each factor only once.
                old, new = factor_cost(graph, factor, labels), factor_cost(graph, factor, proposal)
                totals = _tally_change(incumbent, totals, old, new, recounting)
    return totals[0], totals[1][0] + totals[1][1], totals[2]


@inline
def _tally_change(incumbent: Incumbent, totals: _Totals, old: float, new: float, recounting: bool) -> _Totals:
    if recounting:
        _replace_term(incumbent, old, new)
    violations = int(new == math.inf) - int(old == math.inf)
    if old == new:
        return totals
    added, removed = new if new < math.inf else 0.0, old if old < math.inf else 0.0
    change = compensated(compensated(totals[1], added), -removed)
    return totals[0] + violations, change, totals[2] + abs(added - removed)
