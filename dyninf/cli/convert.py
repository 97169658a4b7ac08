"""Write a model in another format."""

import argparse
import sys

import dyninf
from dyninf.cli import inputs
from dyninf.cli.common import SUCCEEDED, output_path, refuse_overwriting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=inputs.MODEL_HELP)
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        type=lambda text: None if text == inputs.STANDARD else output_path(text),
        help="its suffix picks format and compression; - writes to standard output",
    )
    inputs.add_model_options(parser, picks_up_evidence=False)
    parser.add_argument("--to", metavar="FORMAT", help="the output's format (default: by suffix, or uai for -)")
    parser.add_argument("--overwrite", action="store_true", help="replace a different model in OUTPUT")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output:
        refuse_overwriting(arguments.output, *inputs.paths_of(arguments.file, arguments.evidence))
    model = inputs.read_model(arguments.file, arguments)
    dyninf.write(model, arguments.output or sys.stdout.buffer, format=arguments.to, overwrite=arguments.overwrite)
    return SUCCEEDED
