"""Models and results in files."""

from dyninf.io.networks import from_pgmpy
from dyninf.io.reading import read
from dyninf.io.result import read_result, write_result
from dyninf.io.streams import FormatError
from dyninf.io.writing import write

__all__ = ["FormatError", "from_pgmpy", "read", "read_result", "write", "write_result"]
