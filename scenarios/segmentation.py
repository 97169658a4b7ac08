"""Cut a photograph into regions of 21 colours, with Potts smoothing or a table of co-occurrence."""

from collections.abc import Sequence

import dyninf
from scenarios import running, workloads


def main(arguments: Sequence[str] | None = None) -> dyninf.Result:
    parser = running.cold_options("segmentation", __doc__, gap=1e-4)
    parser.add_argument("--tables", action="store_true", help="price each pair of colours by how rarely they touch")
    options = parser.parse_args(arguments)
    workload = workloads.cooccurrence_segmentation if options.tables else workloads.segmentation
    return running.solve_and_draw("segmentation", workload(options.other, options.scale), options)


if __name__ == "__main__":
    main()
