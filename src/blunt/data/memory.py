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
    """Whether `X` is a view of a memory-mapped file."""
    while isinstance(X, np.ndarray | SimpleNamespace):  # `as_float64` makes such a namespace
        X = X.base
    return isinstance(X, mmap.mmap)


def reserving(execution: Execution, X: Any, shape: tuple[int, ...], copies: float) -> Execution:
    """The limits, less the memory that the rows and `copies` float64 copies of them need.

    Raises ValueError if they need more than the cap.
    """
    if execution.memory is None:
        return execution
    if not is_mapped(X):
        needs_no_conversion = (
            isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.c_contiguous
        )
        copies += 0.5 if needs_no_conversion else 1.5
    needed = 8 * math.prod(shape) * copies + shape[0] * _BYTES_PER_ROW
    needed += _BYTES_PER_THREAD * (execution.thread_count + 1)
    if needed > execution.memory:
        problem = f"these rows need up to {needed / 1e6:,.0f} MB, but "
        limit = f" allows {execution.memory / 1e6:,.0f} MB; raise it, sample the rows, or map them"
        raise ValueError(message(problem, option("max_memory"), limit, " from a file"))
    return replace(execution, memory=execution.memory - needed)


def as_float64(array: NDArray[Any]) -> Floats:
    """The array as C-ordered float64, which the kernels need.

    Rows that are mapped from a file stay out of memory. They are used in place if they can be, and
    are otherwise converted into a temporary file.
    """
    if not is_mapped(array) or array.dtype.kind not in "biuf":
        return np.require(array, np.float64, ["C", "W", "A", "E"])
    if array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned:
        # Numba would compile every kernel again for a read-only array. No kernel writes to the
        # rows, so they are passed as a view that claims to be writable.
        layout = array.__array_interface__
        address, _ = layout["data"]
        writable = layout | {"data": (address, False)}  # the flag means "read-only"
        return np.asarray(SimpleNamespace(__array_interface__=writable, base=array))
    with tempfile.TemporaryFile() as file:
        step = CELLS_PER_PART * len(array) // array.size + 1
        for start in range(0, len(array), step):
            file.write(array[start : start + step].astype(np.float64).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, np.float64, "r+", shape=array.shape))
