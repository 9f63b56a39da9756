"""The one pass over all pairs."""

import threading
from collections.abc import Callable
from functools import cache

from threadpoolctl import ThreadpoolController

from blunt._types import Singles
from blunt.geometry.gaps import Gaps
from blunt.geometry.threads import run_all

# The limit on BLAS threads is global, so scans that overlapped would restore each other's.
_one_scan = threading.Lock()


def scan(gaps: Gaps, n: int, m: int, visit: Callable[[Singles, int, int], None]) -> None:
    """Call `visit(tile, top, side)` on tiles that cover the first n left and m right rows.

    Tiles that run together share no row and no column, so `visit` may update what it holds for
    either without locks, and the outcome does not depend on the number of threads.
    """
    height, width = gaps.tile_shape
    tops, sides = range(0, n, height), range(0, m, width)
    waves = max(len(tops), len(sides))

    def work(corner: tuple[int, int]) -> None:
        visit(gaps.tile(*corner), *corner)

    with _one_scan, _libraries().limit(limits=1, user_api="blas"):
        for wave in range(waves):
            diagonal = [(top, (k + wave) % waves) for k, top in enumerate(tops)]
            run_all(work, [(top, sides[k]) for top, k in diagonal if k < len(sides)])


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
