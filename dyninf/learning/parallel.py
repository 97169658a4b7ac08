"""Shards that work side by side: on threads, or through `distributed` on a Dask cluster."""

import contextlib
from collections.abc import Iterator
from typing import Any

from dyninf.learning.shard import Shards
from dyninf.model import checks
from dyninf.threads import usable_cores


def check_placement(n_jobs: int | None, client: Any) -> None:
    if n_jobs is not None and not checks.as_whole_number("n_jobs", n_jobs, -(2**31), 1024):
        raise ValueError(
            "n_jobs is 0: it must be a number of shards, or -1 for all cores, -2 for all but one, and so on"
        )
    if client is not None and not callable(getattr(client, "scatter", None)):
        raise TypeError(f"client must be a dask.distributed.Client, not {client!r:.60}")


def shard_count(n_jobs: int | None, client: Any, examples: int) -> int:
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, examples)
    if client is None:
        threads = [usable_cores()]
    else:
        from dyninf.learning.distributed import live_workers

        threads = list(live_workers(client).values())
    return min(len(threads) if n_jobs is None else max(sum(threads) + 1 + int(n_jobs), 1), examples)


@contextlib.contextmanager
def placed(home: Shards, n_jobs: int | None, client: Any, *, resumable: bool) -> Iterator[Shards]:
    """Yield the shards on threads or on the cluster, for one `fit`. `home` never holds a connection, so it pickles."""
    if client is None:
        yield Shards(home._shards, shard_count(n_jobs, None, len(home.sizes)))
        return
    from dyninf.learning.distributed import RemoteShards

    with contextlib.closing(RemoteShards(home._shards, client)) as remote:
        try:
            yield remote
            if resumable:
                remote.bring_home()
        except BaseException:
            if resumable:
                remote.salvage()
            raise
