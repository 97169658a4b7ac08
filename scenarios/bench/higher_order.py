"""Cold solves of models with factors of order 3 and more, against TRW-S and toulbar2."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import dyninf
from scenarios.bench import shapes, toulbar2
from scenarios.bench.corpus import reaches
from scenarios.bench.rows import Row, Settings, Target
from scenarios.bench.timing import PATIENCE_SECONDS, cold_solve

LABELS, BLOCK, BLOCK_WEIGHT = 4, 4, 3.0


def blocks(rng: np.random.Generator, side: int) -> tuple[dyninf.Model, shapes.Potts]:
    """A Potts grid with one more Potts factor on each block, and the same energy in pairs.

    There, a node for each block names the label that all its pixels take, or pays the weight with an extra label.
    """
    across = max(side // BLOCK, 2)
    unaries, pairs, weights = grid = shapes.potts_grid(shapes.blobs(rng, (across * BLOCK,) * 2, LABELS), 0.3)
    scopes = np.arange(len(unaries)).reshape(across, BLOCK, across, BLOCK).swapaxes(1, 2).reshape(across**2, -1)
    model = shapes.model_of(grid)
    model.add_factors(scopes, dyninf.Potts(), BLOCK_WEIGHT)

    spokes = np.c_[scopes.ravel(), len(unaries) + np.arange(len(scopes)).repeat(BLOCK**2)]
    extra = BLOCK_WEIGHT * (1 - BLOCK**2)  # the extra label also pays for every spoke
    costs = np.block(
        [
            [unaries, np.full((len(unaries), 1), np.inf)],
            [np.zeros((len(scopes), LABELS)), np.full((len(scopes), 1), extra)],
        ]
    )
    return model, (costs, np.r_[pairs, spokes], np.r_[weights, np.full(len(spokes), BLOCK_WEIGHT)])


def triples(rng: np.random.Generator, side: int) -> dyninf.Model:
    """A second-order prior: a table of capped curvature on every three pixels in a line."""
    side = max(side, 3)
    model, nodes = dyninf.Model(shapes.blobs(rng, (side, side), LABELS).reshape(-1, LABELS)), np.arange(side**2)
    first, middle, last = np.indices((LABELS,) * 3)
    curvature = dyninf.Table(np.minimum(abs(first - 2 * middle + last), 2))
    for lines in (nodes.reshape(side, side), nodes.reshape(side, side).T):
        model.add_factors(np.lib.stride_tricks.sliding_window_view(lines, 3, axis=1).reshape(-1, 3), curvature, 0.15)
    return model


def _against_toulbar2(name: str, model: dyninf.Model, given: dyninf.Model, settings: Settings) -> Row:
    """To a proof. toulbar2 is `given` the same energy in the form that suits it, and runs once."""
    with tempfile.TemporaryDirectory() as folder:
        dyninf.write(given, path := Path(folder, "model.LG"))
        peer = toulbar2.solve_both_ways(given, path, None, int(PATIENCE_SECONDS))
    seconds, result = cold_solve(model, settings, exact=True)
    proved = result.status == "optimal" and reaches(result.energy, peer.energy)
    note = f"energy {result.energy:.4f}; toulbar2 {peer.energy:.4f}{'' if peer.proved else ', not proved'}"
    work = f"{name}, {model.n_nodes:,} nodes, to a proof; toulbar2"
    return Row(work, seconds, peer.seconds, Target(1, proved), Target(2, proved), note)


def against_trws(settings: Settings) -> Row:
    model, as_pairs = blocks(np.random.default_rng(int(settings.other)), int(200 * settings.scale))
    return shapes.against_trws(f"Potts of order {BLOCK**2}, {model.n_nodes:,} nodes", model, as_pairs, settings)


def rows(settings: Settings) -> Iterator[Row]:
    yield against_trws(settings)
    toulbar2.require()
    rng = np.random.default_rng(int(settings.other))
    model, (unaries, pairs, weights) = blocks(rng, int(64 * settings.scale))
    given = dyninf.Model([row[row < np.inf] for row in unaries])  # only the blocks' nodes need the extra label
    given.add_factors(pairs, dyninf.Potts(), weights)
    yield _against_toulbar2(f"Potts of order {BLOCK**2}", model, given, settings)
    model = triples(rng, int(56 * settings.scale))
    yield _against_toulbar2("tables of order 3", model, model, settings)
