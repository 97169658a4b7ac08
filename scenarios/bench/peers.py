"""The peers, set up on the same models and given every advantage."""

import importlib.util
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import dyninf
from scenarios.bench.rows import UnavailableError
from scenarios.bench.timing import timed
from scenarios.bench.trws import TRWS
from scenarios.workloads import GridProblem, Ints, Patch

# TRW-S needs finite costs: it alone sees this in place of infinity.
LARGE_COST = 1e6
# gco needs integers: it sees costs in thousandths, and its labelling is then priced exactly.
GCO_UNITS = 1000


def trws(*arguments: object, **options: object) -> TRWS:
    if shutil.which("cc") is None:
        raise UnavailableError("the TRW-S baseline needs a C compiler, `cc`")
    peer = TRWS(*arguments, **options)  # type: ignore[arg-type]
    peer.message[:] = 0  # touch the pages now, so that its first iteration is not charged for them
    return peer


def trws_on_potts(problem: GridProblem) -> TRWS:
    return trws(problem.unaries, problem.edges, weights=problem.edge_weights)


def trws_on_tables(model: dyninf.Model) -> TRWS:
    """TRW-S on a pairwise model, with a dense table on each edge."""
    pairs = np.asarray(model.scopes(np.arange(model.n_factors)))
    tables = [np.minimum(model.table(factor), LARGE_COST) for factor in range(model.n_factors)]
    lower_first = [table if i < j else table.T for table, (i, j) in zip(tables, pairs, strict=True)]
    unaries = [np.minimum(costs, LARGE_COST) for costs in model.unaries()]
    return trws(unaries, np.sort(pairs, axis=1), tables=lower_first)


def apply_patch(peer: TRWS, problem: GridProblem, patch: Patch) -> None:
    peer.unary.reshape(problem.unaries.shape)[patch.nodes(problem.costs.shape[1])] += patch.delta


@dataclass(frozen=True)
class Iteration:
    """Where TRW-S would stand if it were told to stop here."""

    count: int
    seconds: float  # of all iterations so far, and of one decoding
    bound: float
    energy: float  # the best of all decodings so far, though only one is charged

    @property
    def gap(self) -> float:
        return (self.energy - self.bound) / max(1, abs(self.energy))


def iterations(peer: TRWS, limit: int) -> Iterator[Iteration]:
    iterating, best = 0.0, np.inf
    for count in range(1, limit + 1):
        seconds, bound = timed(peer.iterate)
        decoding, energy = timed(peer.decode)
        iterating, best = iterating + seconds, min(best, energy)
        yield Iteration(count, iterating + decoding, bound, best)


def at_gap(peer: TRWS, gap: float, limit: int) -> Iteration:
    """The first iteration that reaches the gap, or else the last."""
    for iteration in iterations(peer, limit):
        if iteration.gap <= gap:
            break
    return iteration


def alpha_expansion(problem: GridProblem) -> tuple[float, Ints]:
    """The seconds that gco takes to converge on a Potts model, building aside, and its labelling."""
    if importlib.util.find_spec("gco") is None:
        raise UnavailableError("alpha-expansion needs the package gco-wrapper")
    import gco

    def integers(costs: np.ndarray) -> np.ndarray:
        return np.asarray(np.rint(costs * GCO_UNITS), np.intc)

    nodes, labels = problem.unaries.shape
    first_ends, second_ends = np.ascontiguousarray(problem.edges.T, dtype=np.intc)
    graph = gco.GCO()
    graph.create_general_graph(nodes, labels)
    graph.set_data_cost(integers(problem.unaries))
    graph.set_all_neighbors(first_ends, second_ends, integers(problem.edge_weights))
    graph.set_smooth_cost(1 - np.eye(labels, dtype=np.intc))
    seconds, _ = timed(graph.expansion)
    labelling = graph.get_labels()
    graph.destroy_graph()
    return seconds, labelling
