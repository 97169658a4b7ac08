"""T11: inference in the second half of training, with warm engines against a new engine for every solve."""

import statistics
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from scenarios import noisy_pictures, snakes
from scenarios.bench.rows import Row, Settings, Target, UnavailableError

if TYPE_CHECKING:
    from dyninf.learning import StructuredSVM

PASSES = 40
SWEEPS = (1, 2, 4, 8, 16, 32, 64, None)  # the efforts that each side may choose from
EQUAL = 0.01  # a final objective counts as equal within this share of the reference's


class Training(NamedTuple):
    seconds: float
    objective: float


def _train(svm: "StructuredSVM", task: snakes.Task, **changes: Any) -> Training:
    svm.set_params(**changes).fit(*task)
    return Training(sum(record["inference_seconds"] for record in svm.history_[svm.max_iter // 2 :]), svm.objective_)


def _rows(work: str, svm: "StructuredSVM", task: snakes.Task, repeats: int) -> Iterator[Row]:
    svm.set_params(max_iter=PASSES, check_every=PASSES, inference_gap=0.01)
    warm, cold = (_train(svm, task, inference_sweeps=None, cache_size=size) for size in (1024, 0))
    goal = (1 + EQUAL) * cold.objective

    def row(name: str, ours: Training, peer: Training, note: str) -> Row:
        equal = ours.objective <= goal
        note += f"; objectives {ours.objective:.4g} and {peer.objective:.4g}"
        return Row(f"{work}, {name}", ours.seconds, peer.seconds, Target(3, equal), Target(10, equal), note)

    def cheapest(size: float) -> tuple[Training, int | None]:
        for sweeps in SWEEPS:
            if (first := _train(svm, task, inference_sweeps=sweeps, cache_size=size)).objective <= goal:
                break
        times = [first.seconds, *(_train(svm, task).seconds for _ in range(repeats - 1))]
        return Training(statistics.median(times), first.objective), sweeps

    yield row("no limit on sweeps", warm, cold, "one run")
    (warm, warm_sweeps), (cold, cold_sweeps) = cheapest(1024), cheapest(0)
    yield row("each side's fewest sweeps", warm, cold, f"{warm_sweeps} and {cold_sweeps} sweeps")


def warm_against_cold(settings: Settings) -> Iterator[Row]:
    side, seed = max(8, round(100 * settings.scale)), int(settings.other)
    try:
        for_pictures, for_snakes = noisy_pictures.learner(side), snakes.learner(C=0.1)
    except ImportError as error:
        raise UnavailableError(str(error)) from error
    yield from _rows(
        f"{side}x{side} pictures", for_pictures, noisy_pictures.generated(10, side, seed), settings.repeats
    )
    file, count = settings.data / "learning" / "snakes.npz", max(4, round(200 * settings.scale**2))
    from_file = file.exists() and not settings.other
    examples, labels = snakes.read(file)[0] if from_file else snakes.generated(count, seed)
    work = "snakes" if from_file else "generated snakes"
    yield from _rows(work, for_snakes, (examples[:count], labels[:count]), settings.repeats)
