"""Child programs start from wherever the package was imported, without importing it."""

import importlib.util
import subprocess
import zipfile

import pytest

from dyninf.programs import start_program

ECHO = """
import sys
if __name__ == "__main__":
    print(sys.argv[1:], sys.stdin.read(), "package" in sys.modules)
"""


@pytest.mark.parametrize("form", ["folder", "zip", "zip of bytecode"])
def test_a_program_gets_its_arguments_and_its_input(tmp_path, monkeypatch, form):
    root = tmp_path / "it's {here} \N{GREEK SMALL LETTER ALPHA}"
    (root / "package").mkdir(parents=True)
    (root / "package" / "__init__.py").touch()
    (root / "package" / "echo.py").write_text(ECHO)
    with zipfile.PyZipFile(root / "package.whl", "w") as archive:
        if form == "zip of bytecode":
            archive.writepy(root / "package")
        else:
            for path in (root / "package").glob("*.py"):
                archive.write(path, path.relative_to(root))
    monkeypatch.syspath_prepend(root if form == "folder" else archive.filename)

    beside = importlib.util.find_spec("package").origin
    process = start_program(beside, "echo", 3, "a b", stderr=subprocess.STDOUT)
    assert process.communicate(b"input", timeout=120)[0].strip() == b"['3', 'a b'] input False"
