"""Restore a noisy, scratched photograph: 256 greys, with truncated quadratic smoothing."""

from collections.abc import Sequence

import numpy as np

import dyninf
from scenarios import running, workloads


def main(arguments: Sequence[str] | None = None) -> dyninf.Result:
    options = running.cold_options("inpainting", __doc__, gap=1e-2).parse_args(arguments)
    result = running.solve_and_draw("inpainting", workloads.inpainting(options.other, options.scale), options)
    error = result.labels - workloads.photograph_to_inpaint(options.other, options.scale)
    print(f"mean distance from the undamaged photograph: {np.abs(error).mean():.1f} greys")
    return result


if __name__ == "__main__":
    main()
