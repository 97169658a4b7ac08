"""Some training examples with their warm engines. Only weight-sized arrays and numbers go in and out."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import dyninf
from dyninf.learning.arrays import Floats, Ints
from dyninf.learning.crf import LinearCRF
from dyninf.learning.examples import Example


@dataclass(frozen=True)
class Inference:
    """How a shard solves its examples."""

    gap: float | None
    memory: float  # bytes, for the engines of this shard
    sweeps: int | None = None  # stop a solve after this many messages to each end of each edge


class Pass(NamedTuple):
    """What a shard reports after visiting each of its examples."""

    last: Floats
    mean: Floats  # of `last`, over the visits
    loss: float  # of the labellings found
    seconds: float  # spent making, editing and solving engines


class StoppedError(Exception):
    """Another thread has called the pass off."""


class Shard:
    stop: threading.Event | None = None

    def __init__(self, crf: LinearCRF, examples: Sequence[Example], truths: Sequence[Ints], class_weights: Floats):
        self.crf, self.examples, self.truths, self.class_weights = crf, examples, truths, class_weights
        self._engines: dict[int, dyninf.Engine] = {}
        self._bytes, self._seconds = 0, 0.0
        # For each example, a convex combination of (feature difference, loss) over labellings.
        self._blocks: Floats | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engines": {}, "_bytes": 0}

    def frank_wolfe(self, others: Floats, c: float, crowd: int, inference: Inference, seed: int) -> Pass:
        """A Frank-Wolfe step on each example. Reports the sum of this shard's blocks.

        `others` is that sum over all other shards. Sums, not changes, travel so that a shard that was lost and
        made again leaves the dual feasible. `crowd` shards step at once, so each counts its own changes that
        many times (CoCoA+), which makes it safe to add them all.
        """
        if self._blocks is None:
            self._blocks = np.zeros((len(self.examples), self.crf.size + 1))
        start = self._blocks.sum(axis=0)
        seen, lag = c * (others + start)[:-1], np.zeros_like(start)
        total, losses, self._seconds = start.copy(), 0.0, 0.0
        for visit, index in enumerate(self._order(seed)):
            weights, block = self.crf.project(seen), self._blocks[index]
            labels, loss, _ = self._most_violating(index, weights, inference)
            losses += loss
            step = np.append(self.crf.difference(self.examples[index], labels, self.truths[index]), loss)
            step -= block
            slope, curvature = step[-1] - step[:-1] @ weights, c * crowd * (step[:-1] @ step[:-1])
            if slope > 0:
                step *= 1.0 if slope >= curvature else slope / curvature
                block += step
                total += step
                seen += c * crowd * step[:-1]
                lag += visit * step
        return Pass(total, total - lag / len(self.examples), losses, self._seconds)

    def perceptron(self, start: Floats, inference: Inference, seed: int) -> Pass:
        """A perceptron step on each example. Reports the weights."""
        weights, summed, losses, self._seconds = start, np.zeros_like(start), 0.0, 0.0
        for index in self._order(seed):
            example, truth = self.examples[index], self.truths[index]
            labels = self._solve(index, *self.crf.costs(example, weights), inference).labels.astype(np.int64)
            losses += self._loss(labels, truth)
            weights = self.crf.project(weights + self.crf.difference(example, labels, truth))
            summed += weights
        return Pass(weights, summed / len(self.examples), losses, self._seconds)

    def hinge(self, weights: Floats, inference: Inference) -> tuple[float, float, float]:
        """A lower and an upper bound on the sum of the hinge losses, and the seconds of inference."""
        lower = upper = self._seconds = 0.0
        for index, example in enumerate(self.examples):
            labels, loss, doubt = self._most_violating(index, weights, inference)
            found = loss - float(weights @ self.crf.difference(example, labels, self.truths[index]))
            lower, upper = lower + max(found, 0.0), upper + max(found + doubt, 0.0)
        return lower, upper, self._seconds

    def _order(self, seed: int) -> list[int]:
        order: list[int] = np.random.default_rng(seed).permutation(len(self.examples)).tolist()
        return order

    def _loss(self, labels: Ints, truth: Ints) -> float:
        return float(self.class_weights[truth[labels != truth]].sum())

    def _most_violating(self, index: int, weights: Floats, inference: Inference) -> tuple[Ints, float, float]:
        """The labelling found with the least energy minus loss, its loss, and how far from the least it can be."""
        example, truth = self.examples[index], self.truths[index]
        unaries, pairs = self.crf.costs(example, weights)
        at_truth = np.arange(len(truth)) * self.crf.labels + truth
        unaries.reshape(-1)[at_truth] += self.class_weights[truth]  # minus the loss, up to a constant
        # With the truth at energy 0, the least energy is minus the hinge loss, so `gap` is a share of that.
        unaries -= (unaries.take(at_truth).sum() + self.crf.edge_energy(example, pairs, truth)) / len(truth)
        result = self._solve(index, unaries, pairs, inference)
        labels = result.labels.astype(np.int64)
        return labels, self._loss(labels, truth), max(result.energy - result.bound, 0.0)

    def _solve(self, index: int, unaries: Floats, pairs: Floats, inference: Inference) -> dyninf.Result:
        if self.stop is not None and self.stop.is_set():
            raise StoppedError
        started = time.perf_counter()
        while self._bytes > inference.memory:
            self._bytes -= self.crf.engine_bytes(self.examples[self._engines.popitem()[0]])
        if (engine := self._engines.get(index)) is not None:
            self.crf.edit(engine, unaries, pairs)
        else:
            engine = self.crf.new_engine(self.examples[index], unaries, pairs, fusion=False)
            # Every pass visits every example, so evicting the least recently used would evict each before its turn.
            if self._bytes + (size := self.crf.engine_bytes(self.examples[index])) <= inference.memory:
                self._engines[index], self._bytes = engine, self._bytes + size
        budget = (inference.sweeps or 0) * 2 * self.examples[index].pairs.count
        result = engine.solve(gap=inference.gap, callback=(lambda done: done.messages >= budget) if budget else None)
        self._seconds += time.perf_counter() - started
        return result


class Shards:
    """All the shards of a training set. The estimators reach them only through `call`."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = list(shards)
        self.sizes = [len(shard.examples) for shard in shards]

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call `method` of each shard with its own arguments."""
        return [getattr(shard, method)(*own) for shard, own in zip(self._shards, arguments, strict=True)]
