"""How large the costs are: histograms over powers of two, kept current through edits."""

import math

import numpy as np

from dyninf._jit import Floats, Ints, highest, inline, kernel, lowest, where
from dyninf.fields import State, derived
from dyninf.model.sums import bits_of

_OCTAVES = 2048  # one for each exponent of a float64; octave 0 holds zero and is never counted
_OUTLIER_RATIO = 100.0
_WIDE_GAP = 12  # octaves


class Histogram(State):
    counts: Ints = derived(initial=lambda: np.zeros(_OCTAVES, np.int64), used=("first", "stop"))
    first: int = derived()  # the octaves that were ever used, which keeps scans short
    stop: int = derived()


@inline
def octave_of(size: float) -> int:
    return (bits_of(size) >> 52) & 0x7FF


@kernel
def _widen(histogram: Histogram, octave: int) -> None:
    if histogram.first == histogram.stop:
        histogram.first = histogram.stop = octave
    while histogram.first > octave:
        histogram.first -= 1
        histogram.counts[histogram.first] = 0
    while histogram.stop <= octave:
        histogram.counts[histogram.stop] = 0
        histogram.stop += 1


@inline
def tally(histogram: Histogram, octave: int, sign: int) -> None:
    if octave:
        if not histogram.first <= octave < histogram.stop:
            _widen(histogram, octave)
        histogram.counts[octave] += sign


@kernel
def lower_quartile(histogram: Histogram, stop: int, population: int) -> int:
    """The octave a quarter of the way up those below `stop`, or up the lowest `population` of them; else 0."""
    count = 0
    for octave in range(histogram.first, min(histogram.stop, stop)):
        count += histogram.counts[octave]
    seen = 0
    for octave in range(histogram.first, min(histogram.stop, stop)):
        seen += histogram.counts[octave]
        if seen and 4 * seen >= min(count, population):
            return octave
    return 0


@kernel
def typical_differences(histogram: Histogram, node_count: int) -> tuple[float, float]:
    """A typical difference between costs, and the finest that a proof must respect. Powers of two.

    Huge costs that mean "never" can be most of a model. So the first looks at no more terms than there
    are nodes, and the second only at those below the lowest wide gap in size, however few they are.
    """
    typical = lower_quartile(histogram, _OCTAVES, node_count)
    if not typical:
        return 1.0, 1.0
    finest, previous = typical, typical
    for octave in range(histogram.first, typical + 1):
        if histogram.counts[octave]:
            if octave - previous > _WIDE_GAP:
                finest = lower_quartile(histogram, octave, node_count)
                break
            previous = octave
    return math.ldexp(1.0, typical - 1023), math.ldexp(1.0, finest - 1023)


@kernel
def sum_from_above(histogram: Histogram) -> float:
    """At least the sum of the sizes counted, and at most twice that."""
    total = 0.0
    for octave in range(histogram.first, histogram.stop):
        total += math.ldexp(float(histogram.counts[octave]), octave - 1022)
    return total


@inline
def measure(costs: Floats) -> tuple[float, float]:
    """A typical difference between the finite `costs`, and the largest size among them.

    The difference is the largest that is not far above the smallest, so that an entry meant as
    "never" does not count.
    """
    low = lowest(costs)
    if low == math.inf:
        return 0.0, 0.0
    high = highest(where(costs < math.inf, costs, low))
    smallest = lowest(where(costs > low + 1e-13 * abs(low), costs, high)) - low
    typical = high - low
    if typical > _OUTLIER_RATIO * smallest:
        typical = highest(where(costs <= low + _OUTLIER_RATIO * smallest, costs, low)) - low
    return typical, max(abs(low), abs(high))
