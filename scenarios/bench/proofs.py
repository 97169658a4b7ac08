"""T7: proofs of optimality on the corpus, beside toulbar2's."""

import math
import statistics
from collections.abc import Iterator

import dyninf
from scenarios.bench import toulbar2
from scenarios.bench.corpus import instances, reaches
from scenarios.bench.rows import Row, Settings, Target

SECONDS = 20
SHORTEST_COMPARED = 0.01  # seconds of toulbar2's


def proofs(settings: Settings) -> Iterator[Row]:
    """Neither side's time includes reading or building. A file that we leave unproved counts as the limit."""
    corpus = instances(settings)
    toulbar2.require()
    ours, theirs, wrong, times = set(), set(), [], {}
    for instance in corpus:
        model, name = instance.model(), instance.name
        peer = instance.by_toulbar2(model, SECONDS)
        engine = dyninf.Engine(model, threads=settings.threads, seed=int(settings.other))
        result = engine.solve(exact=True, time_limit=SECONDS)
        if result.status in ("optimal", "infeasible"):
            ours.add(name)
        if not reaches(result.bound, min(instance.best_energy, peer.energy)):
            wrong.append(name)
        if peer.proved:
            theirs.add(name)
            if peer.seconds >= SHORTEST_COMPARED:
                times[name] = result.seconds, peer.seconds
    yield Row(
        f"files proved in {SECONDS} s, of those that toulbar2 proves",
        len(ours & theirs),
        len(theirs),
        Target(0.9, not wrong),
        Target(1, not wrong),
        f"only toulbar2: {_listed(theirs - ours)}; only we: {_listed(ours - theirs)}; wrong: {_listed(set(wrong))}",
        unit="files",
    )
    slower = {f"{name} {own / peer:.1f}x" for name, (own, peer) in times.items() if own > peer}
    yield Row(
        f"time to a proof, geometric mean over the {len(times)} files that take toulbar2 10 ms or more",
        statistics.geometric_mean(own for own, _ in times.values()) if times else math.nan,
        statistics.geometric_mean(peer for _, peer in times.values()) if times else math.nan,
        None,
        Target(2, not wrong),
        f"slower on: {_listed(slower)}",
    )


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "none"
