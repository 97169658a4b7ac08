"""A program that solves the integer programs pickled on its standard input, and pickles replies to its output.

It first replies True, when it is ready. Each later reply is a solution or None, and "running", "done" or "late".
"""

import os
import pickle
import queue
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import highspy
import numpy as np


def _reply(pipe: IO[bytes], message: object) -> None:
    try:
        pipe.write(pickle.dumps(message))
        pipe.flush()
    except OSError:  # the parent is gone
        os._exit(0)


def _listen(requests: queue.SimpleQueue[Any]) -> None:
    """Queue requests until the pipe closes, which it does however the parent ends, even while HiGHS is busy."""
    try:
        with open(sys.stdin.fileno(), "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _solve(pipe: IO[bytes], sizes: Any, arrays: Any, start: Any, options: dict[str, Any]) -> Any:
    highs, solution = highspy.Highs(), highspy.HighsSolution()
    for name, value in options.items():
        highs.setOptionValue(name, value)
    highs.passModel(*sizes, int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize), 0.0, *arrays)
    solution.col_value = start
    highs.setSolution(solution)
    highs.cbMipImprovingSolution.subscribe(lambda new: _reply(pipe, (np.array(new.data_out.mip_solution), "running")))
    highs.run()
    solution = highs.getSolution()
    return np.array(solution.col_value) if solution.value_valid else None


def main() -> None:
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # nothing that HiGHS prints may pass for a reply
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    solver = ThreadPoolExecutor(1)
    _reply(pipe, True)
    while True:
        *request, seconds = requests.get()
        try:
            _reply(pipe, (solver.submit(_solve, pipe, *request).result(min(seconds, threading.TIMEOUT_MAX)), "done"))
        except TimeoutError:
            _reply(pipe, (None, "late"))
        except Exception:  # an ordinary exit is not safe while the other threads run
            traceback.print_exc()
            os._exit(1)


if __name__ == "__main__":
    main()
