"""`solve_all` on threads, against a plain loop over the same single-threaded engines."""

from collections.abc import Callable, Iterator

import numpy as np

import dyninf
from scenarios.bench.rows import Row, Settings
from scenarios.bench.shapes import blobs
from scenarios.bench.timing import median, timed

BATCHES = ((600, 6), (60, 30), (6, 200))  # how many grids, and their side
LABELS = 4


def _row(count: int, side: int, settings: Settings) -> Row:
    rng, threads = np.random.default_rng(int(settings.other)), settings.threads or 2
    models = [dyninf.grid(blobs(rng, (side, side), LABELS), dyninf.Potts(), 0.5) for _ in range(count)]

    ways: list[Callable[[list[dyninf.Engine]], list[dyninf.Result]]] = [
        # `solve_all` passes a callback, and with one a large cold solve takes another way.
        lambda engines: [engine.solve(callback=lambda _: False) for engine in engines],
        lambda engines: dyninf.solve_all(engines, threads=1),
        lambda engines: dyninf.solve_all(engines, threads=threads),
    ]
    # In turns, so that a change in the machine's load meets all three. The first turn loads the kernels.
    turns = [
        [timed(way, [dyninf.Engine(model, threads=1) for model in models]) for way in ways]
        for _ in range(1 + settings.repeats)
    ]
    looping, alone, together = (median(seconds for seconds, _ in runs[1:]) for runs in zip(*turns, strict=True))
    expected, _, energies = ([result.energy for result in results] for _, results in turns[-1])
    note = (
        f"{'the same' if energies == expected else 'other'} energies; one solve {1e3 * looping / count:.3g} ms; "
        f"on one thread {looping / alone:.2f}x"
    )
    return Row(f"{count} of {side}x{side} on {threads} threads; a loop", together, looping, None, note=note)


def against_a_loop(settings: Settings) -> Iterator[Row]:
    for count, side in BATCHES:
        yield _row(count, max(round(side * settings.scale), 2), settings)
