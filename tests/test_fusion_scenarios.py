"""The scenarios and the benchmark on fusion moves, at a tiny size."""

import numpy as np
import pytest
from matplotlib.image import imread

from scenarios import character, denoising, fusion_workloads, matching, tracking
from scenarios.bench import fusion as bench

pytestmark = pytest.mark.usefixtures("counted_clock")


def run(scenario, folder, scale, *arguments):
    output = folder / "picture.png"
    outcome = scenario.main(["--scale", str(scale), "-o", str(output), *arguments])
    assert imread(output).std() > 0
    return outcome


def test_denoising_comes_closer_to_the_photograph(tmp_path):
    outcome = run(denoising, tmp_path, 0.15, "--moves", "40", "--other")
    problem = fusion_workloads.denoising(True, 0.15)
    picture = outcome.labels.reshape(problem.clean.shape)
    assert np.std(picture - problem.clean) < 0.8 * np.std(problem.noisy - problem.clean)
    windows = np.stack([picture[:-1, :-1], picture[:-1, 1:], picture[1:, :-1], picture[1:, 1:]], axis=-1)
    weights, filters = fusion_workloads.EXPERTS[:, 0], fusion_workloads.EXPERTS[:, 1:]
    prior = (np.log1p((windows @ filters.T) ** 2 / 2) @ weights).sum()
    assert outcome.energy == pytest.approx(prior + ((picture - problem.noisy) ** 2).sum() / 800)


def test_matching_is_one_to_one(tmp_path):
    assert sorted(run(matching, tmp_path, 0.4).labels) == list(range(8))


def test_tracks_use_accepted_detections_and_never_merge(tmp_path):
    labels, problem = run(tracking, tmp_path, 0.3).labels, fusion_workloads.tracking(scale=0.3)
    links = problem.links[labels[len(problem.places) :] == 1]
    assert len(links) > 30
    assert labels[links].all()
    assert np.bincount(links[:, 1]).max() == 1
    assert np.bincount(links[:, 0]).max() <= 2
    assert max(map(len, fusion_workloads.tracking(scale=0.5).model().scopes())) == 9


def test_the_character_has_couplings_of_both_signs_and_is_mostly_restored(tmp_path):
    labels, problem = run(character, tmp_path, 1).labels, fusion_workloads.character()
    weights = problem.model().weights()
    assert weights.min() < 0 < weights.max()
    assert (labels == problem.ink[problem.hidden]).mean() > 0.7


def test_the_benchmark_fills_its_table_and_skips_missing_files(tmp_path, capsys):
    options = ["--seconds", "0.2", "--moves", "2", "--data", str(tmp_path)]
    results = run(bench, tmp_path, 0.05, "denoising", "design", *options)
    assert list(results) == ["denoising"]
    assert len(results["denoising"]) == 7 * 4 + 1
    printed = capsys.readouterr().out
    assert "design skipped" in printed
    assert f"{results['denoising'][bench.SOLVE].energy[-1]:.2f}" in printed
