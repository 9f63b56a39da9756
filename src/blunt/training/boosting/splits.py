"""The best split of a node, when a row whose box is astride the cut takes its worse side.

If the left leaf is the lower, a row that wants a high score goes left whenever its box's lower end
does, and any other row only if its upper end does. So each order of the leaves has one histogram,
and a cut counts only if its Newton values come out in that order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices, Singles
from blunt.training.boosting.bins import MISSING, Binned

_PULL, _CURVATURE = 0, 1
# Keeps a rare level from either end of the order, as LightGBM's cat_smooth does.
_TEXT_SMOOTHING = 3.0


class Level(NamedTuple):
    """The nodes at one depth. A row is in each that its box reaches."""

    rows: NDArray[np.int32]
    start: Indices  # (nodes + 1,) each node's part of `rows`
    slopes: Singles  # (len(rows), 2) the negative gradient, and the curvature
    ranges: Indices  # (nodes, features, 2) the first and the last bin that each node covers


class Penalty(NamedTuple):
    l2: float
    min_curvature: float  # of a leaf


@jit
def best_gains(
    data: Binned, features: Indices, places: Indices, level: Level, penalty: Penalty, gains: Floats
) -> None:
    """Fill gains[node, place], for `features[places]`."""
    sums, goes_left = np.empty((2, MISSING + 1, 2)), np.empty(0, dtype=np.bool_)
    for place in places:
        for node in range(len(level.start) - 1):
            terms = features[place], node, level.ranges[node, place]
            gains[node, place] = best_split(data, *terms, level, penalty, sums, goes_left)


@jit
def best_split(
    data: Binned,
    feature: int,
    node: int,
    span: Indices,
    level: Level,
    penalty: Penalty,
    sums: Floats,
    goes_left: Flags,
) -> float:
    """Its gain. Unless `goes_left` is empty, it gets each bin's side."""
    first, end, moves = level.start[node], level.start[node + 1], data.moves[feature]
    bins = data.bins[feature]
    sums[:, :bins], sums[:, MISSING] = 0.0, 0.0
    _add_up(data.ends[feature], level.rows[first:end], level.slopes[first:end], moves, sums)
    if data.is_text[feature]:
        return _by_level(sums[0], bins, penalty, goes_left)
    best = 0.0
    for order in range(1 + moves):
        sign = (1 - 2 * order) * moves
        gain, cut, missing_left = _by_cut(sums[order], bins, span[0], span[1], sign, penalty)
        if gain > best:
            best = gain
            if len(goes_left):
                goes_left[: cut + 1], goes_left[cut + 1 :] = True, False
                goes_left[MISSING] = missing_left
    return best


@jit
def _add_up(
    ends: NDArray[np.uint8], rows: NDArray[np.int32], slopes: Singles, moves: bool, sums: Floats
) -> None:
    if not moves:
        for p in range(len(rows)):
            place = ends[np.uint32(rows[p]), 0]
            sums[0, place, _PULL] += slopes[p, _PULL]
            sums[0, place, _CURVATURE] += slopes[p, _CURVATURE]
        return
    for p in range(len(rows)):
        row, pull, curvature = np.uint32(rows[p]), slopes[p, _PULL], slopes[p, _CURVATURE]
        wants_low = np.uint8(pull < 0)
        rising, falling = ends[row, wants_low], ends[row, np.uint8(wants_low ^ 1)]
        sums[0, rising, _PULL] += pull
        sums[0, rising, _CURVATURE] += curvature
        sums[1, falling, _PULL] += pull
        sums[1, falling, _CURVATURE] += curvature


@jit
def _by_cut(
    sums: Floats, bins: int, low: int, high: int, sign: int, penalty: Penalty
) -> tuple[float, int, bool]:
    """`sign` is 1 if the right leaf has to be the higher, -1 if the left, and 0 if either may."""
    absent, absent_curvature = sums[MISSING, _PULL], sums[MISSING, _CURVATURE]
    total, total_curvature = absent, absent_curvature
    for place in range(bins):
        total, total_curvature = (
            total + sums[place, _PULL],
            total_curvature + sums[place, _CURVATURE],
        )
    unsplit = total * total / (total_curvature + penalty.l2)
    best, best_cut, missing_left, end = unsplit, 0, False, high + (high == bins - 1)
    for with_absent in range(1 + (absent_curvature > 0)):
        pull, curvature = absent * with_absent, absent_curvature * with_absent
        for cut in range(end):
            pull, curvature = pull + sums[cut, _PULL], curvature + sums[cut, _CURVATURE]
            if cut < low or sums[cut, _CURVATURE] == 0 or curvature < penalty.min_curvature:
                continue
            if total_curvature - curvature < penalty.min_curvature:
                break
            left, right = curvature + penalty.l2, total_curvature - curvature + penalty.l2
            # Each is a leaf's value, times both curvatures.
            lower, upper = pull * right, (total - pull) * left
            if (
                pull * lower + (total - pull) * upper > best * left * right
                and sign * (upper - lower) >= 0
            ):
                best, best_cut = (pull * lower + (total - pull) * upper) / (left * right), cut
                missing_left = with_absent == 1 if absent_curvature > 0 else left > right
    # Bins that no row of the node ends in are shared out, which leaves room on both sides.
    after = best_cut + 1
    while after < high and sums[after, _CURVATURE] == 0:
        after += 1
    return best - unsplit, (best_cut + after - 1) // 2, missing_left


@jit
def _by_level(sums: Floats, bins: int, penalty: Penalty, goes_left: Flags) -> float:
    """The best subset is at one end of the levels in the order of their values (Fisher 1958)."""
    present = np.flatnonzero(sums[:bins, _CURVATURE] > 0)
    values = sums[present, _PULL] / (sums[present, _CURVATURE] + _TEXT_SMOOTHING)
    order, best = present[np.argsort(values)], 0.0
    total = sums[order, _PULL].sum() + sums[MISSING, _PULL]
    total_curvature = sums[order, _CURVATURE].sum() + sums[MISSING, _CURVATURE]
    for levels in (order, order[::-1].copy()):
        pull, curvature = 0.0, 0.0
        for count, level in enumerate(levels):
            pull, curvature = pull + sums[level, _PULL], curvature + sums[level, _CURVATURE]
            gain = pull**2 / (curvature + penalty.l2) - total**2 / (total_curvature + penalty.l2)
            gain += (total - pull) ** 2 / (total_curvature - curvature + penalty.l2)
            if gain > best and min(curvature, total_curvature - curvature) >= penalty.min_curvature:
                best = gain
                if len(goes_left):
                    goes_left[:] = False
                    goes_left[levels[: count + 1]] = True
    return best
