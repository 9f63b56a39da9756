"""Chooses round radii that span the range in which the classes come to meet."""

import math

import numpy as np

from blunt._types import Floats
from blunt.reporting.study import Study

# Choices of presentation, which docs/report.md states.
_ROUND = (1, 2, 2.5, 5, 10)
_STEPS = 10
_SPANNED = 0.8  # of the accuracy that any radius can take
_HEADLINE = 0.2


def chosen_radii(sample: Study) -> Floats:
    """Equal steps from 0. A sample will do, since more rows only conflict a little sooner."""
    problem, closing = sample.problem("zero-one", tol=1e-3), sample.budget.closing_radius()
    if not closing > 0:
        return np.zeros(1)
    if sample.budget.norm_name == "l0":
        return np.arange(min(closing // 2 + 1, _STEPS) + 1)
    start, limit = problem.solve(0).lower, problem.solve(closing).lower
    low, high = closing / 2**20, closing / 2
    while limit > start + 2e-3 and high > 1.1 * low:
        middle = math.sqrt(low * high)
        reached = problem.solve(middle).lower >= start + _SPANNED * (limit - start)
        low, high = (low, middle) if reached else (middle, high)
    power = 10.0 ** math.floor(math.log10(high / _STEPS))
    step = power * next(size for size in _ROUND if size * power * _STEPS >= high * 0.85)
    count = math.ceil(high / step)
    return np.array([float(f"{k * step:.6g}") for k in (0, 0.5, *range(1, count + 1))])


def headline(radii: Floats, floors: Floats) -> float:
    """The radius at which about a fifth of the whole fall has happened."""
    lost = floors - floors[0]
    off = np.where(lost > 0, np.abs(lost - _HEADLINE * lost[-1]), np.inf)
    return float(radii[np.argmin(off) if lost[-1] > 0 else -1])
