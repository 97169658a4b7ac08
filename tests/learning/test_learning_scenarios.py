"""The learning scenarios and their benchmark, at tiny sizes."""

import numpy as np
import pytest

from scenarios import noisy_pictures, snakes
from scenarios.bench import training
from scenarios.bench.rows import Settings


def last_number(capsys):
    return float(capsys.readouterr().out.split()[-1])


def test_each_cell_of_a_snake_points_at_the_next():
    colours, labels = snakes.random_snake(np.random.default_rng(0))
    cells = np.array([np.argwhere(labels == number)[0] for number in range(1, 11)])
    assert np.array_equal(np.diff(cells, axis=0), snakes.STEPS[colours[*cells[:-1].T] - 1])


def test_snakes_are_learned_from_a_file(tmp_path, capsys):
    palette = np.array([snakes.BACKGROUND, (255, 0, 0), (0, 255, 0), (255, 255, 0), (0, 255, 255)], np.uint8)
    rng, arrays = np.random.default_rng(0), {}
    for index in range(8):
        colours, labels = snakes.random_snake(rng)
        for part in ("train", "test"):
            arrays |= {f"{part}_image_{index:03}": palette[colours], f"{part}_labels_{index:03}": labels}
    np.savez(tmp_path / "snakes.npz", **arrays)
    snakes.main(["--data", str(tmp_path / "snakes.npz"), "--passes", "15"])
    assert last_number(capsys) > 0.97
    with pytest.raises(SystemExit):
        snakes.main(["--data", str(tmp_path / "missing.npz")])


def test_generated_snakes_beat_calling_everything_background(capsys):
    snakes.main(["--snakes", "40", "--passes", "5"])
    assert last_number(capsys) > 0.85


def test_noisy_pictures_are_segmented(tmp_path, capsys):
    noisy_pictures.main(["--side", "32", "--pictures", "4", "--passes", "20", "-o", str(tmp_path / "out.png")])
    assert last_number(capsys) > 0.8
    assert (tmp_path / "out.png").exists()


def test_the_benchmark_has_rows_for_both_scenarios(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "PASSES", 2)
    rows = list(training.warm_against_cold(Settings(tmp_path, repeats=1, scale=0.1)))
    assert [row.work.split(",")[0] for row in rows] == ["10x10 pictures"] * 2 + ["generated snakes"] * 2
    assert all(row.ours > 0 and row.peer > 0 for row in rows)
