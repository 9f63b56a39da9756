"""A loss as the floor's solver sees it: how much mass a row asks for at each margin."""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats
from blunt.losses import ProperLoss

# Near 1, float64 cannot halve a narrower piece.
_NARROWEST = 2.0**-50


class Demand(NamedTuple):
    """The share q of its weight that a row asks to have paired, as a function of its margin.

    That q maximises L(q) - q·margin, where L is the Bayes risk. The curve is a polyline that falls
    from q = 1 to q = 0, and may drop straight down.
    """

    margins: Floats
    shares: Floats


def row_risk(loss: ProperLoss, is_positive: object, q: Floats) -> Floats:
    """The Bayes risk of a row when a share q of its weight is paired with the other class."""
    if loss.symmetric:
        return loss.bayes_risk(q)
    return loss.bayes_risk(np.where(np.asarray(is_positive), 1 - q, q))


def demand(loss: ProperLoss, is_positive: bool, max_error: float) -> Demand:
    """The demand curve of a positive or a negative row.

    Along the curve, loss(margin) exceeds L(q) - q·margin by about `max_error` at most.
    """
    if loss.name == "zero-one":
        return Demand(
            margins=np.array([-1.0, -1.0, 1.0, 1.0]), shares=np.array([1.0, 0.5, 0.5, 0.0])
        )
    # Halve the pieces of [0, 1] on which L bends too much, until there are none.
    q = np.linspace(0, 1, 17)
    while True:
        widths = np.diff(q)
        slopes = np.diff(row_risk(loss, is_positive, q)) / widths
        bends = np.abs(np.diff(slopes, prepend=slopes[0], append=slopes[-1]))
        is_too_coarse = (widths * np.maximum(bends[:-1], bends[1:]) > max_error) & (
            widths > _NARROWEST
        )
        middles = q[:-1] + widths / 2
        if not is_too_coarse.any():
            break
        q = np.sort(np.concatenate([q, middles[is_too_coarse]]))
    # The margin at which q is best is the slope of L at q.
    margins = np.concatenate([slopes[:1], slopes, slopes[-1:]])[::-1]
    shares = np.concatenate([[0], middles, [1]])[::-1]
    return Demand(margins=np.maximum.accumulate(margins), shares=shares.copy())


@jit
def share_at(curve: Demand, margin: float, above: bool) -> float:
    """The curve's q at this margin. Where it drops, q just `above` the margin, or just below."""
    margins = curve.margins
    shares = curve.shares
    low, high = 0, len(margins)
    while low < high:
        middle = (low + high) // 2
        if margins[middle] < margin or (above and margins[middle] == margin):
            low = middle + 1
        else:
            high = middle
    if low == 0:
        return 1.0
    if low == len(margins):
        return 0.0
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
    if low == 0:
        return float(margins[0])
    if low == len(shares):
        return float(margins[-1])
    along = (shares[low - 1] - share) / (shares[low - 1] - shares[low])
    return float(margins[low - 1] + along * (margins[low] - margins[low - 1]))
