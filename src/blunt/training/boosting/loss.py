"""The generalised cross-entropy (1 - p^a)/a of Zhang and Sabuncu (2018), for a power a.

It is bounded, so rows that no model can hold stop pulling on the rest. Near a = 0 it is log loss.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Floats, Indices, Singles

_MIN_SHARE = 0.3  # chosen on splits of the training rows of benchmarks/certified.py
_LARGEST_SCORE = 300.0


class Losses(NamedTuple):
    values: Floats  # (rows,) weighted
    slopes: Singles  # (scores, rows, 2) the negative gradient, and the curvature


def losses_at(scores: Floats, codes: Indices, weight: Floats, power: float) -> Losses:
    """`scores` has (classes, rows), or (1, rows) for the log-odds of the second of two classes."""
    found = Losses(values=np.empty(len(codes)), slopes=np.empty((*scores.shape, 2), np.float32))

    def fill(part: slice) -> None:
        _measure(scores, codes, weight, power, part.start, min(part.stop, len(codes)), found)

    in_parts(fill, len(codes), 50 * len(scores))
    return found


@jit
def _measure(
    scores: Floats,
    codes: Indices,
    weight: Floats,
    power: float,
    first: int,
    end: int,
    found: Losses,
) -> None:
    """The loss is not convex, so the curvature is that of a reweighted log loss, kept from 0."""
    values, slopes = found
    first_scored = 1 if len(scores) == 1 else 0  # the first of two classes has the score 0
    odds = np.ones(len(scores) + first_scored)
    for row in range(first, end):
        total = float(first_scored)
        for k in range(len(scores)):
            score = min(max(scores[k, row], -_LARGEST_SCORE), _LARGEST_SCORE)
            odds[k + first_scored] = np.exp(score)
            total += odds[k + first_scored]
        kept = (odds[codes[row]] / total) ** power
        values[row] = weight[row] * (1 - kept) / power
        for k in range(len(scores)):
            share = odds[k + first_scored] / total
            miss = 1 - share if k + first_scored == codes[row] else -share
            slopes[k, row, 0] = weight[row] * kept * miss
            slopes[k, row, 1] = weight[row] * kept * abs(miss) * max(1 - abs(miss), _MIN_SHARE)
