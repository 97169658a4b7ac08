"""The averaged structured perceptron (Collins, 2002)."""

from typing import Any

import numpy as np

from dyninf.learning.estimator import Learner, Record
from dyninf.learning.shard import Inference


class StructuredPerceptron(Learner):
    """Moves the weights of a linear CRF away from each mistake, until a pass makes none.

    average: predict with the mean of the weights over all steps, not with the last.
    The other parameters are those of `StructuredSVM`.
    """

    def __init__(
        self,
        *,
        pairwise: str = "full",
        average: bool = True,
        max_iter: int = 20,
        inference_gap: float | None = None,
        cache_size: float = 1024,
        n_jobs: int | None = None,
        client: Any = None,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.pairwise, self.average, self.max_iter = pairwise, average, max_iter
        self.inference_gap, self.cache_size = inference_gap, cache_size
        self.n_jobs, self.client = n_jobs, client
        self.warm_start, self.random_state, self.verbose = warm_start, random_state, verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not isinstance(self.average, bool | np.bool_):
            raise ValueError(f"average is {self.average!r}: it must be True or False")

    def _begin(self) -> None:
        self._averaged = 0  # passes
        self._last, self._average = np.zeros(self._crf.size), np.zeros(self._crf.size)

    def _train_once(self, inference: Inference, seeds: list[int], left: int) -> tuple[Record, bool]:
        passes = self._shards.call("perceptron", [(self._last, inference, seed) for seed in seeds])
        self._last, mean = np.average([done.state for done in passes], axis=0, weights=self._shards.sizes)
        loss = sum(done.loss for done in passes)
        # A clean pass moves nothing, so all that are left would repeat it.
        repeats = 1 if loss else 1 + left
        self._averaged += repeats
        self._average = self._average + (mean - self._average) * (repeats / self._averaged)
        self.weights_ = self._average if self.average else self._last
        return {"loss": loss, "inference_seconds": sum(done.seconds for done in passes)}, loss == 0
