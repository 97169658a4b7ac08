"""Find the best labelling of a model file, with a lower bound on its energy."""

import argparse
import dataclasses
import json
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import dyninf
from dyninf._jit import Ints
from dyninf.api.progress import live_progress
from dyninf.cli.common import (
    INTERRUPTED,
    SUCCEEDED,
    non_negative,
    output_path,
    positive_count,
    refuse_overwriting,
    stopping_on_interrupt,
)
from dyninf.engine.result import Status
from dyninf.io import write_result

_LABELS_SHOWN, _CHANGES_SHOWN = 30, 10
_MEANINGS = {
    "optimal": "proved",
    "gap": "within the gap asked for",
    "stalled": "no further gain; the optimum is between bound and energy",
    "time_limit": "the optimum is between bound and energy",
    "interrupted": "the optimum is between bound and energy",
    "infeasible": "proved: every labelling is forbidden",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a .uai or .LG model, plain or with .gz, .xz or .bz2")
    parser.add_argument("--evidence", metavar="FILE", help="a UAI evidence file, whose variables are clamped")
    parser.add_argument("--time-limit", metavar="SECONDS", type=non_negative, help="stop solving after this long")
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument("--gap", type=non_negative, help="stop once (energy - bound) / max(1, |energy|) is at most this")
    goal.add_argument(
        "--best", metavar="M", type=positive_count, help="find the M best labellings, proved and in order"
    )
    parser.add_argument("--exact", action="store_true", help="search until the labelling is proved optimal")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=output_path, help="write the labelling in the UAI result format"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.output:
        refuse_overwriting(arguments.output, arguments.file, arguments.evidence)
    model = dyninf.read(arguments.file, evidence=arguments.evidence)
    ranked: list[dyninf.Result] | None = None
    with stopping_on_interrupt() as should_stop:
        if arguments.best:
            result, ranked = _rank(model, arguments.best, arguments.time_limit, should_stop)
        else:
            options = {"time_limit": arguments.time_limit, "gap": arguments.gap, "exact": arguments.exact}
            result = dyninf.solve(model, **options, callback=should_stop, progress=True)
    try:
        if arguments.output:
            _write(result, ranked or [], arguments.output)
    finally:  # neither a full disk nor a closed pipe may lose the other copy of the result
        print(_as_json(model, result, ranked) if arguments.json else _as_text(result, ranked))
    return INTERRUPTED if result.status == "interrupted" else SUCCEEDED


def _rank(
    model: dyninf.Model, count: int, time_limit: float | None, should_stop: Callable[[object], bool]
) -> tuple[dyninf.Result, list[dyninf.Result]]:
    """The best labelling, with the status and the effort of the whole search, and the list."""
    ranked: list[dyninf.Result] = []
    started = time.perf_counter()
    latest = dyninf.Progress(0.0, 0, math.inf, -math.inf)

    def watch(progress: dyninf.Progress) -> bool:
        nonlocal latest
        latest = progress
        return should_stop(progress)

    with live_progress(watch) as callback:
        search = dyninf.search.best(model, count, time_limit=time_limit, callback=callback)
        try:
            while True:
                ranked.append(next(search))
        except StopIteration as end:
            cut_short = end.value
    status: Status
    if ranked:
        first, status = ranked[0], cut_short or "optimal"
    else:  # a result always has labels, feasible or not
        first, status = dyninf.solve(model, time_limit=0), cut_short or "infeasible"
        first.bound = max(first.bound, latest.bound) if cut_short else math.inf
    seconds = time.perf_counter() - started
    return dataclasses.replace(first, status=status, messages=latest.messages, seconds=seconds), ranked


def _write(result: dyninf.Result, ranked: list[dyninf.Result], path: Path) -> None:
    write_result(result.labels if math.isfinite(result.energy) else None, path)
    with path.open("a", encoding="ascii") as file:
        for item in ranked[1:]:
            print(len(item.labels), *item.labels, file=file)


def _as_json(model: dyninf.Model, result: dyninf.Result, ranked: list[dyninf.Result] | None) -> str:
    """JSON has no infinity, so that is written as null."""
    figures = {"energy": result.energy, "bound": result.bound, "gap": result.gap, "seconds": result.seconds}
    best = [{"status": item.status, "energy": item.energy, "labels": item.labels.tolist()} for item in ranked or []]
    return json.dumps(
        {
            "status": result.status,
            **{name: value if math.isfinite(value) else None for name, value in figures.items()},
            "messages": int(result.messages),
            "variables": int(model.n_nodes),
            "labels": result.labels.tolist(),
            **({} if ranked is None else {"best": best}),
        }
    )


def _shown(labels: Ints) -> str:
    more = f" ... (-o or --json gives all {len(labels)})" if len(labels) > _LABELS_SHOWN else ""
    return " ".join(map(str, labels[:_LABELS_SHOWN])) + more


def _as_change(result: dyninf.Result, first: dyninf.Result) -> str:
    nodes = np.flatnonzero(result.labels != first.labels)
    changes = " ".join(f"{node}={result.labels[node]}" for node in nodes[:_CHANGES_SHOWN])
    more = f" ... ({len(nodes)} changes)" if len(nodes) > _CHANGES_SHOWN else ""
    unproved = "" if result.status == "optimal" else " (rank not proved)"
    return f"{result.energy:<16.12g} {changes}{more}{unproved}"


def _as_text(result: dyninf.Result, ranked: list[dyninf.Result] | None) -> str:
    rows = {
        "status": f"{result.status} ({_MEANINGS[result.status]})",
        "energy": f"{result.energy:.12g}",
        "bound": f"{result.bound:.12g}",
        "gap": f"{result.gap:.3g}",
        "seconds": f"{result.seconds:.3f}",
        "messages": str(result.messages),
        "labels": _shown(result.labels) if math.isfinite(result.energy) else "no feasible labelling found",
    }
    if ranked:
        rows["found"] = str(len(ranked))
        rows |= {f"#{rank}": _as_change(item, result) for rank, item in enumerate(ranked[1:], 2)}
    return "\n".join(f"{name:<9} {value}" for name, value in rows.items())
