"""Runs an adversary, holds its rows to the budget and measures them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from blunt._types import Floats, Indices
from blunt.adversaries.base import Adversary, Moves
from blunt.adversaries.monge import Monge
from blunt.geometry.ball import Ball
from blunt.geometry.budget import Budget, require_budget
from blunt.solvers.transport import class_pairs, plan_cost, transport
from blunt.tables.arrays import labelled, labels_like, rows_like


@dataclass(frozen=True, eq=False, kw_only=True)
class Attack:
    """The data after an attack.

    Attributes:
        X: The moved rows as float64, in the container and row shape that came in.
        y: Their labels.
        weight: Their weights. A row's copies weigh what it did.
        source: The position of the input row that each came from, rising.
        units: The unit of each column, as the budget's `scale` was resolved on the input.
        cost: W2² between the classes as returned, to the solver's tolerance. With more than two
            classes it is the mean over their pairs.
        cost_bound: No data set within the budget has a W2² below this. Only `Monge` gives it.
        largest_move: The longest move, in the budget's norm and units.
    """

    X: Any = field(repr=False)
    y: Any = field(repr=False)
    weight: Floats = field(repr=False)
    source: Indices = field(repr=False)
    units: Floats = field(repr=False)
    cost: float
    cost_bound: float | None
    largest_move: float


def attack(
    X: Any,
    y: Any,
    budget: Budget,
    *,
    adversary: Adversary | None = None,
    sample_weight: ArrayLike | None = None,
) -> Attack:
    """Move every row within its budget so that the classes are as close as they can be.

    Args:
        X: Numbers: an array with one row for each entry of its first axis, or a data frame.
        y: One label for each row.
        budget: How far a row may move.
        adversary: `Monge()` unless given.
        sample_weight: Each row's share of its class. Rows of weight 0 stay where they are.

    Raises:
        ValueError: The input is unusable. The message names the cause and the place.
        ConvergenceError: The solver could not prove its answer to the tolerance.
    """
    require_budget(budget)
    adversary = Monge() if adversary is None else adversary
    if not isinstance(adversary, Adversary):
        raise ValueError(f"adversary must be one such as blunt.Monge(); got {adversary!r}")
    data = labelled(X, y, sample_weight)
    ball = Ball.fit(budget, data.points)
    moves = adversary._move(data, ball)

    points, source = moves.points, moves.source
    replace(ball, radius=ball.radius + moves.slack).confine(data.points, source, points)
    cost = _cost(moves, data.codes[source], ball.at_rest())
    return Attack(
        X=rows_like(X, points, source, data.row_shape),
        y=labels_like(y, source),
        weight=moves.weight,
        source=source,
        units=1 / ball.stretch,
        cost=cost,
        cost_bound=None if moves.cost_bound is None else min(moves.cost_bound, cost),
        largest_move=float(ball.lengths(data.points, source, points).max()),
    )


def _cost(moves: Moves, codes: Indices, ball: Ball) -> float:
    if moves.plan is not None and moves.cost_bound is not None:
        cost = plan_cost(moves.points, moves.plan, ball)
        # A plan that meets the bound needs no further proof that it is the best for these rows.
        if cost - moves.cost_bound <= moves.tol * cost:
            return cost
    plans = (
        transport(moves.points, moves.weight, sides, ball, tol=moves.tol, start=moves.plan)
        for sides in class_pairs(codes)
    )
    return float(np.mean([plan.cost for plan in plans]))
