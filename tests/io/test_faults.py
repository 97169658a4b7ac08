"""Files that are wrong: each error gives the file, the line and the cause."""

import bz2
import gzip
import lzma
import pickle
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from tests.io.samples import CLEAN, naive_tables, saved

pytestmark = [pytest.mark.boundscheck, pytest.mark.interpreted]


def refusal(path, **options):
    with pytest.raises(dyninf.FormatError) as caught:
        dyninf.read(path, **options)
    return caught.value


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("MARKOV", "MRF", 1, "MARKOV or BAYES, found 'MRF'"),
        ("MARKOV\n4", "MARKOV\n-4", 2, "number of variables"),
        ("2 3 1 2", "2 0 1 2", 3, "of variable 1 of 4, found '0'"),
        ("2 3 1 2", "2 3 1.5 2", 3, "of variable 2 of 4, found '1.5'"),
        ("\n5\n", "\n" + "9" * 30 + "\n", 4, "number of factors"),
        ("\n5\n", "\n6\n", 11, "scope of factor 5 of 6, found '0.5'"),
        ("\n5\n", "\n4\n", 10, "6 as the length of the table of factor 1"),
        ("2 1 0\n", "2 1 4\n", 6, "a variable (0 to 3) in the scope of factor 1 of 5, found '4'"),
        ("2 1 0\n", "2 1 -1\n", 6, "found '-1'"),
        ("2 1 0\n", "2 1 1\n", 6, "variable 1 is twice in the scope of factor 1"),
        ("2 1 0\n", "x 1 0\n", 6, "the size"),
        ("6\n1 2 3", "5\n1 2 3", 12, "6 as the length of the table of factor 1"),
        ("2 0.125", "2", 13, "6 as the length of the table of factor 1"),
        ("2 0.125", "2 0.125 0.25", 11, "found '0.25'"),
        ("2 0.125", "-2 0.125", 11, "negative probability -2 as entry 2 of 3 in the table of factor 0"),
        ("0.125", "-1e-400", 11, "negative probability"),
        ("0.125", "0,125", 11, "found '0,125'; use a decimal point"),
        (" 40\n", "\n\n\n", 19, "ends early: expected a finite number as entry 4 of 4 in the table of factor 4"),
        (" 40\n", " 40\n\n50", 21, "the end of the file after its 5 tables, found '50'"),
        *[
            ("0.125", token, 11, f"found {token!r}")
            for token in ("nan", "inf", "-inf", ".", "-", "e5", "1e", "1e+", "1.2.3", "0x10", "1_0", "1e" + "9" * 20)
        ],
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
def test_a_fault_is_located_and_named(tmp_path, old, new, line, cause, ending):
    path = saved(tmp_path, "bad.uai", CLEAN.replace(old, new).replace("\n", ending))
    message = str(refusal(path))
    assert message.startswith(f"{path}, line {line}: ")
    assert cause in message


@pytest.mark.parametrize("token", ["inf", "+inf", "nan", "-infinit", "-infinityy", "1e400", "-1e101"])
def test_logarithms_that_are_no_cost(tmp_path, token):
    error = refusal(saved(tmp_path, "bad.LG", CLEAN.replace("0.125", token)))
    assert error.line == 11
    assert token in error.cause


def test_a_file_cut_after_any_token(tmp_path):
    tokens = CLEAN.split()
    for kept in range(len(tokens)):
        error = refusal(saved(tmp_path, "cut.uai", "\n".join(tokens[:kept])))
        assert error.line == max(kept, 1)
        assert "ends early" in error.cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("MARKOV 200000000 2 2", "ends early"),
        ("MARKOV 1 2 200000000 0 0 0 0 0 0", "ends early"),
        ("MARKOV 1 99999999999 0", "label count"),
        ("MARKOV 1 2 1 2000000000 0", "the size"),
        ("MARKOV 2 10000 10000 1 2 0 1 100000000 1 1 1 1 1", "ends early"),
        ("MARKOV 5 " + "30000 " * 5 + "1 5 0 1 2 3 4 0", "a table of more than"),
        ("MARKOV 2000 " + "30000 " * 2000 + "0", "60000000 labels"),
    ],
    ids=lambda text: text[:30],
)
def test_huge_sizes_in_a_small_file_allocate_nothing(tmp_path, text, cause):
    dyninf.read(saved(tmp_path, "compiles.uai", CLEAN))
    tracemalloc.start()
    try:
        error = refusal(saved(tmp_path, "huge.uai", text))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert cause in error.cause
    assert peak < 1e6


@pytest.mark.parametrize(("suffix", "pack"), [(".gz", gzip.compress), (".xz", lzma.compress), (".bz2", bz2.compress)])
def test_faults_of_compression(tmp_path, suffix, pack):
    packed = pack(CLEAN.encode())
    for contents in (packed[:-20], packed[:30] + bytes(10) + packed[40:], CLEAN):
        assert f"cannot unpack it as a {suffix} file" in str(refusal(saved(tmp_path, "m.uai" + suffix, contents)))
    assert "needs its suffix" in refusal(saved(tmp_path, "m.uai", packed)).cause


def test_utf16_is_named_as_the_cause(tmp_path):
    assert "not ASCII or UTF-8" in refusal(saved(tmp_path, "m.uai", CLEAN.encode("utf-16"))).cause


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("2\n0 1\n4 0", 3, "variable 4 is not in the model"),
        ("1\n2\n1 3\n0 0", 3, "variable 1 is observed as 3, but its labels are 0 to 2"),
        ("3\n1 0\n0 0\n1 2", 4, "variable 1 is observed as both 0 and 2"),
        ("3\n0 1\n1 1", 1, "count of observations is 3, but the file has 2"),
        ("1\n1\n0 1\n1 1", 2, "count of observations is 1, but the file has 2"),
        ("2\n0 1\n1", 1, "3 numbers follow the count 2"),
        ("2\n1 0 1\n2 0 0 1 1\n", 1, "2 samples"),
        ("2\n0\n1 3 0\n", 1, "2 samples"),
        ("2\r1 3 0 # first\r\r0", 1, "2 samples"),
        ("2\n0\n1\n3 0\n", 1, "2 samples"),
        ("4\n0\n0\n1 1 0\n1 3 0\n", 1, "4 samples"),
        ("2\n999999999999999999\n0", 1, "count of observations is 2"),
        ("1\n0 -1", 2, "found '-1'"),
    ],
)
def test_faults_of_evidence(tmp_path, text, line, cause):
    evidence = saved(tmp_path, "m.uai.evid", text)
    error = refusal(saved(tmp_path, "m.uai", CLEAN), evidence=evidence)
    assert (error.path, error.line) == (str(evidence), line)
    assert cause in error.cause


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        dyninf.read(tmp_path / "absent.uai.gz")


def test_the_error_crosses_processes(tmp_path):
    error = refusal(saved(tmp_path, "m.uai", "MARKOV\nx"))
    assert isinstance(error, ValueError)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@given(st.integers(0, len(CLEAN)), st.integers(0, 3), st.text("0123456789 \n.-+e,\0é", max_size=3))
def test_a_damaged_file_is_refused_or_is_truly_a_model(tmp_path_factory, start, removed, inserted):
    text = CLEAN[:start] + inserted + CLEAN[start + removed :]
    try:
        model = dyninf.read(saved(tmp_path_factory.getbasetemp(), "damaged.uai", text))
    except dyninf.FormatError:
        return
    counts, factors = naive_tables(text)
    assert list(model.label_counts) == counts
    assert model.n_factors == sum(len(scope) != 1 for scope, _ in factors)
