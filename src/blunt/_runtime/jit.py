"""Marks the functions that Numba compiles, and watches the compiler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

from blunt._runtime.clock import clock

_Function = TypeVar("_Function", bound=Callable[..., Any])
_announcers: list[Callable[[], None]] = []  # called once, when compiling next starts


def jit(function: _Function) -> _Function:
    """Compile the function with Numba. It releases the GIL, and its arithmetic is as written."""
    return _compile(function, set())


def jit_fastmath(function: _Function) -> _Function:
    """Like `jit`, but sums may be reordered and NaN is ruled out, so that loops vectorise."""
    return _compile(function, {"reassoc", "contract", "nnan", "nsz"})


def _compile(function: _Function, fastmath: set[str]) -> _Function:
    import numba

    from blunt._runtime.compiler import Kernel

    if numba.config.DISABLE_JIT:
        return function
    _watch_compiler()
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    return cast(_Function, Kernel(function, options))


@contextmanager
def announcing(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` when the first kernel has to be compiled, on whichever thread that is."""
    _announcers.append(tell)
    try:
        yield
    finally:
        _announcers.clear()


@cache
def _watch_compiler() -> None:
    """Register, once, a listener that pauses the clock and calls the announcers on compiling."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            clock.pause()
            while _announcers:
                _announcers.pop()()

        def on_end(self, _: Any) -> None:
            clock.resume()

    event.register("numba:compile", Listener())
