"""The floor of one data set, at as many radii as are asked for."""

from dataclasses import dataclass, replace

import numpy as np

from blunt._checks import fraction, non_negative
from blunt._types import Floats, Indices
from blunt.certificates.checker import MOST_SLACK
from blunt.geometry.ball import Ball
from blunt.geometry.pair import LINF
from blunt.geometry.table_ball import TableBall
from blunt.losses import ProperLoss, proper_loss
from blunt.solvers.conflicts import Conflicts
from blunt.solvers.demand import row_risk
from blunt.solvers.programme import Programme, within_weights
from blunt.tables.arrays import Labelled

_FINEST_TOL = 1e-9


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
        if isinstance(ball, TableBall) and ball.norm != LINF and ball.lists["integer"].any():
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
        slack = self._slack(radius)
        # The other half of the slack is for a checker that rounds differently.
        bracket = self._programme.solve(radius + slack / 2)
        arc, pairs, mass = self.conflicts.among_rows(bracket.arcs, bracket.mass)
        mass, q = within_weights(pairs[:, 0], pairs[:, 1], mass, self.weight)
        risk = self.weight @ row_risk(self.loss, self.data.codes == 1, q)
        lower = max(float(risk * (1 - 1e-13) - mass @ bracket.costs[arc]), 0.0)
        margins = np.append(bracket.margin, np.nan)[self.conflicts.node_of]
        converged = bracket.upper - bracket.lower <= self._tol
        return Solved(lower, max(bracket.upper, lower), converged, slack, pairs, mass, margins)

    def _slack(self, radius: float) -> float:
        """Covers the rounding of the input, so that rows exactly two radii apart count."""
        if self.lipschitz is not None:
            return 0.0  # then the floor is continuous in the radius, and ties decide nothing
        low, high = self.data.extent
        unit_ball = replace(self.ball, stretch=self.ball.stretch * self.data.precision)
        stored = 2 * unit_ball.length(np.maximum(-low, high))
        summed = 2 * (len(low) + 8) * float(np.finfo(np.float64).eps) * radius
        return min(stored + summed, MOST_SLACK * radius)
