"""T5: one QPBO fusion move, building included, against thinqpbo."""

import collections
import importlib.util
import time
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

import dyninf
from scenarios import workloads
from scenarios.bench.rows import Row, Settings, Target, UnavailableError
from scenarios.bench.timing import median, timed
from scenarios.workloads import GridProblem, Ints


def _thinqpbo(problem: GridProblem, current: Ints, proposal: Ints) -> tuple[float, float, Ints, float]:
    """The seconds to build and to solve a Potts move, the fused labelling, and the seconds to price it.

    The peer gets only the nodes that differ and the terms that matter, priced beforehand and as
    Python lists. Reading its labels is free. It has no call that takes an array.
    """
    import thinqpbo

    started = time.perf_counter()
    candidates, differs = np.stack([current, proposal], axis=1), current != proposal
    ids, edges = np.cumsum(differs) - 1, problem.edges
    unaries = np.take_along_axis(problem.unaries, candidates, axis=1)
    tables = problem.edge_weights[:, None, None] * (
        candidates[edges[:, 0], :, None] != candidates[edges[:, 1], None, :]
    )
    first, second = differs[edges].T
    np.add.at(unaries, edges[first & ~second, 0], tables[first & ~second, :, 0])
    np.add.at(unaries, edges[second & ~first, 1], tables[second & ~first, 0, :])
    kept = first & second & (np.ptp(tables, axis=(1, 2)) > 0)
    pricing = time.perf_counter() - started
    node_columns = [ids[differs].tolist(), *unaries[differs].T.tolist()]
    edge_columns = [*ids[edges[kept]].T.tolist(), *tables[kept].reshape(-1, 4).T.tolist()]
    nodes = len(node_columns[0])

    def build() -> "thinqpbo.QPBODouble":
        peer = thinqpbo.QPBODouble(nodes, len(edge_columns[0]))
        peer.add_node(nodes)
        collections.deque(map(peer.add_unary_term, *node_columns), 0)
        collections.deque(map(peer.add_pairwise_term, *edge_columns), 0)
        return peer

    building, peer = timed(build)
    solving, _ = timed(peer.solve)
    takes = np.zeros(len(current), bool)
    takes[differs] = np.fromiter(map(peer.get_label, range(nodes)), int) == 1
    return building, solving, np.where(takes, proposal, current), pricing


def _moves(problem: GridProblem) -> Iterator[tuple[str, Ints, Ints]]:
    def smoothed(sigma: float) -> Ints:
        return np.asarray(ndimage.gaussian_filter(problem.costs, (sigma, sigma, 0)).argmin(axis=-1).ravel())

    current, labels = smoothed(1), problem.costs.shape[-1]
    yield "expansion (submodular)", current, np.full_like(current, np.bincount(current).argmax())
    yield "two smoothed labellings", current, smoothed(4)
    first, second = np.random.default_rng(0).integers(0, labels, (2, len(current)))
    yield "two random labellings", first, second


def qpbo_moves(settings: Settings) -> Iterator[Row]:
    if importlib.util.find_spec("thinqpbo") is None:
        raise UnavailableError("the QPBO baseline needs the package thinqpbo")
    for workload in (workloads.segmentation, workloads.stereo):
        problem = workload(settings.other, settings.scale)
        model = problem.model()
        for name, *inputs in _moves(problem):
            current, proposal = sorted(inputs, key=model.energy)
            runs = [
                (
                    timed(dyninf.fuse, model, current, proposal, threads=settings.threads),
                    _thinqpbo(problem, current, proposal),
                )
                for _ in range(1 + settings.repeats)
            ][1:]
            energy, peer_energy = model.energy(runs[-1][0][1]), model.energy(runs[-1][1][2])
            as_good = energy <= peer_energy + 1e-9 * abs(peer_energy)
            solving, pricing = median(peer[1] for _, peer in runs), median(peer[3] for _, peer in runs)
            yield Row(
                f"{workload.__name__}, {name}",
                median(ours[0] for ours, _ in runs),
                median(peer[0] + peer[1] for _, peer in runs),
                Target(1, as_good),
                Target(2, as_good),
                f"energy {energy:,.1f} against {peer_energy:,.1f}; the peer's solve takes {solving * 1e3:.3g} ms, "
                f"and its pricing in NumPy, not charged, {pricing * 1e3:.3g} ms",
            )
