"""The mixup adversaries: every row slides towards a target (after Zhang et al. 2018)."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from blunt._checks import count, is_number
from blunt._public import public
from blunt._types import Floats
from blunt.adversaries.base import Adversary, Moves
from blunt.budgets.fitted import FittedBudget
from blunt.data.dataset import Dataset

Target = Literal["centroid", "other", "cluster", "random"]
TARGETS: tuple[Target, ...] = ("centroid", "other", "cluster", "random")


@public
@dataclass(frozen=True)
class Mixup(Adversary):
    """a(x) = (1 - λ)·x + λ·x', cut back to the budget.

    Args:
        towards: What x' is. "centroid" is the mean of all rows. The others come from the rows with
            another label: "other" is their mean, "cluster" the nearest of their k-means centres,
            and "random" one of them.
        strength: λ. None goes as far as the budget allows: up to the centroid, or half way to the
            other targets, beyond which the classes would only swap places.
        clusters: The k of k-means.
        random_state: Seeds "cluster" and "random". None is a fresh seed each time.
    """

    towards: Target = "centroid"
    _: KW_ONLY
    strength: float | None = None
    clusters: int = 8
    random_state: int | None = 0

    def __post_init__(self) -> None:
        if self.towards not in TARGETS:
            raise ValueError(f"towards must be one of {list(TARGETS)}; got {self.towards!r}")
        if self.strength is not None and not (is_number(self.strength) and 0 <= self.strength <= 1):
            raise ValueError(f"strength must be from 0 to 1, or None; got {self.strength!r}")
        count("clusters", self.clusters)

    def _move(self, budget: FittedBudget) -> Moves:
        data = budget.data
        shares, rng = data.shares(), np.random.default_rng(self.random_state)
        filled = _filled(data)
        if self.towards == "centroid":
            targets, furthest = shares @ filled, 1.0
        else:
            targets, furthest = np.empty_like(data.points), 0.5
            for code in range(len(data.classes)):
                rows, others = data.codes == code, (data.codes != code) & (shares > 0)
                weight = shares[others] / shares[others].sum()
                targets[rows] = self._targets(filled[rows], filled[others], weight, budget, rng)
        strength = furthest if self.strength is None else self.strength
        points = (1 - strength) * data.points + strength * targets
        # Rounding could take a constant column off its value.
        return Moves.row_for_row(data, np.clip(points, *data.extent, out=points))

    def _targets(
        self,
        rows: Floats,
        others: Floats,
        weight: Floats,
        budget: FittedBudget,
        rng: np.random.Generator,
    ) -> Floats:
        if self.towards == "random":
            return others[rng.choice(len(others), len(rows), p=weight)]
        centre: Floats = weight @ others
        if self.towards == "other":
            return centre
        from sklearn.cluster import KMeans

        rows, others = (
            (each - centre) * budget.inverse_scale * budget.moving for each in (rows, others)
        )
        clusters = min(self.clusters, len(np.unique(others, axis=0)))
        means = KMeans(clusters, random_state=int(rng.integers(2**31)))
        means.fit(others, sample_weight=weight)
        nearest = means.predict(rows)
        return np.asarray(centre + means.cluster_centers_[nearest] / budget.inverse_scale)


def _filled(data: Dataset) -> Floats:
    """The rows, with each missing cell at its column's mean."""
    if not data.has_missing.any():
        return data.points
    present = np.isfinite(data.points)
    means = np.nansum(data.points, axis=0) / np.maximum(present.sum(axis=0), 1)
    return np.where(present, data.points, means)
