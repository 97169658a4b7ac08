"""A problem with two candidates a variable, as a quadratic polynomial with the same minima.

Terms of higher order become products of variables, merged across the whole problem. Then, variable by
variable, the positive products that start with it share one helper (Fix, Gruber, Boros and Zabih),
and each negative product gets its own (Freedman and Drineas). Helpers come after the problem's variables.
"""

from typing import Annotated

import numpy as np

from dyninf._jit import Floats, Ints32, Records, Struct, chain, entry, highest, inline, kernel, span
from dyninf.model.graph import NONE
from dyninf.subproblem.problem import Subproblem, ends_of, table_of

_ROUNDING = 2.0**-50  # A coefficient below this share of a table's costs is taken for rounding.

_UNKNOWN = np.dtype([("slope", np.float64), ("first_product", np.int64)])
PAIR = np.dtype([("weight", np.float64), ("first", np.int32), ("second", np.int32)])
# A product is its lowest variable times the `rest`: another product, or -1 - v for the lone variable v.
_PRODUCT = np.dtype(
    [("weight", np.float64), ("variable", np.int32), ("rest", np.int32), ("next", np.int32), ("same_hash", np.int32)]
)


class Quadratic(Struct):
    """The sum of slope * x over the unknowns, and of weight * x * y over the pairs. A pair may occur twice."""

    unknowns: Annotated[Records, _UNKNOWN]
    size: int
    pairs: Annotated[Records, PAIR]
    pair_count: int

    products: Annotated[Records, _PRODUCT]
    product_count: int
    buckets: Ints32
    coefficients: Floats  # One term's coefficient for each subset of its variables.
    subsets: Ints32  # Each subset's place in the table, and later its product.


@entry
def measure_reduction(problem: Subproblem) -> tuple[int, int, int, int]:
    """Return upper bounds on the unknowns, pairs and products that `reduce_problem` makes, and on a table's size."""
    unknowns, pairs, products, largest = problem.size, problem.term_count, 0, 0
    if problem.end_count > 2 * problem.term_count:
        for term in span(problem.terms, 0, problem.term_count):
            if term.order > 2:
                long_products = term.entries - 1 - term.order * (term.order + 1) // 2
                unknowns += long_products + term.order - 2
                pairs += term.order * term.entries // 2
                products, largest = products + term.entries, max(largest, term.entries)
    return unknowns, pairs, products, largest


@inline
def _add_unknown(quadratic: Quadratic, slope: float) -> int:
    unknown = quadratic.unknowns[quadratic.size]
    unknown.slope, unknown.first_product = slope, NONE
    quadratic.size += 1
    return quadratic.size - 1


@inline
def _add_pair(quadratic: Quadratic, one: int, other: int, weight: float) -> None:
    pair = quadratic.pairs[quadratic.pair_count]
    pair.weight, pair.first, pair.second = weight, one, other
    quadratic.pair_count += 1


@inline
def expand_pair(neither: float, second: float, first: float, both: float) -> tuple[float, float, float]:
    """Return the slopes of two unknowns and the weight of their pair, from the costs at 00, 01, 10 and 11."""
    weight = (neither + both) - (first + second)
    return first - neither, second - neither, 0.0 if abs(weight) <= _ROUNDING * abs(first + second) else weight


@inline
def reduce_problem(quadratic: Quadratic, problem: Subproblem, products: int) -> None:
    """Write the problem's polynomial into `quadratic`. `products` is the bound from `measure_reduction`."""
    quadratic.size = quadratic.pair_count = quadratic.product_count = 0
    for variable in span(problem.variables, 0, problem.size):
        _add_unknown(quadratic, problem.costs[variable.at + variable.count - 1] - problem.costs[variable.at])
    for bucket in range(products):
        quadratic.buckets[bucket] = NONE
    for term in range(problem.term_count):
        ends, table = ends_of(problem, term), table_of(problem, term)
        if len(ends) > 2:
            _expand(quadratic, ends, table, span(quadratic.buckets, 0, products))
        else:
            first_slope, second_slope, weight = expand_pair(table[0], table[1], table[2], table[3])
            quadratic.unknowns[ends[0].variable].slope += first_slope
            quadratic.unknowns[ends[1].variable].slope += second_slope
            if weight:
                _add_pair(quadratic, ends[0].variable, ends[1].variable, weight)
    for index in range(problem.size if products else 0):
        _reduce_products(quadratic, index)


@inline
def _product(quadratic: Quadratic, variable: int, rest: int, buckets: Ints32) -> int:
    """Return the product of `variable` and `rest` from the hash table `buckets`, making it with weight 0 if new."""
    bucket = (int(variable) * 0x3779B1 + (int(rest) & 0x7FFFFFFF) * 0x2C1B3C6D) % len(buckets)
    index = buckets[bucket]
    while index != NONE:
        if quadratic.products[index].variable == variable and quadratic.products[index].rest == rest:
            return int(index)
        index = quadratic.products[index].same_hash
    index = quadratic.product_count
    product, unknown = quadratic.products[index], quadratic.unknowns[variable]
    product.weight, product.variable, product.rest = 0.0, variable, rest
    product.next, product.same_hash = unknown.first_product, buckets[bucket]
    unknown.first_product = buckets[bucket] = index
    quadratic.product_count += 1
    return int(index)


@kernel
def _expand(quadratic: Quadratic, ends: Records, table: Floats, buckets: Ints32) -> None:
    """Add the polynomial of `table` (2**order,) on `ends` (order,). A subset's lowest bit is its highest variable."""
    coefficients, subsets = quadratic.coefficients, quadratic.subsets
    subsets[0], coefficients[0], noise = 0, table[0], _ROUNDING * highest(table)
    for rank in range(len(ends)):
        bit, stride = 1 << rank, ends[_ranked(ends, rank)].stride
        for subset in range(bit):
            subsets[bit + subset] = subsets[subset] + stride
            coefficients[bit + subset] = table[subsets[bit + subset]]
    for rank in range(len(ends)):
        for subset in range(len(table)):
            if subset >> rank & 1:
                coefficients[subset] -= coefficients[subset - (1 << rank)]
    for rank in range(len(ends)):
        bit, variable = 1 << rank, ends[_ranked(ends, rank)].variable
        subsets[bit] = -1 - variable
        quadratic.unknowns[variable].slope += coefficients[bit]
        for subset in range(1, bit):
            product = subsets[bit + subset] = _product(quadratic, variable, subsets[subset], buckets)
            if abs(coefficients[bit + subset]) > noise:
                quadratic.products[product].weight += coefficients[bit + subset]


@kernel
def _ranked(ends: Records, rank: int) -> int:
    """Return the position in `ends` (order,) of the variable that has `rank` higher ones beside it."""
    for position in range(len(ends)):
        higher = 0
        for end in ends:
            higher += int(end.variable > ends[position].variable)
        if higher == rank:
            return position
    return NONE


@kernel
def _reduce_products(quadratic: Quadratic, variable: int) -> None:
    products, shared, total = quadratic.products, NONE, 0.0
    for index in chain(products, quadratic.unknowns[variable].first_product):
        weight, rest, first = products[index].weight, products[index].rest, variable
        if weight == 0:
            continue
        if rest < 0:
            _add_pair(quadratic, variable, -1 - rest, weight)
            continue
        if weight > 0:  # w x R = min over y of w x y + w R - w y R
            if shared == NONE:
                shared = _add_unknown(quadratic, 0.0)
            products[rest].weight += weight
            total, weight, first = total + weight, -weight, shared
        # For w < 0, w x1 ... xd = min over z of w z (x1 + ... + xd - d + 1).
        helper = _add_unknown(quadratic, -weight)
        _add_pair(quadratic, first, helper, weight)
        while rest >= 0:
            _add_pair(quadratic, products[rest].variable, helper, weight)
            quadratic.unknowns[helper].slope -= weight
            rest = products[rest].rest
        _add_pair(quadratic, -1 - rest, helper, weight)
    if shared != NONE:
        _add_pair(quadratic, variable, shared, total)
