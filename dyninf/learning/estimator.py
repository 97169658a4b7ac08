"""What the learners share: scikit-learn's conventions, checks, the loop over passes, and prediction."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.console import Console
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

import dyninf
from dyninf.learning.arrays import Floats, Ints
from dyninf.learning.crf import PAIRWISE, LinearCRF
from dyninf.learning.examples import Example
from dyninf.learning.parallel import check_placement, placed, shard_count
from dyninf.learning.shard import Inference, Shard, Shards
from dyninf.model import checks

Record = dict[str, float]


class Learner(BaseEstimator):  # type: ignore[misc]
    pairwise: str
    max_iter: int
    inference_gap: float | None
    cache_size: float
    n_jobs: int | None
    client: Any
    warm_start: bool
    random_state: Any
    verbose: bool

    def _check_parameters(self) -> None:
        checks.check_choice("pairwise", self.pairwise, PAIRWISE)
        checks.as_whole_number("max_iter", self.max_iter, 1)
        checks.as_option("cache_size", self.cache_size)
        check_placement(self.n_jobs, self.client)
        if self.inference_gap is not None:
            checks.as_option("inference_gap", self.inference_gap)

    def _class_weights(self, classes: NDArray[Any], truths: Sequence[Ints]) -> Floats:
        return np.ones(len(classes))

    def _begin(self) -> None:
        """Set up the state of a training that starts afresh."""
        raise NotImplementedError

    def _train_once(self, inference: Inference, seeds: list[int], is_last: bool) -> tuple[Record, bool]:
        """One pass, which sets `weights_`. Returns its record, and whether training has converged."""
        raise NotImplementedError

    def fit(self, X: Iterable[Example], y: Iterable[ArrayLike]) -> Self:  # noqa: N803
        """Learn from examples and their labels, an array of each example's shape."""
        self._check_parameters()
        random = check_random_state(self.random_state)
        examples = _as_examples(X)
        labels = _as_labels(examples, y)
        classes = np.unique(np.concatenate(labels))
        if classes.dtype.kind == "f" and not (np.isfinite(classes).all() and (classes == classes.round()).all()):
            raise ValueError("y holds fractions, NaN or inf, but labels must be classes")
        truths = [np.searchsorted(classes, own) for own in labels]
        crf = LinearCRF(len(classes), examples[0].nodes.width, examples[0].pairs.width, self.pairwise)
        _check_widths(crf, examples)
        class_weights = self._class_weights(classes, truths)

        task = joblib.hash((self.pairwise, class_weights, classes, [_digest(x) for x in examples], truths))
        if self.warm_start and hasattr(self, "weights_"):
            if not hasattr(self, "_shards"):
                raise ValueError("this estimator was pickled without warm_start=True, so it cannot resume")
            if task != self._task:
                raise ValueError("warm_start resumes only with the same examples, labels, pairwise and class weights")
        else:
            self._shards: Shards = self._make_shards(crf, examples, truths, class_weights)
            self._task: str = task
            self._crf, self._random, self.classes_ = crf, np.random.default_rng(random.randint(2**31)), classes
            self.history_: list[Record] = []
            self.weights_: Floats = np.zeros(crf.size)
            self._begin()
        home = self._shards
        try:
            with placed(home, self.n_jobs, self.client, resumable=self.warm_start) as self._shards:
                self._train()
        finally:
            self._shards = home
        return self

    def _make_shards(self, crf: LinearCRF, examples: list[Example], truths: list[Ints], weights: Floats) -> Shards:
        count = shard_count(self.n_jobs, self.client, len(examples))
        return Shards([Shard(crf, examples[k::count], truths[k::count], weights) for k in range(count)])

    def _train(self) -> None:
        count, console = len(self._shards.sizes), Console(stderr=True, highlight=False, soft_wrap=True)
        inference = Inference(self.inference_gap, self.cache_size * 2**20 / count)
        for left in reversed(range(self.max_iter)):
            record, converged = self._train_once(inference, self._random.integers(2**31, size=count).tolist(), not left)
            self.history_.append(record)
            if self.verbose:
                figures = (f"{name} {value:.5g}" for name, value in record.items() if not math.isnan(value))
                console.print(f"pass {self.n_iter_}", *figures, sep="   ")
            if converged:
                break

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    @property
    def node_weights_(self) -> Floats:
        """(F, K): what a unit of each node feature adds to the cost of each class."""
        return self._crf.split(self.weights_)[0]

    @property
    def edge_weights_(self) -> Floats:
        """(G, K, K): what a unit of each edge feature adds to the cost of each pair. For Potts, (G,)."""
        crf, weights = self._crf, self._crf.split(self.weights_)[1]
        return weights.reshape(crf.edge_width, crf.labels, crf.labels) if crf.pairwise == "full" else weights

    def engine(self, example: Example) -> dyninf.Engine:
        """An engine with the learned costs of `example`. Its labels are flat, and index `classes_`."""
        check_is_fitted(self, "weights_")
        _check_widths(self._crf, _as_examples([example]))
        return self._crf.new_engine(example, *self._crf.costs(example, self.weights_), fusion=True)

    def predict(self, X: Iterable[Example]) -> list[NDArray[Any]]:  # noqa: N803
        """The labels of each example, in its shape."""
        check_is_fitted(self, "weights_")
        examples = _as_examples(X)
        _check_widths(self._crf, examples)
        return [self.classes_[self.engine(example).solve().labels].reshape(example.shape) for example in examples]

    def score(self, X: Iterable[Example], y: Iterable[ArrayLike]) -> float:  # noqa: N803
        """The share of all nodes that are labelled correctly."""
        examples = _as_examples(X)
        truth = np.concatenate(_as_labels(examples, y))
        return float(np.mean(np.concatenate(self.predict(examples), axis=None) == truth))

    def __sklearn_clone__(self) -> Self:
        """A clone shares the client, which cannot be copied."""
        twin: Self = BaseEstimator.__sklearn_clone__(copy.copy(self))
        twin.client = self.client
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__(), client=None)
        if not self.warm_start:  # the shards hold the training set
            state.pop("_shards", None)
        return state


def weights_by_class(class_weight: Any, classes: NDArray[Any], truths: Sequence[Ints]) -> Floats:
    """What it costs to mislabel a node of each class."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        counts = np.bincount(np.concatenate(truths))
        balanced: Floats = counts.mean() / counts
        return balanced
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r:.60}")
    if unknown := set(class_weight) - set(classes.tolist()):
        raise ValueError(f"class_weight names {unknown.pop()!r}, which is not a label in y")
    weights = checks.as_floats("class_weight", [class_weight.get(label, 1.0) for label in classes.tolist()])
    checks.require("class_weight", weights, np.isfinite(weights) & (weights >= 0), "it must be finite and not negative")
    return weights


def _digest(example: Example) -> tuple[Any, ...]:
    """Stands for the example, and unlike its pickle is the same for equal examples."""
    probes = [part.times(np.cos(np.arange(part.width))) for part in (example.nodes, example.pairs)]
    return example.edges.tobytes(), *(probe.astype(np.float32).tobytes() for probe in probes)


def _as_examples(given: Iterable[Example]) -> list[Example]:
    if isinstance(given, Example):
        raise TypeError("X must be a list of examples, not one Example")
    examples = list(given)
    if not examples:
        raise ValueError("X holds no examples")
    for index, example in enumerate(examples):
        if not isinstance(example, Example):
            raise TypeError(f"X[{index}] is a {type(example).__name__}: make it with Example, chain or grid")
    return examples


def _as_labels(examples: Sequence[Example], given: Iterable[ArrayLike]) -> list[NDArray[Any]]:
    labels = [np.asarray(own) for own in given]
    if len(labels) != len(examples):
        raise ValueError(f"X holds {len(examples)} examples, but y holds {len(labels)} labellings")
    for index, (example, own) in enumerate(zip(examples, labels, strict=True)):
        if own.shape not in (example.shape, (example.nodes.count,)):
            raise ValueError(f"y[{index}] has shape {own.shape}, but X[{index}] has shape {example.shape}")
    return [own.reshape(-1) for own in labels]


def _check_widths(crf: LinearCRF, examples: Sequence[Example]) -> None:
    for index, example in enumerate(examples):
        if (example.nodes.width, example.pairs.width) != (crf.node_width, crf.edge_width):
            raise ValueError(
                f"X[{index}] has {example.nodes.width} node features and {example.pairs.width} edge features, "
                f"but the model has {crf.node_width} and {crf.edge_width}"
            )
