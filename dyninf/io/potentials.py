"""Potentials of mixed kinds, as a file lists them."""

import numpy as np

from dyninf._jit import Floats, Ints
from dyninf.model.potentials.base import TABLE, Packed
from dyninf.model.potentials.table import pack_tables


def pack_mixed(kinds: Ints, caps: Floats, tables: Floats, sizes: Ints) -> Packed:
    """The tables lie end to end. A formula has size 0, and its costs run from 0 to its cap."""
    packed, is_formula = pack_tables(tables, sizes), kinds != TABLE
    caps = caps[is_formula]
    fields = {"kind": kinds[is_formula], "cap": caps, "magnitude": caps, "typical": np.minimum(caps, 1)}
    for name, values in (fields | {"low": 0 * caps, "forbids": 0 * caps}).items():
        packed.records[name][is_formula] = values
    return packed
