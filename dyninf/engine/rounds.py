"""The loop: take a region of awake nodes, update it, and relabel it."""

import math

from dyninf import tuning
from dyninf._jit import entry, inline, kernel
from dyninf.dual.forests import ANY, BY_SCORE, LEAST_RECENT, choose_forest, collect, distribute
from dyninf.dual.mplp import is_dense, mplp_plus_plus
from dyninf.dual.packed_sweeps import lay_out, sweep_packed
from dyninf.dual.region import is_tree, members, sort_by_id
from dyninf.dual.sweeps import mplp, stars, sweep
from dyninf.engine.active_set import can_go_on, dismiss_all, grow_region, next_awake, take_whole_graph
from dyninf.engine.effort import WHOLE_GRAPH
from dyninf.engine.outcome import ROUND_OVERHEAD, close_round, judge_round
from dyninf.engine.state.core import SCHEDULES, Core, is_settled, relative_gap
from dyninf.engine.state.undo import remember_star
from dyninf.model.graph import NONE
from dyninf.primal.rounding import round_region

AUTO, FORESTS, STATIC, STARS, MPLP, TRWS = range(len(SCHEDULES))

_FOREST_PASSES = 3


@entry
def has_awake(core: Core) -> bool:
    """Return whether any node is awake, after dropping the work that a proof has made needless."""
    if is_settled(core):
        core.bandit.allowance = 0
        if core.bound < math.inf:  # lifting a constraint must find the rest still awake
            dismiss_all(core.active)
    if core.bandit.allowance <= 0:  # so that a checkpoint need not copy them
        core.near.seed_count = 0
    return next_awake(core.active) != NONE


@inline
def _should_go_on(core: Core, stop_at_work: int, gap: float) -> bool:
    is_enough = is_settled(core) or core.bound >= core.cutoff or relative_gap(core.energy, core.bound) <= gap
    return not (is_enough or core.work >= stop_at_work or core.bandit.allowance > 0) and can_go_on(core.active)


@entry
def run_default(core: Core, work: int, gap: float, large: int, large_ends_by: int) -> None:
    """Run rounds until `work` is spent or `gap` is met. A core that was handed a region only updates that.

    A round of `large` work or more that would end after `large_ends_by` is left for another thread, its region grown.
    """
    if core.region.size:
        _work_on_region(core)
        return
    started = core.work
    while _should_go_on(core, started + work, gap):
        _take_region(core)
        likely = likely_work(core)
        if likely >= large and core.work - started + likely > large_ends_by:
            return
        _work_on_region(core)
        close_round(core, core)


@inline
def _take_region(core: Core) -> None:
    active, seed = core.active, next_awake(core.active)
    widespread = active.turn_end - active.head > tuning.WIDESPREAD * core.graph.node_count
    if active.fences or not (widespread and take_whole_graph(active, core.graph, core.region, seed)):
        least_halo = tuning.WIDESPREAD_HALO if widespread else 0
        grow_region(active, core.graph, core.region, seed, least_halo, tuning.REGION_FOOTPRINT)
    _remember_region(core)


@kernel
def _work_on_region(core: Core) -> None:
    core.dual.gain = 0.0
    tree = is_tree(core.graph, core.region)
    choosing = not tree and core.active.effort.rounds == 0 and core.region.size <= tuning.LARGEST_FIRST_FOREST
    by_forest = tree or (choosing and _forest_is_better(core))
    if by_forest:
        _update_forest(core, ANY if tree else BY_SCORE, False)
        passes = _FOREST_PASSES
    else:
        passes = _sweep_region(core)
    closed = judge_round(core, passes, tree, tuning.PATIENCE, tuning.MOST_ROUNDS)
    if choosing:
        _record_efficiency(core, by_forest, closed / (passes + ROUND_OVERHEAD))


@entry
def run_reference(core: Core, work: int, gap: float) -> None:
    """Run the rounds of a published schedule. All but `forests` ignore the scores and visit everything."""
    active, region, dual, schedule = core.active, core.region, core.dual, core.schedule
    stop_at_work = core.work + work
    while _should_go_on(core, stop_at_work, gap):
        least_halo = 0 if schedule == FORESTS else WHOLE_GRAPH
        grow_region(active, core.graph, region, next_awake(active), least_halo, tuning.REGION_WORK)
        _remember_region(core)
        dual.gain = 0.0
        if schedule <= STATIC:
            _update_forest(core, BY_SCORE if schedule == FORESTS else LEAST_RECENT, True)
            passes = _FOREST_PASSES
        else:
            sort_by_id(region)
            passes = _affordable(min(active.effort.rounds + 1, tuning.REFERENCE_MOST_PASSES), 2 * region.work)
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
        judge_round(core, passes, tree, tuning.REFERENCE_PATIENCE, tuning.REFERENCE_MOST_ROUNDS)
        close_round(core, core)


@inline
def _remember_region(core: Core) -> None:
    if core.trail.epoch:
        for node in members(core.region):
            remember_star(core, node)


@inline
def _affordable(repeats: int, work_each: int) -> int:
    return max(1, min(repeats, tuning.ROUND_WORK // (work_each + 1)))


@inline
def likely_work(core: Core) -> int:
    """Estimate the work of a round on the region that has been grown."""
    one_pass = core.region.work
    speedup = 1 if core.active.effort.fine or core.graph.table_size else tuning.PACKED_SPEEDUP
    return (_affordable(_sweeps_for(core), one_pass // speedup) // speedup + ROUND_OVERHEAD) * one_pass


@inline
def _sweeps_for(core: Core) -> int:
    for_size = tuning.FIRST_SWEEPS + int(tuning.SWEEPS_PER_WIDTH * math.sqrt(core.region.size))
    return max(core.active.effort.sweeps, for_size)


@inline
def _forest_is_better(core: Core) -> bool:
    """Decide the first round on a small region, by what forests and sweeps have lately gained for their work."""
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
    core.region.by_forest = 1
    choose_forest(core.forest, core.dual, core.region, preference)
    collect(core.forest, core.dual, core.region, published)
    round_region(core.dual, core.region, core.incumbent.proposal, False)
    distribute(core.forest, core.dual, core.region, published)


@kernel
def _sweep_region(core: Core) -> int:
    """Update the region by the fastest sweeps that suit it. Return the work done, in passes over it."""
    active, region, dual = core.active, core.region, core.dual
    sort_by_id(region)
    coarse = region.size >= tuning.SMALLEST_PACKED_REGION and not active.effort.fine
    active.effort.sweeps = _sweeps_for(core)
    passes = _affordable(active.effort.sweeps, region.work)
    if coarse and lay_out(core.packed, dual, region, core.scale):
        repeats = _affordable(active.effort.sweeps, region.work // tuning.PACKED_SPEEDUP)
        sweep_packed(core.packed, dual, region, repeats, tuning.SWEEP_SLACK, tuning.RESTING_SLACK)
        passes = 1 + repeats // tuning.PACKED_SPEEDUP
    elif not active.effort.idle and core.ceiling < tuning.WIDEST_MPLP_RANGE * core.scale and is_dense(dual, region):
        mplp_plus_plus(dual, region, passes)
    else:
        sweep(dual, region, passes, tuning.SWEEP_SLACK, tuning.RESTING_SLACK)
    round_region(dual, region, core.incumbent.proposal, False)
    return passes
