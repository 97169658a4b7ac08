"""What the subcommands share: exit statuses, their error, and checks of arguments."""

import argparse
import math
from pathlib import Path

SUCCEEDED, FAILED, MISUSED, INTERRUPTED = 0, 1, 2, 130


class CommandError(Exception):
    """A failure whose message is all that the user needs to see."""


def non_negative(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not value >= 0:
        raise argparse.ArgumentTypeError(f"expected a number that is 0 or more, got {text!r}")
    return value


def output_path(text: str) -> Path:
    """Checked before the work starts, so that a mistyped folder does not waste a long run."""
    path = Path(text)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is a folder")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    return path
