"""Every scenario and benchmark at a tiny size. Times are measured, but never judged."""

import itertools
import shutil
import sys

import numpy as np
import pytest
from matplotlib.image import imread
from skimage import data as pictures

import dyninf
from scenarios import dynamic_segmentation, inpainting, segmentation, stereo, workloads
from scenarios.bench import __main__ as bench
from scenarios.bench import cold, higher_order, peers, probes, scaling, shapes, slides
from scenarios.bench.registry import BENCHMARKS
from scenarios.bench.rows import Row, Settings, Target

pytestmark = pytest.mark.usefixtures("counted_clock")

SCALE = 0.06
needs_compiler = pytest.mark.skipif(shutil.which("cc") is None, reason="the TRW-S baseline needs `cc`")
both_pictures = pytest.mark.parametrize("other", [False, True])


def energy_of(problem, labels, table=None):
    labels = np.ravel(labels)
    table = 1 - np.eye(len(problem.palette)) if table is None else table
    smoothing = problem.edge_weights @ table[tuple(labels[problem.edges].T)]
    return problem.unaries[np.arange(len(labels)), labels].sum() + smoothing


def run(scenario, folder, other, *arguments, scale=SCALE):
    output = folder / "picture.png"
    outcome = scenario.main(["--scale", str(scale), "-o", str(output), *arguments, *["--other"] * other])
    assert imread(output).std() > 0
    return outcome


@pytest.fixture
def settings(tmp_path):
    return Settings(data=tmp_path, repeats=1, scale=SCALE)


@both_pictures
@pytest.mark.parametrize(("scenario", "workload"), [(stereo, workloads.stereo), (segmentation, workloads.segmentation)])
def test_potts_scenarios_close_the_gap(scenario, workload, other, tmp_path):
    result = run(scenario, tmp_path, other, "--gap", "0.01")
    assert result.energy == pytest.approx(energy_of(workload(other, SCALE), result.labels))
    assert result.gap <= 0.01


@both_pictures
def test_tables_give_a_better_labelling_than_the_costs_alone(other, tmp_path):
    result = run(segmentation, tmp_path, other, "--tables")
    problem = workloads.cooccurrence_segmentation(other, SCALE)
    table = problem.model().table(0) / problem.edge_weights[0]
    assert len(np.unique(table.round(6))) > 20
    assert result.energy == pytest.approx(energy_of(problem, result.labels, table))
    assert result.energy < energy_of(problem, problem.costs.argmin(axis=-1), table)


def test_stereo_finds_the_measured_disparities():
    problem = workloads.stereo()
    truth = pictures.stereo_motorcycle()[2][::2, ::2][:, :370] / 2
    found = workloads.DISPARITIES[dyninf.solve(problem.model(), gap=0.02).labels]
    assert (np.abs(found - truth)[np.isfinite(truth)] <= 2).mean() > 0.7


@both_pictures
def test_inpainting_fills_the_scratches(other, tmp_path):
    result = run(inpainting, tmp_path, other, "--gap", "0.1", scale=0.25)
    scratched = ~workloads.inpainting(other, 0.25).costs.any(axis=-1)
    clean = workloads.photograph_to_inpaint(other, 0.25)[scratched]
    assert np.abs(result.labels[scratched] - clean).mean() < np.abs(clean.mean() - clean).mean()


@both_pictures
def test_dynamic_segmentation_answers_edits_with_fewer_messages(other, tmp_path):
    first, *edited = run(dynamic_segmentation, tmp_path, other, scale=0.15)
    assert (edited[-1].labels != first.labels).any()
    for result in edited:
        assert result.gap < 1e-3
        assert result.messages < first.messages / 2


def test_a_tiled_problem_repeats_its_tile():
    problem = workloads.segmentation(scale=SCALE)
    height, width, labels = problem.costs.shape
    tiles = workloads.tiled(problem, 2, 3)
    assert tiles.costs.shape == (2 * height, 3 * width, labels)
    labelling = np.random.default_rng(0).integers(labels, size=(height, width))
    assert energy_of(workloads.cropped(tiles, height, width), labelling) == energy_of(problem, labelling)


@needs_compiler
def test_trws_is_given_the_same_potts_model():
    problem = workloads.segmentation(scale=SCALE)
    peer = peers.trws_on_potts(problem)
    peer.iterate(5)
    assert peer.decode() == pytest.approx(problem.model().energy(peer.label))


@needs_compiler
def test_trws_is_given_the_same_tables():
    """On a chain it is exact, whichever way the scopes are written and with a forbidden pair."""
    rng = np.random.default_rng(0)
    model = dyninf.Model([rng.normal(size=count) for count in (2, 3, 4)])
    tables = [rng.normal(size=(3, 2)), rng.normal(size=(3, 4))]
    tables[1].flat[tables[1].argmin()] = np.inf
    model.add_factors([[1, 0], [1, 2]], dyninf.Table(tables))
    optimum = min(model.energy(labels) for labels in itertools.product(range(2), range(3), range(4)))
    *_, last = peers.iterations(peers.trws_on_tables(model), 5)
    assert (last.bound, last.energy) == pytest.approx((optimum, optimum))


def test_gco_is_given_the_same_model():
    pytest.importorskip("gco")
    problem = workloads.segmentation(scale=SCALE)
    _, labels = peers.alpha_expansion(problem)
    bound = dyninf.solve(problem.model()).bound
    assert bound - 1e-6 <= energy_of(problem, labels) < 1.01 * bound


def test_a_target_needs_both_its_ratio_and_its_quality():
    faster = Row("work", ours=1, peer=3, first=None)
    assert faster.meets(Target(3))
    assert not faster.meets(Target(4))
    assert not faster.meets(Target(2, quality=False))
    capped = Row("work", ours=3, peer=2, first=None, ceiling=True)
    assert capped.meets(Target(1.5))
    assert not capped.meets(Target(1.4))


@needs_compiler
def test_edits_are_answered_as_well_as_by_trws(settings):
    rows = list(BENCHMARKS["T1"](Settings(settings.data, repeats=1, scale=0.2)))
    assert [row.first.quality for row in rows] == [True] * 3


def test_edits_are_repeated_on_larger_models(settings):
    nodes = len(workloads.segmentation(scale=SCALE).unaries)
    sizes = [row.note for row in BENCHMARKS["T2"](settings)]
    assert sizes == [f"{10 * nodes:,} nodes"] * 3 + [f"{40 * nodes:,} nodes"] * 3


@needs_compiler
def test_cold_grids_reach_the_gap(settings):
    pytest.importorskip("gco")
    rows = list(BENCHMARKS["T3"](settings))
    assert len(rows) == 6
    assert [row.first.quality for row in rows if "gap 1e-03" in row.work] == [True, True]


@needs_compiler
def test_dense_tables_reach_the_bound_of_trws(settings, data):
    row = cold.to_trws_bound(data / "uai/protein_side_chain/pdb2fdn.uai", settings)
    assert row.first.quality
    assert "bound 49.2033" in row.note  # the known optimum


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_the_memory_probe_sees_the_messages(settings):
    _, row = BENCHMARKS["T14"](Settings(settings.data, repeats=1, scale=0.2))
    assert row.peer == pytest.approx(8 * 21 * (200 * 200 + 2 * 2 * 200 * 199) / 1e6)
    assert row.ours > row.peer / 5  # no layout holds a message an edge in less


def test_importing_compiles_nothing():
    assert probes.in_fresh_process("start_up", {"threads": 1})["compiled_on_import"] == 0


@needs_compiler
def test_the_command_prints_rows_and_says_what_it_skipped(tmp_path, capsys):
    bench.main(["T13", "T4", "--scale", str(SCALE), "--repeats", "1", "--data", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "3,600 nodes" in printed
    assert "T4 skipped: no reference data" in printed


@pytest.mark.parametrize("arguments", [["T99"], ["--repeats", "0"], ["--scale", "-1"]])
def test_the_command_refuses_bad_arguments(arguments, capsys):
    with pytest.raises(SystemExit):
        bench.main(arguments)
    assert arguments[0] in capsys.readouterr().err.splitlines()[-1]


def test_every_schedule_raises_the_bound(tmp_path):
    experiments = run(slides, tmp_path, False, "--seconds", "0.1")
    assert len(experiments) == 4
    problem = workloads.stereo(scale=SCALE)
    ceiling = dyninf.solve(problem.model()).energy
    assert list(experiments["stereo, cold"]) == list(slides.SCHEDULES)
    for curve in experiments["stereo, cold"].values():
        assert (np.diff(curve.bound) >= 0).all()
        assert problem.unaries.min(axis=1).sum() < curve.bound[-1] <= ceiling + 1e-6


@needs_compiler
def test_other_shapes_reach_the_quality_of_trws(settings):
    rows = [*shapes.other_shapes(settings), higher_order.against_trws(settings)]
    assert len(rows) == 14
    assert [row.work for row in rows if not row.first.quality] == []


def test_blocks_have_the_same_energy_in_pairs():
    rng = np.random.default_rng(0)
    model, as_pairs = higher_order.blocks(rng, 8)
    labels = rng.integers(4, size=(8, 8))
    labels[:4, 4:] = 2
    twin = shapes.model_of(as_pairs)
    least = min(twin.energy([*labels.flat, *claims]) for claims in np.ndindex((5,) * 4))
    assert least == pytest.approx(model.energy(labels.ravel()))


@needs_compiler
def test_higher_orders_reach_the_optimum_of_toulbar2(settings):
    pytest.importorskip("pytoulbar2")
    assert [row.first.quality for row in higher_order.rows(settings)] == [True] * 3


def test_batches_give_the_energies_of_a_loop(settings):
    assert [row.note.split(";")[0] for row in BENCHMARKS["batches"](settings)] == ["the same energies"] * 3


@needs_compiler
def test_the_plot_of_edit_sizes(tmp_path):
    scaling.plot_edit_sizes(workloads.segmentation(scale=SCALE), tmp_path / "sizes.png")
    assert imread(tmp_path / "sizes.png").std() > 0
