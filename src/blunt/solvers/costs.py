"""What it costs to pair two rows, given their gap."""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats

IN_FEATURES = 0  # in place of a power, it selects the distance in a Gaussian kernel's features


class Cost(NamedTuple):
    """The cost slope * gap**power. A gap of 0 costs 0, even if the slope is infinite.

    With the power IN_FEATURES, the cost is instead the distance in the feature space of the kernel
    exp(-slope * gap²).
    """

    power: int = 1
    slope: float = 1.0

    def of(self, gaps: Floats) -> Floats:
        """The cost of each gap."""
        return _costs_of(gaps, self)

    def for_gaps_in(self, unit: float) -> tuple["Cost", float]:
        """The cost to apply to gaps that were divided by `unit`, and a factor.

        Multiplying by the factor turns that cost's values back into this one's.
        """
        if self.power == IN_FEATURES:
            return Cost(IN_FEATURES, self.slope * unit * unit), 1.0
        return self, unit**self.power


@jit
def _costs_of(gaps: Floats, cost: Cost) -> Floats:
    costs = np.empty(len(gaps))
    for p in range(len(gaps)):
        costs[p] = cost_of(gaps[p], cost)
    return costs


@jit
def cost_of(gap: float, cost: Cost) -> float:
    """The cost of one gap."""
    if cost.power == IN_FEATURES:
        return float(np.sqrt(-2 * np.expm1(-cost.slope * gap * gap)))
    return power_cost(gap, cost)


@jit
def power_cost(gap: float, cost: Cost) -> float:
    """`cost_of` for a power of 1 or 2. A gap below 0 counts as 0."""
    if gap > 0:
        return cost.slope * (gap * gap if cost.power == 2 else gap)
    return 0.0
