"""The list of the kinds of potential, and the calls that reach them. `contract.py` says what a kind provides."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dyninf._jit import Callback, Floats, Ints, Ints32, Records, Row, inline, kernel
from dyninf.model.arrays import starts_of
from dyninf.model.graph import POTENTIAL, Graph, other_slot, row_within
from dyninf.model.potentials import compiled, contract, potts, table, truncated
from dyninf.model.potentials.compiled import check_failures as check_failures
from dyninf.model.potentials.compiled import forget_failures as forget_failures
from dyninf.model.potentials.contract import Kind, Packed

KINDS = (potts.POTTS, truncated.LINEAR, truncated.QUADRATIC, table.TABLE, compiled.COMPILED)
for _kind in KINDS:  # dispatch would take another kind's kernel for a missing one
    if bool(_kind.min_plus) != bool(_kind.add_slice) or (_kind.min_marginal and not _kind.min_plus):
        raise TypeError(f"{_kind.name} has messages, so it needs both min_plus and add_slice")

_POTTS = SWITCHED_OFF = potts.POTTS.number  # a factor of weight 0 acts as Potts, so that 0 * inf never occurs


def kind_numbered(number: int) -> Kind:
    """Return the kind with this number. Packing and loading ask this, so no kernel meets an unknown one."""
    if not 0 <= number < len(KINDS) or KINDS[number].number != number:
        raise ValueError(f"there is no kind of potential with the number {number}")
    return KINDS[number]


def kinds_among(records: Records) -> list[tuple[Kind, Row]]:
    """Return each kind that occurs in `records`, with the mask of its records."""
    return [(kind_numbered(number), records["kind"] == number) for number in np.unique(records["kind"]).tolist()]


def new_records(kinds: Ints, caps: Floats, sizes: Ints) -> Records:
    """Return records that hold what every file stores of a potential, for tables that lie end to end."""
    records = np.zeros(len(kinds), POTENTIAL)
    records["kind"], records["cap"], records["entries"], records["at"] = kinds, caps, sizes, starts_of(sizes)[:-1]
    return records


def unpack(records: Records, tables: Floats, callbacks: tuple[Callback, ...] = ()) -> Packed:
    """Have each kind check and complete its own among the `records` that were read."""
    for kind, mask in kinds_among(records):
        kind.restore(own := Packed(records[mask], tables, callbacks))
        records[mask] = own.records
    return Packed(records, tables, callbacks)


def _dispatch(call: str, kinds: Iterable[Kind] = KINDS, otherwise: Callable[..., Any] | None = None) -> Any:
    """Return a function that makes this call of the contract for the kind of its `factor`.

    Its source is generated as one chain of `if`s, which compiles and runs as fast as one written by hand.
    Without `otherwise` the last kind needs no test, because no unknown kind is ever stored.
    """
    bodies = {kind.number: body for kind in kinds if (body := getattr(kind, call))}
    arguments = ", ".join(inspect.signature(next(iter(bodies.values()))).parameters)
    otherwise = otherwise or bodies[max(bodies)]
    names, lines = {"__name__": __name__, "otherwise": otherwise}, [f"def {call}({arguments}):"]
    for number, body in bodies.items():
        if body is not otherwise:
            names[f"body{number}"] = body
            lines.append(f"    if graph.factors[factor].kind == {number}: return body{number}({arguments})")
    exec("\n".join([*lines, f"    return otherwise({arguments})"]), names)
    return names[call]


def _property(name: str) -> Callable[[Graph, int], bool]:
    """Return a kernel that tells whether a factor's kind has this property."""
    bits = sum(getattr(kind, name) << kind.number for kind in KINDS)

    def holds(graph: Graph, factor: int) -> bool:
        return bool(bits >> graph.factors[factor].kind & 1)

    holds.__qualname__ = name  # machine code is linked by name
    return inline(holds)


has_messages, has_table, is_symmetric = map(_property, ("has_messages", "has_table", "is_symmetric"))
factor_cost: contract.Cost = kernel(_dispatch("cost"))
add_slice: contract.AddSlice = inline(_dispatch("add_slice"))
symmetric_min_plus: contract.MinPlus = kernel(_dispatch("min_plus", (kind for kind in KINDS if kind.is_symmetric)))
_min_plus: contract.MinPlus = inline(_dispatch("min_plus"))
_min_marginal: contract.MinMarginal = inline(_dispatch("min_marginal"))
_work: contract.Work = inline(_dispatch("work"))


@inline
def is_potts(graph: Graph, factor: int) -> bool:
    """Tell whether the factor costs 0 if its labels are all equal, and else its weight. Fast paths ask this."""
    return bool(graph.factors[factor].kind == _POTTS)


def lack_messages(numbers: Row) -> Row:
    """Return which of these kinds have no messages, and so call a user's function."""
    return np.take([not kind.has_messages for kind in KINDS], numbers)


def all_have_messages(graph: Graph) -> bool:
    return not graph.callbacks.members


def is_thread_safe(graph: Graph) -> bool:
    """Tell whether threads may price factors at once. A user's function notes its failures in the graph."""
    return not graph.callbacks.members


@inline
def work_of(graph: Graph, slot: int) -> int:
    """Return the work of one min-marginal at `slot`."""
    return _work(graph, graph.slots[slot].factor, slot)


@kernel
def _any_min_marginal(graph: Graph, factor: int, incoming: Floats, slot: int, target: Floats) -> None:
    if graph.factors[factor].order == 2:
        _min_plus(graph, factor, slot, row_within(graph, factor, incoming, other_slot(graph, factor, slot)), target)
    else:
        _min_marginal(graph, factor, incoming, slot, target)


@inline
def min_marginal(graph: Graph, factor: int, incoming: Floats, slot: int, target: Floats) -> None:
    """Write into `target` (K,), for each label at `slot`, the least of the cost plus the other slots' rows.

    `incoming` holds a row for each slot, laid out as `rows_of` the factor.
    """
    record = graph.factors[factor]
    if record.kind == _POTTS and record.order == 2 and record.weight >= 0 and len(incoming) == 2 * len(target):
        source = row_within(graph, factor, incoming, other_slot(graph, factor, slot))
        potts.attractive_min_plus(record.weight, source, target)
    else:
        _any_min_marginal(graph, factor, incoming, slot, target)


@inline
def _restrict_by_cost(
    graph: Graph, factor: int, axes: Records, candidates: Ints32, labels: Ints32, target: Floats
) -> None:
    """Count through the candidates as an odometer does, which ends where it began."""
    for index in range(len(target)):
        target[index] = factor_cost(graph, factor, labels)
        for position in range(len(axes) - 1, -1, -1):
            axis = axes[position]
            axis.choice = axis.choice + 1 if axis.choice + 1 < axis.count else 0
            labels[axis.node] = candidates[axis.at + axis.choice]
            if axis.choice:
                break


# Write into `target` the factor's table over the `candidates` of some of its nodes, the last changing fastest.
# `axes` lists those nodes in scope order, each with choice 0. `labels` (nodes,) holds their first candidates
# and the labels of all other nodes. Both are as before when the call returns.
restrict: contract.Restrict = inline(_dispatch("restrict", otherwise=_restrict_by_cost))


@inline
def is_unbounded(graph: Graph, factor: int) -> bool:
    """Tell whether the factor's weighted cost has no known lower bound."""
    record = graph.factors[factor]
    if has_messages(graph, factor) or record.weight == 0 or record.order == 0:
        return False
    return bool(record.weight < 0 or graph.potentials[record.potential].low == -np.inf)


@inline
def promised_height(graph: Graph, factor: int) -> float:
    """Return the lower bound of a factor with no messages, or 0 if it has none: `unbounded_count` counts those."""
    record = graph.factors[factor]
    if record.weight == 0 or is_unbounded(graph, factor):
        return 0.0
    return float(record.weight * graph.potentials[record.potential].low)
