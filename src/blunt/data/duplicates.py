"""Finds equal rows without copying any."""

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices


def equal_rows(points: Floats, rows: Indices) -> tuple[Indices, Indices]:
    """One row for each distinct value among `points[rows]`, and which of them each row equals."""
    bits = points.view(np.uint64)
    factors = np.random.default_rng(0).integers(2**64, size=bits.shape[1:], dtype=np.uint64)
    order = np.argsort(_hashes(bits, rows, np.asarray(factors | np.uint64(1))), kind="stable")
    starts = _differs_from_previous(bits, rows[order])
    group = np.empty(len(rows), dtype=np.int64)
    group[order] = np.cumsum(starts) - 1
    return rows[order[starts]], group


@jit
def _hashes(
    bits: NDArray[np.uint64], rows: Indices, factors: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    hashes = np.empty(len(rows), dtype=np.uint64)
    for p in range(len(rows)):
        row, total = bits[rows[p]], np.uint64(0)
        for k in range(len(row)):
            total += (row[k] ^ (row[k] >> np.uint64(32))) * factors[k]
        hashes[p] = total
    return hashes


@jit
def _differs_from_previous(bits: NDArray[np.uint64], rows: Indices) -> NDArray[np.bool_]:
    differs = np.ones(len(rows), dtype=np.bool_)
    for p in range(1, len(rows)):
        k = 0
        while k < bits.shape[1] and bits[rows[p], k] == bits[rows[p - 1], k]:
            k += 1
        differs[p] = k < bits.shape[1]
    return differs
