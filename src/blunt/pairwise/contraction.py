"""Measures how much a move shrinks the distances between two classes."""

import numpy as np

from blunt._types import Floats
from blunt.pairwise.scan import scan, tile_side

# Squared distances, as shares of the two rows' squared lengths.
_CANCELS = 1e-6  # a smaller one cannot be measured by a matrix product
_UNRESOLVED = 1e-20  # a smaller one is rounding, and counts as 0


class _Stretches:
    """The squared ratio of each pair's distance after a move to its distance before."""

    def __init__(self, before: list[Floats], after: list[Floats], gamma: float | None) -> None:
        self._before = before
        self._after = after
        self._gamma = gamma
        self.tile_shape = (tile_side(len(before[0])), tile_side(len(before[1])))

    def holds_pairs(self, top: int, side: int) -> bool:
        return True

    def tile(self, top: int, side: int) -> Floats:
        i, j = slice(top, top + self.tile_shape[0]), slice(side, side + self.tile_shape[1])
        old = _squared_distances(self._before[0][i], self._before[1][j])
        new = _squared_distances(self._after[0][i], self._after[1][j])
        if self._gamma is not None:
            old, new = -np.expm1(-self._gamma * old), -np.expm1(-self._gamma * new)
        return np.divide(new, old, out=np.where(new > 0, np.inf, 0), where=old > 0)


def _squared_distances(a: Floats, b: Floats) -> Floats:
    sizes = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    squares: Floats = sizes - 2 * (a @ b.T)
    close = squares < _CANCELS * sizes
    for i in np.flatnonzero(close.any(axis=1)):
        squares[i, close[i]] = ((b[close[i]] - a[i]) ** 2).sum(axis=1)
    return np.where(squares > _UNRESOLVED * sizes, squares, 0)


def contraction(before: list[Floats], after: list[Floats], gamma: float | None) -> float:
    """The largest η with ‖Φ(a') - Φ(b')‖ <= (1 - η)·‖Φ(a) - Φ(b)‖ for every pair of classes' rows.

    Each list holds the two classes. Φ is a Gaussian kernel's feature map, or none without `gamma`.
    """
    stretches = _Stretches(_centred(before), _centred(after), gamma)
    worst = np.zeros(len(before[0]))

    def visit(tile: Floats, top: int, side: int) -> None:
        here = slice(top, top + len(tile))
        worst[here] = np.maximum(worst[here], tile.max(axis=1))

    scan(stretches, range(len(before[0])), range(len(before[1])), visit)
    return float(1 - np.sqrt(worst.max()))


def _centred(classes: list[Floats]) -> list[Floats]:
    """Both classes, shifted alike, so that less cancels in their products."""
    centre = classes[0].mean(axis=0)
    return [rows - centre for rows in classes]
