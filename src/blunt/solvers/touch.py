"""The least radii at which two rows of different classes can meet."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.geometry.ball import Ball
from blunt.solvers.conflicts import Conflicts
from blunt.solvers.costs import Cost
from blunt.solvers.pricing import distinct, price


def touch_radius(conflicts: Conflicts, ball: Ball) -> float:
    return float(closest_pairs(conflicts, ball, 1)[1].min(initial=np.inf))


def closest_pairs(conflicts: Conflicts, ball: Ball, count: int) -> tuple[Indices, Floats]:
    """So many pairs that share no node, the closest first, and the radius at which each meets.

    It samples the pairs that meet just inside the last pair's radius, until none is new.
    """
    gaps, rng = conflicts.gaps, np.random.default_rng(0)
    # At these potentials a pair is listed if it can meet, and only then.
    u, v = np.ones(len(gaps.left)), np.ones(len(gaps.right))
    best, searched = np.empty(0, dtype=np.int64), ball.closing_radius(gaps)
    reached: list[float] = []
    while True:
        gaps.set_radius(searched)
        # The lists have room for a partner beyond the nodes that are taken.
        arcs = distinct(best, price(gaps, Cost(1, np.inf), u, v, 2 * count, 1.0, rng).arcs())
        radii = np.concatenate(
            [
                ball.meeting_radii(gaps, *conflicts.first[np.array(conflicts.nodes(part))])
                for part in np.array_split(arcs, len(arcs) * gaps.points.shape[1] // 2**22 + 1)
            ]
        )
        waiting = np.lexsort((~np.isin(arcs, best), radii))[: np.isfinite(radii).sum()]
        (i, j), order = conflicts.nodes(arcs), np.empty(0, dtype=np.int64)
        while len(waiting) and len(order) < count:
            order, taken = np.append(order, waiting[0]), (i[waiting[0]], j[waiting[0]])
            waiting = waiting[~(np.isin(i[waiting], taken) | np.isin(j[waiting], taken))]
        if radii[order].tolist() >= reached and len(order) <= len(best):
            return np.column_stack(conflicts.nodes(arcs[order])), radii[order]
        best, reached = arcs[order], radii[order].tolist()
        if len(best) == count:
            searched = radii[order[-1]] * (1 - 1e-11)
