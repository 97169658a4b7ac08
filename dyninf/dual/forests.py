"""Kruskal's forest of greatest disagreement, and the tree block update on it.

A factor of any order can join the forest, if its nodes in the region all lie in different trees.
"""

from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import Floats, Ints, Records, chain, inline, kernel
from dyninf.dual.messages import Dual, load_belief, pull, pull_share, push, to_excess
from dyninf.dual.region import Region, ends_around, members, reorder
from dyninf.dual.scores import factor_score, node_score
from dyninf.fields import Per, State, lasting, scratch
from dyninf.model.graph import NONE, Graph, slots_of

_CANDIDATE = np.dtype([("score", np.float64), ("factor", np.int64)])
_VERTEX = np.dtype(
    [
        ("leader", np.int32),  # union-find, over positions before rooting
        ("mark", np.int32),
        ("parent_slot", np.int32),  # its slot in the factor towards the root; positions after rooting
        ("parent", np.int32),
        ("subtree", np.int64),  # nodes in it
    ]
)

BY_SCORE, LEAST_RECENT, ANY = range(3)  # how factors are preferred; on a tree, all are taken anyway


class SpanningForest(State):
    number: int = lasting(valid=(0, 2**62))  # of forests chosen so far
    last_chosen: Ints = lasting(Per.FACTOR, (0, lambda core: core.forest.number))  # the last forest that held each
    candidates: Annotated[Records, _CANDIDATE] = scratch(Per.FACTOR, zeroed=False)
    vertices: Annotated[Records, _VERTEX] = scratch(Per.NODE, zeroed=False)
    node_scores: Floats = scratch(Per.NODE, zeroed=False)


@inline
def _holds(forest: SpanningForest, graph: Graph, slot: int) -> bool:
    return bool(forest.last_chosen[graph.slots[slot].factor] == forest.number)


@kernel
def choose_forest(forest: SpanningForest, dual: Dual, region: Region, preference: int) -> None:
    """Choose and root the forest. The region's order becomes one with parents first."""
    forest.number += 1
    for position in range(region.size):
        forest.vertices[position].leader, forest.vertices[position].mark = position, NONE
    scored, listed = _list_candidates(forest, dual, region, preference)
    candidates, trees = forest.candidates, region.size
    for top in range(scored // 2 - 1, -1, -1):
        _sift_down(candidates, top, scored)
    heap_size = scored
    while heap_size and trees > 1:  # a heap, since stopping early then saves the rest of the sort
        trees -= _join(forest, dual.graph, region, candidates[0].factor)
        heap_size -= 1
        _swap(candidates, 0, heap_size)
        _sift_down(candidates, 0, heap_size)
    for index in range(scored, listed):  # the halo, where all scores are 0
        if trees > 1:
            trees -= _join(forest, dual.graph, region, candidates[index].factor)
    _root(forest, dual.graph, region)


@kernel
def _list_candidates(forest: SpanningForest, dual: Dual, region: Region, preference: int) -> tuple[int, int]:
    """List the factors inside the region, those with a positive score first. Return how many of those, and of all."""
    graph = dual.graph
    if preference == BY_SCORE:
        for position in range(region.size):
            forest.node_scores[position] = node_score(dual, region.nodes[position])
    scored = listed = 0
    for node in members(region):
        for own_slot in chain(graph.slots, graph.nodes[node].first_slot):
            before, after = ends_around(graph, region, own_slot)
            if before or not after:
                continue
            factor, score = graph.slots[own_slot].factor, 0.0
            if preference == LEAST_RECENT:
                score = float(forest.number - forest.last_chosen[factor])
            elif preference == BY_SCORE:
                score = factor_score(dual, factor)
                for slot in slots_of(graph, factor):
                    rank = region.rank[graph.slots[slot].node]
                    score += forest.node_scores[rank - 1] if rank else 0.0
            forest.candidates[listed].score, forest.candidates[listed].factor = score, factor
            if score > 0:
                _swap(forest.candidates, scored, listed)
                scored += 1
            listed += 1
    return scored, listed


@inline
def _swap(candidates: Records, i: int, j: int) -> None:
    a, b = candidates[i], candidates[j]
    a.score, b.score = b.score, a.score
    a.factor, b.factor = b.factor, a.factor


@kernel
def _sift_down(heap: Records, top: int, size: int) -> None:
    """Move entry `top` of `heap` (size,) down until it scores no less than its children."""
    while 2 * top + 1 < size:
        child = 2 * top + 1
        if child + 1 < size and heap[child + 1].score > heap[child].score:
            child += 1
        if heap[child].score <= heap[top].score:
            return
        _swap(heap, top, child)
        top = child


@inline
def _leader(vertices: Records, position: int) -> int:
    while vertices[position].leader != position:
        vertices[position].leader = vertices[vertices[position].leader].leader
        position = int(vertices[position].leader)
    return position


@kernel
def _join(forest: SpanningForest, graph: Graph, region: Region, factor: int) -> int:
    """Add the factor unless it closes a cycle. Return by how many the number of trees fell."""
    vertices, joined, merged = forest.vertices, NONE, 0
    for slot in slots_of(graph, factor):
        rank = region.rank[graph.slots[slot].node]
        if rank:
            joined = _leader(vertices, rank - 1)
            if vertices[joined].mark == factor:
                return 0
            vertices[joined].mark = factor
            merged += 1
    for slot in slots_of(graph, factor):
        rank = region.rank[graph.slots[slot].node]
        if rank:
            vertices[_leader(vertices, rank - 1)].leader = joined
    forest.last_chosen[factor] = forest.number
    return merged - 1


@kernel
def _root(forest: SpanningForest, graph: Graph, region: Region) -> None:
    vertices, order = forest.vertices, region.spare
    count = 0
    for start in range(region.size):
        if vertices[start].leader != start:
            continue
        head, order[count], vertices[count].parent_slot = count, region.nodes[start], NONE
        count += 1
        while head < count:
            vertices[head].subtree = 1
            for own_slot in chain(graph.slots, graph.nodes[order[head]].first_slot):
                if own_slot != vertices[head].parent_slot and _holds(forest, graph, own_slot):
                    for slot in slots_of(graph, graph.slots[own_slot].factor):
                        if slot != own_slot and region.rank[graph.slots[slot].node]:
                            order[count] = graph.slots[slot].node
                            vertices[count].parent_slot, vertices[count].parent = slot, head
                            count += 1
            head += 1
    for position in range(region.size - 1, -1, -1):
        if vertices[position].parent_slot != NONE:
            vertices[vertices[position].parent].subtree += vertices[position].subtree
    reorder(region, order)


@kernel
def collect(forest: SpanningForest, dual: Dual, region: Region, published: bool) -> None:
    """Move everything to the roots, whose heights become the forest's exact minimum.

    The published update leaves the factors outside the forest alone; ours pulls them in too.
    """
    graph = dual.graph
    for position in range(region.size - 1, -1, -1):
        node, parent_slot = region.nodes[position], forest.vertices[position].parent_slot
        for slot in chain(graph.slots, graph.nodes[node].first_slot):
            lone = graph.factors[graph.slots[slot].factor].order == 1
            if slot != parent_slot and (not published or lone or _holds(forest, graph, slot)):
                pull(dual, slot)
        if parent_slot != NONE:
            excess = load_belief(dual, node)
            to_excess(dual, excess)
            push(dual, parent_slot, excess, 1.0)


@kernel
def distribute(forest: SpanningForest, dual: Dual, region: Region, published: bool) -> None:
    """Hand each subtree a share in proportion to its size, as Sontag and Jaakkola do.

    Ours also caps that share and pulls back what the children cannot use. Both leave more in
    each node for the next forest.
    """
    graph = dual.graph
    for position in range(region.size):
        vertex, node = forest.vertices[position], region.nodes[position]
        left = vertex.subtree
        if left == 1:
            continue
        excess = load_belief(dual, node)
        to_excess(dual, excess)
        for own_slot in chain(graph.slots, graph.nodes[node].first_slot):
            if own_slot == vertex.parent_slot or not _holds(forest, graph, own_slot):
                continue
            below = 0
            for slot in slots_of(graph, graph.slots[own_slot].factor):
                below += _subtree_at(forest, graph, region, slot) if slot != own_slot else 0
            share = below / left if published else min(below / left, tuning.LARGEST_CHILD_SHARE)
            left -= below
            push(dual, own_slot, excess, share)
            excess[:] = excess * (1.0 - share)
            _hand_down(forest, dual, region, own_slot, below)
            if not published:
                pull(dual, own_slot)


@inline
def _subtree_at(forest: SpanningForest, graph: Graph, region: Region, slot: int) -> int:
    rank = region.rank[graph.slots[slot].node]
    return int(forest.vertices[rank - 1].subtree) if rank else 0


@inline
def _hand_down(forest: SpanningForest, dual: Dual, region: Region, parent_slot: int, below: int) -> None:
    """Pull a factor into its children. Each leaves enough in it for the rest; the last takes all."""
    graph = dual.graph
    for slot in slots_of(graph, graph.slots[parent_slot].factor):
        subtree = _subtree_at(forest, graph, region, slot) if slot != parent_slot else 0
        if subtree:
            pull_share(dual, slot, subtree / below)
        below -= subtree
