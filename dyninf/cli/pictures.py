"""Picture files that the command writes. Importing this needs matplotlib."""

from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from dyninf.cli.common import CommandError
from dyninf.io.atomic import replacing


def check_name(path: Path) -> None:
    if _format(path) not in FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}:  # that one runs TeX
        raise CommandError(f"cannot draw a {path.suffix} file: end the picture's name with .png, .svg or .pdf")


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=_format(path))


def _format(path: Path) -> str:
    return path.suffix[1:].lower() or "png"
