"""`fuse`: one fusion move."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Ints
from dyninf.api.engine import Engine
from dyninf.api.state import exclusive
from dyninf.model import Model, checks
from dyninf.primal.operators.fuser import OPERATORS, Fuser
from dyninf.threads import default_threads


def fuse(
    model: Model | Engine,
    labels_a: ArrayLike,
    labels_b: ArrayLike,
    *more: ArrayLike,
    operator: str = "qpbo",
    depth: int = 2,
    time_limit: float | None = 100.0,
    threads: int | None = None,
) -> Ints:
    """A labelling that takes each node's label from one of those given, and is no worse than any of them.

    It comes back in the model's shape. Breaking fewer constraints counts for more than any cost.
    An engine stands for its current costs, and is not changed.

    operator: how to search, starting from the best labelling given.
        "base" returns that labelling.
        "qpbo" changes the nodes that a minimum cut proves right. It is optimal if taking the other
            labels is a submodular choice, as in an expansion. It takes more than two labellings in turn.
        "lazy" changes connected sets of up to `depth` nodes, until no such change gains.
        "ilp" is optimal, given the time. What QPBO leaves open is solved one component at a time: by
            elimination if it is small or tree-like, else as an integer program, by HiGHS.
    time_limit: seconds, or None for no limit. When they run out, the best so far is returned.
    threads: the most that "qpbo" may use; by default the engine's, or one for each core.

    A compiled or negative Potts factor lets at most 12 of its nodes change at once, each in turn.
    """
    if not isinstance(model, Model | Engine):
        raise TypeError(f"model must be a dyninf.Model or a dyninf.Engine, not {type(model).__name__}")
    checks.check_choice("operator", operator, OPERATORS)
    depth = checks.as_whole_number("depth", depth, 1)
    seconds = math.inf if time_limit is None else checks.as_option("time_limit", time_limit)
    if threads is None:
        threads = model._pool.count if isinstance(model, Engine) else default_threads()
    threads = checks.as_whole_number("threads", threads, 1, 1024)
    given = {"labels_a": labels_a, "labels_b": labels_b} | {f"more[{i}]": labels for i, labels in enumerate(more)}

    def run(view: Model | Engine) -> Ints:
        if isinstance(view, Engine):
            view._whole.refresh()
        first, *others = (view._labelling(name, labels) for name, labels in given.items())
        fuser = Fuser(view._graph, first, operator, depth, seconds, threads)
        fuser.fuse(*others)
        view._check_failures()
        return fuser.labels.astype(np.int64).reshape(view.shape)

    return exclusive(run)(model) if isinstance(model, Engine) else run(model)
