"""A loss as the floor's solver sees it: how much mass a row asks for at each margin."""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats
from blunt.losses import ProperLoss

# Near 1, float64 cannot halve a narrower piece.
_NARROWEST = 2.0**-50


class Demand(NamedTuple):
    """A falling polyline through (margin, q), where q maximises L(q) - q·margin.

    It starts at q = 1 and ends at q = 0, and may drop straight down.
    """

    margins: Floats
    shares: Floats


def row_risk(loss: ProperLoss, positive: object, q: Floats) -> Floats:
    """The Bayes risk of a row when a share q of its weight is carried by the other label."""
    return loss.bayes_risk(q if loss.symmetric else np.where(np.asarray(positive), 1 - q, q))


def demand(loss: ProperLoss, positive: bool, error: float) -> Demand:
    """A polyline on which loss(margin) exceeds L(q) - q·margin by about `error` at most."""
    if loss.name == "zero-one":
        return Demand(
            margins=np.array([-1.0, -1.0, 1.0, 1.0]), shares=np.array([1.0, 0.5, 0.5, 0.0])
        )
    # Halve the pieces of [0, 1] on which L bends too much, until there are none.
    q = np.linspace(0, 1, 17)
    while True:
        widths = np.diff(q)
        slopes = np.diff(row_risk(loss, positive, q)) / widths
        bends = np.abs(np.diff(slopes, prepend=slopes[0], append=slopes[-1]))
        coarse = (widths * np.maximum(bends[:-1], bends[1:]) > error) & (widths > _NARROWEST)
        middles = q[:-1] + widths / 2
        if not coarse.any():
            break
        q = np.sort(np.concatenate([q, middles[coarse]]))
    margins = np.concatenate([slopes[:1], slopes, slopes[-1:]])[::-1]
    shares = np.concatenate([[0], middles, [1]])[::-1]
    return Demand(margins=np.maximum.accumulate(margins), shares=shares.copy())


@jit
def share_at(curve: Demand, margin: float, above: bool) -> float:
    """q just above this margin, or just below it."""
    margins = curve.margins
    shares = curve.shares
    low, high = 0, len(margins)
    while low < high:
        middle = (low + high) // 2
        if margins[middle] < margin or (above and margins[middle] == margin):
            low = middle + 1
        else:
            high = middle
    if low == 0 or low == len(margins):
        return 1.0 if low == 0 else 0.0
    along = (margin - margins[low - 1]) / (margins[low] - margins[low - 1])
    return float(shares[low - 1] + along * (shares[low] - shares[low - 1]))


@jit
def margin_at(curve: Demand, share: float, highest: bool) -> float:
    """The highest or the lowest margin on the polyline at which q is this share."""
    margins = curve.margins
    shares = curve.shares
    low, high = 0, len(shares)
    while low < high:
        middle = (low + high) // 2
        if shares[middle] > share or (highest and shares[middle] == share):
            low = middle + 1
        else:
            high = middle
    if low == 0 or low == len(shares):
        return float(margins[0] if low == 0 else margins[-1])
    along = (shares[low - 1] - share) / (shares[low - 1] - shares[low])
    return float(margins[low - 1] + along * (margins[low] - margins[low - 1]))
