"""Training on threads, and on a Dask cluster on loopback."""

import itertools
import pickle
import threading
import time

import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker
from sklearn.base import clone

from dyninf import learning
from dyninf.learning.distributed import RemoteShards
from dyninf.learning.shard import Shard

RNG = np.random.default_rng(0)
Y = [RNG.integers(3, size=3).repeat(3) for _ in range(12)]
X = [learning.chain(np.eye(3)[labels] + RNG.normal(0, 0.6, (9, 3))) for labels in Y]


def svm(**options):
    return learning.StructuredSVM(**{"C": 0.1, "max_iter": 6, "tol": 0, "check_every": 1} | options)


@pytest.fixture(scope="module")
def reference():
    return svm(max_iter=300, tol=0.005).fit(X, Y)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://", "processes": False}
    # With no dashboard there are still HTTP servers, which by default listen on every interface.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        cluster.new_spec["options"]["dashboard_address"] = "127.0.0.1:0"
        cluster.scale(4)
        client.wait_for_workers(4, timeout=30)
        yield client


def check_gaps(trained, reference):
    for record in trained.history_:
        assert record["dual"] <= reference.objective_ + 1e-9
        assert record["objective"] >= reference.dual_objective_ - 1e-9


def test_threads_reach_the_same_optimum(reference):
    trained = svm(n_jobs=3, max_iter=300, tol=0.02, warm_start=True).fit(X, Y)
    assert trained._shards.sizes == [4, 4, 4]
    assert trained.duality_gap_ <= 0.02 * trained.objective_
    check_gaps(trained, reference)


def test_an_error_on_one_thread_is_the_one_raised(monkeypatch):
    order = Shard._order
    monkeypatch.setattr(Shard, "_order", lambda shard, seed: 1 / 0 if X[1] in shard.examples else order(shard, seed))
    with pytest.raises(ZeroDivisionError):
        svm(n_jobs=2).fit(X, Y)


@pytest.mark.parametrize("options", [{"n_jobs": 0}, {"n_jobs": 1.5}, {"client": "cluster"}])
def test_bad_placements_are_refused(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        svm(**options).fit(X, Y)


@pytest.mark.parametrize("make", [svm, lambda **options: learning.StructuredPerceptron(max_iter=3, **options)])
def test_a_cluster_learns_what_threads_do_and_is_sent_each_shard_once(make, client, monkeypatch):
    sent, scatter = [], client.scatter
    monkeypatch.setattr(client, "scatter", lambda shard, **options: sent.append(shard) or scatter(shard, **options))
    trained = clone(make(n_jobs=2, client=client)).fit(X, Y)
    assert len(sent) == 2
    np.testing.assert_allclose(trained.weights_, make(n_jobs=2).fit(X, Y).weights_)
    assert pickle.loads(pickle.dumps(trained)).score(X, Y) == trained.score(X, Y)
    assert trained.client is client


def test_a_pickle_resumes_without_the_cluster(client):
    trained = svm(n_jobs=2, client=client, warm_start=True, max_iter=3).fit(X, Y)
    resumed = pickle.loads(pickle.dumps(trained)).fit(X, Y)
    assert resumed.client is None
    np.testing.assert_allclose(resumed.weights_, svm(n_jobs=2).fit(X, Y).weights_)


def stop_worker(client, address, retire):
    if retire:
        client.retire_workers([address], close_workers=True)
    else:
        worker = next(one for one in client.cluster.workers.values() if one.address == address)
        client.sync(worker.close, executor_wait=False)
    while address in client.nthreads():
        time.sleep(0.01)


@pytest.mark.parametrize("retire", [False, True])
def test_training_survives_a_stopped_worker(retire, client, reference, monkeypatch):
    # The workers are threads of this process. One is held inside a task until the scheduler has given it up.
    steps, result = Shard.frank_wolfe, RemoteShards._result
    calls, addresses, held, gone = itertools.count(), [], threading.Event(), threading.Event()

    def hold_once(shard, *arguments):
        if next(calls) == 4:  # in the third pass
            addresses.append(get_worker().address)
            held.set()
            gone.wait(60)
        return steps(shard, *arguments)

    def stop_the_held_worker(shards, index, task):
        while not gone.is_set() and not task.done():
            if held.wait(0.01):
                stop_worker(client, addresses[0], retire)
                gone.set()
        return result(shards, index, task)

    monkeypatch.setattr(Shard, "frank_wolfe", hold_once)
    monkeypatch.setattr(RemoteShards, "_result", stop_the_held_worker)
    with pytest.warns(UserWarning, match="lost its worker"):
        trained = svm(n_jobs=2, client=client, max_iter=12).fit(X, Y)
    assert trained.duality_gap_ <= 0.1 * trained.objective_
    check_gaps(trained, reference)
