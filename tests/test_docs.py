"""Every Python block of the README and the manual runs. The blocks of a page share a namespace."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPTIONAL_IMPORT = re.compile(r"^(?:import|from) (torch)\b", re.MULTILINE)  # not installed for the tests
LOCAL_LINK = re.compile(r"\]\(([\w./-]+\.\w+)(?:#[\w-]*)?\)")


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(read(page))], ids=lambda page: page.name)
@pytest.mark.usefixtures("counted_clock")
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, namespace = read(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback names the page's line
        for package in OPTIONAL_IMPORT.findall(block[1]):
            pytest.importorskip(package)  # the blocks before this one have run
        exec(compile(lines_before + block[1], str(page), "exec"), namespace)


def test_links_lead_to_files():
    links = [page.parent / link for page in PAGES for link in LOCAL_LINK.findall(read(page))]
    assert [link for link in links if not link.exists()] == []
