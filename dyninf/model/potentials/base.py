"""What every kind of potential gives the graph."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dyninf._jit import Callback, Floats, Ints, Records, Row, kernel, lowest, ramp, where
from dyninf.model.graph import POTENTIAL

POTTS, LINEAR, QUADRATIC, TABLE, COMPILED = range(5)


class Packed(NamedTuple):
    """Potentials ready to store: one record for all the factors, or one for each."""

    records: Records
    tables: Floats  # the records' `at` counts from its start
    callback: Callback | None = None  # of a compiled potential


class Potential(ABC):
    """The costs of a factor as a function of its nodes' labels, before the factor's weight."""

    @abstractmethod
    def pack(self, orders: Ints, label_counts: Ints) -> Packed:
        """Check that it suits factors of these orders and label counts (scopes end to end)."""


def pack_formula(kind: int, cap: float, size: float) -> Packed:
    """A potential with no table, whose costs run from 0 to `size`."""
    record = np.zeros(1, POTENTIAL)
    record["kind"], record["cap"], record["magnitude"], record["typical"] = kind, cap, size, min(size, 1.0)
    return Packed(record, np.empty(0))


@kernel
def lowest_but(row: Row, excluded: int) -> float:
    return lowest(where(ramp(len(row)) == excluded, math.inf, row))
