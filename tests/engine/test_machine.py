"""Any sequence of edits and solves, mirrored on the oracle."""

import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import dyninf
from tests.support import checks, strategies
from tests.support.oracle import Potential, is_forest

pytestmark = [pytest.mark.boundscheck, pytest.mark.interpreted]
has_factors = precondition(lambda self: self.problem.factors)


class Edits(RuleBasedStateMachine):
    @initialize(
        palette=st.sampled_from(strategies.ANY),
        schedule=st.sampled_from(["auto"] * 3 + strategies.SCHEDULES),
        scoring=strategies.scoring,
        data=st.data(),
    )
    def build(self, palette, schedule, scoring, data):
        self.palette, self.draw = palette, data.draw
        self.problem = self.draw(strategies.problems([palette], max_nodes=5))
        self.engine = dyninf.Engine(self.problem.model(), schedule=schedule, **scoring)
        self.previous_labels, self.marks = None, []
        self.kept = []  # (result, the costs that it answered): some results are read only at the end

    def some_nodes(self):
        return self.draw(st.lists(st.integers(0, len(self.problem.unaries) - 1), min_size=1, max_size=3))

    def some_factors(self):
        return self.draw(st.lists(st.sampled_from(list(self.problem.factors)), min_size=1, max_size=3, unique=True))

    def some_rows(self):
        nodes = self.some_nodes()
        return nodes, [self.draw(self.palette.costs(self.problem.counts[node])) for node in nodes]

    def some_labels(self):
        nodes = self.some_nodes()
        return nodes, [self.draw(strategies.labels_of(self.problem, node)) for node in nodes]

    @rule()
    def set_unaries(self):
        nodes, rows = self.some_rows()
        self.engine.set_unaries(nodes, rows)
        for node, row in zip(nodes, rows, strict=True):
            self.problem.unaries[node] = row

    @rule()
    def add_to_unaries(self):
        nodes, rows = self.some_rows()
        self.engine.add_to_unaries(nodes, rows)
        for node, row in zip(nodes, rows, strict=True):
            self.problem.unaries[node] = self.problem.unaries[node] + row

    @rule()
    def clamp(self):
        nodes, labels = self.some_labels()
        self.engine.clamp(nodes, labels)
        self.problem.clamps.update(zip(nodes, labels, strict=True))

    @rule()
    def forbid(self):
        nodes, labels = self.some_labels()
        self.engine.forbid(nodes, labels)
        self.problem.forbids.update(zip(nodes, labels, strict=True))

    @rule(everywhere=st.booleans())
    def release(self, everywhere):
        nodes = range(len(self.problem.unaries)) if everywhere else self.some_nodes()
        self.engine.release(nodes)
        for node in nodes:
            self.problem.release(node)

    @has_factors
    @rule()
    def set_weights(self):
        ids = self.some_factors()
        factors = [self.problem.factors[i] for i in ids]
        for factor in factors:
            factor.weight = self.draw(strategies.weights(factor.potential, self.palette))
        self.engine.set_weights(ids, [factor.weight for factor in factors])

    @has_factors
    @rule()
    def set_potential(self):
        for i in self.some_factors():
            factor = self.problem.factors[i]
            potential = self.draw(strategies.potentials(self.problem.shape(factor.scope), self.palette))
            if potential.kind == "Table" and self.palette.rare and not 0 <= factor.weight < 10:
                factor.weight = 1.0  # rare costs stay positive, and are not multiplied by each other
                self.engine.set_weights([i], 1.0)
            factor.potential = potential
            self.engine.set_potential([i], potential.build())

    @has_factors
    @rule()
    def set_all_potentials(self):
        factors = [self.problem.factors[i] for i in sorted(self.problem.factors)]
        tables = [self.draw(self.palette.costs(self.problem.shape(factor.scope))) for factor in factors]
        self.engine.set_weights(None, 1.0)
        self.engine.set_potential(None, dyninf.Table(tables))
        for factor, table in zip(factors, tables, strict=True):
            factor.potential, factor.weight = Potential("Table", (table,)), 1.0

    @rule()
    def add_factor(self):
        factor = self.draw(strategies.factors(self.problem, self.palette))
        [i] = self.engine.add_factors(np.array([factor.scope], int), factor.potential.build(), weights=factor.weight)
        assert i not in self.problem.factors
        self.problem.factors[int(i)] = factor

    @has_factors
    @rule()
    def remove_factors(self):
        ids = self.some_factors()
        self.engine.remove_factors(ids)
        for i in ids:
            del self.problem.factors[i]

    @precondition(lambda self: len(self.problem.unaries) < 6)
    @rule()
    def add_nodes(self):
        rows = self.draw(st.lists(strategies.unaries(self.palette), min_size=1, max_size=2))
        assert list(self.engine.add_nodes(rows)) == [len(self.problem.unaries) + i for i in range(len(rows))]
        self.problem.unaries += rows

    @rule(duplicate=st.sampled_from([copy.deepcopy, lambda engine: pickle.loads(pickle.dumps(engine))]))
    def carry_on_with_a_copy(self, duplicate):
        self.engine, self.marks = duplicate(self.engine), []

    @rule()
    def carry_on_from_a_snapshot(self):
        with tempfile.TemporaryDirectory() as folder:
            self.engine.save(Path(folder, "engine"))
            loaded = dyninf.Engine.load(Path(folder, "engine"))
        checks.check_same_state(loaded.copy(), self.engine)
        self.engine, self.marks = loaded, []

    @rule()
    def checkpoint(self):
        self.marks.append((self.engine.checkpoint(), self.engine.copy(), self.problem.copy()))

    @precondition(lambda self: self.marks)
    @rule()
    def drop_a_mark(self):
        del self.marks[self.draw(st.integers(0, len(self.marks) - 1))]

    @precondition(lambda self: self.marks)
    @rule()
    def rollback(self):
        del self.marks[self.draw(st.integers(1, len(self.marks))) :]
        mark, twin, problem = self.marks[-1]
        self.engine.rollback(mark)
        self.problem = problem.copy()
        checks.check_same_state(self.engine.copy(), twin.copy())
        if self.previous_labels is not None:
            self.previous_labels = self.previous_labels[: len(problem.unaries)]

    @rule()
    def label_bounds(self):
        energies = self.problem.energies()
        for node, bounds in enumerate(self.engine.label_bounds()):
            least = np.moveaxis(energies, node, 0).reshape(len(bounds), -1).min(axis=1)
            assert (bounds <= least + checks.NOISE + checks.ROUNDING * abs(least)).all()

    @rule(steps=st.integers(1, 2))
    def solve_a_little_and_leave_it_unread(self, steps):
        self.kept.append((self.engine.solve(callback=checks.stop_after(steps)), self.problem.copy()))
        self.previous_labels = None

    @rule()
    def solve_from_a_labelling(self):
        start = self.draw(strategies.labellings(self.problem))
        slack = checks.NOISE + checks.ROUNDING * self.problem.size(start)
        assert self.checked_solve(start=start).energy <= self.problem.energy(start) + slack

    @rule()
    def solve(self):
        first, second = self.checked_solve(), self.checked_solve()
        checks.check_monotone([first, second])
        assert second.messages == 0
        if is_forest([factor.scope for factor in self.problem.factors.values()]):
            assert first.status == ("optimal" if self.problem.optimum() < np.inf else "infeasible")

    @rule()
    def inspect(self):
        checks.check_reparameterization(self.problem, self.engine)
        checks.check_caches(self.problem, self.engine)

    @rule()
    def energies(self):
        labels = self.draw(strategies.labellings(self.problem))
        expected = checks.close_to(self.problem.energy(labels), self.problem.size(labels))
        assert self.engine.energy(labels) == expected
        assert self.engine.to_model().energy(labels) == expected

    def checked_solve(self, **options):
        result = self.engine.solve(**options)
        checks.check_result(self.problem, result)
        if self.previous_labels is not None:
            known = len(self.previous_labels)
            moved = np.flatnonzero(result.labels[:known] != self.previous_labels)
            assert sorted(node for node in result.changed if node < known) == list(moved)
        self.previous_labels = result.labels.copy()
        self.kept.append((result, self.problem.copy()))
        return result

    @invariant()
    def costs_read_back(self):
        assert sorted(self.engine.factors) == sorted(self.problem.factors)
        checks.check_costs(self.problem, self.engine)

    def teardown(self):
        for result, problem in getattr(self, "kept", []):
            checks.check_result(problem, result)


TestEdits = Edits.TestCase


@given(st.data())
def test_solving_after_every_edit(data):
    """The machine seldom solves twice in a row of edits; a live engine does little else."""
    machine = Edits()
    palette, schedule = data.draw(st.sampled_from(strategies.ANY)), data.draw(st.sampled_from(strategies.SCHEDULES))
    machine.build(palette, schedule, data.draw(strategies.scoring), data)
    for _ in range(8):
        edits = ["set_unaries", "add_to_unaries", "add_factor", "clamp", "forbid"]
        edits += ["set_weights", "set_potential", "remove_factors", "set_all_potentials"] * bool(
            machine.problem.factors
        )
        machine.solve()
        getattr(machine, data.draw(st.sampled_from(edits)))()
        machine.solve()
        machine.inspect()
        machine.release(everywhere=data.draw(st.booleans()))
    machine.teardown()


@given(st.data())
def test_a_rollback_after_any_edits_and_solves(data):
    machine = Edits()
    machine.build(data.draw(st.sampled_from(strategies.ANY)), "auto", data.draw(strategies.scoring), data)
    for _ in range(16):
        steps = ["set_unaries", "add_factor", "clamp", "forbid", "solve", "solve", "checkpoint", "checkpoint"]
        steps += ["carry_on_from_a_snapshot"] * (not machine.marks)
        steps += ["set_weights", "set_potential", "remove_factors", "label_bounds"] * bool(machine.problem.factors)
        steps += ["add_nodes"] * (len(machine.problem.unaries) < 6)
        steps += ["rollback", "rollback", "rollback", "drop_a_mark"] * bool(machine.marks)
        getattr(machine, data.draw(st.sampled_from(steps)))()
        machine.costs_read_back()
    machine.solve()
    machine.inspect()
    machine.teardown()
