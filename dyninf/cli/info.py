"""Describe a model file without solving it."""

import argparse
import json

from dyninf.cli import inputs
from dyninf.cli.common import SUCCEEDED, as_rows
from dyninf.io.contents import facts_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=inputs.MODEL_HELP)
    inputs.add_model_options(parser, picks_up_evidence=False)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    facts = facts_of(inputs.read_model(arguments.file, arguments))
    if arguments.json:
        print(json.dumps(facts))
    else:
        fewest, most = facts["labels"]
        facts["labels"] = most if fewest == most else f"{fewest} to {most}"
        facts["orders"] = ", ".join(f"{count} of order {order}" for order, count in facts["orders"].items()) or "none"
        facts["kinds"] = ", ".join(f"{count} {kind}" for kind, count in facts["kinds"].items()) or "none"
        print(as_rows(facts))
    return SUCCEEDED
