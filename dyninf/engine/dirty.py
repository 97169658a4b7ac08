"""Edits mark nodes and factors dirty. Only those are scored again, and only a gap wakes them."""

from dyninf import tuning
from dyninf._jit import Ints, Ints32, chain, entry, highest, inline, kernel, span
from dyninf.dual.scores import factor_gap, history_of, node_gap, rescore_factor, rescore_node
from dyninf.engine.active_set import dismiss_all, requeue
from dyninf.engine.effort import start_afresh
from dyninf.engine.state.core import Core, Dirty, forget_proof, inflated_above, measure_costs, read_sums, set_flags
from dyninf.engine.state.undo import remember_factor, remember_node
from dyninf.model.graph import node_cost, rows_of, slots_of
from dyninf.model.potentials import factor_cost
from dyninf.model.storage import remeasure
from dyninf.primal.incumbent import adopt_proposal, count_term, set_label


@inline
def _add(dirty: Dirty, index: int) -> bool:
    if dirty.flags[index]:
        return False
    dirty.flags[index], dirty.ids[dirty.count] = 1, index
    dirty.count += 1
    return True


@kernel
def _mark_node(core: Core, node: int) -> None:
    remember_node(core, node)
    if _add(core.dirty_nodes, node) and node < core.known_nodes:
        count_term(core.incumbent, node_cost(core.graph, node, core.incumbent.labels[node]), -1)


@kernel
def _mark_factor(core: Core, factor: int) -> None:
    remember_factor(core, factor)
    if _add(core.dirty_factors, factor) and factor < core.graph.factor_count:
        count_term(core.incumbent, factor_cost(core.graph, factor, core.incumbent.labels), -1)


@entry
def mark_nodes(core: Core, nodes: Ints) -> None:
    """Mark `nodes` (n,) dirty. Call this before changing their costs or constraints."""
    for node in nodes:
        _mark_node(core, node)


@entry
def mark_factors(core: Core, factors: Ints) -> None:
    """Mark `factors` (m,) dirty. Call this before changing, adding or removing them."""
    for factor in factors:
        _mark_factor(core, factor)


@entry
def clear_messages(core: Core, factors: Ints) -> None:
    """Zero the messages of `factors` (m,), and mark them and their nodes dirty."""
    for factor in factors:
        _clear_messages(core, factor)


@kernel
def _clear_messages(core: Core, factor: int) -> None:
    graph = core.graph
    _mark_factor(core, factor)
    for slot in slots_of(graph, factor):
        _mark_node(core, graph.slots[slot].node)
    if graph.factors[factor].order:
        rows_of(graph, factor, core.dual.messages)[:] = 0


@kernel
def _deflate(core: Core, factor: int) -> None:
    """Clear huge messages once their cause is gone: they would drown the small costs.

    That makes the factor's nodes dirty, so the clearing spreads for as long as heights fall.
    """
    if core.graph.factors[factor].order:
        messages = rows_of(core.graph, factor, core.dual.messages)
        if highest(abs(messages)) > 1e-3 * inflated_above(core):
            _clear_messages(core, factor)


@inline
def _start_afresh(core: Core) -> None:
    """Give the nodes that are woken from now on the least effort."""
    start_afresh(core.active.effort, 1, tuning.FIRST_SWEEPS)


@inline
def _wake(core: Core, node: int) -> None:
    effort = core.active.efforts[node]
    if effort.ticket == 0 or effort.rounds:
        remember_node(core, node)
        requeue(core.active, node, core.active.effort)


@kernel
def _wake_node_with_gap(core: Core, node: int) -> None:
    if node_gap(core.dual, node, core.incumbent.labels[node]) > core.negligible:
        _wake(core, node)


@kernel
def _wake_factor_with_gap(core: Core, factor: int) -> None:
    if factor_gap(core.dual, factor, core.incumbent.labels) > core.negligible:
        for slot in slots_of(core.graph, factor):
            _wake(core, core.graph.slots[slot].node)


@inline
def _clean_node(core: Core, node: int) -> None:
    graph, dual, incumbent = core.graph, core.dual, core.incumbent
    remember_node(core, node)
    is_new, history = node >= core.known_nodes, history_of(dual, node)
    is_above = rescore_node(dual, node, incumbent.labels[node])
    if is_new:
        set_label(incumbent, node, history[0])
        for age in range(len(history)):
            history[age] = history[0]
    label = incumbent.labels[node]
    count_term(incumbent, node_cost(graph, node, label), 1)
    core.dirty_nodes.flags[node] = 0
    # A node's belief shows neither its compiled factors nor a gap that fell asleep at one of its factors.
    if graph.nodes[node].first_link != graph.nodes[node].first_slot or core.active.efforts[node].asleep:
        _wake(core, node)
    elif is_above and not is_new:
        _wake_node_with_gap(core, node)


@entry
def forget_dirty(core: Core) -> None:
    """Empty the dirty sets. The core must be stale, so that every term counts as dirty anyway."""
    for dirty in (core.dirty_nodes, core.dirty_factors):
        set_flags(dirty, 0)
        dirty.count = 0


@kernel
def _mark_everything(core: Core) -> None:
    graph = core.graph
    remeasure(graph)
    forget_dirty(core)
    dismiss_all(core.active)
    for total in (core.incumbent.energy, core.incumbent.size):
        for digit in range(len(total)):
            total[digit] = 0
    for node in range(graph.node_count):
        _add(core.dirty_nodes, node)
    for factor in range(graph.factor_count):
        _add(core.dirty_factors, factor)
    core.stale = core.bandit.allowance = 0


@entry
def take_labelling(core: Core, labels: Ints32) -> None:
    """Make `labels` (nodes,) the incumbent. The core must be stale, as its sums are not updated."""
    for node in range(core.graph.node_count):
        if labels[node] != core.incumbent.labels[node] or node >= core.known_nodes:
            set_label(core.incumbent, node, labels[node])
    core.known_nodes = core.graph.node_count


@entry
def rescore_dirty(core: Core) -> None:
    """Score the dirty terms again, wake those with a gap, and bring the sums up to date."""
    graph, dual, nodes, factors = core.graph, core.dual, core.dirty_nodes, core.dirty_factors
    if core.stale:
        _mark_everything(core)
    elif not (nodes.count or factors.count or core.known_nodes < graph.node_count):
        return
    measure_costs(core)
    _start_afresh(core)
    forget_proof(core)
    core.sleepers_are_stuck = 0
    for node in range(core.known_nodes, graph.node_count):
        _add(nodes, node)
    while nodes.count or factors.count:
        fallen = 0
        for node in span(nodes.ids, 0, nodes.count):
            old_height = dual.node_heights[node]
            _clean_node(core, node)
            if old_height > dual.node_heights[node] + inflated_above(core):
                core.region.nodes[fallen] = node
                fallen += 1
        core.known_nodes, nodes.count = graph.node_count, 0
        for index in range(fallen):
            for slot in chain(graph.slots, graph.nodes[core.region.nodes[index]].first_slot):
                _deflate(core, graph.slots[slot].factor)
        for factor in span(factors.ids, 0, factors.count):
            if factor >= graph.factor_count:  # Ctrl-C came between marking and adding it
                factors.flags[factor] = 0
                continue
            remember_factor(core, factor)
            old_height = dual.factor_heights[factor]
            rescore_factor(dual, factor)
            if old_height > dual.factor_heights[factor] + inflated_above(core):
                _deflate(core, factor)
                rescore_factor(dual, factor)
            count_term(core.incumbent, factor_cost(graph, factor, core.incumbent.labels), 1)
            factors.flags[factor] = 0
            _wake_factor_with_gap(core, factor)
        factors.count = 0
    read_sums(core)


@entry
def wake_all_gaps(core: Core) -> None:
    _start_afresh(core)
    for node in range(core.graph.node_count):
        _wake_node_with_gap(core, node)
    for factor in range(core.graph.factor_count):
        _wake_factor_with_gap(core, factor)


@entry
def offer(core: Core, labels: Ints32) -> None:
    """Adopt from `labels` (nodes,) what improves the incumbent, and wake the gaps that this opens."""
    wake_around(core, span(core.region.nodes, 0, take_from(core, labels)))


@entry
def take_from(core: Core, labels: Ints32) -> int:
    """Adopt the gains of `labels` (nodes,). List the nodes that differed in `region.nodes`, and return how many."""
    incumbent, differing = core.incumbent, core.region.nodes
    count = 0
    for node in range(len(labels)):
        if labels[node] != incumbent.labels[node]:
            remember_node(core, node)
            incumbent.proposal[node], differing[count] = labels[node], node
            count += 1
    adopt_proposal(incumbent, span(differing, 0, count))
    read_sums(core)
    return count


@kernel
def wake_around(core: Core, nodes: Ints32) -> None:
    """Wake the gaps at `nodes` (n,) and at their factors."""
    _start_afresh(core)
    for node in nodes:
        _wake_node_with_gap(core, node)
        for slot in chain(core.graph.slots, core.graph.nodes[node].first_link):
            _wake_factor_with_gap(core, core.graph.slots[slot].factor)
