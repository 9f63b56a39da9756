"""The least radii at which two rows of different classes can meet."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.solvers.costs import Cost
from blunt.solvers.floor.conflicts import Conflicts
from blunt.solvers.pricing.price import distinct, price

_CELLS_AT_ONCE = 2**22


def touch_radius(conflicts: Conflicts) -> float:
    """The least radius at which any pair meets. It is infinite if none ever does."""
    _, radii = closest_pairs(conflicts, 1)
    return float(radii.min(initial=np.inf))


def closest_pairs(conflicts: Conflicts, count: int) -> tuple[Indices, Floats]:
    """Up to `count` pairs that share no node, the closest first, and the radius where each meets.

    A scan at some radius lists all pairs that meet within it, unless a row's list is full. Even
    then it lists at least one. So the best pairs that are known are chosen, and a scan just inside
    their radius looks for closer ones. If that scan is complete, it confirms them all at once.
    Otherwise they are confirmed one at a time, from the closest on.
    """
    rng = np.random.default_rng(0)
    closing_radius = conflicts.gaps.budget.meetings.closing_radius()
    arcs = np.empty(0, dtype=np.int64)
    radii = np.empty(0)
    n_confirmed = 0
    one_at_a_time = False
    while True:
        chosen = _greedy_matching(conflicts, arcs, radii, count)
        rank = n_confirmed if one_at_a_time else count - 1
        # Scan just inside the pair's radius, so that pairs which tie with it do not fill the lists.
        radius = radii[chosen[rank]] * (1 - 1e-11) if rank < len(chosen) else closing_radius
        confirmed = arcs[chosen[:n_confirmed]]
        found, is_complete = _pairs_that_meet(conflicts, radius, confirmed, 2 * count, rng)
        new = np.setdiff1d(found, arcs, assume_unique=True)
        arcs = np.append(arcs, new)
        radii = np.append(radii, _meeting_radii(conflicts, new))
        if not np.array_equal(_greedy_matching(conflicts, arcs, radii, count), chosen):
            continue
        if one_at_a_time:
            n_confirmed += 1
        all_confirmed_at_once = is_complete and not one_at_a_time
        if all_confirmed_at_once or n_confirmed == count or n_confirmed > len(chosen):
            return np.column_stack(conflicts.nodes(arcs[chosen])), radii[chosen]
        one_at_a_time = True


def _pairs_that_meet(
    conflicts: Conflicts, radius: float, taken: Indices, list_length: int, rng: np.random.Generator
) -> tuple[Indices, bool]:
    """Pairs that may meet and share no node with the arcs `taken`, and whether those are all.

    Each row lists at most `list_length` partners.
    """
    # At these potentials a pair has a negative reduced cost just if it meets and is not taken.
    potential = np.ones(len(conflicts.weight))
    potential[np.concatenate(conflicts.nodes(taken))] = -10
    conflicts.gaps.set_radius(radius)
    u = potential[: conflicts.n_left]
    v = potential[conflicts.first_right :]
    prices = price(
        conflicts.gaps, Cost(power=1, slope=np.inf), u, v, list_length, jitter=1.0, rng=rng
    )
    every_list_has_room = bool(np.isinf(prices.left.values[:, -1]).all())
    return distinct(prices.arcs()), every_list_has_room


def _meeting_radii(conflicts: Conflicts, arcs: Indices) -> Floats:
    """The least radius at which each arc's two nodes meet."""
    budget = conflicts.gaps.budget
    n_parts = len(arcs) * budget.points.shape[1] // _CELLS_AT_ONCE + 1
    radii = []
    for part in np.array_split(arcs, n_parts):
        i, j = conflicts.nodes(part)
        radii.append(budget.meetings.meeting_radii(conflicts.first[i], conflicts.first[j]))
    return np.concatenate(radii)


def _greedy_matching(conflicts: Conflicts, arcs: Indices, radii: Floats, count: int) -> Indices:
    """Up to `count` positions in `arcs`, chosen greedily so that no two arcs share a node.

    The arc with the least radius is taken first. Arcs with an infinite radius are never taken.
    """
    remaining = np.argsort(radii, kind="stable")[: np.isfinite(radii).sum()]
    i, j = conflicts.nodes(arcs)
    chosen: list[int] = []
    while len(remaining) and len(chosen) < count:
        closest = remaining[0]
        chosen.append(closest)
        taken = [i[closest], j[closest]]
        remaining = remaining[~(np.isin(i[remaining], taken) | np.isin(j[remaining], taken))]
    return np.array(chosen, dtype=np.int64)
