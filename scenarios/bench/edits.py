"""T1 and T2: a local edit and its solve, against TRW-S and against larger models."""

from collections.abc import Iterator

import numpy as np

from scenarios import workloads
from scenarios.bench import peers
from scenarios.bench.rows import Row, Settings, Target
from scenarios.bench.timing import edit_and_solve, median, timed
from scenarios.workloads import GridProblem, Patch

SPEED_UPS_BY_SIDE = {3: (100, 300), 20: (20, 50), 60: (2, 8)}
EDITS_PER_REPEAT = 7
SETTLING_ITERATIONS = 100
TILINGS = ((2, 5), (5, 8))


def _patches(problem: GridProblem, side: int, settings: Settings) -> list[Patch]:
    rng = np.random.default_rng(side)
    return [workloads.patch(problem, side, rng) for _ in range(EDITS_PER_REPEAT * settings.repeats)]


def patches_against_trws(settings: Settings) -> Iterator[Row]:
    """The edits accumulate on both sides, so the quality check after a size sees the errors of them all."""
    problem = workloads.segmentation(settings.other, settings.scale)
    peer = peers.trws_on_potts(problem)
    peer.iterate(SETTLING_ITERATIONS)
    engine = settings.engine(problem.model())
    engine.solve()
    for side, (first, then) in SPEED_UPS_BY_SIDE.items():
        patches = _patches(problem, side, settings)
        seconds = edit_and_solve(engine, problem, patches)
        peer_seconds = []
        for patch in patches:
            peers.apply_patch(peer, problem, patch)
            peer_seconds.append(timed(peer.iterate)[0] + timed(peer.decode)[0])
        bound, energy = peer.iterate(SETTLING_ITERATIONS), peer.decode()
        result = engine.solve()
        excess, shortfall = (result.energy - energy) / abs(energy), (bound - result.bound) / abs(bound)
        worst = max(excess, shortfall)
        yield Row(
            f"patch of side {side}; one TRW-S iteration",
            median(seconds),
            median(peer_seconds),
            Target(first, worst <= 1e-4),
            Target(then, worst <= 1e-5),
            f"energy over by {excess:.1e}, bound short by {shortfall:.1e}; slowest {max(seconds) * 1e3:.3g} ms",
        )


def _edit_times(problem: GridProblem, patches: dict[int, list[Patch]], settings: Settings) -> dict[int, float]:
    engine = settings.engine(problem.model())
    engine.solve()
    return {side: median(edit_and_solve(engine, problem, patches[side])) for side in patches}


def patches_on_larger_models(settings: Settings) -> Iterator[Row]:
    """The same patches fall on the first tile of a tiled picture."""
    problem = workloads.segmentation(settings.other, settings.scale)
    patches = {side: _patches(problem, side, settings) for side in SPEED_UPS_BY_SIDE}
    alone = _edit_times(problem, patches, settings)
    for down, across in TILINGS:
        times = _edit_times(workloads.tiled(problem, down, across), patches, settings)
        for side, seconds in times.items():
            work = f"patch of side {side}, {down * across}x the nodes; dyninf on 1x"
            note = f"{down * across * len(problem.unaries):,} nodes"
            yield Row(work, seconds, alone[side], Target(1.5), note=note, ceiling=True)
