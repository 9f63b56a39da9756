"""A 95% interval for a weighted share of rows."""

import numpy as np
from scipy.special import betaincinv

from blunt._types import Flags, Floats

TAIL = 0.025


def share_interval(counts: Flags, weight: Floats) -> tuple[float, float]:
    """For the share of the weight that `counts`, on other rows like these.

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
    """Each sum of weights is taken to follow the gamma distribution of its mean and variance."""
    if not own.any():
        return 0.0
    own_scale = own @ own / own.sum()
    other_scale = others @ others / others.sum()
    unscaled = betaincinv(own.sum() / own_scale, others.sum() / other_scale, TAIL)
    return float(own_scale * unscaled / (own_scale * unscaled + other_scale * (1 - unscaled)))
