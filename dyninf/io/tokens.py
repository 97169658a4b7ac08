"""Kernels that cut text into tokens and read them as numbers.

A reader that fails leaves `Cursor.token` on the token at fault, for the error message.
"""

from dyninf._jit import Bytes, Ints, Struct, entry, inline
from dyninf.io.decimals import MANTISSA_DIGITS

NOT_AN_INTEGER = -1

_SPACE, _TAB, _LINE_FEED, _RETURN = b" \t\n\r"
_HASH, _PLUS, _MINUS, _POINT, _ZERO, _NINE = b"#+-.09"
_LETTER_A, _LETTER_C, _LETTER_E, _LETTER_Z = b"acez"
_LOWER_CASE = 0x20  # the bit in which ASCII cases differ
_INF, _INFINITY = int.from_bytes(b"inf"), int.from_bytes(b"infinity")
_FULL = 10 ** (MANTISSA_DIGITS - 1)  # a number this large has no room for another digit

# What `read_decimal` found.
FINITE, INFINITE, NOT_A_NUMBER = range(3)


class Cursor(Struct):
    text: Bytes
    position: int  # the first byte not yet read
    token: int  # where the latest token starts; the length of the text if there was none left


@inline
def _byte(text: Bytes, position: int) -> int:
    return int(text[position]) if position < len(text) else _LINE_FEED


@inline
def _is_blank(byte: int) -> bool:
    return byte == _SPACE or _TAB <= byte <= _RETURN


@inline
def _ends_token(byte: int) -> bool:
    return _is_blank(byte) or byte == _HASH


@inline
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@inline
def _find_token(cursor: Cursor) -> int:
    """Pass blanks and comments, which run from a ``#`` or a lone ``c`` to the end of the line."""
    text, position = cursor.text, cursor.position
    while position < len(text):
        byte = _byte(text, position)
        if _is_blank(byte):
            position += 1
        elif byte == _HASH or (byte == _LETTER_C and _is_blank(_byte(text, position + 1))):
            while _byte(text, position) != _LINE_FEED and _byte(text, position) != _RETURN:
                position += 1
        else:
            break
    cursor.token = position
    return position


@inline
def _digits(text: Bytes, position: int, value: int) -> tuple[int, int, int]:
    """Append a run of digits in `text` (bytes,) to `value`. Return its end, the value, and how many did not fit."""
    dropped = 0
    while _is_digit(_byte(text, position)):
        if value < _FULL:
            value = 10 * value + _byte(text, position) - _ZERO
        else:
            dropped += 1
        position += 1
    return position, value, dropped


@inline
def _sign(text: Bytes, position: int) -> tuple[int, int]:
    """Pass an optional sign in `text` (bytes,). Return where it ends, and 1 or -1."""
    byte = _byte(text, position)
    if byte == _MINUS:
        return position + 1, -1
    return position + int(byte == _PLUS), 1


@inline
def _infinity_end(text: Bytes, start: int) -> int:
    """Return where ``inf`` or ``infinity``, in any case, ends in `text` (bytes,), or `start` if neither is there."""
    position, word = start, 0
    while position < start + 8 and _LETTER_A <= _byte(text, position) | _LOWER_CASE <= _LETTER_Z:
        word = word << 8 | _byte(text, position) | _LOWER_CASE
        position += 1
    return position if word == _INF or word == _INFINITY else start


@inline
def read_integer(cursor: Cursor) -> int:
    """Read the next token, and return it if it is nothing but digits and fits, or else `NOT_AN_INTEGER`."""
    start = _find_token(cursor)
    end, value, dropped = _digits(cursor.text, start, 0)
    cursor.position = end
    return value if end > start and dropped == 0 and _ends_token(_byte(cursor.text, end)) else NOT_AN_INTEGER


@inline
def read_decimal(cursor: Cursor) -> tuple[int, int, int, int]:
    """Read the next token, and return its kind, sign, mantissa and exponent of ten."""
    text = cursor.text
    start, sign = _sign(text, _find_token(cursor))
    end, mantissa, exponent = _digits(text, start, 0)
    digit_count = end - start
    if _byte(text, end) == _POINT:
        fraction = end + 1
        end, mantissa, dropped = _digits(text, fraction, mantissa)
        digit_count += end - fraction
        exponent -= end - fraction - dropped
    kind = FINITE
    if digit_count == 0:
        end = _infinity_end(text, start)
        kind = INFINITE if end > start else NOT_A_NUMBER
    elif _byte(text, end) | _LOWER_CASE == _LETTER_E:
        power_start, power_sign = _sign(text, end + 1)
        end, power, dropped = _digits(text, power_start, 0)
        exponent += power_sign * power
        if end == power_start or dropped > 0:
            kind = NOT_A_NUMBER
    cursor.position = end
    return kind if _ends_token(_byte(text, end)) else NOT_A_NUMBER, sign, mantissa, exponent


@entry
def skip_token(cursor: Cursor) -> None:
    position = _find_token(cursor)
    while not _ends_token(_byte(cursor.text, position)):
        position += 1
    cursor.position = position


@entry
def read_integers(cursor: Cursor, values: Ints, least: int, most: int) -> int:
    """Write into `values` (N,) the tokens up to the first that is no integer in range, and return how many."""
    for count in range(len(values)):
        value = read_integer(cursor)
        if not least <= value <= most:
            return count
        values[count] = value
    return len(values)
