"""The max-flow, against brute force and PyMaxflow: fresh, in slices of work, and across edits."""

import numpy as np
import pytest

from dyninf._jit import entry
from dyninf.primal import maxflow
from dyninf.primal.maxflow import add_edge, begin, change_edge, change_excess, count_edge, lay_out, plant, push_flow

pytestmark = pytest.mark.boundscheck


@entry
def build(network, excess, ends, capacities, arcs):
    begin(network, len(excess))
    for edge in range(len(arcs)):
        count_edge(network, ends[2 * edge], ends[2 * edge + 1])
    lay_out(network)
    for edge in range(len(arcs)):
        arcs[edge] = add_edge(
            network, ends[2 * edge], ends[2 * edge + 1], capacities[2 * edge], capacities[2 * edge + 1]
        )
    for vertex in range(len(excess)):
        network.vertices[vertex].excess += excess[vertex]
    plant(network)


@entry
def edit(network, excess, capacities, arcs):
    for vertex in range(len(excess)):
        if excess[vertex]:
            change_excess(network, vertex, excess[vertex])
    for edge in range(len(arcs)):
        if capacities[2 * edge] or capacities[2 * edge + 1]:
            change_edge(network, arcs[edge], capacities[2 * edge], capacities[2 * edge + 1])


class Cut:
    def __init__(self, seed, size, values):
        self.rng, self.values = np.random.default_rng(seed), values
        tails = self.rng.integers(0, size, 2 * size)
        self.ends = np.stack([tails, (tails + self.rng.integers(1, min(size, 9), len(tails))) % size], axis=1)
        self.excess, self.capacities = self.draw(size) - self.draw(size), self.draw(self.ends.shape)
        self.network, self.arcs = maxflow.new_network(), np.empty(len(tails), np.int64)
        maxflow.fit_network(self.network, size, len(tails))
        build(self.network, self.excess, self.ends.ravel(), self.capacities.ravel(), self.arcs)

    def draw(self, shape):
        return self.rng.random(shape) if self.values is None else self.rng.choice(self.values, shape)

    def change(self, share):
        excess, capacities = (
            np.where(self.rng.random(old.shape) < share, new, old)
            for old, new in (
                (self.excess, self.draw(len(self.excess)) - self.draw(len(self.excess))),
                (self.capacities, self.draw(self.ends.shape)),
            )
        )
        edit(self.network, excess - self.excess, (capacities - self.capacities).ravel(), self.arcs)
        self.excess, self.capacities = excess, capacities

    def cost(self, in_sink):
        tail, head = in_sink[..., self.ends[:, 0]], in_sink[..., self.ends[:, 1]]
        return in_sink @ self.excess + (~tail & head) @ self.capacities[:, 0] + (tail & ~head) @ self.capacities[:, 1]

    def assert_costs(self, expected):
        trees = self.network.vertices["tree"][: len(self.excess)]
        for in_sink in (trees == maxflow.SINK, trees != maxflow.SOURCE):
            assert self.cost(in_sink) == pytest.approx(expected, abs=1e-9)


def by_pymaxflow(cut):
    graph = pytest.importorskip("maxflow").Graph[float]()
    nodes = graph.add_nodes(len(cut.excess))
    graph.add_grid_tedges(nodes, np.maximum(cut.excess, 0), np.maximum(-cut.excess, 0))
    graph.add_edges(*cut.ends.T, *cut.capacities.T)
    return graph.maxflow() + np.minimum(cut.excess, 0).sum()


VALUES = pytest.mark.parametrize("values", [None, [0.1, 1.0, 0.0], [0.0, 1.0, 2.0]])


@VALUES
@pytest.mark.interpreted
def test_cuts_are_minimal_after_each_edit(values):
    every_cut = np.indices((2,) * 7).reshape(7, -1).T.astype(bool)
    for seed in range(30):
        cut = Cut(seed, 7, values)
        for _ in range(8):
            assert push_flow(cut.network, 10**9)
            cut.assert_costs(cut.cost(every_cut).min())
            cut.change(0.2)


@VALUES
@pytest.mark.parametrize("share", [0.01, 0.3])
def test_it_agrees_with_pymaxflow_when_edited_part_way(values, share):
    cut = Cut(0, 400, values)
    assert not push_flow(cut.network, 100)
    for _ in range(15):
        cut.change(share)
        while not push_flow(cut.network, 500):
            pass
        cut.assert_costs(by_pymaxflow(cut))
        cut.change(share)
        push_flow(cut.network, 100)


def test_a_small_edit_takes_little_work():
    cut = Cut(0, 3000, None)
    push_flow(cut.network, 10**9)
    cut.change(0.002)
    assert push_flow(cut.network, cut.network.work // 20)
    cut.assert_costs(by_pymaxflow(cut))


def test_its_clock_may_run_over():
    cut = Cut(0, 400, None)
    cut.network.time = 2**31 - 50
    assert push_flow(cut.network, 10**9)
    assert cut.network.time < 10**6
    cut.assert_costs(by_pymaxflow(cut))
