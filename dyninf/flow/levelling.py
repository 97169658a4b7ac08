"""Levelling: evening out the excess at the two ends of each edge, as far as it has room.

That cancels most excess of the wrong sign far more cheaply than augmenting paths, and leaves a margin for the
next costs. One pass takes every edge, and more passes only the *doubtful* ones, whose ends were not clearly on
one side.
"""

from dyninf import tuning
from dyninf._jit import inline, kernel, span
from dyninf.flow.network import Network, ends_of

_COARSE = 2.0**48  # Adding this many capacities to a number rounds it to 1/16 or 1/32 of a capacity.
_BATCH = 256  # This many edges stay in the nearest cache.


@kernel
def level(network: Network, first_edge: int, stop_edge: int) -> int:
    """Level a range of edges, list the doubtful ones in `network.doubtful`, and return their number."""
    doubtful, count = span(network.doubtful, first_edge, stop_edge - first_edge), 0
    for start in range(first_edge, stop_edge, _BATCH):
        for parity in range(2):  # Consecutive edges often share a vertex, and would wait for each other.
            for edge in range(start + parity, min(start + _BATCH, stop_edge), 2):
                doubtful[count] = edge
                count += int(_level_edge(network, edge))
    return count


@kernel
def level_again(network: Network, first_edge: int, count: int) -> None:
    """Level once more the `count` doubtful edges that `level` listed from `first_edge` on."""
    for edge in span(network.doubtful, first_edge, count):
        _level_edge(network, edge)


@inline
def _level_edge(network: Network, index: int) -> bool:
    """Return whether the edge was doubtful. Steps are coarse, as each tiny excess would need a path of its own."""
    excess, edge, (first, second) = network.excess, network.edges[index], ends_of(network, index)
    capacity, old, here, there = edge.capacity, edge.flow, excess[first], excess[second]
    step = (tuning.LEVELLING * (here - there) + _COARSE * capacity) - _COARSE * capacity
    flow = edge.flow = min(max(old + step, -capacity), capacity)
    excess[first], excess[second] = here - (flow - old), there + (flow - old)
    return bool(here * there <= tuning.DOUBT * capacity * capacity)
