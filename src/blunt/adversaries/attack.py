"""Runs an adversary, holds its rows to the budget and measures them."""

import math
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from blunt._display import Readable
from blunt._messages import message, option
from blunt._public import public
from blunt._runtime.execution import Execution
from blunt._types import Floats, Indices
from blunt.adversaries.base import Adversary, AdversaryLike, Boosting, Moves, as_adversary
from blunt.adversaries.free import donors, restored
from blunt.adversaries.monge import Monge
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import fitted_within
from blunt.data.dataset import Dataset
from blunt.data.restore import take_rows
from blunt.solvers.transport.plan import Plan
from blunt.solvers.transport.solve import joined, plan_cost, transport_between_classes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN_ROWS = 400  # about as many as a scatter plot can show
_CUT_BACK_TO_RULES = (
    "Every row keeps its rules. Moves were cut back to them, so a better attack may exist."
)


class _Sample(NamedTuple):
    """The few rows that `Attack.plot` draws."""

    clean: Dataset
    moved: Floats
    inverse_scale: Floats  # (columns,) 0 for a column that cannot move
    is_scaled: bool


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Attack(Readable):
    """The result of `attack`: the moved rows, and how close the classes have come.

    Attributes:
        X: The moved rows, in the container and row shape that came in. Moved values are float64.
        y: Their labels.
        weight: Their weights. If a row was split, its copies share its weight.
        source: For each moved row, the position of the input row that it came from. It is sorted.
        units: The unit of each column, as the budget's `scale` was resolved on the input.
        budget: The budget with those units for its scale.
        cost: W2² between the classes as returned, to the solver's tolerance. With more than two
            classes it is the mean over their pairs.
        cost_bound: No data set within the budget has a W2² below this. Only `Monge` gives it,
            and not under a cost.
        converged: False if `time_limit` ran out. Then W2² lies between `cost_bound` and `cost`.
        largest_move: The longest move, in the budget's norm and units.
        boosting: The record of the steps if the adversary was `Boosted`, and otherwise None.
        notes: Which columns and classes move, and any warnings about the input.

    Example:
        >>> import blunt
        >>> moved = blunt.attack([[0.0], [3.0]], [0, 1], blunt.Budget(1))
        >>> round(moved.cost, 3), round(moved.cost_bound, 3), round(moved.largest_move, 3)
        (1.0, 1.0, 1.0)
    """

    X: Any = field(repr=False)
    y: Any = field(repr=False)
    weight: Floats = field(repr=False)
    source: Indices = field(repr=False)
    units: Floats = field(repr=False)
    budget: Budget = field(repr=False)
    cost: float
    cost_bound: float | None
    converged: bool = True
    largest_move: float
    boosting: Boosting | None
    notes: tuple[str, ...] = field(default=(), repr=False)
    _drawn: Any = field(default=None, repr=False)  # a _Sample
    # The transport plans between the moved rows. There are none if rows were split.
    _plans: list[Plan] | None = field(default=None, repr=False)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a sample of the moved rows in two dimensions, each with a line for its move.

        Args:
            ax: The Matplotlib axes to draw on. By default they are new.

        Returns:
            The axes.

        Example:
            >>> import blunt
            >>> ax = blunt.attack([[0.0, 0.0], [3.0, 1.0]], [0, 1], blunt.Budget(1)).plot()
            >>> ax.get_title()
            'After the attack'
        """
        from blunt.figures.rows import Plane, draw_plane

        sample = _Sample._make(self._drawn)  # an older pickle holds a plain tuple
        clean = sample.clean
        plane = Plane.of(
            clean.points, sample.moved, sample.inverse_scale, clean.codes, clean.classes
        )
        return draw_plane(ax, plane, "after", sample.is_scaled)


def attack(
    X: Any,
    y: Any,
    budget: Budget,
    *,
    adversary: AdversaryLike | None = None,
    sample_weight: ArrayLike | None = None,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    max_memory: float | str | None = None,
    client: Any = None,
    device: Any = None,
) -> Attack:
    """Move every row within its budget so that the classes are as close as they can be.

    The attack needs no model: it makes the rows harder for every model. The method is that of
    Cranko et al. (2019), "Monge blunts Bayes". To attack a fitted model, use `robust_score`.

    Args:
        X: An array with one row for each entry of its first axis, a sparse matrix or a data frame.
        y: One label for each row.
        budget: How far a row may move.
        adversary: `Monge()` unless given. Your own is a function of (X, y, sample_weight, budget)
            that returns the moved X.
        sample_weight: Each row's share of its class. Rows of weight 0 stay where they are.
        time_limit: Seconds after which to stop, and return what is proved so far. Only `Monge`
            takes one.
        n_jobs: How many threads to use. By default, one for each core.
        max_memory: The most to allocate, in bytes or as "2GB".
        client: A `dask.distributed.Client`, whose workers then scan the pairs.
        device: A torch device, such as "cuda", which then scans the pairs.

    Returns:
        The moved rows with their labels and weights, and the distance left between the classes.

    Raises:
        ValueError: The input is unusable. The message names the cause and the place.
        ConvergenceError: The solver could not prove its answer to the tolerance.

    Example:
        >>> import blunt
        >>> moved = blunt.attack([[0.0], [3.0]], [0, 1], blunt.Budget(1))
        >>> moved.X.round(3).tolist()
        [[1.0], [2.0]]
    """
    if time_limit is not None and not isinstance(or_default(adversary), Monge):
        problem = "only Monge has a bracket to return when time runs out; use that, or leave out "
        raise ValueError(message(problem, option("time_limit")))
    execution = Execution.of(time_limit, n_jobs, max_memory, client, device)
    with fitted_within(execution, budget, X, y, sample_weight, copies=3) as fitted:
        if budget.norm == "cost" and (obstacle := fitted.meetings.obstacle_to_floor()):
            raise ValueError(obstacle)
        notes = advise(fitted, about_floor=True)
        if fitted.rules:
            notes += (_CUT_BACK_TO_RULES,)
        moves = move_within(fitted, adversary)
        data = fitted.data
        points = moves.points
        source = moves.source
        moved = fitted.on(data.copies(source, points, moves.weight)).at_rest()
        cost, converged = _cost(moves, moved)
        largest_move = float(fitted.geometry.lengths(source, points).max())
    were_split = len(source) != len(data.codes)
    return Attack(
        X=restored(fitted, points, source, donors(fitted, moves)),
        y=take_rows(y, source),
        weight=moves.weight,
        source=source,
        units=fitted.units,
        budget=fitted.to_budget(),
        cost=cost,
        cost_bound=None if moves.cost_bound is None else min(moves.cost_bound, cost),
        converged=converged,
        largest_move=largest_move,
        boosting=moves.boosting,
        notes=notes,
        _drawn=_sample_to_draw(fitted, moves, is_scaled=budget.scale is not None),
        _plans=None if were_split else moves.plans,
    )


def _sample_to_draw(budget: FittedBudget, moves: Moves, is_scaled: bool) -> _Sample:
    """A fixed random sample of the moved rows, with the rows that they came from."""
    data = budget.data
    chosen = np.random.default_rng(0).permutation(len(moves.source))[:_DRAWN_ROWS]
    source = moves.source[chosen]
    return _Sample(
        clean=data.copies(source, data.points[source], moves.weight[chosen]),
        moved=moves.points[chosen],
        inverse_scale=budget.inverse_scale * budget.moving,
        is_scaled=is_scaled,
    )


def or_default(adversary: AdversaryLike | None) -> Adversary:
    """The given adversary as an `Adversary`, or `Monge()` if none was given."""
    return Monge() if adversary is None else as_adversary(adversary)


def move_within(budget: FittedBudget, adversary: AdversaryLike | None) -> Moves:
    """Run an adversary and cut its moves back to the budget, whatever it proposed."""
    moves = or_default(adversary)._move(budget)
    with_slack = replace(budget, radius=budget.radius + moves.slack)
    with_slack.geometry.project(moves.source, moves.points)  # in place
    return moves


def _cost(moves: Moves, moved: FittedBudget) -> tuple[float, bool]:
    """W2² between the classes of the moved rows, and whether it is within the tolerance."""
    known_cost = math.inf  # the cost of the adversary's own plans, which is an upper bound
    if moves.plans is not None and not moves.converged:  # no time is left for better plans
        return plan_cost(moved, joined(moves.plans)), False
    if moves.plans is not None and moves.cost_bound is not None:
        known_cost = plan_cost(moved, joined(moves.plans))
        # Plans that meet the bound need no further proof that they are the best for these rows.
        if known_cost - moves.cost_bound <= moves.tol * known_cost:
            return known_cost, True
    plans = transport_between_classes(moved, tol=moves.tol, starts=moves.plans)
    cost = fmean(plan.cost for plan in plans)
    if all(plan.converged for plan in plans):
        return cost, True
    return min(cost, known_cost), False
