"""A local search that asks a model for nothing but its predictions, on many rows at once."""

import numpy as np

from blunt._types import Flags, Floats, Indices, kernel
from blunt.geometry.pair import LINF
from blunt.learning.evasion.target import CELLS_A_CALL
from blunt.learning.evasion.worst import WorstSoFar

_INSIDE = 0.4  # the share of new values that are not at an end of their range


def climb(
    worst: WorstSoFar,
    rows: Indices,
    starts: Floats,
    steps: int,
    rng: np.random.Generator,
    heat: float = 0.0,
) -> None:
    """From each start, change a few cells at random, and keep the change unless the margin rises.

    With `heat`, small rises are kept too at first, as in annealing. A row may have several starts.
    """
    size = CELLS_A_CALL // starts.shape[1] + 1
    for first in range(0, len(rows), size):
        part = slice(first, first + size)
        _climb(worst, rows[part], starts[part], steps, rng, heat)


def _climb(
    worst: WorstSoFar,
    rows: Indices,
    points: Floats,
    steps: int,
    rng: np.random.Generator,
    heat: float,
) -> None:
    room = worst.target.room
    (low, high), margins = room.box(rows), worst.offer(rows, points)
    boxed = room.free | (room.ball.norm == LINF)
    typical = np.zeros(len(rows))  # how much a change matters on this row
    for step in range(steps):
        if not (left := worst.open[rows]).all():
            rows, points, margins = rows[left], points[left], margins[left]
            low, high, typical = low[left], high[left], typical[left]
        if not len(rows):
            return
        late = step / steps
        most = 2 + len(room.columns) / 2 * (1 - late) ** 2
        tried = _changed(points, room.points[rows], low, high, room.columns, boxed, most, rng)
        if room.ball.norm != LINF or room.whole.any() or room.free.any():
            room.confine(rows, tried)
        found = worst.offer(rows, tried)
        typical += (np.minimum(np.abs(found - margins), 1e100) - typical) / min(step + 1, 20)
        allowed = heat * max(1 - 1.25 * late, 0) * typical * rng.exponential(size=len(rows))
        kept = found <= margins + allowed
        points, margins = np.where(kept[:, None], tried, points), np.where(kept, found, margins)


@kernel
def _changed(
    points: Floats,
    origin: Floats,
    low: Floats,
    high: Floats,
    columns: Indices,
    boxed: Flags,
    most: float,
    rng: np.random.Generator,
) -> Floats:
    tried = points.copy()
    for p in range(len(points)):
        count = int(most ** rng.random()) + (rng.random() < 0.25)
        size = 30.0 ** -rng.random() / np.sqrt(count)
        for _ in range(count):
            k = columns[int(rng.random() * len(columns))]
            least, greatest, now, draw = low[p, k], high[p, k], points[p, k], rng.random()
            if not boxed[k]:  # cells share the budget, so one may also give its part back
                moved = now + (greatest - least) * size * (1 if draw < 0.625 else -1)
                tried[p, k] = origin[p, k] if draw < 0.25 else min(max(moved, least), greatest)
            elif draw < _INSIDE:
                tried[p, k] = min(least + rng.random() * (greatest - least), greatest)
            elif now == least or (now != greatest and rng.random() < 0.5):
                tried[p, k] = greatest
            else:
                tried[p, k] = least
    return tried
