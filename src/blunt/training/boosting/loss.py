"""The generalised cross-entropy (1 - p^a)/a of Zhang and Sabuncu (2018), for a power a.

Here p is the probability of the row's own class. The loss is bounded, so rows that no model can get
right have little effect on the fit. As a nears 0, it becomes log loss.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Floats, Indices, Singles

# The least ratio of curvature to gradient. Chosen on splits of the training rows of
# benchmarks/certified.py.
_MIN_CURVATURE_RATIO = 0.3
_LARGEST_SCORE = 300.0  # scores are clipped to this, so that no exponential overflows


class Losses(NamedTuple):
    values: Floats  # (rows,) each row's loss, times its weight
    slopes: Singles  # (scores, rows, 2) the negative gradient, and the curvature


def losses_at(scores: Floats, codes: Indices, weight: Floats, power: float) -> Losses:
    """Each row's weighted loss at these scores, with its gradient and curvature.

    `scores` is (classes, rows), or (1, rows) for the log-odds of the second of two classes.
    """
    found = Losses(values=np.empty(len(codes)), slopes=np.empty((*scores.shape, 2), np.float32))

    def fill(part: slice) -> None:
        _fill_losses(scores, codes, weight, power, part.start, min(part.stop, len(codes)), found)

    in_parts(fill, len(codes), 50 * len(scores))
    return found


@jit
def _fill_losses(
    scores: Floats,
    codes: Indices,
    weight: Floats,
    power: float,
    first: int,
    end: int,
    found: Losses,
) -> None:
    """Fill `found` for the rows from `first` up to `end`.

    The loss is not convex, so the curvature is that of a reweighted log loss, with a lower limit.
    """
    values = found.values
    slopes = found.slopes
    first_scored = 1 if len(scores) == 1 else 0  # the first of two classes has the score 0
    odds = np.ones(len(scores) + first_scored)
    for row in range(first, end):
        total = float(first_scored)
        for k in range(len(scores)):
            score = min(max(scores[k, row], -_LARGEST_SCORE), _LARGEST_SCORE)
            odds[k + first_scored] = np.exp(score)
            total += odds[k + first_scored]
        powered = (odds[codes[row]] / total) ** power
        values[row] = weight[row] * (1 - powered) / power
        for k in range(len(scores)):
            probability = odds[k + first_scored] / total
            residual = 1 - probability if k + first_scored == codes[row] else -probability
            curvature_ratio = max(1 - abs(residual), _MIN_CURVATURE_RATIO)
            slopes[k, row, 0] = weight[row] * powered * residual
            slopes[k, row, 1] = weight[row] * powered * abs(residual) * curvature_ratio
