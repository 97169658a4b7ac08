"""The engine for `dyninf solve --checkpoint`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import dyninf
from dyninf.cli.common import CommandError
from dyninf.model import storage
from dyninf.model.view import GraphView


def resume(path: Path, model: dyninf.Model) -> dyninf.Engine:
    """The engine saved at `path`, or a new one if nothing is there. Whatever else is there must not be replaced."""
    if not path.exists():
        return dyninf.Engine(model)
    advice = "it is left as it is, so remove it or choose another name"
    if not path.is_file():
        raise CommandError(f"{path} is not a regular file; {advice}")
    try:
        engine = dyninf.Engine.load(path)
    except dyninf.FormatError as error:
        raise CommandError(f"{error}; {advice}") from error
    if not all(map(np.array_equal, _definition(engine), _definition(model))):
        raise CommandError(f"{path} is a snapshot of another model, or of other evidence; {advice}")
    print(f"dyninf: resuming from {path}", file=sys.stderr)
    return engine


def _definition(view: GraphView) -> list[Any]:
    """All that decides the energy of a labelling."""
    graph = view._graph
    fields = storage.compacted(graph)[0]
    columns = {
        "nodes": ("count", "clamp"),
        "factors": ("order", "weight", "potential"),
        "slots": ("node",),
        "potentials": ("kind", "cap", "entries"),
    }
    costs = [graph.unary[: graph.unary_size], graph.forbidden[: graph.unary_size], fields["tables"]]
    return costs + [fields[records][name] for records, names in columns.items() for name in names]
