"""Denoise a photograph with a Field of Experts: 256 greys, and a compiled factor on every 2x2 window."""

from collections.abc import Sequence

import numpy as np

from dyninf.fusion import Outcome
from scenarios import fusing, fusion_workloads, running, workloads


def main(arguments: Sequence[str] | None = None) -> Outcome:
    options = fusing.options("denoising", __doc__, "blurred-marginals", "lazy", picture=True).parse_args(arguments)
    problem = fusion_workloads.denoising(options.other, options.scale)
    outcome = fusing.fuse(problem.model(), options, problem.noisy.shape)
    panels = {"photograph": problem.clean}
    for name, picture in (("noisy", problem.noisy), ("denoised", outcome.labels.reshape(problem.noisy.shape))):
        panels[f"{name}: {10 * np.log10(255**2 / np.mean((picture - problem.clean) ** 2)):.1f} dB"] = picture
    print("peak signal to noise,", "; ".join(list(panels)[1:]))
    greys = workloads.greys(256)
    running.save_panels(options.output, {title: greys[np.rint(panel).astype(int)] for title, panel in panels.items()})
    return outcome


if __name__ == "__main__":
    main()
