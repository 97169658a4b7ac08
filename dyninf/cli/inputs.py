"""Models named on the command line: files or standard input, with their evidence."""

import argparse
import sys
from pathlib import Path
from typing import BinaryIO

import dyninf
from dyninf.cli.common import CommandError, positive_count
from dyninf.io.contents import count_observed
from dyninf.io.streams import COMPRESSORS

STANDARD = "-"
MODEL_HELP = "a .uai, .LG or .h5 model, plain or with .gz, .xz or .bz2; - reads standard input"


def add_model_options(parser: argparse.ArgumentParser, *, picks_up_evidence: bool) -> None:
    parser.add_argument("--format", help="the model's format, such as lg or uai.gz (default: by suffix, else uai)")
    parser.add_argument(
        "--max-bytes",
        metavar="N",
        type=positive_count,
        help="the most that the model or its evidence may expand to (default: 128 MiB plus 100 times its size)",
    )
    evidence = parser.add_mutually_exclusive_group().add_argument
    evidence("--evidence", metavar="FILE", help="a UAI evidence file, whose variables are clamped")
    if picks_up_evidence:
        evidence("--no-evidence", action="store_true", help="do not pick up the .evid file beside the model")
    else:
        parser.set_defaults(no_evidence=True)


def source(name: str) -> str | BinaryIO:
    if name != STANDARD:
        return name
    if sys.stdin is None:
        raise CommandError("standard input is closed")
    return sys.stdin.buffer


def refuse_reading_twice(*names: str | None) -> None:
    if names.count(STANDARD) > 1:
        raise CommandError("standard input (-) can be read only once")


def paths_of(*names: str | None) -> list[str | None]:
    """Return the names, with a path for standard input if a file is redirected to it."""
    return ["/dev/stdin" if name == STANDARD and Path("/dev/stdin").is_file() else name for name in names]


def uncompressed(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(tuple(COMPRESSORS)) else name


def evidence_for(name: str, arguments: argparse.Namespace) -> str | None:
    if arguments.evidence is not None or arguments.no_evidence or name == STANDARD:
        given: str | None = arguments.evidence
        return given
    return next((path for path in (f"{name}.evid", f"{uncompressed(name)}.evid") if Path(path).is_file()), None)


def read_model(name: str, arguments: argparse.Namespace) -> dyninf.Model:
    evidence = evidence_for(name, arguments)
    refuse_reading_twice(name, evidence)
    hint = "" if evidence == arguments.evidence else " (--no-evidence ignores it)"
    observations = None if evidence is None else source(evidence)
    try:
        model = dyninf.read(source(name), observations, format=arguments.format, max_bytes=arguments.max_bytes)
    except dyninf.FormatError as error:
        if name == STANDARD and arguments.format is None and error.path != evidence:
            raise CommandError(f"{error}; without --format, such as lg, h5 or uai.xz, - is plain UAI") from error
        if hint and error.path == evidence:
            raise CommandError(f"{error}{hint}") from error
        raise
    if evidence is not None:
        count = f"{count_observed(model)} of {model.n_nodes} variables"
        print(f"dyninf: the evidence in {evidence} observes {count}{hint}", file=sys.stderr)
    return model
