"""Running one job on several threads. Its parts never depend on each other, so the result does not depend on timing."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

_MOST_BY_DEFAULT, _MOST_WORKERS = 8, 64


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_threads() -> int:
    return min(usable_cores(), _MOST_BY_DEFAULT)


class _Task(Generic[Value]):
    """One thread's part. A worker runs it, unless the caller claims it first."""

    value: Value
    error: BaseException | None = None
    is_done = False

    def __init__(self, job: Callable[[int], Value], thread: int) -> None:
        self._job, self._lane, self._running = job, thread, threading.Lock()
        self._owner: dict[None, str] = {}  # `setdefault` is one step, and safe to repeat after Ctrl-C
        self._running.acquire()

    def run_on_worker(self) -> None:
        if self._owner.setdefault(None, "worker") == "worker":
            try:
                self.value = self._job(self._lane)
            except BaseException as error:
                self.error = error
            self.is_done = True
            self._running.release()

    def wait_or_claim(self) -> None:
        if self._owner.setdefault(None, "caller") == "worker" and not self.is_done:
            self._running.acquire()

    def result(self) -> Value:
        self.wait_or_claim()
        if self.error is not None:
            raise self.error
        return self.value if self.is_done else self._job(self._lane)


class _Workers:
    """Not `concurrent.futures`: Ctrl-C can leave its locks held, and every later job waiting."""

    def __init__(self) -> None:
        self.waiting: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.count = 0

    def grow(self, count: int) -> None:
        with contextlib.suppress(RuntimeError):  # no more threads can start: callers then do the work
            while self.count < min(count, _MOST_WORKERS):
                threading.Thread(target=self._serve, name="dyninf", daemon=True).start()
                self.count += 1

    def _serve(self) -> None:
        while True:
            self.waiting.get()()


_workers: dict[int, _Workers] = {}  # by process id: a fork inherits no threads


class ThreadPool:
    def __init__(self, count: int) -> None:
        self.count = count

    def split(self, size: int, job: Callable[[int, int, int], Value], smallest: int) -> list[Value]:
        """Call ``job(thread, first, stop)`` on runs of `range(size)`, none shorter than `smallest`."""
        pool = max(1, min(self.count, size // smallest))
        return self.each(pool, lambda thread: job(thread, size * thread // pool, size * (thread + 1) // pool))

    def share_out(self, items: Sequence[Item], job: Callable[[Item], Value]) -> list[Value]:
        """The values of `job`, in order. Each thread takes the next item waiting, so a slow one holds up little."""
        waiting, values = iter(range(len(items))), {}

        def work(_: int) -> None:
            try:
                for index in waiting:
                    values[index] = job(items[index])
            finally:  # after an error, the other threads find nothing more to do
                list(waiting)

        self.each(max(min(self.count, len(items)), 1), work)
        return [values[index] for index in range(len(items))]

    @staticmethod
    def each(pool: int, job: Callable[[int], Value]) -> list[Value]:
        """Call ``job(thread)`` for all pool at once; for the first, on this thread."""
        if pool == 1:
            return [job(0)]
        if (workers := _workers.get(os.getpid())) is None:
            workers = _workers.setdefault(os.getpid(), _Workers())
            workers.grow(default_threads() - 1)  # several engines may share them
        workers.grow(pool - 1)
        tasks = [_Task(job, thread) for thread in range(1, pool)]
        try:
            for task in tasks if workers.count else ():
                workers.waiting.put(task.run_on_worker)
            return [job(0), *(task.result() for task in tasks)]
        finally:  # also after Ctrl-C: they are writing to the engine
            try:
                _call_off(tasks)
            except KeyboardInterrupt:
                _call_off(tasks)
                raise


def _call_off(tasks: list[_Task[Value]]) -> None:
    for task in tasks:
        task.wait_or_claim()
