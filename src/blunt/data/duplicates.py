"""Finds equal rows without copying any."""

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices

_Bits = NDArray[np.uint64]


def equal_rows(points: Floats, rows: Indices) -> tuple[Indices, Indices]:
    """Group the rows of `points[rows]` that are equal bit for bit.

    Returns one row of each group, and the group of each of `rows`. Groups are in the order of their
    hashes.
    """
    bits = points.view(np.uint64)
    factors = np.random.default_rng(0).integers(2**64, size=bits.shape[1:], dtype=np.uint64)
    hashes = np.empty(len(rows), dtype=np.uint64)
    _hash(bits, rows, np.asarray(factors | np.uint64(1)), hashes)
    order = np.argsort(hashes, kind="stable")
    starts_group = np.ones(len(rows), dtype=bool)
    _compare_with_previous(bits, rows[order], starts_group)
    group = np.empty(len(rows), dtype=np.int64)
    group[order] = np.cumsum(starts_group) - 1
    return rows[order[starts_group]], group


@jit
def _hash(bits: _Bits, rows: Indices, factors: _Bits, hashes: _Bits) -> None:
    for p in range(len(rows)):
        row = bits[rows[p]]
        total = np.uint64(0)
        for k in range(len(row)):
            total += (row[k] ^ (row[k] >> np.uint64(32))) * factors[k]
        hashes[p] = total


@jit
def _compare_with_previous(bits: _Bits, rows: Indices, differs: Flags) -> None:
    """Set `differs[p]` to whether row `rows[p]` differs from row `rows[p - 1]`, from p = 1 on."""
    for p in range(1, len(rows)):
        k = 0
        while k < bits.shape[1] and bits[rows[p], k] == bits[rows[p - 1], k]:
            k += 1
        differs[p] = k < bits.shape[1]
