"""What the learners share: scikit-learn's conventions, checks, the loop over passes, and prediction."""

import copy
import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.console import Console
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

import dyninf
from dyninf.learning import frames
from dyninf.learning.arrays import Floats, Ints
from dyninf.learning.crf import PAIRWISE, LinearCRF
from dyninf.learning.examples import Example
from dyninf.learning.labels import Predictions, as_labels
from dyninf.learning.parallel import check_placement, placed, shard_count
from dyninf.learning.shard import Inference, Shard, Shards
from dyninf.model import checks

Record = dict[str, float]
Columns = dict[str, list[str]]  # the names of the node and the edge features, where DataFrames gave them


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
    _columns: Columns | None = None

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

    def _train_once(self, inference: Inference, seeds: list[int], left: int) -> tuple[Record, bool]:
        """One pass, with `left` more allowed. Returns its record, and whether training has converged.

        It sets `weights_`, and changes no attribute in place, so that a pass that fails can be undone.
        """
        raise NotImplementedError

    def fit(self, X: Iterable[Example], y: Iterable[ArrayLike]) -> Self:  # noqa: N803
        """Learn from examples and their labels, an array of each example's shape."""
        self._check_parameters()
        random = check_random_state(self.random_state)
        examples = _as_examples(X)
        labels = as_labels(examples, y)
        classes = np.unique(np.concatenate(labels))
        truths = [np.searchsorted(classes, own) for own in labels]
        crf = LinearCRF(len(classes), examples[0].nodes.width, examples[0].pairs.width, self.pairwise)
        resumes = self.warm_start and hasattr(self, "weights_")
        columns = _check_features(crf, self._columns if resumes else None, examples)
        class_weights = self._class_weights(classes, truths)

        task = None
        if self.warm_start:
            task = self.pairwise, class_weights.tolist(), classes.tolist(), _digest(examples, truths)
        if resumes:
            if not hasattr(self, "_shards"):
                raise ValueError("this estimator was fitted or pickled without warm_start=True, so it cannot resume")
            if task != self._task:
                raise ValueError("warm_start resumes only with the same examples, labels, pairwise and class weights")
        whole = dict(vars(self))  # what an error or Ctrl-C leaves: the last fit, then the last complete pass
        try:
            if not resumes:
                self._shards: Shards = self._make_shards(crf, examples, truths, class_weights)
                self._task: object = task
                self._columns = columns
                self._crf, self._random, self.classes_ = crf, np.random.default_rng(random.randint(2**31)), classes
                self.history_: list[Record] = []
                self.weights_: Floats = np.zeros(crf.size)
                self._begin()
            home = self._shards
            with placed(home, self.n_jobs, self.client, resumable=self.warm_start) as self._shards:
                for _ in self._passes():
                    state = vars(self) | {"_shards": home}
                    if not self.warm_start:  # the shards hold the engines and the training set
                        del state["_shards"]
                    whole = state
        finally:
            self.__dict__ = whole
        return self

    def _make_shards(self, crf: LinearCRF, examples: list[Example], truths: list[Ints], weights: Floats) -> Shards:
        count = shard_count(self.n_jobs, self.client, len(examples))
        return Shards([Shard(crf, examples[k::count], truths[k::count], weights) for k in range(count)])

    def _passes(self) -> Iterator[None]:
        """Train, and yield after each pass."""
        count, console = len(self._shards.sizes), Console(stderr=True, highlight=False, soft_wrap=True)
        inference = Inference(self.inference_gap, self.cache_size * 2**20 / count)
        for left in reversed(range(self.max_iter)):
            record, converged = self._train_once(inference, self._random.integers(2**31, size=count).tolist(), left)
            self.history_ = [*self.history_, record]
            yield
            if self.verbose:
                figures = (f"{name} {value:.5g}" for name, value in record.items() if not math.isnan(value))
                console.print(f"pass {self.n_iter_}", *figures, sep="   ")
            if converged:
                break

    @property
    def n_iter_(self) -> int:
        check_is_fitted(self, "weights_")
        return len(self.history_)

    @property
    def node_weights_(self) -> Floats:
        """(F, K): what a unit of each node feature adds to the cost of each class."""
        check_is_fitted(self, "weights_")
        return self._crf.split(self.weights_)[0]

    @property
    def edge_weights_(self) -> Floats:
        """(G, K, K): what a unit of each edge feature adds to the cost of each pair. For Potts, (G,)."""
        check_is_fitted(self, "weights_")
        crf, weights = self._crf, self._crf.split(self.weights_)[1]
        return weights.reshape(crf.edge_width, crf.labels, crf.labels) if crf.pairwise == "full" else weights

    def engine(self, example: Example) -> dyninf.Engine:
        """An engine with the learned costs of `example`. Its labels are flat, and index `classes_`."""
        check_is_fitted(self, "weights_")
        _check_features(self._crf, self._columns, _as_examples([example]))
        return self._crf.new_engine(example, *self._crf.costs(example, self.weights_), fusion=True)

    def predict(self, X: Iterable[Example]) -> list[NDArray[Any]]:  # noqa: N803
        """The labels of each example, in its shape."""
        check_is_fitted(self, "weights_")
        examples = _as_examples(X)
        _check_features(self._crf, self._columns, examples)
        return Predictions(self.classes_[self.engine(x).solve().labels].reshape(x.shape) for x in examples)

    def score(self, X: Iterable[Example], y: Iterable[ArrayLike], sample_weight: ArrayLike | None = None) -> float:  # noqa: N803
        """The share of all nodes that are labelled correctly. Each counts as much as its example's `sample_weight`."""
        check_is_fitted(self, "weights_")
        examples = _as_examples(X)
        truth = np.concatenate(as_labels(examples, y, self.classes_))
        weights = checks.as_weights("sample_weight", 1.0 if sample_weight is None else sample_weight, (len(examples),))
        if weights.min() < 0 or not weights.any():
            raise ValueError("sample_weight must not be negative, nor all 0")
        correct = np.concatenate(self.predict(examples), axis=None) == truth
        return float(np.average(correct, weights=weights.repeat([example.nodes.count for example in examples])))

    def __sklearn_clone__(self) -> Self:
        """A clone shares the client, which cannot be copied."""
        clone: Self = BaseEstimator.__sklearn_clone__(copy.copy(self))
        clone.client = self.client
        return clone

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__(), client=None)
        if not self.warm_start:  # the shards hold the training set
            state.pop("_shards", None)
        return state


def _digest(examples: Sequence[Example], truths: Sequence[Ints]) -> bytes:
    """Return a hash of the training set. Unlike its pickle, that is the same for equal sets."""
    digest = hashlib.sha256()
    for example, truth in zip(examples, truths, strict=True):
        for array in (example.edges, truth, *example.nodes.canonical(), *example.pairs.canonical()):
            digest.update(repr(array.shape).encode())
            digest.update(array.tobytes())
    return digest.digest()


def _as_examples(given: Iterable[Example]) -> list[Example]:
    if isinstance(given, Example):
        raise TypeError("X must be a list of examples, not one Example")
    if frames.is_frame(given):
        raise TypeError("X must be a list of examples, not a DataFrame: pass the column that holds them")
    examples = list(given)
    if not examples:
        raise ValueError("X holds no examples")
    for index, example in enumerate(examples):
        if not isinstance(example, Example):
            raise TypeError(f"X[{index}] is a {type(example).__name__}: make it with Example, chain or grid")
    return examples


def _check_features(crf: LinearCRF, known: Columns | None, examples: Sequence[Example]) -> Columns:
    """Check that features, which are matched by position, agree in number and in any names. Return those names."""
    columns = dict(known or {})
    for index, example in enumerate(examples):
        if (example.nodes.width, example.pairs.width) != (crf.node_width, crf.edge_width):
            raise ValueError(
                f"X[{index}] has {example.nodes.width} node features and {example.pairs.width} edge features, "
                f"but the model has {crf.node_width} and {crf.edge_width}"
            )
        for part, names in (("node", example.nodes.columns), ("edge", example.pairs.columns)):
            if names is not None and names != columns.setdefault(part, names):
                raise ValueError(
                    f"X[{index}] has the {part} features {names!r:.200}, but the model has {columns[part]!r:.200}: "
                    "give the same columns in the same order"
                )
    return columns
