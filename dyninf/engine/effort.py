"""How hard a region is worked on: one that resists gets a wider halo and more sweeps, and in the end sleeps."""

from dyninf import tuning
from dyninf._jit import entry
from dyninf.fields import State, scratch

WHOLE_GRAPH = 2**30  # as a halo


class RegionEffort(State):
    halo: int = scratch()  # how many steps the region reaches beyond its awake nodes
    sweeps: int = scratch()  # in a round
    rounds: int = scratch()  # since an edit woke it
    idle: int = scratch()  # rounds in a row that gained next to nothing
    fine: int = scratch()  # its gap is too small for float32


@entry
def start_afresh(effort: RegionEffort, halo: int, sweeps: int) -> None:
    effort.halo, effort.sweeps = halo, sweeps
    effort.rounds = effort.idle = effort.fine = 0


@entry
def count_round(
    effort: RegionEffort, closed: float, is_idle: bool, may_widen: bool, patience: int, most_rounds: int
) -> bool:
    """Set the next effort, after a round that closed this share of its gap. Return whether the region should sleep."""
    effort.rounds += 1
    effort.idle = effort.idle + 1 if is_idle else 0
    if closed < tuning.RESISTS_BELOW:
        effort.sweeps = min(effort.sweeps + effort.sweeps // 2 + 1, tuning.MOST_SWEEPS)
        if may_widen:
            effort.halo = min(2 * effort.halo, max(effort.halo, tuning.WIDEST_HALO))
    return effort.idle >= patience or effort.rounds >= most_rounds
