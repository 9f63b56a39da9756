"""Kernels, and the distance between two classes' mean embeddings (MMD)."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from blunt._types import Floats
from blunt.geometry.scan import scan, tile_side

KERNELS = ("linear", "gaussian", "laplacian")
_EPS = float(np.finfo(np.float64).eps)


class _KernelTiles:
    """k(x, x') - 1 on and above the diagonal. Dropping the 1 keeps a wide kernel's digits."""

    def __init__(self, rows: Floats, kernel: str, gamma: float) -> None:
        self._rows, self._kernel, self._gamma = rows, kernel, gamma
        self.squares = np.einsum("ij,ij->i", rows, rows)
        self.tile_shape = (tile_side(len(rows)),) * 2

    def holds_pairs(self, top: int, side: int) -> bool:
        return side >= top

    def tile(self, top: int, side: int) -> Floats:
        i, j = (slice(start, start + self.tile_shape[0]) for start in (top, side))
        if self._kernel == "laplacian":
            tile: Floats = cdist(self._rows[i], self._rows[j], "cityblock")
        else:
            tile = self.squares[i, None] + self.squares[j] - 2 * (self._rows[i] @ self._rows[j].T)
        return np.expm1(-self._gamma * np.maximum(tile, 0, out=tile), out=tile)


def mmd(points: Floats, units: Floats, signed: Floats, kernel: str, gamma: float) -> float:
    """‖Σ signed_i·Φ(x_i / units)‖ for weights that sum to 0, plus what rounding can hide."""
    sizes = np.abs(signed)
    rows = (points - sizes @ points / sizes.sum()) / units
    if kernel == "linear":
        rounding = _EPS * len(rows) * np.linalg.norm(sizes @ np.abs(rows))
        return float(np.linalg.norm(signed @ rows) + rounding)
    tiles = _KernelTiles(rows, kernel, gamma)
    sums, magnitudes = np.zeros((2, len(rows)))

    def visit(tile: Floats, top: int, side: int) -> None:
        i, j = slice(top, top + tile.shape[0]), slice(side, side + tile.shape[1])
        mirrored = 1 if top == side else 2
        sums[i] += mirrored * (tile @ signed[j])
        magnitudes[i] -= mirrored * (tile @ sizes[j])

    scan(tiles, len(rows), len(rows), visit)
    error = _EPS * (2 * len(rows) + rows.shape[1] + 8) * (sizes @ magnitudes)
    if kernel == "gaussian":  # its squared distances come from a product, which cancels
        error += 8 * _EPS * (rows.shape[1] + 8) * gamma * (sizes @ tiles.squares)
    return math.sqrt(min(max(signed @ sums, 0) + error, 2.0))
