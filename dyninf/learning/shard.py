"""Some training examples with their warm engines. Only weight-sized arrays and numbers go in and out."""

import copy
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import dyninf
from dyninf import tuning
from dyninf.engine.scheduler import Callback
from dyninf.learning.arrays import Floats, Ints
from dyninf.learning.blocks import Block, add_block, improve, learn_from, new_block, new_iterate, violations
from dyninf.learning.crf import LinearCRF
from dyninf.learning.examples import Example
from dyninf.threads import ThreadPool


@dataclass(frozen=True)
class Inference:
    """How a shard solves its examples."""

    gap: float | None
    memory: float  # bytes, for the engines of this shard
    sweeps: int | None = None  # stop a solve after this many messages to each end of each edge
    limits_cold: bool = True  # also where the engine is not kept, and so cannot go on in the next pass


class Pass(NamedTuple):
    """What a shard reports after visiting each of its examples."""

    state: Floats
    loss: float  # of the labellings found
    seconds: float  # spent making, editing and solving engines


class _StoppedError(Exception):
    """Another thread has called the pass off."""


def _step_is_good(known: float, mean: float, most_messages: float) -> Callback:
    """Return a callback that ends a solve once a labelling promises a fair share of what the bound leaves possible.

    `known` and `mean` are the largest violation among a block's corners, and their mean by shares.
    """

    def enough(done: dyninf.Progress) -> bool:
        promised, possible = max(known, -done.energy) - mean, -done.bound - mean
        return done.messages >= most_messages or promised >= tuning.GOOD_STEP * possible

    return enough


def _arrays_of(block: Block) -> dict[str, Any]:
    return {name: value for name, value in block.__getstate__().items() if isinstance(value, np.ndarray)}


def _copy_of(block: Block) -> Block:
    """Copy a block more quickly than `copy.deepcopy`, which would slow every pass on a cluster."""
    return block.shallow_copy(**{name: array.copy() for name, array in _arrays_of(block).items()})


class Shard:
    stop: threading.Event | None = None

    def __init__(self, crf: LinearCRF, examples: Sequence[Example], truths: Sequence[Ints], class_weights: Floats):
        self.crf, self.examples, self.truths, self.class_weights = crf, examples, truths, class_weights
        self._engines: dict[int, dyninf.Engine] = {}
        self._bytes, self._seconds = 0, 0.0
        self._blocks: list[Block] = []  # of the SVM's dual, one for each example

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engines": {}, "_bytes": 0}

    def successor(self) -> "Shard":
        """Return a shard to go on with, while this one keeps its value. The engines, a mere cache, move to it."""
        heir = copy.copy(self)
        heir.restore(self._blocks)
        # One statement with no call in it, so that two threads never get the same engines.
        heir._engines, heir._bytes, self._engines, self._bytes = self._engines, self._bytes, heir._engines, 0
        return heir

    def blocks(self) -> list[Block]:
        return self._blocks

    def restore(self, blocks: list[Block]) -> None:
        """Go on from copies of `blocks`."""
        self._blocks = list(map(_copy_of, blocks))

    def block_bytes(self) -> int:
        return sum(array.nbytes for block in self._blocks for array in _arrays_of(block).values())

    def frank_wolfe(self, others: Floats, c: float, crowd: int, inference: Inference, seed: int) -> Pass:
        """Look for a new labelling of each example, then review the known ones. Reports the sum of the blocks.

        `others` is that sum over all other shards. Sums, not changes, travel so that a shard that was lost and
        made again leaves the dual feasible. `crowd` shards step at once, so each counts its own changes that
        many times (CoCoA+), which makes it safe to add them all.
        """
        if not self._blocks:
            self._blocks = [new_block() for _ in self.examples]
        iterate = new_iterate(self.crf, c * (others + self._sum_of_blocks())[:-1], c * crowd)
        room = tuning.CORNER_ENTRIES // len(self.examples)
        can_overfit = self.crf.size > crowd * len(self.examples) * tuning.MOST_CORNERS
        random, losses, gap, self._seconds = np.random.default_rng(seed), 0.0, 0.0, 0.0
        for index in self._order(random):
            block = self._blocks[index]
            known, mean = violations(block, iterate)
            sweeps = inference.sweeps if inference.limits_cold or index in self._engines else None
            budget = sweeps * 2 * self.examples[index].pairs.count if sweeps else math.inf
            enough = _step_is_good(known, mean, budget)
            labels, found, most = self._most_violating(index, iterate.weights, inference, enough)
            # Where weights outnumber corners, they can fit each known labelling exactly and do badly on those
            # that inference misses. Keeping only the corners' mix, as plain Frank-Wolfe does, prevents that.
            merges = can_overfit and most - max(known, found) > tuning.DOUBTFUL_SHARE * max(most, 1.0)
            loss, features = self._corner(index, labels)
            gap += learn_from(block, iterate, features, loss, 0 if merges else room)
            losses += loss
        for _ in range(tuning.MOST_REVIEWS):
            self._heed_stop()
            if sum(improve(self._blocks[index], iterate) for index in self._order(random)) <= tuning.REVIEWED_GAP * gap:
                break
        return Pass(self._sum_of_blocks(), losses, self._seconds)

    def perceptron(self, start: Floats, inference: Inference, seed: int) -> Pass:
        """A perceptron step on each example. Reports two rows: the last weights, and their mean over the steps."""
        weights, summed, losses, self._seconds = start, np.zeros_like(start), 0.0, 0.0
        for index in self._order(np.random.default_rng(seed)):
            result = self._solve(index, *self.crf.costs(self.examples[index], weights), inference)
            loss, features = self._corner(index, result.labels)
            weights = self.crf.project(weights + features)
            summed += weights
            losses += loss
        return Pass(np.array([weights, summed / len(self.examples)]), losses, self._seconds)

    def hinge(self, weights: Floats, inference: Inference) -> tuple[float, float, float]:
        """Return a lower and an upper bound on the sum of the hinge losses, and the seconds of inference."""
        lower = upper = self._seconds = 0.0
        for index in range(len(self.examples)):
            _, found, most = self._most_violating(index, weights, inference)
            lower, upper = lower + max(found, 0.0), upper + max(found, most, 0.0)
        return lower, upper, self._seconds

    def _heed_stop(self) -> None:
        if self.stop is not None and self.stop.is_set():
            raise _StoppedError

    def _order(self, random: np.random.Generator) -> list[int]:
        order: list[int] = random.permutation(len(self.examples)).tolist()
        return order

    def _sum_of_blocks(self) -> Floats:
        total = np.zeros(self.crf.size + 1)
        for block in self._blocks:
            add_block(block, total)
        return total

    def _corner(self, index: int, labels: Ints) -> tuple[float, Floats]:
        """Return the loss of a labelling, and its joint features less those of the truth."""
        truth = self.truths[index]
        loss = float(self.class_weights[truth[labels != truth]].sum())
        return loss, self.crf.difference(self.examples[index], labels, truth)

    def _most_violating(
        self, index: int, weights: Floats, inference: Inference, enough: Callback | None = None
    ) -> tuple[Ints, float, float]:
        """Return the labelling found that violates its margin most, by how much, and the most that any can."""
        example, truth = self.examples[index], self.truths[index]
        unaries, pairs = self.crf.costs(example, weights)
        at_truth = np.arange(len(truth)) * self.crf.labels + truth
        unaries.reshape(-1)[at_truth] += self.class_weights[truth]  # minus the loss, up to a constant
        # With the truth at energy 0, the least energy is minus the hinge loss, so `gap` is a share of that.
        unaries -= (unaries.take(at_truth).sum() + self.crf.edge_energy(example, pairs, truth)) / len(truth)
        result = self._solve(index, unaries, pairs, inference, enough)
        return result.labels, -result.energy, -result.bound

    def _solve(
        self, index: int, unaries: Floats, pairs: Floats, inference: Inference, enough: Callback | None = None
    ) -> dyninf.Result:
        self._heed_stop()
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
        result = engine.solve(gap=inference.gap, callback=enough)
        self._seconds += time.perf_counter() - started
        return result


class Shards:
    """All the shards of a training set. The estimators reach them only through `call`."""

    def __init__(self, shards: Sequence[Shard], threads: int = 1) -> None:
        self._shards, self._threads = list(shards), threads
        self.sizes = [len(shard.examples) for shard in shards]

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call `method` of each shard with its own arguments."""
        stop = threading.Event()

        def call_one(index: int) -> Any:
            shard = self._shards[index]
            shard.stop = stop
            try:
                return getattr(shard, method)(*arguments[index])
            except _StoppedError:  # the error that stopped it is the one to raise
                return None
            finally:
                shard.stop = None

        return ThreadPool(self._threads).share_out(range(len(self._shards)), call_one, stop)
