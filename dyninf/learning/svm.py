"""The structured SVM, by block-coordinate Frank-Wolfe (Lacoste-Julien, Jaggi, Schmidt and Pletscher, 2013)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dyninf import tuning
from dyninf.learning.arrays import Floats, Ints
from dyninf.learning.estimator import Learner, Record
from dyninf.learning.labels import weights_by_class
from dyninf.learning.shard import Inference
from dyninf.model import checks


class StructuredSVM(Learner):
    """Minimises ``|w|**2 / 2 + C * (the sum of the examples' structured hinge losses)`` for a linear CRF.

    pairwise: "full" (a weight for each edge feature and pair of labels), "potts" (one for each edge feature,
        not negative) or "signed_potts".
    class_weight: the loss of mislabelling a node, by its true class: None (1), "balanced" or a dict.
    max_iter: the most passes over the examples in one call of `fit`.
    tol, check_every: every so many passes, stop if `duality_gap_` is at most `tol` times `objective_`.
    inference_sweeps: a step's solve ends once it has a good enough labelling, or after about this many sweeps
        of messages. A warm engine goes on from there in the next pass. Checks of the duality gap are not cut short.
        "auto" limits only the solves of engines that are kept warm.
    inference_gap: end each solve in training once the hinge loss is known to this share (of 1, if it is less).
        This loosens `duality_gap_`, but never makes it wrong.
    cache_size: MiB for warm engines. Examples that do not fit are solved cold.
    n_jobs, client: how many shards train side by side, on threads or on the workers of a Dask client.
    warm_start: `fit` resumes the last training, and a pickle holds what that needs.
    verbose: print a line on stderr after each pass.
    """

    def __init__(
        self,
        C: float = 1.0,  # noqa: N803
        *,
        pairwise: str = "full",
        class_weight: Any = None,
        max_iter: int = 100,
        tol: float = 0.01,
        check_every: int = 10,
        inference_sweeps: int | Literal["auto"] | None = "auto",
        inference_gap: float | None = None,
        cache_size: float = 1024,
        n_jobs: int | None = None,
        client: Any = None,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.C, self.pairwise, self.class_weight = C, pairwise, class_weight
        self.inference_sweeps = inference_sweeps
        self.max_iter, self.tol, self.check_every = max_iter, tol, check_every
        self.inference_gap, self.cache_size = inference_gap, cache_size
        self.n_jobs, self.client = n_jobs, client
        self.warm_start, self.random_state, self.verbose = warm_start, random_state, verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not 0 < checks.as_number("C", self.C) < math.inf:
            raise ValueError(f"C is {self.C}, but must be positive and finite")
        checks.as_option("tol", self.tol)
        checks.as_whole_number("check_every", self.check_every, 1)
        if self.inference_sweeps not in (None, "auto"):
            checks.as_whole_number("inference_sweeps", self.inference_sweeps, 1)

    def _class_weights(self, classes: NDArray[Any], truths: Sequence[Ints]) -> Floats:
        return weights_by_class(self.class_weight, classes, truths)

    def _begin(self) -> None:
        # Points of the dual, each a sum of feature differences followed by a sum of losses.
        self._sums = np.zeros((len(self._shards.sizes), self._crf.size + 1))  # one for each shard
        self._average = np.zeros(self._crf.size + 1)

    def _train_once(self, inference: Inference, seeds: list[int], left: int) -> tuple[Record, bool]:
        total, number = self._sums.sum(axis=0), self.n_iter_ + 1
        if self.inference_sweeps == "auto":
            brief = replace(inference, sweeps=tuning.WARM_SWEEPS, limits_cold=False)
        else:
            brief = replace(inference, sweeps=int(self.inference_sweeps or 0))
        arguments = [(total - self._sums[k], self.C, len(seeds), brief, seed) for k, seed in enumerate(seeds)]
        passes = self._shards.call("frank_wolfe", arguments)
        self._sums = np.array([done.state for done in passes])
        last, power = self._sums.sum(axis=0), tuning.AVERAGING_POWER
        self._average = self._average + (power + 1) / (number + power) * (last - self._average)
        self.weights_ = self._weights_at(self._average)
        self.dual_objective_ = max(self._dual_at(self._average), self._dual_at(last))
        self.objective_ = self.duality_gap_ = doubt = checking = math.nan
        if not left or number % self.check_every == 0:
            lower, upper, spent = np.sum(self._shards.call("hinge", [(self.weights_, inference)] * len(seeds)), axis=0)
            self.objective_ = float(self.weights_ @ self.weights_ / 2 + self.C * upper)
            self.duality_gap_ = max(self.objective_ - self.dual_objective_, 0.0)
            doubt, checking = float(self.C * (upper - lower)), float(spent)
        record = {
            "loss": sum(done.loss for done in passes),
            "dual": self.dual_objective_,
            "objective": self.objective_,
            "gap": self.duality_gap_,
            "inference_doubt": doubt,
            "inference_seconds": sum(done.seconds for done in passes),
            "check_seconds": checking,
        }
        return record, self.duality_gap_ <= self.tol * self.objective_

    def _weights_at(self, point: Floats) -> Floats:
        return self._crf.project(self.C * point[:-1])

    def _dual_at(self, point: Floats) -> float:
        weights = self._weights_at(point)
        return float(self.C * point[-1] - weights @ weights / 2)
