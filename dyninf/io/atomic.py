"""Writing a file whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def _standard_stream(path: str | os.PathLike[str]) -> int | None:
    """Return the descriptor of standard output or error, if that goes to this file."""
    for descriptor in 1, 2:
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
    return None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` if the block ends well. A kill or a full disk leaves the old one."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    if (descriptor := _standard_stream(path)) is not None:  # as for /dev/stdout, when that is appended to a log
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
        return
    target = Path(path).resolve()  # a link stays a link
    if target.exists() and not os.access(target, os.W_OK):  # renaming would ignore its protection
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with open(draft, "x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
