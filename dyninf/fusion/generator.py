"""What a generator of proposals is, and what it may see of a run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dyninf import tuning
from dyninf._jit import Ints32, clock
from dyninf.api import Engine
from dyninf.model import Model, checks


@dataclass
class RunState:
    """What a generator sees of a run. It owns `model`, so that no edit by the user's code can reach the kernels."""

    model: Model
    source: Engine | None  # the user's engine, if the costs came from one
    labels: Ints32  # the best so far; generators only read it
    rng: np.random.Generator
    deadline: float

    def seconds_left(self) -> float:
        return max(0.0, self.deadline - clock())

    def own_engine(self) -> Engine:
        """Return an engine to work on, with the messages of the user's if there is one."""
        if self.source is not None:
            return self.source.copy()
        return Engine(self.model, seed=int(self.rng.integers(2**31)))


class Generator(ABC):
    """The base of the built-in generators. They hold only options, so one can serve many runs."""

    @abstractmethod
    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        """Yield flat, valid labellings. Each may be overwritten once the next is asked for."""

    def _patience(self, most_labels: int) -> int:
        """Return the default `m_max`: how many moves in a row may gain nothing."""
        return tuning.FUSION_PATIENCE


def check_number(name: str, value: Any, below: float = math.inf) -> None:
    if not checks.as_option(name, value) < below:
        raise ValueError(f"{name} is {value!r}: it must be {'finite' if below == math.inf else f'below {below}'}")
