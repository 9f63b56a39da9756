"""The base class of the adversaries, what they return, and the wrapper for a user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from blunt._public import public
from blunt._types import Floats, Indices
from blunt.budgets.budget import Budget
from blunt.budgets.fitted import FittedBudget
from blunt.data.dataset import Dataset
from blunt.solvers.transport.plan import Plan


@public
@dataclass(frozen=True, kw_only=True)
class Boosting:
    """What the `Boosted` adversary did, as found in `Attack.boosting`.

    Distances are W1 between the classes, in the kernel's feature space.

    Attributes:
        distance_before: The distance on the clean rows.
        distance: The distance on the rows returned. Certify from this, not from `theorem_steps`.
        steps: How many steps of the weak adversary were kept.
        contraction: The least η, over the steps, by which the weak adversary shrank every distance
            between the classes, before the step was cut back to the budget. None if no step was
            needed.
        theorem_steps: The steps that the boosting theorem asks for, which is
            ⌈ln(distance_before / delta) / η⌉. None if the weak adversary does not contract.
        stopped: Why it stopped: "delta" (it was reached), "budget", "stalled" or "max_steps".
        path_length: The longest total of one row's steps, in the budget's norm.
        message: All this in words.

    Example:
        >>> import blunt
        >>> adversary = blunt.Boosted(blunt.Mixup(strength=0.5), delta=1.5)
        >>> moved = blunt.attack([[0.0], [4.0]], [0, 1], blunt.Budget(2), adversary=adversary)
        >>> moved.boosting.steps, moved.boosting.stopped
        (2, 'delta')
    """

    distance_before: float
    distance: float
    steps: int
    contraction: float | None
    theorem_steps: int | None
    stopped: str
    path_length: float
    message: str


@dataclass(frozen=True)
class Moves:
    """The rows that an adversary proposes. `attack` holds them to the budget and measures them."""

    points: Floats  # (copies, columns)
    source: Indices  # (copies,) the input row that each came from, sorted
    weight: Floats  # (copies,)
    _: KW_ONLY
    partner: Indices | None = None  # (copies,) the input row that each moved towards
    plans: list[Plan] | None = None  # for each pair of classes, as a start for measuring the cost
    cost_bound: float | None = None  # no rows within the budget have a lower W2²
    tol: float = 1e-6  # the tolerance for measuring the cost
    slack: float = 0.0  # added to the radius, so that rows whose values were rounded can meet
    boosting: Boosting | None = None
    converged: bool = True  # false if time ran out

    @staticmethod
    def row_for_row(data: Dataset, points: Floats, **details: Any) -> "Moves":
        """One moved row for each input row. Rows of weight 0 are put back where they were."""
        is_weightless = data.weight == 0
        points[is_weightless] = data.points[is_weightless]
        source = np.arange(len(points))
        return Moves(points=points, source=source, weight=data.weight.copy(), **details)


class Adversary(ABC):
    """A way to move rows. Its methods are private because its subclasses are public."""

    @property
    def _splits(self) -> bool:
        """Whether it may return several weighted copies of a row."""
        return False

    @abstractmethod
    def _move(self, budget: FittedBudget) -> Moves:
        """Propose moved rows. They may leave the budget, since `move_within` cuts them back."""


OwnFunction = Callable[[Any, Any, Floats, Budget], Any]
AdversaryLike = Adversary | OwnFunction


@dataclass(frozen=True)
class _Own(Adversary):
    """A user's function of (X, y, sample_weight, budget)."""

    function: OwnFunction

    def _move(self, budget: FittedBudget) -> Moves:
        data = budget.data
        structure = data.structure
        given = data.points.copy() if structure is None else structure.spread_groups(data.points)
        X = given.reshape(len(given), *data.row_shape)
        y = data.labels.copy()
        # The function gets text as codes, which the schema of the user's own rows would refuse.
        own_budget = replace(budget.to_budget(), _schema=None)
        points = np.array(self.function(X, y, data.weight.copy(), own_budget), np.float64)
        if points.shape != X.shape:
            raise ValueError(
                f"the adversary returned shape {points.shape}; return the moved X, of {X.shape}"
            )
        points = np.ascontiguousarray(points.reshape(data.points.shape))
        is_invalid = np.isfinite(data.points) & ~np.isfinite(points)
        for action in budget.actions:  # where an action may leave a blank, NaN is a valid move
            is_invalid[:, action.blanked] &= np.isinf(points[:, action.blanked])
        if is_invalid.any():
            row = is_invalid.any(axis=1).argmax()
            raise ValueError(f"the adversary moved row {row} to NaN or infinity; keep it finite")
        if structure is not None:
            points = structure.collapse(points)
        return Moves.row_for_row(data, points)


def as_adversary(adversary: AdversaryLike) -> Adversary:
    """An adversary as it is, or a user's function wrapped as one. Anything else is refused."""
    if isinstance(adversary, Adversary):
        return adversary
    if isinstance(adversary, type) or not callable(adversary):
        raise ValueError(
            "adversary must be one such as blunt.Monge(), or a function of "
            f"(X, y, sample_weight, budget); got {adversary!r}"
        )
    return _Own(adversary)
