"""The loop: take a region of awake nodes, update it, relabel it, and see what stays awake."""

import math

from dyninf import tuning
from dyninf._jit import chain, entry, inline, kernel
from dyninf.dual.compact import lay_out, sweep_compact
from dyninf.dual.forests import ANY, BY_SCORE, LEAST_RECENT, choose_forest, collect, distribute
from dyninf.dual.handshakes import is_dense, shake_hands
from dyninf.dual.region import ends_around, is_tree, members, sort_by_id, truncate
from dyninf.dual.scores import factor_gap, node_gap, rescore_node
from dyninf.dual.sweeps import mplp, stars, sweep
from dyninf.engine.agenda import dismiss_all, grow_region, is_full, next_awake, requeue, take_whole_graph
from dyninf.engine.core import Core, is_proved, is_settled, read_sums, relative_gap
from dyninf.engine.ledger import grant
from dyninf.engine.trail import remember_star
from dyninf.model.graph import NONE, slots_of
from dyninf.primal.incumbent import adopt_proposal
from dyninf.primal.rounding import round_region

SCHEDULES = ("auto", "forests", "static", "stars", "mplp", "trws")
AUTO, FORESTS, STATIC, STARS, MPLP, TRWS = range(len(SCHEDULES))

_WHOLE_GRAPH = 2**30  # as a halo
_ROUND_OVERHEAD = 3  # passes: growing, rounding and scoring the region
_FOREST_PASSES = 3


@inline
def _should_go_on(core: Core, stop_at_work: int, gap: float) -> bool:
    if is_settled(core):
        core.ledger.allowance = 0
        if core.bound < math.inf:  # lifting a constraint must find the rest still awake
            dismiss_all(core.agenda)
        return False
    if core.bound >= core.cutoff:
        return False
    if core.work >= stop_at_work or core.ledger.allowance > 0 or relative_gap(core.energy, core.bound) <= gap:
        return False
    return next_awake(core.agenda) != NONE


@entry
def run_default(core: Core, work: int, gap: float) -> bool:
    """Run rounds until `work` is spent or `gap` is met. Returns whether any node is still awake."""
    agenda, region = core.agenda, core.region
    stop_at_work = core.work + work
    while _should_go_on(core, stop_at_work, gap):
        seed = next_awake(agenda)
        widespread = agenda.turn_end - agenda.head > tuning.WIDESPREAD * core.graph.node_count
        if not (widespread and take_whole_graph(agenda, core.graph, region, seed)):
            least_halo = tuning.WIDESPREAD_HALO if widespread else 0
            grow_region(agenda, core.graph, region, seed, least_halo, tuning.REGION_FOOTPRINT)
        _begin_round(core)
        tree = is_tree(core.graph, region)
        choosing = not tree and agenda.rounds == 0 and region.size <= tuning.LARGEST_FIRST_FOREST
        by_forest = tree or (choosing and _forest_is_better(core))
        if by_forest:
            _update_forest(core, ANY if tree else BY_SCORE, False)
            passes = _FOREST_PASSES
        else:
            passes = _sweep_region(core)
        closed = _end_round(core, passes, tree, tuning.PATIENCE, tuning.MOST_ROUNDS)
        if choosing:
            _record_efficiency(core, by_forest, closed / (passes + _ROUND_OVERHEAD))
    return next_awake(agenda) != NONE


@entry
def run_reference(core: Core, work: int, gap: float) -> bool:
    """The same for the published schedules. All but `forests` ignore the scores and visit everything."""
    agenda, region, dual, schedule = core.agenda, core.region, core.dual, core.schedule
    stop_at_work = core.work + work
    while _should_go_on(core, stop_at_work, gap):
        least_halo = 0 if schedule == FORESTS else _WHOLE_GRAPH
        grow_region(agenda, core.graph, region, next_awake(agenda), least_halo, tuning.REGION_WORK)
        _begin_round(core)
        if schedule <= STATIC:
            _update_forest(core, BY_SCORE if schedule == FORESTS else LEAST_RECENT, True)
            passes = _FOREST_PASSES
        else:
            sort_by_id(region)
            passes = _affordable(min(agenda.rounds + 1, tuning.REFERENCE_MOST_PASSES), 2 * region.work)
            if schedule == TRWS:
                sweep(dual, region, passes, tuning.TRWS_SLACK, tuning.TRWS_SLACK)
            else:
                for _ in range(passes):
                    if schedule == MPLP:
                        mplp(dual, region)
                    else:
                        stars(dual, region)
            round_region(dual, region, core.incumbent.proposal, False)
        tree = schedule == FORESTS and is_tree(core.graph, region)
        _end_round(core, passes, tree, tuning.REFERENCE_PATIENCE, tuning.REFERENCE_MOST_ROUNDS)
    return next_awake(agenda) != NONE


@inline
def _begin_round(core: Core) -> None:
    core.dual.gain = 0.0
    if core.trail.epoch:
        for node in members(core.region):
            remember_star(core, node)


@inline
def _affordable(repeats: int, work_each: int) -> int:
    return max(1, min(repeats, tuning.ROUND_WORK // (work_each + 1)))


@inline
def _forest_is_better(core: Core) -> bool:
    """For the first round on a small region, by what each update has lately gained per unit of work."""
    core.first_rounds += 1
    on_trial = core.first_rounds % tuning.FOREST_TRIAL_PERIOD == 0
    return (core.forest_efficiency >= core.sweep_efficiency) != on_trial


@inline
def _record_efficiency(core: Core, by_forest: bool, efficiency: float) -> None:
    memory = tuning.EFFICIENCY_MEMORY
    if by_forest:
        core.forest_efficiency = memory * core.forest_efficiency + (1 - memory) * efficiency
    else:
        core.sweep_efficiency = memory * core.sweep_efficiency + (1 - memory) * efficiency


@kernel
def _update_forest(core: Core, preference: int, published: bool) -> None:
    choose_forest(core.forest, core.dual, core.region, preference)
    collect(core.forest, core.dual, core.region, published)
    round_region(core.dual, core.region, core.incumbent.proposal, False)
    distribute(core.forest, core.dual, core.region, published)


@kernel
def _sweep_region(core: Core) -> int:
    """Returns the work done, in passes over the region."""
    agenda, region, dual = core.agenda, core.region, core.dual
    sort_by_id(region)
    coarse = region.size >= tuning.SMALLEST_COMPACT_REGION and not agenda.fine
    agenda.sweeps = max(agenda.sweeps, tuning.FIRST_SWEEPS + int(tuning.SWEEPS_PER_WIDTH * math.sqrt(region.size)))
    if coarse and lay_out(core.compact, dual, region, core.scale):
        repeats = _affordable(agenda.sweeps, region.work // tuning.COMPACT_SPEEDUP)
        sweep_compact(core.compact, dual, region, repeats, tuning.SWEEP_SLACK, tuning.RESTING_SLACK)
        passes = 1 + repeats // tuning.COMPACT_SPEEDUP
    elif not agenda.idle and core.ceiling < tuning.WIDEST_HANDSHAKE_RANGE * core.scale and is_dense(dual, region):
        passes = _affordable(agenda.sweeps, region.work)
        shake_hands(dual, region, passes)
    else:
        passes = _affordable(agenda.sweeps, region.work)
        sweep(dual, region, passes, tuning.SWEEP_SLACK, tuning.RESTING_SLACK)
    round_region(dual, region, core.incumbent.proposal, False)
    return passes


@kernel
def _end_round(core: Core, passes: int, tree: bool, patience: int, most_rounds: int) -> float:
    """Adopt the proposal, score the region and requeue its gaps. Returns the share of its gap closed."""
    agenda, region = core.agenda, core.region
    gain = adopt_proposal(core.incumbent, members(region))
    gap = _find_gaps(core)
    gain += core.dual.gain
    closed = min(max(gain, 0.0) / (max(gain, 0.0) + gap + core.negligible), 1.0)

    only_beyond_helps = tree  # the update was exact
    agenda.rounds += 1
    agenda.idle = agenda.idle + 1 if gain < core.idle_gain * gap else 0
    if agenda.idle >= patience and _is_held_by_border(core, gap):
        agenda.idle, only_beyond_helps = 0, True
    agenda.fine = gap < tuning.FINE_GAP * core.scale * region.size
    if closed < tuning.RESISTS_BELOW:
        agenda.sweeps = min(agenda.sweeps + agenda.sweeps // 2 + 1, tuning.MOST_SWEEPS)
        agenda.halo = min(2 * agenda.halo, max(agenda.halo, tuning.WIDEST_HALO))
    if only_beyond_helps:
        agenda.halo = min(2 * agenda.halo, _WHOLE_GRAPH // 2)
    sleeping = agenda.idle >= patience or agenda.rounds >= most_rounds
    core.near.seed_count = 0
    for position in range(region.size):
        node = region.nodes[position]
        effort, has_gap = agenda.efforts[node], core.has_gap[position]
        core.has_gap[position] = 0
        if has_gap:
            core.near.seeds[core.near.seed_count] = node
            core.near.seed_count += 1
        if has_gap and not sleeping and not (effort.asleep and agenda.idle):
            requeue(agenda, node)
        else:
            effort.ticket, effort.asleep = 0, has_gap

    work = (passes + _ROUND_OVERHEAD) * region.work + 1000
    core.work += work
    read_sums(core)
    if core.fusing and core.near.seed_count and not is_proved(core):
        _call_for_fusion(core, gap, work, sleeping)
    truncate(region, 0)
    return closed


@inline
def _call_for_fusion(core: Core, gap: float, round_work: int, sleeping: bool) -> None:
    """Now and then while a region resists, and before it sleeps for as long as that gains."""
    if sleeping:
        passes = tuning.LAST_FUSION_PASSES * (tuning.URGENCY if core.energy == math.inf else 1)
        grant(core.ledger, min(passes * core.region.work, tuning.LARGEST_ALLOWANCE), gap, True)
    elif core.agenda.rounds % tuning.FUSION_PERIOD == 0:
        grant(core.ledger, int(tuning.FUSION_SHARE * round_work), gap, False)


@kernel
def _is_held_by_border(core: Core, gap: float) -> bool:
    """Whether the gap would mostly close if the labels outside gave way. If not, the relaxation is loose."""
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
    return min(gap, tuning.LARGEST_COUNTED_GAP * core.scale) if gap < math.inf else core.scale


@kernel
def _find_gaps(core: Core) -> float:
    """Score the region's nodes, and flag those where the incumbent is above a height. Returns their gap."""
    graph, dual, region, labels = core.graph, core.dual, core.region, core.incumbent.labels
    total = 0.0
    for position in range(region.size):
        node = region.nodes[position]
        if rescore_node(dual, node)[labels[node]] > dual.node_heights[node]:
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
