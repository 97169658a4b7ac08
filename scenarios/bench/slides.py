"""Compare schedules by their bound over time and over messages, cold and after an edit.

This repeats the experiment of Tarlow, Batra, Kohli and Kolmogorov, Dynamic Tree Block Coordinate Ascent (2011).
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich import box
from rich.table import Table

import dyninf
from scenarios import running, workloads
from scenarios.bench.rows import show
from scenarios.workloads import Floats, GridProblem, Patch

SCHEDULES: dict[str, dict[str, Any]] = {
    "static trees": {"schedule": "static"},
    "LPDG forests": {"schedule": "forests", "score": "lpdg"},
    "WTA forests": {"schedule": "forests", "score": "wta"},
    "stars": {"schedule": "stars"},
    "MPLP": {"schedule": "mplp"},
    "TRW-S": {"schedule": "trws"},
    "default": {},
}
PATCH_SIDE = 40
# The table gives the work to come within these fractions of the best bound that any schedule reached.
SHORTFALLS = (1e-3, 1e-4, 1e-5)
SMALLEST_DRAWN = 1e-8


@dataclass(frozen=True)
class Curve:
    seconds: Floats
    messages: Floats
    bound: Floats


Experiment = dict[str, Curve]


def _curve(problem: GridProblem, patch: Patch | None, seconds: float, options: dict[str, Any]) -> Curve:
    engine = dyninf.Engine(problem.model(), **options)
    if patch is not None:
        # Each schedule starts from its own messages, as it would in use.
        engine.solve(time_limit=2 * seconds)
        engine.add_to_unaries(patch.nodes(problem.costs.shape[1]), patch.delta)
    trace = engine.solve(time_limit=seconds).trace
    return Curve(trace["seconds"], trace["messages"], trace["bound"])


def compare(problem: GridProblem, patch: Patch | None, seconds: float) -> Experiment:
    corner = workloads.cropped(problem, 16, 16).model()
    curves = {}
    for name, options in SCHEDULES.items():
        dyninf.Engine(corner, **options).solve(gap=1e-3)  # compiles, or loads, this schedule's kernels
        curves[name] = _curve(problem, patch, seconds, options)
    return curves


def experiments(other: bool, scale: float, seconds: float) -> Iterator[tuple[str, Experiment]]:
    yield "stereo, cold", compare(workloads.stereo(other, scale), None, seconds)
    yield "tables, cold", compare(workloads.cooccurrence_segmentation(other, scale), None, seconds)
    potts = workloads.segmentation(other, scale)
    yield "Potts, cold", compare(potts, None, seconds)
    patch = workloads.patch(potts, max(1, round(PATCH_SIDE * scale)), np.random.default_rng(0))
    yield "Potts, after an edit", compare(potts, patch, seconds)


def shortfalls(experiment: Experiment) -> dict[str, Floats]:
    """How far each curve is below the best bound of all, relative to that bound."""
    best = max(curve.bound.max() for curve in experiment.values())
    return {name: (best - curve.bound) / max(1, abs(best)) for name, curve in experiment.items()}


def _work_to(curve: Curve, close_enough: Any) -> str:
    if not close_enough.any():
        return "-"
    first = close_enough.argmax()
    return f"{curve.seconds[first] * 1e3:,.1f} ms, {curve.messages[first] / 1e3:,.0f}k"


def table(results: dict[str, Experiment]) -> Table:
    goals = [f"time, messages to {goal:.0e}" for goal in SHORTFALLS]
    drawn = Table("model", "schedule", *goals, "last bound", "short by", box=box.MARKDOWN)
    for title, experiment in results.items():
        for name, short in shortfalls(experiment).items():
            curve = experiment[name]
            work = [_work_to(curve, short <= goal) for goal in SHORTFALLS]
            drawn.add_row(title, name, *work, f"{curve.bound[-1]:.2f}", f"{short[-1]:.1e}")
    return drawn


def draw(results: dict[str, Experiment], path: Path) -> None:
    figure = Figure(figsize=(4.2 * len(results), 7.5), layout="constrained")
    columns = figure.subplots(2, len(results), sharey="col", squeeze=False).T
    for (by_time, by_messages), (title, experiment) in zip(columns, results.items(), strict=True):
        for name, short in shortfalls(experiment).items():
            curve = experiment[name]
            begun = curve.messages > 0  # a log axis has no zero
            heights = np.maximum(short, SMALLEST_DRAWN)[begun]
            style: dict[str, Any] = {"color": "black", "linewidth": 2} if name == "default" else {}
            for axes, work in ((by_time, curve.seconds), (by_messages, curve.messages)):
                axes.loglog(work[begun], heights, label=name, marker="o", markevery=slice(-1, None), **style)
        by_time.set(title=title, xlabel="seconds")
        by_messages.set(xlabel="messages")
    figure.supylabel(f"relative distance below the best bound (cut off at {SMALLEST_DRAWN:.0e})")
    figure.legend(*columns[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=len(SCHEDULES))
    figure.savefig(path)


def main(arguments: Sequence[str] | None = None) -> dict[str, Experiment]:
    parser = running.picture_options("bench.slides", __doc__)
    parser.add_argument("--seconds", type=running.positive, default=3.0, help="for each schedule on each model")
    parser.set_defaults(output=Path("slides.png"))
    options = parser.parse_args(arguments)
    results = {}
    for title, experiment in experiments(options.other, options.scale, options.seconds):
        print(f"measured {title}", file=sys.stderr)
        results[title] = experiment
    show(table(results))
    draw(results, options.output)
    print(f"wrote {options.output}")
    return results


if __name__ == "__main__":
    main()
