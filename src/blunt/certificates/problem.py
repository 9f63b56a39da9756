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

_FINEST_TOL = 1e-9  # of the blunt loss; float64 cannot close a narrower bracket


@dataclass(frozen=True)
class Solved:
    lower: float
    upper: float
    converged: bool
    slack: float
    pairs: Indices  # (pairs, 2) rows
    mass: Floats  # (pairs,)
    margins: Floats  # (rows,)


def check_options(loss: str | ProperLoss, lipschitz: float | None, tol: float) -> ProperLoss:
    loss = proper_loss(loss)
    if lipschitz is not None:
        non_negative("lipschitz, unless it is None for every model,", lipschitz)
    if fraction("tol", tol) < (finest := _FINEST_TOL * loss.blunt_loss):
        raise ValueError(f"tol={tol:g} is finer than rounding allows; use {finest:.2g} or more")
    return loss


class FloorProblem:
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
        self.data, self.budget, self.balanced, self._tol = data, budget, balanced, tol
        self.lipschitz = None if lipschitz is None else float(lipschitz)
        self.weight = data.shares(balanced=balanced)
        self.priors = np.bincount(data.codes, weights=self.weight).astype(np.float64)
        self.conflicts = Conflicts(budget, self.weight, lipschitz is None)
        self._programme = Programme(self.conflicts, self.loss, self.lipschitz, tol)

    @property
    def tight(self) -> bool:
        # A missing cell is 1 from every value, which is a metric only if no two are over 2 apart.
        spans = (self.data.extent[1] - self.data.extent[0]) * self.budget.inverse_scale
        metric = self.lipschitz is None or not (spans[self.data.has_missing] > 2).any()
        # Pairs meet without actions, so the true attacker may be stronger.
        return len(self.data.classes) == 2 and metric and not self.budget.actions

    def solve(self, radius: float) -> Solved:
        # Slack lets rows that are exactly two radii apart meet, however their values were rounded.
        # With a finite K the floor is continuous in the radius, and ties decide nothing.
        if self.lipschitz is not None:
            return self._solve(radius, 0.0)
        slack = slack_of(self.budget, radius, MAX_SLACK)
        # The other half of the slack is for a checker that rounds differently.
        solved = self._solve(radius + slack.size / 2, slack.size)
        # The widest slack for all columns is quicker, and nearly always finds the same pairs.
        if (own := slack.by_column) and shared_gaps(
            own.points, gap_spec(own), *solved.pairs.T.copy()
        ).any():
            problem = FloorProblem(own, self.loss, None, self.balanced, self._tol)
            return problem._solve(own.radius, slack.size)
        return solved

    def _solve(self, radius: float, slack: float) -> Solved:
        bracket = self._programme.solve(radius)
        arc, pairs, mass = self.conflicts.among_rows(bracket.arcs, bracket.mass)
        mass, q = within_weights(pairs[:, 0], pairs[:, 1], mass, self.weight)
        risk = self.weight @ row_risk(self.loss, self.data.codes == 1, q)
        lower = max(float(risk * (1 - 1e-13) - mass @ bracket.costs[arc]), 0.0)
        margins = np.append(bracket.margin, np.nan)[self.conflicts.node_of]
        converged = bracket.upper - bracket.lower <= self._tol
        return Solved(lower, max(bracket.upper, lower), converged, slack, pairs, mass, margins)
