"""Every schedule moves costs about without changing them, and its bound is a bound."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import dyninf
from tests.support import checks, examples, strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck
every_schedule = pytest.mark.parametrize("schedule", strategies.SCHEDULES)


@every_schedule
@given(strategies.problems(), strategies.scoring)
@example(Problem([np.array([0, 1e20])], {0: Factor((0,), Potential("Table", ([2e-3, -2e-3],)))}), {})
def test_every_update_keeps_energies_and_raises_a_true_bound(schedule, problem, scoring):
    engine, results = dyninf.Engine(problem.model(), schedule=schedule, **scoring), []
    for callback in (checks.stop_after(1), checks.stop_after(1), checks.stop_after(3), None):
        results.append(engine.solve(callback=callback))
        checks.check_result(problem, results[-1])
        checks.check_reparameterization(problem, engine)
        checks.check_caches(problem, engine)
    checks.check_monotone(results)


@every_schedule
@given(strategies.problems(strategies.MODERATE))
def test_messages_never_pass_the_lp_optimum(schedule, problem):
    engine = dyninf.Engine(problem.model(), schedule=schedule)
    result = engine.solve(gap=0)
    assert max(result.bound, engine.sum_of_minima) <= problem.lp_optimum() + 1e-6


@every_schedule
@pytest.mark.parametrize("seed", range(3))
def test_two_labels_on_a_grid_reach_the_lp_optimum(schedule, seed):
    """With two labels and pairs, block ascent has no fixed point short of it. Forests chosen by LPDG have."""
    problem = examples.spin_glass(4, seed)
    lp_optimum = problem.lp_optimum()
    result = dyninf.solve(problem.model(), schedule=schedule, score="wta" if schedule == "forests" else "lpdg", gap=0)
    assert lp_optimum - 0.01 <= result.bound <= lp_optimum + 1e-6


@every_schedule
@given(strategies.forests(), strategies.scoring)
def test_trees_and_hypertrees_are_solved_exactly(schedule, problem, scoring):
    result = dyninf.solve(problem.model(), schedule=schedule, **scoring)
    checks.check_result(problem, result)
    assert result.status == ("optimal" if problem.optimum() < np.inf else "infeasible")


@pytest.mark.parametrize("schedule", ["auto", "forests", "static"])
def test_a_long_chain_takes_a_few_messages_an_edge(schedule):
    rng = np.random.default_rng(0)
    model = dyninf.grid(rng.normal(size=(1, 200, 3)), dyninf.Table(5 * rng.normal(size=(199, 3, 3))))
    result = dyninf.solve(model, schedule=schedule)
    assert result.status == "optimal"
    assert result.messages <= 20 * 199


@given(strategies.problems(strategies.PLAIN))
def test_beliefs_and_factors_are_the_costs_with_the_messages_applied(problem):
    engine = dyninf.Engine(problem.model())
    engine.solve()
    beliefs, tables = [row.copy() for row in problem.unaries], {i: problem.table(i) for i in problem.factors}
    for i, node, message in checks.each_message(problem, engine):
        beliefs[node] -= message
        tables[i] = tables[i] + message.reshape([-1 if end == node else 1 for end in problem.factors[i].scope])
    found = checks.reparameterized_terms(problem, engine)
    for (_, table), expected in zip(found, [*beliefs, *tables.values()], strict=True):
        np.testing.assert_allclose(table, expected, atol=checks.NOISE)


@given(st.lists(st.integers(1, 40), min_size=2, max_size=3), st.sampled_from(strategies.MODERATE), st.data())
def test_a_structured_potential_acts_as_its_table(counts, palette, data):
    """One factor is a tree, so a wrong min-marginal or minimum shows in the bound."""
    problem = Problem([data.draw(palette.costs(count)) for count in counts])
    potential = data.draw(strategies.potentials(tuple(counts), palette).filter(lambda found: found.kind != "Table"))
    weight = data.draw(st.sampled_from([0.03, 0.5, 4, -0.03, -1]))
    for form in (potential, Potential("Table", (potential.dense(counts),))):
        problem.factors[0] = Factor(tuple(range(len(counts))), form, weight)
        engine = dyninf.Engine(problem.model())
        result = engine.solve()
        assert (result.energy, result.bound) == pytest.approx((problem.optimum(),) * 2, abs=checks.OPTIMAL)
        checks.check_reparameterization(problem, engine)
        checks.check_caches(problem, engine)


@pytest.mark.parametrize("kind", ["TruncatedLinear", "TruncatedQuadratic"])
@pytest.mark.parametrize("cap", [0, 0.5, 7, 200, 1e6])
@pytest.mark.parametrize("weight", [0.02, 3, -0.02])
def test_truncated_potentials_at_256_labels_match_dynamic_programming(kind, cap, weight):
    potential, costs = Potential(kind, (cap,)), np.random.default_rng(0).uniform(0, 50, (6, 256))
    best = costs[0]
    for row in costs[1:]:
        best = row + (best[:, None] + weight * potential.dense((256, 256))).min(axis=0)
    result = dyninf.solve(dyninf.grid(costs[None], potential.build(), weight))
    assert (result.energy, result.bound) == pytest.approx((best.min(),) * 2, abs=1e-5)


@given(st.sampled_from(strategies.ANY), st.data())
def test_handshakes_on_a_complete_graph_keep_energies_and_raise_a_true_bound(palette, data):
    problem = Problem([data.draw(strategies.unaries(palette)) for _ in range(7)])
    pairs = [(first, second) for second in range(7) for first in range(second)]
    problem.factors = {i: data.draw(strategies.factors(problem, palette, pair)) for i, pair in enumerate(pairs)}
    problem.clamps[3] = 0
    engine, minima = dyninf.Engine(problem.model(), fusion=False), []
    for callback in (checks.stop_after(1), checks.stop_after(1), checks.stop_after(2), None):
        checks.check_result(problem, engine.solve(callback=callback))
        checks.check_reparameterization(problem, engine)
        checks.check_caches(problem, engine)
        minima.append(engine.sum_of_minima)
    assert palette in strategies.HUGE or minima[-1] >= minima[0] - checks.NOISE
