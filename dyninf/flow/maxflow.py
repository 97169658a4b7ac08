"""Maximum flows by two search trees (Boykov and Kolmogorov).

Call `plant` on the vertices, `watch` on the edges, and then `push_flow`. A search goes only where arcs are linked,
so several can work on separate blocks of one network at once.
"""

from dyninf._jit import Struct, chain, entry, inline, kernel, span
from dyninf.flow.fifo import Fifo, put, take
from dyninf.flow.network import LARGEST, Network, ends_of, room, send
from dyninf.model.graph import NONE

SOURCE, FREE, SINK = 1, 0, -1  # The trees. Once the flow is maximal, the FREE vertices may all join either side.
_ROOT, _ORPHAN = -1, -2  # These stand in place of a parent. A root's depth is _ROOT too.
_LAST_TIME = 2**31 - 2
_VISIT_WORK, _STEP_WORK = 20, 6
_MANY_ARCS = 16  # A hub with more resumes where it stopped, or it would take quadratic work.


class SearchTrees(Struct):
    network: Network
    first: int  # The search covers the vertices from `first` up to `stop`.
    stop: int
    active: Fifo  # The vertices from which a tree may still grow.
    orphans: Fifo
    resume_at: int  # The arc at which the first active vertex goes on if it is a hub, or else NONE.
    time: int
    work: int  # It is never reset.


def new_search(network: Network) -> SearchTrees:
    return SearchTrees(network=network, active=Fifo(), orphans=Fifo(), resume_at=NONE)


def fit_search(search: SearchTrees, vertices: int) -> None:
    for fifo in (search.active, search.orphans):
        fifo.reserve_scratch("items", vertices + 1)


@inline
def take_over(search: SearchTrees, first: int, stop: int, time: int) -> None:
    """Start a search on these vertices, none of which may be active or have a later time."""
    search.first, search.stop, search.time, search.resume_at = first, stop, time, NONE
    search.active.front = search.active.back = search.orphans.front = search.orphans.back = 0


@kernel
def plant(search: SearchTrees, first: int, stop: int) -> None:
    """Make a root of each vertex that has an excess."""
    network = search.network
    take_over(search, first, stop, 0)
    for vertex in range(first, stop):
        network.trees[vertex] = int(network.excess[vertex] > 0) - int(network.excess[vertex] < 0)
    for vertex in range(first, stop):  # Kept apart, these two loops compile to plain fills.
        network.is_active[vertex] = 0
    for branch in span(network.branches, first, stop - first):
        branch.parent = branch.arc = branch.time = branch.depth = _ROOT
    search.work += stop - first


@kernel
def watch(search: SearchTrees, first_edge: int, stop_edge: int) -> None:
    """Activate an end of each edge along which a tree can grow."""
    network = search.network
    for edge in range(first_edge, stop_edge):
        first, second = ends_of(network, edge)
        tree, other = network.trees[first], network.trees[second]
        if tree != other and room(network, 2 * edge + int(tree < other)) > 0:
            _activate(search, first if tree != FREE else second)
    search.work += stop_edge - first_edge


@inline
def mirror_trees(search: SearchTrees, edge_count: int) -> None:
    """Copy the trees of a maximal flow to the network's mirror image, which follows it with all signs reversed."""
    network, size = search.network, search.stop
    for vertex in range(size):
        branch, image = network.branches[vertex], network.branches[size + vertex]
        network.trees[size + vertex], network.is_active[size + vertex] = -network.trees[vertex], 0
        image.parent = image.arc = _ROOT
        if branch.parent >= 0:
            image.parent, image.arc = branch.parent + size, (branch.arc ^ 1) + 2 * edge_count
        image.time, image.depth = branch.time, branch.depth
    search.stop = 2 * size


@inline
def _activate(search: SearchTrees, vertex: int) -> None:
    if not search.network.is_active[vertex]:
        search.network.is_active[vertex] = 1
        put(search.active, vertex)


@inline
def _orphan(search: SearchTrees, vertex: int) -> None:
    search.network.branches[vertex].parent = _ORPHAN
    put(search.orphans, vertex)


@inline
def _outward(arc: int, tree: int) -> int:
    """Return `arc` or its reverse, whichever needs room if `tree` is to grow along `arc`."""
    return arc ^ int(tree == SINK)


@entry
def push_flow(search: SearchTrees, most_work: int) -> bool:
    """Augment, and return whether the flow is maximal. If it is not, the work ran out: call again."""
    network, active, started = search.network, search.active, search.work
    while active.front != active.back:
        if search.work - started >= most_work:
            return False
        vertex, resume_at, search.resume_at = active.items[active.front], search.resume_at, NONE
        bridge = _grow(search, vertex, resume_at) if network.trees[vertex] != FREE else -1
        if bridge < 0:
            if resume_at == NONE:  # Otherwise its earlier arcs need another look.
                network.is_active[take(active)] = 0
            continue
        _augment(search, bridge)
        _tick(search)
        while search.orphans.front != search.orphans.back:
            _adopt(search, take(search.orphans))
    return True


@inline
def _tick(search: SearchTrees) -> None:
    if search.time == _LAST_TIME:
        search.time = 0
        for branch in span(search.network.branches, search.first, search.stop - search.first):
            branch.time = branch.depth = _ROOT
    search.time += 1


@inline
def _grow(search: SearchTrees, vertex: int, resume_at: int) -> int:
    """Claim the free neighbours, and return an arc with room from the source's tree to the sink's, or -1."""
    network = search.network
    branch, tree = network.branches[vertex], network.trees[vertex]
    search.work, passed = search.work + _VISIT_WORK, 0
    for arc in chain(network.arcs, network.first_arcs[vertex] if resume_at == NONE else resume_at):
        outward, head, passed = _outward(arc, tree), network.arcs[arc].head, passed + 1
        other = network.branches[head]
        search.work += _STEP_WORK
        is_near = (other.time > branch.time) | (other.depth <= branch.depth + 1)
        if (network.trees[head] == tree) & is_near or room(network, outward) <= 0:
            continue
        if network.trees[head] == -tree:
            search.resume_at = arc if passed > _MANY_ARCS or resume_at != NONE else NONE
            return outward
        if network.trees[head] == FREE:
            network.trees[head] = tree
            _activate(search, head)
        other.parent, other.arc, other.time, other.depth = vertex, outward, branch.time, branch.depth + 1
    return -1


@inline
def _augment(search: SearchTrees, bridge: int) -> None:
    network, branches = search.network, search.network.branches
    amount, steps = room(network, bridge), 0
    ends = network.arcs[bridge ^ 1].head, network.arcs[bridge].head
    for end in ends:
        vertex = end
        while branches[vertex].parent != _ROOT:
            amount, steps = min(amount, room(network, branches[vertex].arc)), steps + 1
            vertex = branches[vertex].parent
        amount = min(amount, abs(network.excess[vertex]))
    send(network, bridge, amount)
    for end in ends:
        vertex = end
        while branches[vertex].parent != _ROOT:
            parent = branches[vertex].parent
            if send(network, branches[vertex].arc, amount):
                _orphan(search, vertex)
            vertex = parent
        network.excess[vertex] -= network.trees[vertex] * amount
        if network.excess[vertex] == 0:
            _orphan(search, vertex)
    search.work += _VISIT_WORK + 2 * _STEP_WORK * steps


@inline
def _depth_of(search: SearchTrees, start: int) -> int:
    """Return the vertex's depth, or LARGEST if it hangs from an orphan, and note the depths on its path."""
    branches, time, steps = search.network.branches, search.time, 0
    top = branches[start]
    while top.time != time and top.parent >= 0:
        top, steps = branches[top.parent], steps + 1
    search.work += _STEP_WORK * steps
    if top.parent == _ORPHAN:
        return LARGEST
    top.time, branch = time, branches[start]
    for above in range(steps, 0, -1):
        branch.time, branch.depth = time, top.depth + above
        branch = branches[branch.parent]
    return int(top.depth + steps)


@inline
def _adopt(search: SearchTrees, vertex: int) -> None:
    """Hang an orphan from its shallowest neighbour, or else set it free. A hub looks only at its first few."""
    network = search.network
    branch, tree, least, best = network.branches[vertex], network.trees[vertex], LARGEST, -1
    search.work += _VISIT_WORK
    # Go round from the last parent: on a hub, the arcs before that one are likely to be used up.
    start = arc = _outward(branch.arc, -tree) if branch.arc >= 0 else network.first_arcs[vertex]
    passed = 0
    while arc != NONE:
        passed += 1
        if (network.trees[network.arcs[arc].head] == tree) & (room(network, _outward(arc, -tree)) > 0):
            depth = _depth_of(search, network.arcs[arc].head)
            if depth < least:
                least, best = depth, arc
        arc = network.arcs[arc].next if network.arcs[arc].next != NONE else network.first_arcs[vertex]
        if arc == start or least == _ROOT or (passed > _MANY_ARCS and best >= 0):
            break
    search.work += _STEP_WORK * passed
    if best >= 0:
        branch.parent, branch.arc = network.arcs[best].head, _outward(best, -tree)
        branch.time, branch.depth = search.time, least + 1
        return
    network.trees[vertex] = FREE
    for arc in chain(network.arcs, network.first_arcs[vertex]):
        head = network.arcs[arc].head
        if network.trees[head] != FREE:
            if room(network, _outward(arc ^ 1, network.trees[head])) > 0:
                _activate(search, head)
            if network.branches[head].parent == vertex:
                _orphan(search, head)
