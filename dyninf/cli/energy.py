"""Check a result file against its model, and print its energy."""

import argparse
import json
import math

from dyninf.cli import inputs
from dyninf.cli.common import SUCCEEDED, CommandError, as_rows, finite_or_null
from dyninf.io import read_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=inputs.MODEL_HELP)
    parser.add_argument("result", metavar="RESULT", help="a file in the UAI result format, or -")
    inputs.add_model_options(parser, picks_up_evidence=True)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    inputs.refuse_reading_twice(arguments.file, arguments.result, arguments.evidence)
    labellings = read_result(inputs.source(arguments.result))
    if not labellings:
        raise CommandError(f"{arguments.result} holds no labelling")
    model, energies = inputs.read_model(arguments.file, arguments), []
    for number, labels in enumerate(labellings, 1):
        try:
            if len(labels) != model.n_nodes:
                raise ValueError(f"it has {len(labels)} labels, but the model has {model.n_nodes} variables")
            energies.append(model.energy(labels))
        except ValueError as error:
            raise CommandError(f"{arguments.result}, labelling {number}: {error}") from error
    *earlier, energy = energies
    if arguments.json:
        print(json.dumps({"energy": finite_or_null(energy), "earlier": list(map(finite_or_null, earlier))}))
    else:
        rows = {"energy": [energy], "earlier": earlier}
        print(as_rows({name: " ".join(f"{value:.12g}" for value in row) for name, row in rows.items() if row}))
    if energy == math.inf:
        raise CommandError(f"the model or its evidence forbids the labelling in {arguments.result}")
    return SUCCEEDED
