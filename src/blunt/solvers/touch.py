"""The least radius at which two rows of different classes can meet."""

import numpy as np

from blunt.geometry.ball import Ball
from blunt.solvers.conflicts import Conflicts
from blunt.solvers.pricing import Cost, distinct, price


def touch_radius(conflicts: Conflicts, ball: Ball) -> float:
    """Sample the pairs that meet just inside the best radius so far, until there are none."""
    gaps, rng = conflicts.gaps, np.random.default_rng(0)
    # At these potentials a pair is listed if it can meet, and only then.
    u, v = np.ones(len(gaps.left)), np.ones(len(gaps.right))
    arcs, radius = np.zeros(1, dtype=np.int64), np.inf
    while True:
        i, j = conflicts.nodes(arcs)
        nearest = ball.separations(conflicts.points, i, j).min(initial=np.inf) / 2
        if nearest >= radius:
            return float(radius)
        radius = nearest
        gaps.set_radius(radius * (1 - 1e-12))
        arcs = distinct(price(gaps, Cost(1, np.inf), u, v, 2, 1.0, rng).arcs())
