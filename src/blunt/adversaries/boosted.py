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
# A smaller rate of contraction is rounding error, and would ask for an endless number of steps.
_NO_CONTRACTION = 1e-9
_WHY_STOPPED = {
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
    given if `delta` was not reached. This is the boosting of Cranko et al. (2019), "Monge blunts
    Bayes".

    Args:
        weak: Any adversary.
        delta: The W1 distance in feature space to get down to.
        kernel: "linear", or "gaussian" (also "rbf").
        gamma: As in `RKHSBall`.
        step_radius: The radius that the weak adversary is held to in each step. By default it is
            told the whole budget, and only the total is enforced.
        max_steps: The most times that the weak adversary is applied.

    Example:
        Each step halves the distance, so two steps take it from 4 to 1.

        >>> import blunt
        >>> adversary = blunt.Boosted(blunt.Mixup(strength=0.5), delta=1.5)
        >>> blunt.attack([[0.0], [4.0]], [0, 1], blunt.Budget(2), adversary=adversary).X.tolist()
        [[1.5], [2.5]]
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
        current = data
        source = np.arange(len(data.points))  # the input row that each current row came from
        path_lengths = np.zeros(len(data.points))
        distance_before = _distance(current, budget, gamma)
        distance = distance_before
        rates = []
        steps = 0
        stopped = "max_steps"
        while distance > self.delta and steps < self.max_steps:
            from_here = budget.on(current)
            moves = self._step(from_here)
            from_here.geometry.hold_still(moves.source, moves.points)
            parent = moves.source  # the current row that each proposed row came from
            proposed = current.copies(parent, moves.points, moves.weight)
            rate = _contraction_rate(current.points[parent], proposed, budget, gamma)
            rates.append(rate)

            wanted = proposed.points.copy()
            budget.geometry.project(source[parent], proposed.points)
            was_cut_back = not np.array_equal(wanted, proposed.points, equal_nan=True)
            reached = _distance(proposed, budget, gamma)
            gains_enough = reached < distance * (1 - _MIN_RELATIVE_GAIN)
            # A step that contracts will reach delta in time, however little it gains.
            contracts = rate > _NO_CONTRACTION and reached <= distance
            if reached < distance:
                step_lengths = from_here.geometry.lengths(parent, proposed.points)
                path_lengths = path_lengths[parent] + step_lengths
                current = proposed
                source = source[parent]
                distance = reached
                steps += 1

            if was_cut_back:
                stopped = "budget"
                if not gains_enough:
                    break
            elif not (gains_enough or contracts):
                stopped = "stalled"
                break
        if distance <= self.delta:
            stopped = "delta"
        report = self._report(
            before=distance_before,
            after=distance,
            steps=steps,
            rates=rates,
            stopped=stopped,
            path_length=float(path_lengths.max()),
        )
        if stopped != "delta":
            warn(report.message)
        return Moves(
            points=current.points.copy(),
            source=source,
            weight=current.weight.copy(),
            boosting=report,
        )

    def _step(self, budget: FittedBudget) -> Moves:
        """Apply the weak adversary once."""
        if self.step_radius is None:
            return as_adversary(self.weak)._move(budget)
        shorter = replace(budget, radius=float(self.step_radius))
        moves = as_adversary(self.weak)._move(shorter)
        shorter.geometry.project(moves.source, moves.points)
        return moves

    def _report(
        self,
        *,
        before: float,
        after: float,
        steps: int,
        rates: list[float],
        stopped: str,
        path_length: float,
    ) -> Boosting:
        """The record of the run. `rates` has the contraction of every step that was tried."""
        message = (
            f"Boosting took W1 in feature space from {before:.4g} to {after:.4g} in {steps} steps: "
            f"{_WHY_STOPPED[stopped].format(delta=self.delta)}."
        )
        rate = min(rates, default=None)
        needed = None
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
            path_length=path_length,
            message=message,
        )


def _distance(data: Dataset, budget: FittedBudget, gamma: float | None) -> float:
    """W1 between the classes in feature space. `gamma` is None for the linear kernel."""
    cost = Cost(1) if gamma is None else Cost(IN_FEATURES, gamma)
    return transport(budget.on(data).at_rest(), cost=cost, tol=1e-6).cost


def _contraction_rate(
    before: Floats, after: Dataset, budget: FittedBudget, gamma: float | None
) -> float:
    """The least share by which a step shrank a distance between rows of different classes."""
    old = kernel_features(budget, before)
    new = kernel_features(budget, after.points)
    classes = [(after.codes == code) & (after.weight > 0) for code in (0, 1)]
    return contraction([old[rows] for rows in classes], [new[rows] for rows in classes], gamma)
