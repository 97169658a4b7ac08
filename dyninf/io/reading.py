"""From a file to its model."""

from dyninf.io import opengm
from dyninf.io.evidence import read_evidence
from dyninf.io.source import Source
from dyninf.io.streams import HDF5, LG, File, format_of, unpacked
from dyninf.io.uai import read_tables
from dyninf.model import Model
from dyninf.model.checks import as_whole_number


def read(path: File, evidence: File | None = None, *, format: str | None = None, max_bytes: int | None = None) -> Model:
    """Read a model, and clamp the variables that the file `evidence` observes.

    The suffix picks the format: ``.LG``, OpenGM's ``.h5``, else UAI. Either file may be compressed, with a further
    ``.gz``, ``.xz`` or ``.bz2``, or be a file open for bytes. `format`, such as ``"lg"`` or ``"uai.gz"``, overrides
    the model's suffix. `max_bytes` is the most that a file may expand to: by default 128 MiB plus 100 times its size.

    Raises `FormatError`, with the file, the line and the cause, if a file breaks its format, and
    `OSError` if it cannot be opened.
    """
    kind = format_of(path, format)[0]
    if max_bytes is not None:
        max_bytes = as_whole_number("max_bytes", max_bytes, 0, 2**62)
    observations = None if evidence is None else Source(evidence, None, max_bytes)  # a mistyped name fails at once
    if kind == HDF5:
        contents, allowance = unpacked(path, format, max_bytes)
        model = opengm.model_from(opengm.load_datasets(contents, allowance), allowance)
    else:
        model = Model.from_tables(*read_tables(Source(path, format, max_bytes), logarithmic=kind == LG))
    if observations is not None:
        model.clamp(*read_evidence(observations, model.label_counts))
    return model
