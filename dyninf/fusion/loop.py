"""The paper's Algorithm 1: fuse proposal after proposal into the best labelling."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Ints, Ints32, Records, clock
from dyninf.api import Engine
from dyninf.fusion.generator import Generator, RunState
from dyninf.fusion.simple import cheapest_labels
from dyninf.model import Model, checks
from dyninf.model.model import model_of
from dyninf.primal.operators.fuser import OPERATORS, Fuser

Status = Literal["stalled", "move_limit", "time_limit", "exhausted"]
UserProposals = Callable[[Ints], ArrayLike] | Iterable[ArrayLike]

_LONGEST_MOVE = 100.0  # seconds, as in the paper: one "ilp" move can be as hard as the whole model
_TRACE = np.dtype([("seconds", float), ("energy", float)])


@dataclass(frozen=True, eq=False)
class Outcome:
    """The best labelling of a run. `trace` has the `seconds` and `energy` at the start and after each move."""

    labels: Ints = field(repr=False)
    energy: float
    moves: int
    status: Status
    seconds: float
    trace: Records = field(repr=False)


@dataclass(frozen=True)
class _FromUser(Generator):
    source: UserProposals

    def _proposals(self, state: RunState) -> Iterator[Ints32]:
        source, model = self.source, state.model
        if callable(source):
            function = source
            source = (function(state.labels.astype(np.int64).reshape(model.shape)) for _ in itertools.count())
        for number, proposal in enumerate(source, 1):
            yield model._labelling(f"proposal {number}", proposal)


def _as_generator(generator: Any) -> Generator:
    if isinstance(generator, Generator):
        return generator
    if isinstance(generator, type) and issubclass(generator, Generator):
        raise TypeError(f"generator is a class: pass {generator.__name__}()")
    if isinstance(generator, str) or not (callable(generator) or isinstance(generator, Iterable)):
        raise TypeError(f"generator must be one such as Expansion(), a callable or an iterable, not {generator!r:.60}")
    return _FromUser(generator)


def _own_copy(model: Model | Engine) -> tuple[Model, Ints32]:
    """Return a copy of the current costs, and the labelling to start from unless one is given."""
    if isinstance(model, Model):
        return model_of(model), cheapest_labels(model)
    if not isinstance(model, Engine):
        raise TypeError(f"model must be a dyninf.Model or a dyninf.Engine, not {type(model).__name__}")
    costs = model.to_model()
    labels, known = cheapest_labels(costs), min(model._core.known_nodes, costs.n_nodes)
    labels[:known] = model._core.incumbent.labels[:known]
    return costs, labels


def run(
    model: Model | Engine,
    generator: Generator | UserProposals,
    operator: str = "qpbo",
    *,
    start: ArrayLike | None = None,
    n_max: int = 1000,
    m_max: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    depth: int = 2,
) -> Outcome:
    """Improve a labelling by fusion moves. The energy never rises. An engine is only read.

    generator: one from `dyninf.fusion`, a function from the best labels to a proposal, or an iterable of proposals.
    operator, depth: as in `dyninf.fuse`.
    start: by default each node's cheapest label, or an engine's best labelling.
    n_max: the most moves.
    m_max: the most moves in a row that gain nothing. By default one cycle of `Expansion` or `Swap`, else 50.
    time_limit: seconds for the run. One move takes at most 100 in any case.
    """
    started = clock()
    generator = _as_generator(generator)
    checks.check_choice("operator", operator, OPERATORS)
    n_max, seed = checks.as_whole_number("n_max", n_max, 0), checks.as_whole_number("seed", seed, 0)
    deadline = started + (math.inf if time_limit is None else checks.as_option("time_limit", time_limit))
    costs, labels = _own_copy(model)
    m_max = (
        generator._patience(costs._graph.most_labels) if m_max is None else checks.as_whole_number("m_max", m_max, 1)
    )
    if start is not None:
        labels = costs._labelling("start", start)

    fuser = Fuser(costs._graph, labels, operator, checks.as_whole_number("depth", depth, 1), _LONGEST_MOVE)
    source = model if isinstance(model, Engine) else None
    state = RunState(costs, source, fuser.labels, np.random.default_rng(seed), deadline)
    proposals = generator._proposals(state)
    trace, idle = [(clock() - started, fuser.energy)], 0
    status: Status | None = None
    while status is None:
        costs._check_failures()
        if not state.seconds_left():
            status = "time_limit"
        elif idle >= m_max:
            status = "stalled"
        elif len(trace) > n_max:
            status = "move_limit"
        elif (proposal := next(proposals, None)) is None:
            status = "exhausted"
        else:
            idle = 0 if fuser.fuse(proposal, seconds=state.seconds_left()) else idle + 1
            state.labels = fuser.labels
            trace.append((clock() - started, fuser.energy))
    best = fuser.labels.astype(np.int64).reshape(costs.shape)
    return Outcome(best, fuser.energy, len(trace) - 1, status, clock() - started, np.array(trace, _TRACE))
