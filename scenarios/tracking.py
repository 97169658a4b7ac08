"""Track dividing cells among false detections: binary nodes, with factors up to order 9."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from dyninf.fusion import Outcome
from scenarios import fusing, fusion_workloads


def main(arguments: Sequence[str] | None = None) -> Outcome:
    options = fusing.options("tracking", __doc__, "lbp", "ilp").parse_args(arguments)
    problem = fusion_workloads.tracking(options.other, options.scale)
    outcome = fusing.fuse(problem.model(), options)
    accepted, linked = outcome.labels[: len(problem.places)] == 1, outcome.labels[len(problem.places) :] == 1
    print(f"{accepted.sum()} of {len(accepted)} detections accepted, {linked.sum()} of {len(linked)} links")

    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    axes.plot(*problem.places[problem.links[linked]].T, color="grey", linewidth=1)
    x, y = problem.places.T
    axes.scatter(x[~accepted], y[~accepted], marker="x", color="lightcoral", s=10, linewidths=0.6)
    cells = axes.scatter(x[accepted], y[accepted], c=problem.frames[accepted], s=12, zorder=2)
    figure.colorbar(cells, label="frame")
    axes.set(title="tracks; rejected detections are crosses", aspect="equal")
    figure.savefig(options.output)
    print(f"wrote {options.output}")
    return outcome


if __name__ == "__main__":
    main()
