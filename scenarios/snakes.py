"""Learn to number the cells of a snake from 1 to 10, given only the direction from each cell to the next."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dyninf import learning

Pictures = list[NDArray[Any]]
Task = tuple[list[learning.Example], Pictures]

LENGTH = 10
STEPS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])  # colours 1 to 4 of a generated snake; 0 is the background
BACKGROUND = (0, 0, 255)
# The best by 4-fold cross-validation on the training set; docs/scenarios.md lists the candidates.
SETTINGS: dict[str, Any] = {"C": 0.1, "max_iter": 30, "inference_sweeps": 4, "inference_gap": 0.1}


def random_snake(rng: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
    """The colours and labels of a walk that does not cross itself, with a margin of one cell."""
    while True:
        moves = rng.integers(4, size=LENGTH)
        cells = np.cumsum(STEPS[moves], axis=0) - STEPS[moves]
        if len(np.unique(cells, axis=0)) == LENGTH:
            break
    cells += 1 - cells.min(axis=0)
    colours, labels = np.zeros((2, *(cells.max(axis=0) + 2)), np.int64)
    moves[-1] = moves[-2]
    colours[*cells.T], labels[*cells.T] = moves + 1, np.arange(1, LENGTH + 1)
    return colours, labels


def generated(count: int, seed: int) -> Task:
    rng = np.random.default_rng(seed)
    snakes = [random_snake(rng) for _ in range(count)]
    return [example(colours) for colours, _ in snakes], [labels for _, labels in snakes]


def read(path: Path) -> tuple[Task, Task]:
    """The training set and the test set of a file with arrays named like train_image_000 and train_labels_000."""
    with np.load(path) as file:
        arrays = {name: file[name] for name in sorted(file)}

    def named(prefix: str) -> Pictures:
        if not (found := [array for name, array in arrays.items() if name.startswith(prefix)]):
            raise ValueError(f"{path} has no array named {prefix}_*")
        return found

    seen = np.unique(np.concatenate([image.reshape(-1, 3) for image in named("train_image")]), axis=0)
    palette = np.array([BACKGROUND, *seen[(seen != BACKGROUND).any(axis=1)]])
    if len(palette) != 5:
        raise ValueError(f"{path} has {len(palette) - 1} colours beside blue, but snakes have 4")

    def task(part: str) -> Task:
        colours = [(image[:, :, None] == palette).all(axis=-1).argmax(axis=-1) for image in named(f"{part}_image")]
        return list(map(example, colours)), named(f"{part}_labels")

    return task("train"), task("test")


def example(colours: NDArray[Any]) -> learning.Example:
    """A node has the one-hot colours of its 3x3 window; an edge has both ends' features, apart for each direction."""
    windows = sliding_window_view(np.pad(colours, 1), (3, 3))
    return learning.grid(np.eye(5)[windows].reshape(*colours.shape, -1), _both_ends)


def _both_ends(first: NDArray[Any], second: NDArray[Any], directions: NDArray[Any]) -> NDArray[Any]:
    features: NDArray[Any] = directions[:, :, None] * np.hstack([first, second])[:, None, :]
    return features.reshape(len(first), -1)


def learner(**changes: Any) -> "learning.StructuredSVM":
    return learning.StructuredSVM(**SETTINGS | changes)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m scenarios.snakes", description=__doc__)
    parser.add_argument("--data", type=Path, help="snakes.npz; by default snakes are generated")
    parser.add_argument("--snakes", type=int, default=200, help="how many to generate for training; half as many test")
    parser.add_argument("--passes", type=int, default=SETTINGS["max_iter"], help="over the training set")
    parser.add_argument("--validate", action="store_true", help="cross-validate on the training set; test nothing")
    options = parser.parse_args(arguments)
    if options.snakes < 4 or options.passes < 1:
        parser.error("--snakes must be at least 4, and --passes at least 1")
    try:
        generate = options.data is None
        train, test = (
            (generated(options.snakes, 0), generated(options.snakes // 2, 1)) if generate else read(options.data)
        )
    except (OSError, ValueError) as error:
        parser.error(str(error))

    svm = learner(max_iter=options.passes, check_every=options.passes)
    if options.validate:
        from sklearn.model_selection import cross_val_score

        print(f"4-fold accuracy on the training set {cross_val_score(svm, *train, cv=4).mean():.4f}")
        return
    started = time.perf_counter()
    svm.set_params(verbose=True).fit(*train)
    print(f"{svm.n_iter_} passes over {len(train[0])} snakes in {time.perf_counter() - started:.1f} s")
    print(f"objective {svm.objective_:.4g}, duality gap {svm.duality_gap_:.4g}")
    print(f"test accuracy {svm.score(*test):.4f}")


if __name__ == "__main__":
    main()
