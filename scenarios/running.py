"""What the scenarios share: their options, their report and their picture."""

import argparse
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from numpy.typing import NDArray

import dyninf
from scenarios.workloads import GridProblem


def picture_options(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m scenarios.{name}", description=description)
    parser.add_argument("--other", action="store_true", help="use the second picture")
    parser.add_argument("--scale", type=positive, default=1.0, help="multiplies both sides of the picture")
    parser.add_argument("-o", "--output", type=Path, default=f"{name}.png", help="the picture to write")
    return parser


def cold_options(name: str, description: str | None, gap: float) -> argparse.ArgumentParser:
    parser = picture_options(name, description)
    parser.add_argument("--gap", type=float, default=gap, help=f"stop at this relative gap; default {gap:g}")
    parser.add_argument("--time-limit", type=positive, default=60.0, help="seconds; default 60")
    return parser


def positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"must be positive, not {text}")
    return float(text)


def report(work: str, result: dyninf.Result) -> None:
    print(
        f"{work}: energy {result.energy:.2f}, bound {result.bound:.2f}, gap {result.gap:.1e} ({result.status}); "
        f"{result.messages:,} messages in {result.seconds * 1e3:.1f} ms"
    )


def save_panels(path: Path, panels: dict[str, NDArray[Any]]) -> None:
    """Pictures side by side under their titles: RGB from 0 to 255, or one number a pixel as a heatmap."""
    figure = Figure(figsize=(4.5 * len(panels), 4), layout="constrained")
    for axes, (title, panel) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        if panel.ndim == 3:
            axes.imshow((panel / 255).clip(0, 1))
        else:
            figure.colorbar(axes.imshow(panel, cmap="inferno"), shrink=0.7)
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path)
    print(f"wrote {path}")


def solve_and_draw(name: str, problem: GridProblem, options: argparse.Namespace) -> dyninf.Result:
    engine = dyninf.Engine(problem.model())
    result = engine.solve(gap=options.gap, time_limit=options.time_limit, progress=True)
    report(name, result)
    panels = {
        "input": problem.picture,
        "each pixel's cheapest label": problem.palette[problem.costs.argmin(axis=-1)],
        name: problem.palette[result.labels],
    }
    save_panels(options.output, panels)
    return result
