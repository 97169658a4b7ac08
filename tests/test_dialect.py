"""Valid Python either means the same in a kernel or is refused. The oracle is the function itself, uncompiled."""

import copy

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from dyninf import _jit
from dyninf._jit import Floats, Struct, entry, inline, kernel

pytestmark = pytest.mark.boundscheck


class Holder(Struct):
    values: Floats


class Other(Struct):
    values: Floats


@kernel
def clear(row):
    row[0] = 0.0


@entry
def clear_through_a_callee(holder):
    clear(holder.values)


@inline
def doubled(row):
    return row * 2.0


@kernel
def clear_then_read(row, formula):
    row[:] = 0.0
    return _jit.lowest(formula)


@kernel
def first_of(row):
    return row[0]


LAST, MIDDLE = -1, slice(1, 3)


def function_of(body):
    """Return a function with this body, in which a semicolon starts a new line."""
    names = vars(_jit) | globals()
    exec("def function(a, b, narrow, ints, holder, n):\n " + body.replace("; ", "\n "), names)
    return names["function"]


def outcome(function):
    """Return the result and the final contents of the arrays. `holder.values` is `a`."""
    rng = np.random.default_rng(0)
    a, b, narrow = rng.random(21) + 1, rng.random(21) + 1, (rng.integers(1, 9, 21) / 4).astype(np.float32)
    ints = np.arange(21, dtype=np.int32)
    return function(a, b, narrow, ints, Holder(values=a), 3), a, b, narrow, ints


@pytest.mark.parametrize(
    "body",
    [
        "a[:] = 7; b[::] = a + b",
        "old = a + 1.0; b[:] = old * old",
        "old = a + 1.0; ints[0] = 5; b[:] = old + first_of(a)",
        "for i in range(n):;  old = doubled(a);  a[:] = old + b",
        "old = a + 1.0; if n > 5:;  a[0] = 0.0;  return 0.0; return lowest(old)",
        "steps = ramp(len(a)) * 0.1; a[0] = 0.0; b[:] = steps",
        "view = span(a, 0, n); a[0] = 0.0; return lowest(view)",
        "span(a, 0, 20)[:] = span(a, 1, 20) + 1.0",
        "return lowest(abs(ramp(n) - 0.1)), highest(ramp(n) * 1e100), argmin(abs(ramp(n) - 0.5 - 1e-10))",
        "narrow[:] = a * b + narrow",
        "a[0] += 1; ints[1] += 2; ints[2] = 7.75; ints[3] = -7.75",
        "return -7 // n, -7 % n, 7 % -n, -7.5 // n, -7.5 % n, n / 2, n**2, 2.0**-n, -n >> 1, (n > 0) + (n > 1)",
        "return min(a), max(ints), (1, 2)[-1]",
    ],
)
def test_a_kernel_agrees_with_python(body):
    function = function_of(body)
    np.testing.assert_equal(outcome(entry(function)), outcome(function))


STALE = "used after it"
REFUSALS = {
    "a[1:3] = 7": "only slice",
    "a[n:] = 7": "only slice",
    "a[:n] = 7": "only slice",
    "a[::2] = 7": "only slice",
    "a[::-1] = b": "only slice",
    "a[MIDDLE] = 7": "slice",
    "return lowest(a[1:3])": "getitem",
    "old = a + 0.0; a[0] = 0.0; return lowest(old)": STALE,
    "old = a + 0.0; a[:] = 0.0; b[:] = old": STALE,
    "old = a + 0.0; a[0] -= 1.0; return lowest(old)": STALE,
    "old = a + 0.0; holder.values[0] = 0.0; return lowest(old)": STALE,
    "old = a + 0.0; clear_through_a_callee(holder); return lowest(old)": STALE,
    "old = doubled(a); clear(a); return lowest(old)": STALE,
    "return clear_then_read(a, a + 0.0)": STALE,
    "b[:] = a * 2.0 + clear_then_read(a, b)": STALE,
    "old = a + 1.0; for i in range(n):;  a[:] = old": STALE,
    "old = a + 1.0; for i in range(n):;  b[:] = old;  old = a + 1.0;  a[0] = i": STALE,
    "old = a + 0.0; if n:;  a[0] = 0.0; return lowest(old)": STALE,
    "a[:], b[:] = b + 0.0, a + 0.0": STALE,
    "for old in (a + 1.0, a + 2.0):;  a[:] = old": STALE,
    "old = a + 0.0; copy_bytes(as_bytes(a), as_bytes(b)); return lowest(old)": STALE,
    "old = a + 0.0; as_bytes(a)[7] = 0; return lowest(old)": STALE,
    "return a[-1]": "negative",
    "a[LAST] = 0.0": "negative",
    "return n**-1": "exponent",
    "return 2 ** (1 - n)": "exponent",
    "return holder is holder": "None",
    "return a is not a": "None",
    "return holder == holder": "eq",
    "a[:] = ints": "floats",
    "narrow[:] = narrow + ints": "floats",
    "return argmin(ints)": "floats",
    "ints[:] = 0": "setitem",
    "copy_bytes(a, b)": "uint8",
    "a += 1": "iadd",
    "a[:] += 1": "getitem",
    "a[:] = where(a != b, a, 0.0)": "ne",
    "a[:] = a < b": "comparison",
    "a[:] = (a < b) * b": "comparison",
    "return highest(a < b)": "comparison",
    "a[:] = where(a, b, 0.0)": "comparison",
    "return 1 if span(a, 0, 1) < 0.0 else 0": "bool",
    "return 1 if span(a, 0, 1) else 0": "bool",
}


@pytest.mark.parametrize("body", REFUSALS)
def test_a_kernel_that_would_differ_from_python_does_not_compile(body):
    function = function_of(body)
    outcome(function)
    with pytest.raises(TypingError, match=REFUSALS[body]):
        outcome(entry(function))


if numba.config.BOUNDSCHECK:

    @pytest.mark.parametrize(
        "body",
        [
            "span(a, 1, 20)[:] = span(a, 0, 20)",
            "span(a, 19, 2)[:] = span(b, 0, 2) + span(holder.values, 18, 2)",
            "return a[1 - n]",
            "a[:] = span(b, 0, 1)",
            "return lowest(span(a, 0, 1) + b)",
            "return lowest(span(a, 0, 1) - ramp(n))",
        ],
    )
    def test_bounds_checks_catch_what_only_the_values_show(body):
        function = function_of(body)
        outcome(function)
        with pytest.raises(IndexError):
            outcome(entry(function))


PAIR = np.dtype([("x", np.int32), ("y", np.int32)])


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (np.zeros(8), np.zeros(8, np.int64)),
        (np.zeros(8), np.zeros(8, np.dtype(float).newbyteorder())),
        (np.zeros(8), np.zeros((3, 8))),
        (np.zeros(8), np.zeros(())),
        (np.zeros(8), [0.0]),
        (np.zeros(8, np.uint8), np.zeros(8, np.int8)),
        (np.zeros(8, PAIR), np.zeros(8, [("y", np.int32), ("x", np.int32)])),
        (Holder(), Other()),
        (Holder(), None),
        (1, 0.75),
        (1, np.float32(0.75)),
        (True, 2),
    ],
)
def test_an_entry_refuses_an_argument_unlike_its_first(first, later):
    function = entry(lambda argument: 1)
    assert function(first) == 1
    with pytest.raises(TypeError, match="kernel expects"):
        function(later)
    assert function(copy.deepcopy(first)) == 1


@pytest.mark.parametrize("first", [np.zeros((3, 8)), (1, 2)])
def test_an_entry_refuses_a_first_argument_outside_the_dialect(first):
    with pytest.raises(TypeError, match="kernel expects"):
        entry(lambda argument: 1)(first)


@pytest.mark.parametrize("first", [1, True, np.float32(1)])
def test_a_number_takes_the_type_of_its_annotation(first):
    @entry
    def scaled(number: float, count: int) -> float:
        return number * count

    assert [scaled(first, True), scaled(0.1, 2), scaled(0.75, np.int32(2))] == [1, 0.2, 1.5]
    with pytest.raises(TypeError, match="expects int"):
        scaled(1.0, 0.75)
