"""What the subcommands share: exit statuses, their error, and checks of arguments."""

import argparse
import contextlib
import math
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

SUCCEEDED, FAILED, MISUSED, INTERRUPTED = 0, 1, 2, 130


class CommandError(Exception):
    """A failure whose message is all that the user needs to see."""


class MisuseError(CommandError):
    """Arguments that do not go together."""


FAILURES = (OSError, MemoryError, ValueError, ImportError, CommandError)  # reported in one line


def cause_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "not enough memory for this model" if isinstance(error, MemoryError) else str(error)


def fail(cause: str) -> None:
    print(f"dyninf: error: {cause}", file=sys.stderr)


def as_rows(rows: Mapping[str, object]) -> str:
    return "\n".join(f"{name:<9} {value}" for name, value in rows.items())


def finite_or_null(value: float) -> float | None:
    """Return None in place of an infinite value, which JSON cannot hold."""
    return value if math.isfinite(value) else None


def non_negative(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not value >= 0:
        raise argparse.ArgumentTypeError(f"expected a number that is 0 or more, got {text!r}")
    return value


def output_path(text: str) -> Path:
    """Check an output's name before the work starts, so that a mistyped folder does not waste a long run."""
    path = Path(text)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is a folder")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    return path


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number that is 1 or more, got {text!r}")
    return int(text)


def refuse_overwriting(output: Path, *inputs: str | None) -> None:
    if output.exists() and any(output.samefile(path) for path in inputs if path and os.path.exists(path)):
        raise CommandError(f"{output} is an input: choose another name for the result")


@contextlib.contextmanager
def stopping_on_interrupt() -> Iterator[Callable[[object], bool]]:
    """Yield a callback that, once it has been called, turns the first Ctrl-C into an orderly stop."""
    previous = signal.getsignal(signal.SIGINT)
    pressed = False

    def note_press(*_: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, previous)

    def should_stop(_progress: object) -> bool:
        if not pressed and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, note_press)
        return pressed

    try:
        yield should_stop
    finally:
        signal.signal(signal.SIGINT, previous)
