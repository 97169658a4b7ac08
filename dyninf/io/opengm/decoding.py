"""From the arrays of an OpenGM file to a model."""

import math

import numpy as np

from dyninf._jit import Ints, Row
from dyninf.io.opengm.functions import EXPLICIT, Functions, decode_functions, split_records
from dyninf.io.streams import Allowance, FormatError
from dyninf.model import Model, checks, storage
from dyninf.model.arrays import ranges, starts_of
from dyninf.model.limits import MAX_LABELS
from dyninf.model.potentials import new_records, unpack
from dyninf.model.potentials.table import TABLE, Table


def model_from(datasets: dict[str, Row], allowance: Allowance) -> Model:
    try:
        return _decode(datasets, allowance)
    except FormatError:
        raise
    except ValueError as error:
        raise FormatError(allowance.path, None, str(error)) from None


def _dataset(datasets: dict[str, Row], name: str) -> Row:
    """Return a dataset, or an empty one if it is missing: OpenGM leaves those out."""
    return datasets.get(name, np.empty(0, np.int64))


def _integers(datasets: dict[str, Row], name: str) -> Ints:
    values = _dataset(datasets, name)
    if values.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers")
    numbers = values.astype(np.int64)
    checks.require(name, values, (numbers >= 0) & (numbers < 2**40), "out of range")
    return numbers


def _functions(datasets: dict[str, Row], types: Ints, allowance: Allowance) -> Functions:
    """Return the functions of all the header's types, end to end."""
    used = types[types[:, 1] > 0]
    if len(np.unique(used[:, 0])) < len(used):
        raise ValueError("the header lists a type of function twice")
    parts = [decode_functions(EXPLICIT, 0, np.empty(0, np.int64), np.empty(0), allowance)]
    for type_id, count in used.tolist():
        indices = _integers(datasets, f"function-id-{type_id}/indices")
        with np.errstate(all="ignore"):  # what becomes NaN or infinite here is judged as such
            values = _dataset(datasets, f"function-id-{type_id}/values").astype(np.float64)
        parts.append(decode_functions(type_id, count, indices, values, allowance))
    return Functions(*map(np.concatenate, zip(*parts, strict=True)))


def _decode(datasets: dict[str, Row], allowance: Allowance) -> Model:
    header, counts, records = (_integers(datasets, name) for name in ("header", "numbers-of-states", "factors"))
    if header[:2].tolist() != [2, 0]:
        raise ValueError(f"the header starts with {header[:2].tolist()}, but only version 2.0 of the format is known")
    if len(header) < 5 or len(header) - 2 * header[4] not in (5, 6):
        raise ValueError("the header's length does not fit its number of function types")
    if len(counts) != header[2]:
        raise ValueError(f"the header declares {header[2]} variables, but numbers-of-states has {len(counts)}")
    checks.require("numbers-of-states", counts, (counts >= 1) & (counts <= MAX_LABELS), f"not from 1 to {MAX_LABELS}")
    allowance.check(8 * int(counts.sum()))
    types = header[5 : 5 + 2 * header[4]].reshape(-1, 2)
    functions = _functions(datasets, types, allowance)

    starts, orders, nodes = split_records("factors", records, int(header[3]), 2)
    numbers, positions = records[starts], records[starts + 1]
    _require(positions < len(types), "has a type that the header does not list")
    _require(numbers < types[positions, 1], "has a function that is not stored")
    chosen, owners = starts_of(types[:, 1])[positions] + numbers, np.repeat(np.arange(len(orders)), orders)
    _require(nodes < len(counts), "has a variable that is not in the model", owners)
    _require((np.diff(nodes) > 0) | (np.diff(owners) > 0), "has variables that do not ascend", owners)
    _require(functions.orders[chosen] == orders, "has a function of another order")
    extents = functions.extents[ranges(starts_of(functions.orders)[chosen], orders)]
    _require(extents == counts[nodes], "has a function with other label counts than its variables", owners)

    # With its scope reversed, a table whose first variable changes fastest is one of ours.
    is_table, scope_starts = functions.kinds[chosen] == TABLE.number, starts_of(orders)
    places = np.arange(len(nodes))
    nodes = nodes[np.where(is_table[owners], scope_starts[owners] + scope_starts[owners + 1] - 1 - places, places)]
    unary = is_table & (orders == 1)
    sizes = functions.sizes[chosen[unary]]
    allowance.check(8 * int(sizes.sum()))
    costs = functions.tables[ranges(starts_of(functions.sizes)[chosen[unary]], sizes)]
    model = Model.from_tables(counts, orders[unary], nodes[unary[owners]], costs)
    _add_factors(model, orders[~unary], nodes[~unary[owners]], functions, chosen[~unary])
    if offset := math.fsum(functions.offsets[chosen]):
        model.add_factors(np.empty((1, 0), np.int64), Table(offset))
    return model


def _require(holds: Row, fault: str, owners: Ints | None = None) -> None:
    if not holds.all():
        raise ValueError(f"factor {holds.argmin() if owners is None else owners[holds.argmin()]} {fault}")


def _add_factors(model: Model, orders: Ints, nodes: Ints, functions: Functions, chosen: Ints) -> None:
    """Add factors that share potentials as they shared functions. Formulas that differ only in weight are one."""
    if not len(orders):
        return
    is_table = functions.kinds == TABLE.number
    keys = functions.kinds + 1j * np.where(is_table, np.arange(len(functions.kinds)), functions.caps)
    _, first, potentials = np.unique(keys[chosen], return_index=True, return_inverse=True)
    used = chosen[first]
    sizes = functions.sizes[used]
    tables = functions.tables[ranges(starts_of(functions.sizes)[used], sizes)]
    packed = unpack(new_records(functions.kinds[used], functions.caps[used], sizes), tables)
    weights = checks.as_weights("weights", functions.weights[chosen], orders.shape)
    message_size = int(model._scope_label_counts(orders, nodes).sum())
    model._add(storage.FactorBatch(orders, nodes, packed._replace(chosen=potentials), weights, message_size))
