"""The max-flow, against brute force and PyMaxflow: fresh, levelled, in slices of work, and from an old flow."""

import numpy as np
import pytest

from dyninf._jit import entry
from dyninf.flow import maxflow
from dyninf.flow.levelling import level, level_again
from dyninf.flow.maxflow import plant, push_flow, watch
from dyninf.flow.network import Network, add_edge, fit_network, set_vertex

pytestmark = pytest.mark.boundscheck


@entry
def build(search, excess, ends, capacities, flows, levellings):
    network = search.network
    for vertex in range(len(excess)):
        set_vertex(network, vertex, excess[vertex])
    for edge in range(len(flows)):
        add_edge(network, edge, ends[2 * edge], ends[2 * edge + 1], capacities[edge], flows[edge])
        network.excess[ends[2 * edge]] -= flows[edge]
        network.excess[ends[2 * edge + 1]] += flows[edge]
    for _ in range(levellings):
        level_again(network, 0, level(network, 0, len(flows)))
    plant(search, 0, len(excess))
    watch(search, 0, len(flows))


class Cut:
    def __init__(self, seed, size, values, levellings=0):
        self.rng, self.values, self.levellings = np.random.default_rng(seed), values, levellings
        tails = self.rng.integers(0, size, 2 * size)
        self.ends = np.stack([tails, (tails + self.rng.integers(1, min(size, 9), len(tails))) % size], axis=1)
        self.excess, self.capacities = self.draw(size) - self.draw(size), self.draw(len(tails)) / 2
        self.network = Network()
        self.search = maxflow.new_search(self.network)
        fit_network(self.network, size, len(tails))
        maxflow.fit_search(self.search, size)
        self.build(np.zeros(len(tails)))

    def build(self, flows):
        build(self.search, self.excess, self.ends.ravel(), self.capacities, flows, self.levellings)

    def draw(self, shape):
        return self.rng.random(shape) if self.values is None else self.rng.choice(self.values, shape)

    def change(self, share):
        size, count = len(self.excess), len(self.ends)
        self.excess = np.where(self.rng.random(size) < share, self.draw(size) - self.draw(size), self.excess)
        self.capacities = np.where(self.rng.random(count) < share, self.draw(count) / 2, self.capacities)
        self.build(np.clip(self.network.edges["flow"][:count], -self.capacities, self.capacities))

    def cost(self, in_sink):
        return (
            in_sink @ self.excess + (in_sink[..., self.ends[:, 0]] != in_sink[..., self.ends[:, 1]]) @ self.capacities
        )

    def assert_costs(self, expected):
        trees = self.network.trees[: len(self.excess)]
        for in_sink in (trees == maxflow.SINK, trees != maxflow.SOURCE):
            assert self.cost(in_sink) == pytest.approx(expected, abs=1e-9)


def by_pymaxflow(cut):
    graph = pytest.importorskip("maxflow").Graph[float]()
    nodes = graph.add_nodes(len(cut.excess))
    graph.add_grid_tedges(nodes, np.maximum(cut.excess, 0), np.maximum(-cut.excess, 0))
    graph.add_edges(*cut.ends.T, cut.capacities, cut.capacities)
    return graph.maxflow() + np.minimum(cut.excess, 0).sum()


VALUES = pytest.mark.parametrize("values", [None, [0.1, 1.0, 0.0], [0.0, 1.0, 2.0]])
LEVELLINGS = pytest.mark.parametrize("levellings", [0, 1])


@VALUES
@LEVELLINGS
@pytest.mark.interpreted
def test_cuts_are_minimal_after_each_edit(values, levellings):
    every_cut = np.indices((2,) * 7).reshape(7, -1).T.astype(bool)
    for seed in range(30):
        cut = Cut(seed, 7, values, levellings)
        for _ in range(8):
            assert push_flow(cut.search, 10**9)
            cut.assert_costs(cut.cost(every_cut).min())
            cut.change(0.2)


@VALUES
@LEVELLINGS
@pytest.mark.parametrize("share", [0.01, 0.3])
def test_it_agrees_with_pymaxflow_when_edited_part_way(values, levellings, share):
    cut = Cut(0, 400, values, levellings)
    assert not push_flow(cut.search, 100)
    for _ in range(15):
        cut.change(share)
        while not push_flow(cut.search, 500):
            pass
        cut.assert_costs(by_pymaxflow(cut))
        cut.change(share)
        push_flow(cut.search, 100)


def test_levelling_leaves_fewer_paths_and_keeps_whole_numbers_exact():
    plain, levelled = (Cut(0, 3000, [0.0, 1.0, 2.0], levellings) for levellings in (0, 3))
    for cut in (plain, levelled):
        assert push_flow(cut.search, 10**9)
    assert levelled.search.time < plain.search.time
    assert not (levelled.network.excess[:3000] * 64 % 1).any()
    assert ((levelled.network.trees == maxflow.SINK) == (plain.network.trees == maxflow.SINK))[:3000].all()


def test_its_clock_may_run_over():
    cut = Cut(0, 400, None)
    cut.search.time = 2**31 - 50
    assert push_flow(cut.search, 10**9)
    assert cut.search.time < 10**6
    cut.assert_costs(by_pymaxflow(cut))
