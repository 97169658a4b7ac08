"""The picture for `dyninf solve --plot`. Importing this needs matplotlib."""

from pathlib import Path

import dyninf
from dyninf import plot  # before matplotlib: it says what to install
from dyninf.cli.common import CommandError
from dyninf.io.atomic import replacing

# isort: split
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure


def check_name(path: Path) -> None:
    if _format(path) not in FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}:  # that one runs TeX
        raise CommandError(f"cannot draw a {path.suffix} file: end the picture's name with .png, .svg or .pdf")


def save(engine: dyninf.Engine, result: dyninf.Result, title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 7), layout="constrained")
    course, labels, messages, gaps = figure.subplots(2, 2).flat
    plot.trace(result, ax=course)
    plot.labels(result, ax=labels)
    plot.messages(engine, ax=messages)
    plot.gaps(engine, ax=gaps)
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)
    with replacing(path) as file:
        figure.savefig(file, format=_format(path))


def _format(path: Path) -> str:
    return path.suffix[1:].lower() or "png"
