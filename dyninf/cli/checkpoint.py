"""The engine for `dyninf solve --checkpoint`."""

import sys
from pathlib import Path

import dyninf
from dyninf.cli.common import CommandError
from dyninf.io.contents import are_alike


def resume(path: Path, model: dyninf.Model) -> dyninf.Engine:
    """Return the engine saved at `path`, or a new one if nothing is there. Refuse to replace anything else."""
    if not path.exists():
        return dyninf.Engine(model)
    advice = "it is left as it is, so remove it or choose another name"
    if not path.is_file():
        raise CommandError(f"{path} is not a regular file; {advice}")
    try:
        engine = dyninf.Engine.load(path)
    except dyninf.FormatError as error:
        raise CommandError(f"{error}; {advice}") from error
    if not are_alike(engine, model):
        raise CommandError(f"{path} is a snapshot of another model, or of other evidence; {advice}")
    print(f"dyninf: resuming from {path}", file=sys.stderr)
    return engine
