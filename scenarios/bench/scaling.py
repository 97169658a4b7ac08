"""Time against the size of an edit, as a plot; then ten million nodes, the memory traffic, and the command."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import dyninf
from scenarios import workloads
from scenarios.bench import peers
from scenarios.bench.timing import edit_and_solve, median, timed
from scenarios.workloads import GridProblem

SIDES = (1, 2, 3, 5, 10, 20, 40, 60, 100, 200, 300)


def plot_edit_sizes(problem: GridProblem, output: Path) -> None:
    engine, peer = dyninf.Engine(problem.model()), peers.trws_on_potts(problem)
    engine.solve()
    cold = timed(dyninf.Engine(problem.model()).solve)[0]
    iteration = median(timed(peer.iterate)[0] + timed(peer.decode)[0] for _ in range(3))
    rng, sides = np.random.default_rng(0), [side for side in SIDES if side < min(problem.costs.shape[:2])]
    seconds = [
        median(edit_and_solve(engine, problem, [workloads.patch(problem, side, rng) for _ in range(7)]))
        for side in sides
    ]
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="nodes edited", ylabel="milliseconds")
    axes.plot(np.square(sides), 1e3 * np.array(seconds), "o-", label="dyninf: edit and solve")
    axes.axhline(1e3 * iteration, color="C1", label="TRW-S: one iteration and decoding")
    axes.axhline(1e3 * cold, color="C0", linestyle=":", label="dyninf: cold solve")
    axes.legend(loc="lower right")
    figure.savefig(output, dpi=100)


def report_large_model(problem: GridProblem, scale: float) -> None:
    side = round(3163 * scale)
    large = workloads.cropped(workloads.tiled(problem, 9, 7), side, side)
    building, engine = timed(lambda: dyninf.Engine(large.model()))
    seconds, result = timed(engine.solve, gap=1e-4)
    print(f"{engine.n_nodes:,} nodes: built in {building:.1f} s, gap {result.gap:.1e} in {seconds:.1f} s")


def report_traffic(problem: GridProblem) -> None:
    """A message of a stream reads its node's unary and four rows for two messages, and writes one row."""
    result = dyninf.solve(problem.model(), gap=1e-4)
    row_bytes = 4 * -(-problem.costs.shape[-1] // 8) * 8
    source, target = np.ones((2, 2**24))
    copying = min(timed(np.copyto, target, source)[0] for _ in range(3))
    moved, copied = result.messages * 3.5 * row_bytes / result.seconds, 2 * source.nbytes / copying
    print(
        f"a cold solve's sweeps move {moved / 1e9:.1f} GB/s over its whole time; a copy moves {copied / 1e9:.1f} GB/s"
    )


def report_command() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "small.uai")
        dyninf.write(workloads.segmentation(scale=0.02, colours=5).model(), path)
        command = [sys.executable, "-m", "dyninf", "solve", str(path)]
        runs = [timed(subprocess.run, command, check=True, capture_output=True)[0] for _ in range(4)]
    print(f"`dyninf solve` on a small file, from start to exit: {median(runs[1:]):.2f} s")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m scenarios.bench.scaling", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("edit-sizes.png"))
    parser.add_argument("--scale", type=float, default=1.0, help="of each side of a picture")
    options = parser.parse_args(arguments)
    problem = workloads.segmentation(scale=options.scale)
    plot_edit_sizes(problem, options.output)
    dyninf.solve(problem.model(), gap=1e-4)  # loads the kernels
    report_traffic(problem)
    report_large_model(workloads.segmentation(scale=options.scale, colours=5), options.scale)
    report_command()


if __name__ == "__main__":
    main()
