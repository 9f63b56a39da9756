"""Compiles functions with Numba, and caches them on disk for this version of the source."""

import hashlib
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parents[1]
_waiting: list[Callable[[], None]] = []


def jit(function: _Function) -> _Function:
    """Compile it free of the GIL, with its arithmetic as written."""
    return _compile(function, set())


def jit_fastmath(function: _Function) -> _Function:
    """Like `jit`, but sums may be reordered and NaN is ruled out, so that loops vectorise."""
    return _compile(function, {"reassoc", "contract", "nnan", "nsz"})


def _compile(function: _Function, fastmath: set[str]) -> _Function:
    import numba

    _watch_compiler()
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    # Numba watches only a function's own file, though the functions and constants that it takes
    # from other files are compiled into it. It names its cache files after the qualified name.
    function.__qualname__ += f"_source_{_source_digest()}"
    try:
        # From a read-only install, Numba keeps its cache in the user's own cache folder.
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:
        warnings.warn(
            "no folder can hold the compiled kernels, so every run compiles them again; set "
            "NUMBA_CACHE_DIR to one that can",
            stacklevel=1,
        )
        return cast(_Function, numba.njit(**options)(function))
    if hasattr(compiled, "stats"):  # not under NUMBA_DISABLE_JIT
        _delete_other_versions(compiled.stats.cache_path)
    return cast(_Function, compiled)


@contextmanager
def announcing(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` when the first kernel has to be compiled, on whichever thread that is."""
    _waiting.append(tell)
    try:
        yield
    finally:
        _waiting.clear()


@cache
def _watch_compiler() -> None:
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            while _waiting:
                _waiting.pop()()

        def on_end(self, _: Any) -> None:
            """Nothing is said then."""

    event.register("numba:compile", Listener())


@cache
def _source_digest() -> str:
    sources = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


@cache
def _delete_other_versions(folder: str) -> None:
    for path in Path(folder).glob("*.nb[ic]"):
        found = re.search(r"_source_(\w{12})", path.name)
        if found is None or found[1] != _source_digest():
            with suppress(OSError):
                path.unlink()
