"""Random numbers for kernels, from a state that can be copied, saved and rolled back."""

import numpy as np

from dyninf._jit import inline
from dyninf.fields import State, lasting


class Rng(State):
    state: int = lasting(valid=(0, 2**62))  # 62 bits, so that no step overflows when the compiler is off


def new_rng(seed: int) -> Rng:
    return Rng(state=int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) >> 2)


@inline
def _mixed(word: int) -> int:
    word = ((word ^ (word >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF
    return ((word ^ (word >> 13)) * 0x297A2D39) & 0xFFFFFFFF


@inline
def uniform(rng: Rng) -> float:
    """Return a number strictly between 0 and 1, by hashing a counter to 32 bits."""
    state = rng.state = (rng.state + 0x278DDE6E5FD29F05) & (2**62 - 1)
    return (_mixed((state >> 30) ^ _mixed(state & 0xFFFFFFFF)) + 0.5) * 2.0**-32


@inline
def below(rng: Rng, stop: int) -> int:
    return int(uniform(rng) * stop)
