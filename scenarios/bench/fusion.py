"""Every generator of proposals with every fusion operator, beside `dyninf.solve`: a table, and energy over time."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from rich import box
from rich.table import Table

import dyninf
from dyninf import fusion
from dyninf.primal.operators.fuser import OPERATORS
from scenarios import fusing, fusion_workloads, running
from scenarios.bench.__main__ import DEFAULT_DATA
from scenarios.bench.rows import show
from scenarios.workloads import Floats

PROTEIN_FILES = {  # the second of each is for --other
    "side-chain": ("protein_side_chain/pdb1i24.uai.xz", "protein_side_chain/pdb1kgn.uai.xz"),
    "design": ("protein_design/1aho.LG.xz", "protein_design/1aho.LG.xz"),
    "interaction": ("protein_protein/didNotconverge1.uai.xz", "protein_protein/didNotconverge5.uai.xz"),
}
MODELS = ("denoising", "matching", "tracking", "character", *PROTEIN_FILES)
SOLVE = ("dyninf.solve", "")
SMALLEST_DRAWN = 1e-6

Generators = dict[str, fusion.Generator]


class Curve(NamedTuple):
    seconds: Floats
    energy: Floats


Experiment = dict[tuple[str, str], Curve]  # by generator and operator


def build(name: str, other: bool, scale: float, data: Path) -> tuple[dyninf.Model, Generators]:
    if name in PROTEIN_FILES:
        return dyninf.read(data / "uai" / PROTEIN_FILES[name][other]), fusing.generators()
    if name == "denoising":
        problem = fusion_workloads.denoising(other, scale)
        return problem.model(), fusing.generators(problem.noisy.shape)
    builders: dict[str, Callable[[], dyninf.Model]] = {
        "matching": fusion_workloads.matching(other).model,  # small already
        "tracking": lambda: fusion_workloads.tracking(other, scale).model(),
        "character": lambda: fusion_workloads.character(other, scale).model(),
    }
    return builders[name](), fusing.generators()


def warm_up() -> None:
    """Compile or load the kernels, outside the clock."""
    picture = fusion_workloads.denoising(scale=0.03)
    for model, generators in (
        (picture.model(), fusing.generators(picture.noisy.shape)),
        (fusion_workloads.matching(scale=0.3).model(), fusing.generators()),
        (fusion_workloads.character(scale=0.2).model(), {"expansion": fusion.Expansion()}),
    ):
        dyninf.solve(model, time_limit=0.05)
        for generator in generators.values():
            fusion.run(model, generator, "base", n_max=2)
        for operator in OPERATORS:
            fusion.run(model, fusion.Uniform(), operator, n_max=2, time_limit=0.1)


def compare(model: dyninf.Model, generators: Generators, seconds: float, moves: int) -> Experiment:
    curves = {}
    for name, generator in generators.items():
        for operator in OPERATORS:
            trace = fusion.run(model, generator, operator, n_max=moves, time_limit=seconds).trace
            curves[name, operator] = Curve(trace["seconds"], trace["energy"])
    trace = dyninf.solve(model, time_limit=seconds).trace
    return curves | {SOLVE: Curve(trace["seconds"], trace["energy"])}


def table(results: dict[str, Experiment]) -> Table:
    """Each cell is the last energy, with the moves and seconds it took. A star marks a model's lowest."""
    drawn = Table("model", "generator", *OPERATORS, "on its own", box=box.MARKDOWN)
    for title, experiment in results.items():
        best = min(curve.energy[-1] for curve in experiment.values())
        cells = {}
        for key, (seconds, energy) in experiment.items():
            star = "*" if np.isclose(energy[-1], best, rtol=1e-9) and best < np.inf else ""
            moves = "" if key == SOLVE else f"{len(energy) - 1}, "
            cells[key] = f"{energy[-1]:.2f}{star} ({moves}{seconds[-1]:.2f} s)"
        for name in dict.fromkeys(name for name, _ in experiment):
            drawn.add_row(title, name, *(cells.get((name, operator), "") for operator in (*OPERATORS, "")))
    return drawn


def draw(results: dict[str, Experiment], path: Path) -> None:
    """A row for each model and a column for each operator."""
    figure = Figure(figsize=(15, 1 + 2.6 * len(results)), layout="constrained")
    rows = figure.subplots(len(results), len(OPERATORS), sharex="row", sharey="row", squeeze=False)
    names = dict.fromkeys(name for experiment in results.values() for name, _ in experiment)
    shades = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    colours, lines = dict(zip(names, shades, strict=False)) | {SOLVE[0]: "black"}, {}
    for row, (title, experiment) in zip(rows, results.items(), strict=True):
        best = min((curve.energy[-1] for curve in experiment.values() if curve.energy[-1] < np.inf), default=0)
        for axes, shown in zip(row, OPERATORS, strict=True):
            axes.set(title=f"{title}, {shown}", xscale="log", yscale="log")
            for (name, operator), (seconds, energy) in experiment.items():
                if operator in (shown, ""):
                    excess = np.maximum((energy - best) / max(1, abs(best)), SMALLEST_DRAWN)
                    style = {"color": colours[name], "marker": "o", "markersize": 4, "markevery": [-1]}
                    (lines[name],) = axes.step(seconds, excess, where="post", **style)
        row[0].set_ylim(bottom=SMALLEST_DRAWN / 2)
    figure.supylabel(f"relative distance above the lowest energy found (cut off at {SMALLEST_DRAWN:.0e})")
    for axes in rows[-1]:
        axes.set_xlabel("seconds")
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=7)
    figure.savefig(path)


def main(arguments: Sequence[str] | None = None) -> dict[str, Experiment]:
    parser = running.picture_options("bench.fusion", __doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}; default: all")
    parser.add_argument("--seconds", type=running.positive, default=2.0, help="for each cell; default 2")
    parser.add_argument("--moves", type=int, default=1000, help="the most for each cell; default 1000")
    parser.add_argument("--data", type=Path, default=os.environ.get("DYNINF_DATA", DEFAULT_DATA), help="reference data")
    parser.set_defaults(output=Path("fusion.png"))
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in MODELS]:
        parser.error(f"no model is called {unknown[0]}; choose from {', '.join(MODELS)}")
    results: dict[str, Experiment] = {}
    for name in options.names or MODELS:
        try:
            model, generators = build(name, options.other, options.scale, options.data)
        except FileNotFoundError as error:
            print(f"{name} skipped: no file {error.filename}")
            continue
        if not results:
            warm_up()
        results[name] = compare(model, generators, options.seconds, options.moves)
        print(f"measured {name}: {model}", file=sys.stderr)
    if results:
        show(table(results))
        draw(results, options.output)
        print(f"wrote {options.output}")
    return results


if __name__ == "__main__":
    main()
