"""A factor graph the slow and obvious way: dense tables, every labelling listed, the LP written out."""

import copy
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, sparse

import dyninf

FORMULAS = {
    "Potts": lambda labels: (labels != labels[:1]).any(axis=0),
    "TruncatedLinear": lambda labels, cap: np.minimum(abs(labels[0] - labels[1]), cap),
    "TruncatedQuadratic": lambda labels, cap: np.minimum((labels[0] - labels[1]) ** 2, cap),
    "Table": lambda labels, costs: costs,
    "Compiled": lambda labels, function, parameters, lowest: np.apply_along_axis(function, 0, labels, parameters),
}


@dataclass
class Potential:
    """A potential by name and arguments, so that the oracle never reads the library's objects."""

    kind: str
    arguments: tuple = ()

    def build(self):
        return getattr(dyninf, self.kind)(*self.arguments)

    def dense(self, shape):
        return np.array(FORMULAS[self.kind](np.indices(shape), *self.arguments), float)

    @property
    def is_hard(self):
        return self.kind == "Table" and np.isinf(self.arguments[0]).any()


@dataclass
class Factor:
    scope: tuple
    potential: Potential
    weight: float = 1.0


@dataclass
class Problem:
    """Costs and constraints. Its edits mirror the engine's, one node at a time."""

    unaries: list
    factors: dict = field(default_factory=dict)  # id -> Factor
    clamps: dict = field(default_factory=dict)  # node -> label
    forbids: set = field(default_factory=set)  # (node, label)

    def copy(self):
        return copy.deepcopy(self)

    def model(self):
        model = dyninf.Model(self.unaries)
        for factor in self.factors.values():
            model.add_factors(np.array([factor.scope], int), factor.potential.build(), weights=factor.weight)
        for node, label in self.clamps.items():
            model.clamp([node], [label])
        for node, label in sorted(self.forbids):
            model.forbid([node], [label])
        return model

    def release(self, node):
        self.clamps.pop(node, None)
        self.forbids = {pair for pair in self.forbids if pair[0] != node}

    @property
    def counts(self):
        return tuple(map(len, self.unaries))

    def shape(self, scope):
        return tuple(len(self.unaries[node]) for node in scope)

    def table(self, factor_id):
        factor = self.factors[factor_id]
        shape = self.shape(factor.scope)
        return factor.weight * factor.potential.dense(shape) if factor.weight else np.zeros(shape)

    def constrained_unary(self, node):
        allowed = [
            self.clamps.get(node, label) == label and (node, label) not in self.forbids
            for label in range(len(self.unaries[node]))
        ]
        return np.where(allowed, self.unaries[node], np.inf)

    def terms(self):
        """(scope, table) of every node, then of every factor."""
        nodes = [((node,), self.constrained_unary(node)) for node in range(len(self.unaries))]
        return nodes + [(factor.scope, self.table(factor_id)) for factor_id, factor in self.factors.items()]

    def costs_of(self, labels):
        labels = np.ravel(labels)
        return np.array([table[tuple(labels[list(scope)])] for scope, table in self.terms()])

    def energy(self, labels):
        return float(self.costs_of(labels).sum(dtype=np.longdouble))

    def size(self, labels):
        """The sum of the sizes of a labelling's finite terms, which its rounding error grows with."""
        costs = self.costs_of(labels)
        return float(abs(costs[np.isfinite(costs)]).sum())

    def energies(self):
        """The energy of every labelling, with an axis for each node."""
        return tabulate(self.counts, self.terms())

    def best_labels(self):
        return np.array(np.unravel_index(self.energies().argmin(), self.counts), int)

    def optimum(self):
        return self.energy(self.best_labels())

    def lp_optimum(self):
        """The minimum over the local polytope, which ties each factor to its single nodes."""
        terms = self.terms()
        starts = np.cumsum([0] + [table.size for _, table in terms])
        rows, columns, signs, totals = [], [], [], []

        def require(total, added, subtracted=()):
            rows.extend([len(totals)] * (len(added) + len(subtracted)))
            columns.extend([*added, *subtracted])
            signs.extend([1] * len(added) + [-1] * len(subtracted))
            totals.append(total)

        for term, (scope, table) in enumerate(terms):
            entries = starts[term] + np.arange(table.size).reshape(table.shape)
            require(1, entries.ravel())
            for axis, node in enumerate(scope if term >= len(self.unaries) else ()):
                for label in range(table.shape[axis]):
                    require(0, entries.take(label, axis).ravel(), [starts[node] + label])

        costs = np.concatenate([table.ravel() for _, table in terms])
        allowed = np.isfinite(costs)
        solution = optimize.linprog(
            np.where(allowed, costs, 0),
            A_eq=sparse.coo_array((signs, (rows, columns)), (len(totals), len(costs))),
            b_eq=totals,
            bounds=np.c_[np.zeros(len(costs)), allowed],
        )
        assert solution.status in (0, 2), solution.message
        return solution.fun if solution.status == 0 else np.inf


def tabulate(counts, terms):
    """The sum of (scope, table) terms at every labelling of nodes with these label counts."""
    labels = np.indices(counts, sparse=True)
    total = np.zeros(counts, np.longdouble)
    for scope, table in terms:
        total += np.asarray(table)[tuple(labels[node] for node in scope)]
    return total.astype(float)


def score(table, label_sets):
    """How far a term is from weak tree agreement with the label sets of its scope.

    Each label of each set should reach the term's minimum with the help of the other sets. With
    one label a set, this is the local primal-dual gap.
    """
    among_sets = table[np.ix_(*label_sets)]
    axes = range(table.ndim)
    reached = [among_sets.min(axis=tuple(set(axes) - {axis})).max() for axis in axes]
    return max(reached, default=table.min()) - table.min()


def is_forest(scopes):
    """Whether the graph that joins each factor to its nodes has no cycle."""
    trees = []
    for scope in map(set, scopes):
        met = [tree for tree in trees if tree & scope]
        if any(len(tree & scope) > 1 for tree in met):
            return False
        trees = [tree for tree in trees if not tree & scope] + [scope.union(*met)]
    return True
