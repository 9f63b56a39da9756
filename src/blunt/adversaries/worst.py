"""The adversary that attains the floor."""

from dataclasses import dataclass, replace

from blunt._public import public
from blunt.adversaries.base import Adversary, Moves
from blunt.adversaries.copies import one_copy_for_each_pair
from blunt.budgets.fitted import FittedBudget
from blunt.certificates.problem import FloorProblem, check_options
from blunt.losses import ProperLoss


@public
@dataclass(frozen=True, kw_only=True)
class Worst(Adversary):
    """The data set within the budget on which the best model's loss is highest.

    Each row gets a weighted copy for each of its partners in the floor's proof, moved towards that
    partner. The floor of the result at radius 0 is the floor of the input at the full budget.
    A row that cannot meet its partner stops where its rules allow, and it may fall short of a
    partner whose free cells a rule reads.

    Args:
        loss: As in `floor`.
        lipschitz: As in `floor`.
        balanced: As in `floor`.
        tol: As in `floor`.

    Example:
        >>> import blunt
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
        >>> moved = blunt.attack(X, y, blunt.Budget(0.5), adversary=blunt.Worst())
        >>> moved.X.round(3).ravel().tolist()
        [0.0, 1.5, 1.5, 3.0]
    """

    loss: str | ProperLoss = "log"
    lipschitz: float | None = None
    balanced: bool = False
    tol: float = 1e-4

    def __post_init__(self) -> None:
        check_options(self.loss, self.lipschitz, self.tol)

    @property
    def _splits(self) -> bool:
        return True

    def _move(self, budget: FittedBudget) -> Moves:
        data = budget.data
        problem = FloorProblem(
            budget, self.loss, self.lipschitz, balanced=self.balanced, tol=self.tol
        )
        best = problem.solve(budget.radius)
        copies = one_copy_for_each_pair(best.pairs[:, 0], best.pairs[:, 1], best.mass, data.weight)
        widened = replace(budget, radius=budget.radius + best.slack)
        points = widened.meetings.close_gap(copies.source, copies.partner)
        return Moves(
            points=points,
            source=copies.source,
            weight=copies.weight,
            slack=best.slack,
            partner=copies.partner,
        )
