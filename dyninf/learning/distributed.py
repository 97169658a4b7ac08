"""Shards on the workers of a Dask cluster.

Each shard is sent to one worker and changed in place by tasks pinned there. If it is lost, the copy at home is sent
again. That copy's dual blocks are older but feasible, and a shard reports their sum and not its change, so the
duality gap stays valid.
"""

import copy
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import Any

from distributed import KilledWorker

from dyninf.learning.shard import Shard, Shards

_POLL_SECONDS = 0.5
_WAIT_FOR_WORKER_SECONDS = 60
_MOST_LOSSES = 3  # of one shard in one call: it may be what kills its workers


class _LostError(Exception):
    """A shard's worker has gone."""


def live_workers(client: Any) -> dict[str, int]:
    """The threads of each worker, by address. Waits a while if there is none."""
    while not (threads := client.nthreads()):
        client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER_SECONDS)
    return dict(threads)


def _call(shard: Shard, method: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(shard, method)(*arguments)


class RemoteShards(Shards):
    def __init__(self, shards: Sequence[Shard], client: Any) -> None:
        super().__init__(shards)
        self._client = client
        self._places: dict[int, tuple[str, Any]] = {}  # a shard's worker, and the future that keeps it there

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        values: dict[int, Any] = {}
        for _ in range(_MOST_LOSSES + 1):
            tasks = {k: self._submit(k, method, own) for k, own in enumerate(arguments) if k not in values}
            for index, task in tasks.items():
                try:
                    values[index] = self._result(index, task)
                except _LostError:
                    self._places.pop(index, None)
                    warnings.warn(f"shard {index} lost its worker, and starts again on another", stacklevel=2)
            if len(values) == len(arguments):
                return [values[index] for index in range(len(values))]
        raise RuntimeError(f"a shard lost its worker {_MOST_LOSSES + 1} times in a row: the workers may lack memory")

    def bring_home(self) -> None:
        """Copy the dual blocks back, for a later `fit` to resume from."""
        for shard, blocks in zip(
            self._shards, self.call("__getattribute__", [("_blocks",)] * len(self.sizes)), strict=True
        ):
            shard._blocks = copy.deepcopy(blocks)  # a worker in this process hands over its own

    def close(self) -> None:
        """Free the workers' memory, also while a traceback holds on to the futures."""
        if self._client.status == "running":
            self._client.cancel([future for _, future in self._places.values()])
        self._places.clear()

    def _submit(self, index: int, method: str, arguments: tuple[Any, ...]) -> Any:
        """A future, or None if the shard is lost already."""
        if index not in self._places:
            threads, load = live_workers(self._client), Counter(worker for worker, _ in self._places.values())
            worker = min(threads, key=lambda address: load[address] / threads[address])
            try:  # a copy, since a worker in this process would get the object itself
                future = self._client.scatter(copy.deepcopy(self._shards[index]), workers=[worker], hash=False)
            except (OSError, KeyError):
                if worker in self._client.nthreads():
                    raise
                return None
            self._places[index] = worker, future
        worker, future = self._places[index]
        try:
            return self._client.submit(_call, future, method, arguments, workers=[worker], pure=False)
        except CancelledError:
            return None

    def _result(self, index: int, task: Any) -> Any:
        while task is not None:
            try:
                return task.result(timeout=_POLL_SECONDS)
            except (CancelledError, KilledWorker):
                break
            except TimeoutError:
                if task.status == "error":  # the task itself may have raised it
                    return task.result()
                # A worker that retires hands its data on, and a task pinned to it waits for ever.
                if self._places[index][0] not in self._client.nthreads():
                    task.cancel()
                    break
        raise _LostError
