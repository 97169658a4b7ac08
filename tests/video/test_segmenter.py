"""The segmenter against models built from scratch, and against clips whose masks are known."""

import gc
import sys
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest

import dyninf
from dyninf.video import Segmenter, segmenter
from dyninf.video.background import Background

SHAPE = (17, 31)


def scene(time, noise=4):
    """A red box that moves right over a dark ground, and its mask."""
    truth = np.zeros(SHAPE, int)
    truth[4:12, 2 + 3 * time : 9 + 3 * time] = 1
    frame = np.array([[30, 50, 70], [220, 120, 90]])[truth] + np.random.default_rng(time).normal(0, noise, (*SHAPE, 3))
    return frame.clip(0, 255).astype(np.uint8), truth


def taught(**options):
    stream = Segmenter(**options)
    stream.scribble([[6, 3], [7, 3]], 1)
    stream.scribble([[0, 0], [15, 20]], 0)
    return stream


def random_costs(seed, classes=3):
    return np.random.default_rng(seed).uniform(0, 4, (*SHAPE, classes))


@pytest.mark.parametrize(("classes", "neighbours", "temporal"), [(2, 4, 0), (2, 8, 1.5), (3, 4, 1.5), (4, 8, 0)])
def test_each_frame_answers_the_model_built_from_scratch(classes, neighbours, temporal):
    stream, before, last = Segmenter(smoothness=0.5, temporal=temporal, neighbours=neighbours), None, None
    for time in range(4):
        frame, costs = scene(time)[0].astype(float), random_costs(time, classes)
        step = stream.segment(frame, costs=costs)
        np.testing.assert_array_equal(costs, random_costs(time, classes))
        if time:
            ends = dyninf.grid(costs, dyninf.Potts(), neighbours=neighbours).scopes(None)
            mean = (np.diff(frame.reshape(-1, 3)[ends], axis=1) ** 2).sum(axis=-1).mean()
            inertia = temporal * np.exp(-((frame - before) ** 2).sum(axis=-1) / (2 * mean))
            costs += inertia[..., None] * (np.arange(classes) != last[..., None])
        weights = dyninf.contrast_weights(frame, 0.5, neighbours=neighbours)
        model = dyninf.grid(costs, dyninf.Potts(), weights, neighbours=neighbours)
        cold = dyninf.solve(model)
        assert step.energy == pytest.approx(model.energy(step.mask), rel=1e-12)
        assert step.bound <= cold.energy + 1e-9
        assert step.energy <= cold.energy * 1.001
        np.testing.assert_array_equal(np.sort(step.changed), np.flatnonzero(step.mask != last))
        assert stream.messages().shape == SHAPE
        before, last = frame, step.mask


FORMS = {
    "uint8": lambda frame: frame,
    "12 bits": lambda frame: frame.astype(np.uint16) * 16,
    "big-endian": lambda frame: (frame.astype(np.uint16) * 257).astype(">u2"),
    "0 to 1": lambda frame: (frame / 255).astype(np.float32),
    "signed": lambda frame: frame - 128.0,
    "grey": lambda frame: frame[..., 0],
    "RGBA": lambda frame: np.dstack([frame, np.random.default_rng(0).integers(256, size=SHAPE, dtype=np.uint8)]),
    "strided": lambda frame: np.asfortranarray(frame)[..., ::-1],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [taught, lambda: taught(temporal=20), lambda: Segmenter(colours=2)])
def test_a_moving_box_is_followed_with_no_trail(form, make):
    stream = make()
    for time in range(5):
        frame, truth = scene(time)
        np.testing.assert_array_equal(stream.segment(FORMS[form](frame)).mask, truth)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (2, 2)])
@pytest.mark.parametrize("neighbours", [4, 8])
def test_tiny_frames(shape, neighbours):
    stream = Segmenter(smoothness=0.1, temporal=0.1, neighbours=neighbours)
    for parity in (0, 1):
        truth = (np.arange(np.prod(shape)).reshape(shape) + parity) % 2
        np.testing.assert_array_equal(stream.segment(np.zeros(shape), probabilities=truth).mask, truth)


def test_the_kinds_of_score_agree():
    costs, frame = random_costs(0, 2), scene(0)[0]
    odds = costs[..., 0] - costs[..., 1]
    expected = Segmenter().segment(frame, costs=costs).mask
    for name, scores in [
        ("logits", -costs),
        ("logits", odds),
        ("probabilities", np.exp(-costs)),
        ("probabilities", 1 / (1 + np.exp(-odds))),
    ]:
        np.testing.assert_array_equal(Segmenter().segment(frame, **{name: scores}).mask, expected)


def test_the_temporal_term_cuts_flicker():
    def flicker(temporal):
        stream = Segmenter(smoothness=0.2, temporal=temporal)
        return [len(stream.segment(scene(0)[0], costs=random_costs(seed)).changed) for seed in range(4)][-1]

    assert flicker(3) < flicker(0) / 4


@pytest.mark.parametrize(("hold", "label"), [(None, 0), (False, 0), (True, 1)])
def test_scribbles_that_teach_colours_are_lifted_unless_held(hold, label):
    stream = taught(hold=hold)
    stream.segment(scene(0)[0])
    assert stream.segment(scene(3)[0]).mask[6, 3] == label
    stream.erase()
    np.testing.assert_array_equal(stream.segment(scene(4)[0]).mask, scene(4)[1])


def test_scribbles_on_scores_stay_until_erased():
    stream, (frame, truth) = Segmenter(), scene(0)
    stream.segment(frame, probabilities=truth)
    drawing = np.full(SHAPE, -1)
    drawing[0, :2], drawing[6, 5] = 1, 0
    stream.scribble(drawing)
    for _ in range(2):
        np.testing.assert_array_equal(
            stream.segment(frame, probabilities=truth).mask, np.where(drawing < 0, truth, drawing)
        )
    stream.erase(drawing == 1)
    assert np.argwhere(stream.segment(frame, probabilities=truth).mask != truth).tolist() == [[6, 5]]


def test_a_later_scribble_teaches_the_colours_of_the_latest_frame_until_erased():
    def with_patch(column):
        frame = scene(0)[0]
        frame[13:, column : column + 5] = (30, 110, 70)
        return frame

    stream = taught()
    stream.segment(scene(0)[0])
    assert stream.segment(with_patch(5)).mask[15, 7] == 0
    stream.scribble((15, 7), 1)
    assert stream.segment(with_patch(25)).mask[13:, 25:30].all()
    stream.erase((15, 7))
    assert not stream.segment(with_patch(25)).mask[13:].any()


@pytest.mark.parametrize("form", [*FORMS.values(), lambda f: f.astype(int), lambda f: f.astype(np.int16) * 8 - 1000])
def test_a_background_of_any_type(form):
    background = Background(form(scene(time)[0]) for time in range(8))
    frame, truth = scene(3)
    np.testing.assert_array_equal(background.costs(form(frame)).argmin(axis=-1), truth)


def test_a_background_refuses_masked_pixels():
    frame = scene(0)[0]
    with pytest.raises(ValueError, match="masked"):
        Background([np.ma.masked_less(frame, 99)])
    with pytest.raises(ValueError, match="masked"):
        Background([frame]).costs(np.ma.masked_less(frame, 99))


def test_colours_wait_for_a_frame_that_is_not_blank():
    stream = Segmenter(colours=2)
    assert not stream.segment(np.zeros((*SHAPE, 3), np.uint8)).mask.any()
    np.testing.assert_array_equal(stream.segment(scene(1)[0]).mask, scene(1)[1])


def test_the_budget_covers_the_costs_and_leaves_work_for_later(monkeypatch):
    frame, costs = scene(0)[0], random_costs(0)
    stream = Segmenter(budget=100)
    with monkeypatch.context() as slow:
        slow.setattr(segmenter, "clock", iter(range(0, 10**6, 200)).__next__)
        hurried = stream.segment(frame, costs=costs)
    later = stream.segment(frame, costs=costs)
    assert hurried.status == "time_limit" != later.status
    assert hurried.bound < later.bound <= later.energy < hurried.energy


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s, f: s.segment(f[1:]), "31x16 colour.*31x17 colour"),
        (lambda s, f: s.segment(f[..., 0]), "grey"),
        (lambda s, f: s.segment(f.transpose(2, 0, 1)), "frame has shape"),
        (lambda s, f: s.segment(f * np.nan), "finite"),
        (lambda s, f: s.segment(f, costs=random_costs(0)), "3 classes"),
        (lambda s, f: s.segment(f, costs=random_costs(0, 2) * np.nan), "costs"),
        (lambda s, f: s.segment(f, logits=np.zeros((2, *SHAPE))), "classes last"),
        (lambda s, f: s.segment(f, probabilities=f[..., 0]), "from 0 to 1"),
        (lambda s, f: s.segment(f, logits=f, costs=f), "only one"),
        (lambda s, f: s.scribble([[0, 0]], 2), "label 2"),
        (lambda s, f: s.scribble([[0, 0], [17, 0]], 1), "row 17"),
        (lambda s, f: s.scribble([[-1, 0]], 1), "rows and columns"),
        (lambda s, f: s.scribble(np.nonzero(np.eye(2)), 1), "column_stack"),
        (lambda s, f: s.scribble(np.ones(SHAPE, int), 1), "booleans"),
        (lambda s, f: s.scribble(np.ones(SHAPE, bool)), "its label"),
        (lambda s, f: s.erase(np.ones((3, 3), bool)), "shape"),
        (lambda s, f: s.segment(f, logits=f[..., 0] > 99), "booleans"),
        (lambda s, f: s.segment(f, costs=f[..., :2] > 99), "booleans"),
        (lambda s, f: s.segment(np.ma.masked_less(f, 99)), "masked"),
        (lambda s, f: s.segment(f, costs=np.ma.masked_less(random_costs(0, 2), 1)), "masked"),
        (lambda s, f: s.scribble(np.ma.masked_equal(scene(0)[1], 0)), "masked"),
        (lambda s, f: s.scribble(np.ma.masked_less(f[..., 0], 99) > 0, 1), "masked"),
        (lambda s, f: s.erase(np.ma.masked_less(f[..., 0], 99) > 0), "masked"),
        (lambda s, f: s.scribble(pd.DataFrame({"x": [3], "y": [5]}), 1), "'x' first"),
        (lambda s, f: s.erase(pd.Series({"column": 3, "row": 5})), "'column' first"),
    ],
)
def test_a_refused_call_changes_nothing(call, cause):
    stream, twin = taught(temporal=1), taught(temporal=1)
    for each in (stream, twin):
        each.segment(scene(0)[0])
    with pytest.raises(ValueError, match=cause):
        call(stream, scene(4)[0])
    assert stream.segment(scene(1)[0]).energy == twin.segment(scene(1)[0]).energy


def test_a_refused_first_frame_fixes_nothing():
    stream = Segmenter()
    with pytest.raises(ValueError, match="scribble on two classes"):
        stream.segment(np.zeros((4, 4)))
    stream.scribble([[0, 0]], 5)
    with pytest.raises(ValueError, match="label 5"):
        stream.segment(np.zeros((4, 4)), costs=np.zeros((4, 4, 2)))
    stream.erase()
    assert stream.segment(scene(0)[0], costs=random_costs(0)).mask.shape == SHAPE


@pytest.mark.parametrize(
    "option", [{"smoothness": -1}, {"temporal": np.inf}, {"budget": np.nan}, {"colours": 1}, {"neighbours": 6}]
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Segmenter(**option)


@pytest.mark.parametrize("colours", [2, 3])
def test_memory_is_flat(colours):
    stream, frames = Segmenter(colours=colours, temporal=1), [scene(time)[0] for time in range(5)]

    def memory_after(count):
        for time in range(count):
            stream.segment(frames[time % 5])
        gc.collect()
        sys._clear_type_cache()  # bounded, but slow to fill with the attribute names that compiled calls look up
        return tracemalloc.get_traced_memory()[0]

    memory_after(20)
    tracemalloc.start()
    try:
        settled = memory_after(20)
        assert memory_after(200) < settled + 20_000
    finally:
        tracemalloc.stop()


def test_seeds_written_as_huge_rewards_do_not_loosen_the_gap():
    rng = np.random.default_rng(0)
    frame, costs = np.zeros((60, 60)), 6 * rng.random((60, 60, 3))
    rewarded, seeded = costs.copy(), costs.copy()
    rewarded[::10, ::10, 0], seeded[::10, ::10, 1:] = -1e12, np.inf
    reference = dyninf.grid(seeded, dyninf.Potts(), dyninf.contrast_weights(frame, 2))
    energies = [reference.energy(Segmenter().segment(frame, costs=each).mask) for each in (rewarded, seeded)]
    assert energies[0] == pytest.approx(energies[1], rel=1e-3)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_stream_goes_on_when_mapped_from_disk(mode, tmp_path):
    def advance(background, stream, time):
        frame = scene(time)[0]
        return stream.segment(frame, costs=background.costs(frame)).energy

    path, original = tmp_path / "saved", (Background(scene(time)[0] for time in range(7)), Segmenter(temporal=0.5))
    advance(*original, 0)
    joblib.dump(original, path)
    saved, mapped = path.read_bytes(), joblib.load(path, mmap_mode=mode)
    assert [advance(*mapped, time) for time in (1, 2)] == [advance(*original, time) for time in (1, 2)]
    assert path.read_bytes() == saved
