"""The ``dyninf`` command. A subcommand is a module with a docstring, `add_arguments` and `run`."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from dyninf import _launch
from dyninf.cli import convert, demo, energy, info, segment, solve
from dyninf.cli.common import FAILED, FAILURES, INTERRUPTED, MISUSED, MisuseError, cause_of, fail

_SUBCOMMANDS = {"solve": solve, "info": info, "convert": convert, "energy": energy, "segment": segment, "demo": demo}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISUSED, f"dyninf: error: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="dyninf", description="MAP inference, with lower bounds, on discrete factor graphs.")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, module in _SUBCOMMANDS.items():
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    arguments = _parser().parse_args(argv)
    if sys.stderr is None:  # `print` would then mix notes and errors into the results
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        fail("standard output is closed")
        return FAILED
    try:
        _launch.finish()
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("dyninf: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except FAILURES as error:
        fail(cause_of(error))
        return MISUSED if isinstance(error, MisuseError) else FAILED
    return status
