"""Objects whose arrays came back from a pickle read-only, mapped from a file, or shared with the original."""

import pickle

import numpy as np
import pytest

import dyninf
from tests.support import checks, examples

joblib = pytest.importorskip("joblib")


def through_buffers(value, _path, wrap):
    buffers = []
    data = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[wrap(buffer.raw()) for buffer in buffers])


def mapped(value, path, mode):
    joblib.dump(value, path)
    return joblib.load(path, mmap_mode=mode)


@pytest.fixture(params=[(mapped, "r"), (mapped, "r+"), (through_buffers, bytes), (through_buffers, memoryview)])
def send(request, tmp_path):
    how, option = request.param
    return lambda value: how(value, tmp_path / "sent", option)


def picture():
    return dyninf.grid(examples.blocks(30, 30, noise=1), dyninf.Potts(), 0.5)


def test_an_engine_is_independent_of_where_it_came_from(send, tmp_path):
    engine = dyninf.Engine(picture())
    first = engine.solve()
    labels, untouched, received = first.labels_at(None), engine.copy(), send(engine)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    checks.check_same_state(received, engine.copy())
    received.set_unaries(np.arange(200), [9, 9, 9, 0])
    assert (received.solve().labels_at(np.arange(200)) == 3).all()
    assert files == {path: path.read_bytes() for path in files}
    np.testing.assert_array_equal(first.labels_at(None), labels)
    checks.check_same_state(engine, untouched)


def test_a_model_is_too(send):
    model = picture()
    received = send(model)
    received.clamp(0, 2)
    received.forbid(1, 2)
    received.add_factors([[0, 5]], dyninf.Table(np.eye(4)))
    assert dyninf.solve(received).labels[0, 0] == 2
    assert dyninf.solve(model).energy == dyninf.solve(picture()).energy


def test_joblibs_workers_see_each_edit():
    """They get large arrays as read-only maps, which joblib writes once for each array object."""
    model = picture()
    with joblib.Parallel(n_jobs=2, max_nbytes=100) as parallel:
        for label in (1, 2):
            model.clamp(0, label)
            results = parallel(
                joblib.delayed(call)(argument)
                for call, argument in ((dyninf.solve, model), (dyninf.Engine.solve, dyninf.Engine(model)))
            )
            assert [result.labels[0, 0] for result in results] == [label, label]
