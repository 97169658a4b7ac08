"""Solving a `Stream`: one pass over the new costs, then rounds on the nodes where a gap is left.

Its bound is computed in float32 and pays for that rounding, so it can meet a `gap` but proves nothing.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from dyninf import tuning
from dyninf._jit import (
    Bytes,
    Floats,
    Floats32,
    Ints,
    Struct,
    argmin,
    entry,
    in_registers,
    inline,
    lowest,
    ramp,
    span,
    where,
)
from dyninf.dual.compact import Compact, fit_compact, row_of
from dyninf.dual.stream import Seams, Stream, into_earlier, load_costs, read_messages, sweep_block, write_messages
from dyninf.engine.core import Core
from dyninf.engine.dirty import take_labelling
from dyninf.lanes import Lanes, Value
from dyninf.model.graph import node_cost
from dyninf.model.sums import add_term, new_sum, value_of
from dyninf.primal.incumbent import adopt_proposal

_ROUNDING = 2.0**-23  # of one float32 operation, and as much to spare
_UNDERFLOW = 1e-36
_NOISE = 2.0**-16  # of an edge's costs: a smaller gap is not worth a visit


class Scores(Struct):
    """A `Stream`'s heights and gaps."""

    core: Core
    stream: Stream
    heights: Floats
    has_gap: Bytes


class Streaming:
    def __init__(self, core: Core, stream: Stream, lanes: Lanes) -> None:
        self._core, self._stream, self._lanes, self._nodes = core, stream, lanes, core.graph.node_count
        self._scores = Scores(core=core, stream=stream)
        for name in ("heights", "has_gap"):
            self._scores.reserve(name, self._nodes)
        whole = stream.whole
        self._work_each = (1 + stream.edge_count // self._nodes + 1) * (whole.stride + 4)  # for a node in a pass
        self._seams = Seams(stream, lanes.count if self._nodes >= lanes.count * tuning.SMALLEST_LANE else 1)
        self._blocks = [Compact() for _ in range(lanes.count)]
        self._scratch = [np.zeros(whole.stride + 64, np.float32)[: whole.stride] for _ in range(lanes.count)]
        for block in self._blocks:
            fit_compact(block, self._nodes, stream.edge_count, whole.label_count, math.inf)
        self.is_spent, self._shift, self._repeats = False, 0.0, 0

    def load(self, with_messages: bool) -> bool:
        """Take the core's costs, and its messages unless ours are newer. False if the costs do not suit."""
        self._offset = sum(
            self._lanes.split(self._nodes, lambda _, *run: load_costs(self._stream, *run), tuning.SMALLEST_LANE)
        )
        if not math.isfinite(self._offset):
            return False
        if with_messages and self._core.known_nodes:
            read_messages(self._stream)
        self._is_scored = self.is_spent = False
        self._halo, self._sweeps, self._idle = tuning.STREAM_HALO, tuning.STREAM_SWEEPS, 0
        return True

    def write_messages(self) -> None:
        write_messages(self._stream)

    def step(self, gap: float, may_work: bool, hurried: bool) -> None:
        """One round. Afterwards the core's energy and bound are current."""
        core = self._core
        if not self._is_scored:
            _choose(self._scores, -1)
            if may_work:
                self._sweep(1 if self._stream.edge_count < self._nodes else tuning.FIRST_STREAM_SWEEPS)
            self._relabel_all()
        elif may_work:
            before, seeds = core.energy - core.bound, _choose(self._scores, self._halo)
            self._sweep(self._sweeps)
            self._on_chosen(_propose)
            _adopt(self._scores)
            self._score()
            closed = 1 - (core.energy - core.bound) / before if 0 < before < math.inf else 0.0
            if closed < tuning.RESISTS_BELOW:
                self._sweeps = min(self._sweeps + self._sweeps // 2 + 1, tuning.MOST_SWEEPS)
                self._halo = min(2 * self._halo, tuning.WIDEST_HALO)
            self._idle = self._idle + 1 if closed < tuning.STREAM_IDLE_GAIN else 0
            few_left = gap < 0 and seeds < tuning.STREAM_LEFTOVER * self._nodes
            self.is_spent = self._idle >= tuning.PATIENCE or few_left or not seeds

    def _sweep(self, repeats: int) -> None:
        stream, lanes, count = self._stream, self._lanes, self._stream.chosen_count
        work = count * self._work_each
        self._repeats = repeats = max(1, min(repeats, tuning.STREAM_ROUND_WORK // (work + 1)))
        slack = tuning.SWEEP_SLACK, tuning.RESTING_SLACK
        if count == self._nodes and (repeats < tuning.WORTH_COPYING or self._seams.are_too_wide):
            views, runs = self._seams.views, self._seams.cuts

            def sweep_in_place(lane: int, _first: int, _stop: int) -> None:
                sweep_block(stream, views[lane], runs[lane], runs[lane + 1], repeats, *slack)

            with self._seams.cut():
                lanes.split(len(views), sweep_in_place, 1)
            return
        blocks = 1
        if count >= tuning.SMALLEST_LANE and not self._seams.are_too_wide:
            blocks = lanes.count * math.ceil(work / (lanes.count * tuning.STREAM_BLOCK_FOOTPRINT))
        self._shift = (self._shift + 0.618) % 1  # so that no edge lies between two blocks round after round
        cuts = [0, *(int((index + 0.3 * self._shift - 0.15) * count / blocks) for index in range(1, blocks)), count]

        def sweep(lane: int, first: int, stop: int) -> None:
            for start, end in itertools.pairwise(cuts[first : stop + 1]):
                sweep_block(stream, self._blocks[lane], start, end, repeats, *slack)

        lanes.split(blocks, sweep, 1)

    def _on_chosen(self, job: Callable[..., Value], *arguments: int) -> list[Value]:
        def run(lane: int, first: int, stop: int) -> Value:
            return job(self._scores, self._scratch[lane], first, stop, *arguments)

        return self._lanes.split(self._stream.chosen_count, run, tuning.SMALLEST_LANE)

    def _relabel_all(self) -> None:
        """The costs are new, so the old labelling is not worth comparing with."""
        core = self._core
        self._on_chosen(_propose)
        take_labelling(core, core.incumbent.proposal)
        core.bound, self._heights = -math.inf, 0.0
        core.incumbent.energy[:] = 0
        self._score()
        self._is_scored = True

    def _score(self) -> None:
        def score(lane: int, first: int, stop: int) -> tuple[float, int, Ints]:
            energy = new_sum()
            return *_score(self._scores, self._scratch[lane], first, stop, self._repeats, pricing, energy), energy

        pricing = not self._is_scored
        for rise, sent, energy in self._lanes.split(self._stream.chosen_count, score, tuning.SMALLEST_LANE):
            self._core.incumbent.energy += energy
            self._heights += rise
            self._core.dual.sent_total += sent
        self._repeats = 0
        self._read_sums()

    def _read_sums(self) -> None:
        core = self._core
        core.energy, core.tolerance = value_of(core.incumbent.energy), 0.0
        bound = self._offset + self._heights
        core.bound = min(max(core.bound, bound), math.nextafter(core.energy, -math.inf))


@entry
def _choose(scores: Scores, halo: int) -> int:
    """Choose the nodes within `halo` steps of a gap; all of them if it is negative. Returns how many have a gap."""
    stream, whole, count = scores.stream, scores.stream.whole, scores.core.graph.node_count
    queue, reached, tail = stream.chosen, scores.has_gap, 0
    for node in range(count if halo >= 0 else 0):
        queue[tail] = node
        tail += reached[node]
    seeds, head = tail, 0
    for _ in range(halo):
        if tail > tuning.STREAM_WIDESPREAD * count:
            break
        frontier, head = span(queue, head, tail - head), tail
        for node in frontier:
            vertex, following = whole.vertices[node], whole.vertices[node + 1]
            for edge in range(vertex.first_later, following.first_later):
                other = stream.ends[edge].later
                queue[tail] = other
                tail, reached[other] = tail + 1 - reached[other], 1
            for index in range(vertex.first_earlier, following.first_earlier):
                other = stream.ends[whole.earlier_edges[index]].earlier
                queue[tail] = other
                tail, reached[other] = tail + 1 - reached[other], 1
    everything, size = int(halo < 0 or tail > tuning.STREAM_WIDESPREAD * count), 0
    for node in range(count):
        is_chosen = reached[node] | everything
        stream.chosen[size], reached[node] = node, 0
        size += is_chosen
        stream.rank[node] = size * is_chosen
    stream.chosen_count = size
    return seeds


@inline
def _propose_run(scores: Scores, costs: Floats32, stride: int, first: int, stop: int) -> None:
    stream, whole, incumbent = scores.stream, scores.stream.whole, scores.core.incumbent
    for node in span(stream.chosen, first, stop - first):
        vertex, following = whole.vertices[node], whole.vertices[node + 1]
        costs[:] = row_of(whole.unary, node, stride)
        for edge in range(vertex.first_later, following.first_later):
            other = stream.ends[edge].later
            if stream.rank[other]:
                costs[:] = costs + row_of(whole.messages, edge, stride)
            else:
                costs[:] = costs + where(ramp(stride) == incumbent.labels[other], 0, whole.edges[edge].potts_weight)
        for index in range(vertex.first_earlier, following.first_earlier):
            edge = whole.earlier_edges[index]
            other = stream.ends[edge].earlier
            if 0 < stream.rank[other] <= first:  # another lane is labelling it
                costs[:] = costs - into_earlier(whole, edge, stride)
            else:
                costs[:] = costs + where(ramp(stride) == incumbent.proposal[other], 0, whole.edges[edge].potts_weight)
        if costs[incumbent.proposal[node]] > lowest(costs):
            incumbent.proposal[node] = argmin(costs)


@entry
def _propose(scores: Scores, scratch: Floats32, first: int, stop: int) -> None:
    """As `round_region`, on a run of the chosen nodes."""
    if len(scratch) == 8:
        _propose_run(scores, in_registers(scratch, 8), 8, first, stop)
    else:
        _propose_run(scores, scratch, len(scratch) // 8 * 8, first, stop)


@entry
def _adopt(scores: Scores) -> None:
    adopt_proposal(scores.core.incumbent, span(scores.stream.chosen, 0, scores.stream.chosen_count))


@inline
def _edge_gap(whole: Compact, edge: int, stride: int, earlier_label: int, later_label: int) -> float:
    """For labels that differ."""
    message, weight = row_of(whole.messages, edge, stride), whole.edges[edge].potts_weight
    return float(weight - min(message[earlier_label], weight) + min(message[later_label], weight))


@inline
def _cautious_belief(whole: Compact, node: int, belief: Floats32, charge: float) -> None:
    """Each term pays the share `charge` of itself for rounding."""
    vertex, following, stride = whole.vertices[node], whole.vertices[node + 1], len(belief)
    belief[:] = row_of(whole.unary, node, stride)
    for edge in range(vertex.first_later, following.first_later):
        belief[:] = belief + into_earlier(whole, edge, stride)
    belief[:] = belief * (1 - charge)
    for index in range(vertex.first_earlier, following.first_earlier):
        belief[:] = belief - into_earlier(whole, whole.earlier_edges[index], stride) * (1 + charge)


@inline
def _score_run(
    scores: Scores, belief: Floats32, stride: int, first: int, stop: int, repeats: int, pricing: bool, energy: Ints
) -> tuple[float, int]:
    stream, whole, graph, labels = scores.stream, scores.stream.whole, scores.core.graph, scores.core.incumbent.labels
    listed, rise, sent = whole.earlier_edges, 0.0, 0
    for node in span(stream.chosen, first, stop - first):
        vertex, following, label = whole.vertices[node], whole.vertices[node + 1], labels[node]
        if pricing:
            add_term(energy, node_cost(graph, node, label), 1)
        degree = following.first_later - vertex.first_later + following.first_earlier - vertex.first_earlier
        gap = size = 0.0
        unary, later, earlier = row_of(whole.unary, node, stride), vertex.first_later, vertex.first_earlier
        if following.first_later - later == 2 and degree == 4:  # inside a grid: one formula
            ahead = unary + into_earlier(whole, later, stride) + into_earlier(whole, later + 1, stride)
            behind = into_earlier(whole, listed[earlier], stride) + into_earlier(whole, listed[earlier + 1], stride)
            belief[:] = ahead * (1 - 8 * _ROUNDING) - behind * (1 + 8 * _ROUNDING)
        else:
            _cautious_belief(whole, node, belief, _ROUNDING * (degree + 4))
        for edge in range(later, later if pricing else following.first_later):
            other = stream.ends[edge].later
            if not stream.rank[other] and labels[other] != label:
                gap += _edge_gap(whole, edge, stride, label, labels[other])
        for edge in span(listed, earlier, following.first_earlier - earlier):
            size += whole.edges[edge].potts_weight
            theirs = labels[stream.ends[edge].earlier]
            if theirs != label:
                gap += _edge_gap(whole, edge, stride, theirs, label)
                if pricing:
                    add_term(energy, graph.factors[stream.ends[edge].factor].weight, 1)
        height = float(lowest(belief))
        scores.has_gap[node] = gap + belief[label] - height > _NOISE * (size + abs(height))
        height -= _UNDERFLOW
        rise, sent = rise + (height if pricing else height - scores.heights[node]), sent + degree * repeats
        scores.heights[node] = height
        scores.core.dual.sent[node] += degree * repeats
    return rise, sent


@entry
def _score(
    scores: Scores, scratch: Floats32, first: int, stop: int, repeats: int, pricing: bool, energy: Ints
) -> tuple[float, int]:
    """Update the heights and gaps of a run of the chosen nodes, each with its earlier edges.

    Returns the rise of their heights, and the messages of `repeats` sweeps. `pricing` adds their terms to `energy`.
    """
    if len(scratch) == 8:
        return _score_run(scores, in_registers(scratch, 8), 8, first, stop, repeats, pricing, energy)
    return _score_run(scores, scratch, len(scratch) // 8 * 8, first, stop, repeats, pricing, energy)
