"""Segment a photograph, then edit squares of it. Each solve works only near its edit."""

from collections.abc import Sequence

import numpy as np

import dyninf
from scenarios import running, workloads

SIDES = (3, 20, 60)


def main(arguments: Sequence[str] | None = None) -> list[dyninf.Result]:
    options = running.picture_options("dynamic_segmentation", __doc__).parse_args(arguments)
    problem = workloads.segmentation(options.other, options.scale)
    engine = dyninf.Engine(problem.model())
    results = [engine.solve(progress=True)]
    running.report("cold", results[0])
    sent_cold = engine.messages_sent()

    rng = np.random.default_rng(0)
    for side in SIDES:
        patch = workloads.patch(problem, max(1, round(side * options.scale)), rng)
        engine.add_to_unaries(patch.nodes(problem.costs.shape[1]), patch.delta)
        results.append(engine.solve())
        running.report(f"patch of side {patch.side}, {len(results[-1].changed)} pixels relabelled", results[-1])

    panels = {
        "before": problem.palette[results[0].labels],
        "after": problem.palette[results[-1].labels],
        "messages sent for the edits": engine.messages_sent() - sent_cold,
    }
    running.save_panels(options.output, panels)
    return results


if __name__ == "__main__":
    main()
