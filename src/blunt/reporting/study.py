"""The rows of a report, and the budget that is tried on them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.certificates.problem import FloorProblem
from blunt.data.dataset import Dataset
from blunt.data.guesses import likely_ids
from blunt.evasion.changes import column_in_words
from blunt.figures.rows import image_shape

# Rules of thumb, which docs/report.md states.
_MIN_PER_CLASS = 20  # rows of each class in a sample, if it is large enough for that
_WIDE_ARRAY = 64  # an embedding has at least so many columns
_ALIKE = 10  # and their standard deviations differ by at most this factor
_MOSTLY_FLAGS = 0.9  # the share of 0/1 columns from which a table is measured in l0
USUAL_FPR = 0.01


@dataclass(frozen=True)
class Study:
    """The rows of a report with their budget, and the score by which models are judged."""

    budget: FittedBudget
    balanced: bool
    rows: Indices  # positions among the input's rows
    positive: int | None = None  # the class whose recall is judged, or None for accuracy
    max_fpr: float = USUAL_FPR

    @property
    def data(self) -> Dataset:
        return self.budget.data

    @property
    def weight(self) -> Floats:
        """Each row's weight after any balancing, scaled so that the mean is 1."""
        return self.data.shares(balanced=self.balanced) * len(self.rows)

    @property
    def pos_label(self) -> Any:
        return None if self.positive is None else self.data.classes[self.positive]

    @property
    def largest_share(self) -> float:
        """The share of the weight that the largest class has."""
        return float(np.bincount(self.data.codes, self.data.shares(balanced=self.balanced)).max())

    @property
    def guess(self) -> float:
        """The score of a model that ignores the row."""
        return self.largest_share if self.positive is None else self.max_fpr

    def problem(self, loss: str, lipschitz: float | None = None, tol: float = 1e-4) -> FloorProblem:
        return FloorProblem(self.budget, loss, lipschitz, balanced=self.balanced, tol=tol)

    def at(self, radius: float) -> Self:
        """The same study at another radius."""
        return replace(self, budget=self.budget.with_radius(radius))

    def among(self, rows: Indices) -> Self:
        """The study of some of the rows, in the same units. Classes without rows are dropped."""
        data = self.data.copies(rows, self.data.points[rows], self.data.weight[rows])
        present, codes = np.unique(data.codes, return_inverse=True)
        data = replace(data, codes=codes, classes=[data.classes[k] for k in present])
        budget = replace(self.budget, data=data, movers=self.budget.movers[present])
        return replace(self, budget=budget, rows=self.rows[rows])

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """A study of about `size` rows, in which every class keeps its share of the weight."""
        data = self.data
        chosen = []
        fewest = max(min(_MIN_PER_CLASS, size // len(data.classes)), 2)
        for code in range(len(data.classes)):
            rows = np.flatnonzero((data.codes == code) & (data.weight > 0))
            count = max(size * len(rows) // len(data.codes), fewest)
            chosen.append(rng.permutation(rows)[:count])
        part = self.among(np.sort(np.concatenate(chosen)))
        totals = np.bincount(data.codes, data.shares())
        weight = part.data.shares(balanced=True) * totals[part.data.codes]
        reweighted = replace(part.data, weight=weight / weight.mean())
        return replace(part, budget=part.budget.on(reweighted))

    def column_name(self, place: Any) -> str:
        return column_in_words(self.data.name(place))

    @property
    def image_shape(self) -> tuple[int, ...] | None:
        """The shape of a row as an image, or None if the rows are not images."""
        return None if self.data.names else image_shape(self.data.points, self.data.row_shape)


def is_wide_array(data: Dataset) -> bool:
    """Whether the rows are images or embeddings."""
    if data.names is not None:
        return False
    sample = data.points[:: len(data.points) // 2000 + 1]
    spreads: Floats = sample.std(axis=0)
    is_embedding = len(spreads) >= _WIDE_ARRAY and spreads.max() <= _ALIKE * spreads.min()
    return bool(is_embedding or image_shape(data.points, data.row_shape))


def usual_measure(data: Dataset) -> dict[str, Any]:
    """The norm and the scale that suit this data, as arguments for `Budget`.

    A table of mostly 0/1 columns gets l0, and images and embeddings get l2 in their own units.
    Anything else gets linf, in shares of each column's range.
    """
    low, high = data.extent
    is_numeric_feature = ~data.text & ~likely_ids(data) & (high > low)
    cells = data.points[:, is_numeric_feature]
    is_flag = ((cells == 0) | (cells == 1) | np.isnan(cells)).all(axis=0)
    if len(is_flag) and is_flag.mean() >= _MOSTLY_FLAGS:
        return {"norm": "l0", "scale": None}
    if is_wide_array(data):
        return {"norm": "l2", "scale": None}
    return {"norm": "linf", "scale": "range"}
