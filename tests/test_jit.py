"""The compiler layer against NumPy. Lengths 0 to 40 reach every mix of whole, half and single steps."""

import copy
import pickle
import signal
from typing import Annotated

import numba
import numpy as np
import pytest

from dyninf._jit import Floats, Ints32, Records, Struct, chain, compiler, entry, inline, kernel, span
from dyninf._jit.formulas import argmin, highest, lowest, maximum, minimum, ramp, where

pytestmark = [pytest.mark.boundscheck, pytest.mark.interpreted]

LENGTHS = range(41)
GUARD = 77.0


def write_formulas(out, a, b, number):
    """Each formula goes to its own part of `out`, with one entry between them left alone."""
    count, step = len(a), len(a) + 1
    span(out, 0, count)[:] = a + b
    span(out, step, count)[:] = number - a * b
    span(out, 2 * step, count)[:] = minimum(a - number, b)
    span(out, 3 * step, count)[:] = maximum(-a, number)
    span(out, 4 * step, count)[:] = abs(ramp(count) - a)
    span(out, 5 * step, count)[:] = where(a < b, a, number)
    span(out, 6 * step, count)[:] = where(a <= b, number, b)
    span(out, 7 * step, count)[:] = where(a > number, b, np.inf)
    span(out, 8 * step, count)[:] = where(a == b, 0.0, b)
    span(out, 9 * step, count)[:] = number
    span(out, 10 * step, count)[:] = a


def expected_formulas(a, b, number):
    return [
        a + b,
        number - a * b,
        np.minimum(a - number, b),
        np.maximum(-a, number),
        abs(np.arange(len(a)) - a),
        np.where(a < b, a, number),
        np.where(a <= b, number, b),
        np.where(a > number, b, np.inf),
        np.where(a == b, 0.0, b),
        np.full(len(a), number),
        a,
    ]


@pytest.mark.parametrize("types", ["ddd", "fff", "fdf", "dff"])
def test_formulas_match_numpy_and_write_only_their_row(types):
    write, rng = entry(write_formulas), np.random.default_rng(0)
    for length in LENGTHS:
        # Quarters tie often and are exact in float32. Dropping one entry misaligns the row.
        a, b = ((rng.integers(-8, 8, length + 1) / 4).astype(dtype)[1:] for dtype in types[1:])
        expected = np.c_[expected_formulas(a, b, 0.75), np.full(11, GUARD)].ravel()
        out = np.full(len(expected), GUARD, types[0])
        write(out, a, b, 0.75)
        np.testing.assert_array_equal(out, expected)


def reduce_row(a, b):
    return lowest(a + b), highest(b - a), argmin(a + b) if len(a) else 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_reductions_match_numpy_wherever_the_extreme_lies(dtype):
    reduce, rng = entry(reduce_row), np.random.default_rng(0)
    assert reduce(np.empty(0, dtype), np.empty(0, dtype)) == (np.inf, -np.inf, 0)
    for length in LENGTHS[1:]:
        b = rng.integers(2, size=length).astype(dtype)
        rows = [np.full(length, np.inf), np.zeros(length), *rng.choice([0, 1, np.inf], (5, length))]
        for a in np.r_[rows, rng.random((length, length)) - 5 * np.eye(length)].astype(dtype):
            assert reduce(a, b) == ((a + b).min(), (b - a).max(), (a + b).argmin())


@entry
def add_in_place(narrow, wide):
    wide[:] = wide + narrow


def test_a_formula_takes_the_widest_precision_of_its_rows():
    for length in LENGTHS:
        wide = np.full(length, 1e-12)
        add_in_place(np.ones(length, np.float32), wide)
        np.testing.assert_array_equal(wide, np.full(length, 1 + 1e-12))


LINK = np.dtype([("next", np.int32), ("value", np.float64)], align=True)


class Tally(Struct):
    calls: int
    total: float


class Ledger(Struct):
    tally: Tally
    values: Floats
    picks: Ints32
    links: Annotated[Records, LINK]


@inline
def note(tally, value):
    tally.calls += 1
    tally.total += value


@kernel
def note_chain(ledger, first):
    for link in chain(ledger.links, first):
        note(ledger.tally, ledger.links[link].value)


@entry
def note_all(ledger, first):
    for pick in ledger.picks:
        note(ledger.tally, ledger.values[pick])
    note_chain(ledger, first)
    return ledger.tally.total


@pytest.fixture
def ledger():
    links = np.array([(-1, 100.0), (-1, 200.0), (0, 400.0)], LINK)
    return Ledger(tally=Tally(), values=np.array([1.0, 2.0, 4.0]), picks=np.array([2, 0], np.int32), links=links)


def test_python_and_kernels_share_a_struct(ledger):
    assert note_all(ledger, 2) == 505
    assert (ledger.tally.calls, ledger.tally.total) == (4, 505)
    ledger.tally.total = 0.5
    ledger.values = np.array([10.0, 20.0, 40.0])
    assert note_all(ledger, -1) == 50.5


def test_reserve_keeps_the_contents_and_zeroes_the_rest(ledger):
    ledger.reserve("values", 50)
    ledger.values[49] = 8
    ledger.picks = np.array([1, 20, 49], np.int32)
    assert note_all(ledger, -1) == 10


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda struct: pickle.loads(pickle.dumps(struct))])
def test_a_copied_struct_shares_nothing(ledger, duplicate):
    other = duplicate(ledger)
    other.values[0] = 3
    assert (note_all(other, 1), note_all(ledger, 1)) == (207, 205)


@pytest.mark.parametrize("values", [np.zeros(4, np.float32), np.zeros((2, 2)), np.zeros(4)[::2]])
def test_a_struct_refuses_an_array_that_kernels_would_misread(ledger, values):
    with pytest.raises(TypeError, match="values"):
        ledger.values = values


if not numba.config.DISABLE_JIT:

    @pytest.mark.parametrize("wide", [np.zeros(4, np.float32), np.zeros(8)[::2]])
    def test_an_entry_refuses_an_array_that_it_would_misread(wide):
        add_in_place(np.zeros(4, np.float32), np.zeros(4))
        with pytest.raises(TypeError, match="contiguous"):
            add_in_place(np.zeros(4, np.float32), wide)


if numba.config.BOUNDSCHECK:

    def test_bounds_checks_catch_a_stray_index_and_a_short_row(ledger):
        ledger.picks[0] = 3
        with pytest.raises(IndexError):
            note_all(ledger, -1)
        with pytest.raises(IndexError):
            add_in_place(np.zeros(3, np.float32), np.zeros(4))


def test_ctrl_c_while_compiling_is_raised_afterwards():
    finished = []

    def compile_through_a_press():
        with compiler._while_compiling():
            signal.raise_signal(signal.SIGINT)
            finished.append(True)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            compile_through_a_press()
        assert finished
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
