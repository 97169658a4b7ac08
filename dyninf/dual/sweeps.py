"""Updates that visit a region in a fixed order: sweeps (TRW-S, SRMP), MPLP and stars."""

from dyninf._jit import chain, entry, inline, kernel, span
from dyninf.dual.messages import Dual, load_belief, pull, pull_share, pulled_message, push, take_share, to_excess
from dyninf.dual.region import Region, ends_around, members, reorder
from dyninf.model.graph import is_decided, row_within, rows_of, slots_of


@entry
def sweep(dual: Dual, region: Region, repeats: int, slack: float, resting_slack: float) -> None:
    """Pass forward and backward. Each node pulls from the factors behind it, and pushes into those ahead."""
    set_aside_decided(dual, region)
    for repeat in range(repeats):
        for node in members(region):
            _visit(dual, region, node, True, repeat == 0, slack)
        last_slack = resting_slack if repeat == repeats - 1 else slack
        for position in range(region.size - 1, -1, -1):
            _visit(dual, region, region.nodes[position], False, False, last_slack)
    reorder(region, members(region))


@kernel
def set_aside_decided(dual: Dual, region: Region) -> None:
    """Let each node with one label left push that into its factors. It then counts as border until `reorder`."""
    for node in members(region):
        if is_decided(dual.graph, node):
            for slot in chain(dual.graph.slots, dual.graph.nodes[node].first_slot):
                pull(dual, slot)
            excess = load_belief(dual, node)
            to_excess(dual, excess)
            for slot in chain(dual.graph.slots, dual.graph.nodes[node].first_slot):
                push(dual, slot, excess, 1.0)
            region.rank[node] = 0


@kernel
def _visit(dual: Dual, region: Region, node: int, forward: bool, entering: bool, slack: float) -> None:
    if not region.rank[node]:
        return
    graph = dual.graph
    first_slot = graph.nodes[node].first_slot
    behind = ahead = 0
    for slot in chain(graph.slots, first_slot):
        before, after = ends_around(graph, region, slot)
        is_behind = (before if forward else after) > 0
        if is_behind or entering:  # on entry, this takes in the region's border too
            pull(dual, slot)
        behind += int(is_behind)
        ahead += int((after if forward else before) > 0)
    if ahead:
        excess = load_belief(dual, node)
        to_excess(dual, excess)
        share = 1.0 / (max(behind, ahead) + slack)
        for slot in chain(graph.slots, first_slot):
            before, after = ends_around(graph, region, slot)
            if after if forward else before:
                push(dual, slot, excess, share)


@inline
def _push_everything(dual: Dual, slot: int) -> None:
    excess = load_belief(dual, dual.graph.slots[slot].node)
    to_excess(dual, excess)
    push(dual, slot, excess, 1.0 - 2.0**-45)  # what stays outweighs the rounding of huge costs


@entry
def mplp(dual: Dual, region: Region) -> None:
    """Each factor takes its nodes' beliefs, and hands each an equal share of its min-marginal."""
    graph = dual.graph
    for node in members(region):
        for own_slot in chain(graph.slots, graph.nodes[node].first_slot):
            before, after = ends_around(graph, region, own_slot)
            if before:
                continue
            factor = graph.slots[own_slot].factor
            pulled = span(dual.rows, 0, len(rows_of(graph, factor, dual.messages)))
            for slot in slots_of(graph, factor):
                if region.rank[graph.slots[slot].node]:
                    _push_everything(dual, slot)
            for slot in slots_of(graph, factor):
                pulled_message(dual, slot, row_within(graph, factor, pulled, slot))
            for slot in slots_of(graph, factor):
                if region.rank[graph.slots[slot].node]:
                    take_share(dual, slot, row_within(graph, factor, pulled, slot), 1.0 / (after + 1))


@kernel
def stars(dual: Dual, region: Region) -> None:
    """Make the tree update on each node's star: collect its neighbours' beliefs, then share them out."""
    graph = dual.graph
    for centre in members(region):
        first_slot = graph.nodes[centre].first_slot
        arms = 0
        for own_slot in chain(graph.slots, first_slot):
            for slot in slots_of(graph, graph.slots[own_slot].factor):
                if slot != own_slot and region.rank[graph.slots[slot].node]:
                    _push_everything(dual, slot)
            pull(dual, own_slot)
            arms += 1
        excess = load_belief(dual, centre)
        to_excess(dual, excess)
        for own_slot in chain(graph.slots, first_slot):
            push(dual, own_slot, excess, 1.0 / (arms + 1))
            before, after = ends_around(graph, region, own_slot)
            left = before + after
            for slot in slots_of(graph, graph.slots[own_slot].factor):
                if slot != own_slot and region.rank[graph.slots[slot].node]:
                    pull_share(dual, slot, 1.0 / left)
                    left -= 1
