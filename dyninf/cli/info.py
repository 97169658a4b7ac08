"""Describe a model file without solving it."""

import argparse
import json
from typing import Any

import numpy as np

import dyninf
from dyninf.cli import inputs
from dyninf.cli.common import SUCCEEDED, as_rows
from dyninf.model.graph import NONE

_KINDS = ("Potts", "TruncatedLinear", "TruncatedQuadratic", "Table", "Compiled")  # as the graph numbers them


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=inputs.MODEL_HELP)
    inputs.add_model_options(parser, picks_up_evidence=False)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    facts = _facts(inputs.read_model(arguments.file, arguments))
    if arguments.json:
        print(json.dumps(facts))
    else:
        fewest, most = facts["labels"]
        facts["labels"] = most if fewest == most else f"{fewest} to {most}"
        facts["orders"] = ", ".join(f"{count} of order {order}" for order, count in facts["orders"].items()) or "none"
        facts["kinds"] = ", ".join(f"{count} {kind}" for kind, count in facts["kinds"].items()) or "none"
        print(as_rows(facts))
    return SUCCEEDED


def _facts(model: dyninf.Model) -> dict[str, Any]:
    graph = model._graph
    factors, counts = graph.factors[model.factors], model.label_counts
    orders, kinds = np.bincount(factors["order"]), np.bincount(graph.potentials["kind"][factors["potential"]])
    potentials = graph.potentials[: graph.potential_count]
    entries = int(potentials["entries"].sum())
    return {
        "variables": int(model.n_nodes),
        "labels": [int(counts.min()), int(counts.max())] if len(counts) else [0, 0],
        "factors": int(model.n_factors),
        "orders": {int(order): int(orders[order]) for order in np.flatnonzero(orders)},
        "kinds": {_KINDS[kind]: int(kinds[kind]) for kind in np.flatnonzero(kinds)},
        "entries": entries,
        "forbidden": int(np.isinf(graph.unary[: graph.unary_size]).sum() + np.isinf(graph.tables[:entries]).sum()),
        "observed": int((graph.nodes["clamp"][: model.n_nodes] != NONE).sum()),
    }
