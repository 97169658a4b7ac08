import re
import sys

import pytest

from dyninf.cli import main


def test_edits_take_far_fewer_messages_than_the_cold_solve(tmp_path, capsys):
    pytest.importorskip("skimage")
    image = pytest.importorskip("matplotlib.image")
    assert main(["demo", "-o", str(tmp_path / "demo.png")]) == 0
    counts = re.findall(r"([\d,]+) +[\d,]+x ", capsys.readouterr().out)
    cold, *edits = (int(count.replace(",", "")) for count in counts)
    assert len(edits) == 4
    assert 0 < max(edits) < cold / 5
    assert image.imread(tmp_path / "demo.png")[..., :3].std() > 0.1


def test_a_missing_extra_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "skimage", None)
    assert main(["demo"]) == 1
    assert "pip install scikit-image" in capsys.readouterr().err
