"""The adversary for kernel models: it brings the classes' mean embeddings together.

That this defeats them is shown by Cranko et al. (2019), "Monge blunts Bayes".
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from blunt._checks import count
from blunt._public import public
from blunt._runtime import progress
from blunt._types import Floats
from blunt.adversaries.base import Adversary, Moves
from blunt.adversaries.mixup import TARGETS, Mixup
from blunt.adversaries.monge import Monge
from blunt.budgets.fitted import FittedBudget
from blunt.pairwise.mmd import checked_kernel, gamma_or_default, kernel_features, mmd_gradient

# When to stop. Chosen by hand; the result is measured afterwards.
_MIN_RELATIVE_GAIN = 1e-6  # the share of MMD² that a step must save for another to follow
_SHORTEST = 1e-6  # of the first step


@public
@dataclass(frozen=True)
class MMD(Adversary):
    """Lowers the MMD between the classes by projected gradient steps.

    It starts from the best of the clean rows, `Monge()` and the four kinds of `Mixup`, and takes
    only steps that help, so it is never worse than those. The minimum that it finds may be local.

    Args:
        kernel: As in `RKHSBall`.
        gamma: As in `RKHSBall`.
        steps: The most steps to try. Each is a pass over all pairs of rows.
    """

    kernel: str = "gaussian"
    _: KW_ONLY
    gamma: float | None = None
    steps: int = 100

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", checked_kernel(self.kernel, self.gamma))
        count("steps", self.steps)

    def _move(self, budget: FittedBudget) -> Moves:
        data = budget.data
        rows, gamma = np.arange(len(data.points)), gamma_or_default(self.gamma, data.points)
        within = data.shares(balanced=True) * len(data.classes)

        def measured(points: Floats) -> tuple[float, Floats, Floats]:
            budget.geometry.project(rows, points)
            value, gradient = mmd_gradient(
                kernel_features(budget, points), data.codes, within, self.kernel, gamma
            )
            return (
                value,
                gradient[:, : points.shape[1]] * budget.moving * (within > 0)[:, None],
                points,
            )

        best = measured(data.points.copy())
        for start in (Monge(), *map(Mixup, TARGETS)):
            best = min(best, measured(start._move(budget).points), key=lambda found: found[0])
        value, gradient, points = best
        if (steepest := np.abs(gradient).max()) == 0:
            return Moves.row_for_row(data, points)
        first = stride = min(budget.radius, budget.meetings.closing_radius()) / steepest
        for step in range(self.steps):
            progress.report(f"MMD step {step + 1}", step / self.steps)
            found = measured(points - stride * gradient / budget.inverse_scale)
            if found[0] < value:
                saved, (value, gradient, points), stride = value - found[0], found, stride * 2
                if saved < _MIN_RELATIVE_GAIN * value or value <= 0:
                    break
            elif (stride := stride / 4) <= _SHORTEST * first:
                break
        return Moves.row_for_row(data, points)
