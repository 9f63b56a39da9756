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
    radius, searched = np.inf, ball.closing_radius(conflicts)
    while True:
        gaps.set_radius(searched)
        arcs = distinct(price(gaps, Cost(1, np.inf), u, v, 2, 1.0, rng).arcs())
        nearest = ball.meeting_radii(conflicts, *conflicts.nodes(arcs)).min(initial=np.inf)
        if nearest >= radius:
            return float(radius)
        radius, searched = nearest, nearest * (1 - 1e-11)
