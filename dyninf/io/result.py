"""The UAI result format: the task's name, then labellings with ``-BEGIN-`` between them."""

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Ints
from dyninf.io.existing import Holding, refuse_replacing
from dyninf.io.source import Source
from dyninf.io.streams import File, packing
from dyninf.model.checks import as_indices
from dyninf.model.limits import MAX_LABELS, MAX_NODES

_NEXT = "-BEGIN-"


def write_result(labels: ArrayLike | None, path: File, *, earlier: Iterable[ArrayLike] = ()) -> None:
    """Write ``MPE``, then the number of variables and their labels. None writes a file with no solution.

    The labellings in `earlier` go first. Other programs take the last one, which is `labels`, as the answer.

    Raises FileExistsError rather than replace a model, evidence or a snapshot, or a labelling with none.
    """
    labellings = [*earlier]
    if not all(map(np.ndim, labellings)):  # one labelling yields its labels, and a DataFrame its columns' names
        raise ValueError(f"earlier must be a list of labellings, or an array with one in each row, not {earlier!r:.60}")
    labellings += [] if labels is None else [labels]
    rows = [as_indices("labels", labelling, MAX_LABELS, "labels").ravel().tolist() for labelling in labellings]
    lines = [" ".join(map(str, [len(row), *row])) + "\n" for row in rows]
    if isinstance(path, str | os.PathLike):
        refuse_replacing(path, unless=Holding.LABELLING if rows else None)
    with packing(path) as stream:
        stream.write(("MPE\n" + f"{_NEXT}\n".join(lines)).encode())


def read_result(path: File) -> list[Ints]:
    """All labellings of a result file, in its order. The last is the answer; there is none if the solver found none.

    A sample count of 1 may stand before each, as in the files of 2010 and 2011.
    """
    source = Source(path)
    if source.word().upper() not in ("MPE", "MAP"):
        raise source.expected("the task MPE or MAP")
    labellings = []
    while True:
        start, batches = source.cursor.position, [source.integers(1024, 0, MAX_NODES)]
        while len(batches[-1]) == 1024 << (len(batches) - 1):  # the room doubles, so that many short rows stay cheap
            batches.append(source.integers(1024 << len(batches), 0, MAX_NODES))
        numbers = np.concatenate(batches)
        if source.token.upper() not in ("", _NEXT):
            raise source.expected(f"a label (a whole number) or {_NEXT}")
        if len(numbers) > 1 and numbers[0] == 1 and numbers[1] == len(numbers) - 2 > 0:
            numbers = numbers[1:]
        if len(numbers) and numbers[0] != len(numbers) - 1:
            source.cursor.position = start
            source.word()
            raise source.error(f"the count of variables is {numbers[0]}, but {len(numbers) - 1} labels follow")
        if len(numbers):
            labellings.append(numbers[1:])
        source.cursor.position = source.cursor.token
        if not source.word():
            return labellings
