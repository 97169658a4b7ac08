"""Find the best labelling of a model file, with a lower bound on its energy."""

import argparse
import dataclasses
import importlib
import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

import dyninf
from dyninf.api.progress import live_progress
from dyninf.cli import checkpoint, inputs, solve_report
from dyninf.cli.common import (
    FAILED,
    FAILURES,
    INTERRUPTED,
    SUCCEEDED,
    CommandError,
    MisuseError,
    cause_of,
    fail,
    non_negative,
    output_path,
    positive_count,
    refuse_overwriting,
    stopping_on_interrupt,
)
from dyninf.engine.result import Status
from dyninf.io import read_result, write_result
from dyninf.io.contents import count_observed
from dyninf.io.existing import Holding, holding_of, refuse_replacing

_SUFFIXES = {"output": ".MPE", "plot": ".png", "checkpoint": ".snapshot"}  # of the outputs, in a folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help=inputs.MODEL_HELP)
    inputs.add_model_options(parser, picks_up_evidence=True)
    add("--time-limit", metavar="SECONDS", type=non_negative, help="stop solving a file after this long")
    goal = parser.add_mutually_exclusive_group().add_argument
    goal("--gap", type=non_negative, help="stop once (energy - bound) / max(1, |energy|) is at most this")
    goal("--best", metavar="M", type=positive_count, help="find the M best labellings, proved and in order")
    add("--exact", action="store_true", help="search until the labelling is proved optimal")
    add("--json", action="store_true", help="print one JSON object a file, each on one line")
    output = parser.add_argument_group("outputs", "each is a file, or a folder that exists").add_argument
    output("-o", "--output", metavar="PATH", type=_file_or_folder, help="write the labelling in the UAI result format")
    output("--plot", metavar="PATH", type=_file_or_folder, help="draw energy and bound, labels, messages and gaps")
    output("--checkpoint", metavar="PATH", type=_file_or_folder, help="resume from here; save on Ctrl-C and at the end")


def _file_or_folder(text: str) -> Path:
    if text == inputs.STANDARD:
        raise argparse.ArgumentTypeError("expected a file or a folder, not -")
    if text.endswith("/") and not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {text}")
    return Path(text) if text and Path(text).is_dir() else output_path(text)


def run(arguments: argparse.Namespace) -> int:
    status = SUCCEEDED
    for name, outputs in zip(arguments.files, _plan(arguments), strict=True):
        try:
            if _solve(name, outputs, arguments) == "interrupted":
                return INTERRUPTED
        except BrokenPipeError:
            raise
        except FAILURES as error:
            if len(arguments.files) == 1:
                raise
            cause = cause_of(error)
            status = FAILED
            fail(cause if name in cause else f"{name}: {cause}")
            if arguments.json:
                print(json.dumps({"file": name, "error": cause}), flush=True)
    return status


def _plan(arguments: argparse.Namespace) -> list[dict[str, Path]]:
    """Return each file's outputs, all checked before any work starts."""
    names = arguments.files
    inputs.refuse_reading_twice(*names, arguments.evidence)
    if arguments.evidence == inputs.STANDARD and len(names) > 1:
        raise MisuseError("--evidence - serves only one model")
    if arguments.best and (arguments.plot or arguments.checkpoint):
        raise MisuseError("--best goes with neither --plot nor --checkpoint")
    sources = inputs.paths_of(*names, *(inputs.evidence_for(name, arguments) for name in names))
    plans: list[dict[str, Path]] = [{} for _ in names]
    taken = set()
    for option, suffix in _SUFFIXES.items():
        if (given := getattr(arguments, option)) is None:
            continue
        if len(names) > 1 and not given.is_dir():
            raise MisuseError(f"with several files, --{option} takes a folder that exists, not {given}")
        for name, plan in zip(names, plans, strict=True):
            stem = "stdin" if name == inputs.STANDARD else Path(inputs.uncompressed(name)).name
            path = plan[option] = given / (stem + suffix) if given.is_dir() else given
            refuse_overwriting(path, *sources)
            if option != "checkpoint":  # that one is judged when it is loaded
                refuse_replacing(path, unless=Holding.LABELLING if option == "output" else None)
            if path.resolve() in taken:
                raise CommandError(f"two outputs would both be {path}")
            taken.add(path.resolve())
    if arguments.plot:
        importlib.import_module("dyninf.plot")  # it says what to install
        from dyninf.cli import pictures

        pictures.check_name(plans[0]["plot"])
    return plans


def _solve(name: str, outputs: dict[str, Path], arguments: argparse.Namespace) -> Status:
    model, snapshot = inputs.read_model(name, arguments), outputs.get("checkpoint")
    if arguments.best:
        with stopping_on_interrupt() as should_stop:
            result, ranked = _rank(model, arguments.best, arguments.time_limit, should_stop)
        _report(name, model, result, ranked, outputs.get("output"), arguments)
        return result.status
    engine = checkpoint.resume(snapshot, model) if snapshot else dyninf.Engine(model)
    options = {"time_limit": arguments.time_limit, "gap": arguments.gap, "exact": arguments.exact}
    try:
        with stopping_on_interrupt() as should_stop:
            improve = arguments.time_limit is not None
            result = engine.solve(**options, improve=improve, callback=should_stop, progress=True)
        _report(name, model, result, None, outputs.get("output"), arguments)
    finally:  # the engine is valid after a second Ctrl-C too
        if snapshot:
            engine.save(snapshot)
            print(f"dyninf: saved {snapshot}", file=sys.stderr)
    if arguments.plot:
        from dyninf.cli import solve_picture

        solve_picture.save(engine, result, name, outputs["plot"])
    return result.status


def _report(
    name: str,
    model: dyninf.Model,
    result: dyninf.Result,
    ranked: list[dyninf.Result] | None,
    output: Path | None,
    arguments: argparse.Namespace,
) -> None:
    try:
        if output:
            _write(model, result, ranked or [], output)
    finally:  # neither a full disk nor a closed pipe may lose the other copy of the result
        if arguments.json:
            given = {"file": name, "evidence": inputs.evidence_for(name, arguments), "observed": count_observed(model)}
            text = solve_report.as_json(given, result, ranked)
        else:
            text = solve_report.as_text(result, ranked)
            text = f"file      {name}\n{text}\n" if len(arguments.files) > 1 else text
        print(text, flush=True)


def _write(model: dyninf.Model, result: dyninf.Result, ranked: list[dyninf.Result], output: Path) -> None:
    if math.isfinite(result.energy):
        write_result(result.labels, output, earlier=[item.labels for item in ranked[:0:-1]])
    elif holding_of(output) != Holding.LABELLING:
        write_result(None, output)
    elif _answers(model, output):
        print(f"dyninf: no labelling was found, so {output} keeps its own", file=sys.stderr)
    else:  # a script must not take the file for this run's answer
        raise CommandError(f"no labelling was found, so {output} keeps its own, which does not fit this model")


def _answers(model: dyninf.Model, path: Path) -> bool:
    """Return whether the result file ends with a feasible labelling of the model."""
    try:
        return math.isfinite(model.energy(read_result(path)[-1]))
    except (ValueError, IndexError):
        return False


def _rank(
    model: dyninf.Model, count: int, time_limit: float | None, should_stop: Callable[[object], bool]
) -> tuple[dyninf.Result, list[dyninf.Result]]:
    """Return the best labelling, with the status and the effort of the whole search, and the ranked list."""
    ranked: list[dyninf.Result] = []
    started = time.perf_counter()
    latest = dyninf.Progress(0.0, 0, math.inf, -math.inf)

    def watch(progress: dyninf.Progress) -> bool:
        nonlocal latest
        latest = progress
        return should_stop(progress)

    with live_progress(watch) as callback:
        search = dyninf.search.best(model, count, time_limit=time_limit, callback=callback)
        try:
            while True:
                ranked.append(next(search))
        except StopIteration as end:
            cut_short = end.value
    status: Status
    if ranked:
        first, status = ranked[0], cut_short or "optimal"
    else:  # a result always has labels, feasible or not
        first, status = dyninf.solve(model, time_limit=0), cut_short or "infeasible"
        first.bound = max(first.bound, latest.bound) if cut_short else math.inf
    seconds = time.perf_counter() - started
    return dataclasses.replace(first, status=status, messages=latest.messages, seconds=seconds), ranked
