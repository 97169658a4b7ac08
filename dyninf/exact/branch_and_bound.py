"""Depth-first branch and bound, in steps of bounded work."""

import math

from dyninf._jit import Ints32
from dyninf.exact.node import Node, Shared
from dyninf.rng import Rng
from dyninf.subproblem.problem import Subproblem


class BranchAndBound:
    """A search for the cheapest choices of a problem that cost less than `limit`, to within `slack`."""

    def __init__(self, problem: Subproblem, limit: float, slack: float, rng: Rng) -> None:
        self.shared = Shared(problem, rng)
        self.root = Node(self.shared, limit, slack, 0)
        self.root.shrink(problem, problem.costs, 0.0)
        self.stack = [self.root]

    def advance(self, work: int) -> bool:
        """Search for about this much work, and return whether the search is over."""
        stop = self.shared.work + work
        while self.stack and self.shared.work < stop:
            node = self.stack[-1]
            child = next(node.steps, node)
            if child is node:
                self.stack.pop()
            elif child is not None:
                self.stack.append(child)
        return not self.stack

    def news(self) -> Ints32 | None:
        """Return better choices that were not yet reported, from the node nearest the root that has some."""
        for depth, node in enumerate(self.stack or [self.root]):
            if node.has_news and node.best is not None:
                node.has_news, choices = False, node.best
                for ancestor in reversed(self.stack[:depth]):
                    choices = ancestor.lifted(choices)
                return choices
        return None

    def bound(self) -> float:
        """Return a lower bound on the cost of all choices, which holds to within the slack."""
        bound = math.inf if self.stack else self.root.limit
        for depth, node in enumerate(reversed(self.stack)):
            own = max(node.problem.excess, node.floor, min(node.beside + bound, node.rest) if depth else 0.0)
            bound = min(node.limit, own)
        return bound

    def lower_limit(self, limit: float) -> None:
        for node in self.stack:
            if limit < node.limit:
                node.limit, node.best = limit, None
            limit = node.limit - node.beside
