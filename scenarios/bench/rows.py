"""What a benchmark is given, what it returns, and how the table is drawn."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

import dyninf


@dataclass(frozen=True)
class Settings:
    data: Path  # the folder of reference data
    repeats: int = 3
    other: bool = False  # use the second picture, or the second set of files
    scale: float = 1.0  # of each side of a picture; the targets are set for 1
    threads: int | None = None

    def engine(self, model: dyninf.Model) -> dyninf.Engine:
        return dyninf.Engine(model, threads=self.threads)

    def uai_folder(self) -> Path:
        folder = self.data / "uai"
        if not folder.is_dir():
            raise UnavailableError(f"no reference data in {folder}; give --data")
        return folder


class UnavailableError(Exception):
    """A benchmark lacks its data or its peer; the message says which."""


@dataclass(frozen=True)
class Target:
    ratio: float
    quality: bool = True  # whether the answer was good enough for its speed to count


@dataclass(frozen=True)
class Row:
    """One comparison. Its ratio is peer / ours, to reach; or with `ceiling`, ours / peer, to stay under.

    A count of files is ours / peer, to reach.
    """

    work: str
    ours: float
    peer: float
    first: Target | None
    then: Target | None = None
    note: str = ""
    ceiling: bool = False
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.ours / self.peer if self.ceiling or self.unit == "files" else self.peer / self.ours

    def meets(self, target: Target) -> bool:
        return target.quality and (self.ratio <= target.ratio if self.ceiling else self.ratio >= target.ratio)


def _amount(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:.0f} {unit}"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def _verdict(row: Row, target: Target | None) -> str:
    if target is None:
        return ""
    goal = f"{'≤' if row.ceiling else '≥'}{target.ratio:g}x"
    if row.meets(target):
        return f"{goal} [green]met[/]"
    return f"{goal} [red]missed{'' if target.quality else ' (quality)'}[/]"


def table(rows: Iterable[tuple[str, Row]]) -> Table:
    drawn = Table("#", "work", "dyninf", "peer", "ratio", "first", "then", "quality and notes", box=box.MARKDOWN)
    for name, row in rows:
        amounts = _amount(row.ours, row.unit), _amount(row.peer, row.unit)
        verdicts = _verdict(row, row.first), _verdict(row, row.then)
        drawn.add_row(name, row.work, *amounts, f"{row.ratio:.2f}x", *verdicts, row.note)
    return drawn


def show(drawn: Table) -> None:
    """Print a table; into a file or pipe unwrapped, so that it is valid Markdown."""
    Console(width=None if sys.stdout.isatty() else 300).print(drawn)
