"""MPLP++, for dense regions of pairs. Chains through such a region each get a small share, so sweeps are slow there."""

import math

from dyninf import tuning
from dyninf._jit import Floats, chain, inline, kernel, lowest, span, where
from dyninf.dual.messages import Dual, load_belief, message_at, pull, pull_share
from dyninf.dual.region import Region, ends_around, members, reorder
from dyninf.dual.sweeps import set_aside_decided
from dyninf.model.graph import other_slot


@kernel
def is_dense(dual: Dual, region: Region) -> bool:
    """Return whether `mplp_plus_plus` suits the region. If so, `region.spare` says where each belief is kept."""
    graph, inner, labels = dual.graph, 0, 0
    for position in range(region.size):
        record = graph.nodes[region.nodes[position]]
        region.spare[position], labels = labels, labels + record.count
        for slot in chain(graph.slots, record.first_slot):
            before, after = ends_around(graph, region, slot)
            if before + after and graph.factors[graph.slots[slot].factor].order > 2:
                return False
            inner += before + after
    return inner >= tuning.DENSE_DEGREE * region.size and labels <= tuning.REGION_FOOTPRINT


@inline
def _kept_belief(dual: Dual, region: Region, node: int) -> Floats:
    return span(dual.kept_beliefs, region.spare[region.rank[node] - 1], dual.graph.nodes[node].count)


@kernel
def mplp_plus_plus(dual: Dual, region: Region, repeats: int) -> None:
    """Each pair in turn takes its nodes' beliefs, and hands back all that it can, evenly."""
    graph = dual.graph
    set_aside_decided(dual, region)
    for node in members(region):
        if region.rank[node]:
            for slot in chain(graph.slots, graph.nodes[node].first_slot):
                before, after = ends_around(graph, region, slot)
                if not before + after:
                    pull(dual, slot)
            _kept_belief(dual, region, node)[:] = load_belief(dual, node)
    for repeat in range(repeats):
        share = 1 - (tuning.RESTING_MPLP_SLACK if repeat == repeats - 1 else tuning.MPLP_SLACK)
        for node in members(region):
            for slot in chain(graph.slots, graph.nodes[node].first_slot):
                if region.rank[node] and ends_around(graph, region, slot)[1]:
                    _shake(dual, region, slot, share)
    reorder(region, members(region))


@inline
def _shake(dual: Dual, region: Region, first: int, share: float) -> None:
    graph = dual.graph
    second = other_slot(graph, graph.slots[first].factor, first)
    for slot in range(min(first, second), min(first, second) + 2):
        belief, message = _kept_belief(dual, region, graph.slots[slot].node), message_at(dual, slot)
        pushed = span(dual.belief, 0, len(belief))
        pushed[:] = where(belief < math.inf, (belief - lowest(belief)) * share, dual.never)
        belief[:] = belief + message  # as if the factor were not there
        message[:] = message + pushed
    pull_share(dual, first, 0.5)
    pull(dual, second)
    pull(dual, first)
    for slot in range(min(first, second), min(first, second) + 2):
        belief = _kept_belief(dual, region, graph.slots[slot].node)
        belief[:] = belief - message_at(dual, slot)
