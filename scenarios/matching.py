"""Match two sets of points one to one, keeping their distances: a complete graph with hard constraints."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from dyninf.fusion import Outcome
from scenarios import fusing, fusion_workloads


def main(arguments: Sequence[str] | None = None) -> Outcome:
    options = fusing.options("matching", __doc__, "lbp", "ilp").parse_args(arguments)
    problem = fusion_workloads.matching(options.other, options.scale)
    model = problem.model()
    outcome = fusing.fuse(model, options)
    right = outcome.labels == problem.truth
    print(
        f"{right.sum()} of {len(right)} points have their true match, whose energy is {model.energy(problem.truth):.2f}"
    )

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes, targets = figure.subplots(), problem.targets + np.array([1.4, 0])
    for point, target, is_right in zip(problem.points, targets[outcome.labels], right, strict=True):
        axes.plot(*np.c_[point, target], color="tab:blue" if is_right else "tab:red", linewidth=1)
    axes.scatter(*np.r_[problem.points, targets].T, color="black", zorder=2)
    axes.set(title="true matches in blue, others in red", aspect="equal")
    axes.set_axis_off()
    figure.savefig(options.output)
    print(f"wrote {options.output}")
    return outcome


if __name__ == "__main__":
    main()
