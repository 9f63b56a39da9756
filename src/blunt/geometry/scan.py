"""The one pass over all pairs."""

import math
import threading
from collections.abc import Callable
from functools import cache
from typing import Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from blunt.geometry.threads import run_all

_TILE_SIDE = 768
# The limit on BLAS threads is global, so scans that overlapped would restore each other's.
_one_scan = threading.Lock()


_Tile = TypeVar("_Tile", covariant=True)


class Tiled(Protocol[_Tile]):
    """A value for each pair of rows, computed a tile at a time."""

    tile_shape: tuple[int, int]

    def holds_pairs(self, top: int, side: int) -> bool: ...

    def tile(self, top: int, side: int) -> _Tile: ...


def tile_side(rows: int) -> int:
    """Even tiles, and an even number of them, so that threads finish together."""
    count = 1 if rows <= _TILE_SIDE // 2 else 2 * math.ceil(rows / (2 * _TILE_SIDE))
    return math.ceil(rows / count)


def scan(pairs: Tiled[_Tile], n: int, m: int, visit: Callable[[_Tile, int, int], None]) -> None:
    """Call `visit(tile, top, side)` on tiles that cover the first n left and m right rows.

    Tiles that run together share no row and no column, so `visit` may update what it holds for
    either without locks, and the outcome does not depend on the number of threads.
    """
    height, width = pairs.tile_shape
    tops, sides = range(0, n, height), range(0, m, width)
    waves = max(len(tops), len(sides))

    def work(corner: tuple[int, int]) -> None:
        visit(pairs.tile(*corner), *corner)

    with _one_scan, _libraries().limit(limits=1, user_api="blas"):
        for wave in range(waves):
            diagonal = [(top, (k + wave) % waves) for k, top in enumerate(tops)]
            corners = [(top, sides[k]) for top, k in diagonal if k < len(sides)]
            run_all(work, [corner for corner in corners if pairs.holds_pairs(*corner)])


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
