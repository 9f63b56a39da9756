"""Measures how much a move shrinks the distances between two classes."""

import numpy as np

from blunt._types import Floats
from blunt.pairwise.scan import scan, tile_side

# Limits on a squared distance, as shares of the sum of the two rows' squared lengths.
_CANCELS = 1e-6  # below this a matrix product loses too many digits, so the rows are subtracted
_UNRESOLVED = 1e-20  # below this a distance is only rounding, and counts as 0


class _DistanceRatios:
    """The squared ratio of each pair's distance after a move to its distance before."""

    def __init__(self, before: list[Floats], after: list[Floats], gamma: float | None) -> None:
        self._before = before
        self._after = after
        self._gamma = gamma
        self.tile_shape = (tile_side(len(before[0])), tile_side(len(before[1])))

    def holds_pairs(self, left_start: int, right_start: int) -> bool:
        return True

    def tile(self, left_start: int, right_start: int) -> Floats:
        i = slice(left_start, left_start + self.tile_shape[0])
        j = slice(right_start, right_start + self.tile_shape[1])
        old = _squared_distances(self._before[0][i], self._before[1][j])
        new = _squared_distances(self._after[0][i], self._after[1][j])
        if self._gamma is not None:
            # Half the squared distance in the kernel's feature space. The halves cancel.
            old = -np.expm1(-self._gamma * old)
            new = -np.expm1(-self._gamma * new)
        ratio_if_rows_were_equal = np.where(new > 0, np.inf, 0)
        return np.divide(new, old, out=ratio_if_rows_were_equal, where=old > 0)


def _squared_distances(a: Floats, b: Floats) -> Floats:
    """The squared Euclidean distance from each row of a to each row of b."""
    squared_lengths = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    squares: Floats = squared_lengths - 2 * (a @ b.T)
    close = squares < _CANCELS * squared_lengths
    for i in np.flatnonzero(close.any(axis=1)):
        squares[i, close[i]] = ((b[close[i]] - a[i]) ** 2).sum(axis=1)
    return np.where(squares > _UNRESOLVED * squared_lengths, squares, 0)


def contraction(before: list[Floats], after: list[Floats], gamma: float | None) -> float:
    """The largest η with ‖Φ(a') - Φ(b')‖ <= (1 - η)·‖Φ(a) - Φ(b)‖ for every pair of classes' rows.

    `before` and `after` each hold the rows of the two classes. Φ is the feature map of a Gaussian
    kernel, or the identity if `gamma` is None.
    """
    ratios = _DistanceRatios(_centred(before), _centred(after), gamma)
    worst = np.zeros(len(before[0]))

    def visit(tile: Floats, left_start: int, right_start: int) -> None:
        here = slice(left_start, left_start + len(tile))
        worst[here] = np.maximum(worst[here], tile.max(axis=1))

    scan(ratios, range(len(before[0])), range(len(before[1])), visit)
    return float(1 - np.sqrt(worst.max()))


def _centred(classes: list[Floats]) -> list[Floats]:
    """Both classes, centred on the mean of the first, so that their products lose fewer digits."""
    centre = classes[0].mean(axis=0)
    return [rows - centre for rows in classes]
