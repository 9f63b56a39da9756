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
    return 1 / points.shape[1] if gamma is None else float(gamma)


class _KernelTiles:
    """k(x, x') - 1 for every two rows. With the 1, a wide kernel's values would lose digits."""

    def __init__(self, rows: Floats, kernel: str, gamma: float, *, upper_only: bool) -> None:
        self._rows = rows
        self._kernel = kernel
        self._gamma = gamma
        self._upper_only = upper_only
        self.squares = np.einsum("ij,ij->i", rows, rows)
        self.tile_shape = (tile_side(len(rows)), tile_side(len(rows)))

    def holds_pairs(self, top: int, side: int) -> bool:
        return side >= top or not self._upper_only

    def tile(self, top: int, side: int) -> Floats:
        height, width = self.tile_shape
        i, j = slice(top, top + height), slice(side, side + width)
        if self._kernel == "laplacian":
            tile: Floats = cdist(self._rows[i], self._rows[j], "cityblock")
        else:
            tile = self.squares[i, None] + self.squares[j] - 2 * (self._rows[i] @ self._rows[j].T)
        return np.expm1(-self._gamma * np.maximum(tile, 0, out=tile), out=tile)


def mmd(points: Floats, signed: Floats, kernel: str, gamma: float) -> float:
    """‖Σ signed_i·Φ(x_i)‖ for weights that sum to 0, plus what rounding can hide."""
    sizes = np.abs(signed)
    rows = points - sizes @ points / sizes.sum()
    if kernel == "linear":
        rounding = _EPS * len(rows) * np.linalg.norm(sizes @ np.abs(rows))
        return float(np.linalg.norm(signed @ rows) + rounding)
    tiles = _KernelTiles(rows, kernel, gamma, upper_only=True)
    sums, magnitudes = np.zeros((2, len(rows)))

    def visit(tile: Floats, top: int, side: int) -> None:
        i, j = slice(top, top + tile.shape[0]), slice(side, side + tile.shape[1])
        mirrored = 1 if top == side else 2  # a tile above the diagonal also stands for one below
        sums[i] += mirrored * (tile @ signed[j])
        magnitudes[i] -= mirrored * (tile @ sizes[j])

    scan(tiles, range(len(rows)), range(len(rows)), visit)
    error = _EPS * (2 * len(rows) + rows.shape[1] + 8) * (sizes @ magnitudes)
    if kernel == "gaussian":  # its squared distances come from a product, which cancels
        error += 8 * _EPS * (rows.shape[1] + 8) * gamma * (sizes @ tiles.squares)
    return math.sqrt(min(max(signed @ sums, 0) + error, 2.0))


def mmd_gradient(
    rows: Floats, codes: Indices, within: Floats, kernel: str, gamma: float
) -> tuple[float, Floats]:
    """MMD² summed over class pairs, and its gradient in each row divided by that row's weight.

    `within` sums to 1 in every class.
    """
    classes = int(codes.max()) + 1
    rows = rows - rows.mean(axis=0)
    if kernel == "linear":
        means = np.array([within[codes == code] @ rows[codes == code] for code in range(classes)])
        offsets = means - means.mean(axis=0)
        return float(classes * (offsets**2).sum()), 2 * classes * offsets[codes]
    values = np.zeros(len(rows))
    gradient = np.zeros_like(rows)

    def visit(tile: Floats, top: int, side: int) -> None:
        i, j = slice(top, top + tile.shape[0]), slice(side, side + tile.shape[1])
        signed = np.where(codes[i, None] == codes[j], (classes - 1) * within[j], -within[j])
        values[i] += np.einsum("ij,ij->i", tile, signed)
        weighted = (tile + 1) * signed
        if kernel == "gaussian":
            to_others = weighted @ rows[j] - weighted.sum(axis=1)[:, None] * rows[i]
            gradient[i] += 4 * gamma * to_others
        else:
            _add_signs(rows[i], rows[j], 2 * gamma * weighted, gradient[i])

    tiles = _KernelTiles(rows, kernel, gamma, upper_only=False)
    scan(tiles, range(len(rows)), range(len(rows)), visit)
    return float(within @ values), gradient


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
                total[k] += weight if other[k] > row[k] else -weight if other[k] < row[k] else 0.0


def kernel_features(budget: FittedBudget, points: Floats) -> Floats:
    """Scaled coordinates, starting with one for each column.

    Text gets a column for each value. A missing cell is put at 0, and marked.
    """
    if budget.is_plain:
        return np.asarray((points - points[0]) * budget.inverse_scale)
    text = budget.data.text
    values = [(k, np.unique(points[:, k])) for k in np.flatnonzero(text)]
    require_size(len(points), sum(len(codes) for _, codes in values))
    # With marks of √½, two different texts are 1 apart.
    marks = [(points[:, k, None] == codes) * 0.5**0.5 for k, codes in values]
    numbers = np.nan_to_num((points - np.fmin.reduce(points)) * budget.inverse_scale) * ~text
    return np.hstack([numbers, *marks, np.isnan(points[:, budget.data.has_missing])])
