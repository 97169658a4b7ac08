"""Running one job on several threads. Its parts never depend on each other, so the result does not depend on timing."""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Value = TypeVar("Value")

_pools: dict[int, ThreadPoolExecutor] = {}  # by process id: a fork inherits no threads


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Lanes:
    def __init__(self, count: int) -> None:
        self.count = count

    def split(self, size: int, job: Callable[[int, int, int], Value], smallest: int) -> list[Value]:
        """Call ``job(lane, first, stop)`` on runs of `range(size)`, none shorter than `smallest`."""
        lanes = max(1, min(self.count, size // smallest))
        if lanes == 1:
            return [job(0, 0, size)]
        if os.getpid() not in _pools:
            _pools[os.getpid()] = ThreadPoolExecutor(thread_name_prefix="dyninf")
        runs = [(lane, size * lane // lanes, size * (lane + 1) // lanes) for lane in range(lanes)]
        others = []
        try:
            with contextlib.suppress(RuntimeError):  # a pool takes no work once the main thread has ended
                for run in runs[1:]:
                    others.append(_pools[os.getpid()].submit(job, *run))
            first, *left_over = (job(*run) for run in runs[:1] + runs[1 + len(others) :])
            return [first, *(other.result() for other in others), *left_over]
        finally:  # also after Ctrl-C: they are writing to the engine
            wait(others)
