"""The one pass over all pairs."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from blunt._runtime import execution, progress
from blunt._runtime.threads import run_all

# Tuned for speed by benchmarks/scale.py. No bound depends on it.
_TILE_SIDE = 768
_LONG_SCAN = 50  # a scan of this many waves reports its progress

_Tile = TypeVar("_Tile", covariant=True)


class Tiled(Protocol[_Tile]):
    """A value for each pair of rows, computed a tile at a time.

    A tile is named by its corner: `top` is its first left row, and `side` its first right row.
    """

    tile_shape: tuple[int, int]

    def holds_pairs(self, top: int, side: int) -> bool: ...

    def tile(self, top: int, side: int) -> _Tile: ...


def tile_side(rows: int) -> int:
    """A size that gives an even number of nearly equal tiles, so threads finish together."""
    count = 1 if rows <= _TILE_SIDE // 2 else 2 * math.ceil(rows / (2 * _TILE_SIDE))
    return math.ceil(rows / count)


def scan(
    pairs: Tiled[_Tile],
    left: range,
    right: range,
    visit: Callable[[_Tile, int, int], None],
    matters: Callable[[int, int], bool] | None = None,
) -> None:
    """Call `visit(tile, top, side)` on tiles that cover these rows, unless `matters` says no.

    Tiles that run together share no row and no column, so `visit` may update what it holds for
    either without locks, and the outcome does not depend on the number of threads.
    """
    tops, sides = left[:: pairs.tile_shape[0]], right[:: pairs.tile_shape[1]]
    waves = max(len(tops), len(sides))

    def work(corner: tuple[int, int]) -> None:
        top, side = corner
        if pairs.holds_pairs(top, side) and (matters is None or matters(top, side)):
            visit(pairs.tile(top, side), top, side)

    with _ONE_BLAS_THREAD.held():
        for wave in range(waves):
            execution.check_time()
            if waves >= _LONG_SCAN:
                progress.detail(f"scan {wave / waves:.0%}")
            diagonal = [(top, (k + wave) % waves) for k, top in enumerate(tops)]
            run_all(work, [(top, sides[k]) for top, k in diagonal if k < len(sides)])


class _SharedLimit:
    """The limit on BLAS threads is global, so the last of overlapping scans must restore it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._limit = _libraries().limit(limits=1, user_api="blas")
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._limit.restore_original_limits()


_ONE_BLAS_THREAD = _SharedLimit()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
