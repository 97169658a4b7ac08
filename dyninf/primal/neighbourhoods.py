"""The nodes and candidate labels of the next fusion move: balls around the nodes that have a gap.

Every `labels` (nodes,) is the incumbent's labelling, and is only read.
"""

import math

from dyninf._jit import Ints32, argmin, chain, inline, kernel, lowest, span
from dyninf.dual.messages import Dual, load_belief
from dyninf.dual.scores import factor_gap, node_gap
from dyninf.fields import State, lasting, reference, scratch
from dyninf.model.graph import is_decided, last_node, slots_of
from dyninf.rng import Rng, below, uniform
from dyninf.subproblem.restriction import Restriction, add_candidate, add_variable, clear

# A generator offers the labels of lowest belief, one label for all nodes, or a neighbour's label or one close by.
BELIEVED, EXPANSION, NEARBY = range(3)


class Neighbourhood(State):
    dual: Dual = reference()
    rng: Rng
    seed_count: int = lasting(valid=(0, lambda core: core.graph.node_count))
    seeds: Ints32 = lasting(  # nodes that may have a gap; they take turns
        valid=(0, last_node), size=lambda room: room.node_count, used=(None, "seed_count")
    )
    next_seed: int = lasting(valid=(0, 2**62))

    # The next move.
    generator: int = scratch()
    most_candidates: int = scratch()
    ball_size: int = scratch()
    most_variables: int = scratch()
    most_entries: int = scratch()
    negligible: float = scratch()
    total_gap: float = scratch()  # no label whose belief is further than this above its node's height can improve
    alpha: int = scratch()
    entries: int = scratch()  # an estimate
    work: int = scratch()


@kernel
def _gap_around(near: Neighbourhood, labels: Ints32, node: int) -> float:
    graph = near.dual.graph
    gap = node_gap(near.dual, node, labels[node])
    for slot in chain(graph.slots, graph.nodes[node].first_link):
        factor = graph.slots[slot].factor
        near.work += 20 * graph.factors[factor].order
        gap = max(gap, factor_gap(near.dual, factor, labels))
    near.work += 20
    return gap


@kernel
def _nearby_label(near: Neighbourhood, labels: Ints32, node: int) -> int:
    graph, count = near.dual.graph, near.dual.graph.nodes[node].count
    label, seen = labels[node], 0
    if uniform(near.rng) < 0.5:
        for own_slot in chain(graph.slots, graph.nodes[node].first_link):
            seen += 1
            if below(near.rng, seen) == 0:
                factor = graph.factors[graph.slots[own_slot].factor]
                label = labels[graph.slots[factor.first_slot + below(near.rng, factor.order)].node]
    if label == labels[node]:
        step = int(math.exp(uniform(near.rng) ** 2 * math.log(count)))
        label += step if uniform(near.rng) < 0.5 else -step
    return int(min(max(label, 0), count - 1))


@kernel
def _add_believed(near: Neighbourhood, move: Restriction, labels: Ints32, node: int, wanted: int, blur: float) -> None:
    """Offer the node's `wanted` labels of lowest belief, after adding noise of size `blur`."""
    belief = load_belief(near.dual, node)
    useless_above = lowest(belief) + near.total_gap
    belief[labels[node]] = math.inf
    for label in range(len(belief)):
        if belief[label] > useless_above:
            belief[label] = math.inf
        elif wanted < len(belief) - 1:
            belief[label] += blur * uniform(near.rng)
    for _ in range(min(wanted, len(belief) - 1)):
        label = argmin(belief)
        if belief[label] == math.inf:
            break
        add_candidate(move, label)
        belief[label] = math.inf
    near.work += 10 * len(belief)


@kernel
def _add_node(near: Neighbourhood, move: Restriction, labels: Ints32, node: int, blur: float) -> None:
    graph = near.dual.graph
    add_variable(move, node, labels[node])
    if near.generator == BELIEVED:
        _add_believed(near, move, labels, node, near.most_candidates - 1, blur)
    elif near.generator == NEARBY:
        for _ in range(near.most_candidates - 1):
            add_candidate(move, _nearby_label(near, labels, node))
    else:
        if near.alpha < 0:
            near.alpha = _nearby_label(near, labels, node)
            if uniform(near.rng) < 0.7:
                _add_believed(near, move, labels, node, 1, blur)
                near.alpha = move.problem.labels[move.problem.label_count - 1]
        if near.alpha < graph.nodes[node].count:
            add_candidate(move, near.alpha)
    count = move.problem.variables[move.problem.size - 1].count
    for own_slot in chain(graph.slots, graph.nodes[node].first_link):
        others = 1.0
        for slot in slots_of(graph, graph.slots[own_slot].factor):
            variable = move.variable_of[graph.slots[slot].node]
            if variable and slot != own_slot:
                others *= move.problem.variables[variable - 1].count
        order = graph.factors[graph.slots[own_slot].factor].order
        near.entries += int(min(others * (count - 1), 2.0**12 * count)) + order


@inline
def _has_room(near: Neighbourhood, move: Restriction) -> bool:
    problem = move.problem
    fits = problem.label_count + near.most_candidates <= len(problem.labels) and problem.size < len(problem.variables)
    return fits and problem.size < near.most_variables and near.entries < near.most_entries


@kernel
def _grow_ball(near: Neighbourhood, move: Restriction, labels: Ints32, seed: int, blur: float) -> None:
    graph, head = near.dual.graph, move.problem.size
    stop = head + near.ball_size
    _add_node(near, move, labels, seed, blur)
    while head < move.problem.size:
        for own_slot in chain(graph.slots, graph.nodes[move.nodes[head]].first_link):
            for slot in slots_of(graph, graph.slots[own_slot].factor):
                if move.problem.size >= stop or not _has_room(near, move):
                    return
                node = graph.slots[slot].node
                if not move.variable_of[node] and not is_decided(graph, node):
                    _add_node(near, move, labels, node, blur)
                near.work += 3
        head += 1


@kernel
def gather(near: Neighbourhood, move: Restriction, labels: Ints32, scale: float) -> None:
    """Fill the move with balls around the next seeds that have a gap."""
    clear(move)
    near.alpha, near.entries, near.work = -1, 0, 0
    seeds, blur_share = span(near.seeds, 0, near.seed_count), 2.0 ** (-8 * uniform(near.rng))
    # Take an uneven step, so that moves that hold one ball do not creep along the same few seeds.
    near.next_seed += below(near.rng, len(seeds)) if near.ball_size >= near.most_variables // 4 else 0
    for _ in range(len(seeds)):
        if not _has_room(near, move) or near.work > 20 * near.most_entries:
            break
        near.next_seed = (near.next_seed + 1) % len(seeds)
        seed = seeds[near.next_seed]
        if not move.variable_of[seed]:
            gap = _gap_around(near, labels, seed)
            if gap > near.negligible:
                _grow_ball(near, move, labels, seed, blur_share * (gap if gap < math.inf else scale))
