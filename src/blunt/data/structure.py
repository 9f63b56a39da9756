"""Columns that others determine: one-hot groups and derived columns.

Points come in two forms. *Spread* points have every column as the user has it. In *collapsed*
points, which budgets and solvers use, a group is one text column in the place of its first member.
Its other members, and the derived columns, hold zeros. Those are filled in again when rows go back
to the user.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, Self

import numpy as np

from blunt._names import find_column, listing, positions_among
from blunt._types import Flags, Floats, Indices
from blunt.data.agreement import Spread, disagrees
from blunt.data.dataset import Dataset, same_cells
from blunt.expressions import Formula

# A derived value beyond this counts as infinite. Many models refuse what float32 cannot hold, and
# this limit leaves room for a scaler.
_LARGEST_DERIVED = 2.0**112
_NARROW_TYPES = {float(np.finfo(dtype).eps): dtype for dtype in (np.float32, np.float16)}


def nearest_in_type(values: Floats, precision: float) -> Floats:
    """The values, rounded to the floating-point type whose machine epsilon is `precision`."""
    dtype = _NARROW_TYPES.get(precision)
    with np.errstate(over="ignore"):
        return values if dtype is None else values.astype(dtype).astype(np.float64)


class Derivation(NamedTuple):
    """Spread points with their derived cells worked out, and where a formula was undefined."""

    points: Floats  # (points, columns) with the derived cells filled in
    # (points,) the first derived column that is infinite or outside a function's domain, or -1
    undefined_column: Indices

    @property
    def undefined(self) -> Flags:
        """Whether some formula is undefined at each point."""
        return self.undefined_column >= 0


@dataclass(frozen=True)
class Group:
    """A one-hot group.

    In collapsed points, its code is the position in `members` of the column that is set. If none is
    set, the code is `len(members)`.
    """

    name: str
    members: Indices  # the group's columns
    codes: Floats  # (2, members) what each column holds in spread points for 0, and for 1


@dataclass(frozen=True)
class Structure:
    """A table's groups and derived columns. It converts between collapsed and spread points."""

    spread: Dataset  # the rows as they came, with every column
    groups: dict[int, Group]  # each under its first column
    derived: dict[int, Formula]  # by column; each comes after the derived columns that it reads
    blanked: tuple[int, ...] = ()  # the columns that an action can leave missing

    @cached_property
    def implied(self) -> Flags:
        """The columns that are 0 in collapsed points: derived ones, and later group members."""
        later_members = [k for group in self.groups.values() for k in group.members[1:]]
        return np.isin(np.arange(len(self.spread.text)), [*later_members, *self.derived])

    @cached_property
    def may_be_missing(self) -> Flags:
        """The user's columns that have a missing cell, or get one from an action or a formula."""
        result = self.spread.has_missing.copy()
        result[list(self.blanked)] = True
        for column, formula in self.derived.items():
            # Text may gain a missing level, or one that spells no number.
            may_read_null = (result | self.spread.text)[formula.columns].any()
            result[column] |= formula.makes_null or may_read_null
        return result

    @cached_property
    def largest_size(self) -> dict[int, float]:
        """For each derived column, the greatest size at which a value counts as finite."""
        sizes = {}
        for column in self.derived:
            is_huge = (np.abs(self.spread.points[:, column]) > _LARGEST_DERIVED).any()
            sizes[column] = float(np.finfo(np.float64).max) if is_huge else _LARGEST_DERIVED
        return sizes

    def with_blank(self, column: int) -> Self:
        """The structure, with one more column that an action can leave missing."""
        return replace(self, blanked=(*self.blanked, column))

    def with_levels(self, levels: dict[int, list[Any]]) -> Self:
        """The structure, with formulas that read text columns by these levels."""
        derived = {k: formula.with_levels(levels) for k, formula in self.derived.items()}
        return self if derived == self.derived else replace(self, derived=derived)

    def affected(self, columns: Flags, *, derived: bool = True) -> Flags:
        """The columns of spread points that change if these columns of collapsed points do.

        With `derived=False`, the flags of the derived columns are left as they are.
        """
        columns = columns.copy()
        for first, group in self.groups.items():
            columns[group.members] = columns[first]
        if derived:
            for column, formula in self.derived.items():
                columns[column] = columns[formula.columns].any()
        return columns

    def as_they_came(self, data: Dataset) -> Dataset:
        """The spread rows, with the precision and any new levels of the collapsed `data`."""
        gained = {k: levels for k, levels in data.levels.items() if k not in self.groups}
        return replace(self.spread, levels=self.spread.levels | gained, precision=data.precision)

    def spread_groups(self, points: Floats) -> Floats:
        """A copy of collapsed points, with each group written out over its columns.

        The derived cells are not filled in.
        """
        points = points.astype(np.float64)
        for first, group in self.groups.items():
            is_set = np.rint(points[:, [first]]) == np.arange(len(group.members))
            points[:, group.members] = np.where(is_set, group.codes[1], group.codes[0])
        return points

    def as_numbers(self, points: Floats) -> Floats:
        """A copy of spread points with 0 and 1 in the groups, however their columns spell those."""
        points = points.copy()
        for group in self.groups.values():
            points[:, group.members] = points[:, group.members] == group.codes[1]
        return points

    def try_derive(self, rows: Indices, points: Floats) -> Derivation:
        """Fill in the derived cells of spread points, in place. The points came from `rows`.

        A cell whose inputs did not move keeps its stored value. Any other is rounded to its
        column's type, so that rules read what would be stored.

        NULL makes a cell missing. So does `0 / 0` or the like in a column that has missing cells,
        since that is how a data frame stores it. In any other column, such a value is undefined.
        """
        undefined_column = np.full(len(points), -1)
        if not self.derived:
            return Derivation(points=points, undefined_column=undefined_column)
        clean = self.as_numbers(self.spread.points[rows])
        moved = self.as_numbers(points)
        for column, formula in self.derived.items():
            inputs = formula.columns
            has_same_inputs = same_cells(clean[:, inputs], moved[:, inputs]).all(axis=1)
            values = nearest_in_type(formula(moved), self.spread.precision[column])
            moved[:, column] = np.where(has_same_inputs, clean[:, column], values)
            points[:, column] = moved[:, column]

            is_undefined = np.abs(moved[:, column]) > self.largest_size[column]
            if not self.spread.has_missing[column]:
                is_blank = np.isnan(moved[:, column])
                if is_blank.any():
                    is_undefined[is_blank] = formula.leaves_domain(moved[is_blank])
            undefined_column[is_undefined & (undefined_column < 0)] = column
        return Derivation(points=points, undefined_column=undefined_column)

    def derive(self, rows: Indices, points: Floats) -> Floats:
        """As `try_derive`, but a point where a formula is undefined is an error."""
        derivation = self.try_derive(rows, points)
        if derivation.undefined.any():
            first = derivation.undefined.argmax()
            column = int(derivation.undefined_column[first])
            inputs = self.derived[column].columns
            moved_inputs = ", ".join(
                f"{self.spread.name(j)} = {points[first, j]:g}" for j in inputs
            )
            raise ValueError(
                f"the formula of column {self.spread.title(column)} is not finite once row "
                f"{rows[first]} moves to {moved_inputs}; give the budget bounds that keep it so"
            )
        return points

    def expand(self, rows: Indices, points: Floats) -> Floats:
        """Spread points, with their derived cells, from collapsed points that came from `rows`."""
        return self.derive(rows, self.spread_groups(points))

    def collapse(self, spread: Floats) -> Floats:
        """Collapsed points from spread ones, which is the reverse of `expand`.

        A group's cells may lie between 0 and 1. The highest then counts as set, if it is above 0.5.
        """
        points = np.where(self.implied, 0.0, spread)
        for first, group in self.groups.items():
            unset_code, set_code = group.codes
            numbers = (spread[:, group.members] - unset_code) / (set_code - unset_code)
            has_one_set = numbers.max(axis=1) > 0.5
            points[:, first] = np.where(has_one_set, numbers.argmax(axis=1), len(group.members))
        return points


def structured(
    data: Dataset,
    one_hot: dict[str, Any],
    derived: dict[Any, str],
    ignored: Flags,
    spreads: dict[int, Spread] | None = None,
) -> Dataset:
    """The rows in collapsed form, after a check that they have these groups and formulas.

    These rows may be a sample of earlier ones. `spreads` then has the derived columns' spreads in
    the earlier rows, which can excuse a larger rounding error.
    """
    if not (one_hot or derived):
        return data
    option_of = dict.fromkeys(np.flatnonzero(ignored).tolist(), "ignore")

    def claim(name: Any, option: str) -> int:
        """The position of a column that this option names, and that no other option may name."""
        column = find_column(name, option, data.names, len(data.text))
        if column in option_of:
            raise ValueError(
                f"column {data.title(column)} is in {option_of[column]} and in {option}; keep one"
            )
        option_of[column] = option
        return column

    groups = {}
    levels = dict(data.levels)
    for name, columns in one_hot.items():
        members = np.array([claim(column, f"the group {name!r}") for column in columns])
        if not isinstance(name, str) or name.isdecimal() or name in (data.names or ()):
            raise ValueError(f"the group {name!r} needs a name that no column has; give it one")
        levels |= _levels_with_0_and_1(members, levels)
        group = Group(name=name, members=members, codes=_codes_of_0_and_1(members, levels))
        _require_one_hot(group, data)
        groups[int(members[0])] = group

    texts = {claim(column, "derived"): text for column, text in derived.items()}
    # A formula reads the columns of a group as 0 and 1, however they are spelt.
    in_groups = {k for group in groups.values() for k in group.members.tolist()}
    text_levels = {k: values for k, values in levels.items() if k not in in_groups}
    formulas = _formulas(texts, data, text_levels, ignored)

    structure = Structure(spread=replace(data, levels=levels), groups=groups, derived=formulas)
    _require_agreement(structure, spreads or {})
    return _collapsed(structure)


def _collapsed(structure: Structure) -> Dataset:
    """The structure's own rows, collapsed. A group's levels are the names of its columns."""
    spread = structure.spread
    points = structure.collapse(spread.points)
    levels = {k: values for k, values in spread.levels.items() if not structure.implied[k]}
    for first, group in structure.groups.items():
        levels[first] = [spread.name(k) for k in group.members]
        has_none_set = points[:, first] == len(group.members)
        if has_none_set.any():
            levels[first].append(None)
    return replace(
        spread,
        points=points,
        levels=levels,
        has_missing=spread.has_missing & ~structure.implied,
        structure=structure,
    )


def _levels_with_0_and_1(members: Indices, levels: dict[int, list[Any]]) -> dict[int, list[Any]]:
    """The levels of a group's text columns, with a value for 0 or 1 added where one is lacking.

    The added value is spelt as in the group's other columns, or else is a boolean.
    """
    text_members = [column for column in members.tolist() if column in levels]
    values = [value for column in text_members for value in levels[column]]
    spelling = dict(zip(positions_among(values, [0, 1]), values, strict=True))
    completed = {}
    for column in text_members:
        bits = positions_among(levels[column], [0, 1])
        added = [spelling.get(bit, bool(bit)) for bit in (0, 1) if bit not in bits]
        completed[column] = levels[column] + added
    return completed


def _codes_of_0_and_1(members: Indices, levels: dict[int, list[Any]]) -> Floats:
    """What each of a group's columns holds for 0 and for 1, as (2, members)."""
    codes = np.tile([[0.0], [1.0]], len(members))
    for place, column in enumerate(members.tolist()):
        if column in levels:
            bits = positions_among(levels[column], [0, 1])
            codes[:, place] = [bits.index(0), bits.index(1)]
    return codes


def _require_one_hot(group: Group, data: Dataset) -> None:
    """Refuse a group that holds anything but 0 and 1, or that has two columns set in a row."""
    cells = data.points[:, group.members]
    is_set = cells == group.codes[1]
    is_other = ~is_set & (cells != group.codes[0])
    if is_other.any():
        row, place = np.argwhere(is_other)[0]
        column = group.members[place]
        cell = cells[row, place]
        value = data.levels[column][int(cell)] if data.text[column] else float(cell)
        raise ValueError(
            f"the group {group.name!r} is not one-hot: row {row} has {value!r} in column "
            f"{data.title(column)}; a group holds only 0 and 1"
        )
    has_several = is_set.sum(axis=1) > 1
    if has_several.any():
        row = has_several.argmax()
        names = listing([data.name(k) for k in group.members[is_set[row]]])
        raise ValueError(
            f"the group {group.name!r} is not one-hot: row {row} has 1 in columns {names}; take "
            "one out"
        )


def _formulas(
    texts: dict[int, str], data: Dataset, levels: dict[int, list[Any]], ignored: Flags
) -> dict[int, Formula]:
    """Parse each derived column's formula, and put each after the derived columns that it reads."""
    formulas = {}
    for column, text in texts.items():
        title = f"the formula of column {data.title(column)}"
        formulas[column] = Formula(text, data.names, len(ignored), levels, title)
        ignored_inputs = [k for k in formulas[column].columns if ignored[k]]
        if column in levels or ignored_inputs:
            unusable = column if column in levels else ignored_inputs[0]
            raise ValueError(
                f"{title} needs numbers, but column {data.title(unusable)} is text or ignored; to "
                "keep a column as it is, freeze it"
            )
    inputs = {column: formula.columns for column, formula in formulas.items()}
    try:
        order = list(TopologicalSorter(inputs).static_order())
    except CycleError as error:
        cycle = error.args[1]
        raise ValueError(
            f"column {data.title(cycle[0])} is derived from itself; mend its formula"
        ) from None
    return {column: formulas[column] for column in order if column in formulas}


def _require_agreement(structure: Structure, spreads: dict[int, Spread]) -> None:
    """Refuse a formula that does not give its column's stored values, up to rounding."""
    data = structure.spread
    numbers = structure.as_numbers(data.points) if structure.derived else data.points
    for column, formula in structure.derived.items():
        computed = formula(numbers)
        is_wrong = disagrees(computed, numbers, column, formula.columns, data.precision)
        if column in spreads:
            is_wrong &= disagrees(
                computed, numbers, column, formula.columns, data.precision, spreads[column]
            )
        if is_wrong.any():
            row = is_wrong.argmax()
            raise ValueError(
                f"{formula.text!r} does not reproduce column {data.title(column)}: row {row} holds "
                f"{numbers[row, column]:.12g}, and it gives {computed[row]:.12g}; mend it, with "
                "ROUND(..., 2) or the like if the column was rounded"
            )
