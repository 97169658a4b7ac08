"""Find the best labelling of a model file, with a lower bound on its energy."""

import argparse
import contextlib
import json
import math
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

import dyninf
from dyninf.cli.common import INTERRUPTED, SUCCEEDED, CommandError, non_negative, output_path
from dyninf.io import write_result

_LABELS_SHOWN = 30
_MEANINGS = {
    "optimal": "proved",
    "gap": "within the gap asked for",
    "stalled": "no further gain; the optimum is between bound and energy",
    "time_limit": "the optimum is between bound and energy",
    "interrupted": "the optimum is between bound and energy",
    "infeasible": "proved: every labelling is forbidden",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a .uai or .LG model, plain or with .gz, .xz or .bz2")
    parser.add_argument("--evidence", metavar="FILE", help="a UAI evidence file, whose variables are clamped")
    parser.add_argument("--time-limit", metavar="SECONDS", type=non_negative, help="stop solving after this long")
    parser.add_argument(
        "--gap", type=non_negative, help="stop once (energy - bound) / max(1, |energy|) is at most this"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=output_path, help="write the labelling in the UAI result format"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.output:
        _refuse_overwriting(arguments.output, arguments.file, arguments.evidence)
    model = dyninf.read(arguments.file, evidence=arguments.evidence)
    with _stopping_on_interrupt() as should_stop:
        result = dyninf.solve(
            model, time_limit=arguments.time_limit, gap=arguments.gap, callback=should_stop, progress=True
        )
    try:
        if arguments.output:
            write_result(result.labels if math.isfinite(result.energy) else None, arguments.output)
    finally:  # neither a full disk nor a closed pipe may lose the other copy of the result
        print(_as_json(model, result) if arguments.json else _as_text(model, result))
    return INTERRUPTED if result.status == "interrupted" else SUCCEEDED


def _refuse_overwriting(output: Path, *inputs: str | None) -> None:
    if output.exists() and any(output.samefile(path) for path in inputs if path):
        raise CommandError(f"{output} is an input: choose another name for the result")


@contextlib.contextmanager
def _stopping_on_interrupt() -> Iterator[Callable[[object], bool]]:
    """A callback that turns the first Ctrl-C after there is a labelling into an orderly stop."""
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


def _as_json(model: dyninf.Model, result: dyninf.Result) -> str:
    """JSON has no infinity, so that is written as null."""
    figures = {"energy": result.energy, "bound": result.bound, "gap": result.gap, "seconds": result.seconds}
    return json.dumps(
        {
            "status": result.status,
            **{name: value if math.isfinite(value) else None for name, value in figures.items()},
            "messages": int(result.messages),
            "variables": int(model.n_nodes),
            "labels": result.labels.tolist(),
        }
    )


def _as_text(model: dyninf.Model, result: dyninf.Result) -> str:
    labels = " ".join(map(str, result.labels[:_LABELS_SHOWN]))
    if model.n_nodes > _LABELS_SHOWN:
        labels += f" ... (-o or --json gives all {model.n_nodes})"
    rows = {
        "status": f"{result.status} ({_MEANINGS[result.status]})",
        "energy": f"{result.energy:.12g}",
        "bound": f"{result.bound:.12g}",
        "gap": f"{result.gap:.3g}",
        "seconds": f"{result.seconds:.3f}",
        "messages": str(result.messages),
        "labels": labels if math.isfinite(result.energy) else "no feasible labelling found",
    }
    return "\n".join(f"{name:<9} {value}" for name, value in rows.items())
