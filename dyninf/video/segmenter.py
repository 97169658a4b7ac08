"""`Segmenter`: one engine, given the costs and weights of each frame in turn."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Floats, Ints, clock, entry
from dyninf.api import Engine
from dyninf.engine.result import Result, Status
from dyninf.model import Potts, checks
from dyninf.model.grid import flat_contrast_weights, grid, squared_distances, weigh_distances
from dyninf.model.limits import MAX_LABELS
from dyninf.video.colours import MOST_SCRIBBLED_CLASSES, Histograms, Palette
from dyninf.video.inputs import as_pixels, given_costs
from dyninf.video.levels import size_of
from dyninf.video.scribbles import NONE, Scribbles, Stroke

_HUGE = 100.0  # times an ordinary energy
_WEIGHT_FLOOR = 0.2
_LARGEST_STRENGTH = 1e30


@dataclass(frozen=True)
class Step:
    """The answer for one frame. `energy`, `bound`, `gap` and `status` are as in `dyninf.Result`."""

    mask: Ints  # (H, W): the class of each pixel
    energy: float
    bound: float
    gap: float
    status: Status
    changed: Ints  # row-major ids of the pixels relabelled since the previous frame; all of them in the first
    seconds: float  # of the whole call, compiling aside


class Segmenter:
    """Labels each pixel of a stream of frames, reusing the work of the frame before.

    A frame's costs are the scores passed with it; or else come from `colours`; or else from the
    colours under the scribbles. A refused call raises ValueError and changes nothing.

    smoothness: the scale of the contrast weights between neighbouring pixels.
    temporal: the cost of leaving the previous frame's class. It fades to 0 where the pixel's colour changed.
    budget: seconds for one call of `segment`. Unfinished work is carried into the next frame.
    gap: a frame is done at this relative gap between energy and bound.
    colours: use this many k-means colours of the first frame that is not blank as the classes, darkest first.
    hold: whether scribbles stay hard constraints until erased, or bind one frame only. By default they
        bind one frame if the costs are learnt from them, since objects move away, and otherwise stay.
    neighbours: 4 or 8.
    threads, seed: as for `Engine`. The seed also fixes k-means.
    """

    def __init__(
        self,
        *,
        smoothness: float = 2.0,
        temporal: float = 0.0,
        budget: float | None = None,
        gap: float | None = 1e-4,
        colours: int | None = None,
        hold: bool | None = None,
        neighbours: int = 4,
        threads: int | None = None,
        seed: int = 0,
    ) -> None:
        checks.check_choice("neighbours", neighbours, (4, 8))
        checks.check_choice("hold", hold, (True, False, None))
        self._smoothness, self._temporal = _as_strength("smoothness", smoothness), _as_strength("temporal", temporal)
        self._budget = math.inf if budget is None else checks.as_option("budget", budget)
        self._gap = None if gap is None else checks.as_option("gap", gap)
        self._colours = None if colours is None else checks.as_whole_number("colours", colours, 2, 256)
        self._threads = None if threads is None else checks.as_whole_number("threads", threads, 1)
        self._seed = checks.as_whole_number("seed", seed, 0)
        self._hold, self._neighbours = hold, neighbours
        self._early_strokes: list[Stroke] = []  # drawn before the first frame
        self._state: _State | None = None
        self._palette: Palette | None = None
        self._histograms: Histograms | None = None

    @property
    def classes(self) -> int | None:
        """The number of classes, which the first frame fixes."""
        return self._colours if self._state is None else self._state.classes

    def scribble(self, pixels: ArrayLike, label: int | None = None) -> None:
        """Hold `pixels` to `label` in the next frame, and learn their colours in the latest (or else the first).

        `pixels` is an (H, W) boolean mask or (n, 2) rows and columns. With no `label` it is an (H, W)
        image of labels, negative where there is no scribble.
        """
        if label is None:
            stroke = Stroke.of_image(pixels)
        else:
            stroke = Stroke.of_label(pixels, checks.as_whole_number("label", label, 0, MAX_LABELS - 1))
        if self.classes is not None:
            _check_label(int(stroke.labels.max(initial=0)), self.classes)
        self._draw(stroke)

    def erase(self, mask: ArrayLike | None = None) -> None:
        """Remove the scribbles on some pixels, or all. A class with no scribble left keeps the colours it had."""
        if mask is not None:
            self._draw(Stroke.of_label(mask, NONE))
        elif self._state is None:
            self._early_strokes.clear()
        else:
            self.erase(np.ones(self._state.pixels.shape[:2], bool))

    def segment(
        self,
        frame: ArrayLike,
        *,
        probabilities: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        costs: ArrayLike | None = None,
    ) -> Step:
        """Label the next frame: (H, W) grey, or (H, W, 3) or (H, W, 4), whose alpha is ignored.

        Scores are (H, W, classes), or (H, W) for class 1 of two. A probability counts as at least
        1e-12; a logit of ``-inf`` or a cost of ``inf`` forbids.
        """
        started, state = clock(), self._state
        pixels = as_pixels(frame)
        if state is not None and pixels.shape != state.pixels.shape:
            raise ValueError(
                f"this frame is {_describe(pixels)}, but the earlier ones are {_describe(state.pixels)}: "
                "convert it, or start a new Segmenter"
            )
        scribbles = self._first_scribbles(pixels) if state is None else state.scribbles
        unaries = given_costs(pixels.shape[:2], probabilities, logits, costs)
        taught = unaries is None and self._colours is None
        if unaries is None:
            unaries = self._learn(pixels, scribbles).costs(pixels)
        elif self.classes not in (None, unaries.shape[-1]):
            raise ValueError(f"the scores have {unaries.shape[-1]} classes, but this Segmenter has {self.classes}")
        weights, _, contrast = flat_contrast_weights(pixels, self._smoothness, _WEIGHT_FLOOR, self._neighbours)

        if state is None:
            _check_label(max(scribbles.samples, default=0), unaries.shape[-1])
            model = grid(unaries, Potts(), neighbours=self._neighbours)
            engine = Engine(model, threads=self._threads, seed=self._seed)
            state = self._state = _State(engine, unaries.shape[-1], pixels, scribbles)
            self._early_strokes.clear()
        else:
            if self._temporal and state.mask is not None:
                unaries = _with_inertia(unaries, state.mask, state.pixels, pixels, contrast, self._temporal)
            state.engine.set_unaries(None, unaries)
        state.engine.set_weights(None, weights)
        state.pixels = pixels
        state.apply_scribbles()
        state.sent_before = state.engine.messages_sent()
        result = state.solve(self._gap, started + self._budget)
        changed, ordinary_energy = result.changed, max(self._smoothness, 1.0) * state.engine.n_nodes
        if self._gap and result.status == "gap" and abs(result.energy) > _HUGE * ordinary_energy:
            # Huge costs, such as seeds written as rewards, would let any mask meet a gap relative to the energy.
            result = state.solve(self._gap * ordinary_energy / abs(result.energy), started + self._budget)
            changed = changed if state.mask is None else np.flatnonzero(result.labels.reshape(-1) != state.mask)
        mask = result.labels
        state.mask = mask.astype(np.int64).reshape(-1)
        if taught if self._hold is None else not self._hold:
            state.scribbles = state.scribbles.lifted()
        seconds = clock() - started
        if result.status == "time_limit":
            state.overrun = min(max(0.0, state.overrun + (seconds - self._budget) / 2), self._budget / 2)
        return Step(mask, result.energy, result.bound, result.gap, result.status, changed, seconds)

    def messages(self) -> Ints:
        """(H, W): how many messages each pixel received for the latest frame, which shows where the work went."""
        if self._state is None:
            raise ValueError("there are no messages yet: segment a frame first")
        sent = self._state.engine.messages_sent() - self._state.sent_before
        return np.reshape(sent, self._state.pixels.shape[:2])

    def _draw(self, stroke: Stroke) -> None:
        if self._state is None:
            self._early_strokes.append(stroke)
        else:
            self._state.scribbles = self._state.scribbles.drawn(stroke, self._state.pixels)
        self._histograms = None

    def _first_scribbles(self, pixels: Floats) -> Scribbles:
        scribbles = Scribbles.blank(pixels)
        for stroke in self._early_strokes:  # what is erased this early has taught nothing
            scribbles = Scribbles(scribbles.labels, scribbles.colours, scribbles.held, {}).drawn(stroke, pixels)
        return scribbles

    def _learn(self, pixels: Floats, scribbles: Scribbles) -> Palette | Histograms:
        if self._colours is not None:
            if self._palette is None or self._palette.is_blank or self._state is None:
                self._palette = Palette(pixels, self._colours, self._seed)
            return self._palette
        if self._histograms is None or self._state is None:
            if len(scribbles.samples) < 2:
                raise ValueError(
                    "there is nothing to tell classes apart by: pass probabilities, logits or costs, "
                    "set colours=K, or scribble on two classes or more"
                )
            count = self.classes or max(scribbles.samples) + 1
            if count > MOST_SCRIBBLED_CLASSES:
                raise ValueError(
                    f"the labels run to {count - 1}, but scribbles teach at most {MOST_SCRIBBLED_CLASSES} classes: "
                    "number them from 0"
                )
            self._histograms = Histograms(scribbles.samples, count, scribbles.darkest, scribbles.brightest)
        return self._histograms


class _State:
    """The engine and the latest frame of a segmenter, which exist from the first frame on."""

    def __init__(self, engine: Engine, classes: int, pixels: Floats, scribbles: Scribbles) -> None:
        self.engine, self.classes, self.pixels, self.scribbles = engine, classes, pixels, scribbles
        self.clamped = np.full_like(scribbles.held, NONE)
        self.mask: Ints | None = None
        self.sent_before = engine.messages_sent()
        self.overrun = 0.0  # seconds by which a call outlasts the solve's time limit

    def solve(self, gap: float | None, deadline: float) -> Result:
        time_left = max(1e-9, deadline - self.overrun - clock())  # a limit of 0 would do nothing
        return self.engine.solve(gap=gap, time_limit=time_left)

    def apply_scribbles(self) -> None:
        held = self.scribbles.held
        if held is not self.clamped:
            differs = held != self.clamped
            if (freed := np.flatnonzero(differs & (held == NONE))).size:
                self.engine.release(freed)
            if (bound := np.flatnonzero(differs & (held != NONE))).size:
                self.engine.clamp(bound, held[bound])
            self.clamped = held


def _as_strength(name: str, value: float) -> float:
    if (strength := checks.as_option(name, value)) > _LARGEST_STRENGTH:
        raise ValueError(f"{name} is {value!r}: it must be at most {_LARGEST_STRENGTH:g}")
    return strength


def _check_label(label: int, classes: int) -> None:
    if label >= classes:
        raise ValueError(f"a scribble has label {label}, but this Segmenter's classes run from 0 to {classes - 1}")


def _describe(pixels: Floats) -> str:
    return f"{size_of(pixels)} {'grey' if pixels.shape[-1] == 1 else 'colour'}"


def _with_inertia(costs: Floats, mask: Ints, before: Floats, now: Floats, contrast: float, strength: float) -> Floats:
    """Return `costs` plus a Potts term to the previous `mask`, weighted by contrast in time with no floor."""
    weights, total = np.empty(len(mask)), np.empty_like(costs)
    squared_distances(before.reshape(-1), now.reshape(-1), now.shape[-1], weights)
    _charge_changes(costs.reshape(-1), mask, weigh_distances(weights, contrast, strength, 0.0), total.reshape(-1))
    return total


@entry
def _charge_changes(costs: Floats, mask: Ints, weights: Floats, total: Floats) -> None:
    """Write into `total` (n * K,) the `costs` (n * K,), plus `weights` (n,) at every label but that of `mask` (n,)."""
    classes = len(costs) // len(mask)
    for pixel in range(len(mask)):
        for index in range(pixel * classes, (pixel + 1) * classes):
            total[index] = costs[index] + weights[pixel]
        kept = pixel * classes + mask[pixel]
        total[kept] = costs[kept]
