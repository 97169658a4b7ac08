"""Shapes that no other row covers, each from a cold start to TRW-S's quality; and edits of other kinds."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

import dyninf
from scenarios import workloads
from scenarios.bench import peers
from scenarios.bench.rows import Row, Settings, Target
from scenarios.bench.timing import cold_solve, median, timed
from scenarios.workloads import Floats, Ints

GAP, MOST_ITERATIONS = 1e-4, 100
Potts = tuple[Floats, Ints, Floats]  # unaries, pairs with the lower node first, weights


def potts_grid(costs: Floats, weight: float, neighbours: int | None = None) -> Potts:
    model = dyninf.grid(costs, dyninf.Potts(), neighbours=neighbours)
    pairs = np.sort(model.scopes(), axis=1)
    return costs.reshape(-1, costs.shape[-1]), pairs, np.full(len(pairs), weight)


def blobs(rng: np.random.Generator, shape: tuple[int, ...], labels: int) -> Floats:
    """Noisy evidence for smooth regions."""
    truth = ndimage.gaussian_filter(rng.normal(size=(*shape, labels)), (*[4] * len(shape), 0)).argmax(axis=-1)
    return np.asarray(2.0 + (truth[..., None] != np.arange(labels)) + rng.normal(0, 0.6, (*shape, labels)))


def potts_models(settings: Settings) -> Iterator[tuple[str, Potts]]:
    rng, picture = (
        np.random.default_rng(int(settings.other)),
        workloads.segmentation(settings.other, 0.7 * settings.scale),
    )
    side, count = max(int(300 * settings.scale), 8), max(int(200_000 * settings.scale**2), 50)
    order = rng.permutation(len(picture.unaries))
    yield (
        "shuffled nodes",
        (picture.unaries[order], np.sort(order.argsort()[picture.edges], axis=1), picture.edge_weights),
    )
    yield "3-D grid", potts_grid(blobs(rng, (side // 6,) * 3, 5), 0.3)
    yield "8 neighbours", potts_grid(blobs(rng, (side, side), 8), 0.25, 8)
    yield "2 labels", potts_grid(blobs(rng, (side, side), 2), 0.5)
    yield "256 labels", potts_grid(blobs(rng, (side // 3,) * 2, 256), 1.0)
    unaries, pairs, weights = potts_grid(blobs(rng, (side, side), 5), 0.5)
    spokes = np.c_[np.arange(len(unaries)), len(unaries) + np.arange(len(unaries)) * 9 // len(unaries)]
    yield (
        "9 hubs of degree 10,000",
        (np.r_[unaries, np.zeros((9, 5))], np.r_[pairs, spokes], np.r_[weights, np.full(len(spokes), 0.05)]),
    )
    yield "a long chain", potts_grid(blobs(rng, (1, count), 8), 2.0)
    pairs = np.unique(np.sort(rng.integers(count // 4, size=(count // 2, 2)), axis=1), axis=0)
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    yield "a random graph", (2 + rng.normal(size=(count // 4, 5)), pairs, np.full(len(pairs), 0.4))
    yield "10 nodes", potts_grid(blobs(rng, (2, 5), 5), 0.5)


def model_of(problem: Potts) -> dyninf.Model:
    model = dyninf.Model(problem[0])
    model.add_factors(problem[1], dyninf.Potts(), problem[2])
    return model


def against_trws(name: str, model: dyninf.Model, as_pairs: Potts, settings: Settings) -> Row:
    """To a gap of 1e-4, or to the one that TRW-S has after 100 iterations on the same energy."""
    unaries, pairs, weights = as_pairs
    unaries = np.minimum(unaries, peers.LARGE_COST)
    runs = [
        peers.at_gap(peers.trws(unaries, pairs, weights=weights), GAP, MOST_ITERATIONS) for _ in range(settings.repeats)
    ]
    gap = max(GAP, runs[0].gap)
    seconds, result = cold_solve(model, settings, gap=gap)
    reached, theirs = result.gap <= gap, median(run.seconds for run in runs)
    note = f"gap {result.gap:.1e}; TRW-S {runs[0].gap:.1e} in {runs[0].count} iterations"
    return Row(f"{name}, cold; TRW-S", seconds, theirs, Target(1, reached), Target(2, reached), note)


def _edits(settings: Settings) -> Iterator[Row]:
    """Each against one iteration and decoding, which is the least that warm TRW-S could need."""
    problem, rng = workloads.segmentation(settings.other, settings.scale), np.random.default_rng(0)
    engine, peer = settings.engine(problem.model()), peers.trws_on_potts(problem)
    engine.solve()
    one_iteration = median(timed(peer.iterate)[0] + timed(peer.decode)[0] for _ in range(3))
    nodes, labels = problem.unaries.shape
    edits = {
        "100 scattered nodes": lambda: engine.add_to_unaries(
            rng.integers(nodes, size=100), rng.normal(0, 1, (100, labels))
        ),
        "100 scattered weights": lambda: engine.set_weights(
            rng.integers(len(problem.edges), size=100), rng.uniform(0, 3, 100)
        ),
        "a new factor": lambda: engine.add_factors([rng.choice(nodes, 2, replace=False)], dyninf.Potts()),
        "a new factor of order 4": lambda: engine.add_factors(
            [rng.integers(nodes - 4) + np.arange(4)], dyninf.Potts(), 3
        ),
    }
    for name, edit in edits.items():
        seconds = median(timed(edit)[0] + timed(engine.solve)[0] for _ in range(1 + 5 * settings.repeats))
        yield Row(f"{name}; one TRW-S iteration", seconds, one_iteration, Target(1), Target(2))


def other_shapes(settings: Settings) -> Iterator[Row]:
    for name, problem in potts_models(settings):
        yield against_trws(name, model_of(problem), problem, settings)
    yield from _edits(settings)
