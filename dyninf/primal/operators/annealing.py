"""Simulated annealing on a move. Its result may be worse: it is a proposal, to be fused."""

import math

from dyninf import tuning
from dyninf._jit import Floats, Ints, Struct, chain, inline, kernel, span
from dyninf.rng import Rng, uniform
from dyninf.subproblem.problem import Subproblem, chosen_entry, ends_of


class Annealer(Struct):
    fields: Floats  # Each candidate's cost with all its terms, given the other choices.
    entries: Ints  # Each term's `chosen_entry`.
    work: int


def fit_annealer(annealer: Annealer, candidates: int, terms: int) -> None:
    annealer.reserve("fields", candidates, 0)
    annealer.reserve("entries", terms, 0)


@inline
def _slice_start(move: Subproblem, entry: int, end: int) -> int:
    """Return where the term's costs for one end's candidates start, if the other ends stay as at `entry`."""
    return int(entry - move.ends[end].stride * move.variables[move.ends[end].variable].choice)


@kernel
def _prepare(annealer: Annealer, move: Subproblem) -> tuple[float, float]:
    """Fill the fields, and return a small and a large step: means over variables of the cheapest and dearest change."""
    fields = span(annealer.fields, 0, move.label_count)
    fields[:] = span(move.costs, 0, len(fields))
    for term in range(move.term_count):
        annealer.entries[term] = chosen_entry(move, term)
    logarithms, total, counted = 0.0, 0.0, 0
    for variable in span(move.variables, 0, move.size):
        for end in chain(move.ends, variable.first_end):
            start = _slice_start(move, annealer.entries[move.ends[end].term], end)
            for choice in range(variable.count):
                fields[variable.at + choice] += move.tables[start + choice * move.ends[end].stride]
        cheapest, dearest = math.inf, 0.0
        for choice in range(variable.count):
            step = abs(fields[variable.at + choice] - fields[variable.at + variable.choice])
            if 1e-13 * move.penalty < step < move.penalty / 4:
                cheapest, dearest = min(cheapest, step), max(dearest, step)
        if dearest:
            logarithms, total, counted = logarithms + math.log(cheapest), total + dearest, counted + 1
    return (math.exp(logarithms / counted), total / counted) if counted else (move.penalty / 4, move.penalty / 4)


@inline
def _change(annealer: Annealer, move: Subproblem, index: int, choice: int) -> None:
    variable, tables, fields = move.variables[index], move.tables, annealer.fields
    for own in chain(move.ends, variable.first_end):
        term, shift = move.ends[own].term, move.ends[own].stride * (choice - variable.choice)
        entry = annealer.entries[term]
        annealer.entries[term] = entry + shift
        for end in ends_of(move, term):
            if end.variable != index:
                other = move.variables[end.variable]
                at = entry - end.stride * other.choice
                for field in range(other.at, other.at + other.count):
                    fields[field] += tables[at + shift] - tables[at]
                    at += end.stride
                annealer.work += 5 + other.count
    variable.choice = choice


@kernel
def anneal(annealer: Annealer, move: Subproblem, rng: Rng, work: int, heated: bool) -> None:
    """Cool from a random temperature, or else only descend. The temperature follows the work done."""
    (small_step, large_step), fields = _prepare(annealer, move), annealer.fields
    coolest = tuning.COOLEST_START * small_step
    hottest = coolest * (large_step / coolest) ** uniform(rng)
    annealer.work = 0
    while annealer.work < work:
        left = 1 - annealer.work / work
        temperature = hottest * (left + tuning.FINAL_TEMPERATURE) if heated and left > tuning.DESCENT_SHARE else 0.0
        hopeless = tuning.HOPELESS_STEP * temperature
        for index in range(move.size):
            variable = move.variables[index]
            first = variable.choice
            for choice in range(variable.count):
                step = fields[variable.at + choice] - fields[variable.at + variable.choice]
                if choice == first or step >= hopeless:
                    continue
                annealer.work += 12
                if step < -hopeless or uniform(rng) * (1 + math.exp(step / temperature)) < 1:
                    _change(annealer, move, index, choice)
        annealer.work += 3 * move.label_count + 20
