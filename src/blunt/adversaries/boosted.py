"""A strong adversary from a weak one, by composing it with itself (Cranko et al. 2019)."""

import math
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from blunt._checks import count, non_negative
from blunt._messages import warn
from blunt._public import public
from blunt._types import Floats
from blunt.adversaries.base import Adversary, AdversaryLike, Boosting, Moves, as_adversary
from blunt.budgets.fitted import FittedBudget
from blunt.data.dataset import Dataset
from blunt.pairwise.contraction import contraction
from blunt.pairwise.mmd import checked_kernel, gamma_or_default, kernel_features
from blunt.solvers.costs import IN_FEATURES, Cost
from blunt.solvers.transport.solve import transport

_MIN_RELATIVE_GAIN = 1e-4  # the share of W1 that a step must save for another to follow
# A smaller rate is rounding, and would ask for an endless number of steps.
_NO_CONTRACTION = 1e-9
_WHY = {
    "delta": "that meets delta={delta:g}",
    "budget": "the budget stopped it short of delta={delta:g}",
    "stalled": "the weak adversary stopped helping, short of delta={delta:g}",
    "max_steps": "it ran out of steps, short of delta={delta:g}",
}


@public
@dataclass(frozen=True)
class Boosted(Adversary):
    """Applies a weak adversary again and again, until two classes are within `delta`.

    The total move stays inside the budget. `Attack.boosting` says how it went, and a warning is
    given if `delta` was not reached.

    Args:
        weak: Any adversary.
        delta: The W1 distance in feature space to get down to.
        kernel: "linear", or "gaussian" (also "rbf") with `gamma` as in `RKHSBall`.
        step_radius: The radius that the weak adversary is held to in each step. By default it is
            told the whole budget, and only the total is enforced.
        max_steps: The most compositions.
    """

    weak: AdversaryLike
    _: KW_ONLY
    delta: float
    kernel: str = "linear"
    gamma: float | None = None
    step_radius: float | None = None
    max_steps: int = 100

    def __post_init__(self) -> None:
        as_adversary(self.weak)
        kernel = checked_kernel(self.kernel, self.gamma, ("linear", "gaussian"))
        object.__setattr__(self, "kernel", kernel)
        if non_negative("delta", self.delta) == 0:
            raise ValueError("delta must be above 0: no number of contractions reaches 0")
        if self.step_radius is not None:
            non_negative("step_radius", self.step_radius)
        count("max_steps", self.max_steps)

    @property
    def _splits(self) -> bool:
        return as_adversary(self.weak)._splits

    def _move(self, budget: FittedBudget) -> Moves:
        data = budget.data
        data.require_two_classes()
        gamma = gamma_or_default(self.gamma, data.points) if self.kernel == "gaussian" else None
        now, source, walked = data, np.arange(len(data.points)), np.zeros(len(data.points))
        before = distance = _distance(now, budget, gamma)
        rates, steps, stopped = [], 0, "max_steps"
        while distance > self.delta and steps < self.max_steps:
            moves = self._step(budget.on(now))
            budget.on(now).geometry.hold_still(moves.source, moves.points)
            proposed, origin = now.copies(moves.source, moves.points, moves.weight), moves.source
            rates.append(_rate(now.points[origin], proposed, budget, gamma))
            wanted = proposed.points.copy()
            budget.geometry.project(source[origin], proposed.points)
            reached = _distance(proposed, budget, gamma)
            helps = reached < distance * (1 - _MIN_RELATIVE_GAIN)
            if reached < distance:
                walked = walked[origin] + budget.on(now).geometry.lengths(origin, proposed.points)
                now, source, distance, steps = proposed, source[origin], reached, steps + 1
            cut_back = not np.array_equal(wanted, proposed.points, equal_nan=True)
            if cut_back:
                stopped = "budget"
            # A step that contracts goes on even if it gains little, since it reaches delta in time.
            if not helps and (cut_back or rates[-1] <= _NO_CONTRACTION or reached > distance):
                stopped = "budget" if cut_back else "stalled"
                break
        stopped = "delta" if distance <= self.delta else stopped
        report = self._report(before, distance, steps, rates, stopped, float(walked.max()))
        if stopped != "delta":
            warn(report.message)
        return Moves(now.points.copy(), source, now.weight.copy(), boosting=report)

    def _step(self, budget: FittedBudget) -> Moves:
        if self.step_radius is None:
            return as_adversary(self.weak)._move(budget)
        shorter = replace(budget, radius=float(self.step_radius))
        moves = as_adversary(self.weak)._move(shorter)
        shorter.geometry.project(moves.source, moves.points)
        return moves

    def _report(
        self,
        before: float,
        after: float,
        steps: int,
        rates: list[float],
        stopped: str,
        walked: float,
    ) -> Boosting:
        message = (
            f"Boosting took W1 in feature space from {before:.4g} to {after:.4g} in {steps} steps: "
            f"{_WHY[stopped].format(delta=self.delta)}."
        )
        rate, needed = min(rates, default=None), None
        if rate is None:
            needed = 0
        elif rate > _NO_CONTRACTION:
            needed = math.ceil(math.log(before / self.delta) / rate)
            message += f" At the measured contraction of {rate:.3g}, the theorem asks for {needed}."
        else:
            message += " The weak adversary does not contract, so the theorem does not apply."
        return Boosting(
            distance_before=before,
            distance=after,
            steps=steps,
            contraction=rate,
            theorem_steps=needed,
            stopped=stopped,
            path_length=walked,
            message=message,
        )


def _distance(data: Dataset, budget: FittedBudget, gamma: float | None) -> float:
    cost = Cost(1) if gamma is None else Cost(IN_FEATURES, gamma)
    return transport(budget.on(data).at_rest(), cost=cost, tol=1e-6).cost


def _rate(before: Floats, after: Dataset, budget: FittedBudget, gamma: float | None) -> float:
    sides = [(after.codes == code) & (after.weight > 0) for code in (0, 1)]
    embedded = (kernel_features(budget, points) for points in (before, after.points))
    old, new = ([rows[side] for side in sides] for rows in embedded)
    return contraction(old, new, gamma)
