"""docs/architecture.md lists the names that we use outside the public API of Numba and llvmlite."""

import ast
import re
from pathlib import Path

import numba
from llvmlite import ir
from numba.core import codegen, compiler, compiler_machinery
from numba.core.registry import cpu_target

ROOT = Path(__file__).parent.parent
NODES = [node for path in (ROOT / "dyninf" / "_jit").glob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]


def from_private_modules():
    """Yield "module.name" for what comes from `numba.core` or `numba.np`. `numba.types` is public."""
    modules = {"context", "pyapi"}  # Numba hands these objects to the code that lowers a call
    for node in NODES:
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("numba.") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module == "numba.core":
            modules |= {alias.name for alias in node.names} - {"types"}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("numba.") and node.module != "numba.extending":
            yield from (f"{node.module.split('.')[-1]}.{alias.name}" for alias in node.names)
    for node in NODES:
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value).split(".")[-1]
            owner = "pyapi" if owner == "api" else owner
            if owner in modules and not (owner == "ir" and hasattr(ir, node.attr)):  # llvmlite has an `ir` too
                yield f"{owner}.{node.attr}"


def with_underscores():
    """Return the underscored members that we use and do not define, and those of Numba's that we set or override."""
    used = {node.attr for node in NODES if isinstance(node, ast.Attribute)}
    used |= {node.arg for node in NODES if isinstance(node, ast.keyword) and node.arg}
    ours = {node.name for node in NODES if isinstance(node, ast.FunctionDef)}
    stored = [node for node in NODES if isinstance(getattr(node, "ctx", None), ast.Store)]
    ours |= {getattr(node, "attr", None) or getattr(node, "id", "") for node in stored}
    library = codegen.JITCodeLibrary(cpu_target.target_context.codegen(), "probe")
    extended = library, numba.njit(lambda: 0), compiler.CompilerBase, compiler_machinery.AnalysisPass
    theirs = {name for name in ours if any(hasattr(holder, name) for holder in extended)}
    return {name for name in used - ours | theirs if re.match("_[a-z]", name)}


def test_the_list_of_private_names_is_true():
    table = (ROOT / "docs" / "architecture.md").read_text().split("### Numba's private names")[1].split("\n#")[0]
    listed = set()
    for owner, names in re.findall(r"^\| (.+) \| (`.+`) \|$", table, re.MULTILINE):
        prefix = owner.strip("`").split(".")[-1] + "." if owner.startswith("`") else ""
        listed |= {prefix + name for name in re.findall(r"`(\w+)`", names)}
    assert listed == {*from_private_modules(), *with_underscores()}
