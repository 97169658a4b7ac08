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
from dyninf.learning import parallel
from dyninf.learning.crf import LinearCRF
from dyninf.learning.distributed import RemoteShards
from dyninf.learning.shard import Inference, Shard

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
    options["memory_limit"] = "1TB"  # far off, so that workers spill only when a test says so
    # With no dashboard there are still HTTP servers, which by default listen on every interface.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        cluster.new_spec["options"]["dashboard_address"] = "127.0.0.1:0"
        cluster.scale(8)
        client.wait_for_workers(8, timeout=30)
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


@pytest.mark.parametrize(("n_jobs", "shards"), [(-1, 4), (-2, 3), (np.int8(-3), 2), (-4, 1), (-5000, 1)])
def test_negative_n_jobs_leave_cores_free(n_jobs, shards, monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 4)
    assert len(svm(n_jobs=n_jobs, max_iter=1, warm_start=True).fit(X, Y)._shards.sizes) == shards


def test_negative_n_jobs_leave_worker_threads_free(client):
    trained = svm(n_jobs=-2, client=client, max_iter=1, warm_start=True).fit(X, Y)
    assert len(trained._shards.sizes) == len(client.nthreads()) - 1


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


def test_engines_stay_warm_on_a_cluster(client, monkeypatch):
    made = count_calls(monkeypatch, LinearCRF, "new_engine")
    svm(n_jobs=2, client=client).fit(X, Y)
    assert len(made) == len(X)


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **options: calls.append(None) or function(*given, **options))
    return calls


def before_each_call(monkeypatch, action):
    """Run ``action(shards, number)`` between calls, while the workers are idle."""
    call, numbers = RemoteShards.call, itertools.count()

    def act_and_call(shards, *arguments):
        action(shards, next(numbers))
        return call(shards, *arguments)

    monkeypatch.setattr(RemoteShards, "call", act_and_call)


def spill(dask_worker):
    """What a worker does when its memory runs short. Returns how many values it wrote."""
    return sum(dask_worker.data.evict() >= 0 for _ in range(len(dask_worker.data.fast)))


@pytest.mark.parametrize("make", [svm, lambda **options: learning.StructuredPerceptron(max_iter=3, **options)])
def test_workers_that_spill_learn_the_same(make, client, monkeypatch):
    spilled = []
    before_each_call(monkeypatch, lambda *_: spilled.append(sum(client.run(spill).values())))
    trained = make(n_jobs=2, client=client).fit(X, Y)
    assert min(spilled[1:]) >= 2
    np.testing.assert_allclose(trained.weights_, make(n_jobs=2, cache_size=0).fit(X, Y).weights_)


def test_a_task_that_runs_twice_leaves_its_input_alone(client, monkeypatch):
    successor = Shard.successor

    def successor_after_a_trial(shard):
        before = pickle.dumps(shard.blocks())
        successor(shard).frank_wolfe(np.ones(shard.crf.size + 1), 5.0, 1, Inference(None, 0), 0)
        assert pickle.dumps(shard.blocks()) == before
        return successor(shard)

    monkeypatch.setattr(Shard, "successor", successor_after_a_trial)
    trained = svm(n_jobs=2, client=client).fit(X, Y)
    np.testing.assert_allclose(trained.weights_, svm(n_jobs=2, cache_size=0).fit(X, Y).weights_)


def test_the_scheduler_keeps_no_history(client, monkeypatch):
    tasks = []
    before_each_call(monkeypatch, lambda *_: tasks.append(len(client.cluster.scheduler.tasks)))
    svm(n_jobs=1, client=client, max_iter=15).fit(X, Y)
    assert len(tasks) == 30
    assert tasks[-1] < 10


def test_ctrl_c_on_a_cluster_keeps_the_passes_made(client, monkeypatch):
    def interrupt(_, number):
        if number == 6:
            raise KeyboardInterrupt

    before_each_call(monkeypatch, interrupt)
    trained = svm(n_jobs=2, client=client, warm_start=True)
    with pytest.raises(KeyboardInterrupt):
        trained.fit(X, Y)
    assert trained.n_iter_ == 3
    sums = [shard._sum_of_blocks() for shard in trained._shards._shards]
    np.testing.assert_allclose(sums, svm(n_jobs=2, max_iter=3).fit(X, Y)._sums)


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
    np.testing.assert_allclose(trained.weights_, svm(n_jobs=2, max_iter=12).fit(X, Y).weights_)
    check_gaps(trained, reference)


@pytest.mark.parametrize(("retire", "call_bytes"), [(False, 100), (True, 100), (False, 10_000)])
def test_a_worker_lost_before_the_last_pass_costs_no_training(retire, call_bytes, client, monkeypatch):
    """Large calls bring the blocks home on the way, so that fewer calls are made again."""

    def stop(shards, number):
        if number == 10:
            assert (len(shards._remotes[0].calls) == 10) == (call_bytes == 100)
            stop_worker(client, shards._remotes[0].worker, retire)

    monkeypatch.setattr("dyninf.learning.distributed.sizeof", lambda _: call_bytes)
    before_each_call(monkeypatch, stop)
    with pytest.warns(UserWarning, match="lost its worker"):
        trained = svm(n_jobs=2, client=client, cache_size=0).fit(X, Y)
    np.testing.assert_allclose(trained.weights_, svm(n_jobs=2, cache_size=0).fit(X, Y).weights_)
