"""Where to split a subproblem."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Ints
from dyninf.api import Engine
from dyninf.model import Model, checks
from dyninf.search.space import Space, incidences

Branching = Callable[[Engine, Ints], int | tuple[int, ArrayLike]]
"""Given a subproblem's engine and its nodes with two or more labels left: one of those nodes, and
optionally the labels that it keeps in the first child, or a mask of them. The second has the others."""


class LargestGap:
    """The default rule for `model`: the node with the largest sum of scores, its own and its factors'."""

    def __init__(self, model: Model | Engine) -> None:
        factors = model.factors
        indices, self._nodes = incidences(model, factors)
        self._factors = factors[indices]

    def __call__(self, engine: Engine, undecided: Ints) -> int:
        scores = engine.scores()
        around = scores.nodes + np.bincount(self._nodes, scores.factors[self._factors], engine.n_nodes)
        return int(undecided[around[undecided].argmax()])


def split(space: Space, branching: Branching, undecided: Ints, bounds: np.ndarray) -> tuple[Ints, Ints]:
    """Return the places that each child keeps of the node that `branching` picks. `bounds` is inf where ruled out."""
    with space.engine.branch():  # the rule may try things out
        choice = branching(space.engine, undecided.copy())
    node, labels = choice if isinstance(choice, tuple) and len(choice) == 2 else (choice, None)
    if isinstance(node, bool) or not isinstance(node, int | np.integer) or node not in undecided:
        raise ValueError(f"branching chose {node!r:.60}, which is not one of the undecided nodes")
    start, stop = space.starts[node : node + 2]
    left = np.flatnonzero(bounds[start:stop] < np.inf)
    if labels is None:
        left = left[bounds[start + left].argsort(kind="stable")]
        first = np.arange(len(left)) < len(left) // 2
    else:
        first = np.isin(left, checks.as_selection("branching's labels", labels, (int(stop - start),)))
        if first.all() or not first.any():
            raise ValueError(f"branching must choose some, but not all, of the labels left to node {node}: {left}")
    return start + left[first], start + left[~first]
