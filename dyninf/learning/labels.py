"""Labels on their way into and out of an estimator."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dyninf.learning import frames
from dyninf.learning.arrays import Floats, Ints
from dyninf.learning.examples import Example
from dyninf.model import checks

_KINDS = dict.fromkeys("biuf", "numbers") | {"U": "strings", "S": "bytes"}


class Predictions(list[NDArray[Any]]):
    """A list of labellings. `cross_val_predict` joins such lists with `np.concatenate`, which needs equal shapes."""

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.concatenate and len(arguments) == 1 and not options and set(types) == {Predictions}:
            joined = [labels for fold in arguments[0] for labels in fold]
            if len({np.shape(labels) for labels in joined}) > 1:
                return np.fromiter(joined, object)
        return np.empty(0).__array_function__(function, (np.ndarray,), arguments, options)


def as_labels(
    examples: Sequence[Example], given: Iterable[ArrayLike], classes: NDArray[Any] | None = None
) -> list[NDArray[Any]]:
    """Return flat labels for each example, all of one kind: that of `classes`, if there are any yet."""
    rows = np.asarray(given) if frames.is_frame(given) else given  # iterating a DataFrame gives its columns' names
    labels = [_as_classes(f"y[{index}]", own) for index, own in enumerate(rows)]
    if len(labels) != len(examples):
        raise ValueError(f"X holds {len(examples)} examples, but y holds {len(labels)} labellings")
    for index, (example, own) in enumerate(zip(examples, labels, strict=True)):
        if own.shape not in (example.shape, (example.nodes.count,)):
            raise ValueError(f"y[{index}] has shape {own.shape}, but X[{index}] has shape {example.shape}")
        _check_kind(f"y[{index}]", own, *(("y[0]", labels[0]) if classes is None else ("classes_", classes)))
    flat = [own.reshape(-1) for own in labels]
    _check_booleans("y", flat if classes is None else [*flat, classes])
    return flat


def weights_by_class(class_weight: Any, classes: NDArray[Any], truths: Sequence[Ints]) -> Floats:
    """Return what it costs to mislabel a node of each class. A dict may also name classes that a fold lacks."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        counts = np.bincount(np.concatenate(truths))
        balanced: Floats = counts.mean() / counts
        return balanced
    if frames.is_series(class_weight):
        if not class_weight.index.is_unique:
            raise ValueError("class_weight is a Series whose index names a class twice")
        class_weight = class_weight.to_dict()
    if class_weight is not None and not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced', a dict or a Series, not {class_weight!r:.60}")
    if not class_weight:
        return np.ones(len(classes))
    named = _as_classes("class_weight", list(class_weight))
    _check_kind("class_weight", named, "y", classes)
    _check_booleans("class_weight", [named, classes])
    weights = checks.as_floats("class_weight", list(class_weight.values()))
    checks.require("class_weight", weights, np.isfinite(weights) & (weights >= 0), "it must be finite and not negative")
    return checks.as_floats("class_weight", [class_weight.get(label, 1.0) for label in classes.tolist()])


def _as_classes(name: str, given: Any) -> NDArray[Any]:
    if checks.has_masked(given):
        raise ValueError(
            f"{name} has masked labels, but every node needs a label: partial labellings are not supported"
        )
    checks.refuse_shuffled(name, given)
    labels = np.asarray(given)
    # NumPy turns the numbers in a list of strings into strings, so look at what was given.
    if labels.dtype.kind in "OT" or (labels.dtype.kind in "US" and not isinstance(given, np.ndarray)):
        values = np.asarray(given, object).reshape(-1).tolist()
        types = set(map(type, values))
        if len({_KINDS.get(np.dtype(str if issubclass(one, str) else one).kind) for one in types}) > 1:
            found = " and ".join(sorted(one.__name__ for one in types))
            raise ValueError(f"{name} mixes {found}, but labels must be all integers or all strings")
        labels = np.array(values).reshape(labels.shape)
    if labels.dtype.kind not in _KINDS:
        raise ValueError(f"{name} holds values of type {labels.dtype}, but labels must be integers or strings")
    if labels.dtype.kind == "f" and not (np.isfinite(labels).all() and (labels == labels.round()).all()):
        raise ValueError(f"{name} holds fractions, NaN or inf, but labels must be classes")
    return labels


def _check_booleans(name: str, arrays: Sequence[NDArray[Any]]) -> None:
    """Refuse booleans unless 0 and 1 are all the classes. Otherwise they are probably a mask of one class."""
    if any(own.dtype == bool for own in arrays) and not np.isin(np.concatenate(arrays), (0, 1)).all():
        raise ValueError(f"{name} would mix booleans with classes other than 0 and 1: give the classes themselves")


def _check_kind(name: str, labels: NDArray[Any], other_name: str, others: NDArray[Any]) -> None:
    kind, other_kind = _KINDS[labels.dtype.kind], _KINDS[others.dtype.kind]
    if kind != other_kind:
        raise ValueError(f"{name} holds {kind}, but {other_name} holds {other_kind}")
