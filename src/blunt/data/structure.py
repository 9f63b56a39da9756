"""Columns that others determine: one-hot groups and derived columns.

Budgets and solvers see a group as one text column, in the place of its first, and zeros in its
other columns and in derived ones. Those are filled in again when rows go back to the user.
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
# this leaves room for a scaler.
_LARGEST_DERIVED = 2.0**112
_NARROW_TYPES = {float(np.finfo(dtype).eps): dtype for dtype in (np.float32, np.float16)}


def nearest_in_type(values: Floats, precision: float) -> Floats:
    """As a column stores them. The precision is its type's machine epsilon."""
    dtype = _NARROW_TYPES.get(precision)
    with np.errstate(over="ignore"):
        return values if dtype is None else values.astype(dtype).astype(np.float64)


class Derivation(NamedTuple):
    points: Floats  # (points, columns) with the derived cells filled in
    # (points,) the first derived column that is infinite or outside a function's domain, or -1
    undefined_column: Indices

    @property
    def undefined(self) -> Flags:
        return self.undefined_column >= 0


@dataclass(frozen=True)
class Group:
    name: str
    members: Indices  # its code is a position among these, or their number if none is set
    codes: Floats  # (2, members) what each column holds for 0 and for 1


@dataclass(frozen=True)
class Structure:
    spread: Dataset  # the rows as they came, with every column
    groups: dict[int, Group]  # by their first column
    derived: dict[int, Formula]  # each after those that it reads
    blanked: tuple[int, ...] = ()  # the columns that an action can leave missing

    @cached_property
    def implied(self) -> Flags:
        rest = [k for group in self.groups.values() for k in group.members[1:]]
        return np.isin(np.arange(len(self.spread.text)), [*rest, *self.derived])

    @cached_property
    def may_be_missing(self) -> Flags:
        """The user's columns that have a missing cell, or get one from an action or a formula."""
        result = self.spread.has_missing.copy()
        result[list(self.blanked)] = True
        for k, formula in self.derived.items():
            # Text may gain a missing level, or one that spells no number.
            may_read_null = (result | self.spread.text)[formula.columns].any()
            result[k] |= formula.makes_null or may_read_null
        return result

    @cached_property
    def largest_size(self) -> dict[int, float]:
        """For each derived column, the greatest size at which a value counts as finite."""
        sizes = {}
        for k in self.derived:
            is_huge = (np.abs(self.spread.points[:, k]) > _LARGEST_DERIVED).any()
            sizes[k] = float(np.finfo(np.float64).max) if is_huge else _LARGEST_DERIVED
        return sizes

    def with_blank(self, column: int) -> Self:
        return replace(self, blanked=(*self.blanked, column))

    def with_levels(self, levels: dict[int, list[Any]]) -> Self:
        derived = {k: formula.with_levels(levels) for k, formula in self.derived.items()}
        return self if derived == self.derived else replace(self, derived=derived)

    def affected(self, columns: Flags, *, derived: bool = True) -> Flags:
        """The user's columns that change if these do."""
        columns = columns.copy()
        for first, group in self.groups.items():
            columns[group.members] = columns[first]
        for k, formula in self.derived.items() if derived else ():
            columns[k] = columns[formula.columns].any()
        return columns

    def as_they_came(self, data: Dataset) -> Dataset:
        """With any levels that `data` has gained since."""
        gained = {k: levels for k, levels in data.levels.items() if k not in self.groups}
        return replace(self.spread, levels=self.spread.levels | gained, precision=data.precision)

    def spread_groups(self, points: Floats) -> Floats:
        points = points.astype(np.float64)
        for first, group in self.groups.items():
            is_set = np.rint(points[:, [first]]) == np.arange(len(group.members))
            points[:, group.members] = np.where(is_set, group.codes[1], group.codes[0])
        return points

    def as_numbers(self, points: Floats) -> Floats:
        """Spread points, with 0 and 1 in the groups, however their columns spell those."""
        points = points.copy()
        for group in self.groups.values():
            points[:, group.members] = points[:, group.members] == group.codes[1]
        return points

    def try_derive(self, rows: Indices, points: Floats) -> Derivation:
        """Fill in spread points, in place. A cell whose inputs did not move stays as stored.

        Each value is rounded to its column's type, so that rules read what is stored.

        NULL makes a cell missing. So does `0 / 0` or the like in a column that has missing cells,
        since that is how a data frame stores it.
        """
        undefined_column = np.full(len(points), -1)
        if not self.derived:
            return Derivation(points, undefined_column)
        before = self.as_numbers(self.spread.points[rows])
        now = self.as_numbers(points)
        for k, formula in self.derived.items():
            old = before[:, formula.columns]
            new = now[:, formula.columns]
            is_same = same_cells(old, new).all(axis=1)
            values = nearest_in_type(formula(now), self.spread.precision[k])
            now[:, k] = np.where(is_same, before[:, k], values)
            points[:, k] = now[:, k]
            undefined = np.abs(now[:, k]) > self.largest_size[k]
            if not self.spread.has_missing[k] and (blank := np.isnan(now[:, k])).any():
                undefined[blank] = formula.leaves_domain(now[blank])
            undefined_column[undefined & (undefined_column < 0)] = k
        return Derivation(points, undefined_column)

    def derive(self, rows: Indices, points: Floats) -> Floats:
        """As `try_derive`, but a point where a formula is undefined is an error."""
        derivation = self.try_derive(rows, points)
        if derivation.undefined.any():
            first = derivation.undefined.argmax()
            k = int(derivation.undefined_column[first])
            inputs = self.derived[k].columns
            at = ", ".join(f"{self.spread.name(j)} = {points[first, j]:g}" for j in inputs)
            raise ValueError(
                f"the formula of column {self.spread.title(k)} is not finite once row "
                f"{rows[first]} moves to {at}; give the budget bounds that keep it so"
            )
        return points

    def expand(self, rows: Indices, points: Floats) -> Floats:
        return self.derive(rows, self.spread_groups(points))

    def collapse(self, spread: Floats) -> Floats:
        """The reverse of `expand`. A group takes its highest column, unless that is nearer 0."""
        points = np.where(self.implied, 0.0, spread)
        for first, group in self.groups.items():
            ones = (spread[:, group.members] - group.codes[0]) / (group.codes[1] - group.codes[0])
            points[:, first] = np.where(ones.max(axis=1) > 0.5, ones.argmax(axis=1), ones.shape[1])
        return points


def structured(
    data: Dataset,
    one_hot: dict[str, Any],
    derived: dict[Any, str],
    ignored: Flags,
    spreads: dict[int, Spread] | None = None,
) -> Dataset:
    """The rows in the form that budgets use, once they are seen to have this structure.

    `spreads` has those of the derived columns in any earlier rows, of which these may be a sample.
    """
    if not (one_hot or derived):
        return data
    groups = {}
    levels = dict(data.levels)
    width = len(data.text)
    used = dict.fromkeys(np.flatnonzero(ignored).tolist(), "ignore")

    def claim(column: Any, option: str) -> int:
        if (k := find_column(column, option, data.names, width)) in used:
            raise ValueError(f"column {data.title(k)} is in {used[k]} and in {option}; keep one")
        used[k] = option
        return k

    for name, columns in one_hot.items():
        members = np.array([claim(column, f"the group {name!r}") for column in columns])
        if not isinstance(name, str) or name.isdecimal() or name in (data.names or ()):
            raise ValueError(f"the group {name!r} needs a name that no column has; give it one")
        groups[int(members[0])] = _group(name, members, data, levels)
    places = {claim(column, "derived"): text for column, text in derived.items()}
    # A formula reads the columns of a group as 0 and 1, however they are spelt.
    in_groups = {k for group in groups.values() for k in group.members.tolist()}
    text_levels = {k: values for k, values in levels.items() if k not in in_groups}
    formulas = _formulas(places, data, text_levels, ignored)
    structure = Structure(replace(data, levels=levels), groups, formulas)
    _require_agreement(structure, spreads or {})
    points = structure.collapse(data.points)
    levels = {k: values for k, values in levels.items() if not structure.implied[k]}
    for first, group in groups.items():
        has_none = bool((points[:, first] == len(group.members)).any())
        levels[first] = [data.name(k) for k in group.members]
        if has_none:
            levels[first].append(None)
    has_missing = data.has_missing & ~structure.implied
    return replace(data, points=points, levels=levels, has_missing=has_missing, structure=structure)


def _group(name: str, members: Indices, data: Dataset, levels: dict[int, list[Any]]) -> Group:
    """Gives each text column in `levels` a spelling for both 0 and 1."""
    codes = np.tile([[0.0], [1.0]], len(members))
    spelt = [value for k in members for value in levels.get(k, [])]
    spelling = dict(zip(positions_among(spelt, [0, 1]), spelt, strict=True))
    for place, k in enumerate(members.tolist()):
        if data.text[k]:
            meant = positions_among(levels[k], [0, 1])
            lacking = [bit for bit in (0, 1) if bit not in meant]
            levels[k] = levels[k] + [spelling.get(bit, bool(bit)) for bit in lacking]
            codes[:, place] = [(meant + lacking).index(bit) for bit in (0, 1)]
    cells = data.points[:, members]
    is_set = cells == codes[1]
    for row, place in np.argwhere(~is_set & (cells != codes[0]))[:1]:
        k = members[place]
        cell = cells[row, place]
        raise ValueError(
            f"the group {name!r} is not one-hot: row {row} has "
            f"{levels[k][int(cell)] if data.text[k] else float(cell)!r} in column {data.title(k)}; "
            "a group holds only 0 and 1"
        )
    for row in np.flatnonzero(is_set.sum(axis=1) > 1)[:1]:
        both = listing([data.name(k) for k in members[is_set[row]]])
        raise ValueError(
            f"the group {name!r} is not one-hot: row {row} has 1 in columns {both}; take one out"
        )
    return Group(name, members, codes)


def _formulas(
    texts: dict[int, str], data: Dataset, levels: dict[int, list[Any]], ignored: Flags
) -> dict[int, Formula]:
    """The formulas, each after those that it reads."""
    found = {}
    for k, text in texts.items():
        title = f"the formula of column {data.title(k)}"
        found[k] = Formula(text, data.names, len(ignored), levels, title)
        unusable = [j for j in found[k].columns if ignored[j]]
        if k in levels or unusable:
            column = data.title(k if k in levels else unusable[0])
            raise ValueError(
                f"{title} needs numbers, but column {column} is text or ignored; to keep a column "
                "as it is, freeze it"
            )
    try:
        order = TopologicalSorter({k: formula.columns for k, formula in found.items()})
        return {k: found[k] for k in order.static_order() if k in found}
    except CycleError as error:
        column = data.title(error.args[1][0])
        raise ValueError(f"column {column} is derived from itself; mend its formula") from None


def _require_agreement(structure: Structure, spreads: dict[int, Spread]) -> None:
    data = structure.spread
    numbers = structure.as_numbers(data.points) if structure.derived else data.points
    for k, formula in structure.derived.items():
        found = formula(numbers)
        wrong = disagrees(found, numbers, k, formula.columns, data.precision)
        if k in spreads:
            wrong &= disagrees(found, numbers, k, formula.columns, data.precision, spreads[k])
        if wrong.any():
            row = wrong.argmax()
            raise ValueError(
                f"{formula.text!r} does not reproduce column {data.title(k)}: row {row} holds "
                f"{numbers[row, k]:.12g}, and it gives {found[row]:.12g}; mend it, with "
                "ROUND(..., 2) or the like if the column was rounded"
            )
