import numpy as np
import pytest

from scenarios import protein
from scenarios.designs import design_like
from tests.io.samples import CLEAN, saved

pytestmark = pytest.mark.usefixtures("counted_clock")


@pytest.mark.parametrize("order", [[], ["--depth-first"]])
def test_a_tiny_design_is_proved(order, capsys):
    result = protein.main(["--positions", "5", "--labels", "3", "--best", "2", *order])
    energies = sorted(map(design_like(5, 3).energy, np.ndindex((3,) * 5)))
    assert (result.status, result.energy) == ("optimal", pytest.approx(energies[0]))
    printed = capsys.readouterr().out
    assert "nodes a second" in printed
    assert f"#2: energy {energies[1]:.4f}" in printed


def test_a_file_is_read(tmp_path):
    assert protein.main([str(saved(tmp_path, "model.uai", CLEAN))]).labels.shape == (4,)
