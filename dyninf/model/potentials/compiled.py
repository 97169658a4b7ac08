"""Potentials given as a user's function: too big for a table, so they have no messages.

Kernels cannot raise. A value that breaks the rules counts as +inf and marks its factor as failed,
and Python calls `check_failures` before it reports anything.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import (
    Callback,
    Callbacks,
    Floats,
    Ints,
    Ints32,
    Records,
    call,
    callback_of,
    entry,
    inline,
    kernel,
    span,
    stack_row,
)
from dyninf.model import checks
from dyninf.model.graph import NONE, POTENTIAL, Graph
from dyninf.model.limits import MAX_COST
from dyninf.model.potentials.contract import Kind, Packed, Potential
from dyninf.model.scale import measure

_SAMPLES = 8  # labellings tried at the door, to learn the scale of the costs


class Compiled(Potential):
    """The cost ``function(labels, parameters)``, compiled with Numba. Any order, and any label counts.

    function: gets the scope's labels (int64) and the factor's parameters (float64, read-only) as
        1-D arrays. It must depend on nothing else that changes, and give every labelling a cost or ``inf``.
    parameters: one row shared by all the factors, or one row for each.
    lowest: a promise that no cost is below this. Without it the model's lower bound is ``-inf``.
    """

    def __init__(
        self, function: Callable[[Any, Any], float], parameters: ArrayLike | None = None, lowest: float = -math.inf
    ) -> None:
        self.function, self.parameters, self.lowest = function, parameters, lowest
        self._callback = callback_of(function)

    def pack(self, orders: Ints, label_counts: Ints) -> Packed:
        lowest = checks.as_floats("lowest", self.lowest)
        if lowest.ndim or not (lowest == -math.inf or abs(lowest) <= MAX_COST):
            raise ValueError(f"lowest is {self.lowest!r}: it must be -inf or a number of size at most {MAX_COST:g}")
        rows = checks.as_floats("parameters", () if self.parameters is None else self.parameters)
        if rows.ndim != 1 and (rows.ndim != 2 or len(rows) != len(orders)):
            raise ValueError(f"parameters has shape {rows.shape}, but must be one row, or {len(orders)} rows")
        rows = np.atleast_2d(rows)[: len(orders)].copy()
        records = np.zeros(len(rows), POTENTIAL).view(np.recarray)
        records.kind, records.entries = COMPILED.number, rows.shape[1]
        records.at = np.arange(len(rows)) * rows.shape[1]
        records["low"], packed = lowest, Packed(records, rows.reshape(-1), (self._callback,))
        _restore(packed)
        labels, callbacks = np.zeros(orders.max(initial=0), np.int64), Callbacks(packed.callbacks)
        bad = _sample(callbacks, records, packed.tables, orders, label_counts, labels, np.empty(_SAMPLES))
        if bad != NONE:
            reason = _explain(self._callback, labels[: orders[bad]], rows[bad], float(lowest))
            raise ValueError(f"scopes[{bad}]: {reason}")
        return packed


def _restore(packed: Packed) -> None:
    records = packed.records
    if (records["callback"] >= len(packed.callbacks)).any():
        raise ValueError("a Compiled potential has no function, as a file holds no code")
    # The bound sees such a factor as the constant `lowest`, so that is the size that proofs need.
    records["magnitude"] = np.where(records["low"] > -math.inf, abs(records["low"]), 0.0)


@inline
def _is_valid(value: float, lowest: float) -> bool:
    return value >= lowest and (abs(value) <= MAX_COST or value == math.inf)


@kernel
def _try(callbacks: Callbacks, labels: Ints, parameters: Floats) -> float:
    copy = stack_row(len(labels))
    for position in range(len(labels)):
        copy[position] = labels[position]
    return call(callbacks, 0, copy, parameters)


@entry
def _sample(
    callbacks: Callbacks, records: Records, rows: Floats, orders: Ints, counts: Ints, labels: Ints, values: Floats
) -> int:
    """Set each record's `typical` from a few calls. Return the first record that fails, or NONE.

    `rows` holds the parameters and `counts` the label counts, both end to end. `labels` (order,) gets the
    labelling that failed, and `values` (samples,) is scratch.
    """
    read, state = 0, 1
    for index in range(len(records)):
        record, scope = records[index], span(labels, 0, orders[index])
        for sample in range(len(values)):
            for position in range(len(scope)):
                state = state * 48271 % 2147483647
                top = counts[read + position] - 1
                scope[position] = sample * top if sample < 2 else state % (top + 1)  # both extremes come first
            values[sample] = _try(callbacks, scope, span(rows, record.at, record.entries))
            if not _is_valid(values[sample], record.low):
                return index
        typical = measure(values)[0]
        record.typical = typical if typical > 0 else 1.0
        read += len(scope)
    return NONE


@inline
def _gather(graph: Graph, factor: int, labels: Ints32, target: Ints) -> None:
    record = graph.factors[factor]
    for position in range(record.order):
        target[position] = labels[graph.slots[record.first_slot + position].node]


@kernel
def _cost(graph: Graph, factor: int, labels: Ints32) -> float:
    record = graph.factors[factor]
    if record.weight == 0:
        return 0.0
    potential, scope = graph.potentials[record.potential], stack_row(record.order)
    _gather(graph, factor, labels, scope)
    value = call(graph.callbacks, potential.callback, scope, span(graph.tables, potential.at, potential.entries))
    if _is_valid(value, potential.low) and (value < math.inf or record.weight > 0):
        return float(record.weight * value)
    if not record.failed:
        record.failed = 1
        if not graph.failed_count:
            graph.first_failed = factor
            _gather(graph, factor, labels, graph.failed_labels)
        graph.failed_count += 1
    return math.inf


@inline
def _work(graph: Graph, factor: int, slot: int) -> int:
    """There is no min-marginal, so count one call for each label."""
    return int(graph.nodes[graph.slots[slot].node].count * (16 + graph.factors[factor].order))


def _explain(callback: Callback, labels: Ints, parameters: Floats, lowest: float) -> str:
    subject = f"at labels {labels.tolist()}, {callback.name}"
    try:
        value = callback(labels, parameters)
    except Exception as error:
        return f"{subject} raised {type(error).__name__}: {error}"
    if value == math.inf:
        return f"{subject} returned inf, so it cannot have a negative weight"
    if -math.inf < value < lowest:
        return f"{subject} returned {value}, which is below lowest={lowest}"
    return f"{subject} returned {value}: a cost is +inf (forbidden) or a number of size at most {MAX_COST:g}"


def check_failures(graph: Graph) -> None:
    """Raise if a factor's function has failed since that factor was last edited."""
    if graph.failed_count:
        factor = graph.first_failed
        if factor == NONE:
            factor = int(graph.factors["failed"].argmax())
            raise ValueError(f"factor {factor}: its function raised or gave an invalid cost; replace or remove it")
        potential = graph.potentials[graph.factors["potential"][factor]]
        callback = graph.callbacks.members[potential["callback"]]
        labels = graph.failed_labels[: graph.factors["order"][factor]]
        parameters = span(graph.tables, potential["at"], potential["entries"])
        raise ValueError(f"factor {factor}: {_explain(callback, labels, parameters, potential['low'])}")


def forget_failures(graph: Graph) -> None:
    if graph.failed_count:
        graph.factors["failed"][: graph.factor_count], graph.failed_count = 0, 0


COMPILED = Kind(
    number=4, name="Compiled", cost=_cost, work=_work, restore=_restore, stored_columns=("low", "typical", "callback")
)
