"""The adversary for kernel models: it brings the classes' mean embeddings together.

That this defeats them is shown by Cranko et al. (2019), "Monge blunts Bayes".
"""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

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

# When to stop. These were chosen by hand, and no reported figure relies on them.
_MIN_RELATIVE_GAIN = 1e-6  # the share of MMD² that a step must save for another to follow
_SHORTEST_STEP = 1e-6  # as a share of the first step


class _Measured(NamedTuple):
    points: Floats
    squared_mmd: float
    gradient: Floats


@public
@dataclass(frozen=True)
class MMD(Adversary):
    """Lowers the maximum mean discrepancy (MMD) between the classes by projected gradient steps.

    It starts from the best of the clean rows, `Monge()` and the four kinds of `Mixup`, and takes
    only steps that help, so it is never worse than those. The minimum that it finds may be local.
    Cranko et al. (2019), "Monge blunts Bayes", show that a low MMD defeats kernel models.

    Args:
        kernel: As in `RKHSBall`.
        gamma: As in `RKHSBall`.
        steps: The most steps to try. Each is a pass over all pairs of rows.

    Example:
        >>> import blunt
        >>> moved = blunt.attack([[0.0], [3.0]], [0, 1], blunt.Budget(1), adversary=blunt.MMD())
        >>> moved.X.round(3).tolist()
        [[1.0], [2.0]]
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
        rows = np.arange(len(data.points))
        gamma = gamma_or_default(self.gamma, data.points)
        share_of_class = data.shares(balanced=True) * len(data.classes)
        has_weight = share_of_class > 0

        def measured(points: Floats) -> _Measured:
            """The points cut back to the budget, with MMD² and its gradient there."""
            budget.geometry.project(rows, points)
            features = kernel_features(budget, points)
            value, gradient = mmd_gradient(features, data.codes, share_of_class, self.kernel, gamma)
            # The features after the data's own columns stand for text, which has no gradient.
            gradient = gradient[:, : points.shape[1]] * budget.moving * has_weight[:, None]
            return _Measured(points=points, squared_mmd=value, gradient=gradient)

        best = measured(data.points.copy())
        for start in (Monge(), *map(Mixup, TARGETS)):
            tried = measured(start._move(budget).points)
            if tried.squared_mmd < best.squared_mmd:
                best = tried
        steepest = np.abs(best.gradient).max()
        if steepest == 0:
            return Moves.row_for_row(data, best.points)

        first_step_size = min(budget.radius, budget.meetings.closing_radius()) / steepest
        step_size = first_step_size
        for step in range(self.steps):
            progress.report(f"MMD step {step + 1}", step / self.steps)
            tried = measured(best.points - step_size * best.gradient / budget.inverse_scale)
            if tried.squared_mmd < best.squared_mmd:
                gain = best.squared_mmd - tried.squared_mmd
                best = tried
                step_size *= 2
                if gain < _MIN_RELATIVE_GAIN * best.squared_mmd or best.squared_mmd <= 0:
                    break
            else:
                step_size /= 4
                if step_size <= _SHORTEST_STEP * first_step_size:
                    break
        return Moves.row_for_row(data, best.points)
