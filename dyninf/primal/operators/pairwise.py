"""QPBO fusion of two whole labellings in one pass over the factors, with no tables.

Call `Pricer.pose`, cut the network, and call `take_cut`. Every `other` (nodes,) is the proposal, and is only read.
A move is declined, and must be tabulated, unless it is pairwise and its costs are finite and alike in size.
"""

import math

import numpy as np

from dyninf import tuning
from dyninf._jit import Floats, Ints32, Records, Struct, entry, inline, span
from dyninf.flow.qpbo import OPEN, Qpbo, verdict_on
from dyninf.flow.reduction import PAIR, Quadratic, expand_pair
from dyninf.model.graph import node_cost, slots_of
from dyninf.model.potentials import factor_cost, is_potts
from dyninf.model.scale import typical_differences
from dyninf.primal.incumbent import Incumbent
from dyninf.threads import ThreadPool

_WIDEST_RANGE = 2.0**20  # A difference between costs may be this many times the typical one.
_REAL_GAIN = 2.0**-44  # A gain below this share of the summed absolute differences may be rounding.
_DECLINED = -1

_TERM = np.dtype((np.record, [*PAIR.descr, ("first_slope", np.float64), ("second_slope", np.float64)]))


class PairwiseMove(Struct):
    """Each node that differs is a variable, which chooses 1 for the other label. Variable 0 is all the rest.

    A variable is *settled* once one choice is best whatever its unsettled neighbours choose.
    """

    incumbent: Incumbent
    variable_of: Ints32
    nodes: Ints32  # The node of each variable.
    count: int
    changes: Floats  # For each variable, the least and then the most that choice 1 can add to the cost.
    quadratic: Quadratic  # Its pairs join variables at first, and unknowns after `_pose_rest`.
    size: float  # The summed absolute differences between costs.
    settled_change: float  # The most that the settled choices add to the incumbent's cost.
    unknown_of: Ints32  # Each variable's unknown. The settled ones share unknown 0.


class Pricer:
    """Writes moves from the incumbent into `quadratic`. The graph must not change meanwhile."""

    def __init__(self, incumbent: Incumbent, quadratic: Quadratic, pool: ThreadPool) -> None:
        nodes, factors = incumbent.graph.node_count, incumbent.graph.factor_count
        self.move, self._pool = PairwiseMove(incumbent=incumbent, quadratic=quadratic), pool
        for name, size in (("variable_of", nodes), ("nodes", nodes), ("unknown_of", nodes), ("changes", 2 * nodes)):
            self.move.reserve_scratch(name, size + 2)
        self._starts = range(0, max(factors, 1), tuning.PRICING_RUN)
        self._terms = [np.empty(min(self._starts.step, factors - start), _TERM) for start in self._starts]

    def pose(self, other: Ints32) -> bool:
        """Price the move and settle the variables that need no cut. Return False if the move is declined."""
        move, runs = self.move, len(self._starts)
        count = _list_variables(move, other)

        def price(run: int) -> int:
            return _price(move, other, np.empty_like(other), run, runs, self._starts[run], self._terms[run])

        counts = self._pool.share_out(range(runs), price)
        if _DECLINED in counts:
            return False
        move.quadratic.reserve_scratch("unknowns", count + 1)
        move.quadratic.reserve_scratch("pairs", sum(counts))
        for terms, length in zip(self._terms, counts, strict=True):
            _add_up(move, terms, length)
        _settle_and_pose(move)
        return True


@entry
def _list_variables(move: PairwiseMove, other: Ints32) -> int:
    count = 1
    for node in range(len(other)):
        differs = int(move.incumbent.labels[node] != other[node])
        move.variable_of[node], move.nodes[count] = count * differs, node
        count += differs
    move.count, move.size, move.quadratic.pair_count = count, 0.0, 0
    return count


@entry
def _price(move: PairwiseMove, other: Ints32, trial: Ints32, run: int, runs: int, start: int, terms: Records) -> int:
    """Price one run's share of the variables, and the factors from `start` on into `terms` (factors of the run,).

    Return how many terms matter, or _DECLINED. `trial` (nodes,) is scratch space.
    """
    graph, count = move.incumbent.graph, 0
    limit = _WIDEST_RANGE * typical_differences(graph.typical, graph.node_count)[1]
    for variable in range(move.count * run // runs, move.count * (run + 1) // runs):
        node, slope = move.nodes[variable], 0.0
        if variable:
            slope = node_cost(graph, node, other[node]) - node_cost(graph, node, move.incumbent.labels[node])
        if not abs(slope) <= limit:
            return _DECLINED
        move.changes[2 * variable] = move.changes[2 * variable + 1] = slope
    for factor in range(start, start + len(terms)):
        record = graph.factors[factor]
        if record.order != 2:
            for slot in slots_of(graph, factor):
                if move.variable_of[graph.slots[slot].node]:
                    return _DECLINED
            continue
        first, second = graph.slots[record.first_slot].node, graph.slots[record.first_slot + 1].node
        if move.variable_of[first] | move.variable_of[second]:
            term = terms[count]
            term.first, term.second = move.variable_of[first], move.variable_of[second]
            term.first_slope, term.second_slope, term.weight = _expand(move, other, trial, factor, first, second)
            if not _size_of(term) <= limit:
                return _DECLINED
            count += int(_size_of(term) > 0)
    return count


@inline
def _size_of(term: Records) -> float:
    return float(abs(term.first_slope) + abs(term.second_slope) + abs(term.weight))


@entry
def _add_up(move: PairwiseMove, terms: Records, count: int) -> None:
    """Add the first `count` of `terms` to their variables' ranges of change, and to the list of pairs."""
    pair_count, size = move.quadratic.pair_count, 0.0
    for term in span(terms, 0, count):
        pair, lower, higher = move.quadratic.pairs[pair_count], min(term.weight, 0.0), max(term.weight, 0.0)
        _widen(move.changes, term.first, term.first_slope + lower, term.first_slope + higher)
        _widen(move.changes, term.second, term.second_slope + lower, term.second_slope + higher)
        pair.weight, pair.first, pair.second = term.weight, term.first, term.second
        pair_count, size = pair_count + int(term.weight != 0), size + _size_of(term)
    move.quadratic.pair_count, move.size = pair_count, move.size + size


@inline
def _expand(
    move: PairwiseMove, other: Ints32, trial: Ints32, factor: int, first: int, second: int
) -> tuple[float, float, float]:
    """Return a factor's two slopes and its weight, as `expand_pair` does. `trial` (nodes,) is scratch space."""
    graph, labels = move.incumbent.graph, move.incumbent.labels
    if is_potts(graph, factor):
        weight, neither = graph.factors[factor].weight, int(labels[first] != labels[second])
        by_first, by_second = int(other[first] != labels[second]), int(labels[first] != other[second])
        both = int(other[first] != other[second]) - by_first - by_second + neither
        return weight * (by_first - neither), weight * (by_second - neither), weight * both
    trial[first], trial[second] = labels[first], other[second]
    only_second = factor_cost(graph, factor, trial)
    trial[first], trial[second] = other[first], labels[second]
    only_first = factor_cost(graph, factor, trial)
    return expand_pair(factor_cost(graph, factor, labels), only_second, only_first, factor_cost(graph, factor, other))


@inline
def _widen(changes: Floats, variable: int, least: float, most: float) -> None:
    changes[2 * variable] += least
    changes[2 * variable + 1] += most


@inline
def _takes(changes: Floats, variable: int) -> int:
    return int(changes[2 * variable + 1] < 0)


@inline
def _is_settled(changes: Floats, variable: int) -> int:
    return int(changes[2 * variable] >= 0) | _takes(changes, variable)


@entry
def _settle_and_pose(move: PairwiseMove) -> None:
    before = math.inf
    while move.quadratic.pair_count < (1 - tuning.WORTH_SETTLING) * before:
        before = move.quadratic.pair_count
        _settle(move)
    _pose_rest(move)


@inline
def _settle(move: PairwiseMove) -> None:
    """Fold each pair with a settled end into a slope at its other end, which may settle in turn.

    The loop has no branch, as none could be predicted.
    """
    changes, kept = move.changes, 0
    for pair in span(move.quadratic.pairs, 0, move.quadratic.pair_count):
        weight, first, second = pair.weight, pair.first, pair.second
        one, two = _is_settled(changes, first), _is_settled(changes, second)
        source, target = (first, second) if one else (second, first)
        folded = weight * (one ^ two)
        slope = folded * _takes(changes, source)
        _widen(changes, target, slope - min(folded, 0.0), slope - max(folded, 0.0))
        place = move.quadratic.pairs[kept]
        place.weight, place.first, place.second = weight, first, second
        kept += 1 - (one | two)
    move.quadratic.pair_count = kept


@inline
def _pose_rest(move: PairwiseMove) -> None:
    """Leave in `quadratic` an unknown for each variable that is not settled."""
    quadratic, changes, unknown_of = move.quadratic, move.changes, move.unknown_of
    count, kept, settled_change, size = 1, 0, 0.0, 0.0
    for variable in range(move.count):
        is_open, least = 1 - _is_settled(changes, variable), changes[2 * variable]
        unknown_of[variable], quadratic.unknowns[count].slope = count * is_open, least
        count, size = count + is_open, size + abs(least)
        settled_change += min(changes[2 * variable + 1], 0.0)
    for pair in span(quadratic.pairs, 0, quadratic.pair_count):
        weight, one, two = pair.weight, unknown_of[pair.first], unknown_of[pair.second]
        quadratic.unknowns[one].slope += weight * _takes(changes, pair.second) - min(weight, 0.0)
        quadratic.unknowns[two].slope += weight * _takes(changes, pair.first) - min(weight, 0.0)
        place = quadratic.pairs[kept]
        place.weight, place.first, place.second = weight, one, two
        kept += int(min(one, two) > 0)
    quadratic.size, quadratic.pair_count, quadratic.unknowns[0].slope = count, kept, 0.0
    move.settled_change, move.size = settled_change, move.size + size


@entry
def take_cut(move: PairwiseMove, other: Ints32, qpbo: Qpbo) -> bool:
    """Write the persistent labels over the better labelling, and return whether that gained. The sums go stale."""
    labels, quadratic, verdicts = move.incumbent.labels, move.quadratic, qpbo.is_open  # The last is scratch here.
    over_own = over_other = move.settled_change  # What the cut adds to the cost, over either labelling.
    for unknown in range(quadratic.size):
        slope, verdict = quadratic.unknowns[unknown].slope, verdict_on(qpbo, unknown)
        over_own, over_other = over_own + slope * (verdict == 1), over_other + slope * (verdict != 0)
        verdicts[unknown] = verdict
    for pair in span(quadratic.pairs, 0, quadratic.pair_count):
        one, two = verdicts[pair.first], verdicts[pair.second]
        over_own += pair.weight * ((one == 1) & (two == 1))
        over_other += pair.weight * ((one != 0) & (two != 0))
    if min(over_own, over_other) >= -_REAL_GAIN * move.size:
        return False
    also_taken, verdicts[0] = OPEN if over_other < over_own else 1, 0
    for variable in range(1, move.count):
        node, verdict = move.nodes[variable], verdicts[move.unknown_of[variable]]
        takes = _takes(move.changes, variable) | int(verdict == 1) | int(verdict == also_taken)
        labels[node] += takes * (other[node] - labels[node])
    return True
