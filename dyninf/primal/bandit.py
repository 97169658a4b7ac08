"""How much work fusion may do, and which tactic gets it: each in proportion to what it has lately gained."""

import math
from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import Records, inline, kernel
from dyninf.fields import State, lasting
from dyninf.primal.neighbourhoods import BELIEVED, EXPANSION, NEARBY

ELIMINATION, QPBO, RESTART, DESCENT = range(4)
_TACTICS = [  # Each is a generator, the most candidates for a node, and an operator.
    (BELIEVED, 4, ELIMINATION),
    (EXPANSION, 2, QPBO),
    (BELIEVED, 32, RESTART),
    (BELIEVED, 12, ELIMINATION),
    (NEARBY, 2, ELIMINATION),
    (NEARBY, 2, DESCENT),
]
# An arm is a tactic at one size of move.
_ARM = np.dtype(
    [
        ("generator", np.int64),
        ("candidates", np.int64),
        ("operator", np.int64),
        ("work", np.int64),
        ("efficiency", np.float64),  # Its recent gain per unit of work.
        ("charged", np.float64),  # Its work so far, at a discount while it is efficient.
    ]
)
_ARMS = np.array([(*tactic, work, 0, 0) for work in tuning.MOVE_WORK for tactic in _TACTICS], _ARM)
_WORK, _AMOUNT = (-(2**40), 2**40), (-math.inf, math.inf)


class Bandit(State):
    arms: Annotated[Records, _ARM] = lasting(valid={"efficiency": _AMOUNT, "charged": _AMOUNT}, initial=_ARMS.copy)
    clock: float = lasting(valid=_AMOUNT)  # the least that an arm in use has been charged
    allowance: int = lasting(valid=_WORK)  # work left
    full_allowance: int = lasting(valid=_WORK)
    gap: float = lasting(valid=_AMOUNT)  # of the region, when the allowance was granted
    gain: float = lasting(valid=_AMOUNT)  # since then
    renewed_at: float = lasting(valid=_AMOUNT)  # a gain worth having beyond this renews the allowance; inf if none does


@inline
def grant(bandit: Bandit, allowance: int, gap: float, renewable: bool) -> None:
    """Add `allowance` to the work that is left, to be spent on closing `gap`."""
    if bandit.allowance > 0:
        allowance, gap = allowance + bandit.allowance, gap + bandit.gap
    bandit.allowance = bandit.full_allowance = allowance
    bandit.gap, bandit.gain, bandit.renewed_at = gap, 0.0, 0.0 if renewable else np.inf


@kernel
def next_arm(bandit: Bandit) -> int:
    """Return the arm that has been charged least, of those whose moves the allowance covers."""
    arms, best = bandit.arms, 0
    for index in range(len(arms)):
        if arms[index].work > max(bandit.full_allowance // tuning.FEWEST_MOVES, arms[0].work):
            break
        arms[index].charged = max(arms[index].charged, bandit.clock)  # An unused arm saves nothing up.
        if arms[index].charged < arms[best].charged:
            best = index
    bandit.clock = arms[best].charged
    return best


@kernel
def record(bandit: Bandit, index: int, gain: float, work: int) -> None:
    """Note what an arm's move gained, and charge the arm less the more efficient it has been."""
    arm, best = bandit.arms[index], 0.0
    arm.efficiency += (gain / work - arm.efficiency) * (1 - tuning.TACTIC_MEMORY)
    for other in bandit.arms:
        if other.work <= max(bandit.full_allowance // tuning.FEWEST_MOVES, arm.work):
            best = max(best, other.efficiency)
    share = arm.efficiency / best if arm.efficiency * bandit.full_allowance > tuning.IDLE_GAIN**2 * bandit.gap else 0.0
    arm.charged += work / (1 + tuning.FAVOUR * share)
    spend(bandit, gain, work)


@inline
def spend(bandit: Bandit, gain: float, work: int) -> None:
    bandit.allowance -= work
    bandit.gain += gain
    if bandit.gain > bandit.renewed_at + tuning.RENEWING_GAIN * bandit.gap:
        bandit.allowance, bandit.renewed_at = bandit.full_allowance, bandit.gain
