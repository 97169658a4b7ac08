"""Print the table of speed targets, each measured side by side with its peer."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from scenarios.bench.registry import BENCHMARKS
from scenarios.bench.rows import Row, Settings, UnavailableError, show, table

DEFAULT_DATA = Path(__file__).parents[3] / "shared" / "data"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m scenarios.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--data", type=Path, default=os.environ.get("DYNINF_DATA", DEFAULT_DATA), help="reference data")
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median")
    parser.add_argument("--other", action="store_true", help="use the second picture and the second set of files")
    parser.add_argument("--scale", type=float, default=1.0, help="of each side of a picture; the targets are for 1")
    parser.add_argument("--threads", type=int, help="for dyninf; default: its own choice")
    options = vars(parser.parse_args(arguments))
    names = options.pop("names") or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is called {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    if options["repeats"] < 1 or options["scale"] <= 0:
        parser.error("--repeats and --scale must be positive")

    rows: list[tuple[str, Row]] = []
    skipped = []
    for name in names:
        try:
            for row in BENCHMARKS[name](Settings(**options)):
                print(f"{name} {row.work}: {row.ratio:.2f}x", file=sys.stderr)
                rows.append((name, row))
        except UnavailableError as reason:
            skipped.append(f"{name} skipped: {reason}")
    show(table(rows))
    for line in skipped:
        print(line)


if __name__ == "__main__":
    main()
