"""Finds the columns and classes that a user names, and quotes them in messages."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np

from blunt._types import Flags

_MAX_ITEMS_SHOWN = 12
_MAX_CHARACTERS_SHOWN = 40


def listing(items: Sequence[Any]) -> str:
    """The first few items, shortened and quoted, so that a message stays on one line."""
    shown = [
        item[:_MAX_CHARACTERS_SHOWN] if isinstance(item, str) else item
        for item in items[:_MAX_ITEMS_SHOWN]
    ]
    text = ", ".join(map(repr, shown))
    if len(items) > len(shown):
        text += f" and {len(items) - len(shown):,} more"
    return text


def column_listing(names: Sequence[Any]) -> str:
    """Return "column 'a'", or for several "columns 'a', 'b'"."""
    return f"{by_number(names, 'column', 'columns')} {listing(names)}"


def about_columns(names: Sequence[Any], singular: str, plural: str) -> str:
    """A sentence whose subject is these columns, such as "Column 'a' is text."."""
    subject = by_number(names, "Column", "Columns")
    return f"{subject} {listing(names)} {by_number(names, singular, plural)}"


def by_number(items: Sequence[Any], singular: str, plural: str) -> str:
    return singular if len(items) == 1 else plural


def find_column(wanted: Any, option: str, names: Sequence[Any] | None, width: int) -> int:
    """The position of a column, given by its name in any case or spacing, or by its number.

    `option` is what asked for the column, and is named if there is none.
    """
    known = names or []
    places = [place for place, name in enumerate(known) if name == wanted]
    if not places:
        places = [
            place for place, name in enumerate(known) if _normalised(name) == _normalised(wanted)
        ]
    if len(places) > 1:
        raise ValueError(
            f"{option} {wanted!r} fits columns {listing(places)}; give the number of one of them"
        )
    if places:
        return places[0]
    if str(wanted).removeprefix("-").isdecimal() and -width <= int(wanted) < width:
        return int(wanted) % width
    near = difflib.get_close_matches(str(wanted), [str(name) for name in known], n=1)
    advice = f"did you mean {near[0]!r}?" if near else column_choices(names, width)
    raise ValueError(f"there is no column {wanted!r} for {option}; {advice}")


def column_mask(wanted: Sequence[Any], option: str, names: list[Any] | None, width: int) -> Flags:
    """Flags that are true at the wanted columns, each of which is found by `find_column`."""
    mask = np.zeros(width, dtype=bool)
    mask[[find_column(each, option, names, width) for each in wanted]] = True
    return mask


def column_choices(names: Sequence[Any] | None, width: int) -> str:
    """Words that tell the user which columns there are."""
    if names is None:
        return f"the columns have no names, and are numbered 0 to {width - 1}"
    return f"the columns are {listing(names)}"


def find_classes(wanted: Any, option: str, classes: Sequence[Any]) -> list[int]:
    """The positions of the classes that are spelt like `wanted`, or else are the same number."""
    places = [k for k, label in enumerate(classes) if label == wanted or str(label) == str(wanted)]
    if not places:
        places = [k for k, label in enumerate(classes) if _same_number(label, wanted)]
    if not places:
        raise ValueError(
            f"no row has the class {wanted!r} for {option}; the classes are {listing(classes)}"
        )
    return places


def _normalised(name: Any) -> str:
    """A name in lower case, with single spaces between its words."""
    return " ".join(str(name).split()).casefold()


def _same_number(label: Any, wanted: Any) -> bool:
    try:
        return float(label) == float(wanted)
    except (TypeError, ValueError):
        return False


def positions_among(values: Sequence[Any], known: Sequence[Any]) -> list[int | None]:
    """The position of each value among the known ones, or None if it is not among them.

    A file may hold a number or a boolean as text, so "1.0" matches 1. Two strings match only if
    they are equal, so "1.0" does not match "1".
    """
    exact = {value: place for place, value in enumerate(known)}
    for_numbers = {_number_or_value(value): place for place, value in enumerate(known)}
    for_strings = {
        _number_or_value(value): place
        for place, value in enumerate(known)
        if not isinstance(value, str)
    }
    positions = []
    for value in values:
        by_spelling = for_strings if isinstance(value, str) else for_numbers
        positions.append(exact.get(value, by_spelling.get(_number_or_value(value))))
    return positions


def _number_or_value(value: Any) -> Any:
    number = spelt_number(value)
    return value if number is None else number


def spelt_number(value: Any) -> float | None:
    """The number that a value stands for, if any. A file may spell 1 as "True"."""
    text = str(value).strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return None


def is_missing(value: Any) -> bool:
    """Whether the value is None, NaN, NaT or pandas' NA."""
    try:
        return bool(value is None or value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself
        return True


def class_name(thing: object) -> str:
    """The package and name of an object's class, such as "lightgbm.LGBMClassifier".

    Comparing these names recognises a model without importing its library. A subclass has a name of
    its own, so it is not mistaken for its parent.
    """
    return f"{type(thing).__module__.split('.')[0]}.{type(thing).__name__}"
