"""The floor against the radius: which budget matters for this data?"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from blunt._checks import fraction
from blunt._display import Readable
from blunt._public import public
from blunt._runtime.execution import Execution
from blunt._types import Floats
from blunt.budgets.advice import advise
from blunt.budgets.budget import (
    Budget,
    differ_only_in_size,
    largest_radius,
    require_budgets,
)
from blunt.budgets.description import Description
from blunt.budgets.fitting import fitted_within
from blunt.certificates.baseline import highest_floor
from blunt.certificates.floor import Floor, floors
from blunt.certificates.problem import FloorProblem
from blunt.losses import ProperLoss
from blunt.solvers.floor.closest_pairs import touch_radius

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The relative precision of `epsilon_radius`.
_RADIUS_TOL = 1e-3


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class FloorCurve(Readable):
    """The result of `floor_curve`: floors at several radii, in the order that was asked for.

    Attributes:
        radii: The radius of each budget, or the largest of its radii by column.
        lower: Each floor's `lower`.
        upper: Each floor's `upper`.
        floors: The whole results, each with its proof.
        limit: The value at which the floor levels off as the radius grows. With two classes whose
            rows can all meet, it is the baseline.
        touch_radius: The least radius at which two rows of different classes can meet. It is
            infinite if cells that cannot change keep every such pair apart. Like the floors, it
            leaves the budget's actions out.
        epsilon_radius: The radius from which `lower` is at least (1 - epsilon)·limit, to 0.1%.
            None unless `epsilon` was given.

    Example:
        >>> import blunt
        >>> budgets = [blunt.Budget(0.25), blunt.Budget(0.5)]
        >>> curve = blunt.floor_curve([[0.0], [1.0]], [0, 1], budgets, loss="zero-one")
        >>> curve.lower.round(3).tolist(), round(curve.touch_radius, 3)
        ([0.0, 0.5], 0.5)
    """

    radii: Floats
    lower: Floats
    upper: Floats
    floors: tuple[Floor, ...] = field(repr=False)
    limit: float
    touch_radius: float
    epsilon_radius: float | None

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the floor against the radius.

        Args:
            ax: The Matplotlib axes to draw on. By default they are new.

        Returns:
            The axes.

        Example:
            >>> import blunt
            >>> budgets = [blunt.Budget(0.25), blunt.Budget(0.5)]
            >>> ax = blunt.floor_curve([[0.0], [1.0]], [0, 1], budgets).plot()
            >>> ax.get_ylabel()
            'Mean log loss'
        """
        from blunt.figures.curves import Line, draw_curves

        first = self.floors[0]
        lines = [
            Line("Floor", self.lower, "proof"),
            Line("Best constant model", first.baseline, "constant"),
        ]
        labels = Description.of(first.budget).axis_label, f"Mean {first.loss} loss"
        return draw_curves(ax, self.radii, lines, title="What no model gets below", labels=labels)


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
    n_jobs: int | None = None,
    max_memory: float | str | None = None,
    client: Any = None,
    device: Any = None,
) -> FloorCurve:
    """`floor` at each of several radii. This is quicker than a call for each, as they share work.

    Args:
        X: As in `floor`.
        y: As in `floor`.
        budgets: Budgets that differ only in their radius.
        loss: As in `floor`.
        lipschitz: As in `floor`.
        epsilon: Also search for the radius from which the floor is within this share of its
            highest value. For two classes, no model is then much better than a constant.
        sample_weight: As in `floor`.
        balanced: As in `floor`.
        tol: As in `floor`.
        n_jobs: As in `floor`.
        max_memory: As in `floor`.
        client: As in `floor`.
        device: As in `floor`.

    Returns:
        The floor for each budget, and the radius at which the classes first meet.

    Example:
        >>> import blunt
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
        >>> budgets = [blunt.Budget(radius) for radius in (0, 0.5, 1)]
        >>> blunt.floor_curve(X, y, budgets, loss="zero-one").lower.round(3).tolist()
        [0.0, 0.25, 0.5]
    """
    given = require_budgets(budgets)
    widest = max(given, key=largest_radius)
    if not all(differ_only_in_size(budget, widest) for budget in given):
        raise ValueError("the budgets must differ only in their radius; make a curve for each kind")
    execution = Execution.of(None, n_jobs, max_memory, client, device)
    with fitted_within(execution, widest, X, y, sample_weight) as fitted:
        problem = FloorProblem(fitted, loss, lipschitz, balanced, tol)
        limit = highest_floor(problem.loss, problem.priors)
        if not fitted.meetings.closes_every_gap:
            limit = problem.solve(fitted.meetings.closing_radius()).lower
        if epsilon is not None and 0 < fraction("epsilon", epsilon) * limit < 2 * tol:
            raise ValueError(
                f"epsilon={epsilon:g} cannot be told from 0 at tol={tol:g}; "
                f"use tol={epsilon * limit / 4:.1g} or less"
            )
        results = floors(problem, given, advise(fitted, about_floor=True))
        touching = touch_radius(problem.conflicts)
        epsilon_radius = None
        if epsilon is not None:
            epsilon_radius = _radius_reaching((1 - epsilon) * limit, problem, results)
        return FloorCurve(
            radii=np.array([largest_radius(budget) for budget in given]),
            lower=np.array([result.lower for result in results]),
            upper=np.array([result.upper for result in results]),
            floors=tuple(results),
            limit=limit,
            touch_radius=touching,
            epsilon_radius=epsilon_radius,
        )


def _radius_reaching(target: float, problem: FloorProblem, known: list[Floor]) -> float:
    """The least radius whose floor is at least `target`, by bisection between the known floors."""
    high = problem.budget.meetings.closing_radius()
    for result in known:
        if result.lower >= target:
            high = min(high, largest_radius(result.budget))
    known_radii = [largest_radius(result.budget) for result in known]
    low = max((radius for radius in known_radii if radius < high), default=0.0)
    if low == 0 and problem.solve(0.0).lower >= target:
        return 0.0
    while high - low > _RADIUS_TOL * high:
        middle = problem.budget.nearest_radius((low + high) / 2)
        if middle in (low, high):  # a radius that counts cells has no value in between
            break
        if problem.solve(middle).lower >= target:
            high = middle
        else:
            low = middle
    return high
