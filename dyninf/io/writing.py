"""From a model to its file."""

import contextlib
import io
import os
import shutil
from collections.abc import Iterator

import numpy as np

from dyninf._jit import Floats, Ints
from dyninf.io import dense, opengm
from dyninf.io.existing import Holding, holding_of, opened, refuse_replacing
from dyninf.io.factors import FORBIDDING_COST
from dyninf.io.printing import print_rows
from dyninf.io.streams import HDF5, LG, UNPACKING_FAULTS, File, PathLike, format_of, name_of, packing
from dyninf.model import Model
from dyninf.model.view import GraphView

_LARGEST_UAI_COST = 708.0  # the exponential of anything larger is not a float of full precision


def write(model: GraphView, path: File, *, format: str | None = None, overwrite: bool = True) -> None:
    """Write a `Model`, or the current costs of an `Engine`, so that every labelling keeps its energy.

    The suffix picks the format: ``.uai``, ``.LG``, or OpenGM's ``.h5``; a further ``.gz``, ``.xz`` or ``.bz2``
    compresses. `format`, such as ``"lg"`` or ``"uai.gz"``, overrides it. `path` may be a file open for bytes.
    Labels that a constraint rules out are written as forbidden. An HDF5 file keeps all but its model ``gm``.
    With ``overwrite=False``, a different model at `path`, or evidence, a labelling or a snapshot, raises OSError.

    Raises ValueError, naming the format to use, if this one cannot hold the model. Nothing is then written.
    """
    if not isinstance(model, GraphView):
        raise TypeError(f"model must be a Model or an Engine, not {model!r:.60}")
    kind = format_of(path, format)[0]
    if kind is None and isinstance(path, str | os.PathLike):
        raise ValueError(f"cannot tell the format of {name_of(path)}: end its name with .uai, .LG or .h5")
    plain: Model = model.to_model() if hasattr(model, "to_model") else model  # type: ignore[assignment]
    if isinstance(path, str | os.PathLike) and (holding := holding_of(path)):
        if holding == Holding.HDF5 and kind == HDF5:
            _insert(plain, path, format, overwrite)
            return
        if holding == Holding.HDF5:
            refuse_replacing(path)
        if not overwrite:
            _require_same(plain, path, format, holding)
    if kind == HDF5:
        contents = opengm.store_datasets(opengm.datasets_of(plain))
        with packing(path, format) as stream:
            stream.write(contents)
    else:
        _write_text(plain, path, format, logarithmic=kind == LG)


def _insert(model: Model, path: PathLike, format: str | None, overwrite: bool) -> None:
    contents = opengm.store_datasets(opengm.datasets_of(model))
    with opengm.with_model(path, contents, overwrite) as merged, packing(path, format) as stream:
        shutil.copyfileobj(merged, stream)


def _require_same(model: Model, path: PathLike, format: str | None, holding: Holding) -> None:
    """Raise FileExistsError unless the file already holds the bytes that would be written, so that nothing is lost."""
    new = io.BytesIO()
    write(model, new, format=format_of(path, format)[0])
    with opened(path) as old, contextlib.suppress(*UNPACKING_FAULTS):
        if old.read(new.tell() + 1) == new.getvalue():
            return
    raise FileExistsError(f"{path} holds {holding}, which only overwrite (--overwrite) replaces")


def _write_text(model: Model, path: File, format: str | None, logarithmic: bool) -> None:
    counts, factors = model.label_counts, model.factors
    sizes = dense.table_sizes(model, factors, "use .h5, which keeps Potts and truncated potentials as they are")
    orders, slots = model._slots_of(factors)
    nodes = model._graph.slots["node"][slots]

    def all_tables() -> Iterator[tuple[Floats, Ints]]:
        yield dense.constrained_unaries(model), counts
        yield from dense.tables(model, factors, sizes, nodes)

    for costs, _ in all_tables():  # a pass of its own: a pipe or an open file cannot be taken back
        _check_costs(costs, logarithmic)
    with packing(path, format) as stream:
        stream.write(b"MARKOV\n")
        print_rows(stream, counts, np.array([len(counts)]), b"\n")
        stream.write(b"%d\n" % (len(counts) + len(factors)))
        print_rows(stream, np.arange(len(counts)), np.ones_like(counts))
        print_rows(stream, nodes, orders)
        stream.write(b"\n")
        for costs, lengths in all_tables():
            entries = -np.minimum(costs, FORBIDDING_COST) if logarithmic else np.exp(-costs)
            print_rows(stream, entries, lengths, b"\n", exponents=logarithmic)  # pgmpy reads UAI, but no exponents


def _check_costs(costs: Floats, logarithmic: bool) -> None:
    dense.check_range(costs)
    if not logarithmic and (cost := dense.first_beyond(costs, _LARGEST_UAI_COST)) is not None:
        fault = "underflows" if cost > 0 else "overflows"
        raise ValueError(f"a UAI file cannot hold the cost {cost:g}, whose exponential {fault}; use .LG or .h5")
