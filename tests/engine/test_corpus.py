"""Public instances, against the best energies known for them."""

import csv

import numpy as np
import pytest

import dyninf
from tests.conftest import DATA

REFERENCE = DATA / "uai" / "reference.csv"
ROWS = list(csv.DictReader(REFERENCE.read_text().splitlines())) if REFERENCE.exists() else [{"file": "absent"}]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_the_bound_is_never_above_the_best_known_energy(data, row, counted_clock):
    model = dyninf.read(
        data / "uai" / row["file"], evidence=data / "uai" / row["evidence"] if row["evidence"] else None
    )
    result = dyninf.Engine(model).solve(time_limit=0.06)
    best = float(row["best_energy"])
    slack = 1e-10 * max(1, abs(best)) if best < np.inf else 0  # the file gives 12 digits

    assert result.energy == pytest.approx(model.energy(result.labels), rel=1e-12, abs=1e-9)
    assert result.bound <= best + slack
    assert (result.trace["bound"] <= best + slack).all()
    if row["lp_bound"]:
        assert result.bound <= float(row["lp_bound"]) + 1e-6 * max(1, abs(best))
    if row["proven_optimal"] == "true":
        assert result.energy >= best - slack
    if result.status == "optimal":
        assert result.energy <= best + slack + 1e-5
