"""The floor against the radius: which budget matters for this data?"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from blunt._checks import fraction
from blunt._types import Floats
from blunt.certificates.baseline import highest_floor
from blunt.certificates.floor import Floor, floors
from blunt.certificates.problem import FloorProblem
from blunt.geometry.ball import Ball
from blunt.geometry.budget import Budget, require_budgets
from blunt.losses import ProperLoss
from blunt.solvers.touch import touch_radius
from blunt.tables.arrays import labelled

_RADIUS_TOL = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class FloorCurve:
    """Floors at several radii, in the order in which they were asked for.

    Attributes:
        radii: The radius of each budget.
        lower: Each floor's `lower`.
        upper: Each floor's `upper`.
        floors: The whole results, each with its proof.
        limit: The floor once every gap is closed. With two classes it is the baseline.
        touch_radius: The least radius at which two rows of different classes can meet.
        epsilon_radius: The radius from which `lower` is at least (1 - epsilon)·limit, to 0.1%.
            None unless `epsilon` was given.
    """

    radii: Floats
    lower: Floats
    upper: Floats
    floors: tuple[Floor, ...] = field(repr=False)
    limit: float
    touch_radius: float
    epsilon_radius: float | None


def floor_curve(
    X: Any,
    y: Any,
    budgets: Iterable[Budget],
    *,
    loss: str | ProperLoss = "log",
    lipschitz: float | None = None,
    epsilon: float | None = None,
    sample_weight: ArrayLike | None = None,
    balanced: bool = False,
    tol: float = 1e-4,
) -> FloorCurve:
    """`floor` at each of the budgets, which differ only in radius, with the work shared.

    With `epsilon`, it also searches for the radius at which the best model is within that share of
    being no better than a constant. The other arguments are those of `floor`.
    """
    given = require_budgets(budgets)
    if len({replace(budget, radius=0) for budget in given}) != 1:
        raise ValueError("the budgets must differ only in their radius; make a curve for each kind")
    data = labelled(X, y, sample_weight)
    ball = Ball.fit(given[0], data.points)
    problem = FloorProblem(data, ball, loss, lipschitz, balanced, tol)
    limit = highest_floor(problem.loss, problem.priors)
    if epsilon is not None and fraction("epsilon", epsilon) * limit < 2 * tol:
        raise ValueError(
            f"epsilon={epsilon:g} cannot be told from 0 at tol={tol:g}; "
            f"use tol={epsilon * limit / 4:.1g} or less"
        )
    results = floors(problem, given)
    return FloorCurve(
        radii=np.array([budget.radius for budget in given]),
        lower=np.array([result.lower for result in results]),
        upper=np.array([result.upper for result in results]),
        floors=tuple(results),
        limit=limit,
        touch_radius=touch_radius(problem.conflicts, ball),
        epsilon_radius=epsilon and _radius_reaching((1 - epsilon) * limit, problem, results),
    )


def _radius_reaching(target: float, problem: FloorProblem, known: list[Floor]) -> float:
    lowest, highest = problem.data.extent
    closing_all = problem.ball.length(highest - lowest) / 2
    high = min([closing_all, *(r.budget.radius for r in known if r.lower >= target)])
    low = max([0.0, *(r.budget.radius for r in known if r.budget.radius < high)])
    if low == 0 and problem.solve(0.0).lower >= target:
        return 0.0
    while high - low > _RADIUS_TOL * high:
        middle = (low + high) / 2
        low, high = (low, middle) if problem.solve(middle).lower >= target else (middle, high)
    return high
