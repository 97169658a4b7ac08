"""Stopwatches for dyninf. Building the engine is left out, as building is for every peer."""

import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

import dyninf
from scenarios.bench.rows import Settings
from scenarios.workloads import GridProblem, Patch

Value = TypeVar("Value")

# A solve that chases a goal it cannot reach is stopped here, and its row is marked as missed.
PATIENCE_SECONDS = 60.0


def timed(function: Callable[..., Value], *arguments: Any, **options: Any) -> tuple[float, Value]:
    started = time.perf_counter()
    value = function(*arguments, **options)
    return time.perf_counter() - started, value


def median(values: Iterable[float]) -> float:
    return float(np.median(list(values)))


def cold_solve(model: dyninf.Model, settings: Settings, **options: Any) -> tuple[float, dyninf.Result]:
    """The median time of `solve(**options)` on fresh engines, after one run that loads the kernels."""
    runs = [
        timed(settings.engine(model).solve, time_limit=PATIENCE_SECONDS, **options) for _ in range(1 + settings.repeats)
    ]
    return median(seconds for seconds, _ in runs[1:]), runs[-1][1]


def edit_and_solve(engine: dyninf.Engine, problem: GridProblem, patches: Iterable[Patch]) -> list[float]:
    """Apply each patch in turn; the seconds from each edit to its answer."""
    seconds = []
    for patch in patches:
        nodes = patch.nodes(problem.costs.shape[1])
        started = time.perf_counter()
        engine.add_to_unaries(nodes, patch.delta)
        engine.solve()
        seconds.append(time.perf_counter() - started)
    return seconds
