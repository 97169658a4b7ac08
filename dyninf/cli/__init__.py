"""The ``dyninf`` command. A subcommand is a module with a docstring, `add_arguments` and `run`."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from dyninf.cli import demo, segment, solve
from dyninf.cli.common import FAILED, INTERRUPTED, MISUSED, CommandError

_SUBCOMMANDS = {"solve": solve, "segment": segment, "demo": demo}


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
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("dyninf: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("not enough memory for this model")
    except (ValueError, CommandError) as error:
        return _fail(str(error))
    return status


def _fail(cause: str) -> int:
    print(f"dyninf: error: {cause}", file=sys.stderr)
    return FAILED
