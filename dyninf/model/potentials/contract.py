"""What a kind of potential must provide: a `Potential` for users to build, and a `Kind` for the library to call."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dyninf._jit import Callback, Floats, Ints, Ints32, Records, Row, kernel, lowest, ramp, where
from dyninf.model.graph import POTENTIAL, Graph

# A node that is free in a restriction. Its `count` candidates start `at` some place in a shared array.
AXIS = np.dtype([("node", np.int32), ("at", np.int32), ("count", np.int32), ("choice", np.int32)])

Cost = Callable[[Graph, int, Ints32], float]
Work = Callable[[Graph, int, int], int]
MinPlus = Callable[[Graph, int, int, Row, Row], None]
AddSlice = Callable[[Graph, int, int, int, float, Floats], None]
MinMarginal = Callable[[Graph, int, Floats, int, Floats], None]
Restrict = Callable[[Graph, int, Records, Ints32, Ints32, Floats], None]


class Packed(NamedTuple):
    """Potentials that are ready to store. A record's `magnitude` must be at least the size of each finite cost."""

    records: Records
    tables: Floats  # a record's `at` counts from its start
    callbacks: tuple[Callback, ...] = ()  # a record's `callback` counts from its start
    chosen: Ints | None = None  # each factor's record; by default there is one for all, or one for each


class Potential(ABC):
    """The costs of a factor as a function of its nodes' labels, before the factor's weight."""

    @abstractmethod
    def pack(self, orders: Ints, label_counts: Ints) -> Packed:
        """Check that it suits factors of these orders and label counts (scopes end to end)."""


class Kind(NamedTuple):
    """The calls and properties of one kind of potential. Kernels take `graph, factor` first, and apply the weight.

    Constraints propagate through the min-marginals: with incoming rows of 0 at the live labels and +inf
    elsewhere, a label is dead if its min-marginal is +inf. No table is needed for that, so a subproblem can
    keep a wide factor as its id and its axes, in place of the table that `restrict` writes. A message from a
    factor to a pair is a min-marginal with two slots and a (K, L) target: one more optional kernel here.
    """

    number: int  # in records and files, so it never changes; it is also the place in `KINDS`
    name: str

    # (labels): return the cost under `labels` (nodes,).
    cost: Cost
    # (slot): return the work of one min-marginal at `slot`, in units of about one label of one Potts message.
    work: Work
    # (packed): check records that hold only what a file stores, and fill in the rest. Raises ValueError.
    restore: Callable[[Packed], None]
    # (records, orders, entries): return which records suit factors with these orders and dense sizes.
    suits: Callable[[Records, Ints, Floats], Row | bool] = lambda *_: True
    stored_columns: tuple[str, ...] = ()  # of its records, besides `kind`, `cap` and `entries`

    # The next three make its messages. Only a kind that calls a user's function may go without.
    # (slot, source, target), for order 2: write into `target` (K,) the least of the cost plus `source` (L,),
    # for each label at `slot`.
    min_plus: MinPlus | None = None
    # (slot, given, most, target), for order 2: add to `target` (K,) the costs at `slot` when the other end
    # has the label `given`. +inf counts as `most`.
    add_slice: AddSlice | None = None
    # (incoming, slot, target), for any other order that it allows: as the package's `min_marginal`.
    min_marginal: MinMarginal | None = None

    # (axes, candidates, labels, target): as the package's `restrict`, if it can do better than call `cost`.
    restrict: Restrict | None = None
    has_table: bool = False  # all its costs are stored, so no restriction is larger than what exists already
    is_symmetric: bool = False  # swapping a pair's labels never changes the cost; `min_plus` also takes float32

    @property
    def has_messages(self) -> bool:
        return self.min_plus is not None


def pack_formula(kind: Kind, cap: float) -> Packed:
    """Pack a potential that has no table, and whose costs run from 0 to `cap`."""
    record = np.zeros(1, POTENTIAL)
    record["kind"], record["cap"], record["magnitude"], record["typical"] = kind.number, cap, cap, min(cap, 1.0)
    return Packed(record, np.empty(0))


def restore_formulas(packed: Packed, least_cap: float, most_cap: float) -> None:
    records, caps = packed.records, packed.records["cap"]
    require_fit((caps >= least_cap) & (caps <= most_cap) & (records["entries"] == 0), "the caps")
    records["magnitude"], records["typical"] = caps, np.minimum(caps, 1)


def require_fit(holds: Row | bool, what: str) -> None:
    if not np.all(holds):
        raise ValueError(f"{what} do not fit together")


@kernel
def lowest_but(row: Row, excluded: int) -> float:
    return lowest(where(ramp(len(row)) == excluded, math.inf, row))
