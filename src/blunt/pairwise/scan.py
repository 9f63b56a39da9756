"""Visits all pairs of rows a tile at a time, on several threads."""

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
    """A matrix with a value for each pair of rows, computed one block, or *tile*, at a time.

    A tile is named by its first left row and its first right row. `holds_pairs` says whether a tile
    has any pair that should be visited.
    """

    tile_shape: tuple[int, int]

    def holds_pairs(self, left_start: int, right_start: int) -> bool: ...

    def tile(self, left_start: int, right_start: int) -> _Tile: ...


def tile_side(rows: int) -> int:
    """The height or width of a tile, for a side with this many rows.

    A small side is one tile. A larger one is cut into an even number of nearly equal tiles, so that
    threads finish together.
    """
    count = 1 if rows <= _TILE_SIDE // 2 else 2 * math.ceil(rows / (2 * _TILE_SIDE))
    return math.ceil(rows / count)


def scan(
    pairs: Tiled[_Tile],
    left: range,
    right: range,
    visit: Callable[[_Tile, int, int], None],
    matters: Callable[[int, int], bool] | None = None,
) -> None:
    """Call `visit(tile, left_start, right_start)` on tiles that cover these rows.

    A tile is skipped, and never computed, if `matters(left_start, right_start)` is false. Tiles
    that run together share no row and no column, so `visit` may update what it holds for either
    without locks, and the outcome does not depend on the number of threads.
    """
    height, width = pairs.tile_shape
    left_starts = left[::height]
    right_starts = right[::width]
    n_waves = max(len(left_starts), len(right_starts))

    def work(corner: tuple[int, int]) -> None:
        left_start, right_start = corner
        if pairs.holds_pairs(left_start, right_start) and (
            matters is None or matters(left_start, right_start)
        ):
            visit(pairs.tile(left_start, right_start), left_start, right_start)

    with _ONE_BLAS_THREAD.held():
        for wave in range(n_waves):
            execution.check_time()
            if n_waves >= _LONG_SCAN:
                progress.detail(f"scan {wave / n_waves:.0%}")
            # Each wave is one diagonal of the grid of tiles, which wraps round at the edge.
            corners = []
            for tile_row, left_start in enumerate(left_starts):
                tile_column = (tile_row + wave) % n_waves
                if tile_column < len(right_starts):
                    corners.append((left_start, right_starts[tile_column]))
            run_all(work, corners)


class _BlasLimit:
    """Limits BLAS to one thread while any scan runs.

    The limit is global, so only the last of several overlapping scans may lift it.
    """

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


_ONE_BLAS_THREAD = _BlasLimit()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
