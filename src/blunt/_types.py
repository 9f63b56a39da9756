"""Array types, and the decorator that compiles a kernel."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile with Numba: cached on disk, free of the GIL, with arithmetic as written."""
    return _compile(function, set())


def vector_kernel(function: _Function) -> _Function:
    """Like `kernel`, but sums may be reordered and NaN is ruled out, so that loops vectorise."""
    return _compile(function, {"reassoc", "contract", "nnan", "nsz"})


def _compile(function: _Function, liberties: set[str]) -> _Function:
    import numba

    options = {"nogil": True, "error_model": "numpy", "fastmath": liberties}
    try:
        # From a read-only install, Numba keeps its cache in the user's own cache folder.
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        warnings.warn(
            "no folder can hold the compiled kernels, so every run compiles them again; set "
            "NUMBA_CACHE_DIR to one that can",
            stacklevel=1,
        )
        return cast(_Function, numba.njit(**options)(function))
