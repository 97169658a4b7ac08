"""Truncated linear and quadratic potentials, with messages in time linear in the labels."""

import math
from dataclasses import dataclass
from typing import ClassVar

from dyninf._jit import Floats, Ints, Row, inline, kernel, lowest, minimum, ramp
from dyninf.model.checks import as_option
from dyninf.model.graph import Graph
from dyninf.model.potentials.base import LINEAR, QUADRATIC, Packed, Potential, pack_formula

_FEW_LABEL_PAIRS = 1024  # up to here, vectors over all pairs beat the scalar linear-time methods


@dataclass(frozen=True)
class _Truncated(Potential):
    cap: float = math.inf
    _kind: ClassVar[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "cap", as_option("cap", self.cap))

    def pack(self, orders: Ints, label_counts: Ints) -> Packed:
        if (orders != 2).any():
            raise ValueError(f"{type(self).__name__} needs factors of order 2, not {orders[orders != 2][0]}")
        farthest = float(label_counts.max(initial=1) - 1)
        cap = min(self.cap, farthest if self._kind == LINEAR else farthest**2)
        return pack_formula(self._kind, cap, cap)


class TruncatedLinear(_Truncated):
    """``min(|a - b|, cap)`` on a pair of labels."""

    _kind = LINEAR


class TruncatedQuadratic(_Truncated):
    """``min((a - b)**2, cap)`` on a pair of labels."""

    _kind = QUADRATIC


@inline
def truncated_value(kind: int, cap: float, a: int, b: int) -> float:
    return min(float(abs(a - b) if kind == LINEAR else (a - b) * (a - b)), cap)


@kernel
def truncated_add_slice(kind: int, cap: float, weight: float, given: int, target: Floats) -> None:
    distance = abs(ramp(len(target)) - given)
    if kind == LINEAR:
        target[:] = target + minimum(distance, cap) * weight
    else:
        target[:] = target + minimum(distance * distance, cap) * weight


@kernel
def truncated_min_plus(graph: Graph, kind: int, cap: float, weight: float, source: Row, target: Row) -> None:
    # With a positive weight, no result is above this ceiling, so no source above it can win.
    ceiling = lowest(source) + weight * cap if weight > 0 else math.inf
    target[:] = ceiling
    if weight < 0 or len(source) * len(target) <= _FEW_LABEL_PAIRS:
        for label in range(len(source)):
            if source[label] < ceiling:
                distance = abs(ramp(len(target)) - label)
                if kind == LINEAR:
                    target[:] = minimum(target, minimum(distance, cap) * weight + source[label])
                else:
                    target[:] = minimum(target, minimum(distance * distance, cap) * weight + source[label])
    elif kind == LINEAR:
        _lower_to_cones(weight, source, target)
    else:
        _lower_to_parabolas(graph, weight, ceiling, source, target)


@kernel
def _lower_to_cones(weight: float, source: Row, target: Row) -> None:
    """The distance transform: one scan each way, interleaved so that their latencies overlap."""
    count = max(len(source), len(target))
    rising = falling = math.inf
    for up in range(count):
        down = count - 1 - up
        rising = min(rising + weight, source[up] if up < len(source) else math.inf)
        falling = min(falling + weight, source[down] if down < len(source) else math.inf)
        if up < len(target):
            target[up] = min(target[up], rising)
        if down < len(target):
            target[down] = min(target[down], falling)


@kernel
def _lower_to_parabolas(graph: Graph, weight: float, ceiling: float, source: Row, target: Row) -> None:
    """The lower envelope of Felzenszwalb and Huttenlocher."""
    apex, takes_over_at = graph.cursor, graph.breakpoints
    count = 0
    for label in range(len(source)):
        if source[label] < ceiling:
            crossing = -math.inf
            while count:
                last = apex[count - 1]
                crossing = 0.5 * ((source[label] - source[last]) / (weight * (label - last)) + label + last)
                if crossing > takes_over_at[count - 1]:
                    break
                count -= 1
            apex[count], takes_over_at[count] = label, crossing
            count += 1
    current = 0
    for label in range(len(target) if count else 0):
        while current + 1 < count and takes_over_at[current + 1] < label:
            current += 1
        distance = label - apex[current]
        target[label] = min(ceiling, source[apex[current]] + weight * (distance * distance))
