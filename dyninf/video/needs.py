"""What the readers and writers share: their error, and PyAV and Pillow, which are imported on first use."""

import importlib
from typing import Any


class ReadError(ValueError):
    """An input that cannot be used, or cannot be used any further."""


def extra(module: str) -> Any:
    """Import a module of the extra `video`, or say what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = "av" if module == "av" else "pillow"
        raise ReadError(f"this needs {package} (the extra 'video'): pip install {package}") from error
