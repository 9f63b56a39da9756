"""The least radii at which two rows of different classes can meet."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.solvers.costs import Cost
from blunt.solvers.floor.conflicts import Conflicts
from blunt.solvers.pricing.price import distinct, price


def touch_radius(conflicts: Conflicts) -> float:
    return float(closest_pairs(conflicts, 1)[1].min(initial=np.inf))


def closest_pairs(conflicts: Conflicts, count: int) -> tuple[Indices, Floats]:
    """So many pairs that share no node, the closest first, and the radius at which each meets.

    A scan lists some of the pairs that meet within a radius: all, unless a row's list is full, and
    at least one if there is any.
    """
    rng, closing = np.random.default_rng(0), conflicts.gaps.budget.meetings.closing_radius()
    arcs, radii = np.empty(0, dtype=np.int64), np.empty(0)
    proved, one_by_one = 0, False
    while True:
        chosen = _greedy_matching(conflicts, arcs, radii, count)
        rank = proved if one_by_one else count - 1
        # Just inside, so that ties do not fill the lists.
        radius = radii[chosen[rank]] * (1 - 1e-11) if rank < len(chosen) else closing
        found, is_all = _meeting(conflicts, radius, arcs[chosen[:proved]], 2 * count, rng)
        new = np.setdiff1d(found, arcs, assume_unique=True)
        arcs, radii = np.append(arcs, new), np.append(radii, _radii(conflicts, new))
        if not np.array_equal(_greedy_matching(conflicts, arcs, radii, count), chosen):
            continue
        proved += one_by_one
        if proved == count or proved > len(chosen) or (is_all and not one_by_one):
            return np.column_stack(conflicts.nodes(arcs[chosen])), radii[chosen]
        one_by_one = True


def _meeting(
    conflicts: Conflicts, radius: float, taken: Indices, length: int, rng: np.random.Generator
) -> tuple[Indices, bool]:
    """Pairs that may meet and share no node with the arcs `taken`, and whether those are all."""
    # At these potentials a pair has a negative reduced cost just if it meets and is not taken.
    potential = np.ones(len(conflicts.weight))
    potential[np.concatenate(conflicts.nodes(taken))] = -10
    conflicts.gaps.set_radius(radius)
    u, v = potential[: conflicts.lefts], potential[conflicts.offset :]
    prices = price(conflicts.gaps, Cost(1, np.inf), u, v, length, 1.0, rng)
    return distinct(prices.arcs()), bool(np.isinf(prices.left.values[:, -1]).all())


def _radii(conflicts: Conflicts, arcs: Indices) -> Floats:
    parts = np.array_split(arcs, len(arcs) * conflicts.gaps.budget.points.shape[1] // 2**22 + 1)
    ends = (conflicts.first[np.array(conflicts.nodes(part))] for part in parts)
    return np.concatenate([conflicts.gaps.budget.meetings.meeting_radii(i, j) for i, j in ends])


def _greedy_matching(conflicts: Conflicts, arcs: Indices, radii: Floats, count: int) -> Indices:
    """Positions of the closest arc, then of the closest that shares no node with it, and so on."""
    waiting = np.argsort(radii, kind="stable")[: np.isfinite(radii).sum()]
    i, j = conflicts.nodes(arcs)
    chosen: list[int] = []
    while len(waiting) and len(chosen) < count:
        chosen.append(waiting[0])
        taken = i[waiting[0]], j[waiting[0]]
        waiting = waiting[~(np.isin(i[waiting], taken) | np.isin(j[waiting], taken))]
    return np.array(chosen, dtype=np.int64)
