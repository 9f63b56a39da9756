"""Keeps a call within its memory cap, and rows that are mapped from a file out of memory."""

import mmap
import tempfile
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blunt import _resources
from blunt._types import Floats
from blunt.geometry.threads import thread_count

CELLS_A_PART = 2**20
_BYTES_A_ROW = 3000  # for the arcs and the lists
_BYTES_A_THREAD = 16 * 10**6  # for the tile in hand


def is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def reserve(X: Any, rows: int, width: int, copies: float) -> None:
    """Refuse a cap that the work cannot fit in, and leave the rest of it for keeping tiles.

    `copies` is how many float64 copies of the rows the verb makes, its result included.
    """
    allowed = _resources.current()
    allowed.mapped = is_mapped(X)
    if allowed.memory is None:
        return
    if not allowed.mapped:
        usable = isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.c_contiguous
        copies += 0.5 if usable else 1.5
    needed = rows * (8 * width * copies + _BYTES_A_ROW) + _BYTES_A_THREAD * (thread_count() + 1)
    if needed > allowed.memory:
        raise ValueError(
            f"these rows need up to {needed / 1e6:,.0f} MB, but max_memory is "
            f"{allowed.memory / 1e6:,.0f} MB; raise it, sample the rows, or map them from a file"
        )
    allowed.tile_bytes = allowed.memory - needed


def as_float64(array: NDArray[Any]) -> Floats:
    """C-ordered rows for the kernels. Mapped rows are used in place, or put in a temporary file."""
    if not is_mapped(array) or array.dtype.kind not in "biuf":
        return np.require(array, np.float64, ["C", "W", "A", "E"])
    if array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned:
        # Numba would compile every kernel again for a read-only array. None writes to it.
        layout = array.__array_interface__
        writable = layout | {"data": (layout["data"][0], False)}
        return np.asarray(SimpleNamespace(__array_interface__=writable, owner=array))
    with tempfile.TemporaryFile() as file:
        step = CELLS_A_PART * len(array) // array.size + 1
        for start in range(0, len(array), step):
            file.write(array[start : start + step].astype(np.float64).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, np.float64, "r+", shape=array.shape))
