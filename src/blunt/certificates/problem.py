"""The floor of one data set, at as many radii as are asked for."""

from dataclasses import dataclass

import numpy as np

from blunt._checks import fraction, non_negative
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.slack import slack_of
from blunt.certificates.checker import MAX_SLACK
from blunt.losses import ProperLoss, proper_loss
from blunt.pairwise.pair import gap_spec, shared_gaps
from blunt.solvers.floor.conflicts import Conflicts
from blunt.solvers.floor.demand import row_risk
from blunt.solvers.floor.programme import Programme, within_weights

_FINEST_TOL = 1e-9  # as a share of the blunt loss; float64 cannot close a narrower bracket


@dataclass(frozen=True, kw_only=True)
class Solved:
    """The floor at one radius. The fields are those of `Floor`."""

    lower: float
    upper: float
    converged: bool
    slack: float
    pairs: Indices  # (pairs, 2) rows
    mass: Floats  # (pairs,)
    margins: Floats  # (rows,)


def check_options(loss: str | ProperLoss, lipschitz: float | None, tol: float) -> ProperLoss:
    """Refuse unusable options of a floor, and return the loss."""
    loss = proper_loss(loss)
    if lipschitz is not None:
        non_negative("lipschitz, unless it is None for every model,", lipschitz)
    finest = _FINEST_TOL * loss.blunt_loss
    if fraction("tol", tol) < finest:
        raise ValueError(f"tol={tol:g} is finer than rounding allows; use {finest:.2g} or more")
    return loss


class FloorProblem:
    """The rows, the loss and the class of models. `solve` reuses its work from radius to radius."""

    def __init__(
        self,
        budget: FittedBudget,
        loss: str | ProperLoss,
        lipschitz: float | None,
        balanced: bool,
        tol: float,
    ) -> None:
        data = budget.data
        self.loss = check_options(loss, lipschitz, tol)
        if len(data.classes) > 2 and not self.loss.symmetric:
            raise ValueError(
                f"the loss {self.loss.name!r} is not symmetric, so it needs two classes, not "
                f"{len(data.classes)}; keep two classes or use a symmetric loss"
            )
        if obstacle := budget.meetings.obstacle_to_floor(lipschitz):
            raise ValueError(obstacle)
        self.data = data
        self.budget = budget
        self.balanced = balanced
        self._tol = tol
        self.lipschitz = None if lipschitz is None else float(lipschitz)
        self.weight = data.shares(balanced=balanced)
        self.priors = np.bincount(data.codes, weights=self.weight).astype(np.float64)
        self.conflicts = Conflicts(budget, self.weight, only_meeting=lipschitz is None)
        self._programme = Programme(self.conflicts, self.loss, self.lipschitz, tol)

    @property
    def tight(self) -> bool:
        """Whether the best model's loss is known to equal the value of the best pairing."""
        # Pairs meet without actions, so with actions the true attacker may be stronger.
        if len(self.data.classes) != 2 or self.budget.actions:
            return False
        if self.lipschitz is None:
            return True
        # A missing cell is 1 away from every value. That breaks the triangle inequality if two
        # values in its column are more than 2 apart.
        low, high = self.data.extent
        spans = (high - low) * self.budget.inverse_scale
        return not (spans[self.data.has_missing] > 2).any()

    def solve(self, radius: float) -> Solved:
        """The floor at this radius, with the slack that rounding calls for."""
        # Slack lets rows that are exactly two radii apart meet, however their values were rounded.
        # With a finite K the floor is continuous in the radius, so it needs none.
        if self.lipschitz is not None:
            return self._solve(radius, slack=0.0)
        slack = slack_of(self.budget, radius, MAX_SLACK)
        # The solver uses half of the slack. The other half is for a checker that rounds otherwise.
        solved = self._solve(radius + slack.size / 2, slack.size)
        # For speed, that solve gave every column the widest slack. In the rare case that a pair
        # meets only because of that, solve again with each column's own slack.
        by_column = slack.by_column
        if by_column is None:
            return solved
        left, right = solved.pairs.T.copy()
        if not shared_gaps(by_column.points, gap_spec(by_column), left, right).any():
            return solved
        problem = FloorProblem(
            by_column, self.loss, lipschitz=None, balanced=self.balanced, tol=self._tol
        )
        return problem._solve(by_column.radius, slack.size)

    def _solve(self, radius: float, slack: float) -> Solved:
        """Solve at exactly this radius. `slack` is only recorded."""
        bracket = self._programme.solve(radius)
        # The programme merges equal rows into nodes, and a proof is about the rows themselves.
        arc_of_pair, pairs, mass = self.conflicts.among_rows(bracket.arcs, bracket.mass)
        mass, paired_share = within_weights(pairs[:, 0], pairs[:, 1], mass, self.weight)
        risk = self.weight @ row_risk(self.loss, self.data.codes == 1, paired_share)
        risk *= 1 - 1e-13  # so that rounding in the sum cannot overstate the floor
        lower = max(float(risk - mass @ bracket.costs[arc_of_pair]), 0.0)
        # A row of weight 0 has the node -1, which picks the NaN that is appended here.
        margins = np.append(bracket.margin, np.nan)[self.conflicts.node_of]
        return Solved(
            lower=lower,
            upper=max(bracket.upper, lower),
            converged=bracket.upper - bracket.lower <= self._tol,
            slack=slack,
            pairs=pairs,
            mass=mass,
            margins=margins,
        )
