"""The floor of one data set, at as many radii as are asked for."""

from dataclasses import dataclass, replace

import numpy as np

from blunt._checks import fraction, non_negative
from blunt._types import Floats, Indices
from blunt.certificates.checker import MOST_SLACK
from blunt.geometry.ball import Ball, shared_gaps
from blunt.geometry.fitting import widened
from blunt.geometry.pair import LINF
from blunt.geometry.table_ball import TableBall
from blunt.losses import ProperLoss, proper_loss
from blunt.solvers.conflicts import Conflicts
from blunt.solvers.demand import row_risk
from blunt.solvers.programme import Programme, within_weights
from blunt.tables.arrays import Labelled

_FINEST_TOL = 1e-9
_NEGLIGIBLE_SLACK = 1e-9  # of the radius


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
        data: Labelled,
        ball: Ball,
        loss: str | ProperLoss,
        lipschitz: float | None,
        balanced: bool,
        tol: float,
    ) -> None:
        self.loss = check_options(loss, lipschitz, tol)
        if len(data.classes) > 2 and not self.loss.symmetric:
            raise ValueError(
                f"the loss {self.loss.name!r} is not symmetric, so it needs two classes, not "
                f"{len(data.classes)}; keep two classes or use a symmetric loss"
            )
        if (
            isinstance(ball, TableBall)
            and ball.norm != LINF
            and ball.lists["integer"][ball.moving].any()
        ):
            raise ValueError(
                "a floor with integer columns needs norm='linf': under l1 and l2, moves that are "
                "not whole would overstate it; use linf, or freeze those columns"
            )
        self.data, self.ball, self.balanced, self._tol = data, ball, balanced, tol
        self.lipschitz = None if lipschitz is None else float(lipschitz)
        self.weight = data.shares(balanced=balanced)
        self.priors = np.bincount(data.codes, weights=self.weight).astype(np.float64)
        self.conflicts = Conflicts(data.points, data.codes, self.weight, ball)
        self._programme = Programme(self.conflicts, self.loss, self.lipschitz, tol)

    @property
    def tight(self) -> bool:
        # A missing cell is 1 from every value, which is a metric only if no two are over 2 apart.
        spans = (self.data.extent[1] - self.data.extent[0]) * self.ball.stretch
        metric = self.lipschitz is None or not (spans[self.data.holed] > 2).any()
        return len(self.data.classes) == 2 and metric

    def solve(self, radius: float) -> Solved:
        # Slack lets rows that are exactly two radii apart meet, however their values were rounded.
        # With a finite K the floor is continuous in the radius, and ties decide nothing.
        if self.lipschitz is not None:
            return self._solve(radius, 0.0)
        stored = self._rounding(radius)
        summed = 2 * (len(stored) + 8) * float(np.finfo(np.float64).eps) * radius
        slack = min(self.ball.length(stored) + summed, MOST_SLACK * radius)
        # The other half of the slack is for a checker that rounds differently.
        solved = self._solve(radius + slack / 2, slack)
        if self.ball.norm == LINF and slack > _NEGLIGIBLE_SLACK * radius:
            # Each column may use only its own slack. The widest for all is quicker to solve with,
            # and nearly always finds the same pairs.
            ball = widened(replace(self.ball, radius=radius + summed / 2), self.data, stored / 2)
            rules = ball.rules(1.0, self.data.codes, self.data.codes)
            if shared_gaps(self.data.points, rules, *solved.pairs.T.copy()).any():
                problem = FloorProblem(self.data, ball, self.loss, None, self.balanced, self._tol)
                return problem._solve(ball.radius, slack)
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

    def _rounding(self, radius: float) -> Floats:
        """How far each column's type may have rounded two of its values, in its own units."""
        ball, (low, high) = self.ball, np.nan_to_num(self.data.extent)
        share, rounded = np.ones_like(low), high > low
        if isinstance(ball, TableBall):
            share, rounded = ball.share, rounded & ~ball.lists["integer"]
        with np.errstate(over="ignore"):
            most = MOST_SLACK * radius * share * ball.units
        return np.asarray(
            np.minimum(2 * self.data.precision * np.maximum(-low, high) * rounded, most)
        )
