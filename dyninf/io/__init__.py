"""Models and results in files."""

from dyninf.io.reading import read
from dyninf.io.result import write_result
from dyninf.io.source import FormatError

__all__ = ["FormatError", "read", "write_result"]
