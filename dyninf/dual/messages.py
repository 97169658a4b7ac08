"""The dual state, and the two moves that every update is made of.

There is one message for each slot. A node's *belief* is its unary minus its messages, and a
factor's reparameterized cost is its own plus its messages, so any messages keep every
labelling's energy. The least value of each is its *height*; the heights add up to a lower bound.
Beliefs are never stored, so they cannot drift from the messages.
"""

import math
from typing import Any

import numpy as np

from dyninf import tuning
from dyninf._jit import Floats, Ints, Ints32, chain, inline, kernel, lowest, minimum, span, where
from dyninf.fields import Per, State, derived, lasting, reference, scratch
from dyninf.model.graph import Graph, last_labels, rows_of, rule_out, unary_of
from dyninf.model.potentials import min_marginal
from dyninf.model.sums import add_term, new_sum

# A pull leaves this share of each entry in the factor, so that rounding cannot make a huge
# entry dip below the factor's height.
_LEFT_IN_FACTOR = 2.0**-50
LONGEST_HISTORY = 64
_FINITE, _HEIGHT = (-1e290, 1e290), (-1e290, math.inf)


def _last_labels(core: Any) -> Ints32:
    return np.repeat(last_labels(core), core.dual.history_size)


class Dual(State):
    graph: Graph = reference()
    messages: Floats = lasting(Per.MESSAGE, _FINITE)
    node_heights: Floats = lasting(Per.NODE, _HEIGHT)
    height_residues: Floats = lasting(Per.NODE, _FINITE, sparse=True, since=2)  # what rounding took from a huge height
    factor_heights: Floats = lasting(Per.FACTOR, _HEIGHT)
    minima: Ints = derived(initial=new_sum, summed=True)  # running sum of the heights
    gain: float = scratch()  # their finite changes, since the engine last cleared it
    never: float = derived()  # stands for +inf in a message: it is above any finite difference in energy
    huge: float = derived()  # the rounding of a term larger than this could hide a gap that matters

    history_size: int = lasting(valid=(1, LONGEST_HISTORY), initial=1)
    history: Ints32 = lasting(Per.NODE, (0, _last_labels), width="history_size")  # latest best labels, newest first
    sent: Ints = lasting(Per.NODE, (0, 2**62))  # messages pulled into each node
    sent_total: int = lasting(valid=(0, 2**62), summed=True)

    belief: Floats = scratch(size=lambda room: room.longest_row)  # of one node
    marginal: Floats = scratch(size=lambda room: room.longest_row)  # likewise
    rows: Floats = scratch(size=lambda room: room.longest_row)  # of one factor
    newest: Ints32 = scratch(Per.NODE)  # a labelling
    kept_beliefs: Floats = scratch(  # of a dense region
        size=lambda room: min(room.node_count * room.longest_row, tuning.REGION_FOOTPRINT), zeroed=False
    )


@inline
def message_at(dual: Dual, slot: int) -> Floats:
    end = dual.graph.slots[slot]
    return span(dual.messages, end.at, end.count)


@inline
def set_height(dual: Dual, heights: Floats, index: int, height: float) -> None:
    old = heights[index]
    if height != old:
        add_term(dual.minima, old, -1)
        add_term(dual.minima, height, 1)
        heights[index] = height
        if max(old, height) < math.inf:
            dual.gain += height - old


@inline
def count_sent(dual: Dual, node: int, count: int) -> None:
    dual.sent[node] += count
    dual.sent_total += count


@inline
def origin_of(dual: Dual, node: int) -> float:
    """Return the node's height if it is huge, and else 0. Taking it off the unary first saves the small terms."""
    height = dual.node_heights[node]
    return float(height) if dual.huge < abs(height) < math.inf else 0.0


@kernel
def load_belief(dual: Dual, node: int) -> Floats:
    """Return the node's belief minus `origin_of` it, in scratch that the next call overwrites."""
    graph = dual.graph
    belief = span(dual.belief, 0, graph.nodes[node].count)
    belief[:] = unary_of(graph, node) - origin_of(dual, node)
    for slot in chain(graph.slots, graph.nodes[node].first_slot):
        belief[:] = belief - message_at(dual, slot)
    rule_out(graph, node, belief)
    return belief


@inline
def to_excess(dual: Dual, belief: Floats) -> None:
    """Turn `belief` (K,), in place, into its finite excess over its height: what the node has to give."""
    belief[:] = where(belief < math.inf, belief - lowest(belief), dual.never)


@inline
def push(dual: Dual, slot: int, excess: Floats, share: float) -> None:
    """Move a share of a node's `excess` (K,) into a factor. A pull from that factor must follow."""
    message = message_at(dual, slot)
    message[:] = message + excess * share


@inline
def pulled_message(dual: Dual, slot: int, target: Floats) -> None:
    """Write into `target` (K,) the message that would leave the factor with a min-marginal of 0 at `slot`.

    It is not normalised. Constants then stay in the heights, and the messages at a good
    labelling stay as small as the gap, however huge they are at other labels.
    """
    graph, old = dual.graph, message_at(dual, slot)
    factor = graph.slots[slot].factor
    marginal = span(dual.marginal, 0, len(old))
    min_marginal(graph, factor, rows_of(graph, factor, dual.messages), slot, marginal)
    left = abs(minimum(marginal, 1e300)) * _LEFT_IN_FACTOR
    target[:] = where(marginal < math.inf, left - marginal, minimum(old, -dual.never))


@inline
def record_pull(dual: Dual, slot: int) -> None:
    end = dual.graph.slots[slot]
    set_height(dual, dual.factor_heights, end.factor, 0.0)
    count_sent(dual, end.node, 1)


@kernel
def pull(dual: Dual, slot: int) -> None:
    """Move a factor's min-marginal into a node. The node's height is then stale."""
    pulled_message(dual, slot, message_at(dual, slot))
    record_pull(dual, slot)


@inline
def take_share(dual: Dual, slot: int, pulled: Floats, share: float) -> None:
    """Make a share of the pull whose message is `pulled` (K,). The rest stays for the factor's other nodes."""
    message = message_at(dual, slot)
    message[:] = pulled + (message - pulled) * (1 - share)  # exact at 1, however huge the old message
    record_pull(dual, slot)


@kernel
def pull_share(dual: Dual, slot: int, share: float) -> None:
    pulled = span(dual.rows, 0, dual.graph.slots[slot].count)
    pulled_message(dual, slot, pulled)
    take_share(dual, slot, pulled, share)
