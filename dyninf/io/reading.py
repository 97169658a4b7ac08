"""From a file's name to its model."""

from dyninf.io.evidence import read_evidence
from dyninf.io.source import PathLike, Source, format_suffix
from dyninf.io.uai import read_tables
from dyninf.model import Model


def read(path: PathLike, evidence: PathLike | None = None) -> Model:
    """Read a model in UAI format, and clamp the variables that the file `evidence` observes.

    A name ending in ``.LG`` means that the entries are logarithms. Either file may be compressed,
    with a further ``.gz``, ``.xz`` or ``.bz2``. The energy of a labelling is minus the logarithm of
    its weight.

    Raises `FormatError`, with the file, the line and the cause, if a file breaks its format, and
    `OSError` if it cannot be opened.
    """
    observations = None if evidence is None else Source(evidence)  # a mistyped name fails at once
    tables = read_tables(Source(path), logarithmic=format_suffix(path) == ".lg")
    model = Model.from_tables(*tables)
    if observations is not None:
        model.clamp(*read_evidence(observations, tables.label_counts))
    return model
