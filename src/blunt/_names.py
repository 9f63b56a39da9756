"""Finds the columns and classes that a user names, and quotes them in messages."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np

from blunt._types import Flags

_SHOWN = 12


def listing(items: Sequence[Any]) -> str:
    """The first few items, quoted, so that none can break the line."""
    shown = ", ".join(repr(item[:40] if isinstance(item, str) else item) for item in items[:_SHOWN])
    return shown + (f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else "")


def find_column(wanted: Any, option: str, names: Sequence[Any] | None, width: int) -> int:
    """The position of a column, given by its name in any case or spacing, or by its number."""
    known = names or []
    places = [place for place, name in enumerate(known) if name == wanted] or [
        place for place, name in enumerate(known) if _plain(name) == _plain(wanted)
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
    mask = np.zeros(width, dtype=bool)
    mask[[find_column(each, option, names, width) for each in wanted]] = True
    return mask


def column_choices(names: Sequence[Any] | None, width: int) -> str:
    if names is None:
        return f"the columns have no names, and are numbered 0 to {width - 1}"
    return f"the columns are {listing(names)}"


def find_classes(wanted: Any, option: str, classes: Sequence[Any]) -> list[int]:
    """The positions of the classes that are spelt like `wanted`, or else are the same number."""
    places = [k for k, label in enumerate(classes) if label == wanted or str(label) == str(wanted)]
    places = places or [k for k, label in enumerate(classes) if _same_number(label, wanted)]
    if not places:
        raise ValueError(
            f"no row has the class {wanted!r} for {option}; the classes are {listing(classes)}"
        )
    return places


def _plain(name: Any) -> str:
    return " ".join(str(name).split()).casefold()


def _same_number(label: Any, wanted: Any) -> bool:
    try:
        return float(label) == float(wanted)
    except (TypeError, ValueError):
        return False


def positions_among(values: Sequence[Any], known: Sequence[Any]) -> list[int | None]:
    """Where each value is among the known ones, or None. A file may spell a number or a boolean."""
    exact = {value: place for place, value in enumerate(known)}
    spelt = {_spelling(value): place for place, value in enumerate(known)}
    # Two strings are the same only to the letter.
    as_text = {_spelling(v): place for place, v in enumerate(known) if not isinstance(v, str)}
    return [
        exact.get(value, (as_text if isinstance(value, str) else spelt).get(_spelling(value)))
        for value in values
    ]


def _spelling(value: Any) -> Any:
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
    try:
        return bool(value is None or value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself
        return True


def class_name(thing: object) -> str:
    """Such as "lightgbm.LGBMClassifier", without importing the library. A subclass has its own."""
    return f"{type(thing).__module__.split('.')[0]}.{type(thing).__name__}"
