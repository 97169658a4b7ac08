"""Segment a photograph, edit it, and show how little work each re-solve takes."""

import argparse
import importlib.util
import sys

from dyninf.cli.common import SUCCEEDED, CommandError, output_path
from dyninf.io.existing import refuse_replacing

_EXTRA = {"skimage": "scikit-image", "matplotlib": "matplotlib"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=output_path,
        default="dyninf-demo.png",
        help="where to save the picture (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    missing = [package for module, package in _EXTRA.items() if importlib.util.find_spec(module) is None]
    if missing:
        raise CommandError(
            f"the demo needs {' and '.join(missing)} (the extra 'demo'): pip install {' '.join(missing)}"
        )
    from dyninf.cli import demo_report, demo_story, pictures  # these import the extra

    pictures.check_name(arguments.output)
    refuse_replacing(arguments.output)
    photograph = demo_story.photograph()
    # The rehearsal takes the very same steps, so the timed run has no kernel left to compile or load.
    print("Rehearsing, to keep compiling out of the timings ...", file=sys.stderr)
    demo_story.play(photograph)
    story = demo_story.play(photograph)
    demo_report.print_table(story)
    demo_report.save_picture(story, arguments.output)
    print(f"Saved {arguments.output}")
    return SUCCEEDED
