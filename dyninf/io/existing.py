"""What a file holds that an output is about to replace."""

import contextlib
import enum
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from dyninf.io.source import Source
from dyninf.io.streams import COMPRESSORS, UNPACKING_FAULTS, PathLike, format_of

_HEAD = 1 << 16  # bytes that are enough to tell
_SIGNATURES = {".gz": b"\x1f\x8b", ".xz": b"\xfd7zXZ", ".bz2": b"BZh"}
_HDF5_SIGNATURE, _HDF5_STARTS = b"\x89HDF\r\n\x1a\n", (0, *(512 << power for power in range(7)))


class Holding(enum.StrEnum):
    """The kinds of content that an output must not replace, in the words of the error."""

    MODEL = "a model"
    HDF5 = "HDF5 data"
    EVIDENCE = "evidence"
    SNAPSHOT = "a snapshot"
    LABELLING = "a labelling"


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[BinaryIO]:
    """Open the file for its unpacked bytes. They tell the compression, since `format` may have overridden the name."""
    with open(path, "rb") as file, contextlib.ExitStack() as stack:
        suffix = next((suffix for suffix, start in _SIGNATURES.items() if file.peek().startswith(start)), None)
        yield stack.enter_context(COMPRESSORS[suffix](file, "rb")) if suffix else file


def holding_of(path: PathLike) -> Holding | None:
    """Return what the file holds, by its first bytes or else its name: a damaged input is still worth keeping."""
    if not Path(path).is_file() or not Path(path).stat().st_size:
        return None
    head = b""
    with opened(path) as stream, contextlib.suppress(*UNPACKING_FAULTS):
        head = stream.read(_HEAD)
    if any(head.startswith(_HDF5_SIGNATURE, start) for start in _HDF5_STARTS):
        return Holding.HDF5
    source = Source(io.BytesIO(head))
    match source.word().upper(), source.word():
        case "MARKOV" | "BAYES", _:
            return Holding.MODEL
        case "MPE" | "MAP", count:
            return Holding.LABELLING if count else None
        case "DYNINF", "snapshot":
            return Holding.SNAPSHOT
    source.cursor.position = 0
    names = Path(path), Path(path).resolve()
    if any(".evid" in name.suffixes[-2:] for name in names) or (len(source.integers(_HEAD)) and not source.token):
        return Holding.EVIDENCE
    return Holding.MODEL if any(format_of(name)[0] for name in names) else None


def refuse_replacing(path: PathLike, *, unless: Holding | None = None) -> None:
    if (holding := holding_of(path)) not in (None, unless):
        raise FileExistsError(f"{path} holds {holding}; it is left as it is, so remove it or choose another name")
