"""Shards on the workers of a Dask cluster.

Dask may spill, copy or move a value at any time, and run a task twice, so a task must not change its inputs. Each call
is therefore a task that makes a shard's successor. Actors would allow changes, but are never spilled and keep their
worker from retiring.

Dask cannot recompute what descends from scattered data, and so keeps no history of it. A lost shard is made again
from the copy at home and the calls since. It reports the sum of its blocks and not their change, so the duality gap is
valid even if cold engines lead it to other labellings.
"""

import contextlib
import operator
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dask.sizeof import sizeof
from distributed import KilledWorker

from dyninf.learning.blocks import Block
from dyninf.learning.shard import Shard, Shards

_POLL_SECONDS = 0.5
_WAIT_FOR_WORKER_SECONDS = 60
_MOST_LOSSES = 3  # of one shard in one call: it may be what kills its workers

Call = tuple[str, tuple[Any, ...]]  # the name of a shard's method, and its arguments


class _LostError(Exception):
    """A shard's worker has gone."""


@dataclass
class _Remote:
    """How far a shard on the cluster is ahead of its copy at home."""

    worker: str | None = None
    state: Any = None  # a future of the latest `_Step`, or None if the shard must be sent
    calls: list[Call] = field(default_factory=list)
    call_bytes: int = 0


class _Step(NamedTuple):
    shard: Shard
    value: Any = None
    blocks: list[Block] | None = None  # the shard's, if it is time for them to go home


def live_workers(client: Any) -> dict[str, int]:
    """Return the number of threads of each worker, by address. Wait a while if there is no worker."""
    while not (threads := client.nthreads()):
        client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER_SECONDS)
    return dict(threads)


def _advance(last: _Step, call: Call, call_bytes: int) -> _Step:
    """Make the call on a successor. It sends its blocks home once they are smaller than the calls kept there."""
    shard, (method, arguments) = last.shard.successor(), call
    value = getattr(shard, method)(*arguments)
    return _Step(shard, value, shard.blocks() if shard.block_bytes() < call_bytes else None)


_report = operator.attrgetter("value", "blocks")


class RemoteShards(Shards):
    def __init__(self, shards: Sequence[Shard], client: Any) -> None:
        super().__init__(shards)
        self._client, self._remotes = client, [_Remote() for _ in shards]
        self._tasks: dict[int, tuple[Any, Any]] = {}  # under way: futures of a shard's next step and of its report

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        values: dict[int, Any] = {}
        for _ in range(_MOST_LOSSES + 1):
            waiting = [index for index in range(len(arguments)) if index not in values]
            for index in waiting:
                with contextlib.suppress(_LostError):
                    self._tasks[index] = self._submit(index, (method, arguments[index]))
            for index in waiting:
                try:
                    values[index] = self._finish(index, (method, arguments[index]))
                except _LostError:
                    self._tasks.pop(index, None)
                    self._remotes[index].worker = self._remotes[index].state = None
                    warnings.warn(f"shard {index} lost its worker, and catches up on another", stacklevel=2)
            if len(values) == len(arguments):
                return [values[index] for index in range(len(values))]
        raise RuntimeError(f"a shard lost its worker {_MOST_LOSSES + 1} times in a row: the workers may lack memory")

    def bring_home(self) -> None:
        """Copy the dual blocks back, for a later `fit` to resume from."""
        for index, blocks in enumerate(self.call("blocks", [()] * len(self.sizes))):
            self._keep(index, blocks)

    def salvage(self) -> None:
        """Copy back after an error the blocks of those shards that are still there, without waiting for any task."""
        for index, remote in enumerate(self._remotes):
            if self._client.status == "running" and remote.calls and remote.state and remote.state.status == "finished":
                with contextlib.suppress(CancelledError, OSError):
                    self._keep(index, remote.state.result().shard.blocks())

    def close(self) -> None:
        """Free the workers' memory, also while a traceback holds on to the futures."""
        futures = [remote.state for remote in self._remotes if remote.state is not None]
        if self._client.status == "running":
            self._client.cancel(futures + [future for pair in self._tasks.values() for future in pair])
        self._remotes.clear()
        self._tasks.clear()

    def _keep(self, index: int, blocks: list[Block]) -> None:
        self._shards[index].restore(blocks)
        self._remotes[index].calls, self._remotes[index].call_bytes = [], 0

    def _send(self, index: int) -> Any:
        """Give the shard a worker. Returns a future of it, caught up with the calls since its copy at home."""
        threads, load = live_workers(self._client), Counter(remote.worker for remote in self._remotes)
        worker = self._remotes[index].worker = min(threads, key=lambda address: load[address] / threads[address])
        try:  # a successor, since a worker in this process would get the object itself
            (state,) = self._client.scatter([_Step(self._shards[index].successor())], workers=[worker], hash=False)
        except (OSError, KeyError):
            if worker in self._client.nthreads():
                raise
            raise _LostError from None
        for call in self._remotes[index].calls:
            state = self._run(index, _advance, state, call, 0)
        return state

    def _submit(self, index: int, call: Call) -> tuple[Any, Any]:
        remote = self._remotes[index]
        state = self._run(index, _advance, remote.state or self._send(index), call, remote.call_bytes)
        return state, self._run(index, _report, state)

    def _run(self, index: int, function: Any, *arguments: Any) -> Any:
        """Submit a task that is pinned to the shard's worker, because a shard that moves leaves its engines behind."""
        try:
            return self._client.submit(function, *arguments, workers=[self._remotes[index].worker], pure=False)
        except CancelledError:
            raise _LostError from None

    def _finish(self, index: int, call: Call) -> Any:
        if index not in self._tasks:
            raise _LostError
        remote, (state, report) = self._remotes[index], self._tasks[index]
        value, blocks = self._result(index, report)
        remote.state, remote.call_bytes = state, remote.call_bytes + sizeof(call[1])
        remote.calls.append(call)
        del self._tasks[index]
        if blocks is not None:
            self._keep(index, blocks)
        return value

    def _result(self, index: int, task: Any) -> Any:
        while True:
            try:  # a timeout also covers the transfer, which may be long
                return task.result(timeout=None if task.done() else _POLL_SECONDS)
            except (CancelledError, KilledWorker):
                break
            except TimeoutError:
                if task.status == "error":  # the task itself may have raised it
                    return task.result()
                # A worker that retires hands its data on, and a task pinned to it waits for ever.
                if self._remotes[index].worker not in self._client.nthreads():
                    task.cancel()
                    break
        raise _LostError
