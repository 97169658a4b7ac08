"""Where compiled kernels are kept between processes.

Numba's own key misses edits to a callee in another file, and ignores flags. The folder is
therefore named after a hash of every source that a kernel can reach, and of the flags.
"""

import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

_PACKAGE = Path(__file__).parent.parent


def keyed_sources() -> dict[Path, bytes]:
    """The files that hold kernels, the compiler, or constants that kernels read."""
    sources = {path: path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))}
    return {
        path: source
        for path, source in sources.items()
        if b"dyninf._jit" in source or path.parent.name == "_jit" or path.name in ("tuning.py", "limits.py")
    }


def _fingerprint() -> str:
    digest = hashlib.sha256(repr((numba.__version__, sys.version, numba.config.BOUNDSCHECK)).encode())
    for source in keyed_sources().values():
        digest.update(source)
    return digest.hexdigest()[:20]


# Taken on import: a process that outlives an upgrade must not file its old kernels under the new name.
_NAME = _fingerprint()


@functools.cache
def _folder() -> Path | None:
    """The first writable place. Never a shared temporary folder: loading a kernel runs it."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for root in (os.environ.get("DYNINF_CACHE_DIR") or Path(user_cache, "dyninf"), _PACKAGE / "__pycache__"):
        folder = Path(root, _NAME)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None


@functools.cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("dyninf: compiling kernels for this machine; later runs reuse them", file=sys.stderr)


class _Locator(caching.UserWideCacheLocator):
    def get_cache_path(self) -> str:
        return str(_folder())


class _Store(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _Store

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first imports all of Numba's NumPy support, which only compiling needs.
        found = self._load_overload(sig, target_context)
        if found is None:
            _announce_compiling()
        return found


def cache_for(function: Callable[..., Any]) -> Any:
    """Numba's cache object for one entry point; one that keeps nothing if no folder is writable."""
    if _folder() is None:
        _announce_compiling()
        return caching.NullCache()
    return _Cache(function)
