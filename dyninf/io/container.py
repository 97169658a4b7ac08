"""The snapshot file: named numbers and flat arrays, with a version and a checksum. It holds no code.

    magic, version (4 bytes), length of the header (8), the header in JSON, the arrays' bytes, CRC-32 (4)

All is little-endian. The header maps each name to a number, or to an array's type and length.
"""

import json
import os
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from dyninf.engine.state.snapshot import VERSION
from dyninf.io.atomic import replacing
from dyninf.io.streams import FormatError

_MAGIC = b"dyninf snapshot\n"
_START, _CHECKSUM = struct.Struct(f"<{len(_MAGIC)}sIQ"), struct.Struct("<I")
_TYPES = ("<f8", "<i8", "<i4", "<i2", "|i1", "|u1")


def write_container(path: str | os.PathLike[str], contents: dict[str, Any], version: int = VERSION) -> None:
    arrays = {
        name: np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        for name, value in contents.items()
        if isinstance(value, np.ndarray)
    }
    header = json.dumps(contents | {name: [array.dtype.str, len(array)] for name, array in arrays.items()}).encode()
    parts: list[Any] = [_START.pack(_MAGIC, version, len(header)), header, *(array.data for array in arrays.values())]
    checksum = 0
    with replacing(path) as file:
        for part in parts:
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(_CHECKSUM.pack(checksum))


def read_container(path: str | os.PathLike[str]) -> tuple[int, dict[str, Any]]:
    """Return the version and the contents, whose arrays are read-only views of the file's bytes."""
    with Path(path).open("rb") as file:
        start = file.read(_START.size)
        if len(start) < _START.size or not start.startswith(_MAGIC):
            raise FormatError(os.fspath(path), None, "not a dyninf snapshot")
        _, version, at = _START.unpack(start)
        if version > VERSION:
            cause = f"a snapshot of format {version}, but this dyninf reads up to {VERSION}: upgrade it"
            raise FormatError(os.fspath(path), None, cause)
        data = memoryview(file.read())
    body, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    if checksum != _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(start))):
        raise FormatError(os.fspath(path), None, "the snapshot is damaged or cut short: its checksum is wrong")
    try:
        contents = dict(json.loads(bytes(body[:at])))
        for name, value in contents.items():
            if isinstance(value, list):
                contents[name] = np.frombuffer(body, _TYPES[_TYPES.index(value[0])], value[1], at)
                at += contents[name].nbytes
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
        raise FormatError(os.fspath(path), None, f"the snapshot's header is damaged: {error}") from None
    return version, contents
