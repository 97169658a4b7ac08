"""Search for the best rotamers of a protein by A*, and print the nodes a second and the bound over time."""

import argparse
from collections.abc import Sequence

import dyninf
from dyninf._jit import Ints
from dyninf.cli.common import non_negative
from scenarios.designs import design_like


class Log:
    """A callback that prints a line each `period` seconds, and a branching rule that counts the nodes split."""

    def __init__(self, model: dyninf.Model, period: float) -> None:
        self.rule, self.splits = dyninf.search.LargestGap(model), 0
        self.period, self.due = period, 0.0
        print(f"{'seconds':>8} {'splits':>8} {'energy':>14} {'bound':>14}")

    def branch(self, engine: dyninf.Engine, undecided: Ints) -> int:
        self.splits += 1
        return self.rule(engine, undecided)

    def __call__(self, progress: dyninf.Progress) -> None:
        if progress.seconds >= self.due:
            self.due = progress.seconds + self.period
            print(f"{progress.seconds:8.2f} {self.splits:8} {progress.energy:14.4f} {progress.bound:14.4f}", flush=True)


def main(arguments: Sequence[str] | None = None) -> dyninf.search.SearchResult:
    parser = argparse.ArgumentParser(prog="python -m scenarios.protein", description=__doc__)
    parser.add_argument("file", nargs="?", help="a UAI or LG model; by default a generated design problem")
    parser.add_argument("--positions", type=int, default=100, help="of the generated model; default 100")
    parser.add_argument("--labels", type=int, default=120, help="at each position; default 120")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time-limit", type=non_negative, default=20.0, help="seconds; default 20")
    parser.add_argument("--depth-first", action="store_true", help="branch and bound in place of A*")
    parser.add_argument("--best", metavar="M", type=int, default=0, help="after a proof, list the M best")
    options = parser.parse_args(arguments)

    model = dyninf.read(options.file) if options.file else design_like(options.positions, options.labels, options.seed)
    print(f"{model.n_nodes} positions, up to {model.label_counts.max()} rotamers, {model.n_factors} factors")
    log = Log(model, options.time_limit / 20)
    search = dyninf.search.branch_and_bound if options.depth_first else dyninf.search.astar
    result = search(model, branching=log.branch, time_limit=options.time_limit, callback=log)
    print(
        f"{result.status}: energy {result.energy:.4f}, bound {result.bound:.4f}; {result.expanded} nodes in "
        f"{result.seconds:.2f} s, {result.expanded / result.seconds:.1f} nodes a second"
    )
    if result.status == "optimal":
        for rank, item in enumerate(dyninf.search.best(model, options.best, time_limit=options.time_limit), 1):
            print(f"#{rank}: energy {item.energy:.4f} ({item.status}) after {item.seconds:.2f} s")
    return result


if __name__ == "__main__":
    main()
