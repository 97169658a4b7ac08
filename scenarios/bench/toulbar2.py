"""toulbar2 as a peer. It keeps global state, so each run gets a process of its own."""

import gzip
import importlib.util
import lzma
import math
import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import dyninf
from scenarios.bench.rows import UnavailableError

DIGITS = 9


@dataclass(frozen=True)
class Outcome:
    energy: float  # of its labelling, priced by us
    proved: bool
    seconds: float  # building aside


def require() -> None:
    if importlib.util.find_spec("pytoulbar2") is None:
        raise UnavailableError("this needs the package pytoulbar2")


def solve(model: dyninf.Model, seconds: int) -> Outcome:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_solve, model, seconds).result()


def solve_file(model: dyninf.Model, path: Path, evidence: Path | None, seconds: int) -> Outcome:
    """toulbar2 reads the model's file itself. That is four times faster on some files, and slower on others."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        plain = Path(folder, path.name.removesuffix(".xz").removesuffix(".gz"))
        content = path.read_bytes()
        if plain.name != path.name:
            content = lzma.decompress(content) if path.suffix == ".xz" else gzip.decompress(content)
        plain.write_bytes(content)
        if evidence:
            shutil.copy(evidence, f"{plain}.evid")
        return pool.submit(_solve_file, model, plain, seconds).result()


def solve_both_ways(model: dyninf.Model, path: Path, evidence: Path | None, seconds: int) -> Outcome:
    """The better of reading the file and being handed the tables."""
    read = solve_file(model, path, evidence, seconds)
    built = solve(model, min(seconds, int(read.seconds) + 1) if read.proved else seconds)
    return min(read, built, key=lambda run: (not run.proved, run.seconds if run.proved else run.energy))


def _solve_file(model: dyninf.Model, path: Path, seconds: int) -> Outcome:
    import pytoulbar2

    problem = pytoulbar2.CFN(resolution=DIGITS, vac=1)
    try:
        problem.Read(str(path))
    except problem.Contradiction:
        return Outcome(math.inf, True, 0.0)
    return _run(problem, model, seconds)


def _solve(model: dyninf.Model, seconds: int) -> Outcome:
    import pytoulbar2

    terms = [([node], costs) for node, costs in enumerate(dyninf.Engine(model).beliefs())]  # with the evidence
    terms += [(np.asarray(model.scopes(factor)).tolist(), model.table(factor).ravel()) for factor in model.factors]
    finite = [costs[costs < math.inf] for _, costs in terms]
    if not all(map(len, finite)):
        return Outcome(math.inf, True, 0.0)
    top = 1 + sum(float(np.ptp(costs)) for costs in finite)
    problem = pytoulbar2.CFN(top, resolution=DIGITS, vac=1)
    for node, count in enumerate(model.label_counts):
        problem.AddVariable(f"x{node}", range(count))
    for (scope, costs), allowed in zip(terms, finite, strict=True):
        if scope:
            problem.AddFunction(scope, np.minimum(costs - allowed.min(), top).tolist())
    return _run(problem, model, seconds)


def _run(problem: Any, model: dyninf.Model, seconds: int) -> Outcome:
    started = time.perf_counter()
    try:
        solution = problem.Solve(timeLimit=seconds)
    except problem.Contradiction:
        solution = None
    elapsed = time.perf_counter() - started
    return Outcome(
        model.energy(solution[0]) if solution else math.inf, problem.Limit is None and elapsed < seconds, elapsed
    )
