"""The forest that the scores choose is Kruskal's: it takes the factors that disagree most first."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree

import dyninf
from tests.support import checks
from tests.support.oracle import is_forest

pytestmark = pytest.mark.boundscheck
NODES, LABELS, FACTORS = 14, 3, 40


@pytest.fixture(params=[(score, steps) for score in ("lpdg", "wta") for steps in (0, 2)], ids=str)
def cases(request):
    """Yield a chosen forest's factors, and each candidate's nodes in the region and its weight."""
    score, steps = request.param

    def generate(orders):
        varied = 0
        for seed in range(10):
            rng = np.random.default_rng(seed)
            model = dyninf.Model(rng.random((NODES, LABELS)))
            for order in rng.choice(orders, FACTORS):
                model.add_factors([rng.permutation(NODES)[:order]], dyninf.Table(rng.random((LABELS,) * order)))
            engine = dyninf.Engine(model, score=score, fusion=False)
            if steps:
                engine.solve(callback=checks.stop_after(steps))
            scores = engine.scores()
            for region in (np.arange(NODES), rng.permutation(NODES)[:9]):
                scopes = {factor: np.intersect1d(engine.scopes(factor), region) for factor in range(FACTORS)}
                scopes = {factor: scope.tolist() for factor, scope in scopes.items() if len(scope) > 1}
                weights = {factor: scores.factors[factor] + scores.nodes[scopes[factor]].sum() for factor in scopes}
                chosen = engine.forest(region).factors.tolist()
                assert set(chosen) <= set(scopes)
                assert is_forest([scopes[factor] for factor in chosen])
                varied += len(set(weights.values())) > 2
                yield chosen, scopes, weights
        assert varied >= 10  # among equal weights any order would do

    return generate


def test_a_forest_of_pairs_is_a_maximum_spanning_forest(cases):
    for chosen, scopes, weights in cases([2]):
        ceiling, heaviest = 1 + max(weights.values()), np.full((NODES, NODES), -np.inf)
        for factor, pair in scopes.items():
            heaviest[*pair] = max(heaviest[*pair], weights[factor])
        lengths = minimum_spanning_tree(np.where(heaviest > -np.inf, ceiling - heaviest, 0)).data
        assert len(chosen) == len(lengths)
        assert sum(weights[factor] for factor in chosen) == pytest.approx((ceiling - lengths).sum())


@pytest.mark.parametrize("orders", [[3], [2, 3, 4]], ids=str)
def test_a_factor_is_left_out_only_if_it_closes_a_cycle_with_heavier_ones(cases, orders):
    """This defines the greedy forest. With factors of any order, finding the heaviest forest is NP-hard."""
    for chosen, scopes, weights in cases(orders):
        for factor in set(scopes) - set(chosen):
            heavier = [scopes[other] for other in chosen if weights[other] >= weights[factor] - 1e-12]
            assert not is_forest([*heavier, scopes[factor]])
