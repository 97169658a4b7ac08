"""Imported first, so that Ctrl-C ends the command quietly while NumPy and Numba still load.

Python imports the package before any code of the command can run. Other programs are left alone.
"""

import os
import signal
import sys


def _is_the_command() -> bool:
    if sys.argv[:1] == ["-m"]:  # Python is still looking for the module, whose name comes before its arguments
        return sys.orig_argv[-len(sys.argv) :][:1] in (["dyninf"], ["-mdyninf"])
    return bool(sys.argv) and os.path.basename(sys.argv[0]) in ("dyninf", "dyninf.exe")


def _leave(*_: object) -> None:
    os.write(2, b"dyninf: interrupted\n")
    os._exit(130)  # an extension module that is loading would turn an exception into an ImportError


def finish() -> None:
    """From here on, Ctrl-C raises KeyboardInterrupt again."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _leave)
