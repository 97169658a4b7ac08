"""Room in arrays that are always written before they are read."""

import numpy as np

from dyninf._jit import Struct


def reserve_scratch(struct: Struct, name: str, size: int) -> None:
    """As `Struct.reserve`, but nothing is kept or zeroed: zeroing a network takes as long as cutting it."""
    old = getattr(struct, name)
    if size > len(old):
        setattr(struct, name, np.empty(max(size + size // 8 + 8, 2 * len(old)), old.dtype))
