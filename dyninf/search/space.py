"""Subproblems stored as differences, and one engine that moves between them."""

from typing import Any

import numpy as np

from dyninf._jit import Floats, Ints, Row
from dyninf.api import Engine
from dyninf.model import Model
from dyninf.model.arrays import starts_of

NOTHING: Ints = np.empty(0, np.int64)


def end_to_end(rows: Row | list[Row]) -> Row:
    return np.concatenate(rows) if isinstance(rows, list) else rows.reshape(-1)


def incidences(model: Model | Engine, factors: Ints) -> tuple[Ints, Ints]:
    """Return, for each node of each scope, its factor's index in `factors`, and the node."""
    scopes = model.scopes(factors)
    orders = list(map(len, scopes)) if isinstance(scopes, list) else scopes.shape[1]
    return np.repeat(np.arange(len(factors)), orders), end_to_end(scopes)


class TreeNode:
    """A subproblem: its parent with some labels forbidden and some clamped, all given as places in `Space`."""

    __slots__ = ("clamped", "depth", "forbidden", "parent")

    def __init__(self, parent: "TreeNode | None", forbidden: Ints = NOTHING, clamped: Ints = NOTHING) -> None:
        self.parent, self.forbidden, self.clamped = parent, forbidden, clamped
        self.depth: int = 0 if parent is None else parent.depth + 1


class Space:
    """Owns an engine, and numbers the labels of all its nodes end to end: a label's number is its place."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.starts = starts_of(engine.label_counts)
        self.root = TreeNode(None)
        self._path = [self.root]
        self._marks: list[Any] = []  # one for each subproblem on the path, from when the engine first left it

    def go_to(self, target: TreeNode) -> None:
        """Roll back to the common ancestor, whose messages are warm, and apply the differences from there."""
        path, marks, descent = self._path, self._marks, []
        while target.parent is not None and (target.depth >= len(path) or path[target.depth] is not target):
            descent.append(target)
            target = target.parent
        if target.depth + 1 < len(path):
            self.engine.rollback(marks[target.depth])
            del path[target.depth + 1 :], marks[target.depth + 1 :]
        for step in reversed(descent):
            if len(marks) < len(path):
                marks.append(self.engine.checkpoint())
            path.append(step)
            if len(step.clamped):
                self.engine.clamp(*self._nodes_and_labels(step.clamped))
            if len(step.forbidden):
                self.engine.forbid(*self._nodes_and_labels(step.forbidden))

    def label_bounds(self) -> Floats:
        """Return a lower bound for each label of each node, end to end."""
        return end_to_end(self.engine.label_bounds())

    def by_node(self, operation: np.ufunc, values: Row) -> Row:
        return operation.reduceat(values, self.starts[:-1])

    def _nodes_and_labels(self, places: Ints) -> tuple[Ints, Ints]:
        nodes = self.starts.searchsorted(places, "right") - 1
        return nodes, places - self.starts[nodes]
