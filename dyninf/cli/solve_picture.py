"""The picture for `dyninf solve --plot`. Importing this needs matplotlib."""

from pathlib import Path

from matplotlib.figure import Figure

import dyninf
from dyninf import plot
from dyninf.cli import pictures


def save(engine: dyninf.Engine, result: dyninf.Result, title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 7), layout="constrained")
    course, labels, messages, gaps = figure.subplots(2, 2).flat
    plot.trace(result, ax=course)
    plot.labels(result, ax=labels)
    plot.messages(engine, ax=messages)
    plot.gaps(engine, ax=gaps)
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)
    pictures.save(figure, path)
