"""A long run of mixed edits. Energy and bound must equal a recomputation, and memory and time stay flat."""

import argparse
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dyninf

LABELS, EDITS_A_SOLVE, MOST_EXTRA_FACTORS = 4, 10, 40


class Tenth(NamedTuple):
    edits: int
    solves: int
    seconds_an_edit: float  # with its share of the solves
    megabytes: float
    energy: float
    bound: float


def resident_megabytes() -> float:
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmRSS:")[1].split()[0]) / 1024 if status.exists() else math.nan


class Soak:
    """An engine, and its costs kept apart in plain arrays. The edits leave the model as hard as it was."""

    def __init__(self, side: int, seed: int) -> None:
        self.rng, self.side = np.random.default_rng(seed), side
        self.costs = self.rng.random((side * side, LABELS))
        self.clamps, self.forbidden = np.full(side * side, -1), np.zeros(self.costs.shape, bool)
        model = dyninf.grid(self.costs.reshape(side, side, LABELS), dyninf.Potts(), 0.1)
        self.engine, self.edge_count = dyninf.Engine(model), model.n_factors
        self.scopes = dict(enumerate(model.scopes(None)))
        self.tables = dict.fromkeys(self.scopes, 1.0 - np.eye(LABELS))
        self.weights = dict.fromkeys(self.scopes, 0.1)
        self.extra_factors: list[int] = []
        self.solves = 0

    def edit(self) -> None:
        """One call, of a random kind."""
        kind, node = self.rng.random(), int(self.rng.integers(len(self.costs)))
        if kind < 0.45:
            self._edit_costs(node)
        elif kind < 0.65:
            self._edit_constraints(node)
        elif kind < 0.85:
            self._edit_edge(int(self.rng.integers(self.edge_count)))
        elif kind < 0.99:
            self._edit_structure(node)
        else:
            with self.engine.branch():
                self.engine.set_unaries(node, 1e12 * self.rng.random(LABELS))
                self.engine.remove_factors(int(self.rng.integers(self.edge_count)))
                self.engine.add_factors([[node, *self.engine.add_nodes(self.costs[:1])]], dyninf.Potts())
                self.solve()

    def _edit_costs(self, node: int) -> None:
        row = self.rng.random(LABELS)
        if self.rng.random() < 0.5 and self.costs[node].max() < 10:
            delta = row - self.costs[node]
            self.engine.add_to_unaries(node, delta)
            self.costs[node] += delta
        else:
            row[0] += 1e12 * (self.rng.random() < 0.01)
            self.engine.set_unaries(node, row)
            self.costs[node] = row

    def _edit_constraints(self, node: int) -> None:
        label = int(self.rng.integers(LABELS))
        if self.clamps[node] >= 0 or self.forbidden[node].any() or self.rng.random() < 0.7:
            self.engine.release(node)
            self.clamps[node], self.forbidden[node] = -1, False
        elif label and self.rng.random() < 0.5:  # never label 0, which may cost 1e12
            self.engine.clamp(node, label)
            self.clamps[node] = label
        else:
            self.engine.forbid(node, label)
            self.forbidden[node, label] = True

    def _edit_edge(self, edge: int) -> None:
        if self.rng.random() < 0.7:
            self.weights[edge] = max(0.0, self.rng.uniform(-0.02, 0.2))
            self.engine.set_weights(edge, self.weights[edge])
        else:
            self.tables[edge] = self.rng.random((LABELS, LABELS))
            self.engine.set_potential(edge, dyninf.Table(self.tables[edge]))

    def _edit_structure(self, node: int) -> None:
        if self.rng.integers(MOST_EXTRA_FACTORS) < len(self.extra_factors):
            factor = self.extra_factors.pop(self.rng.integers(len(self.extra_factors)))
            self.engine.remove_factors(factor)
            del self.scopes[factor], self.tables[factor], self.weights[factor]
        else:
            scope = (node + (self.side + 1) * np.arange(self.rng.integers(2, 4))) % len(self.costs)
            table = self.rng.random((LABELS,) * len(scope))
            factor = int(self.engine.add_factors([scope], dyninf.Table(table), 0.1)[0])
            self.scopes[factor], self.tables[factor], self.weights[factor] = scope, table, 0.1
            self.extra_factors.append(factor)

    def solve(self) -> dyninf.Result:
        self.solves += 1
        return self.engine.solve()

    def check(self, result: dyninf.Result) -> None:
        """Recompute the energy from the labels, and the bound from the messages."""
        labels, clamps = result.labels.ravel(), self.clamps[:, None]
        beliefs = np.where(self.forbidden | ((clamps >= 0) & (clamps != np.arange(LABELS))), np.inf, self.costs)
        terms, minima = list(beliefs[np.arange(len(labels)), labels]), []
        for factor, scope in self.scopes.items():
            table = self.weights[factor] * self.tables[factor]
            terms.append(table[tuple(labels[scope])])
            messages = self.engine.messages(factor).reshape(len(scope), LABELS)
            beliefs[scope] -= messages
            minima.append((table + sum(np.meshgrid(*messages, indexing="ij"))).min())
        energy, bound = math.fsum(terms), math.fsum([*minima, *beliefs.min(axis=1)])
        for name, kept, recomputed in (("energy", result.energy, energy), ("bound", result.bound, bound)):
            if not math.isclose(kept, recomputed, rel_tol=1e-10):
                raise AssertionError(f"after {self.solves} solves the {name} is {kept}, but recomputed {recomputed}")


def run(edits: int, side: int = 40, seed: int = 0) -> Iterator[Tenth]:
    soak, batches = Soak(side, seed), max(1, edits // (10 * EDITS_A_SOLVE))
    for tenth in range(1, 11):
        started = time.process_time()
        for _ in range(batches):
            for _ in range(EDITS_A_SOLVE):
                soak.edit()
            result = soak.solve()
        done = batches * EDITS_A_SOLVE
        seconds = (time.process_time() - started) / done
        soak.check(result)
        yield Tenth(tenth * done, soak.solves, seconds, resident_megabytes(), result.energy, result.bound)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m scenarios.soak", description=__doc__)
    parser.add_argument("--edits", type=int, default=1_000_000, help="default 1,000,000")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    list(run(2000, seed=options.seed))  # loads the kernels
    print(f"{'edits':>10} {'solves':>8} {'CPU us an edit':>15} {'MB':>7} {'energy':>12} {'bound':>12}")
    for row in run(options.edits, seed=options.seed):
        cost = f"{row.seconds_an_edit * 1e6:15.1f} {row.megabytes:7.1f}"
        print(f"{row.edits:10,} {row.solves:8,} {cost} {row.energy:12.6f} {row.bound:12.6f}", flush=True)
    print("energy and bound equal their recomputation in every tenth")


if __name__ == "__main__":
    main()
