"""A strong adversary from a weak one, by composing it with itself."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from blunt._checks import count, non_negative
from blunt._types import Floats
from blunt.adversaries.base import Adversary, AdversaryLike, Moves, as_adversary
from blunt.geometry.ball import Ball
from blunt.geometry.contraction import contraction
from blunt.geometry.kernels import checked_kernel, gamma_or_default
from blunt.solvers.costs import IN_FEATURES, Cost
from blunt.solvers.transport import transport
from blunt.tables.arrays import Labelled

_WORTHWHILE = 1e-4  # the share of W1 that a step must save for another to follow
_NO_CONTRACTION = 1e-9
_WHY = {
    "delta": "that meets delta={delta:g}",
    "budget": "the budget stopped it short of delta={delta:g}",
    "stalled": "the weak adversary stopped helping, short of delta={delta:g}",
    "max_steps": "it ran out of steps, short of delta={delta:g}",
}


@dataclass(frozen=True, kw_only=True)
class Boosting:
    """How boosting went. Distances are W1 in the kernel's feature space.

    Attributes:
        distance_before: On the clean rows.
        distance: On the rows returned. Certify from this, not from `theorem_steps`.
        steps: The compositions that were kept.
        contraction: The least η, over the steps, by which the weak adversary shrank every distance
            between the classes before the budget cut in. None if no step was needed.
        theorem_steps: ⌈ln(distance_before / delta) / η⌉, or None if it does not contract.
        stopped: "delta" (reached), "budget", "stalled" or "max_steps".
        path_length: The longest total of one row's steps, in the budget's norm.
        message: All this in words.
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

    def _move(self, data: Labelled, ball: Ball) -> Moves:
        data.require_two_classes()
        gamma = gamma_or_default(self.gamma, data.points) if self.kernel == "gaussian" else None
        now, source, walked = data, np.arange(len(data.points)), np.zeros(len(data.points))
        before = distance = _distance(now, ball, gamma)
        rates, steps, stopped = [], 0, "max_steps"
        while distance > self.delta and steps < self.max_steps:
            moves = self._step(now, ball)
            ball.hold_still(now, moves.source, moves.points)
            proposed, origin = now.copies(moves.source, moves.points, moves.weight), moves.source
            rates.append(_rate(now.points[origin], proposed, ball, gamma))
            wanted = proposed.points.copy()
            ball.confine(data, source[origin], proposed.points)
            reached = _distance(proposed, ball, gamma)
            helps = reached < distance * (1 - _WORTHWHILE)
            if reached < distance:
                walked = walked[origin] + ball.lengths(now.points, origin, proposed.points)
                now, source, distance, steps = proposed, source[origin], reached, steps + 1
            cut_back = not np.array_equal(wanted, proposed.points, equal_nan=True)
            if cut_back:
                stopped = "budget"
            # A true contraction gets there in the end, however slowly.
            if not helps and (cut_back or rates[-1] <= _NO_CONTRACTION or reached > distance):
                stopped = "budget" if cut_back else "stalled"
                break
        stopped = "delta" if distance <= self.delta else stopped
        report = self._report(before, distance, steps, rates, stopped, float(walked.max()))
        if stopped != "delta":
            warnings.warn(report.message, UserWarning, stacklevel=4)
        return Moves(now.points.copy(), source, now.weight.copy(), boosting=report)

    def _step(self, now: Labelled, ball: Ball) -> Moves:
        if self.step_radius is None:
            return as_adversary(self.weak)._move(now, ball)
        step_ball = replace(ball, radius=float(self.step_radius))
        moves = as_adversary(self.weak)._move(now, step_ball)
        step_ball.confine(now, moves.source, moves.points)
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


def _distance(data: Labelled, ball: Ball, gamma: float | None) -> float:
    cost = Cost(1) if gamma is None else Cost(IN_FEATURES, gamma)
    return transport(data.points, data.weight, data.codes, ball.at_rest(), cost=cost, tol=1e-6).cost


def _rate(before: Floats, after: Labelled, ball: Ball, gamma: float | None) -> float:
    sides = [(after.codes == code) & (after.weight > 0) for code in (0, 1)]
    embedded = (ball.embed(points) for points in (before, after.points))
    old, new = ([rows[side] for side in sides] for rows in embedded)
    return contraction(old, new, gamma)
