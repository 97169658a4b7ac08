"""Numbers as text that reads back to the last bit."""

from typing import BinaryIO

import numpy as np

from dyninf._jit import Bytes, Floats, Row, entry, inline, kernel
from dyninf.io.decimals import PowersOfTen, decimal_of, powers_of_ten
from dyninf.model.arrays import starts_of

_SPACE, _LINE_FEED, _MINUS, _POINT, _ZERO, _LETTER_E = b" \n-.0e"
_LONGEST_NUMBER = 352  # bytes, without an exponent
_MOST_DECIMALS = 20  # with more, an exponent is shorter
_BATCH = 1 << 16  # numbers a kernel call


def print_rows(stream: BinaryIO, values: Row, counts: Row, separator: bytes = b" ", *, exponents: bool = True) -> None:
    """Write for each row its length, the separator, and its finite values on one line."""
    starts = starts_of(counts)
    numbers = np.insert(values.astype(np.float64, copy=False), starts[:-1], counts)
    starts += np.arange(len(starts))
    endings = np.full(len(numbers), _SPACE, np.uint8)
    endings[starts[:-1]] = ord(separator)
    endings[starts[1:] - 1] = _LINE_FEED
    text = np.empty(_LONGEST_NUMBER * min(len(numbers), _BATCH), np.uint8)
    for at in range(0, len(numbers), _BATCH):
        length = _print_numbers(numbers[at : at + _BATCH], endings[at : at + _BATCH], exponents, powers_of_ten(), text)
        stream.write(text[:length].tobytes())


@kernel
def _print_digits(text: Bytes, at: int, digits: int, decimals: int) -> int:
    """Write ``digits / 10**decimals`` into `text` (bytes,) from `at` on, and return where it ends."""
    count, rest = 1, digits // 10
    while rest:
        count += 1
        rest //= 10
    end = at + max(count, decimals + 1) + int(decimals > 0)
    for place in range(end - at):
        if place == decimals and decimals > 0:
            text[end - 1 - place] = _POINT
        else:
            text[end - 1 - place] = _ZERO + digits % 10
            digits //= 10
    return end


@inline
def _print_size(text: Bytes, at: int, size: float, exponents: bool, powers: PowersOfTen) -> int:
    """Write `size`, which is not negative, into `text` (bytes,) from `at` on, and return where it ends."""
    if size < 1e15 and size == int(size):
        return _print_digits(text, at, int(size), 0)
    mantissa, exponent = decimal_of(powers, size)
    if exponent <= 0 and (exponent >= -_MOST_DECIMALS or not exponents):
        return _print_digits(text, at, mantissa, -exponent)
    at = _print_digits(text, at, mantissa, 0)
    if not exponents:
        for place in range(exponent):
            text[at + place] = _ZERO
        return at + exponent
    text[at], text[at + 1] = _LETTER_E, _MINUS
    return _print_digits(text, at + 1 + int(exponent < 0), abs(exponent), 0)


@entry
def _print_numbers(numbers: Floats, endings: Bytes, exponents: bool, powers: PowersOfTen, text: Bytes) -> int:
    """Write into `text` (bytes,) each of `numbers` (N,) and its byte of `endings` (N,). Return the length."""
    at = 0
    for index in range(len(numbers)):
        text[at] = _MINUS
        at = _print_size(text, at + int(numbers[index] < 0), abs(numbers[index]), exponents, powers)
        text[at] = endings[index]
        at += 1
    return at
