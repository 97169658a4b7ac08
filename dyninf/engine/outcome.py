"""The end of a round: adopt its labels, find its gaps, and decide what stays awake."""

import math

from dyninf import tuning
from dyninf._jit import chain, inline, kernel
from dyninf.dual.region import ends_around, members, truncate
from dyninf.dual.scores import factor_gap, node_gap, rescore_node
from dyninf.engine.active_set import is_full, requeue
from dyninf.engine.effort import WHOLE_GRAPH, count_round
from dyninf.engine.state.core import Core, is_proved, read_sums
from dyninf.model.graph import slots_of
from dyninf.primal.bandit import grant
from dyninf.primal.incumbent import adopt_proposal
from dyninf.primal.rounding import round_region

ROUND_OVERHEAD = 3  # passes: growing, rounding and scoring the region


@kernel
def judge_round(core: Core, passes: int, tree: bool, patience: int, most_rounds: int) -> float:
    """Adopt the proposal, score the region and set its next effort. Return the share of its gap that closed."""
    effort, region = core.active.effort, core.region
    gain = adopt_proposal(core.incumbent, members(region))
    gap = region.gap = _find_gaps(core)
    gain += core.dual.gain
    closed = min(max(gain, 0.0) / (max(gain, 0.0) + gap + core.negligible), 1.0)

    is_idle = gain < core.idle_gain * gap
    is_held = is_idle and effort.idle + 1 >= patience and _is_held_by_border(core, gap)
    is_idle = is_idle and not is_held
    may_widen = not (is_idle and _has_sleepers(core))  # else more of the same would not help
    region.sleeps = count_round(effort, closed, is_idle, may_widen, patience, most_rounds)
    effort.fine = gap < tuning.FINE_GAP * core.scale * region.size
    if tree or is_held:  # the update was exact, or the border is at fault: only nodes beyond it can help
        effort.halo = min(2 * effort.halo, WHOLE_GRAPH // 2)
    region.spent = (passes + ROUND_OVERHEAD) * region.work + 1000
    return closed


@kernel
def close_round(core: Core, worker: Core) -> None:
    """Requeue the gaps of a round that `worker` has judged. That is the core, or a copy whose sums it has taken."""
    active, region, near, judged = core.active, worker.region, core.near, worker.active.effort
    seeds_before = near.seed_count = near.seed_count if core.bandit.allowance > 0 else 0
    for position in range(region.size):
        node = region.nodes[position]
        effort, has_gap = active.efforts[node], worker.has_gap[position]
        worker.has_gap[position] = 0
        if has_gap:
            near.seeds[near.seed_count] = node
            near.seed_count += 1
        if has_gap and not region.sleeps and not (effort.asleep and judged.idle):
            requeue(active, node, judged)
        else:
            effort.ticket, effort.asleep = 0, has_gap
    core.work += region.spent
    core.forest_work += region.spent * region.by_forest
    region.by_forest = 0
    read_sums(core)
    if core.fusing and near.seed_count > seeds_before and not is_proved(core):
        # Now and then while a region resists, and before it sleeps for as long as that gains.
        if region.sleeps:
            passes = tuning.LAST_FUSION_PASSES * (tuning.URGENCY if core.energy == math.inf else 1)
            grant(core.bandit, min(passes * region.work, tuning.LARGEST_ALLOWANCE), region.gap, True)
        elif judged.rounds % tuning.FUSION_PERIOD == 0:
            grant(core.bandit, int(tuning.FUSION_SHARE * region.spent), region.gap, False)
    truncate(region, 0)


@inline
def _has_sleepers(core: Core) -> bool:
    found = False
    for node in members(core.region):
        found |= core.active.efforts[node].asleep != 0
    return found


@kernel
def _is_held_by_border(core: Core, gap: float) -> bool:
    """Return whether the gap would mostly close if the labels outside gave way. If not, the relaxation is loose."""
    graph, dual, region, proposal = core.graph, core.dual, core.region, core.incumbent.proposal
    if is_full(region, tuning.REGION_FOOTPRINT):
        return False
    round_region(dual, region, proposal, True)
    inner_gap = 0.0
    for node in members(region):
        inner_gap += _counted(core, node_gap(dual, node, proposal[node]))
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            factor = graph.slots[slot].factor
            if ends_around(graph, region, slot)[0] == graph.factors[factor].order - 1:
                inner_gap += _counted(core, factor_gap(dual, factor, proposal))
    held = False
    for node in members(region):
        if proposal[node] != core.incumbent.labels[node]:
            proposal[node] = core.incumbent.labels[node]
            for slot in chain(graph.slots, graph.nodes[node].first_slot):
                before, after = ends_around(graph, region, slot)
                held |= before + after < graph.factors[graph.slots[slot].factor].order - 1
    return held and inner_gap < tuning.RESISTS_BELOW * gap


@inline
def _counted(core: Core, gap: float) -> float:
    return min(gap, core.dual.huge) if gap < math.inf else core.scale


@kernel
def _find_gaps(core: Core) -> float:
    """Score the region's nodes, flag those where the incumbent is above a height, and return their total gap."""
    graph, dual, region, labels = core.graph, core.dual, core.region, core.incumbent.labels
    total = 0.0
    for position in range(region.size):
        node = region.nodes[position]
        if rescore_node(dual, node, labels[node]):
            gap = node_gap(dual, node, labels[node])
            if gap > core.negligible:
                core.has_gap[position] = 1
                total += _counted(core, gap)
        for own_slot in chain(graph.slots, graph.nodes[node].first_link):
            if ends_around(graph, region, own_slot)[1]:
                continue  # each factor is scored from its last node
            factor = graph.slots[own_slot].factor
            gap = factor_gap(dual, factor, labels)
            if gap > core.negligible:
                total += _counted(core, gap)
                for slot in slots_of(graph, factor):
                    rank = region.rank[graph.slots[slot].node]
                    if rank:
                        core.has_gap[rank - 1] = 1
    return total
