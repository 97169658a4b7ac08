"""Labellings far apart. Each distance is a hard constraint: a tree of nodes that count the differences.

Messages through that tree put a price on agreeing, so the bound knows about the distance.
"""

import math

import numpy as np

from dyninf._jit import Ints
from dyninf.api import Engine
from dyninf.engine.scheduler import Callback
from dyninf.model import Model, Table, checks
from dyninf.search.effort import CLOSED, Effort, Results
from dyninf.search.tree import prove

_LARGEST_DISTANCE = 255  # the table that adds two counts has (distance + 1)^3 entries


def diverse(
    model: Model | Engine, m: int, distance: int, *, time_limit: float | None = None, callback: Callback | None = None
) -> Results:
    """As `best`, but each is the best labelling that differs in at least `distance` nodes from each one before.

    The choice is greedy: another set of `m` labellings as far apart may have a lower total energy.
    """
    m = checks.as_whole_number("m", m, 0)
    distance = checks.as_whole_number("distance", distance, 1, _LARGEST_DISTANCE)
    effort = Effort(time_limit, callback)
    return _one_by_one(effort.own_engine(model), effort, m, distance)


def _one_by_one(engine: Engine, effort: Effort, m: int, distance: int) -> Results:
    shape, counts = engine.shape, engine.label_counts
    previous, bound = None, -math.inf
    effort.resume()
    for _ in range(m):
        if previous is not None:
            if distance > len(counts):
                break
            _require_at_least(engine, _add_differences(engine, counts, previous), distance)
        found, status, bound = prove(engine, effort, bound)
        if found.energy < math.inf:
            labels = found.labels.flatten()[: len(counts)]
            changed = None if previous is None else np.flatnonzero(labels != previous)
            previous = labels
            yield effort.report(found, status, bound, changed, shape)
            effort.resume()
        if status != "optimal":
            return None if status in CLOSED else status
    return None


def _add_differences(engine: Engine, counts: Ints, labels: Ints) -> Ints:
    """Add and return a node for each of `labels`, which can be 1 only where the labelling differs from them."""
    flags = engine.add_nodes(np.zeros((len(labels), 2)))
    for count in np.unique(counts):
        nodes = np.flatnonzero(counts == count)
        tables = np.zeros((len(nodes), count, 2))
        tables[np.arange(len(nodes)), labels[nodes], 1] = np.inf
        engine.add_factors(np.c_[nodes, flags[nodes]], Table(tables))
    return flags


def _require_at_least(engine: Engine, counters: Ints, total: int) -> None:
    """Sum the 0-or-1 `counters` in pairs, level by level. A sum may be too low, and stops at `total`."""
    values = np.arange(2)
    while len(counters) > 1:
        if len(counters) % 2:
            counters = np.r_[counters, engine.add_nodes([np.where(values, np.inf, 0)])]
        claimed = np.arange(min(2 * values[-1], total) + 1)
        sums = engine.add_nodes(np.zeros((len(counters) // 2, len(claimed))))
        table = np.where(np.add.outer(values, values)[..., None] >= claimed, 0, np.inf)
        engine.add_factors(np.c_[counters.reshape(-1, 2), sums], Table(table))
        counters, values = sums, claimed
    engine.clamp(counters, total)
