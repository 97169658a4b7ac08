"""Where the bytes come from and go to: paths or open files, the format that a name means, and compression."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from dyninf.io.atomic import replacing

PathLike: TypeAlias = str | os.PathLike[str]
File: TypeAlias = PathLike | BinaryIO

UAI, LG, HDF5 = "uai", "lg", "h5"
_FORMATS = {"uai": UAI, "lg": LG, "h5": HDF5, "hdf5": HDF5}
# The levels are quick ones: on digits, the highest are several times slower and gain little.
COMPRESSORS: dict[str, Callable[[BinaryIO, str], Any]] = {
    ".gz": lambda file, mode: gzip.GzipFile("", mode, 4, file, mtime=0),
    ".xz": lambda file, mode: lzma.LZMAFile(file, mode, preset=1 if mode == "wb" else None),  # noqa: SIM115
    ".bz2": bz2.open,
}
UNPACKING_FAULTS = (OSError, EOFError, lzma.LZMAError, zlib.error, MemoryError)  # xz may ask for 4 GB at once
_ALWAYS_ALLOWED, _ALLOWED_GROWTH = 1 << 27, 100  # bytes, and bytes for each one stored
_BLOCK = 1 << 20


class FormatError(ValueError):
    """A file that breaks its format. `line` counts from 1, and is None for a fault of the whole file."""

    def __init__(self, path: str, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = path, line, cause

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}, line {self.line}"
        return f"{place}: {self.cause}"


class Allowance(NamedTuple):
    """How many bytes a file may unpack to."""

    path: str
    most: int

    def check(self, size: float) -> None:
        if size > self.most:
            cause = f"it expands to more than {self.most} bytes; if you trust it, raise max_bytes (--max-bytes)"
            raise FormatError(self.path, None, cause)


def name_of(file: File) -> str:
    if isinstance(file, str | os.PathLike):
        return os.fspath(file)
    if isinstance(file, io.TextIOBase) or not (hasattr(file, "read") or hasattr(file, "write")):
        raise TypeError(f"expected a path or a file opened in binary mode, not {file!r:.60}")
    name = getattr(file, "name", None)
    return name if isinstance(name, str) else "<stream>"


def format_of(file: File, given: str | None = None) -> tuple[str | None, str]:
    """Return the format, if known, and the suffix of compression: ``("lg", ".xz")`` for ``model.LG.xz``.

    `given`, such as ``"lg"`` or ``"uai.gz"``, overrides the name. An open file is taken as it is: what
    `gzip.open` returns has a name in ``.gz``, but bytes that are already unpacked.
    """
    name = name_of(file)
    kind, compression = _suffixes(name)
    if not isinstance(file, str | os.PathLike):
        compression = ""
    if given is None:
        return kind, compression
    kind, given_compression = _suffixes(f"model.{given}")
    if kind is None:
        raise ValueError(f"format is {given!r}, but must be uai, lg or h5, with or without {', '.join(COMPRESSORS)}")
    return kind, given_compression or compression


def _suffixes(path: str) -> tuple[str | None, str]:
    stem, compression = os.path.splitext(path.lower())
    if compression not in COMPRESSORS:
        stem, compression = path.lower(), ""
    return _FORMATS.get(os.path.splitext(stem)[1][1:]), compression


def unpacked(file: File, given: str | None = None, max_bytes: int | None = None) -> tuple[bytes, Allowance]:
    name, compression = name_of(file), format_of(file, given)[1]
    stored = Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()
    allowance = Allowance(name, _ALWAYS_ALLOWED + _ALLOWED_GROWTH * len(stored) if max_bytes is None else max_bytes)
    if not compression:
        allowance.check(len(stored))
        return stored, allowance
    contents = io.BytesIO()
    try:
        with COMPRESSORS[compression](io.BytesIO(stored), "rb") as stream:
            while block := stream.read(_BLOCK):
                allowance.check(contents.tell() + len(block))
                contents.write(block)
    except UNPACKING_FAULTS as error:
        cause = f"cannot unpack it as a {compression} file: {str(error) or 'out of memory'}"
        raise FormatError(name, None, cause) from None
    return contents.getvalue(), allowance


@contextlib.contextmanager
def packing(file: File, given: str | None = None) -> Iterator[BinaryIO]:
    """Yield a file to write to. A path is replaced only if the block ends well; an open file stays open."""
    compression = format_of(file, given)[1]
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(replacing(file)) if isinstance(file, str | os.PathLike) else file
        yield stack.enter_context(COMPRESSORS[compression](stream, "wb")) if compression else stream
