"""Where compiled kernels are kept between processes. No fault of the cache fails a call.

Numba's own key misses edits to a callee in another file, and ignores flags. The folder is
therefore named after a hash of every source that a kernel can reach, of the flags and of the CPU.
Numba's own files have no checksum, so each entry is one file of ours.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.registry import cpu_target

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _keyed_in(folder: Traversable) -> Iterator[tuple[Traversable, bytes]]:
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        stem, suffix = os.path.splitext(path.name)
        if suffix in (".py", ".pyc"):  # some archives hold only bytecode
            source = path.read_bytes()
            if b"dyninf._jit" in source or folder.name == "_jit" or stem in ("tuning", "limits"):
                yield path, source
        elif stem != "__pycache__" and path.is_dir():
            yield from _keyed_in(path)


def keyed_sources() -> dict[Traversable, bytes]:
    """Return the files that hold kernels, the compiler, or constants that kernels read, from a folder or a zip."""
    return dict(_keyed_in(importlib.resources.files("dyninf")))


def _fingerprint() -> str | None:
    """Hash the sources. Return None if they cannot be read, as nothing would then tell that a kernel is stale."""
    try:
        sources = b"".join(keyed_sources().values())
    except OSError:
        return None
    return hashlib.sha256(sources).hexdigest() if sources else None


# Taken on import: a process that outlives an upgrade must not file its old kernels under the new name.
_SOURCES = _fingerprint()


def _short_hash(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


@functools.cache
def _folder() -> Path | None:
    """Return the first writable place. It is never a shared temporary folder, since loading a kernel runs it."""
    system, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.version, numba.__version__, np.__version__  # an entry pickles objects of all three
    name = f"{cpu}-{_short_hash(_SOURCES, versions, numba.config.BOUNDSCHECK, system, features)}"
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    in_package = Path(__file__).parent.parent / "__pycache__"
    for root in (os.environ.get("DYNINF_CACHE_DIR") or Path(user_cache, "dyninf"), in_package):
        with contextlib.suppress(OSError):
            folder = Path(root, name).absolute()
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


@functools.cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("dyninf: compiling kernels for this machine; later runs reuse them", file=sys.stderr)


def _checksum(path: Path, payload: bytes) -> bytes:
    """Hash the payload with its name, since a sound entry in another's place is as bad as a damaged one."""
    return hashlib.sha256(os.fsencode(f"{path.parent.name}/{path.name}") + payload).digest()


class _Cache(caching.NullCache):
    """An entry that is missing, unreadable or damaged is compiled again, and then overwritten."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def _path(self, sig: Any) -> Path:
        return self._folder / f"{self._name}-{_short_hash(*map(str, sig))}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path, contents = self._path(sig), b""
        with contextlib.suppress(OSError):
            contents = path.read_bytes()
        checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
        if checksum != _checksum(path, payload):
            _announce_compiling()
            return None
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        path, payload = self._path(sig), serialize.dumps(cres._reduce())
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(_checksum(path, payload) + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


def cache_for(function: Callable[..., Any]) -> Any:
    """Return an entry point's cache. It keeps nothing if no folder is writable, or the key misses the function."""
    is_keyed = _SOURCES is not None and function.__module__.startswith("dyninf.") and function.__closure__ is None
    if not is_keyed or (folder := _folder()) is None:
        _announce_compiling()
        return caching.NullCache()
    return _Cache(folder, f"{function.__module__}.{function.__qualname__}")
