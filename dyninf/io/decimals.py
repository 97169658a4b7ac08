"""From a decimal ``mantissa * 10**exponent`` to the nearest float or to its logarithm, and back."""

import functools
import math
from fractions import Fraction

import numpy as np

from dyninf._jit import Floats, Struct, inline

MANTISSA_DIGITS = 18  # all that an int64 holds, and one more than a float64 needs
_WIDEST_EXPONENT = 350  # past this, every mantissa gives 0 or infinity
_NORMAL_EXPONENT = 290  # up to this, every mantissa gives a float of full precision
_LOG_10 = math.log(10)


class PowersOfTen(Struct):
    """Each power as ``(high + low) * scale**2``: twice a float's precision, and more than its range."""

    high: Floats
    low: Floats
    scale: Floats  # a power of two


@functools.cache
def powers_of_ten() -> PowersOfTen:
    exponents = range(-_WIDEST_EXPONENT, _WIDEST_EXPONENT + 1)
    scales = [2.0 ** round(exponent * math.log(10, 4)) for exponent in exponents]
    exact = [Fraction(10) ** exponent / Fraction(scale) ** 2 for exponent, scale in zip(exponents, scales, strict=True)]
    return PowersOfTen(
        high=np.array([float(power) for power in exact]),
        low=np.array([float(power - Fraction(float(power))) for power in exact]),
        scale=np.array(scales),
    )


@inline
def _halves(value: float) -> tuple[float, float]:
    """Return two floats of 26 bits that sum to `value`, so that products of halves are exact."""
    spread = value * (2.0**27 + 1.0)
    upper = spread - (spread - value)
    return upper, value - upper


@inline
def _product_error(a: float, b: float) -> float:
    """Return what rounding takes from ``a * b`` (Dekker's exact product)."""
    a_upper, a_lower = _halves(a)
    b_upper, b_lower = _halves(b)
    return ((a_upper * b_upper - a * b) + a_upper * b_lower + a_lower * b_upper) + a_lower * b_lower


@inline
def decimal_value(powers: PowersOfTen, mantissa: int, exponent: int) -> float:
    """Return the float nearest to ``mantissa * 10**exponent``, or infinity if that is too large."""
    row = min(max(exponent, -_WIDEST_EXPONENT), _WIDEST_EXPONENT) + _WIDEST_EXPONENT
    high = float(mantissa)
    low = float(mantissa - int(high))
    power, scale = powers.high[row], float(powers.scale[row])
    correction = _product_error(high, power) + (high * powers.low[row] + low * power)
    return float(high * power + correction) * scale * scale


@inline
def decimal_log(powers: PowersOfTen, mantissa: int, exponent: int) -> float:
    """Return the natural logarithm, also of a number such as 1e-400 that no float can hold."""
    if mantissa == 0:
        return -math.inf
    if abs(exponent) <= _NORMAL_EXPONENT:
        return math.log(decimal_value(powers, mantissa, exponent))
    return math.log(float(mantissa)) + exponent * _LOG_10


@inline
def decimal_of(powers: PowersOfTen, value: float) -> tuple[int, int]:
    """Return a mantissa and an exponent that read back as the positive `value`, in 15 digits if that is enough."""
    exponent = math.floor(math.log10(value) - 1e-12) - 16  # for 17 digits, or 18 at a power of ten
    row = _WIDEST_EXPONENT - exponent
    scaled, power = value * powers.scale[row] * powers.scale[row], powers.high[row]
    mantissa = int(scaled * power) + math.floor(_product_error(scaled, power) + scaled * powers.low[row] + 0.5)
    unit = 1000 if mantissa >= 10**17 else 100
    short = (mantissa + unit // 2) // unit * unit
    if value > 1e-300 and decimal_value(powers, short, exponent) == value:  # below, that call rounds twice
        mantissa = short
    while mantissa % 10 == 0:
        mantissa //= 10
        exponent += 1
    return mantissa, exponent
