"""A score against the radius, from the two ends of each row's evasion cost."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.limits import WHOLE
from blunt.evasion.tallies import LabelScore


@dataclass(frozen=True)
class ScoreCurve:
    """Gives a score of labels at any radius up to the cap, without attacking again."""

    metric: LabelScore
    upper: Floats  # (rows,) the radius of the cheapest attack
    safe_up_to: Floats  # (rows,) the largest radius that is proved safe
    has_proofs: bool

    def on(self, rows: Indices) -> Self:
        """The curve of these rows alone."""
        return replace(
            self,
            metric=self.metric.on(rows),
            upper=self.upper[rows],
            safe_up_to=self.safe_up_to[rows],
        )

    def fooled(self, radius: float) -> Flags:
        """The rows that an attack within this radius fools, with the budget's own rounding."""
        return self.upper <= radius * WHOLE

    def at(self, radius: float) -> tuple[float | None, float]:
        """The proved score, or None if nothing is proved, and the score under attack."""
        holds = ~self.fooled(radius)
        score = self.metric.of(holds)
        certified = self.metric.of(holds & (radius <= self.safe_up_to))
        if self.has_proofs or certified == score:
            return certified, score
        return None, score

    def steps(self, cap: float, most: int) -> Floats:
        """The radii from 0 to the cap at which the scores can change.

        If there are more than `most`, an even grid of that many is returned instead.
        """
        ends = np.concatenate([self.upper, np.nextafter(self.safe_up_to, np.inf)])
        radii = np.unique([0.0, cap, *ends[(ends > 0) & (ends < cap)]])
        return radii if len(radii) <= most else np.linspace(0, cap, most)
