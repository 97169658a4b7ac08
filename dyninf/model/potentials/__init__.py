"""The kinds of potential, and the one dispatch on them. Everything above is written on these calls."""

from dyninf._jit import Floats, Ints32, Row, inline, kernel
from dyninf.model.graph import Graph, other_slot, row_within
from dyninf.model.potentials.base import COMPILED, POTTS, TABLE, Packed, Potential
from dyninf.model.potentials.compiled import (
    Compiled,
    check_failures,
    compiled_height,
    compiled_value,
    forget_failures,
    is_unbounded,
)
from dyninf.model.potentials.potts import (
    Potts,
    attractive_min_plus,
    potts_add_slice,
    potts_min_marginal,
    potts_min_plus,
    potts_value,
)
from dyninf.model.potentials.table import Table, table_add_slice, table_min_marginal, table_min_plus, table_value
from dyninf.model.potentials.truncated import (
    TruncatedLinear,
    TruncatedQuadratic,
    truncated_add_slice,
    truncated_min_plus,
    truncated_value,
)

__all__ = [
    "COMPILED",
    "POTTS",
    "TABLE",
    "Compiled",
    "Packed",
    "Potential",
    "Potts",
    "Table",
    "TruncatedLinear",
    "TruncatedQuadratic",
    "add_slice",
    "attractive_min_plus",
    "check_failures",
    "compiled_height",
    "factor_cost",
    "forget_failures",
    "formula_min_plus",
    "is_unbounded",
    "min_marginal",
    "work_of",
]


@kernel
def factor_cost(graph: Graph, factor: int, labels: Ints32) -> float:
    """The factor's weighted cost under a labelling of the whole graph."""
    record = graph.factors[factor]
    if record.kind == POTTS:
        return potts_value(graph, factor, labels)
    if record.kind == TABLE:
        return table_value(graph, factor, labels)
    if record.kind == COMPILED:
        return compiled_value(graph, factor, labels)
    a, b = labels[graph.slots[record.first_slot].node], labels[graph.slots[record.first_slot + 1].node]
    return float(record.weight * truncated_value(record.kind, graph.potentials[record.potential].cap, a, b))


@inline
def add_slice(graph: Graph, factor: int, slot: int, given: int, most: float, target: Floats) -> None:
    """Add a pairwise factor's costs at `slot`, its other end having label `given`. +inf counts as `most`."""
    record = graph.factors[factor]
    if record.kind == POTTS:
        potts_add_slice(record.weight, given, target)
    elif record.kind == TABLE:
        table_add_slice(graph, factor, slot, given, most, target)
    else:
        truncated_add_slice(record.kind, graph.potentials[record.potential].cap, record.weight, given, target)


@kernel
def formula_min_plus(graph: Graph, factor: int, source: Row, target: Row) -> None:
    """``target[b] = min over a of cost(a, b) + source[a]``, for a pairwise factor with no table."""
    record = graph.factors[factor]
    if record.kind == POTTS:
        potts_min_plus(record.weight, source, target)
    else:
        truncated_min_plus(graph, record.kind, graph.potentials[record.potential].cap, record.weight, source, target)


@kernel
def _any_min_marginal(graph: Graph, factor: int, incoming: Floats, slot: int, target: Floats) -> None:
    record = graph.factors[factor]
    if record.order == 2:
        source = row_within(graph, factor, incoming, other_slot(graph, factor, slot))
        if record.kind == TABLE:
            table_min_plus(graph, factor, slot, source, target)
        else:
            formula_min_plus(graph, factor, source, target)
    elif record.kind == TABLE:
        table_min_marginal(graph, factor, incoming, slot, target)
    else:
        potts_min_marginal(graph, factor, incoming, slot, target)


@inline
def min_marginal(graph: Graph, factor: int, incoming: Floats, slot: int, target: Floats) -> None:
    """For each label at `slot`, the least of the factor's cost plus the other slots' `incoming` rows."""
    record = graph.factors[factor]
    if record.kind == POTTS and record.order == 2 and record.weight >= 0 and len(incoming) == 2 * len(target):
        source = row_within(graph, factor, incoming, other_slot(graph, factor, slot))
        attractive_min_plus(record.weight, source, target)
    else:
        _any_min_marginal(graph, factor, incoming, slot, target)


@inline
def work_of(graph: Graph, slot: int) -> int:
    """What one min-marginal at `slot` costs, in units of about one label of one Potts message."""
    end = graph.slots[slot]
    record = graph.factors[end.factor]
    if record.kind == TABLE:
        entries = graph.potentials[record.potential].entries
        return int(40 + entries // 2 if record.order == 2 else 40 * record.order + 8 * entries)
    if record.kind == POTTS:
        return int(16 + end.count if record.order == 2 else (end.count + 40) * record.order)
    if record.kind == COMPILED:  # it has none: this is a call for each label
        return int(graph.nodes[end.node].count * (16 + record.order))
    others = graph.slots[other_slot(graph, end.factor, slot)].count
    return int(16 + end.count * (8 if record.weight > 0 else others))
