"""`solve_all`: order, edits, errors and Ctrl-C."""

import _thread
import threading

import numpy as np
import pytest

import dyninf
from dyninf import threads as threads_module
from tests.support import examples


def grids(count, side=8):
    return [dyninf.grid(examples.blocks(side, side, seed=seed), dyninf.Potts(), weights=0.4) for seed in range(count)]


def test_results_come_in_order_whatever_the_threads():
    models = grids(7)
    alone = dyninf.solve_all(models, threads=1)
    together = dyninf.solve_all(iter([*map(dyninf.Engine, models[:3]), *models[3:], models[6]]), threads=3)
    for model, one, other in zip([*models, models[6]], [*alone, alone[6]], together, strict=True):
        assert other.energy == pytest.approx(model.energy(other.labels))
        assert (one.labels == other.labels).all()
    assert dyninf.solve_all([]) == []


def test_edits_run_side_by_side_before_their_solves():
    engines, meeting = list(map(dyninf.Engine, grids(4))), threading.Barrier(2, timeout=60)

    def edit(index, engine):
        meeting.wait()
        engine.clamp(None, index)

    results = dyninf.solve_all(engines, threads=2, edit=edit)
    assert [np.unique(result.labels).tolist() for result in results] == [[0], [1], [2], [3]]


def test_bad_batches_are_refused_before_any_edit():
    engine, edited = dyninf.Engine(*grids(1)), []
    for problems, options, message in [
        ([engine, engine], {}, "same engine"),
        ([engine, None], {}, r"problems\[1\]"),
        ([engine], {"threads": 0}, "threads"),
        ([engine], {"gap": -1}, "gap"),
        ([engine], {"gaps": 1}, "gaps"),
        ([engine], {"callback": 1}, "callable"),
        ([engine], {"progress": True}, "progress"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            dyninf.solve_all(problems, edit=lambda index, _: edited.append(index), **options)
    assert not edited


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_or_ctrl_c_stops_endless_solves(error):
    problem = examples.spin_glass(60)
    engines, started, solving = [dyninf.Engine(problem.model()) for _ in range(6)], [], threading.Event()

    def edit(index, engine):
        started.append(index)
        if index == 2:
            solving.wait(60)
            _thread.interrupt_main() if error is KeyboardInterrupt else 1 / 0

    with pytest.raises(error) as caught:
        dyninf.solve_all(engines, threads=3, edit=edit, improve=True, time_limit=1e6, callback=lambda _: solving.set())
    assert sorted(started) == [0, 1, 2]
    assert error is KeyboardInterrupt or caught.value.__notes__ == ["while solving problems[2]"]
    for result in dyninf.solve_all(engines):
        assert result.bound <= result.energy == pytest.approx(problem.energy(result.labels))


def test_engines_may_use_threads_themselves(monkeypatch):
    monkeypatch.setattr(threads_module, "_workers", {})
    engines = [dyninf.Engine(model, threads=2) for model in grids(4, side=256)]
    assert all(result.gap <= 0.01 for result in dyninf.solve_all(engines, threads=4, gap=0.01))
    assert threads_module._workers
