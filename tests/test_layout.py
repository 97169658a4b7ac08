"""The shape of the package: which module may import which, and what importing costs."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"__main__"},
    {"cli"},
    {"learning", "plot"},
    {"__init__"},
    {"video"},
    {"fusion", "search"},
    {"api"},
    {"io"},
    {"engine"},
    {"exact"},
    {"primal"},
    {"flow"},
    {"subproblem"},
    {"dual"},
    {"model"},
    {"rng"},
    {"fields"},
    {"_jit", "_launch", "programs", "threads", "tuning"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
PEERS = {"gco", "maxflow", "pgmpy", "pytoulbar2", "thinqpbo"}


def imports():
    """(top-level part of the package, dotted name that it imports, place) for every import."""
    for path in sorted((ROOT / "dyninf").rglob("*.py")):
        inside = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = []
                if isinstance(node, ast.ImportFrom):
                    prefix = [*inside[: -node.level], *(node.module.split(".") if node.module else [])]
                for alias in node.names:
                    yield inside[1], [*prefix, *alias.name.split(".")], f"{path}:{node.lineno}"


def run_python(code, cache):
    environment = os.environ | {"DYNINF_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment, text=True)


def test_imports_run_only_down_the_layers():
    for part, name, place in imports():
        assert part in DEPTH, f"give {part} a layer"
        if name[0] == "dyninf":
            target = name[1] if name[1:] and name[1] in DEPTH else "__init__"
            assert target == part or DEPTH[target] > DEPTH[part], f"{place} imports {target}"


@pytest.mark.parametrize(
    ("modules", "allowed_in"), [({"numba", "llvmlite"}, {"_jit"}), (PEERS | {"scenarios", "tests"}, set())]
)
def test_outside_imports_stay_where_they_belong(modules, allowed_in):
    assert {part for part, name, _ in imports() if name[0] in modules} == allowed_in


def test_importing_compiles_nothing_and_needs_no_extra(tmp_path):
    code = """
import sys
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    import dyninf
print(len(passes.buffer), {"matplotlib", "skimage", "sklearn"} & set(sys.modules))
"""
    assert run_python(code, tmp_path).strip() == "0 set()"


def test_a_second_process_reuses_the_compiled_kernels(tmp_path):
    code = """
import dyninf
from numba.core import event
model = dyninf.Model([[0.0, 1.0], [2.0, 0.0]])
model.add_factors([[0, 1]], dyninf.Potts())
with event.install_recorder("numba:run_pass") as passes:
    print(model.energy([0, 1]), len(passes.buffer) > 0)
"""
    assert [run_python(code, tmp_path).strip() for _ in range(2)] == ["1.0 True", "1.0 False"]
