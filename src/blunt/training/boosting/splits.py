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
# Keeps a rare category from either end of the order, as LightGBM's cat_smooth does.
_TEXT_SMOOTHING = 3.0


class Level(NamedTuple):
    """The nodes at one depth of a tree. A row is in every node that its box reaches."""

    rows: NDArray[np.int32]
    start: Indices  # (nodes + 1,) each node's part of `rows`
    slopes: Singles  # (len(rows), 2) the negative gradient, and the curvature
    ranges: Indices  # (nodes, features, 2) the first and the last bin that each node covers


class Penalty(NamedTuple):
    l2: float  # on the leaves' values
    min_curvature: float  # the least that the rows of a leaf must add up to


@jit
def best_gains(
    data: Binned, features: Indices, places: Indices, level: Level, penalty: Penalty, gains: Floats
) -> None:
    """Fill `gains[node, place]` with the gain of the best split on each of `features[places]`."""
    histograms = np.empty((2, MISSING + 1, 2))
    no_sides = np.empty(0, dtype=np.bool_)
    for place in places:
        feature = features[place]
        for node in range(len(level.start) - 1):
            span = level.ranges[node, place]
            gain = best_split(data, feature, node, span, level, penalty, histograms, no_sides)
            gains[node, place] = gain


@jit
def best_split(
    data: Binned,
    feature: int,
    node: int,
    span: Indices,
    level: Level,
    penalty: Penalty,
    histograms: Floats,
    goes_left: Flags,
) -> float:
    """The gain of a node's best split on one feature, among the bins from `span[0]` to `span[1]`.

    `histograms` is working space. Unless `goes_left` is empty, it is filled with each bin's side.
    """
    first = level.start[node]
    end = level.start[node + 1]
    moves = data.moves[feature]
    n_bins = data.bins[feature]
    histograms[:, :n_bins] = 0.0
    histograms[:, MISSING] = 0.0
    _fill_histograms(
        data.ends[feature], level.rows[first:end], level.slopes[first:end], moves, histograms
    )
    if data.is_text[feature]:
        return _best_category_split(histograms[0], n_bins, penalty, goes_left)

    best = 0.0
    # A feature that cannot move has one histogram, which serves both orders of the leaves.
    for order in range(2 if moves else 1):
        if not moves:
            sign = 0
        elif order == 0:
            sign = 1
        else:
            sign = -1
        gain, cut, missing_left = _best_cut(
            histograms[order], n_bins, span[0], span[1], sign, penalty
        )
        if gain > best:
            best = gain
            if len(goes_left):
                goes_left[: cut + 1] = True
                goes_left[cut + 1 :] = False
                goes_left[MISSING] = missing_left
    return best


@jit
def _fill_histograms(
    ends: NDArray[np.uint8],
    rows: NDArray[np.int32],
    slopes: Singles,
    moves: bool,
    histograms: Floats,
) -> None:
    """Add each row's gradient and curvature to the bin that is worse for it.

    Histogram 0 assumes that the right leaf will be the higher, and histogram 1 that the left will.
    A feature that cannot move fills only histogram 0.
    """
    if not moves:
        for p in range(len(rows)):
            place = ends[np.uint32(rows[p]), 0]
            histograms[0, place, _GRADIENT] += slopes[p, _GRADIENT]
            histograms[0, place, _CURVATURE] += slopes[p, _CURVATURE]
        return
    for p in range(len(rows)):
        row = np.uint32(rows[p])
        gradient = slopes[p, _GRADIENT]
        curvature = slopes[p, _CURVATURE]
        # End 0 of a box is its lower end, and end 1 its upper end.
        wants_low = np.uint8(gradient < 0)
        bin_if_rising = ends[row, wants_low]
        bin_if_falling = ends[row, np.uint8(wants_low ^ 1)]
        histograms[0, bin_if_rising, _GRADIENT] += gradient
        histograms[0, bin_if_rising, _CURVATURE] += curvature
        histograms[1, bin_if_falling, _GRADIENT] += gradient
        histograms[1, bin_if_falling, _CURVATURE] += curvature


@jit
def _best_cut(
    histogram: Floats, n_bins: int, low: int, high: int, sign: int, penalty: Penalty
) -> tuple[float, int, bool]:
    """The best cut of a numeric feature: its gain, the last bin on the left, and if NaN goes left.

    `sign` is 1 if the right leaf has to be the higher, -1 if the left, and 0 if either may.
    """
    missing_gradient = histogram[MISSING, _GRADIENT]
    missing_curvature = histogram[MISSING, _CURVATURE]
    has_missing = missing_curvature > 0
    total_gradient = missing_gradient
    total_curvature = missing_curvature
    for place in range(n_bins):
        total_gradient += histogram[place, _GRADIENT]
        total_curvature += histogram[place, _CURVATURE]
    unsplit_score = total_gradient * total_gradient / (total_curvature + penalty.l2)

    best = unsplit_score
    best_cut = 0
    missing_left = False
    # A cut after the very last bin parts the missing cells from all the others.
    end = high + 1 if high == n_bins - 1 else high
    for with_missing in range(2 if has_missing else 1):
        # The sums on the left of the cut. On the second pass, they include the missing cells.
        gradient = missing_gradient * with_missing
        curvature = missing_curvature * with_missing
        for cut in range(end):
            gradient += histogram[cut, _GRADIENT]
            curvature += histogram[cut, _CURVATURE]
            if cut < low or histogram[cut, _CURVATURE] == 0 or curvature < penalty.min_curvature:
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

    # Move the cut to the middle of any empty bins after it, which leaves room on both sides.
    after = best_cut + 1
    while after < high and histogram[after, _CURVATURE] == 0:
        after += 1
    centred_cut = (best_cut + after - 1) // 2
    return best - unsplit_score, centred_cut, missing_left


@jit
def _best_category_split(
    histogram: Floats, n_bins: int, penalty: Penalty, goes_left: Flags
) -> float:
    """The gain of the best split of a text feature. Unless empty, `goes_left` gets the split.

    With the categories in the order of their Newton values, the best subset is at one end (Fisher
    1958). Missing and rare values always go right.
    """
    present = np.flatnonzero(histogram[:n_bins, _CURVATURE] > 0)
    values = histogram[present, _GRADIENT] / (histogram[present, _CURVATURE] + _TEXT_SMOOTHING)
    order = present[np.argsort(values)]
    total_gradient = histogram[order, _GRADIENT].sum() + histogram[MISSING, _GRADIENT]
    total_curvature = histogram[order, _CURVATURE].sum() + histogram[MISSING, _CURVATURE]
    unsplit_score = total_gradient**2 / (total_curvature + penalty.l2)

    best = 0.0
    for categories in (order, order[::-1].copy()):
        gradient = 0.0
        curvature = 0.0
        for count, category in enumerate(categories):
            gradient += histogram[category, _GRADIENT]
            curvature += histogram[category, _CURVATURE]
            right_curvature = total_curvature - curvature
            gain = gradient**2 / (curvature + penalty.l2) - unsplit_score
            gain += (total_gradient - gradient) ** 2 / (right_curvature + penalty.l2)
            if gain > best and min(curvature, right_curvature) >= penalty.min_curvature:
                best = gain
                if len(goes_left):
                    goes_left[:] = False
                    goes_left[categories[: count + 1]] = True
    return best
