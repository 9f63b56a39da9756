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
    """Slides each row x towards a target x', to (1 - λ)·x + λ·x', as far as the budget allows.

    The idea is the mixup of Zhang et al. (2018), which Cranko et al. (2019) use as an adversary.

    Args:
        towards: What x' is. "centroid" is the mean of all rows. The others come from the rows with
            another label: "other" is their mean, "cluster" the nearest of their k-means centres,
            and "random" one of them.
        strength: λ. None goes as far as the budget allows: up to the centroid, or half way to the
            other targets, beyond which the classes would only swap places.
        clusters: The k of k-means.
        random_state: Seeds "cluster" and "random". None is a fresh seed each time.

    Example:
        >>> import blunt
        >>> adversary = blunt.Mixup("centroid", strength=0.5)
        >>> blunt.attack([[0.0], [4.0]], [0, 1], blunt.Budget(2), adversary=adversary).X.tolist()
        [[1.0], [3.0]]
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
        shares = data.shares()
        rng = np.random.default_rng(self.random_state)
        filled = _with_missing_filled(data)
        if self.towards == "centroid":
            targets = shares @ filled
            furthest = 1.0
        else:
            targets = np.empty_like(data.points)
            furthest = 0.5
            for code in range(len(data.classes)):
                rows = data.codes == code
                others = ~rows & (shares > 0)
                weight = shares[others] / shares[others].sum()
                targets[rows] = self._targets(filled[rows], filled[others], weight, budget, rng)
        strength = furthest if self.strength is None else self.strength
        points = (1 - strength) * data.points + strength * targets
        # Rounding could take a constant column off its value.
        low, high = data.extent
        np.clip(points, low, high, out=points)
        return Moves.row_for_row(data, points)

    def _targets(
        self,
        rows: Floats,
        others: Floats,
        weight: Floats,
        budget: FittedBudget,
        rng: np.random.Generator,
    ) -> Floats:
        """The targets of one class's `rows`, among the `others`, whose `weight` sums to 1."""
        if self.towards == "random":
            return others[rng.choice(len(others), len(rows), p=weight)]
        centre: Floats = weight @ others
        if self.towards == "other":
            return centre
        from sklearn.cluster import KMeans

        scaled_rows = (rows - centre) * budget.inverse_scale * budget.moving
        scaled_others = (others - centre) * budget.inverse_scale * budget.moving
        n_clusters = min(self.clusters, len(np.unique(scaled_others, axis=0)))
        k_means = KMeans(n_clusters, random_state=int(rng.integers(2**31)))
        k_means.fit(scaled_others, sample_weight=weight)
        nearest = k_means.predict(scaled_rows)
        return np.asarray(centre + k_means.cluster_centers_[nearest] / budget.inverse_scale)


def _with_missing_filled(data: Dataset) -> Floats:
    """The rows, with each missing cell at its column's mean."""
    if not data.has_missing.any():
        return data.points
    present = np.isfinite(data.points)
    means = np.nansum(data.points, axis=0) / np.maximum(present.sum(axis=0), 1)
    return np.where(present, data.points, means)
