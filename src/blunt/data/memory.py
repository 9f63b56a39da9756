"""Keeps a call within its memory cap, and rows that are mapped from a file out of memory."""

import math
import mmap
import tempfile
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blunt._messages import message, option
from blunt._runtime.execution import Execution
from blunt._types import Floats

# Estimates, which tests/runtime/test_execution.py holds against the true peak.
CELLS_PER_PART = 2**20
_BYTES_PER_ROW = 3000  # for the arcs and the lists
_BYTES_PER_THREAD = 16 * 10**6  # for the tile in hand


def is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray | SimpleNamespace):
        X = X.base
    return isinstance(X, mmap.mmap)


def reserving(execution: Execution, X: Any, shape: tuple[int, ...], copies: float) -> Execution:
    """What is left of a memory cap once the rows, and so many float64 copies, have their part."""
    if execution.memory is None:
        return execution
    if not is_mapped(X):
        usable = isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.c_contiguous
        copies += 0.5 if usable else 1.5
    needed = 8 * math.prod(shape) * copies + shape[0] * _BYTES_PER_ROW
    needed += _BYTES_PER_THREAD * (execution.thread_count + 1)
    if needed > execution.memory:
        said = f"these rows need up to {needed / 1e6:,.0f} MB, but "
        limit = f" allows {execution.memory / 1e6:,.0f} MB; raise it, sample the rows, or map them"
        raise ValueError(message(said, option("max_memory"), limit, " from a file"))
    return replace(execution, memory=execution.memory - needed)


def as_float64(array: NDArray[Any]) -> Floats:
    """C-ordered rows for the kernels. Mapped rows are used in place, or put in a temporary file."""
    if not is_mapped(array) or array.dtype.kind not in "biuf":
        return np.require(array, np.float64, ["C", "W", "A", "E"])
    if array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned:
        # Numba would compile every kernel again for a read-only array. None writes to it.
        layout = array.__array_interface__
        writable = layout | {"data": (layout["data"][0], False)}
        return np.asarray(SimpleNamespace(__array_interface__=writable, base=array))
    with tempfile.TemporaryFile() as file:
        step = CELLS_PER_PART * len(array) // array.size + 1
        for start in range(0, len(array), step):
            file.write(array[start : start + step].astype(np.float64).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, np.float64, "r+", shape=array.shape))
