"""How much work fusion may do, and which tactic gets it: each in proportion to what it has lately gained."""

from typing import Annotated

import numpy as np

from dyninf import tuning
from dyninf._jit import Records, Struct, inline, kernel
from dyninf.primal.neighbourhoods import BELIEVED, EXPANSION, NEARBY

ELIMINATION, QPBO, RESTART, DESCENT = range(4)
_TACTICS = [  # generator, most candidates for a node, operator
    (BELIEVED, 4, ELIMINATION),
    (EXPANSION, 2, QPBO),
    (BELIEVED, 32, RESTART),
    (BELIEVED, 12, ELIMINATION),
    (NEARBY, 2, ELIMINATION),
    (NEARBY, 2, DESCENT),
]
# A tactic at one size of move.
_ARM = np.dtype(
    [
        ("generator", np.int64),
        ("candidates", np.int64),
        ("operator", np.int64),
        ("work", np.int64),
        ("efficiency", np.float64),  # recent gain per unit of work
        ("charged", np.float64),  # its work so far, at a discount while it is efficient
    ]
)
_ARMS = np.array([(*tactic, work, 0, 0) for work in tuning.MOVE_WORK for tactic in _TACTICS], _ARM)


class Ledger(Struct):
    arms: Annotated[Records, _ARM]
    clock: float  # the least that an arm in use has been charged
    allowance: int  # work left
    full_allowance: int
    gap: float  # of the region, when the allowance was granted
    gain: float  # since then
    renewed_at: float  # a gain worth having, beyond this one, renews the allowance; inf if none does


def new_ledger() -> Ledger:
    return Ledger(arms=_ARMS.copy())


@inline
def grant(ledger: Ledger, allowance: int, gap: float, renewable: bool) -> None:
    """In addition to what is left."""
    if ledger.allowance > 0:
        allowance, gap = allowance + ledger.allowance, gap + ledger.gap
    ledger.allowance = ledger.full_allowance = allowance
    ledger.gap, ledger.gain, ledger.renewed_at = gap, 0.0, 0.0 if renewable else np.inf


@kernel
def next_arm(ledger: Ledger) -> int:
    """Of the arms that the allowance covers, the one charged least."""
    arms, best = ledger.arms, 0
    for index in range(len(arms)):
        if arms[index].work > max(ledger.full_allowance // tuning.FEWEST_MOVES, arms[0].work):
            break
        arms[index].charged = max(arms[index].charged, ledger.clock)  # an arm saves nothing up while unused
        if arms[index].charged < arms[best].charged:
            best = index
    ledger.clock = arms[best].charged
    return best


@kernel
def record(ledger: Ledger, index: int, gain: float, work: int) -> None:
    arm, best = ledger.arms[index], 0.0
    arm.efficiency += (gain / work - arm.efficiency) * (1 - tuning.TACTIC_MEMORY)
    for other in ledger.arms:
        if other.work <= max(ledger.full_allowance // tuning.FEWEST_MOVES, arm.work):
            best = max(best, other.efficiency)
    share = arm.efficiency / best if arm.efficiency * ledger.full_allowance > tuning.IDLE_GAIN**2 * ledger.gap else 0.0
    arm.charged += work / (1 + tuning.FAVOUR * share)
    spend(ledger, gain, work)


@inline
def spend(ledger: Ledger, gain: float, work: int) -> None:
    ledger.allowance -= work
    ledger.gain += gain
    if ledger.gain > ledger.renewed_at + tuning.RENEWING_GAIN * ledger.gap:
        ledger.allowance, ledger.renewed_at = ledger.full_allowance, ledger.gain
