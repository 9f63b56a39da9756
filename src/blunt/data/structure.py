"""Columns that others determine: one-hot groups and derived columns.

Budgets and solvers see a group as one text column, in the place of its first, and zeros in its
other columns and in derived ones. Those are filled in again when rows go back to the user.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

import numpy as np

from blunt._names import find_column, listing, positions_among
from blunt._types import Flags, Floats, Indices
from blunt.data.dataset import Dataset

if TYPE_CHECKING:
    from blunt.data.formula import Formula

# How far a stored value may be from its formula's, as a share of it: a little over float32's.
AGREEMENT = 1e-6


@dataclass(frozen=True)
class Group:
    name: str
    members: Indices  # its code is a position among these, or their number if none is set
    codes: Floats  # (2, members) what each column holds for 0 and for 1


@dataclass(frozen=True)
class Structure:
    spread: Dataset  # the rows as they came, with every column
    groups: dict[int, Group]  # by their first column
    derived: dict[int, "Formula"]  # each after those that it reads

    @cached_property
    def implied(self) -> Flags:
        rest = [k for group in self.groups.values() for k in group.members[1:]]
        return np.isin(np.arange(len(self.spread.text)), [*rest, *self.derived])

    def affected(self, columns: Flags, *, derived: bool = True) -> Flags:
        """The user's columns that change if these do."""
        columns = columns.copy()
        for first, group in self.groups.items():
            columns[group.members] = columns[first]
        for k, formula in self.derived.items() if derived else ():
            columns[k] = columns[list(formula.inputs.values())].any()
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

    def derive(self, rows: Indices, points: Floats) -> Floats:
        """Fill in spread points. A cell whose inputs did not move stays as it was stored."""
        if not self.derived:
            return points
        before, now = self.as_numbers(self.spread.points[rows]), self.as_numbers(points)
        for k, formula in self.derived.items():
            a, b = (each[:, list(formula.inputs.values())] for each in (before, now))
            same = ((a == b) | (np.isnan(a) & np.isnan(b))).all(axis=1)
            points[:, k] = now[:, k] = np.where(same, before[:, k], formula(now))
            undefined = np.isinf(now[:, k]) | (np.isnan(now[:, k]) & ~self.spread.has_missing[k])
            if undefined.any():
                p = undefined.argmax()
                at = ", ".join(f"{name} = {now[p, j]:g}" for name, j in formula.inputs.items())
                raise ValueError(
                    f"the formula of column {self.spread.title(k)} is not finite once row "
                    f"{rows[p]} moves to {at}; give the budget bounds that keep it so"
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
    data: Dataset, one_hot: dict[str, Any], derived: dict[Any, str], ignored: Flags
) -> Dataset:
    """The rows in the form that budgets use, once they are seen to have this structure."""
    if not (one_hot or derived):
        return data
    groups, levels, width = {}, dict(data.levels), len(data.text)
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
    members_and_numbers = ~data.text | np.isin(
        np.arange(width), [k for group in groups.values() for k in group.members]
    )
    formulas = _formulas(places, data, members_and_numbers & ~ignored)
    structure = Structure(replace(data, levels=levels), groups, formulas)
    _require_agreement(structure)
    points = structure.collapse(data.points)
    levels = {k: values for k, values in levels.items() if not structure.implied[k]}
    for first, group in groups.items():
        has_none = bool((points[:, first] == len(group.members)).any())
        levels[first] = [data.name(k) for k in group.members] + [None] * has_none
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
        k, cell = members[place], cells[row, place]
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


def _formulas(texts: dict[int, str], data: Dataset, readable: Flags) -> dict[int, "Formula"]:
    if not texts:
        return {}
    from blunt.data.formula import Formula

    found = {
        k: Formula(text, f"column {data.title(k)}", data.names, len(readable))
        for k, text in texts.items()
    }
    for k, formula in found.items():
        for j in (j for j in (k, *formula.inputs.values()) if not readable[j]):
            raise ValueError(
                f"the formula of column {data.title(k)} needs numbers, but column {data.title(j)} "
                "is text or ignored; to keep a column as it is, freeze it"
            )
    try:
        order = TopologicalSorter({k: each.inputs.values() for k, each in found.items()})
        return {k: found[k] for k in order.static_order() if k in found}
    except CycleError as error:
        column = data.title(error.args[1][0])
        raise ValueError(f"column {column} is derived from itself; mend its formula") from None


def _require_agreement(structure: Structure) -> None:
    data = structure.spread
    numbers = structure.as_numbers(data.points) if structure.derived else data.points
    for k, formula in structure.derived.items():
        stored, found, read = numbers[:, k], formula(numbers), list(formula.inputs.values())
        extremes = np.nan_to_num(numbers[:, read])
        parts: list[Any] = [
            slice(None, None, -2),
            *([row] for row in (*extremes.argmin(0), *extremes.argmax(0))),
        ]
        if not all(np.allclose(formula(numbers[p]), found[p], 1e-12, 0, True) for p in parts):
            raise ValueError(
                f"the formula of column {data.title(k)} reads other rows; write its totals as "
                "numbers"
            )
        # A difference of two rounded numbers can be off by the rounding of the larger.
        rounding = 4 * np.nan_to_num(np.abs(numbers[:, read])) @ data.precision[read]
        rounding = np.minimum(rounding, AGREEMENT * np.nan_to_num(np.abs(stored)).max())
        close = np.isclose(found, stored, max(AGREEMENT, data.precision[k]), 0, equal_nan=True)
        for row in np.flatnonzero(~(close | (np.abs(found - stored) <= rounding)))[:1]:
            raise ValueError(
                f"{formula.text!r} does not reproduce column {data.title(k)}: row {row} holds "
                f"{stored[row]:.10g}, and it gives {found[row]:.10g}; mend it, with ROUND(..., 2) "
                "or the like if the column was rounded"
            )
