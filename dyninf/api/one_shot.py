"""Calls for those who have one model and want one answer."""

import inspect
from typing import Any

from dyninf.api.engine import Engine
from dyninf.engine.result import Result
from dyninf.model import Model


def solve(model: Model, **options: Any) -> Result:
    """Solve `model` once. Takes the options of both `Engine` and `Engine.solve`."""
    for_engine = inspect.signature(Engine).parameters.keys() & options.keys()
    engine = Engine(model, **{name: options.pop(name) for name in for_engine})
    return engine.solve(**options)
