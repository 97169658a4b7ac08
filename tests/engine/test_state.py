"""Growth, undo, copies and snapshots follow from the declaration of each field."""

import gc
import weakref

import numpy as np
import pytest

import dyninf
from dyninf._jit import Floats
from dyninf.engine.state.core import Core
from dyninf.fields import Lifetime, Per, Room, State, copy_of, declared, derived, lasting, state_at, unrecorded
from tests.support import checks, examples

pytestmark = pytest.mark.boundscheck


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"a": (Floats, None)}, "declare Faulty.a"),
        ({"a": (int, 3)}, "declare Faulty.a"),
        ({"a": (Floats, lasting(Per.NODE))}, "valid range"),
        ({"a": (Floats, derived(Per.NODE, initial=1))}, "initial value"),
        ({"a": (Floats, derived(Per.SLOT, width="b"))}, "width"),
        ({"a": (int, derived()), "b": (int, unrecorded())}, "undone together"),
    ],
)
def test_a_field_that_is_not_fully_declared_is_refused(fields, cause):
    values = {name: value for name, (_, value) in fields.items() if value is not None}
    with pytest.raises(TypeError, match=cause):
        type("Faulty", (State,), {"__annotations__": {name: kind for name, (kind, _) in fields.items()}, **values})


def values_of(engine, *lifetimes):
    core, room, values = engine._core, Room.of(engine._graph), {}
    for path, field in declared(Core):
        value = getattr(state := state_at(core, path), field.name)
        if field.lifetime in lifetimes:
            values[path + field.name] = value[field.in_use(state, room)].tolist() if field.is_array else value
    return values


@pytest.fixture(params=[2, 5, 1000])
def engine(request):
    engine = dyninf.Engine(examples.spin_glass(9).model(), score="wta")
    engine.remove_factors([3, 8])
    engine.solve(callback=checks.stop_after(request.param))
    return engine


def disturb(engine):
    engine.set_unaries([0, 1], [[0, 1e9], [1e-9, 0]])
    engine.forbid(5, 0)
    engine.remove_factors([0, 1, 20])
    new = engine.add_nodes(np.ones((40, 7)))
    engine.add_factors(np.c_[new, np.arange(40)], dyninf.Potts())
    engine.forbid(new, 2)
    engine.solve()


def test_a_rollback_restores_every_field_that_is_undone_and_clears_what_lies_beyond(engine):
    before = values_of(engine, Lifetime.LASTING, Lifetime.DERIVED)
    with engine.branch():
        disturb(engine)
    assert values_of(engine, Lifetime.LASTING, Lifetime.DERIVED) == before
    for path, field in declared(Core):
        if field.is_undone and field.per is not Per.MODEL:
            state = state_at(engine._core, path)
            beyond = getattr(state, field.name)[field.length(state, Room.of(engine._graph)) :]
            assert not beyond.view(np.uint8).any(), path + field.name


def test_a_copy_has_every_field_and_shares_none_that_is_written(engine):
    copy = engine.copy()
    before = values_of(engine, Lifetime.LASTING, Lifetime.DERIVED)
    assert values_of(copy, Lifetime.LASTING, Lifetime.DERIVED) == before
    disturb(copy)
    assert values_of(engine, Lifetime.LASTING, Lifetime.DERIVED) == before


def test_a_snapshot_has_every_lasting_field(engine, tmp_path):
    engine.save(tmp_path / "engine")
    loaded, saved = (  # the rows of removed factors are left out
        values_of(each, Lifetime.LASTING) | {"dual.messages": each.messages().tolist()}
        for each in (dyninf.Engine.load(tmp_path / "engine"), engine)
    )
    assert loaded == saved


def test_a_threads_copy_shares_all_but_scratch_and_sums(engine):
    worker = copy_of(engine._core, Room.of(engine._graph), lambda field: False)
    for path, field in declared(Core):
        ours, theirs = (getattr(state_at(core, path), field.name) for core in (engine._core, worker))
        if field.is_array and len(ours):
            assert np.shares_memory(ours, theirs) != (field.summed or field.lifetime is Lifetime.SCRATCH), field.name
        if field.summed:
            assert not np.any(theirs)


def test_dropping_an_engine_frees_its_arrays_at_once():
    gc.disable()
    try:
        engine = dyninf.Engine(examples.spin_glass(4).model()).copy()
        engine.solve()
        graph = weakref.ref(engine._graph)
        del engine
        assert graph() is None
    finally:
        gc.enable()
