"""Calls for those who have one model and want one answer."""

import inspect
from typing import Any

from dyninf.api.engine import Engine
from dyninf.engine.result import Result
from dyninf.model import Model


def solve(model: Model, **options: Any) -> Result:
    """Solve `model` once. Takes the options of both `Engine` and `Engine.solve`.

    With a `time_limit`, `improve` is on unless it is turned off.
    """
    options.setdefault("improve", options.get("time_limit") is not None)
    for_engine = inspect.signature(Engine).parameters.keys() & options.keys()
    engine = Engine(model, **{name: options.pop(name) for name in for_engine})
    return engine.solve(**options)
