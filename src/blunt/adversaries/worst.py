"""The adversary that attains the floor."""

from dataclasses import dataclass, replace

from blunt.adversaries.base import Adversary, Moves
from blunt.adversaries.copies import one_copy_for_each_pair
from blunt.certificates.problem import FloorProblem, check_options
from blunt.geometry.ball import Ball
from blunt.losses import ProperLoss
from blunt.tables.arrays import Labelled


@dataclass(frozen=True, kw_only=True)
class Worst(Adversary):
    """The data set within the budget on which the best model's loss is highest.

    Each row gets a weighted copy for each of its partners in the floor's proof, moved towards that
    partner. The floor of the result at radius 0 is the floor of the input at the full budget. The
    arguments are those of `blunt.floor`.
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

    def _move(self, data: Labelled, ball: Ball) -> Moves:
        problem = FloorProblem(data, ball, self.loss, self.lipschitz, self.balanced, self.tol)
        best = problem.solve(ball.radius)
        copies = one_copy_for_each_pair(best.pairs[:, 0], best.pairs[:, 1], best.mass, data.weight)
        widened = replace(ball, radius=ball.radius + best.slack)
        points = widened.approach(data, copies.source, copies.partner)
        return Moves(points, copies.source, copies.weight, slack=best.slack, partner=copies.partner)
