"""Running sums against exact rational arithmetic."""

import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dyninf._jit import entry
from dyninf.model import sums

pytestmark = [pytest.mark.boundscheck, pytest.mark.interpreted]
terms = st.floats(-1e250, 1e250)


@entry
def add(total, term, sign):
    sums.add_term(total, term, sign)


@given(st.lists(terms), st.lists(terms | st.just(math.inf)))
def test_terms_that_were_taken_out_leave_no_trace(kept, passing):
    total = sums.new_sum()
    for term in passing + kept:
        add(total, term, 1)
    assert (sums.value_of(total) == math.inf) == (math.inf in passing)
    for term in passing:
        add(total, term, -1)
    assert sums.value_of(total) == pytest.approx(float(sum(map(Fraction, kept))), rel=1e-15, abs=0)
