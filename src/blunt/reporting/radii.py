"""The round radii that a report speaks of."""

import bisect
import math

import numpy as np

from blunt._types import Floats
from blunt.budgets.fitted import FittedBudget

# Choices of presentation, which docs/report.md states.
_ROUND = (1, 2, 5)
_DECADES = 4
_EACH_SIDE = 2
_SPARE = 1.002  # the closing radius has a little to spare, which is no reason to round up


def round_radii(budget: FittedBudget, top: float) -> list[float]:
    """From a few powers of ten below `top` to one above it."""
    power = math.floor(math.log10(top))
    radii = (float(f"{size}e{k}") for k in range(power - _DECADES, power + 2) for size in _ROUND)
    return sorted({budget.nearest_radius(radius) for radius in radii} - {0})


def candidate_radii(budget: FittedBudget) -> list[float]:
    """Those that the report may choose. The last closes every gap that any radius can."""
    closing = budget.meetings.closing_radius()
    if not closing > 0:
        return [0.0]
    radii = round_radii(budget, closing)
    return radii[: bisect.bisect_left(radii, closing / _SPARE) + 1]


def radii_around(budget: FittedBudget, radius: float) -> Floats:
    """0, the radius, and a few round ones on each side of it."""
    if not radius:
        return np.zeros(1)
    radii = np.array(round_radii(budget, radius))
    below = radii[radii < radius * 0.99]
    above = radii[radii > radius * 1.01]
    return np.concatenate([[0], below[-_EACH_SIDE:], [radius], above[:_EACH_SIDE]])
