"""Work goes where it gains. No answer is wrong if it does not, so these tests count it."""

import numpy as np
import pytest

import dyninf
from dyninf import tuning
from dyninf._jit import entry
from dyninf.engine.effort import RegionEffort, count_round, start_afresh
from dyninf.engine.whole_model.solvers import WholeModel
from dyninf.primal.bandit import Bandit, grant, next_arm, record
from tests.support import checks, examples

pytestmark = pytest.mark.boundscheck


def fresh_effort():
    effort = RegionEffort()
    start_afresh(effort, 1, 1)
    return effort


@pytest.mark.parametrize(("closed", "may_widen"), [(0.0, True), (0.0, False), (1.0, True)])
def test_only_a_region_that_resists_gets_more_sweeps_and_a_wider_halo(closed, may_widen):
    effort = fresh_effort()
    for _ in range(100):
        count_round(effort, closed, False, may_widen, 2, 1000)
    assert effort.sweeps == (1 if closed else tuning.MOST_SWEEPS)
    assert effort.halo == (tuning.WIDEST_HALO if may_widen and not closed else 1)


def test_a_region_sleeps_only_after_idle_rounds_in_a_row():
    effort, idle = fresh_effort(), [True, True, False, True, True, True]
    assert [count_round(effort, 0.0, is_idle, True, 3, 1000) for is_idle in idle] == [False] * 5 + [True]


def test_a_region_that_cannot_gain_sleeps_long_before_its_last_round():
    result = dyninf.Engine(examples.odd_cycle().model(), fusion=False).solve(callback=checks.stop_after(10**6))
    assert result.status == "stalled"
    assert result.messages < 6 * tuning.MOST_ROUNDS  # A round sends at least one to each end of the three pairs.


@entry
def play(bandit, winner, spent):
    """Add to `spent` (arms,) the work that each arm gets, if only the winner ever gains."""
    grant(bandit, 2**39, 1.0, False)
    for _ in range(5000):
        arm = next_arm(bandit)
        record(bandit, arm, 1e-6 * (arm == winner), bandit.arms[arm].work)
        spent[arm] += bandit.arms[arm].work


@pytest.mark.parametrize("winner", [0, 3, 7])
def test_the_bandit_favours_the_arm_that_gains_and_starves_none(winner):
    bandit = Bandit(arms=dyninf.Engine(examples.odd_cycle().model())._core.bandit.arms)
    spent = np.zeros(len(bandit.arms))
    play(bandit, winner, spent)
    others = np.delete(spent, winner)
    assert spent[winner] > 2 * np.median(others)
    assert others.min() > 0


def test_a_proof_gives_ever_less_to_fusion_that_gains_nothing(monkeypatch):
    """The best way to put 24 pigeons in 10 holes is found at once, and takes for ever to prove."""
    monkeypatch.setattr(tuning, "EXACT_FIRST_TURN", tuning.LONGEST_CALL_WORK)
    model = dyninf.Model(np.zeros((24, 10)))
    model.add_factors(np.transpose(np.triu_indices(24, 1)), dyninf.Table(np.eye(10)))
    engine = dyninf.Engine(model)
    engine.solve(start=np.arange(24) % 10)
    work = engine.solve(exact=True, callback=checks.stop_after(150)).work
    assert 0 < work["fusion"] < tuning.EXACT_ENGINE_SHARE / 2 * work["search"]


def test_a_cut_after_a_slight_edit_of_everything_reuses_its_flow(monkeypatch):
    slices, advance = [], WholeModel.advance
    monkeypatch.setattr(WholeModel, "advance", lambda self, work: slices.append(advance(self, work)) or slices[-1])
    rng = np.random.default_rng(0)
    costs, works = rng.normal(size=(80, 80, 2)), []
    engine = dyninf.Engine(dyninf.grid(costs, dyninf.Potts(), 2.0), threads=1)
    for _ in range(2):
        slices.clear()
        engine.set_unaries(None, costs + rng.normal(0, 1e-3, costs.shape))
        result = engine.solve(gap=0)
        assert (result.status, result.work["cuts"]) == ("optimal", 1)
        works.append(sum(slices))
    assert works[1] < 0.75 * works[0]
