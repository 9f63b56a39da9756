"""Chooses round radii around the one at which a model fails."""

import bisect
import math
from collections.abc import Callable

import numpy as np

from blunt._types import Floats
from blunt.budgets.fitted import FittedBudget

# Choices of presentation, which docs/report.md states.
_ROUND, _DECADES = (1, 2, 5), 4
_BELOW, _ABOVE = 2, 2


def _round_radii(budget: FittedBudget, top: float) -> list[float]:
    power = math.floor(math.log10(top))
    radii = (float(f"{size}e{k}") for k in range(power - _DECADES, power + 2) for size in _ROUND)
    return sorted({budget.nearest_radius(radius) for radius in radii} - {0})


def failing_radius(budget: FittedBudget, has_failed: Callable[[float], bool]) -> float:
    """The least round radius at which the model has failed, or else one that closes every gap."""
    if not (closing := budget.meetings.closing_radius()) > 0:
        return 0.0
    radii = _round_radii(budget, closing)
    radii = radii[: bisect.bisect_left(radii, closing / 1.002) + 1]
    return radii[bisect.bisect_left(radii, True, hi=len(radii) - 1, key=has_failed)]


def radii_around(budget: FittedBudget, radius: float) -> Floats:
    if not radius:
        return np.zeros(1)
    radii = np.array(_round_radii(budget, radius))
    below, above = radii[radii < radius * 0.99], radii[radii > radius * 1.01]
    return np.concatenate([[0], below[-_BELOW:], [radius], above[:_ABOVE]])
