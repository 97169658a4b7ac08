"""T13 and T14: the time to build, and the memory to solve, a model of a million nodes."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scenarios import workloads
from scenarios.bench import peers, probes
from scenarios.bench.rows import Row, Settings, Target, UnavailableError
from scenarios.bench.timing import median, timed
from scenarios.workloads import GridProblem

SIDE = 1000


def _million_nodes(settings: Settings) -> GridProblem:
    side = round(SIDE * settings.scale)
    tiles = workloads.tiled(workloads.segmentation(settings.other, settings.scale), 3, 3)
    return workloads.cropped(tiles, side, side)


def building(settings: Settings) -> Iterator[Row]:
    problem = _million_nodes(settings)
    builds = [timed(lambda: settings.engine(problem.model()))[0] for _ in range(1 + settings.repeats)]
    peer = peers.trws_on_potts(problem)
    yield Row(
        "build model and engine; one TRW-S iteration",
        median(builds[1:]),  # the first loads the kernels
        median(timed(peer.iterate)[0] for _ in range(settings.repeats)),
        Target(5),
        Target(2),
        f"{len(problem.unaries):,} nodes",
        ceiling=True,
    )


def memory(settings: Settings) -> Iterator[Row]:
    if sys.platform != "linux":
        raise UnavailableError("peak memory is read from Linux's /proc")
    problem = _million_nodes(settings)
    with tempfile.TemporaryDirectory() as folder:
        arrays = Path(folder, "arrays.npz")
        np.savez(arrays, problem.costs, *problem.weights)
        growth = probes.in_fresh_process("memory", {"arrays": str(arrays), "threads": settings.threads})
    reference = problem.costs.nbytes + 2 * len(problem.edges) * problem.unaries[0].nbytes
    for name, size in (("the engine", growth["peak"] - growth["model"]), ("the engine and its Model", growth["peak"])):
        work = f"peak memory of {name}; float64 unaries and messages"
        yield Row(work, size / 1e6, reference / 1e6, Target(2), Target(1.2), "a full solve", ceiling=True, unit="MB")
