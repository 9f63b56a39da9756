"""The values that each cell can hold, whatever it costs to get there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets import rounding
from blunt.data.dataset import Dataset

# How far a free number may go beyond its column's values. That is past any split of a real model,
# and still within the range of float32.
FAR = 2.0**100
_FAR_WHOLE = 2.0**52  # the same for an integer column, which float64 must hold exactly


@dataclass(frozen=True, eq=False, kw_only=True)
class Domain:
    """The values that cells may take, given the columns' bounds, levels and types.

    This class serves attacks on a model, which can be given only values that the types can hold.
    `RealDomain` serves transport and the floor.
    """

    data: Dataset
    free: Flags  # (columns,)
    integer: Flags  # (columns,)
    changeable_text: Flags  # (columns,)
    bounds: Floats  # (2, columns)
    choices: dict[int, Indices]  # for some text columns, the codes that a cell may be changed to
    set_by_actions: Flags  # (columns,)
    action_levels: dict[int, Indices]  # for some text columns, codes that only an action gives

    @property
    def precision(self) -> Floats:
        """The machine epsilon of each column's type, or 0 where values are not rounded."""
        return self.data.precision

    @cached_property
    def may_be_missing(self) -> Flags:
        """The columns whose cells the attacker can leave blank, without an action."""
        return self.free & self.data.has_missing

    @cached_property
    def changing_levels(self) -> dict[int, list[Any]]:
        """The values of each text column that can change. A cell holds a position among them."""
        changes = self.free | self.changeable_text | self.set_by_actions
        return {column: levels for column, levels in self.data.levels.items() if changes[column]}

    def allowed_levels(self, column: int) -> Flags:
        """To which levels a cell of this text column may change without an action, as (levels,)."""
        codes = np.arange(len(self.data.levels[column]))
        if self._changes_only_by_actions(column):
            return np.zeros(len(codes), dtype=bool)
        if column in self.choices:
            return np.isin(codes, self.choices[column])
        return ~np.isin(codes, self.action_levels.get(column, []))

    def has_listed_levels(self, column: int) -> bool:
        """Whether the budget itself says what a text column may become."""
        structure = self.data.structure
        is_group = structure is not None and column in structure.groups
        return is_group or column in self.choices or self._changes_only_by_actions(column)

    def _changes_only_by_actions(self, column: int) -> bool:
        return bool(self.set_by_actions[column] and not self.changeable_text[column])

    @cached_property
    def whole_bounds(self) -> Floats:
        """The bounds, rounded inwards for the columns that stay whole."""
        low, high = self.bounds
        return np.where(self.integer, [np.ceil(low), np.floor(high)], self.bounds)

    def open_ends(self, ranges: float) -> Floats:
        """The least and the greatest value of each column if no radius applies, as (2, columns).

        A number may go beyond its column's values by `ranges` times their range, within its bounds
        and by at most `FAR`. For text that can change, the ends are the first and the last code.
        """
        low, high = np.nan_to_num(self.data.extent)
        spans = np.where(high > low, high - low, 1)
        beyond = np.minimum(ranges * spans, np.where(self.integer, _FAR_WHOLE, FAR))
        low, high = np.clip([low - beyond, high + beyond], self.bounds[0], self.bounds[1])
        low = rounding.ceil_in_type(low, self.data.precision, self.integer)
        high = rounding.floor_in_type(high, self.data.precision, self.integer)
        for column, levels in self.changing_levels.items():
            low[column] = 0
            high[column] = len(levels) - 1
        return np.array([low, high])

    def free_cells(self, rows: Indices, wanted: Floats, mobile: Flags) -> Floats:
        """The values nearest to `wanted` that the free cells can take, as (rows, free columns).

        A cell keeps its own value if its row is not `mobile`, or if `wanted` has a blank that the
        column does not allow.
        """
        low, high = self.open_ends(np.inf)[:, self.free]
        cells = np.clip(wanted[:, self.free], low, high)
        is_whole = (self.data.text | self.integer)[self.free]
        cells = np.where(is_whole, np.rint(cells), cells)
        is_allowed = mobile[:, None] & (self.may_be_missing[self.free] | ~np.isnan(cells))
        return np.where(is_allowed, cells, self.data.points[rows][:, self.free])

    def round_towards_rows(self, rows: Indices, moved: Floats) -> Floats:
        """Round `moved` in place to its columns' types, and return it.

        Each cell is rounded towards its row, so the point stays within any budget.
        """
        if (self.data.precision > rounding.FLOAT64).any():
            rounding.round_towards(self.data.points, rows, moved, self.data.precision)
        return moved

    def round_down(self, points: Floats) -> Floats:
        """The greatest points of the columns' types that are not above these."""
        return rounding.floor_in_type(points, self.data.precision, whole=False)


class RealDomain(Domain):
    """The domain for transport and the floor: nothing is rounded, and free cells stay zeros."""

    @property
    def precision(self) -> Floats:
        return np.zeros(len(self.free))

    def free_cells(self, rows: Indices, wanted: Floats, mobile: Flags) -> Floats:
        return self.data.points[rows][:, self.free]

    def round_towards_rows(self, rows: Indices, moved: Floats) -> Floats:
        return moved

    def round_down(self, points: Floats) -> Floats:
        return points
