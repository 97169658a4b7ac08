"""Running one job on several threads. Its parts never depend on each other, so the result does not depend on timing."""

import contextlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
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
        return self.each(lanes, lambda lane: job(lane, size * lane // lanes, size * (lane + 1) // lanes))

    def share_out(self, items: Sequence[Item], job: Callable[[Item], Value]) -> list[Value]:
        """The values of `job`, in order. Each thread takes the next item waiting, so a slow one holds up little."""
        waiting, values = iter(range(len(items))), {}

        def work(_: int) -> None:
            for index in waiting:
                values[index] = job(items[index])

        self.each(max(min(self.count, len(items)), 1), work)
        return [values[index] for index in range(len(items))]

    @staticmethod
    def each(lanes: int, job: Callable[[int], Value]) -> list[Value]:
        """Call ``job(lane)`` for all lanes at once; for the first, on this thread."""
        if lanes == 1:
            return [job(0)]
        if os.getpid() not in _pools:
            _pools[os.getpid()] = ThreadPoolExecutor(thread_name_prefix="dyninf")
        others = []
        try:
            with contextlib.suppress(RuntimeError):  # a pool takes no work once the main thread has ended
                for lane in range(1, lanes):
                    others.append(_pools[os.getpid()].submit(job, lane))
            first, *left_over = map(job, (0, *range(1 + len(others), lanes)))
            return [first, *(other.result() for other in others), *left_over]
        finally:  # also after Ctrl-C: they are writing to the engine
            if not all(other.done() for other in others):
                wait(others)
