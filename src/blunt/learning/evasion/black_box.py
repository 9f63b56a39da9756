"""The attack on a model that shows nothing but its predictions."""

import numpy as np

from blunt import _progress
from blunt._types import Indices
from blunt.learning.evasion.noise import jumps
from blunt.learning.evasion.search import climb
from blunt.learning.evasion.slopes import is_smooth, slopes_by_column
from blunt.learning.evasion.worst import WorstSoFar

_DESCENTS = 8
_NARROWING, _FEWEST_ROWS = (1, 3, 9), 20
_HEAT = 0.3
_ROWS_A_CALL = 2000  # fewer would spend the time on calling the model


def attack_by_search(worst: WorstSoFar, queries: int, rng: np.random.Generator) -> None:
    """Spend about so many predictions on each row that holds out."""
    room = worst.target.room
    if worst.open.any() and is_smooth(worst.target, worst.open_rows(), rng):
        queries -= _descend(worst, queries * 3 // 4, rng)
    # Where only labels count, the rows that are nearly lost get most of the effort.
    shares = _NARROWING if worst.labels_only else (1,)
    for stage, share in enumerate(shares):
        rows = worst.open_rows()
        rows = rows[np.argsort(worst.margins[rows])[: max(len(rows) // share, _FEWEST_ROWS)]]
        spend = max(queries * share // len(shares), 1)
        steps = min(spend, (100 + 6 * len(room.columns)) * (stage + 1))
        with _progress.part("searching", stage, len(shares)):
            _restart(worst, rows, spend // steps, steps, rng)


def _restart(
    worst: WorstSoFar, rows: Indices, runs: int, steps: int, rng: np.random.Generator
) -> None:
    done = 0
    while done < runs and len(rows := rows[worst.open[rows]]):
        _progress.report(f"around {len(rows):,} rows", done / runs)
        together = min(runs - done, max(1, _ROWS_A_CALL // len(rows)))
        starts = jumps(worst.target.room, np.tile(rows, together), rng)
        if done == 0 or done + together == runs:
            starts[: len(rows)] = worst.points[rows]
        climb(worst, np.tile(rows, together), starts, steps, rng, heat=_HEAT)
        done += together


def _descend(worst: WorstSoFar, queries: int, rng: np.random.Generator) -> int:
    """Follow measured slopes, renewing as many as can be afforded. Returns the queries spent."""
    room, rows = worst.target.room, worst.open_rows()
    count = min(len(room.columns), queries // _DESCENTS)
    if count == 0:
        return 0
    points, slopes = room.points[rows], np.zeros((len(rows), room.points.shape[1]))
    order = np.resize(rng.permutation(room.columns), (_DESCENTS, count))
    for step, columns in enumerate(order):
        _progress.report(f"measuring slopes around {len(rows):,} rows", step / _DESCENTS)
        slopes[:, columns] = slopes_by_column(worst.target, rows, points, columns)[:, columns]
        best = room.furthest(rows, -slopes)
        worst.offer(rows, best)
        points = room.confine(rows, points + (best - room.points[rows]) * (1 - step / _DESCENTS))
        worst.offer(rows, points)
        left = worst.open[rows]
        rows, points, slopes = rows[left], points[left], slopes[left]
    return _DESCENTS * (count + 3)
