"""The structured hinge loss of one graph, for costs that come from a model of your own."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dyninf.api import Engine
from dyninf.learning import frames
from dyninf.learning.arrays import Floats, Ints
from dyninf.model import Model, checks
from dyninf.model.arrays import as_rows, starts_of


@dataclass(frozen=True)
class HingeLoss:
    """The true loss lies between `value` and `upper_bound`. The gradients are those of `value`."""

    value: float
    upper_bound: float
    unary_gradient: NDArray[Any] | list[NDArray[Any]]  # shaped like the unaries
    weight_gradient: Floats  # in the order of `model.factors`
    labels: NDArray[Any]  # the worst violator found


class Hinge:
    """``max over y of energy(truth) - energy(y) + hamming(truth, y)``, with an engine kept warm between calls.

    model: gives the graph, the potentials, the constraints and the default weights. Its unaries are not used.
    class_weights: what a wrong label adds to the Hamming loss, for each true label. By default 1.
        A Series is read by its index.
    gap, time_limit, exact: as for `Engine.solve`.
    engine_options: as for `Engine`.
    """

    def __init__(
        self,
        model: Model,
        class_weights: ArrayLike | None = None,
        *,
        gap: float | None = None,
        time_limit: float | None = None,
        exact: bool = False,
        **engine_options: Any,
    ) -> None:
        self._engine = engine = Engine(model, **engine_options)
        self._gap = None if gap is None else checks.as_option("gap", gap)
        self._time_limit = None if time_limit is None else checks.as_option("time_limit", time_limit)
        self._exact = exact
        self._counts = model.label_counts
        self._starts = starts_of(self._counts)[:-1]
        classes = int(self._counts.max(initial=0))
        if frames.is_series(class_weights):
            class_weights = frames.by_label("class_weights", class_weights, classes)
        self._class_weights = checks.as_weights(
            "class_weights", 1.0 if class_weights is None else class_weights, (classes,)
        ).copy()
        checks.require("class_weights", self._class_weights, self._class_weights >= 0, "it must be 0 or more")
        self._model_weights, self._reweighted = model.weights(), False
        engine.set_weights(None, 1.0)
        self._unweighted = engine.to_model()  # its factors' costs are the derivatives by the weights
        engine.set_weights(None, self._model_weights)

    def __call__(self, unaries: Any, true_labels: ArrayLike, weights: ArrayLike | None = None) -> HingeLoss:
        """unaries: a row of costs for each node: (n, K), a grid's (H, W, K), or a list of rows.
        true_labels: flat, or in the model's shape.
        weights: one for each factor, or a scalar. By default the model's.
        """
        engine = self._engine
        if frames.is_frame(unaries):
            checks.refuse_shuffled("unaries", unaries)
            unaries = frames.as_numbers("unaries", unaries)
        if not checks.is_ragged(unaries):
            shape = np.shape(unaries)
            if shape[:-1] not in ((engine.n_nodes,), engine.shape) and (engine.n_nodes or shape != (0,)):
                raise ValueError(f"unaries has shape {shape}, but must have a row for each of {engine.shape} nodes")
        costs = engine._cost_rows("unaries", unaries, np.arange(engine.n_nodes).reshape(engine.shape))
        truth = engine._labelling("true_labels", true_labels)
        true_entries: Ints = self._starts + truth
        augmented = costs - np.repeat(self._class_weights[truth], self._counts)
        augmented[true_entries] = costs[true_entries]
        if weights is not None or self._reweighted:
            self._reweighted = True
            engine.set_weights(None, self._model_weights if weights is None else weights)
            self._reweighted = weights is not None
        engine.set_unaries(None, as_rows(augmented, self._counts))
        true_energy = engine.energy(truth)
        if true_energy == math.inf:
            raise ValueError("true_labels has energy inf: it breaks a constraint or has a forbidden cost")

        result = engine.solve(gap=self._gap, time_limit=self._time_limit, exact=self._exact)
        value = max(0.0, true_energy - result.energy)
        labels = result.labels if value else truth.astype(result.labels.dtype).reshape(engine.shape)
        gradient = np.zeros(len(costs))
        gradient[true_entries] = 1
        gradient[self._starts + labels.reshape(-1)] -= 1
        rows = as_rows(gradient, self._counts)
        if not isinstance(rows, list) and np.ndim(unaries) > 1 and np.size(unaries) == rows.size:
            rows = rows.reshape(np.shape(unaries))
        return HingeLoss(value, max(value, true_energy - result.bound), rows, self._slopes(truth, labels), labels)

    def _slopes(self, truth: NDArray[Any], labels: NDArray[Any]) -> Floats:
        true_costs, costs = self._unweighted.factor_costs(truth), self._unweighted.factor_costs(labels)
        # Weight 0 lets a labelling use a forbidden entry. The loss has no finite slope there.
        finite = np.isfinite(true_costs) & np.isfinite(costs)
        slopes: Floats = np.subtract(true_costs, costs, out=np.zeros(len(costs)), where=finite)
        return slopes
