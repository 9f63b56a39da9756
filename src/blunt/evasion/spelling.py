"""Gives cells the spelling and the type that a model's categories had in training.

An encoder silently takes any other spelling as unknown, and the score would then be misleading.
"""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from blunt._names import listing, positions_among
from blunt.data import frames
from blunt.data.levels import UNSEEN

_TRIAL_ROWS = 500


@dataclass(frozen=True)
class Respelling:
    """What each value of one column becomes. Values that are not listed stay as they are."""

    changes: dict[Any, Any]
    caution: str | None = None


def as_known(name: Any, values: list[Any], known: list[Any]) -> Respelling:
    """How to respell the `values` of the column `name` as the model's `known` categories.

    Raises if they all look misspelt, or if a number could stand for several categories.
    """
    values = [value for value in values if not frames.is_missing(value)]
    known = [value for value in known if not frames.is_missing(value)]
    spelt = spelt_as(values, known)
    unknown = [value for value in values if value not in spelt]
    if unknown and not spelt and _look_misspelt(unknown, known):
        raise ValueError(
            f"column {name!r} holds {listing(values)}, but the model's categories are "
            f"{listing(known)}; spell them as in training"
        )
    if _are_confused(spelt, known):
        raise ValueError(
            f"column {name!r} holds numbers, which could stand for several of the model's "
            f"categories ({listing(known)}); give it as text"
        )
    caution = f"In column {name!r}, the model does not know {listing(unknown)}."
    # Text that stands for numbers stays text, and `ModelColumns` converts it.
    changes = {
        value: own for value, own in spelt.items() if isinstance(own, str | bool) and value != own
    }
    return Respelling(changes, caution=caution if unknown else None)


def spelt_as(values: list[Any], known: list[Any]) -> dict[Any, Any]:
    """The known category that each value stands for, if there is one."""
    by_normalised = {_normalised(own): own for own in known if isinstance(own, str)}
    spelt = {}
    for value, place in zip(values, positions_among(values, known), strict=True):
        if place is not None:
            spelt[value] = known[place]
        elif isinstance(value, str) and _normalised(value) in by_normalised:
            spelt[value] = by_normalised[_normalised(value)]
    return spelt


def _normalised(word: str) -> str:
    """The word without padding, and with each accent in Unicode's composed form."""
    return unicodedata.normalize("NFC", word.strip())


def _look_misspelt(unknown: list[Any], known: list[Any]) -> bool:
    """Whether the unknown values are of another type than the known, or differ only in case.

    Otherwise they may simply be new, as can happen to all the values of a few rows.
    """
    words = {own.strip().casefold() for own in known if isinstance(own, str)}
    if any(isinstance(value, str) != bool(words) for value in unknown):
        return True
    return any(str(value).strip().casefold() in words for value in unknown)


def _are_confused(spelt: dict[Any, Any], known: list[Any]) -> bool:
    """Whether a number stands for two words, as 1.1 does for "1.1" and "1.10"."""
    numbers = [value for value in spelt if not isinstance(value, str) and value not in known]
    places = [place for place in positions_among(known, numbers) if place is not None]
    return len(set(places)) < len(places)


def as_word(value: Any) -> str:
    """The value as a string: "" if it is missing, and "3" for the float 3.0."""
    if frames.is_missing(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_hashed(X: Any, place: int, scores: Callable[[Any], Any]) -> Respelling:
    """How to respell a column for CatBoost, which stores only hashes of its categories.

    We try a few spellings, and take the first whose `scores` differ from those of a value that the
    model cannot know. If there is none, the result has a caution.
    """
    values = frames.levels_of(X, place)
    if not all(isinstance(value, str) for value in values):
        return Respelling({})
    rows = frames.take(X, np.arange(0, len(X), len(X) // _TRIAL_ROWS + 1))

    def scores_with(changes: dict[Any, Any]) -> Any:
        return np.reshape(scores(with_values(rows, place, changes)), (len(rows), -1))

    scores_if_unknown = scores_with(dict.fromkeys(values, UNSEEN))
    booleans = {"true": "1", "false": "0"}
    spellings: list[dict[Any, Any]] = [
        {},
        {value: f" {value}" for value in values},  # as pandas reads a file with ", " between cells
        {value: value.strip() for value in values},
        {value: booleans.get(value.lower(), value) for value in values},
    ]
    for changes in spellings:
        is_distinct = not changes or any(value != own for value, own in changes.items())
        if is_distinct and (scores_with(changes) != scores_if_unknown).any():
            return Respelling(changes)
    name = frames.column_names(X)[place]
    caution = f"The model takes every value of column {name!r} as it takes a new one."
    return Respelling({}, caution=caution)


def with_values(X: Any, place: int, changes: dict[Any, Any]) -> Any:
    """The frame with some values of one column changed, to strings or to booleans."""
    if not changes:
        return X
    table = nw.from_native(X)
    column = table.get_column(table.columns[place])
    cells = [None if frames.is_missing(cell) else cell for cell in column.to_list()]
    cells = [changes.get(cell, cell) for cell in cells]
    if not all(isinstance(cell, bool | None) for cell in cells):
        cells = [None if cell is None else as_word(cell) for cell in cells]
    if table.implementation.is_pandas():
        cells = [np.nan if cell is None else cell for cell in cells]
    changed = nw.new_series(column.name, cells, backend=table.implementation)
    return table.with_columns(changed).to_native()


def as_categories(X: Any, place: int, more: list[Any]) -> Any:
    """The frame with a column of numbers made into text, which may also take `more` values."""
    values = [value for value in frames.levels_of(X, place) if not frames.is_missing(value)]
    if not nw.from_native(X).implementation.is_pandas():
        return with_values(X, place, {value: as_word(value) for value in values})
    import pandas as pd

    new = [value for value in pd.to_numeric(more).tolist() if value not in values]
    return X.astype({X.columns[place]: pd.CategoricalDtype(sorted(values + new))})
