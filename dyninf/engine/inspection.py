"""The dual state as arrays, for users who want to see inside."""

from typing import NamedTuple

from dyninf._jit import Floats, Ints, entry, span
from dyninf.dual.scores import factor_gap, factor_score, node_gap, node_score
from dyninf.dual.state import Dual, load_belief
from dyninf.engine.core import Core


class Scores(NamedTuple):
    """One number for each node, and one for each factor id (0 for a removed factor)."""

    nodes: Floats
    factors: Floats


@entry
def write_beliefs(dual: Dual, nodes: Ints, beliefs: Floats) -> None:
    at = 0
    for node in nodes:
        belief = load_belief(dual, node)
        span(beliefs, at, len(belief))[:] = belief
        at += len(belief)


@entry
def write_scores(core: Core, of_incumbent: bool, nodes: Floats, factors: Floats) -> None:
    dual, labels = core.dual, core.incumbent.labels
    for node in range(len(nodes)):
        nodes[node] = node_gap(dual, node, labels[node]) if of_incumbent else node_score(dual, node)
    for factor in range(len(factors)):
        factors[factor] = factor_gap(dual, factor, labels) if of_incumbent else factor_score(dual, factor)
