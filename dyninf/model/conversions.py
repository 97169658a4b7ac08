"""Costs from quantities where higher is better."""

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Floats
from dyninf.model import checks


def costs_from_probabilities(probabilities: ArrayLike) -> Floats:
    """``-log(p)``, so probability 0 forbids. The values need not add up to 1."""
    values = checks.as_floats("probabilities", probabilities)
    if not (values.min(initial=0) >= 0 and values.max(initial=0) < np.inf):
        checks.require("probabilities", values, (values >= 0) & (values < np.inf), "it must be finite, and 0 or more")
    with np.errstate(divide="ignore"):
        costs = np.log(values, out=np.empty_like(values))
    return np.subtract(0.0, costs, out=costs)


def costs_from_scores(scores: ArrayLike) -> Floats:
    """``-score``, for logits and log-probabilities. A score of ``-inf`` forbids."""
    values = checks.as_floats("scores", scores)
    checks.require("scores", values, values < np.inf, "it must be finite, or -inf")
    return 0.0 - values
