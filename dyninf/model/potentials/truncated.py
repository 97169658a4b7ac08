"""Truncated linear and quadratic potentials, with messages in time linear in the labels."""

import math
from dataclasses import dataclass

from dyninf._jit import Floats, Ints, Ints32, Row, inline, kernel, lowest, minimum, ramp
from dyninf.model.checks import as_option
from dyninf.model.graph import Graph, other_slot
from dyninf.model.limits import MAX_LABELS
from dyninf.model.potentials.contract import Kind, Packed, Potential, pack_formula, restore_formulas

_LINEAR, _QUADRATIC = 1, 2
_FEW_LABEL_PAIRS = 1024  # up to here, vectors over all pairs beat the scalar linear-time methods


@dataclass(frozen=True)
class _Truncated(Potential):
    cap: float = math.inf

    def __post_init__(self) -> None:
        object.__setattr__(self, "cap", as_option("cap", self.cap))

    def pack(self, orders: Ints, label_counts: Ints) -> Packed:
        if (orders != 2).any():
            raise ValueError(f"{type(self).__name__} needs factors of order 2, not {orders[orders != 2][0]}")
        farthest = float(label_counts.max(initial=1) - 1)
        kind, largest = (LINEAR, farthest) if isinstance(self, TruncatedLinear) else (QUADRATIC, farthest**2)
        return pack_formula(kind, min(self.cap, largest))


class TruncatedLinear(_Truncated):
    """``min(|a - b|, cap)`` on a pair of labels."""


class TruncatedQuadratic(_Truncated):
    """``min((a - b)**2, cap)`` on a pair of labels."""


@inline
def _parameters(graph: Graph, factor: int) -> tuple[int, float, float]:
    record = graph.factors[factor]
    return record.kind, graph.potentials[record.potential].cap, record.weight


@inline
def _cost(graph: Graph, factor: int, labels: Ints32) -> float:
    (kind, cap, weight), first = _parameters(graph, factor), graph.factors[factor].first_slot
    distance = abs(labels[graph.slots[first].node] - labels[graph.slots[first + 1].node])
    return weight * min(float(distance) if kind == _LINEAR else float(distance) * float(distance), cap)


@inline
def _work(graph: Graph, factor: int, slot: int) -> int:
    others = graph.slots[other_slot(graph, factor, slot)].count
    return int(16 + graph.slots[slot].count * (8 if graph.factors[factor].weight > 0 else others))


@kernel
def _add_slice(graph: Graph, factor: int, slot: int, given: int, most: float, target: Floats) -> None:
    kind, cap, weight = _parameters(graph, factor)
    distance = abs(ramp(len(target)) - given)
    if kind == _LINEAR:
        target[:] = target + minimum(distance, cap) * weight
    else:
        target[:] = target + minimum(distance * distance, cap) * weight


@kernel
def _min_plus(graph: Graph, factor: int, slot: int, source: Row, target: Row) -> None:
    kind, cap, weight = _parameters(graph, factor)
    # With a positive weight, no result is above this ceiling, so no source above it can win.
    ceiling = lowest(source) + weight * cap if weight > 0 else math.inf
    target[:] = ceiling
    if weight < 0 or len(source) * len(target) <= _FEW_LABEL_PAIRS:
        for label in range(len(source)):
            if source[label] < ceiling:
                distance = abs(ramp(len(target)) - label)
                if kind == _LINEAR:
                    target[:] = minimum(target, minimum(distance, cap) * weight + source[label])
                else:
                    target[:] = minimum(target, minimum(distance * distance, cap) * weight + source[label])
    elif kind == _LINEAR:
        _lower_to_cones(weight, source, target)
    else:
        _lower_to_parabolas(graph, weight, ceiling, source, target)


@kernel
def _lower_to_cones(weight: float, source: Row, target: Row) -> None:
    """Lower `target` (K,) to the distance transform of `source` (L,). Its two scans interleave to hide latency."""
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
    """Write into `target` (K,) the lower envelope of parabolas on `source` (L,), by Felzenszwalb and Huttenlocher."""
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


LINEAR = Kind(
    number=_LINEAR,
    name="TruncatedLinear",
    cost=_cost,
    work=_work,
    restore=lambda packed: restore_formulas(packed, 0, MAX_LABELS**2),
    suits=lambda records, orders, entries: orders == 2,
    min_plus=_min_plus,
    add_slice=_add_slice,
    is_symmetric=True,
)
QUADRATIC = LINEAR._replace(number=_QUADRATIC, name="TruncatedQuadratic")
