"""Every kind of potential against its dense table, for every call of the contract."""

import pickle
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from dyninf._jit import entry
from dyninf.io.container import write_container
from dyninf.model import potentials
from dyninf.model.definition import Contents, definition_of, graph_from
from dyninf.model.graph import Graph
from dyninf.model.potentials import KINDS
from dyninf.model.potentials.contract import AXIS
from tests.support import strategies
from tests.support.oracle import Factor, Potential, Problem, tabulate

pytestmark = pytest.mark.boundscheck


def slope(labels, parameters):
    return parameters[0] * (labels * np.arange(1, len(labels) + 1)).sum() - 1


pairs = st.lists(st.integers(1, 5) | st.integers(33, 40), min_size=2, max_size=2)
shapes = st.sampled_from([3, 2, 4, 1]).flatmap(lambda order: st.tuples(*[strategies.label_counts] * order)) | pairs
caps = st.tuples(st.sampled_from([2, 0, 1.5, 30, np.inf]))

# For each kind: its shapes, and the arguments of its class for one shape and palette.
EXAMPLES = {
    "Potts": (shapes, lambda shape, palette: st.just(())),
    "TruncatedLinear": (pairs, lambda shape, palette: caps),
    "TruncatedQuadratic": (pairs, lambda shape, palette: caps),
    "Table": (shapes, lambda shape, palette: st.tuples(palette.costs(shape))),
    "Compiled": (shapes, lambda shape, palette: st.sampled_from([(slope, [0.5], -1), (slope, [-2], -np.inf)])),
}


@entry
def restrict(graph, axes, candidates, labels, target):
    potentials.restrict(graph, 0, axes, candidates, labels, target)


@entry
def min_marginal(graph, incoming, slot, target):
    potentials.min_marginal(graph, 0, incoming, slot, target)


@entry
def add_slice(graph, slot, given, most, target):
    potentials.add_slice(graph, 0, slot, given, most, target)


@entry
def symmetric_min_plus(graph, slot, source, target):
    potentials.symmetric_min_plus(graph, 0, slot, source, target)


@entry
def facts(graph, slot):
    properties = potentials.has_messages(graph, 0), potentials.has_table(graph, 0), potentials.is_symmetric(graph, 0)
    height = -np.inf if potentials.is_unbounded(graph, 0) else potentials.promised_height(graph, 0)
    return properties, potentials.work_of(graph, slot), height


@dataclass
class Example:
    """One factor, whose scope is the nodes in reverse, so that a slot is never mistaken for a node."""

    model: dyninf.Model
    dense: np.ndarray
    weight: float
    rng: np.random.Generator

    @property
    def graph(self):
        return self.model._graph


def draw_example(data, kind):
    palette, (shapes, arguments) = data.draw(st.sampled_from(strategies.MODERATE)), EXAMPLES[kind.name]
    shape = tuple(data.draw(shapes))
    potential = Potential(kind.name, data.draw(arguments(shape, palette)))
    weight = data.draw(strategies.weights(potential, palette))
    factor = Factor(tuple(reversed(range(len(shape)))), potential, weight)
    problem = Problem([np.zeros(count) for count in reversed(shape)], {0: factor})
    return Example(problem.model(), problem.table(0), weight, np.random.default_rng(data.draw(strategies.seeds)))


def reloaded(model):
    copy = dyninf.Model([])
    copy._graph = graph_from(Contents(pickle.loads(pickle.dumps(definition_of(model._graph)))))
    return copy


def check_restriction(example):
    kept = [example.rng.permutation(count)[: example.rng.integers(count) + 1] for count in example.dense.shape]
    starts, last = np.cumsum([0, *map(len, kept)]), len(kept) - 1
    axes = np.array([(last - at, starts[at], len(row), 0) for at, row in enumerate(kept) if len(row) > 1], AXIS)
    labels, expected = np.array([row[0] for row in kept[::-1]], np.int32), example.dense[np.ix_(*kept)]
    target, before = np.full(expected.size, np.nan), labels.copy()
    restrict(example.graph, axes.view(np.recarray), np.concatenate(kept).astype(np.int32), labels, target)
    np.testing.assert_allclose(target, expected.ravel())
    assert (labels == before).all()
    assert not axes["choice"].any()


def check_min_marginals(example, rows):
    for slot, count in enumerate(shape := example.dense.shape):
        others = [((axis,), row) for axis, row in enumerate(rows) if axis != slot]
        total = np.moveaxis(example.dense + tabulate(shape, others), slot, 0).reshape(count, -1)
        min_marginal(example.graph, np.concatenate(rows), slot, target := np.full(count, np.nan))
        np.testing.assert_allclose(target, total.min(axis=1), atol=1e-9)


def check_pair(example, kind):
    for slot, table in enumerate([example.dense, example.dense.T]):
        given, target = example.rng.integers(table.shape[1]), np.ones(len(table))
        add_slice(example.graph, slot, given, 1e9, target)
        np.testing.assert_allclose(target, 1 + np.minimum(table[:, given], 1e9), atol=1e-9)
        if kind.is_symmetric:
            source, target = example.rng.random(table.shape[1], np.float32), np.empty(len(table), np.float32)
            symmetric_min_plus(example.graph, 1 - slot, source, target)
            np.testing.assert_allclose(target, (table + source).min(axis=1), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
@given(data=st.data())
def test_a_kind_agrees_with_its_dense_table(kind, data):
    assert kind.name in EXAMPLES, "give the new kind an example"
    example = draw_example(data, kind)
    record, dense = example.graph.potentials[:1].copy(), example.dense
    assert potentials.kind_numbered(record["kind"][0]) is kind
    if data.draw(st.booleans(), label="reloaded"):
        example.model = reloaded(example.model)
        assert example.graph.potentials[:1].tolist() == record.tolist()

    np.testing.assert_allclose(example.model.table(0), dense)
    check_restriction(example)
    properties, work, height = facts(example.graph, dense.ndim - 1)
    assert work > 0
    assert not example.weight or properties == (kind.has_messages, kind.has_table, kind.is_symmetric)
    assert potentials.all_have_messages(example.graph) == kind.has_messages
    if not kind.has_messages:
        assert height <= dense.min()
        return
    assert abs(dense[np.isfinite(dense)]).max(initial=0) <= abs(example.weight) * record["magnitude"][0]
    dead = [np.where(example.rng.random(count) < 0.4, np.inf, 0) for count in dense.shape]
    costs = [example.rng.normal(0, 3, count) for count in dense.shape]
    agreeing = [0.1 * np.arange(count) for count in dense.shape]
    for rows in costs, dead, agreeing, list(map(np.add, costs, dead)):  # `dead` alone is propagation
        check_min_marginals(example, rows)
    if dense.ndim == 2:
        check_pair(example, kind)


def test_a_definition_keeps_compiled_factors_among_others_with_their_failures():
    def fragile(labels, parameters):
        return np.nan if labels[0] == 37 else parameters[0] * labels[0]

    engine = dyninf.Engine(dyninf.Model(np.zeros((3, 99))))
    for potential in dyninf.Compiled(slope, [[1, np.nan]], -1), dyninf.Potts(), dyninf.Compiled(fragile, [2]):
        engine.add_factors([[0, 1], [1, 2]][: 1 + isinstance(potential, dyninf.Potts)], potential)
    engine.remove_factors(1)
    copy = reloaded(engine)
    assert copy.energy([5, 6, 7]) == engine.energy([5, 6, 7]) == 16 + 1 + 10
    assert copy._graph.unbounded_count == 1
    for model in engine, copy:
        nodes, slots = model._graph.nodes[:3], model._graph.slots
        assert slots["factor"][nodes["first_link"]].tolist() == [3, 3, 2]
        assert (nodes["first_slot"][0], *slots["factor"][nodes["first_slot"][1:]]) == (-1, 2, 2)
    with pytest.raises(ValueError, match="factor 3") as failure:
        engine.energy([37, 0, 0])
    with pytest.raises(ValueError, match=re.escape(str(failure.value))):
        reloaded(engine).energy([0, 0, 0])
    engine.remove_factors([0, 3])
    assert definition_of(engine._graph).keys() == definition_of(Graph()).keys()


@pytest.mark.parametrize("callbacks", [{}, {"callbacks": 1}, {"callbacks": np.ones(1)}])
def test_no_file_yields_a_compiled_potential(callbacks, tmp_path):
    model = dyninf.Model([[0, 1]])
    model.add_factors([[0]], dyninf.Compiled(slope, [1], -1))
    contents = dyninf.Engine(model)._contents()
    del contents["callbacks"]
    write_container(tmp_path / "forged", contents | callbacks)
    with pytest.raises(dyninf.FormatError, match="no code"):
        dyninf.Engine.load(tmp_path / "forged")


@pytest.mark.parametrize("number", [-1, len(KINDS)])
def test_an_unknown_kind_is_refused_when_packed_or_loaded(number):
    class Unlisted(dyninf.Potential):
        def pack(self, orders, label_counts):
            packed = dyninf.Potts().pack(orders, label_counts)
            packed.records["kind"] = number
            return packed

    with pytest.raises(ValueError, match="no kind of potential"):
        dyninf.grid(np.zeros((1, 2, 2)), Unlisted())
    definition = definition_of(dyninf.grid(np.zeros((1, 2, 2)), dyninf.Potts())._graph)
    with pytest.raises(ValueError, match="kinds"):
        graph_from(Contents(definition | {"kinds": np.array([number])}))


def test_only_the_potentials_and_the_opengm_codec_name_a_kind():
    for path in Path(dyninf.__file__).parent.rglob("*.py"):
        if path.parent.name not in ("potentials", "opengm"):
            assert not re.search(r"\b(POTTS|TABLE|COMPILED|LINEAR|QUADRATIC)\b", path.read_text("utf-8")), path
