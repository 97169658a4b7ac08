"""Running sums that are exact, so that removing a term undoes adding it whatever came between.

A sum is a fixed-point number wide enough for every float64, in 32-bit digits. Each digit has a
64-bit cell, so carries wait until the sum is read. Infinite terms are counted apart.
"""

import math

import numpy as np

from dyninf._jit import Ints, entry, inline

_DIGITS = 67
_INFINITE = _DIGITS
_DIGIT_MASK = 2**32 - 1


def new_sum() -> Ints:
    return np.zeros(_DIGITS + 1, np.int64)


@inline
def bits_of(value: float) -> int:
    return int(np.float64(value).view(np.int64))


@inline
def add_term(total: Ints, term: float, sign: int) -> None:
    """Add `term` if `sign` is 1, or take it out again if -1."""
    if term == math.inf:
        total[_INFINITE] += sign
    elif term != 0.0:
        bits = bits_of(term)
        exponent, mantissa = (bits >> 52) & 0x7FF, bits & (2**52 - 1)
        if exponent:
            mantissa |= 2**52
        else:
            exponent = 1
        if bits < 0:
            sign = -sign
        digit, shift = exponent >> 5, exponent & 31
        low, high = (mantissa & _DIGIT_MASK) << shift, (mantissa >> 32) << shift
        total[digit] += sign * (low & _DIGIT_MASK)
        total[digit + 1] += sign * ((low >> 32) + (high & _DIGIT_MASK))
        total[digit + 2] += sign * (high >> 32)


@inline
def _rounded(total: Ints, other: Ints, sign: int) -> float:
    value, carry = 0.0, 0
    for digit in range(_DIGITS):
        cell = int(total[digit]) + sign * int(other[digit]) + carry
        carry = (cell + 2**31) >> 32  # signed digits: no two of them cancel
        if cell:
            value += math.ldexp(float(cell - (carry << 32)), 32 * digit - 1075)
    return value


@entry
def value_of(total: Ints) -> float:
    return math.inf if total[_INFINITE] else _rounded(total, total, 0)


@entry
def difference(total: Ints, other: Ints) -> float:
    """Return `total` minus `other`, rounded once, so that terms that they share cost no digits.

    It is -inf if `other` is infinite, and else inf if `total` is.
    """
    if other[_INFINITE]:
        return -math.inf
    return math.inf if total[_INFINITE] else _rounded(total, other, -1)


@inline
def infinite_terms(total: Ints) -> int:
    return int(total[_INFINITE])


@inline
def compensated(total: tuple[float, float], term: float) -> tuple[float, float]:
    """A quicker sum of finite terms, as its value and what rounding took from that."""
    value = total[0] + term
    taken = value - total[0]
    return value, total[1] + ((total[0] - (value - taken)) + (term - taken))
