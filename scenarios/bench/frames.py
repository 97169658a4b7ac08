"""T9 and T10: a frame of video, which replaces every cost and weight, against TRW-S, gco and PyMaxflow."""

import importlib.util
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np

import dyninf
from scenarios import workloads
from scenarios.bench import peers
from scenarios.bench.rows import Row, Settings, Target, UnavailableError
from scenarios.bench.timing import PATIENCE_SECONDS, median, timed
from scenarios.workloads import Floats, GridProblem

SHAPE = (288, 384)
FIRST_FRAME, OTHER_FIRST_FRAME = 100, 500
FRAMES = 8  # timed, after one that both sides settle on
CLIPS = ("plain", "noisy", "moving camera")
NOISE = 2.0
DRIFT = (1, 2)  # pixels a frame, down and right
GAP = 1e-4
MOST_ITERATIONS = 100
GCO_STRIDE = 3  # gco starts afresh and is slow, so it is timed on every third frame


def _require(module: str, package: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise UnavailableError(f"it needs the package {package}")


def _pictures(clip: str, settings: Settings) -> list[Floats]:
    path = settings.data / "video" / "vtest.avi"
    if not path.exists():
        raise UnavailableError(f"{path} is missing")
    _require("av", "av")
    import av

    height, width = (max(2, round(side * settings.scale)) for side in SHAPE)
    down, right = DRIFT if clip == "moving camera" else (0, 0)
    first = OTHER_FIRST_FRAME if settings.other else FIRST_FRAME
    rng, pictures = np.random.default_rng(0), []
    with av.open(str(path)) as container:
        for index, frame in enumerate(islice(container.decode(video=0), first, first + FRAMES + 1)):
            whole = frame.to_ndarray(format="rgb24", height=height + FRAMES * down, width=width + FRAMES * right)
            picture = whole[index * down :, index * right :][:height, :width].astype(float)
            pictures.append(picture + rng.normal(0, NOISE, picture.shape) if clip == "noisy" else picture)
    return pictures


def _problems(pictures: list[Floats], colours: int) -> list[GridProblem]:
    palette = workloads.kmeans_palette(pictures[0], colours)
    return [workloads.colour_problem(picture, palette) for picture in pictures]


def _stream(
    problems: list[GridProblem], settings: Settings, gap: float | None, *, reweigh: bool = True
) -> tuple[float, list[dyninf.Result]]:
    """The median seconds from a frame's edits to its labels, and the result of each frame but the first."""
    engine = settings.engine(problems[0].model())

    def answer(costs: Floats, weights: Floats) -> tuple[dyninf.Result, Any]:
        engine.set_unaries(None, costs)
        if reweigh:
            engine.set_weights(None, weights)
        result = engine.solve(gap=gap, time_limit=PATIENCE_SECONDS)
        return result, result.labels

    runs = [timed(answer, problem.costs, problem.edge_weights) for problem in problems][1:]
    return median(seconds for seconds, _ in runs), [result for _, (result, _) in runs]


def _warm_trws(problems: list[GridProblem]) -> list[peers.Iteration]:
    """Where TRW-S stops on each frame but the first. It is not charged for taking in the new costs."""
    peer, stops = peers.trws_on_potts(problems[0]), []
    assert peer.weight is not None
    peer.iterate(MOST_ITERATIONS)
    for problem in problems[1:]:
        peer.unary[:], peer.weight[:] = problem.costs.ravel(), problem.edge_weights
        for iteration in peers.iterations(peer, MOST_ITERATIONS):
            if iteration.gap <= GAP:
                break
        stops.append(iteration)
    return stops


def many_labels(settings: Settings) -> Iterator[Row]:
    for clip in CLIPS:
        pictures = _pictures(clip, settings)
        for colours in (5, 21):
            problems, work = _problems(pictures, colours), f"{clip}, {colours} colours"
            seconds, results = _stream(problems, settings, GAP)
            worst = max(result.gap for result in results)
            stops = _warm_trws(problems)
            note = (
                f"worst gap {worst:.1e}; TRW-S takes {median(stop.count for stop in stops):g} iterations, "
                f"worst gap {max(stop.gap for stop in stops):.1e}"
            )
            peer_seconds, reached = median(stop.seconds for stop in stops), worst <= GAP
            yield Row(f"{work}; warm TRW-S", seconds, peer_seconds, Target(3, reached), Target(5, reached), note)

            sampled = list(zip(problems[1:], results, strict=True))[::GCO_STRIDE]
            runs = [peers.alpha_expansion(problem) for problem, _ in sampled]
            excess = max(
                result.energy / problem.model().energy(labels) - 1
                for (problem, result), (_, labels) in zip(sampled, runs, strict=True)
            )
            note = f"energy at worst {excess:+.1e} against gco's"
            yield Row(f"{work}; gco", seconds, median(run[0] for run in runs), Target(10, reached), note=note)


def _maxflow_edges(problem: GridProblem, by_grid: bool) -> tuple[float, Any]:
    """The seconds to give PyMaxflow the edges, by one of its two bulk calls, and its graph."""
    import maxflow

    ids, weights = problem.node_ids, problem.edge_weights
    first, second = np.ascontiguousarray(problem.edges.T)
    down, right = np.pad(problem.weights[0], ((0, 1), (0, 0))), np.pad(problem.weights[1], ((0, 0), (0, 1)))
    below = np.array([[0, 0, 0], [0, 0, 0], [0, 1, 0]])

    def build() -> Any:
        graph = maxflow.Graph[float](ids.size, len(weights))
        graph.add_nodes(ids.size)
        if by_grid:
            graph.add_grid_edges(ids, down, below, symmetric=True)
            graph.add_grid_edges(ids, right, below.T, symmetric=True)
        else:
            graph.add_edges(first, second, weights, weights)
        return graph

    return timed(build)


def _cut(graph: Any, ids: Any, costs: Floats, marked: Any = None) -> Any:
    """Add `costs` to the terminals and cut; with `marked` nodes, on the trees of the last cut."""
    graph.add_grid_tedges(ids, costs[..., 1], costs[..., 0])
    if marked is not None and marked.size:
        graph.mark_grid_nodes(marked)
    graph.maxflow(reuse_trees=marked is not None)
    return graph.get_grid_segments(ids)


def _fresh_cuts(problems: list[GridProblem], by_grid: bool) -> list[tuple[float, Any]]:
    runs = []
    for problem in problems[1:]:
        building, graph = _maxflow_edges(problem, by_grid)
        cutting, labels = timed(_cut, graph, problem.node_ids, problem.costs)
        runs.append((building + cutting, labels))
    return runs


def _reused_cuts(problems: list[GridProblem]) -> list[tuple[float, Any]]:
    """PyMaxflow is handed the differences of the costs, and which nodes have any, for free."""
    ids, (_, graph) = problems[0].node_ids, _maxflow_edges(problems[0], by_grid=False)
    _cut(graph, ids, problems[0].costs)
    deltas = [now.costs - before.costs for before, now in pairwise(problems)]
    return [timed(_cut, graph, ids, delta, ids[delta.any(axis=-1)]) for delta in deltas]


def two_labels(settings: Settings) -> Iterator[Row]:
    """PyMaxflow can reuse its trees only while the weights stay, so that case has a row of its own."""
    _require("maxflow", "PyMaxflow")
    for clip in CLIPS:
        following = _problems(_pictures(clip, settings), 2)
        fixed = [replace(problem, weights=following[0].weights) for problem in following]
        for problems, reweigh in ((following, True), (fixed, False)):
            seconds, results = _stream(problems, settings, None, reweigh=reweigh)
            modes = {"fresh by edges": _fresh_cuts(problems, False), "fresh by grid": _fresh_cuts(problems, True)}
            if not reweigh:
                modes["reused trees"] = _reused_cuts(problems)
            times = {mode: median(run[0] for run in runs) for mode, runs in modes.items()}
            fastest = modes[min(times, key=times.__getitem__)]
            difference = max(
                abs(result.energy / problem.model().energy(labels.astype(int)) - 1)
                for problem, result, (_, labels) in zip(problems[1:], results, fastest, strict=True)
            )
            exact = difference <= 1e-9 and all(result.status == "optimal" for result in results)
            timings = ", ".join(f"{mode} {time * 1e3:.3g} ms" for mode, time in times.items())
            work = f"{clip}, weights {'follow the frames' if reweigh else 'fixed'}; PyMaxflow"
            note = f"energies differ by {difference:.0e}; {timings}"
            yield Row(work, seconds, min(times.values()), Target(1, exact), Target(2, exact), note)
