"""Validation: every argument becomes a clean flat array here, or raises a ValueError that says why not."""

import itertools
import math
from typing import Any

import numpy as np

from dyninf._jit import Floats, Ints, Row, entry, highest, where
from dyninf.model.limits import MAX_COST


def _refuse(name: str, values: Row, index: int, reason: str) -> ValueError:
    position = ", ".join(map(str, np.unravel_index(index, values.shape)))
    return ValueError(f"{name}{f'[{position}]' if position else ''} is {values.flat[index]}: {reason}")


def require(name: str, values: Row, valid: Row, reason: str) -> None:
    if not valid.all():
        raise _refuse(name, values, int(valid.argmin()), reason)


def has_masked(values: Any) -> bool:
    """Tell whether `values` is a masked array with a masked entry, or nested lists that hold one."""
    if not isinstance(values, list | tuple):
        return isinstance(values, np.ndarray) and type(values) is not np.ndarray and np.ma.is_masked(values)
    kinds = set(map(type, values))
    if kinds <= {int, float, bool, np.ndarray}:
        return False
    if kinds <= {list, tuple}:
        return has_masked(list(itertools.chain.from_iterable(values)))
    return any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds) and any(map(has_masked, values))


def refuse_masked(name: str, values: Any) -> None:
    """Refuse masked entries, because NumPy would drop the mask and hand over whatever lies under it."""
    if has_masked(values):
        raise ValueError(f"{name} has masked entries: leave them out, or give them a value with .filled(value)")


def refuse_shuffled(name: str, values: Any) -> None:
    """Refuse an argument with an entry for each id if its pandas index says that they are in another order."""
    if hasattr(values, "iloc") and (index := np.asarray(values.index)).dtype.kind in "iu":
        ids = np.arange(len(index))
        if (index != ids).any() and (np.sort(index) == ids).all():
            raise ValueError(
                f"{name} has a shuffled index: pass .sort_index() if that holds the ids, or .to_numpy() if it does not"
            )


def as_numbers(name: str, values: Any) -> Row:
    if type(values) is not np.ndarray:
        refuse_masked(name, values)
    try:
        array = np.asarray(values)
        if array.dtype == object and set(map(type, array.flat)) <= {int, float}:  # such as 10**20
            array = array.astype(np.float64)
    except (ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise ValueError(f"{name} is not a regular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}: {values!r:.60}")
    return array


def is_ragged(values: Any) -> bool:
    """Tell whether `values` is a sequence of arrays of unequal shapes."""
    if isinstance(values, np.ndarray):
        return values.dtype == object and values.ndim == 1
    try:
        return isinstance(values, list | tuple) and len(set(map(np.shape, values))) > 1
    except ValueError:  # an element is itself ragged: `as_costs` reports that
        return False


@entry
def _first_outside(values: Ints, stop: int) -> int:
    for index in range(len(values)):
        if not 0 <= values[index] < stop:
            return index
    return -1


def as_indices(name: str, values: Any, stop: int, what: str) -> Ints:
    """Return contiguous int64 in the shape given, each in ``range(stop)``. Only labels may be booleans."""
    array = given = as_numbers(name, values)
    if array.dtype.kind == "b" and what != "labels":
        raise ValueError(f"{name} holds booleans, but must hold {what} as whole numbers")
    if array.dtype.kind == "f":
        require(name, array, array == np.floor(array), "not a whole number")
        array = np.clip(array.astype(np.float64), -1, stop)
    array = np.asarray(array, np.int64, order="C")
    if (bad := _first_outside(array.reshape(-1), stop)) >= 0:
        raise _refuse(name, given, bad, f"{what} run from 0 to {stop - 1}" if stop else f"there are no {what}")
    return array


def _refuse_lookalikes(name: str, values: Any, array: Row, shape: tuple[int, ...]) -> None:
    """Refuse what looks like coordinates or a mask on a grid, which would silently pass as ids."""
    if isinstance(values, tuple) and len(values) == len(shape):
        raise ValueError(f"{name} is a tuple: pass a list of ids, or np.ravel_multi_index({name}, {shape})")
    if array.shape == shape and array.size > 4 and not ((array > array.min()) & (array < array.max())).any():
        raise ValueError(f"{name} looks like a mask, but holds {array.dtype}: pass it as booleans")


def as_selection(name: str, values: Any, shape: tuple[int, ...]) -> Ints:
    """Return ids out of ``prod(shape)``, given as integers, as a slice, or as a mask (flat or in `shape`)."""
    count = math.prod(shape)
    if values is None or isinstance(values, slice):
        return np.arange(*(values or slice(None)).indices(count))
    array = as_numbers(name, values)
    if array.dtype.kind != "b":
        if len(shape) > 1:
            _refuse_lookalikes(name, values, array, shape)
        return as_indices(name, array, count, name)
    if array.shape not in (shape, (count,)):
        raise ValueError(f"{name} is a mask of shape {array.shape}, but must have shape {shape}")
    refuse_shuffled(name, values)
    return np.flatnonzero(array)


def broadcast(name: str, values: Row, shape: tuple[int, ...]) -> Row:
    """Return `values` as one flat entry for each position of `shape`."""
    if values.shape == shape or values.shape == (math.prod(shape),):
        return values.reshape(-1)
    try:
        return np.broadcast_to(values, shape).flatten()
    except ValueError:
        raise ValueError(f"{name} has shape {values.shape}, but must have shape {shape}") from None


def is_mask(name: str, values: Any) -> bool:
    """Tell whether `values` is booleans: an array of them, or rows of unequal lengths."""
    has_rows = isinstance(values, list | tuple) and len(values) > 0 and np.ndim(values[0]) > 0
    rows = values if has_rows or (isinstance(values, np.ndarray) and is_ragged(values)) else [values]
    return all(as_numbers(name, row).dtype.kind == "b" for row in rows)


def as_labels(name: str, values: Any, nodes: Ints, counts: Row) -> Ints:
    """Return one flat label for each of `nodes`, whose label counts are the flat `counts`."""
    array = as_indices(name, values, 2**31 - 1, "labels")
    labels = broadcast(name, array, nodes.shape)
    if (outside := labels >= counts).any():
        bad = int(outside.argmax())
        reason = f"node {nodes.flat[bad]} has labels 0 to {counts[bad] - 1}"
        raise _refuse(name, labels.reshape(nodes.shape), bad, reason)
    return labels


@entry
def _first_invalid(values: Floats, highest_allowed: float) -> int:
    """Return the first index in `values` (n,) of a number beyond the limit, other than `highest_allowed`, or -1."""
    if highest(where(abs(values) <= MAX_COST, 0, where(values == highest_allowed, 0, 1))) > 0:
        for index in range(len(values)):
            if not (abs(values[index]) <= MAX_COST or values[index] == highest_allowed):
                return index
    return -1


@entry
def largest_finite(values: Floats) -> float:
    return highest(where(abs(values) <= MAX_COST, abs(values), 0))


def as_floats(name: str, values: Any) -> Floats:
    """Return contiguous float64 in the shape given, with no check of the values."""
    return np.asarray(as_numbers(name, values), np.float64, order="C")


def as_costs(name: str, values: Any) -> Floats:
    array = as_floats(name, values)
    if (bad := _first_invalid(array.reshape(-1), math.inf)) >= 0:
        raise _refuse(name, array, bad, f"a cost is +inf (forbidden) or a number of size at most {MAX_COST:g}")
    return array


def as_weights(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    array = as_floats(name, values)
    if (bad := _first_invalid(array.reshape(-1), MAX_COST)) >= 0:
        raise _refuse(name, array, bad, f"a weight is a finite number of size at most {MAX_COST:g}")
    return broadcast(name, array, shape)


def as_ragged_costs(name: str, arrays: Any) -> Floats:
    """Return the entries of all `arrays`, end to end."""
    refuse_masked(name, arrays)
    try:
        return as_costs(name, np.concatenate(arrays, axis=None))
    except ValueError:
        for position, array in enumerate(arrays):  # only to name the one at fault
            as_costs(f"{name}[{position}]", array)
        raise


def as_cost_rows(name: str, values: Any) -> tuple[Floats, Ints]:
    """Return flat costs and the length of each row, from an (n, K) array or n rows of any lengths."""
    if not is_ragged(values):
        costs = as_costs(name, values)
        if costs.ndim != 2 and costs.shape != (0,):
            raise ValueError(f"{name} has shape {costs.shape}, but must have one row of costs for each node")
        return costs.reshape(-1), np.full(len(costs), costs.shape[-1])
    ranks = np.fromiter(map(np.ndim, values), np.int64)
    if (ranks != 1).any():
        bad = int((ranks != 1).argmax())
        raise ValueError(f"{name}[{bad}] has shape {np.shape(values[bad])}, but must be one row of costs")
    return as_ragged_costs(name, list(values)), np.fromiter(map(len, values), np.int64)


def _one_float(name: str, value: Any) -> float:
    """Return the number, or NaN for an array or a boolean: `time_limit=False` does not mean 0 seconds."""
    if isinstance(value, float) or (type(value) is int and abs(value) < 2**63):
        return float(value)
    number = as_numbers(name, value)
    return math.nan if number.ndim or number.dtype.kind == "b" else float(number)


def as_option(name: str, value: Any) -> float:
    """Return a number that is 0 or more, and may be infinite."""
    if not (number := _one_float(name, value)) >= 0:
        raise ValueError(f"{name} is {value!r}: it must be one number, 0 or more")
    return number


def as_whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        allowed = f"from {least} to {most}" if most < math.inf else f"{least} or more"
        raise ValueError(f"{name} is {value!r}: it must be a whole number, {allowed}")
    return int(value)


def check_choice(name: str, value: object, choices: Any) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} is {value!r}: it must be one of {', '.join(map(repr, choices))}")


def check_callable(name: str, function: object) -> None:
    if function is not None and not callable(function):
        raise TypeError(f"{name} must be callable, not {function!r:.60}")


def as_number(name: str, value: Any) -> float:
    if math.isnan(number := _one_float(name, value)):
        raise ValueError(f"{name} is {value!r}: it must be one number")
    return number
