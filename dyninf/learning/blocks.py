"""An example's block of the SVM's dual: a convex combination of the labellings that inference has found for it.

A labelling is kept as a *corner*: its loss, and its joint features less those of the truth. Moving shares between
corners raises the dual with no inference.
"""

import math
from typing import Annotated, Any

import numpy as np

from dyninf import tuning
from dyninf._jit import Floats, Ints32, Records, Struct, entry, inline, kernel, span
from dyninf.learning.crf import LinearCRF

_CORNER = np.dtype(
    [("at", np.int64), ("entries", np.int64), *((name, float) for name in ("loss", "share", "old_share", "violation"))]
)
_ROUNDING = 1e-9  # of a violation: a labelling that adds less is not kept


class Iterate(Struct):
    """The weights as a shard sees them."""

    unclipped: Floats
    weights: Floats
    first_clipped: int  # from here on, no weight is below 0
    scale: float  # what a unit of a block's features adds to the weights
    scratch: Floats  # zeros, one for each weight


class Block(Struct):
    count: int
    entries: int
    width: int  # of a row of `products`
    corners: Annotated[Records, _CORNER]
    indices: Ints32  # the corners' features that are not 0, end to end
    values: Floats
    products: Floats  # of each two corners' features

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"indices": self.indices[: self.entries], "values": self.values[: self.entries]}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        # A loader may give read-only arrays, and kernels would write to them regardless.
        super().__setstate__({name: np.array(v) if isinstance(v, np.ndarray) else v for name, v in fields.items()})


def new_iterate(crf: LinearCRF, unclipped: Floats, scale: float) -> Iterate:
    if crf.size >= 2**31:
        raise ValueError(f"the model has {crf.size} weights, above the limit of {2**31 - 1}")
    arrays = {"unclipped": unclipped, "weights": crf.project(unclipped), "scratch": np.zeros(crf.size)}
    return Iterate(first_clipped=crf.first_clipped, scale=float(scale), **arrays)


def new_block() -> Block:
    """Return a block whose only corner is the truth, which has no loss and no features."""
    width = tuning.MOST_CORNERS + 1
    block = Block(count=1, width=width, corners=np.zeros(width, _CORNER), products=np.zeros(width**2))
    block.corners["share"][0] = 1.0
    return block


def learn_from(block: Block, iterate: Iterate, features: Floats, loss: float, room: int) -> float:
    """Offer a labelling as a new corner, and `improve`. Then shrink the block to `room` entries, or to one corner."""
    needed = block.entries + int(np.count_nonzero(features != 0))  # booleans are counted much faster
    for name in ("indices", "values"):
        block.reserve(name, needed, block.entries)
    return _learn_from(block, iterate, features, loss, room)


@entry
def _learn_from(block: Block, iterate: Iterate, features: Floats, loss: float, room: int) -> float:
    """Do the work of `learn_from`, in a block that has room for `features` (weights,)."""
    known, mean = violations(block, iterate)
    _append(block, features, loss, 0.0)
    newest = block.corners[block.count - 1]
    newest.violation = loss - _dot(block, block.count - 1, iterate.weights)
    gap = max(known, newest.violation) - mean
    if newest.violation <= known + _ROUNDING * abs(known):
        _remove(block, block.count - 1)
    _shift_shares(block, iterate, gap)
    while block.count == block.width or (block.count > 1 and block.entries > room):
        _shrink(block, iterate.scratch)
    return gap


@entry
def improve(block: Block, iterate: Iterate) -> float:
    """Raise the dual within the known corners. Return the duality gap that they showed before."""
    worst, mean = violations(block, iterate)
    _shift_shares(block, iterate, worst - mean)
    return worst - mean


@entry
def violations(block: Block, iterate: Iterate) -> tuple[float, float]:
    """Update each corner's violation of its margin. Return the largest, and their mean weighted by the shares."""
    worst, mean = -math.inf, 0.0
    for index in range(block.count):
        corner = block.corners[index]
        corner.violation = corner.loss - _dot(block, index, iterate.weights)
        worst, mean = max(worst, corner.violation), mean + corner.share * corner.violation
    return worst, mean


@entry
def add_block(block: Block, total: Floats) -> None:
    """Add to `total` (weights + 1,) the block's features and, in the last entry, its loss."""
    for index in range(block.count):
        corner = block.corners[index]
        _add_corner(block, index, corner.share, total)
        total[len(total) - 1] += corner.share * corner.loss


@kernel
def _shift_shares(block: Block, iterate: Iterate, gap: float) -> None:
    """Take pairwise Frank-Wolfe steps, each from the least violating corner in use to the most violating."""
    corners = span(block.corners, 0, block.count)
    for index in range(block.count):
        corners[index].old_share = corners[index].share
    for _ in range(tuning.MOST_BLOCK_STEPS):
        to = away = 0
        for index in range(block.count):
            corner = corners[index]
            if corner.violation > corners[to].violation:
                to = index
            if corner.share > 0 and (corners[away].share == 0 or corner.violation < corners[away].violation):
                away = index
        slope = corners[to].violation - corners[away].violation
        if slope <= max(tuning.BLOCK_GAP * gap, 0.0):
            break
        gaining, losing = _products_of(block, to), _products_of(block, away)
        curvature = iterate.scale * (gaining[to] - 2 * gaining[away] + losing[away])
        moved = corners[away].share if slope >= curvature * corners[away].share else slope / curvature
        corners[to].share += moved
        corners[away].share -= moved
        for index in range(block.count):
            corners[index].violation -= iterate.scale * moved * (gaining[index] - losing[index])
    for index in range(block.count):
        _move_weights(block, index, iterate)


@inline
def _move_weights(block: Block, index: int, iterate: Iterate) -> None:
    corner, unclipped, weights = block.corners[index], iterate.unclipped, iterate.weights
    change, first_clipped = iterate.scale * (corner.share - corner.old_share), iterate.first_clipped
    indices, values = span(block.indices, corner.at, corner.entries), span(block.values, corner.at, corner.entries)
    for at in range(len(values) if change != 0 else 0):
        weight = unclipped[indices[at]] + change * values[at]
        unclipped[indices[at]] = weight
        weights[indices[at]] = weight if indices[at] < first_clipped else max(weight, 0.0)


@kernel
def _shrink(block: Block, scratch: Floats) -> None:
    """Drop the idle corner that violates least, or else merge the two lightest. `scratch` (weights,) stays zero."""
    lightest = _lightest(block)
    share, loss = block.corners[lightest].share, block.corners[lightest].loss
    _add_corner(block, lightest, share, scratch)
    _remove(block, lightest)
    if share > 0:
        lightest = _lightest(block)
        other = block.corners[lightest]
        both = share + other.share
        loss = (share * loss + other.share * other.loss) / both
        _add_corner(block, lightest, other.share, scratch)
        _remove(block, lightest)
        scratch[:] = scratch * (1 / both)
        _append(block, scratch, loss, both)
        scratch[:] = 0


@kernel
def _lightest(block: Block) -> int:
    lightest = 0
    for index in range(block.count):
        corner, rival = block.corners[index], block.corners[lightest]
        if corner.share < rival.share or (corner.share == rival.share and corner.violation < rival.violation):
            lightest = index
    return lightest


@kernel
def _append(block: Block, features: Floats, loss: float, share: float) -> None:
    """Add a corner with the entries of `features` (weights,) that are not 0."""
    last, corner, end = block.count, block.corners[block.count], block.entries
    for index in range(len(features)):
        if features[index] != 0:
            block.indices[end], block.values[end] = index, features[index]
            end += 1
    corner.at, corner.entries, corner.loss, corner.share = block.entries, end - block.entries, loss, share
    block.count, block.entries = last + 1, end
    for index in range(block.count):
        _products_of(block, last)[index] = _products_of(block, index)[last] = _dot(block, index, features)


@kernel
def _remove(block: Block, gone: int) -> None:
    size, count = block.corners[gone].entries, block.count - 1
    block.count, block.entries = count, block.entries - size
    indices, values = block.indices, block.values
    for at in range(block.corners[gone].at, block.entries):
        indices[at], values[at] = indices[at + size], values[at + size]
    for index in range(gone, count):
        corner, following = block.corners[index], block.corners[index + 1]
        corner.at, corner.entries, corner.loss = following.at - size, following.entries, following.loss
        corner.share, corner.violation = following.share, following.violation
    for row in range(count):
        target, source = _products_of(block, row), _products_of(block, row + int(row >= gone))
        for column in range(count):
            target[column] = source[column + int(column >= gone)]


@inline
def _products_of(block: Block, index: int) -> Floats:
    return span(block.products, index * block.width, block.width)


@kernel
def _dot(block: Block, index: int, dense: Floats) -> float:
    """Return the dot product of a corner's features and `dense` (weights,)."""
    corner, total = block.corners[index], 0.0
    indices, values = span(block.indices, corner.at, corner.entries), span(block.values, corner.at, corner.entries)
    for at in range(len(values)):
        total += values[at] * dense[indices[at]]
    return total


@kernel
def _add_corner(block: Block, index: int, share: float, dense: Floats) -> None:
    """Add `share` times a corner's features to `dense` (weights,)."""
    corner = block.corners[index]
    indices, values = span(block.indices, corner.at, corner.entries), span(block.values, corner.at, corner.entries)
    for at in range(len(values) if share > 0 else 0):
        dense[indices[at]] += share * values[at]
