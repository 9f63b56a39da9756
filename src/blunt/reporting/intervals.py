"""A 95% interval for a weighted share of rows."""

import numpy as np
from scipy.special import betaincinv

from blunt._types import Flags, Floats

TAIL = 0.025  # the probability beyond each end of the interval


def share_interval(counts: Flags, weight: Floats) -> tuple[float, float]:
    """A 95% interval for the share of the weight where `counts` is true, in the population.

    With equal weights this is the interval of Clopper and Pearson. With skewed weights, such as
    amounts, a sample tends to lack the heavy rows that would move the share most. So each end is
    worked out as if one more row, as heavy as the heaviest, had fallen against it. Fay and Feuer
    (1997) do the same for a weighted sum of counts.
    """
    heaviest = weight.max()
    low = _least_share(weight[counts], np.append(weight[~counts], heaviest))
    high = 1 - _least_share(weight[~counts], np.append(weight[counts], heaviest))
    return low, high


def _least_share(own: Floats, others: Floats) -> float:
    """The lower end of the interval for the share that the weights `own` have of the total.

    Each of the two sums of weights is taken to follow a gamma distribution with its mean and
    variance.
    """
    if not own.any():
        return 0.0
    own_scale = own @ own / own.sum()
    other_scale = others @ others / others.sum()
    unscaled = betaincinv(own.sum() / own_scale, others.sum() / other_scale, TAIL)
    return float(own_scale * unscaled / (own_scale * unscaled + other_scale * (1 - unscaled)))
