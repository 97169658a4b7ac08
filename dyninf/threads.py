"""The thread pool. The tasks of one call never depend on each other, so the result does not depend on timing."""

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
    """One call of a job. A worker runs it, unless the caller claims it first."""

    value: Value
    error: BaseException | None = None
    is_done = False

    def __init__(self, job: Callable[[int], Value], thread: int) -> None:
        self._job, self._thread, self._running = job, thread, threading.Lock()
        self._owner: dict[None, str] = {}  # `setdefault` is one step, and safe to repeat after Ctrl-C
        self._running.acquire()

    def run_on_worker(self) -> None:
        if self._owner.setdefault(None, "worker") == "worker":
            try:
                self.value = self._job(self._thread)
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
        return self.value if self.is_done else self._job(self._thread)


class _Workers:
    """The threads that all engines share. With `concurrent.futures`, Ctrl-C could leave a lock held for good."""

    def __init__(self) -> None:
        self.waiting: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.count = 0

    def grow(self, count: int) -> None:
        while self.count < min(count, _MOST_WORKERS) and _start_thread(self._serve):
            self.count += 1

    def _serve(self) -> None:
        while True:
            self.waiting.get()()


def _start_thread(target: Callable[[], None]) -> bool:
    """Return whether a thread could start; if not, callers do the work. As a daemon it never holds up the exit."""
    try:
        threading.Thread(target=target, name="dyninf", daemon=True).start()
    except RuntimeError:
        return False
    return True


_workers: dict[int, _Workers] = {}  # by process id: a fork inherits no threads


class ThreadPool:
    """Runs jobs on up to `count` threads, the caller's among them. A job may itself use a pool."""

    def __init__(self, count: int) -> None:
        self.count = count

    def split(self, size: int, job: Callable[[int, int, int], Value], smallest: int) -> list[Value]:
        """Call ``job(thread, first, stop)`` on runs of `range(size)`, none shorter than `smallest`."""
        count = max(1, min(self.count, size // smallest))
        return self.each(count, lambda thread: job(thread, size * thread // count, size * (thread + 1) // count))

    def share_out(
        self, items: Sequence[Item], job: Callable[[Item], Value], stop: threading.Event | None = None
    ) -> list[Value]:
        """Return ``job(item)`` for each item, in order. Each thread takes the next item that is waiting.

        After an error or Ctrl-C no further item is begun. Long jobs should watch `stop`, which is then set.
        """
        waiting, values = iter(range(len(items))), {}

        def cancel() -> None:
            list(waiting)
            if stop is not None:
                stop.set()

        def work(_: int) -> None:
            try:
                for index in waiting:
                    values[index] = job(items[index])
            except BaseException:
                cancel()
                raise

        self.each(max(min(self.count, len(items)), 1), work, None if stop is None else cancel)
        return [values[index] for index in range(len(items))]

    @staticmethod
    def each(count: int, job: Callable[[int], Value], cancel: Callable[[], None] | None = None) -> list[Value]:
        """Call ``job(thread)`` on `count` threads at once. An error or Ctrl-C is raised once the jobs have ended.

        Long jobs come with `cancel`, which asks them to end. They get threads of their own, which leaves the shared
        workers free for the pools that they use, and a second Ctrl-C gives up waiting for them.
        """
        if count == 1:
            return [job(0)]
        tasks = [_Task(job, thread) for thread in range(1, count)]
        try:
            start = _queue_for(count - 1) if cancel is None else _start_thread
            for task in tasks:
                start(task.run_on_worker)
            return [job(0), *(task.result() for task in tasks)]
        except BaseException:
            try:
                if cancel is not None:
                    cancel()
                _call_off(tasks)
            except KeyboardInterrupt:
                if cancel is None:  # short jobs are writing to the caller's engine
                    _call_off(tasks)
                raise
            raise


def _queue_for(count: int) -> Callable[[Callable[[], None]], object]:
    """Return the function that hands a task to the shared workers, after growing them to `count`."""
    if (workers := _workers.get(os.getpid())) is None:
        workers = _workers.setdefault(os.getpid(), _Workers())
        workers.grow(default_threads() - 1)  # several engines may share them
    workers.grow(count)
    return workers.waiting.put if workers.count else lambda task: None


def _call_off(tasks: list[_Task[Value]]) -> None:
    for task in tasks:
        task.wait_or_claim()
