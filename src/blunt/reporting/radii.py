"""The round radii, such as 0.1, 0.2 and 0.5, at which a report measures a model."""

import bisect
import math

import numpy as np

from blunt._types import Floats
from blunt.budgets.fitted import FittedBudget

# Choices of presentation, which docs/report.md states.
_ROUND = (1, 2, 5)  # a round radius is one of these times a power of ten
_DECADES = 4  # how many powers of ten the round radii go down
_EACH_SIDE = 2  # how many round radii a curve has on each side of the verdict's
# The closing radius includes a small margin, which should not push it to the next round radius.
_SPARE = 1.002


def round_radii(budget: FittedBudget, top: float) -> list[float]:
    """The round radii from a few powers of ten below `top` to one above it, sorted."""
    power = math.floor(math.log10(top))
    radii = (float(f"{size}e{k}") for k in range(power - _DECADES, power + 2) for size in _ROUND)
    return sorted({budget.nearest_radius(radius) for radius in radii} - {0})


def candidate_radii(budget: FittedBudget) -> list[float]:
    """The radii that the report may choose from. The last closes every gap that any radius can."""
    closing = budget.meetings.closing_radius()
    if not closing > 0:
        return [0.0]
    radii = round_radii(budget, closing)
    return radii[: bisect.bisect_left(radii, closing / _SPARE) + 1]


def radii_around(budget: FittedBudget, radius: float) -> Floats:
    """The radii of the curves: 0, this radius, and a few round ones on each side of it."""
    if not radius:
        return np.zeros(1)
    radii = np.array(round_radii(budget, radius))
    below = radii[radii < radius * 0.99]
    above = radii[radii > radius * 1.01]
    return np.concatenate([[0], below[-_EACH_SIDE:], [radius], above[:_EACH_SIDE]])
