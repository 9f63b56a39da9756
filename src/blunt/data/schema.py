"""What all the rows showed about their columns, so that a sample gets the same attacker.

An attacker depends on more than its budget. A free cell may be left blank if some row has a blank,
and text may take the values that the rows hold. A `TableSchema` keeps those facts. The budget that
carries it holds the rest: the scale, the whole steps and the classes that move.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from blunt._names import is_missing, positions_among
from blunt._types import Flags, Floats
from blunt.data import frames, levels
from blunt.data.agreement import Spread, spread_of
from blunt.data.dataset import Dataset

_VERSION = 1
# Text that cannot change may be ids, which a pickled budget should not list.
_MOST_VALUES_OF_STILL_TEXT = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class TableSchema:
    """What each column of a table can hold.

    Columns are the user's own, by position, so one-hot groups are not collapsed.
    """

    names: list[Any] | None
    is_text: Flags  # (columns,)
    is_number: Flags  # (columns,) a column that was ignored is neither
    precision: Floats  # (columns,) the relative spacing of each column's type; 0 for integers
    may_be_missing: Flags  # (columns,)
    categories: list[int] = field(default_factory=list)  # the columns of a categorical type
    values: dict[int, list[Any]] = field(default_factory=dict)  # of the text columns
    offered: dict[int, list[Any]] = field(default_factory=dict)  # values that a model may refuse
    groups_with_none: list[str] = field(default_factory=list)  # in which a row had no column set
    spreads: dict[int, Spread] = field(default_factory=dict)  # of the derived columns
    classes: list[Any] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)  # accepted, since few enough rows broke them

    @classmethod
    def of(cls, data: Dataset, ignored: Flags, changeable: Flags, rules: list[str]) -> Self:
        """The schema of these rows, in which the budget may change the `changeable` columns."""
        structure = data.structure
        spread = structure.spread if structure else data
        groups = structure.groups if structure else {}
        derived = structure.derived if structure else {}
        # A group's columns are read as 0 and 1, whatever their type.
        has_kind = ~ignored
        for group in groups.values():
            has_kind[group.members] = False
        values = {
            column: known
            for column, known in spread.levels.items()
            if has_kind[column] and (changeable[column] or len(known) <= _MOST_VALUES_OF_STILL_TEXT)
        }
        return cls(
            names=data.names,
            is_text=has_kind & spread.text,
            is_number=has_kind & ~spread.text,
            precision=spread.precision,
            may_be_missing=spread.has_missing,
            categories=frames.categorical_columns(data.container),
            values=values,
            groups_with_none=[group.name for k, group in groups.items() if None in data.levels[k]],
            spreads={k: spread_of(spread.points[:, k]) for k in derived},
            classes=data.classes,
            rules=rules,
        )

    def with_unread(self, X: Any, unread: Flags) -> Self:
        """The schema, with the facts of the `unread` columns of `X`, which a `Dataset` skipped."""
        columns = np.flatnonzero(unread).tolist()
        may_be_missing = self.may_be_missing.copy()
        if not frames.is_frame(X):
            if isinstance(X, np.ndarray) and X.dtype.kind == "f":
                may_be_missing[columns] = np.isnan(X.reshape(len(X), -1)[:, columns]).any(axis=0)
            return replace(self, may_be_missing=may_be_missing)
        is_text = self.is_text.copy()
        values = dict(self.values)
        text_columns = frames.text_columns(X)
        for column in columns:
            try:
                found = frames.levels_of(X, column)
            except ValueError:  # a free column may hold anything, such as lists
                found = []
            if column in text_columns:
                is_text[column] = True
                values[column] = found
            else:
                may_be_missing[column] = any(map(is_missing, found))
        return replace(
            self,
            is_text=is_text,
            is_number=self.is_number & ~is_text,
            values=values,
            may_be_missing=may_be_missing,
        )

    def including(self, earlier: "TableSchema") -> Self:
        """The schema of these rows together with the rows of an earlier one."""
        values = dict(self.values)
        for column, known in (earlier.offered | earlier.values).items():
            values[column] = _union(values.get(column, []), known)
        return replace(
            self,
            may_be_missing=self.may_be_missing | earlier.may_be_missing,
            values=values,
            groups_with_none=_union(self.groups_with_none, earlier.groups_with_none),
            spreads=self.spreads | earlier.spreads,
            classes=_union(self.classes, earlier.classes),
        )

    def places_of(self, names: list[Any] | None, width: int) -> dict[int, int]:
        """A map from each column of some later rows to its position here, if it has one."""
        if names is None or self.names is None:
            return {k: k for k in range(width)} if width == len(self.is_text) else {}
        own = {name: place for place, name in enumerate(self.names)}
        return {k: own[name] for k, name in enumerate(names) if name in own}

    def for_columns(self, names: list[Any] | None, width: int) -> Self:
        """The schema, rearranged to the columns of later rows. It says nothing of a new column."""
        places = self.places_of(names, width)

        def rearranged(by_column: Any) -> Any:
            result = np.zeros(width, dtype=by_column.dtype)
            result[list(places)] = by_column[list(places.values())]
            return result

        return replace(
            self,
            names=names or (self.names if places else None),
            is_text=rearranged(self.is_text),
            is_number=rearranged(self.is_number),
            precision=rearranged(self.precision),
            may_be_missing=rearranged(self.may_be_missing),
            categories=[k for k, own in places.items() if own in self.categories],
            values={k: self.values[own] for k, own in places.items() if own in self.values},
            offered={k: self.offered[own] for k, own in places.items() if own in self.offered},
            spreads={k: self.spreads[own] for k, own in places.items() if own in self.spreads},
        )

    def leaving_it_to_a_model(self) -> Self:
        """The schema without its kinds, and with its text values only as `offered`.

        This is for rows that a model may respell, and whose values it may refuse.
        """
        no_kind = np.zeros_like(self.is_text)
        offered = self.offered | self.values
        return replace(self, is_text=no_kind, is_number=no_kind, values={}, offered=offered)

    def absent_values(self, data: Dataset, column: int) -> list[Any]:
        """The values of a text column that these rows lack, spelt as the rows spell theirs."""
        present = data.levels[column]
        known = self.values.get(column, [])
        absent = _union(present, known)[len(present) :]
        return levels.spelt_for(data.container, column, absent, present) if absent else []

    def stored(self) -> dict[str, Any]:
        """The schema as plain data, so that a pickle names no file of the package."""
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        stored["spreads"] = {column: tuple(spread) for column, spread in self.spreads.items()}
        return {"version": _VERSION, **stored}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        if stored["version"] > _VERSION:
            raise ValueError("the budget was fitted by a newer version; upgrade blunt")
        known = {each.name: stored[each.name] for each in fields(cls)}
        known["spreads"] = {k: Spread._make(spread) for k, spread in stored["spreads"].items()}
        return cls(**known)


def _union(first: list[Any], second: list[Any]) -> list[Any]:
    """`first`, and then the values of `second` that it lacks. All missing values count as equal."""
    has_missing = any(map(is_missing, first))
    places = positions_among(second, first)
    return first + [
        value
        for value, place in zip(second, places, strict=True)
        if place is None and not (has_missing and is_missing(value))
    ]
