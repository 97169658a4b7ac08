"""Engines are repeatable, and share nothing with each other or with the caller."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dyninf
from tests.support import examples, strategies


@pytest.fixture
def model():
    return dyninf.grid(examples.blocks(20, 20, noise=1), dyninf.Potts(), 0.8)


def summary(result):
    return result.labels.tolist(), result.energy, result.bound, result.status, result.messages


def edit_and_solve(engine, step):
    rng = np.random.default_rng(step)
    engine.add_to_unaries(rng.integers(engine.n_nodes, size=10), rng.normal(0, 2, (10, 4)))
    return summary(engine.solve())


def run(engine):
    return [edit_and_solve(engine, step) for step in range(4)]


@pytest.mark.parametrize("schedule", strategies.SCHEDULES)
def test_two_engines_used_in_turn_give_what_one_gives_alone(model, schedule):
    alone, first, second = (dyninf.Engine(model, seed=3, schedule=schedule) for _ in range(3))
    for step, expected in enumerate(run(alone)):
        assert edit_and_solve(first, step) == edit_and_solve(second, step) == expected


def test_engines_on_threads_give_what_one_gives_alone(model):
    expected = run(dyninf.Engine(model))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, [dyninf.Engine(model) for _ in range(3)])) == [expected] * 3


def test_a_solve_on_several_threads_is_repeatable():
    model = dyninf.grid(examples.blocks(120, 120, noise=1), dyninf.Potts(), 0.8)
    first, second = (summary(dyninf.solve(model, threads=2, gap=1e-3)) for _ in range(2))
    assert first == second


def test_watching_does_not_change_the_result(model):
    watched, plain = dyninf.Engine(model), dyninf.Engine(model)
    for step in range(4):
        assert edit_and_solve(watched, step) == edit_and_solve(plain, step)
        for look in (watched.scores, watched.gaps, watched.beliefs, watched.messages, watched.to_model):
            look()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda engine: pickle.loads(pickle.dumps(engine))])
def test_a_copy_is_independent_and_still_warm(model, duplicate):
    engine = dyninf.Engine(model)
    first = engine.solve()
    other = duplicate(engine)
    assert summary(other.solve()) == summary(engine.solve()) == (*summary(first)[:-1], 0)
    assert run(other) == run(engine)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_engine_is_independent_and_still_warm(model):
    engine = dyninf.Engine(model, threads=2)
    engine.solve()
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(run(engine)), daemon=True)
    child.start()
    assert answers.get(timeout=120) == run(engine)
    child.join()


def test_the_model_and_its_engine_do_not_reach_each_other(model):
    pristine = copy.deepcopy(model)
    engine = dyninf.Engine(model)
    exported = engine.to_model()
    engine.set_weights([0], 9)
    engine.set_potential([1], dyninf.Table(np.eye(4)))
    engine.remove_factors([2])
    engine.clamp([0], [1])
    run(engine)
    assert summary(dyninf.solve(model)) == summary(dyninf.solve(exported)) == summary(dyninf.solve(pristine))

    engine = dyninf.Engine(model)
    model.clamp([0, 1], [0, 1])
    model.add_factors([[0, 7]], dyninf.Potts(), weights=50)
    assert run(engine) == run(dyninf.Engine(pristine))


def test_the_callers_arrays_are_neither_written_nor_kept():
    def solve(overwrite):
        rng = np.random.default_rng(0)
        arrays = [*rng.normal(size=(4, 3, 3)), rng.random(3), np.array([[0, 1], [1, 2], [2, 0]]), np.array([0, 1, 2])]
        unaries, table, new_unaries, new_table, weights, pairs, start = arrays
        originals = copy.deepcopy(arrays)
        model = dyninf.Model(unaries)
        model.add_factors(pairs, dyninf.Table(table), weights=weights)
        engine = dyninf.Engine(model)
        engine.set_unaries([0, 1], new_unaries[:2])
        engine.set_potential([1], dyninf.Table(new_table))
        engine.solve(start=start)
        for array, original in zip(arrays, originals, strict=True):
            np.testing.assert_array_equal(array, original)
            if overwrite:
                array[:] = 0
        engine.clamp([0], [1])
        return summary(engine.solve())

    assert solve(overwrite=True) == solve(overwrite=False)


def test_arrays_read_from_an_engine_are_not_its_own(model):
    engine, twin = dyninf.Engine(model), dyninf.Engine(model)
    result, _ = engine.solve(), twin.solve()
    readers = [engine.unaries, engine.weights, engine.beliefs, engine.messages, engine.label_history]
    arrays = [read() for read in readers] + [engine.label_counts, engine.factors, result.labels, *engine.scores()]
    for array in arrays:
        if array.flags.writeable:
            array[...] = 0
    assert run(engine) == run(twin)


class Tagged(dyninf.Engine):
    pass


@pytest.mark.parametrize("duplicate", [dyninf.Engine.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
def test_a_users_attributes_are_copied_too(duplicate):
    engine = Tagged(dyninf.Model([[0, 1]]))
    engine._tags, engine.me = ["a"], engine
    other = duplicate(engine)
    engine._tags.append("b")
    assert (type(other), other._tags) == (Tagged, ["a"])
    assert other.me is other


def test_equal_models_have_equal_pickles():
    def pickled(filler):
        np.full(2048, filler), np.full(1160, filler)  # freed memory, which new arrays may get
        return pickle.dumps(dyninf.Model([[0, 1]]))

    assert len(set(map(pickled, range(5)))) == 1
