"""Fill a hidden band in a drawing of strokes: two labels, 48 neighbours a pixel, and couplings of both signs."""

from collections.abc import Sequence

import numpy as np

from dyninf.fusion import Outcome
from scenarios import fusing, fusion_workloads, running

PALETTE = np.array([[255, 255, 255], [0, 0, 0], [255, 225, 200], [130, 40, 0], [170, 170, 170]])


def main(arguments: Sequence[str] | None = None) -> Outcome:
    options = fusing.options("character", __doc__, "bps", "qpbo").parse_args(arguments)
    problem = fusion_workloads.character(options.other, options.scale)
    outcome = fusing.fuse(problem.model(), options)
    print(f"{np.mean(outcome.labels == problem.ink[problem.hidden]):.0%} of the hidden pixels are right")
    filled = problem.ink.copy()
    filled[problem.hidden] = 2 + outcome.labels
    panels = {"drawing": problem.ink, "input": np.where(problem.hidden, 4, problem.ink), "filled": filled}
    running.save_panels(options.output, {title: PALETTE[panel] for title, panel in panels.items()})
    return outcome


if __name__ == "__main__":
    main()
