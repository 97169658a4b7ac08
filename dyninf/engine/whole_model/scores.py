"""What a round of a `PackedModel` does besides sweeping: choose its nodes, label them and score them."""

import numpy as np

from dyninf import tuning
from dyninf._jit import (
    Bytes,
    Floats,
    Floats32,
    Ints,
    Ints32,
    Struct,
    argmin,
    entry,
    in_registers,
    inline,
    kernel,
    lowest,
    ramp,
    span,
    where,
)
from dyninf.dual.packed_model import LARGEST_COST, PackedModel, into_earlier
from dyninf.dual.packed_sweeps import PackedRegion, earlier_edges, later_edges, row_of
from dyninf.engine.state.core import Core
from dyninf.model.graph import node_cost
from dyninf.model.sums import add_term
from dyninf.primal.incumbent import adopt_proposal

_ROUNDING = 2.0**-23  # of one float32 operation, and as much to spare
_UNDERFLOW = 1e-36
_NOISE = 2.0**-16  # of an edge's costs: a smaller gap is not worth a visit


class PackedScores(Struct):
    """A `PackedModel`'s heights and gaps."""

    core: Core
    model: PackedModel
    heights: Floats
    has_gap: Bytes
    gap_words: Ints  # the same, eight nodes at a time
    queue: Ints32  # scratch


def new_scores(core: Core, model: PackedModel) -> PackedScores:
    nodes = core.graph.node_count
    words = np.zeros(nodes // 8 + 1, np.int64)
    scores = PackedScores(core=core, model=model, gap_words=words, has_gap=words.view(np.uint8))
    scores.reserve_scratch("heights", nodes)
    scores.reserve_scratch("queue", nodes + 1)
    return scores


@inline
def _list_flagged(scores: PackedScores, nodes: Ints32) -> int:
    """Write the flagged nodes into `nodes` (nodes + 1,), ascending, and return their count."""
    count = 0
    for word in range(len(scores.gap_words)):
        for node in range(8 * word, 8 * word + 8 if scores.gap_words[word] else 0):
            nodes[count] = node
            count += scores.has_gap[node]
    return count


@entry
def choose(scores: PackedScores, halo: int) -> int:
    """Choose the nodes within `halo` steps of a gap, or all if it is negative. Return how many have a gap."""
    model, whole, count = scores.model, scores.model.whole, scores.core.graph.node_count
    queue, reached = scores.queue, scores.has_gap
    tail = _list_flagged(scores, queue) if halo >= 0 else 0
    seeds, head = tail, 0
    for _ in range(halo):
        if tail > tuning.WHOLE_WIDESPREAD * count:
            break
        frontier, head = span(queue, head, tail - head), tail
        for node in frontier:
            for edge in later_edges(whole, node):
                other = model.ends[edge].later
                queue[tail] = other
                tail, reached[other] = tail + 1 - reached[other], 1
            for edge in earlier_edges(whole, node):
                other = model.ends[edge].earlier
                queue[tail] = other
                tail, reached[other] = tail + 1 - reached[other], 1
    if halo < 0 or tail > tuning.WHOLE_WIDESPREAD * count:
        for node in range(count if model.chosen_count < count else 0):
            model.chosen[node], model.rank[node] = node, node + 1
        model.chosen_count = count
    else:
        for node in span(model.chosen, 0, model.chosen_count):
            model.rank[node] = 0
        model.chosen_count = _list_flagged(scores, model.chosen)
        for position in range(model.chosen_count):
            model.rank[model.chosen[position]] = position + 1
    for word in range(len(scores.gap_words)):
        scores.gap_words[word] = 0
    return seeds


@inline
def _propose_run(scores: PackedScores, costs: Floats32, first: int, stop: int) -> None:
    model, whole, incumbent = scores.model, scores.model.whole, scores.core.incumbent
    stride = len(costs)
    for node in span(model.chosen, first, stop - first):
        costs[:] = row_of(whole.unary, node, stride)
        for edge in later_edges(whole, node):
            other = model.ends[edge].later
            if model.rank[other]:
                costs[:] = costs + row_of(whole.messages, edge, stride)
            else:
                costs[:] = costs + where(ramp(stride) == incumbent.labels[other], 0, whole.edges[edge].potts_weight)
        for edge in earlier_edges(whole, node):
            other = model.ends[edge].earlier
            if 0 < model.rank[other] <= first:  # another thread is labelling it
                costs[:] = costs - into_earlier(whole, edge, stride)
            else:
                costs[:] = costs + where(ramp(stride) == incumbent.proposal[other], 0, whole.edges[edge].potts_weight)
        if costs[incumbent.proposal[node]] > lowest(costs):
            incumbent.proposal[node] = argmin(costs)


@entry
def propose(scores: PackedScores, scratch: Floats32, first: int, stop: int) -> None:
    """Label a run of the chosen nodes, as `round_region` would. It overwrites `scratch` (stride,)."""
    if len(scratch) == 8:
        _propose_run(scores, in_registers(scratch, 8), first, stop)
    else:
        _propose_run(scores, span(scratch, 0, len(scratch) // 8 * 8), first, stop)


@entry
def is_proposal_better(scores: PackedScores) -> bool:
    """Return whether the entire proposal costs less than the incumbent, by the float32 costs."""
    model, whole, change = scores.model, scores.model.whole, 0.0
    old, new = scores.core.incumbent.labels, scores.core.incumbent.proposal
    for node in range(scores.core.graph.node_count):
        if old[node] == new[node]:
            continue
        unary = row_of(whole.unary, node, whole.stride)
        change += unary[new[node]] - unary[old[node]]
        for edge in later_edges(whole, node):
            other = model.ends[edge].later
            change += whole.edges[edge].potts_weight * (int(new[node] != new[other]) - int(old[node] != old[other]))
        for edge in earlier_edges(whole, node):
            theirs = old[model.ends[edge].earlier]
            if theirs == new[model.ends[edge].earlier]:  # else it has counted the edge
                change += whole.edges[edge].potts_weight * (int(new[node] != theirs) - int(old[node] != theirs))
    return change < 0


@entry
def adopt(scores: PackedScores) -> None:
    adopt_proposal(scores.core.incumbent, span(scores.model.chosen, 0, scores.model.chosen_count))


@inline
def _edge_gap(whole: PackedRegion, edge: int, earlier_label: int, later_label: int) -> float:
    """Return the gap of an edge whose two labels differ."""
    message, weight = row_of(whole.messages, edge, whole.stride), whole.edges[edge].potts_weight
    return float(weight - min(message[earlier_label], weight) + min(message[later_label], weight))


@inline
def _cautious_belief(whole: PackedRegion, node: int, belief: Floats32, charge: float) -> None:
    """Write the node's belief into `belief` (stride,). Each term pays the share `charge` of itself for rounding."""
    stride = len(belief)
    belief[:] = row_of(whole.unary, node, stride)
    for edge in later_edges(whole, node):
        belief[:] = belief + into_earlier(whole, edge, stride)
    belief[:] = belief * (1 - charge)
    for edge in earlier_edges(whole, node):
        belief[:] = belief - into_earlier(whole, edge, stride) * (1 + charge)


@kernel
def _has_gap(scores: PackedScores, node: int, excess: float, pricing: bool, energy: Ints) -> bool:
    """Return whether the node's `excess` over its height, with its edges' gaps, is more than rounding noise."""
    model, whole, labels = scores.model, scores.model.whole, scores.core.incumbent.labels
    label, gap, size = labels[node], excess, abs(scores.heights[node])
    for edge in range(0) if pricing else later_edges(whole, node):
        other = model.ends[edge].later
        if labels[other] != label and not model.rank[other]:
            gap += _edge_gap(whole, edge, label, labels[other])
    for edge in earlier_edges(whole, node):
        size += whole.edges[edge].potts_weight
        theirs = labels[model.ends[edge].earlier]
        if theirs != label:
            gap += _edge_gap(whole, edge, theirs, label)
            if pricing:
                add_term(energy, scores.core.graph.factors[model.ends[edge].factor].weight, 1)
    return bool(gap > _NOISE * size)


@inline
def _score(
    scores: PackedScores, belief: Floats32, first: int, stop: int, repeats: int, pricing: bool, energy: Ints
) -> tuple[float, int]:
    model, whole, graph, labels = scores.model, scores.model.whole, scores.core.graph, scores.core.incumbent.labels
    listed, ends, stride, rise, sent = whole.earlier_edges, model.ends, len(belief), 0.0, 0
    for node in span(model.chosen, first, stop - first):
        vertex, following, label = whole.vertices[node], whole.vertices[node + 1], labels[node]
        unary, later, earlier = row_of(whole.unary, node, stride), vertex.first_later, vertex.first_earlier
        degree, differs = following.first_later - later + following.first_earlier - earlier, 0
        if following.first_later - later == 2 and degree == 4:  # inside a grid: one formula
            one, other = listed[earlier], listed[earlier + 1]
            ahead = unary + into_earlier(whole, later, stride) + into_earlier(whole, later + 1, stride)
            behind = into_earlier(whole, one, stride) + into_earlier(whole, other, stride)
            belief[:] = ahead * (1 - 8 * _ROUNDING) - behind * (1 + 8 * _ROUNDING)
            differs = (labels[ends[one].earlier] ^ label) | (labels[ends[other].earlier] ^ label)
        else:
            _cautious_belief(whole, node, belief, _ROUNDING * (degree + 4))
            for edge in earlier_edges(whole, node):
                differs |= labels[ends[edge].earlier] ^ label
        height = float(lowest(belief))
        excess, height = float(belief[label]) - height, height - _UNDERFLOW
        rise += height if pricing else height - scores.heights[node]
        scores.heights[node] = height
        if differs or excess > 0 or not pricing:
            scores.has_gap[node] = _has_gap(scores, node, excess, pricing, energy)
        if pricing:
            is_plain = unary[label] < LARGEST_COST / 2  # so no constraint rules it out
            cost = graph.unary[node * whole.label_count + label] if is_plain else node_cost(graph, node, label)
            add_term(energy, cost, 1)
        scores.core.dual.sent[node] += degree * repeats
        sent += degree * repeats
    return rise, sent


@entry
def score_run(
    scores: PackedScores, scratch: Floats32, first: int, stop: int, repeats: int, pricing: bool, energy: Ints
) -> tuple[float, int]:
    """Update the heights and gaps of a run of the chosen nodes, each with its earlier edges.

    Return the rise of their heights, and the number of messages in `repeats` sweeps. It overwrites `scratch` (stride,)
    and, if `pricing`, adds their costs to the running sum `energy` (digits,).
    """
    if len(scratch) == 8:
        return _score(scores, in_registers(scratch, 8), first, stop, repeats, pricing, energy)
    return _score(scores, span(scratch, 0, len(scratch) // 8 * 8), first, stop, repeats, pricing, energy)
