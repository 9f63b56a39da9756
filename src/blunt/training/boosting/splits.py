"""The best split of a node, when a row whose box straddles the cut takes its worse side.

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

# The last axis of slopes and of histograms. Here a gradient is always the negative gradient.
_GRADIENT = 0
_CURVATURE = 1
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
    """Fill `gains[node, place]` with the gain of the best split on each of `features[places]`."""
    sums = np.empty((2, MISSING + 1, 2))
    no_sides = np.empty(0, dtype=np.bool_)
    for place in places:
        feature = features[place]
        for node in range(len(level.start) - 1):
            span = level.ranges[node, place]
            gain = best_split(data, feature, node, span, level, penalty, sums, no_sides)
            gains[node, place] = gain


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
    """The gain of a node's best split on one feature, among the bins of `span`.

    `sums` is room for the two histograms. Unless `goes_left` is empty, it gets each bin's side.
    """
    first, end = level.start[node], level.start[node + 1]
    moves = data.moves[feature]
    bins = data.bins[feature]
    sums[:, :bins] = 0.0
    sums[:, MISSING] = 0.0
    _add_up(data.ends[feature], level.rows[first:end], level.slopes[first:end], moves, sums)
    if data.is_text[feature]:
        return _by_level(sums[0], bins, penalty, goes_left)

    best = 0.0
    # A feature that cannot move has one histogram, which serves both orders of the leaves.
    for order in range(2 if moves else 1):
        sign = 1 - 2 * order if moves else 0
        gain, cut, missing_left = _by_cut(sums[order], bins, span[0], span[1], sign, penalty)
        if gain > best:
            best = gain
            if len(goes_left):
                goes_left[: cut + 1] = True
                goes_left[cut + 1 :] = False
                goes_left[MISSING] = missing_left
    return best


@jit
def _add_up(
    ends: NDArray[np.uint8], rows: NDArray[np.int32], slopes: Singles, moves: bool, sums: Floats
) -> None:
    """Fill the histograms: `sums[0]` for a right leaf that is the higher, `sums[1]` for a left."""
    if not moves:
        for p in range(len(rows)):
            place = ends[np.uint32(rows[p]), 0]
            sums[0, place, _GRADIENT] += slopes[p, _GRADIENT]
            sums[0, place, _CURVATURE] += slopes[p, _CURVATURE]
        return
    for p in range(len(rows)):
        row = np.uint32(rows[p])
        gradient = slopes[p, _GRADIENT]
        curvature = slopes[p, _CURVATURE]
        wants_low = np.uint8(gradient < 0)
        bin_if_rising = ends[row, wants_low]
        bin_if_falling = ends[row, np.uint8(wants_low ^ 1)]
        sums[0, bin_if_rising, _GRADIENT] += gradient
        sums[0, bin_if_rising, _CURVATURE] += curvature
        sums[1, bin_if_falling, _GRADIENT] += gradient
        sums[1, bin_if_falling, _CURVATURE] += curvature


@jit
def _by_cut(
    sums: Floats, bins: int, low: int, high: int, sign: int, penalty: Penalty
) -> tuple[float, int, bool]:
    """The best cut of a numeric feature: its gain, the last bin on the left, and if NaN goes left.

    `sign` is 1 if the right leaf has to be the higher, -1 if the left, and 0 if either may.
    """
    missing_gradient = sums[MISSING, _GRADIENT]
    missing_curvature = sums[MISSING, _CURVATURE]
    has_missing = missing_curvature > 0
    total_gradient = missing_gradient
    total_curvature = missing_curvature
    for place in range(bins):
        total_gradient += sums[place, _GRADIENT]
        total_curvature += sums[place, _CURVATURE]
    unsplit = total_gradient * total_gradient / (total_curvature + penalty.l2)

    best = unsplit
    best_cut = 0
    missing_left = False
    # A cut after the very last bin parts the missing cells from all the others.
    end = high + 1 if high == bins - 1 else high
    for with_missing in range(2 if has_missing else 1):
        gradient = missing_gradient * with_missing
        curvature = missing_curvature * with_missing
        for cut in range(end):
            gradient += sums[cut, _GRADIENT]
            curvature += sums[cut, _CURVATURE]
            if cut < low or sums[cut, _CURVATURE] == 0 or curvature < penalty.min_curvature:
                continue
            if total_curvature - curvature < penalty.min_curvature:
                break
            left_curvature = curvature + penalty.l2
            right_curvature = total_curvature - curvature + penalty.l2
            right_gradient = total_gradient - gradient
            # These three are multiplied by both curvatures, which saves a division for each cut.
            left_value = gradient * right_curvature
            right_value = right_gradient * left_curvature
            score = gradient * left_value + right_gradient * right_value
            is_better = score > best * left_curvature * right_curvature
            if is_better and sign * (right_value - left_value) >= 0:
                best = score / (left_curvature * right_curvature)
                best_cut = cut
                if has_missing:
                    missing_left = with_missing == 1
                else:
                    missing_left = left_curvature > right_curvature

    # Bins that no row of the node ends in are shared out, which leaves room on both sides.
    after = best_cut + 1
    while after < high and sums[after, _CURVATURE] == 0:
        after += 1
    return best - unsplit, (best_cut + after - 1) // 2, missing_left


@jit
def _by_level(sums: Floats, bins: int, penalty: Penalty, goes_left: Flags) -> float:
    """The gain of the best split of a text feature's levels.

    The best subset is at one end of the levels, in the order of their values (Fisher 1958).
    """
    present = np.flatnonzero(sums[:bins, _CURVATURE] > 0)
    values = sums[present, _GRADIENT] / (sums[present, _CURVATURE] + _TEXT_SMOOTHING)
    order = present[np.argsort(values)]
    total_gradient = sums[order, _GRADIENT].sum() + sums[MISSING, _GRADIENT]
    total_curvature = sums[order, _CURVATURE].sum() + sums[MISSING, _CURVATURE]
    unsplit = total_gradient**2 / (total_curvature + penalty.l2)

    best = 0.0
    for levels in (order, order[::-1].copy()):
        gradient = 0.0
        curvature = 0.0
        for count, level in enumerate(levels):
            gradient += sums[level, _GRADIENT]
            curvature += sums[level, _CURVATURE]
            right_curvature = total_curvature - curvature
            gain = gradient**2 / (curvature + penalty.l2) - unsplit
            gain += (total_gradient - gradient) ** 2 / (right_curvature + penalty.l2)
            if gain > best and min(curvature, right_curvature) >= penalty.min_curvature:
                best = gain
                if len(goes_left):
                    goes_left[:] = False
                    goes_left[levels[: count + 1]] = True
    return best
