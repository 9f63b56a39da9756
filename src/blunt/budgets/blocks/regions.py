"""Parts of what rows can reach. A solver starts from the whole of it, and may cut that in two."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets import rounding
from blunt.budgets.blocks.parallel_arrays import ParallelArrays
from blunt.budgets.fitted import FittedBudget

# A range is halved by orders of magnitude if it reaches this many times as far from 0 as it starts.
_VAST = 2.0**20


@dataclass(frozen=True)
class Regions(ParallelArrays):
    """Each region is a box within what one row can reach, with some actions decided.

    In a region, each column takes a value from `low` to `high`, or a missing value where that is
    allowed, or the value that an action gives it, unless the action is barred.
    """

    rows: Indices  # (regions,)
    total: Floats  # (regions,) what the row may spend, in the units of the budget's `costs`
    low: Floats  # (regions, columns) it is above `high` where own moves give no number
    high: Floats  # (regions, columns)
    may_be_missing: Flags  # (regions, columns)
    taken: Flags  # (regions, actions) the actions that every point of the region takes
    barred: Flags  # (regions, actions) the actions that no point of the region takes

    @classmethod
    def whole(
        cls,
        budget: FittedBudget,
        rows: Indices,
        radii: Floats | None = None,
        ranges: float = np.inf,
    ) -> Self:
        """For each row, the region of all it can reach. See `bounding_box` for the arguments."""
        origin = budget.points[rows]
        low, high = budget.geometry.bounding_box(rows, ranges, radii)
        if radii is None:
            radii = np.full(len(rows), budget.radius)
        total = totals(budget, radii)
        can_blank = budget.domain.may_be_missing & budget.mobile[rows, None]
        barred = np.zeros((len(rows), len(budget.ties.actions)), dtype=bool)
        for place, action in enumerate(budget.ties.actions):
            _, is_available = action.result(origin)
            barred[:, place] = ~(is_available & budget.mobile[rows] & (action.fee <= total))
        return cls(
            rows=rows,
            total=total,
            low=np.where(np.isnan(low), np.inf, low),
            high=np.where(np.isnan(high), -np.inf, high),
            may_be_missing=np.isnan(origin) | can_blank,
            taken=np.zeros_like(barred),
            barred=barred,
        )

    def __len__(self) -> int:
        return len(self.rows)


def totals(budget: FittedBudget, radii: Floats) -> Floats:
    """What a row may spend at each of these radii, which are at most the budget's own."""
    if budget.norm_name == "l0":
        return np.floor(radii)
    shares = radii / budget.radius if budget.radius else np.ones(len(radii))
    return np.asarray(budget.costs.total * shares**budget.costs.power)


def move_costs(budget: FittedBudget, column: Any, moves: Floats) -> Floats:
    """What these moves of a column cost. The move of a missing cell is NaN, and costs nothing."""
    costs = budget.costs
    sizes = np.where(moves > 0, costs.rise[column] * moves, -costs.fall[column] * moves)
    with np.errstate(over="ignore"):
        return np.where(np.abs(moves) > 0, costs.fee[column] + sizes**costs.power, 0.0)


def middles(low: Floats, high: Floats, *, by_count: bool = False) -> Floats:
    """The point at which to halve each range.

    With `by_count`, both halves hold equally many floats, so 64 halvings always leave a single
    value. Otherwise they are equally long, except that a vast range is halved on a log scale.
    """
    if by_count:
        return floats_of(ordinals_of(low) // 2 + ordinals_of(high) // 2)
    least_size = np.maximum(np.maximum(low, -high), 1)
    greatest_size = np.maximum(-low, high)
    is_vast = greatest_size > _VAST * least_size
    by_magnitude = np.sinh(np.arcsinh(low) / 2 + np.arcsinh(high) / 2)
    return np.where(is_vast, by_magnitude, low / 2 + high / 2)


def cut_after(
    budget: FittedBudget, column: Any, values: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Cut each range from `low` to `high` at about `values`.

    Returns the last value of the lower part and the first of the upper part. They are neighbours
    among the values that the column can hold.
    """
    precision = budget.data.precision[column]
    is_whole = (budget.integer | budget.text)[column]
    below = np.clip(values, low, np.nextafter(high, -np.inf))
    below = np.maximum(rounding.floor_in_type(below, precision, is_whole), low)
    return below, rounding.ceil_in_type(np.nextafter(below, np.inf), precision, is_whole)


def ordinals_of(values: Floats) -> Indices:
    """The floats as integers in the same order, with consecutive floats 1 apart."""
    return np.asarray(np.sign(values).astype(np.int64) * np.abs(values).view(np.int64))


def floats_of(ordinals: Indices) -> Floats:
    """The inverse of `ordinals_of`."""
    return np.asarray(np.sign(ordinals) * np.abs(ordinals).view(np.float64))
