"""QPBO fusion of two whole labellings in one pass over the factors, with no tables.

This is the short way for a move that is pairwise, and whose costs are finite and alike in size.
Any other move is declined, and goes through `Move`.
"""

from dyninf._jit import Ints32, chain, entry, inline
from dyninf.model.graph import NONE, Graph, node_cost, slots_of
from dyninf.model.potentials import POTTS, factor_cost
from dyninf.model.scale import typical_differences
from dyninf.primal.incumbent import Incumbent
from dyninf.primal.qpbo import OPEN, Qpbo, verdict_on
from dyninf.primal.reduction import Quadratic, add_table, add_unknown

_WIDEST_RANGE = 2.0**20  # of a difference between costs, over the typical one
_REAL_GAIN = 2.0**-44  # of the sizes of the differences added up; less may be rounding


@entry
def price_pairs(quadratic: Quadratic, incumbent: Incumbent, other: Ints32) -> bool:
    """An unknown for each node that differs, 1 for the label in `other`. False if the move is declined.

    `quadratic` needs room for an unknown a node and a pair a factor. `incumbent.component` keeps each node's unknown.
    """
    graph, labels, unknown_of = incumbent.graph, incumbent.labels, incumbent.component
    quadratic.size = quadratic.pair_count = 0
    for node in range(graph.node_count):
        unknown_of[node] = NONE
        if labels[node] != other[node]:
            slope = node_cost(graph, node, other[node]) - node_cost(graph, node, labels[node])
            unknown_of[node] = add_unknown(quadratic, slope)
    limit = _WIDEST_RANGE * typical_differences(graph.typical, graph.node_count)[1]
    for factor in range(graph.factor_count):
        record = graph.factors[factor]
        if record.order != 2:
            for slot in slots_of(graph, factor):
                if unknown_of[graph.slots[slot].node] != NONE:
                    return False
            continue
        first, second = graph.slots[record.first_slot].node, graph.slots[record.first_slot + 1].node
        one, two = unknown_of[first], unknown_of[second]
        if one == NONE and two == NONE:
            continue
        table = _corners(graph, factor, first, second, incumbent, other)
        if not abs(table[1] - table[0]) + abs(table[2] - table[0]) + abs(table[3] - table[0]) <= limit:
            return False
        if one != NONE and two != NONE:
            add_table(quadratic, one, two, table)
        else:
            quadratic.unknowns[max(one, two)].slope += table[3] - table[0]
    for unknown in range(quadratic.size):
        if not abs(quadratic.unknowns[unknown].slope) <= limit:
            return False
    return True


@inline
def _corners(
    graph: Graph, factor: int, first: int, second: int, incumbent: Incumbent, other: Ints32
) -> tuple[float, float, float, float]:
    labels, trial, weight = incumbent.labels, incumbent.proposal, graph.factors[factor].weight
    if graph.factors[factor].kind == POTTS:
        return (
            weight * (labels[first] != labels[second]),
            weight * (labels[first] != other[second]),
            weight * (other[first] != labels[second]),
            weight * (other[first] != other[second]),
        )
    trial[second] = other[second]
    only_second = factor_cost(graph, factor, trial)
    trial[first], trial[second] = other[first], labels[second]
    only_first = factor_cost(graph, factor, trial)
    trial[first] = labels[first]
    return factor_cost(graph, factor, labels), only_second, only_first, factor_cost(graph, factor, other)


@entry
def take_cut(qpbo: Qpbo, incumbent: Incumbent, other: Ints32) -> bool:
    """Write the persistent labels over the better of the two labellings, if that gains. The sums go stale."""
    quadratic, verdicts = qpbo.quadratic, qpbo.marks
    for unknown in range(quadratic.size):
        verdicts[unknown] = verdict_on(qpbo, unknown)
    over_own = over_other = size = 0.0  # changes of the cost: by the cut over each labelling
    for unknown in range(quadratic.size):
        slope, verdict = quadratic.unknowns[unknown].slope, verdicts[unknown]
        size += abs(slope)
        over_own, over_other = over_own + slope * (verdict == 1), over_other + slope * (verdict != 0)
        for index in chain(quadratic.pairs, quadratic.unknowns[unknown].first_pair):
            weight, partner = quadratic.pairs[index].weight, verdicts[quadratic.pairs[index].other]
            size += abs(weight)
            over_own += weight * ((verdict == 1) & (partner == 1))
            over_other += weight * ((verdict != 0) & (partner != 0))
    if min(over_own, over_other) >= -_REAL_GAIN * size:
        return False
    also_taken = OPEN if over_other < over_own else 1
    for node in range(incumbent.graph.node_count):
        unknown = incumbent.component[node]
        if unknown != NONE:
            takes = (verdicts[unknown] == 1) | (verdicts[unknown] == also_taken)
            incumbent.labels[node] = incumbent.proposal[node] = other[node] if takes else incumbent.labels[node]
    return True
