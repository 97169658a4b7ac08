"""T8: one step of a search (clamp, solve, undo), against warm TRW-S to the same rise in the bound.

The goal is 99% of the smaller of the two rises: ours after a full solve, and TRW-S's after 50 more
iterations. TRW-S stops at the first iteration that reaches it, and is charged for no decoding and no undo.
"""

import time
from collections.abc import Iterator

import numpy as np

import dyninf
from scenarios import designs
from scenarios.bench import cold, peers
from scenarios.bench.rows import Row, Settings, Target
from scenarios.bench.timing import median, timed
from scenarios.bench.trws import TRWS

WARMING_ITERATIONS, STEP_ITERATIONS = 300, 50
STEPS_PER_REPEAT = 5


def _step(engine: dyninf.Engine, node: int, label: int, cutoff: float | None) -> tuple[float, float]:
    started = time.perf_counter()
    with engine.branch():
        engine.clamp(node, label)
        bound = engine.solve(cutoff=cutoff).bound
    return time.perf_counter() - started, bound


def _peer_step(peer: TRWS, node: int, label: int) -> tuple[np.ndarray, np.ndarray]:
    """The seconds so far and the bound, after each iteration."""
    unary, messages = peer.unary.copy(), peer.message.copy()
    row = peer.unary[peer.unary_at[node] : peer.unary_at[node + 1]]
    row[np.arange(len(row)) != label] = peers.LARGE_COST
    seconds, bounds = np.transpose([timed(peer.iterate) for _ in range(STEP_ITERATIONS)])
    peer.unary[:], peer.message[:] = unary, messages
    return seconds.cumsum(), bounds


def _rows(name: str, model: dyninf.Model, settings: Settings) -> Iterator[Row]:
    engine, peer = settings.engine(model), peers.trws_on_tables(model)
    root, peer_root = engine.solve(gap=0), peer.iterate(WARMING_ITERATIONS)
    steps, theirs = [], []
    choices = np.flatnonzero(model.label_counts > 1)
    for node in np.random.default_rng(0).choice(choices, STEPS_PER_REPEAT * settings.repeats):
        bounds = np.array(engine.label_bounds(node))
        bounds[root.labels[node]] = np.inf
        label = int(bounds.argmin())  # the most promising other child
        bound = _step(engine, node, label, None)[1]
        peer_seconds, peer_bounds = _peer_step(peer, node, label)
        rise = 0.99 * min(bound - root.bound, peer_bounds[-1] - peer_root)
        steps.append((node, label, root.bound + rise))
        theirs.append(peer_seconds[(peer_bounds >= peer_root + rise).argmax()])
    # One after another, as in a search. Between the peer's iterations, ours would start with the interpreter evicted.
    to_goal = [_step(engine, *step)[0] for step in steps]
    settled = [_step(engine, node, label, None)[0] for node, label, _ in steps]
    note = f"root bounds {root.bound:.3f} and {peer_root:.3f}; with no cutoff {median(settled) * 1e3:.3g} ms"
    yield Row(f"{name}: clamp, solve, undo; warm TRW-S", median(to_goal), median(theirs), Target(10), Target(30), note)


def search_steps(settings: Settings) -> Iterator[Row]:
    folder = settings.uai_folder()
    for file in (*(cold.OTHER_DENSE_FILES if settings.other else cold.DENSE_FILES)[:2], "protein_design/1aho.LG.xz"):
        yield from _rows((folder / file).name.split(".")[0], dyninf.read(folder / file), settings)
    yield from _rows("design-like", designs.design_like(seed=int(settings.other)), settings)
