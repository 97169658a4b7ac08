"""Learn to segment noisy pictures of overlapping discs: the colour of each class, and how much to smooth."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from dyninf import learning
from scenarios.running import save_panels

COLOURS = np.array([(0.3, 0.3, 0.3), (0.8, 0.3, 0.3), (0.3, 0.8, 0.3), (0.3, 0.3, 0.8)])
NOISE, DISCS = 0.35, 9
SETTINGS: dict[str, Any] = {"pairwise": "potts", "max_iter": 40, "inference_gap": 0.01}


def random_picture(rng: np.random.Generator, side: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """A picture and its classes."""
    labels, (rows, columns) = np.zeros((side, side), np.int64), np.indices((side, side)) / side
    for disc in range(DISCS):
        row, column = rng.random(2)
        labels[np.hypot(rows - row, columns - column) < rng.uniform(0.08, 0.25)] = 1 + disc % (len(COLOURS) - 1)
    return COLOURS[labels] + rng.normal(0, NOISE, (side, side, 3)), labels


def example(picture: NDArray[Any]) -> learning.Example:
    """A node has its colour and a bias; an edge has a bias, and how alike its ends are after a blur."""
    blurred = learning.grid(gaussian_filter(picture, (1.5, 1.5, 0)))
    ends = blurred.nodes.matrix[blurred.edges]
    distances = np.square(ends[:, 0] - ends[:, 1]).sum(axis=1)
    alike = np.exp(-distances / (2 * distances.mean()))
    return learning.grid(np.dstack([picture - 0.4, np.ones(picture.shape[:2])]), np.c_[np.ones_like(alike), alike])


def generated(count: int, side: int, seed: int) -> tuple[list[learning.Example], list[NDArray[Any]]]:
    rng = np.random.default_rng(seed)
    pictures = [random_picture(rng, side) for _ in range(count)]
    return [example(picture) for picture, _ in pictures], [labels for _, labels in pictures]


def learner(side: int, **changes: Any) -> "learning.StructuredSVM":
    return learning.StructuredSVM(C=10 / side**2, **SETTINGS | changes)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m scenarios.noisy_pictures", description=__doc__)
    parser.add_argument("--side", type=int, default=100, help="of a picture, in pixels")
    parser.add_argument("--pictures", type=int, default=10, help="for training, and as many for the test")
    parser.add_argument("--passes", type=int, default=SETTINGS["max_iter"], help="the most over the training set")
    parser.add_argument("-o", "--output", type=Path, default="noisy_pictures.png", help="the picture to write")
    options = parser.parse_args(arguments)
    if options.side < 8 or min(options.pictures, options.passes) < 1:
        parser.error("--side must be at least 8, and --pictures and --passes at least 1")

    svm = learner(options.side, max_iter=options.passes, verbose=True)
    svm.fit(*generated(options.pictures, options.side, seed=0))
    picture, truth = random_picture(np.random.default_rng(2), options.side)
    nearest = np.square(picture[:, :, None] - COLOURS).sum(axis=-1).argmin(axis=-1)
    (learned,) = svm.predict([example(picture)])
    panels = {
        "input": picture,
        "nearest colour": COLOURS[nearest],
        "learned": COLOURS[learned],
        "truth": COLOURS[truth],
    }
    save_panels(options.output, {title: 255 * panel for title, panel in panels.items()})
    print(f"on that picture, nearest colour {np.mean(nearest == truth):.4f}, learned {np.mean(learned == truth):.4f}")
    print(f"test accuracy {svm.score(*generated(options.pictures, options.side, seed=1)):.4f}")


if __name__ == "__main__":
    main()
