"""Kernels, and the distance between classes' mean embeddings (MMD; Gretton et al. 2012)."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from blunt._checks import non_negative
from blunt._limits import require_size
from blunt._runtime.jit import jit_fastmath
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.pairwise.scan import scan, tile_side

KERNELS = ("linear", "gaussian", "laplacian")
_EPS = float(np.finfo(np.float64).eps)


def checked_kernel(kernel: str, gamma: float | None, allowed: tuple[str, ...] = KERNELS) -> str:
    """Refuse an unknown kernel or an unusable gamma, and return the kernel's usual name."""
    if kernel not in (*allowed, "rbf"):
        raise ValueError(f"kernel must be one of {[*allowed, 'rbf']}; got {kernel!r}")
    if gamma is not None:
        non_negative("gamma", gamma)
    return "gaussian" if kernel == "rbf" else kernel


def gamma_or_default(gamma: float | None, points: Floats) -> float:
    """The given gamma, or else 1 / columns."""
    return 1 / points.shape[1] if gamma is None else float(gamma)


class _KernelTiles:
    """Tiles of k(x, x') - 1. Subtracting the 1 keeps the digits of a wide kernel's values."""

    def __init__(self, rows: Floats, kernel: str, gamma: float, *, upper_only: bool) -> None:
        self._rows = rows
        self._kernel = kernel
        self._gamma = gamma
        self._upper_only = upper_only
        self.squares = np.einsum("ij,ij->i", rows, rows)
        self.tile_shape = (tile_side(len(rows)), tile_side(len(rows)))

    def holds_pairs(self, left_start: int, right_start: int) -> bool:
        return right_start >= left_start or not self._upper_only

    def tile(self, left_start: int, right_start: int) -> Floats:
        height, width = self.tile_shape
        i = slice(left_start, left_start + height)
        j = slice(right_start, right_start + width)
        if self._kernel == "laplacian":
            tile: Floats = cdist(self._rows[i], self._rows[j], "cityblock")
        else:
            tile = self.squares[i, None] + self.squares[j] - 2 * (self._rows[i] @ self._rows[j].T)
        return np.expm1(-self._gamma * np.maximum(tile, 0, out=tile), out=tile)


def mmd(points: Floats, signed_weights: Floats, kernel: str, gamma: float) -> float:
    """An upper bound on the MMD, ‖Σ signed_weights[i]·Φ(x_i)‖, that allows for rounding.

    Φ is the kernel's feature map. The weights sum to 1 in one class, and to -1 in the other.
    """
    weights = np.abs(signed_weights)
    rows = points - weights @ points / weights.sum()
    if kernel == "linear":
        rounding = _EPS * len(rows) * np.linalg.norm(weights @ np.abs(rows))
        return float(np.linalg.norm(signed_weights @ rows) + rounding)
    tiles = _KernelTiles(rows, kernel, gamma, upper_only=True)
    sums, magnitudes = np.zeros((2, len(rows)))

    def visit(tile: Floats, left_start: int, right_start: int) -> None:
        i = slice(left_start, left_start + tile.shape[0])
        j = slice(right_start, right_start + tile.shape[1])
        # A tile above the diagonal also stands for its mirror image below.
        n_copies = 1 if left_start == right_start else 2
        sums[i] += n_copies * (tile @ signed_weights[j])
        magnitudes[i] -= n_copies * (tile @ weights[j])

    scan(tiles, range(len(rows)), range(len(rows)), visit)
    error = _EPS * (2 * len(rows) + rows.shape[1] + 8) * (weights @ magnitudes)
    if kernel == "gaussian":  # its squared distances come from a product, which cancels
        error += 8 * _EPS * (rows.shape[1] + 8) * gamma * (weights @ tiles.squares)
    square = max(signed_weights @ sums, 0) + error
    return math.sqrt(min(square, 2.0))


def mmd_gradient(
    rows: Floats, codes: Indices, weights: Floats, kernel: str, gamma: float
) -> tuple[float, Floats]:
    """MMD² summed over class pairs, and its gradient in each row divided by that row's weight.

    `codes` are the rows' classes, and `weights` sums to 1 in every class.
    """
    n_classes = int(codes.max()) + 1
    rows = rows - rows.mean(axis=0)
    if kernel == "linear":
        means = np.array(
            [weights[codes == code] @ rows[codes == code] for code in range(n_classes)]
        )
        offsets = means - means.mean(axis=0)
        return float(n_classes * (offsets**2).sum()), 2 * n_classes * offsets[codes]
    values = np.zeros(len(rows))
    gradient = np.zeros_like(rows)

    def visit(tile: Floats, left_start: int, right_start: int) -> None:
        i = slice(left_start, left_start + tile.shape[0])
        j = slice(right_start, right_start + tile.shape[1])
        # A class is compared with each of the others, so its own pairs count that many times.
        same_class = codes[i, None] == codes[j]
        signed_weights = np.where(same_class, (n_classes - 1) * weights[j], -weights[j])
        values[i] += np.einsum("ij,ij->i", tile, signed_weights)
        weighted = (tile + 1) * signed_weights
        if kernel == "gaussian":
            to_others = weighted @ rows[j] - weighted.sum(axis=1)[:, None] * rows[i]
            gradient[i] += 4 * gamma * to_others
        else:
            _add_signs(rows[i], rows[j], 2 * gamma * weighted, gradient[i])

    tiles = _KernelTiles(rows, kernel, gamma, upper_only=False)
    scan(tiles, range(len(rows)), range(len(rows)), visit)
    return float(weights @ values), gradient


@jit_fastmath
def _add_signs(a: Floats, b: Floats, weights: Floats, out: Floats) -> None:
    """out[i] += Σ_j weights[i, j]·sign(b[j] - a[i])."""
    for i in range(len(a)):
        row = a[i]
        total = out[i]
        for j in range(len(b)):
            other = b[j]
            weight = weights[i, j]
            for k in range(len(row)):
                if_not_above = -weight if other[k] < row[k] else 0.0
                total[k] += weight if other[k] > row[k] else if_not_above


def kernel_features(budget: FittedBudget, points: Floats) -> Floats:
    """The rows as the numbers that a kernel reads.

    The first features are the columns themselves, in the budget's units, with 0 for text and for
    missing cells. Then come an indicator for each text value, and one for each column with missing
    cells.
    """
    if budget.is_plain:
        return np.asarray((points - points[0]) * budget.inverse_scale)
    text = budget.data.text
    values = [(k, np.unique(points[:, k])) for k in np.flatnonzero(text)]
    require_size(len(points), sum(len(codes) for _, codes in values))
    # With indicators of √½, two different texts are 1 apart.
    indicators = [(points[:, k, None] == codes) * 0.5**0.5 for k, codes in values]
    numbers = np.nan_to_num((points - np.fmin.reduce(points)) * budget.inverse_scale) * ~text
    is_missing = np.isnan(points[:, budget.data.has_missing])
    return np.hstack([numbers, *indicators, is_missing])
