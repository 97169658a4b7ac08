"""Depth from two views: 16 disparities, with Potts smoothing that relaxes at the picture's edges."""

from collections.abc import Sequence

import dyninf
from scenarios import running, workloads


def main(arguments: Sequence[str] | None = None) -> dyninf.Result:
    options = running.cold_options("stereo", __doc__, gap=1e-3).parse_args(arguments)
    return running.solve_and_draw("stereo", workloads.stereo(options.other, options.scale), options)


if __name__ == "__main__":
    main()
