"""The Potts potential, of any order."""

import math
from dataclasses import dataclass

from dyninf._jit import Floats, Ints, Ints32, Row, argmin, inline, kernel, lowest, minimum, ramp, span, where
from dyninf.model.graph import NONE, Graph, row_within, slots_of
from dyninf.model.potentials.contract import Kind, Packed, Potential, lowest_but, pack_formula, restore_formulas


@dataclass(frozen=True)
class Potts(Potential):
    """0 if all the labels are equal, else 1. Any order, and any label counts."""

    def pack(self, orders: Ints, label_counts: Ints) -> Packed:
        return pack_formula(POTTS, 1.0)


@inline
def _cost(graph: Graph, factor: int, labels: Ints32) -> float:
    record = graph.factors[factor]
    for slot in range(record.first_slot + 1, record.first_slot + record.order):
        if labels[graph.slots[slot].node] != labels[graph.slots[slot - 1].node]:
            return float(record.weight)
    return 0.0


@inline
def _work(graph: Graph, factor: int, slot: int) -> int:
    count, order = graph.slots[slot].count, graph.factors[factor].order
    return int(16 + count if order == 2 else (count + 40) * order)


@inline
def _add_slice(graph: Graph, factor: int, slot: int, given: int, most: float, target: Floats) -> None:
    weight = graph.factors[factor].weight
    target[:] = target + where(ramp(len(target)) == given, 0, weight)


@inline
def attractive_min_plus(weight: float, source: Row, target: Row) -> None:
    """Write `target` (K,) from `source` (K,) for a weight of 0 or more, which is the common case."""
    target[:] = minimum(source, lowest(source) + weight)


@kernel
def _min_plus(graph: Graph, factor: int, slot: int, source: Row, target: Row) -> None:
    weight, best = graph.factors[factor].weight, argmin(source)
    target[:] = source[best] + weight
    if weight >= 0:
        shared = min(len(source), len(target))
        span(target, 0, shared)[:] = minimum(span(source, 0, shared), source[best] + weight)
    elif best < len(target):
        target[best] = min(source[best], lowest_but(source, best) + weight)


@kernel
def _min_marginal(graph: Graph, factor: int, incoming: Floats, slot: int, target: Floats) -> None:
    weight = graph.factors[factor].weight
    agreeing = target  # per label, the cost of all the others taking it too
    agreeing[:] = 0
    if graph.factors[factor].order == 1:
        return
    free = 0.0  # the cost of each of the others taking its own best label
    unanimous, dissent = NONE, math.inf  # the best label they share, and the least extra cost of leaving it
    for other in slots_of(graph, factor):
        if other != slot:
            source = row_within(graph, factor, incoming, other)
            agreeing = span(agreeing, 0, min(len(agreeing), len(source)))
            agreeing[:] = agreeing + span(source, 0, len(agreeing))
            free += lowest(source)
            if weight < 0 and free < math.inf:
                best = argmin(source)
                dissent = min(dissent, lowest_but(source, best) - source[best])
                unanimous = best if unanimous == NONE or unanimous == best else len(target)
    span(target, len(agreeing), len(target) - len(agreeing))[:] = math.inf
    target[:] = minimum(target, free + weight)
    if NONE < unanimous < len(target):
        target[unanimous] = min(free, free + dissent + weight)


POTTS = Kind(
    number=0,
    name="Potts",
    cost=_cost,
    work=_work,
    restore=lambda packed: restore_formulas(packed, 1, 1),
    min_plus=_min_plus,
    add_slice=_add_slice,
    min_marginal=_min_marginal,
    is_symmetric=True,
)
