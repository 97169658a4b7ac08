"""Hypothesis strategies for problems small enough to solve by brute force.

Hypothesis draws the structure and a seed for each array. Drawing every cost would be much slower,
and would give mostly zeros.
"""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from tests.support.oracle import Factor, Potential, Problem

SCHEDULES = ["auto", "forests", "static", "stars", "mplp", "trws"]


@dataclass(frozen=True)
class Palette:
    """The costs of one problem: ordinary ones of size `unit`, and now and then one of `rare`."""

    unit: float = 1.0
    tied: bool = False
    rare: tuple = ()

    def costs(self, shape):
        def fill(seed):
            rng = np.random.default_rng(seed)
            costs = self.unit * (rng.integers(-1, 2, shape) if self.tied else rng.normal(size=shape).round(3))
            return np.where(rng.random(shape) < 0.15, rng.choice(self.rare, shape), costs) if self.rare else costs

        return seeds.map(fill).map(np.asarray)


PLAIN = [Palette(), Palette(tied=True)]
HARD = [Palette(rare=(np.inf,)), Palette(tied=True, rare=(np.inf,))]
HUGE = [Palette(1e-3, rare=(1e12,)), Palette(1e-3, rare=(1e20,)), Palette(1e-3, rare=(1e12, 1e20, np.inf))]
MODERATE = PLAIN + HARD  # what an LP solver's tolerances can judge
ANY = MODERATE + HUGE

seeds = st.integers(0, 2**16)
label_counts = st.sampled_from([2, 3, 2, 4, 1, 3])
orders = st.sampled_from([2, 2, 2, 2, 3, 2, 3, 4, 1, 0])
scoring = st.sampled_from([{}, {"score": "wta"}, {"score": "wta", "history": 2}])


def unaries(palette):
    return label_counts.flatmap(palette.costs)


@st.composite
def potentials(draw, shape, palette):
    kind = draw(
        st.sampled_from(["Table", "Potts", "Table"] + ["TruncatedLinear", "TruncatedQuadratic"] * (len(shape) == 2))
    )
    if kind == "Table":
        return Potential(kind, (draw(palette.costs(shape)),))
    return Potential(kind, () if kind == "Potts" else (draw(st.sampled_from([2, 1, 1.5, 4, 100])),))


def weights(potential, palette):
    """Tables carry the palette's unit themselves. Those with rare costs keep them positive."""
    is_table = potential.kind == "Table"
    choices = [1.0, 0.5, 2.25, 0.0] + ([] if is_table and palette.rare else [-1.0, -1.75])
    if is_table:
        return st.sampled_from(choices)
    huge = [cost for cost in palette.rare if np.isfinite(cost)][:1]
    return st.sampled_from([palette.unit * weight for weight in choices] + huge)


@st.composite
def factors(draw, problem, palette, scope=None):
    if scope is None:
        scope = draw(st.permutations(range(len(problem.unaries))))[: draw(orders)]
    potential = draw(potentials(problem.shape(scope), palette))
    return Factor(tuple(scope), potential, draw(weights(potential, palette)))


def labels_of(problem, node):
    return st.integers(0, problem.counts[node] - 1)


def labellings(problem):
    return st.tuples(*(labels_of(problem, node) for node in range(len(problem.unaries)))).map(np.array)


@st.composite
def problems(draw, palettes=ANY, max_nodes=7):
    """Any graph: ragged label counts, orders 0 to 4, every potential, and sometimes constraints."""
    palette = draw(st.sampled_from(palettes))
    n_nodes = draw(st.sampled_from(range(max_nodes, 0, -1)))
    problem = Problem([draw(unaries(palette)) for _ in range(n_nodes)])
    problem.factors = {i: draw(factors(problem, palette)) for i in range(draw(st.integers(0, 3 * n_nodes)))}
    if np.inf in palette.rare:
        for node in draw(st.sets(st.integers(0, n_nodes - 1), max_size=2)):
            if draw(st.booleans()):
                problem.clamps[node] = draw(labels_of(problem, node))
            else:
                problem.forbids.add((node, draw(labels_of(problem, node))))
    return problem


@st.composite
def forests(draw, palettes=ANY, max_nodes=8):
    """Problems with no cycle: each factor meets at most one node that came before it."""
    palette = draw(st.sampled_from(palettes))
    n_nodes = draw(st.sampled_from(range(max_nodes, 1, -1)))
    problem = Problem([draw(unaries(palette)) for _ in range(n_nodes)])
    nodes, reached = draw(st.permutations(range(n_nodes))), 1
    while reached < n_nodes:
        new = nodes[reached : reached + max(1, draw(orders) - 1)]
        old = [draw(st.sampled_from(nodes[:reached]))] if draw(st.integers(0, 7)) < 7 else []
        problem.factors[len(problem.factors)] = draw(factors(problem, palette, draw(st.permutations(old + new))))
        reached += len(new)
    return problem
