"""An attack as a list of changes, in the units and the words of the user's own table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.rounding import FLOAT64
from blunt.data.dataset import same_cells
from blunt.data.frames import is_missing

_LEAST_DIGITS = 6
_ALL_DIGITS = 17


@dataclass(frozen=True)
class Change:
    column: Any
    before: str
    after: str

    def __str__(self) -> str:
        return f"{column_in_words(self.column)} {self.before} → {self.after}"


def column_in_words(name: Any) -> str:
    """A column's name as text. A number is written "column 3", or it would look like a value."""
    return f"column {name}" if str(name).isdecimal() else str(name)


def changes_in_words(
    budget: FittedBudget, rows: Indices, points: Floats, *, most: int, in_full: bool = False
) -> list[str]:
    """Each attack as text: its first `most` changes, and the actions that it takes.

    Derived columns are left out. Numbers have six significant digits, or more if the change would
    not show otherwise. With `in_full`, they have all their digits.
    """
    origin = budget.points[rows]
    is_changed = ~same_cells(origin, points)
    is_taken = budget.geometry.actions_taken(rows, points)
    described = []
    for p in range(len(rows)):
        columns = np.flatnonzero(is_changed[p])
        parts = [
            str(_change(budget, k, origin[p, k], points[p, k], in_full)) for k in columns[:most]
        ]
        if len(columns) > most:
            parts.append(f"and {len(columns) - most:,} more")
        words = ", ".join(parts)
        if is_taken[p].any():
            names = [budget.actions[k].name for k in np.flatnonzero(is_taken[p])]
            words += f" (with {' and '.join(names)})"
        described.append(words)
    return described


def simplest_first(budget: FittedBudget, rows: Indices, points: Floats) -> Indices:
    """The positions of these attacks, sorted by the number of cells that each changes."""
    counts = np.sum(~same_cells(budget.points[rows], points), axis=1)
    return np.argsort(counts, kind="stable")


def _change(
    budget: FittedBudget, column: int, before: float, after: float, in_full: bool
) -> Change:
    data = budget.data
    name = data.name(column)
    if data.text[column]:
        levels = data.levels[column]
        return Change(name, before=_text(levels[int(before)]), after=_text(levels[int(after)]))
    if in_full:
        float_type = np.float32 if data.precision[column] > FLOAT64 else np.float64
        return Change(name, before=_exact(float_type(before)), after=_exact(float_type(after)))
    digits = _LEAST_DIGITS
    while digits < _ALL_DIGITS and _rounded(before, digits) == _rounded(after, digits):
        digits += 1
    return Change(name, before=_rounded(before, digits), after=_rounded(after, digits))


def _text(level: Any) -> str:
    return "missing" if is_missing(level) else str(level)


def _exact(value: Any) -> str:
    return "missing" if np.isnan(value) else str(value).removesuffix(".0")


def _rounded(value: float, digits: int) -> str:
    return "missing" if np.isnan(value) else f"{value:.{digits}g}"
