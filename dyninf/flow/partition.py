"""A graph's pairwise factors as the edges of a network, in blocks that separate threads can work on.

A block is a range of nodes, with the edges among them. All other edges form the *seam*. An edge has its factor's
id.
"""

from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import Ints32, Records, Struct, chain, entry, inline
from dyninf.flow.network import Network, ends_of, fit_network, link, set_ends
from dyninf.model.graph import NONE, Graph

RUN = np.dtype([("first", np.int32), ("stop", np.int32), ("next", np.int32), ("doubtful", np.int32)])


class Partition(Struct):
    network: Network
    count: int
    reciprocal: int  # One over a block's size, in units of 2**-32.
    runs: Annotated[Records, RUN]
    first_runs: Ints32  # The first run of consecutive edges of each block, and then of the seam.
    last_runs: Ints32
    is_joined: int  # Whether the seam's arcs are linked.


def new_partition(graph: Graph, count: int) -> Partition:
    """Return a partition into `count` blocks, or into fewer if the seam would be too wide."""
    partition = Partition(network=Network(), count=count, reciprocal=(count << 32) // graph.node_count)
    fit_network(partition.network, graph.node_count, graph.factor_count)
    partition.network.first_arcs.fill(NONE)
    partition.first_runs, partition.last_runs = np.full((2, count + 1), NONE, np.int32)
    partition.reserve_scratch("runs", graph.factor_count)
    widest = int(tuning.WIDEST_SEAM * graph.factor_count) if count > 1 else graph.factor_count
    return partition if _lay_out(partition, graph, widest) else new_partition(graph, count // 2)


def nodes_of(partition: Partition, block: int, node_count: int) -> tuple[int, int]:
    """Return the block's first node and the one after its last."""
    first, stop = (min(-((-index << 32) // partition.reciprocal), node_count) for index in (block, block + 1))
    return first, stop


@inline
def _block_of(partition: Partition, node: int) -> int:
    return int(node) * partition.reciprocal >> 32


@entry
def _lay_out(partition: Partition, graph: Graph, widest_seam: int) -> bool:
    network, runs, run_count, seam = partition.network, partition.runs, 0, 0
    for factor in range(graph.factor_count):
        record, owner = graph.factors[factor], partition.count
        if record.order == 2:
            first, second = graph.slots[record.first_slot].node, graph.slots[record.first_slot + 1].node
            set_ends(network, factor, first, second)
            if _block_of(partition, first) == _block_of(partition, second):
                owner = _block_of(partition, first)
                link(network, factor)
        elif record.potential == NONE:
            continue  # The factor was removed. One of another order goes to the seam, which refuses it.
        seam += int(owner == partition.count)
        if seam > widest_seam:
            return False
        last = partition.last_runs[owner]
        if last == NONE or runs[last].stop != factor:
            if last == NONE:
                partition.first_runs[owner] = run_count
            else:
                runs[last].next = run_count
            last = partition.last_runs[owner] = run_count
            runs[last].first, runs[last].next = factor, NONE
            run_count += 1
        runs[last].stop = factor + 1
    return True


@inline
def join(partition: Partition) -> None:
    """Link the seam's edges, so that a search can cross between blocks."""
    for run in chain(partition.runs, partition.first_runs[partition.count]):
        for edge in range(partition.runs[run].first, partition.runs[run].stop):
            link(partition.network, edge)
    partition.is_joined = 1


@entry
def separate(partition: Partition) -> None:
    """Unlink the seam's edges, if they are linked."""
    network = partition.network
    for run in chain(partition.runs, partition.first_runs[partition.count] if partition.is_joined else NONE):
        for edge in range(partition.runs[run].first, partition.runs[run].stop):
            for vertex in ends_of(network, edge):
                arc = network.first_arcs[vertex]  # The seam's arcs were linked last, so they come first.
                network.first_arcs[vertex] = network.arcs[arc].next
    partition.is_joined = 0
