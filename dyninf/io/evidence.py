"""UAI evidence files: ``n v1 x1 .. vn xn``, with or without a sample count of 1 in front."""

import numpy as np

from dyninf._jit import Ints
from dyninf.io.source import ANY_INTEGER, Source
from dyninf.io.streams import FormatError


def _error_at(source: Source, index: int, cause: str) -> FormatError:
    """Return an error that points at the line of the file's integer number `index`."""
    source.cursor.position = 0
    source.integers(index + 1)
    return source.error(cause)


def _has_several_samples(source: Source, numbers: Ints) -> bool:
    """Return whether the first number counts samples that each start a line. Such a file can pass for one sample."""
    source.cursor.position = 0
    source.integers(1)
    at = 1
    for _ in range(numbers[0]):
        end = source.cursor.position
        if not source.word() or not {*b"\r\n"} & {*source.text[end : source.cursor.token]}:
            return False
        length = 2 * int(numbers[at])
        if len(source.integers(length)) < length:
            return False
        at += 1 + length
    return bool(numbers[0] > 1 and at == len(numbers))


def _header_length(source: Source, numbers: Ints) -> int:
    """Return how many numbers stand before the pairs. Only the parity of the total tells the two forms apart."""
    if _has_several_samples(source, numbers):
        raise _error_at(source, 0, f"its lines hold {numbers[0]} samples of evidence: split it, one sample a file")
    length = 1 if len(numbers) % 2 else 2
    if length == 2 and numbers[0] != 1:
        raise _error_at(
            source,
            0,
            f"{len(numbers) - 1} numbers follow the count {numbers[0]}: expected a variable and a label "
            "for each observation; evidence with several samples must be split, one sample a file",
        )
    declared, found = numbers[length - 1], (len(numbers) - length) // 2
    if declared != found:
        raise _error_at(source, length - 1, f"the count of observations is {declared}, but the file has {found}")
    return length


def read_evidence(source: Source, label_counts: Ints) -> tuple[Ints, Ints]:
    """Return the observed variables and their labels."""
    numbers = source.integers(ANY_INTEGER)
    if source.token:
        raise source.expected("a count, a variable or a label (a whole number)")
    header = _header_length(source, numbers) if len(numbers) else 0
    nodes, labels = numbers[header::2], numbers[header + 1 :: 2]

    def error(pair: int, cause: str) -> FormatError:
        return _error_at(source, header + 2 * pair, f"variable {nodes[pair]} {cause}")

    if (unknown := nodes >= len(label_counts)).any():
        raise error(int(unknown.argmax()), f"is not in the model, which has {len(label_counts)} variables")
    if (outside := labels >= label_counts[nodes]).any():
        pair = int(outside.argmax())
        raise error(pair, f"is observed as {labels[pair]}, but its labels are 0 to {label_counts[nodes[pair]] - 1}")
    _, first, occurrence = np.unique(nodes, return_index=True, return_inverse=True)
    earlier = labels[first][occurrence]
    if (contradicting := labels != earlier).any():
        pair = int(contradicting.argmax())
        raise error(pair, f"is observed as both {earlier[pair]} and {labels[pair]}")
    return nodes, labels
