"""T3 and T4: solves from a cold start, on grids and on dense tables."""

from collections.abc import Iterator
from pathlib import Path

import dyninf
from scenarios import workloads
from scenarios.bench import peers
from scenarios.bench.rows import Row, Settings, Target
from scenarios.bench.timing import cold_solve, median
from scenarios.workloads import GridProblem

GAPS = (1e-3, 1e-4)
MOST_ITERATIONS = 2000

DENSE_FILES = (
    "protein_side_chain/pdb1b25.uai.xz",
    "protein_side_chain/pdb1kgn.uai.xz",
    "image_alignment/ImageAlignment_13.uai.xz",
)
OTHER_DENSE_FILES = (
    "protein_side_chain/1cb6.LG.xz",
    "protein_side_chain/pdb1i24.uai.xz",
    "image_alignment/ImageAlignment_14.uai.xz",
)
DENSE_ITERATIONS = 50
# Two solvers that converge to the same bound differ by rounding. Both sides get this relative slack.
BOUND_SLACK = 1e-9


def _to_gap(name: str, problem: GridProblem, gap: float, settings: Settings) -> Row:
    runs = [peers.at_gap(peers.trws_on_potts(problem), gap, MOST_ITERATIONS) for _ in range(settings.repeats)]
    seconds, result = cold_solve(problem.model(), settings, gap=gap)
    reached = result.gap <= gap
    return Row(
        f"{name} to gap {gap:.0e}; TRW-S",
        seconds,
        median(run.seconds for run in runs),
        Target(0.7, reached),
        Target(2, reached),
        f"gap {result.gap:.1e}; TRW-S {runs[0].gap:.1e} in {runs[0].count} iterations",
    )


def _to_gco_energy(name: str, problem: GridProblem, settings: Settings) -> Row:
    model = problem.model()
    runs = [peers.alpha_expansion(problem) for _ in range(settings.repeats)]
    goal = model.energy(runs[0][1])
    seconds, result = cold_solve(model, settings, gap=0.0, callback=lambda state: state.energy <= goal)
    return Row(
        f"{name} to gco's energy; gco",
        seconds,
        median(peer_seconds for peer_seconds, _ in runs),
        None,
        Target(4, result.energy <= goal),
        f"energy {result.energy:.1f}; gco {goal:.1f}",
    )


def grids(settings: Settings) -> Iterator[Row]:
    problems = {
        workload.__name__: workload(settings.other, settings.scale)
        for workload in (workloads.segmentation, workloads.stereo)
    }
    for name, problem in problems.items():
        for gap in GAPS:
            yield _to_gap(name, problem, gap, settings)
    for name, problem in problems.items():
        yield _to_gco_energy(name, problem, settings)


def to_trws_bound(path: Path, settings: Settings) -> Row:
    model = dyninf.read(path)
    runs = [list(peers.iterations(peers.trws_on_tables(model), DENSE_ITERATIONS)) for _ in range(settings.repeats)]
    bound = runs[0][-1].bound
    goal = bound - BOUND_SLACK * max(1, abs(bound))
    arrivals = [next(iteration for iteration in run if iteration.bound >= goal) for run in runs]
    seconds, result = cold_solve(model, settings, gap=0.0, callback=lambda state: state.bound >= goal)
    reached = result.bound >= goal
    return Row(
        f"{path.name.split('.')[0]} to TRW-S's bound; TRW-S",
        seconds,
        median(arrival.seconds for arrival in arrivals),
        Target(1, reached),
        Target(4, reached),
        f"bound {result.bound:.5f}; TRW-S {bound:.5f} in {arrivals[0].count} iterations, inf as {peers.LARGE_COST:g}",
    )


def dense_tables(settings: Settings) -> Iterator[Row]:
    folder = settings.uai_folder()
    for name in OTHER_DENSE_FILES if settings.other else DENSE_FILES:
        yield to_trws_bound(folder / name, settings)
