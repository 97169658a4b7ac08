"""Starting one of the package's files as a program, for a library that may hang or crash."""

import os
import subprocess
import sys
from typing import Any

# The child loads that one file, from a folder or a zip. Importing the package would take several times as long.
_LOADER = "import pkgutil; exec(pkgutil.get_importer({0!a}).find_spec({1!a}).loader.get_code({1!a}))"


def start_program(beside: str, name: str, *arguments: object, **options: Any) -> "subprocess.Popen[bytes]":
    """Run the module `name` that lies beside the file `beside`, with pipes in and out. `options` go to `Popen`."""
    command = [sys.executable, "-P", "-c", _LOADER.format(os.path.dirname(beside), name), *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, **options)
