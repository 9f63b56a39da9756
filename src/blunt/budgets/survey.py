"""What a table's rows suggest about its columns, gathered for the draft of a budget."""

from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.data.dataset import Dataset
from blunt.data.guesses import likely_codes, likely_groups, likely_ids
from blunt.data.guesses.dependence import Dependence, determined_pairs, monotone_pairs
from blunt.data.guesses.formulas import Derived, likely_derived
from blunt.data.guesses.orderings import Ordering, likely_orderings
from blunt.data.guesses.sample import MIN_ROWS, sample_of
from blunt.expressions import Formula, Ranges

MAX_RELATED_COLUMNS = 512  # past this, columns are not compared with each other
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Survey:
    """Guesses about the columns of `data`. Each is worked out when it is first read."""

    data: Dataset

    @cached_property
    def ids(self) -> Flags:
        """Which columns look like ids."""
        return likely_ids(self.data)

    @cached_property
    def groups(self) -> dict[str, Indices]:
        """The members of each likely one-hot group, by a name for the group."""
        return likely_groups(self.data)

    @cached_property
    def grouped(self) -> Flags:
        """Which columns belong to one of `groups`."""
        return self._mask([k for members in self.groups.values() for k in members])

    @cached_property
    def formulas(self) -> dict[int, Formula]:
        """The formula of each column that looks derived, in the order of the columns."""
        return dict(sorted(self._derived.formulas.items()))

    @cached_property
    def numbers(self) -> Flags:
        """The columns that could move by a radius of their own."""
        return self._numeric & ~self._mask(list(self.formulas))

    @cached_property
    def whole(self) -> Flags:
        """Which of `numbers` hold only whole numbers."""
        return self.numbers & ~(self.data.points % 1 > 0).any(axis=0)

    @cached_property
    def orderings(self) -> list[Ordering]:
        """Pairs of columns in which one is never above the other. They suggest rules."""
        if not self._compares_columns:
            return []
        return likely_orderings(self.data, self._sample, self.numbers & ~self._codes)

    @cached_property
    def lower_bounds(self) -> Floats:
        """A lower bound to suggest for each column.

        It is -inf for a column with negative values, and otherwise 0. It is above 0 where that
        keeps a derived column finite, as for the input of a logarithm.
        """
        low, _ = self.data.extent
        usual = np.where(low >= 0, 0.0, -np.inf)
        # Raise the bound of every positive input of a derived column that may not stay finite.
        inputs = {root for k in self._unbounded(usual) for root in self._roots(k) if low[root] > 0}
        bounds = usual.copy()
        for k in inputs:
            # A round number leaves room for lower values in other rows.
            bounds[k] = 1 if self.whole[k] else 10.0 ** np.floor(np.log10(low[k] / 2))
        # Then lower again each bound that makes no difference.
        unbounded = self._unbounded(bounds)
        for k in sorted(inputs):
            relaxed = bounds.copy()
            relaxed[k] = usual[k]
            if self._unbounded(relaxed) == unbounded:
                bounds = relaxed
        return bounds

    @cached_property
    def frozen(self) -> dict[int, str]:
        """The columns whose move might give a row that cannot exist, each with the reason."""
        title = self.data.title
        reasons = dict.fromkeys(
            np.flatnonzero(self._codes).tolist(), "it looks like a code or a date"
        )

        def freeze(column: int, reason: str) -> None:
            """Freeze the column, and its inputs if it is derived. The first reason is kept."""
            reasons.setdefault(column, reason)
            if column in self.formulas:
                for k in self.formulas[column].columns:
                    freeze(k, reason)

        for column, match in self._derived.near_misses.items():
            reason = f"{title(column)} is nearly {match.sql(self.data)!r}, but not on every row"
            for k in (column, *match.columns):
                freeze(k, reason)
        for column, source in self._unexplained:
            reason = f"{title(column)} is a function of {title(source)}, by no known formula"
            freeze(column, reason)
            freeze(source, reason)
        for column in self._unbounded(self.lower_bounds):
            freeze(column, f"a move could make {title(column)} infinite or undefined")
        can_be_named = ~(self.ids | self.grouped | self._mask(list(self.formulas)))
        return {k: reasons[k] for k in sorted(reasons) if can_be_named[k]}

    def _mask(self, columns: list[int]) -> Flags:
        return np.isin(np.arange(len(self.data.text)), columns)

    @cached_property
    def _numeric(self) -> Flags:
        return ~(self.ids | self.grouped | self.data.text)

    @cached_property
    def _codes(self) -> Flags:
        return likely_codes(self.data)

    @cached_property
    def _compares_columns(self) -> bool:
        """Whether there are enough rows, and few enough columns, to look for relations."""
        return len(self.data.points) >= MIN_ROWS and len(self.data.text) <= MAX_RELATED_COLUMNS

    @cached_property
    def _sample(self) -> Floats:
        return sample_of(self.data)

    @cached_property
    def _monotone(self) -> list[Dependence]:
        """Pairs in which one column only rises, or only falls, as the other rises."""
        # The codes of text have no order, unless there are only two.
        unordered = self._mask([k for k, levels in self.data.levels.items() if len(levels) > 2])
        columns = ~(self.ids | unordered)
        return list(monotone_pairs(self.data, self._sample, columns, self._numeric))

    @cached_property
    def _derived(self) -> Derived:
        if not self._compares_columns:
            return Derived(formulas={}, near_misses={})
        return likely_derived(self.data, self._sample, self._numeric, self._monotone)

    @cached_property
    def _unexplained(self) -> list[Dependence]:
        """The columns that follow from another in a way that the formulas do not account for."""
        if not self._compares_columns:
            return []
        underived = ~self._mask(list(self.formulas))
        determined = determined_pairs(self.data, self._sample, underived & ~self.ids, underived)
        return [
            pair
            for pair in [*self._monotone, *determined]
            if underived[pair.column] and pair.column not in self._roots(pair.source)
        ]

    def _roots(self, column: int) -> set[int]:
        """The columns, themselves not derived, that this one is worked out from."""
        if column not in self.formulas:
            return {column}
        return {root for k in self.formulas[column].columns for root in self._roots(k)}

    def _unbounded(self, lower_bounds: Floats) -> list[int]:
        """The derived columns that may not stay finite if numbers move by their whole ranges."""
        low, high = self.data.extent
        margin = high - low
        least = np.maximum(low - margin, lower_bounds)
        greatest = high + margin
        box = Ranges(
            low=least[None],
            high=greatest[None],
            may_be_missing=np.zeros((1, len(low)), dtype=bool),
        )
        order = TopologicalSorter({k: formula.columns for k, formula in self.formulas.items()})
        unbounded = []
        for k in order.static_order():
            if k not in self.formulas:
                continue
            formula = self.formulas[k]
            values = formula.over(box)
            # A formula that is written to give NULL, as with NULLIF, has not failed when it does.
            is_defined = formula.makes_null or not values.may_be_missing[0]
            box.low[:, k] = values.low
            box.high[:, k] = values.high
            if formula.makes_null:
                # Under NULLIF, a whole divisor is either 0 or well clear of it.
                clear_of_zero = np.where(self.whole & (box.low == 0), 1, box.low)
                values = formula.over(box._replace(low=clear_of_zero))
            if not is_defined or max(-values.low[0], values.high[0]) > _LARGEST_FLOAT32:
                unbounded.append(k)
        return unbounded
