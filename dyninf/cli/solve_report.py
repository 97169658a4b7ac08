"""A result of `dyninf solve`, as text or JSON."""

import json
import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

import dyninf
from dyninf.cli.common import as_rows, finite_or_null

_LABELS_SHOWN, _CHANGES_SHOWN = 30, 10
_MEANINGS = {
    "optimal": "proved",
    "gap": "within the gap asked for",
    "stalled": "no further gain; the optimum is between bound and energy",
    "time_limit": "the optimum is between bound and energy",
    "interrupted": "the optimum is between bound and energy",
    "infeasible": "proved: every labelling is forbidden",
}


def as_json(inputs: Mapping[str, object], result: dyninf.Result, ranked: list[dyninf.Result] | None) -> str:
    figures = {"energy": result.energy, "bound": result.bound, "gap": result.gap, "seconds": result.seconds}
    best = [
        {"status": item.status, "energy": item.energy, "labels": item.labels.ravel().tolist()} for item in ranked or []
    ]
    return json.dumps(
        {
            **inputs,
            "status": result.status,
            **{name: finite_or_null(value) for name, value in figures.items()},
            "messages": int(result.messages),
            "variables": result.labels.size,
            "labels": result.labels.ravel().tolist(),
            **({} if ranked is None else {"best": best}),
        }
    )


def _shown(labels: NDArray[np.int64]) -> str:
    more = f" ... (-o or --json gives all {len(labels)})" if len(labels) > _LABELS_SHOWN else ""
    return " ".join(map(str, labels[:_LABELS_SHOWN])) + more


def _as_change(result: dyninf.Result, first: dyninf.Result) -> str:
    nodes = np.flatnonzero(result.labels != first.labels)
    changes = " ".join(f"{node}={result.labels[node]}" for node in nodes[:_CHANGES_SHOWN])
    more = f" ... ({len(nodes)} changes)" if len(nodes) > _CHANGES_SHOWN else ""
    unproved = "" if result.status == "optimal" else " (rank not proved)"
    return f"{result.energy:<16.12g} {changes}{more}{unproved}"


def as_text(result: dyninf.Result, ranked: list[dyninf.Result] | None) -> str:
    rows = {
        "status": f"{result.status} ({_MEANINGS[result.status]})",
        "energy": f"{result.energy:.12g}",
        "bound": f"{result.bound:.12g}",
        "gap": f"{result.gap:.3g}",
        "seconds": f"{result.seconds:.3f}",
        "messages": str(result.messages),
        "labels": _shown(result.labels.ravel()) if math.isfinite(result.energy) else "no feasible labelling found",
    }
    if ranked:
        rows["found"] = str(len(ranked))
        rows |= {f"#{rank}": _as_change(item, result) for rank, item in enumerate(ranked[1:], 2)}
    return as_rows(rows)
