"""Checks the arguments of a `Budget`, and gives each one form: floats, tuples and dictionaries.

A function that is named after an argument returns that argument's checked value.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from blunt._checks import non_negative
from blunt._names import is_missing

_ACTION_KEYS = ("fee", "set", "add", "blank")


def each(values: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert every entry: a mapping gives a dictionary, a list a tuple, and a scalar a scalar."""
    if hasattr(values, "items"):  # a pandas Series too, whose order must not matter
        return {column: convert(value) for column, value in values.items()}
    entries = np.asarray(values, dtype=object)
    if entries.ndim == 0:
        return convert(entries.item())
    # A shape such as (3, 1, 1) is kept, since it says how to broadcast over an image's channels.
    if 1 in entries.shape[1:]:
        return _nested(entries, convert)
    return tuple(map(convert, entries.ravel().tolist()))


def _nested(entries: Any, convert: Callable[[Any], Any]) -> Any:
    """The converted entries, as nested tuples of the array's shape."""
    if entries.ndim == 1:
        return tuple(map(convert, entries))
    return tuple(_nested(part, convert) for part in entries)


def radius(given: Any) -> Any:
    if not hasattr(given, "items"):
        return each(given, lambda value: non_negative("the budget's radius", value))
    return {
        column: _down_and_up(f"the radius of column {column!r}", value, forbidden=0.0)
        for column, value in given.items()
    }


def _down_and_up(what: str, value: Any, forbidden: float | None) -> Any:
    """A checked number, or a checked `(down, up)` with `forbidden` for a closed direction."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return non_negative(what, value)
    if len(value) != 2:
        raise ValueError(f"{what} must be a number or (down, up); got {value!r}")
    # TOML has no None, so a file forbids a direction by an infinite price.
    closed = (None, math.inf) if forbidden is None else (None,)
    return tuple(forbidden if way in closed else non_negative(what, way) for way in value)


def price(given: Any) -> Any:
    return _amounts("price", given, lambda what, value: _down_and_up(what, value, forbidden=None))


def fee(given: Any) -> Any:
    return _amounts("fee", given, non_negative)


def _amounts(option: str, given: Any, check: Callable[[str, Any], Any]) -> Any:
    """A price or a fee, as None, one checked number or a dictionary by column."""
    if given is None:
        return None
    if hasattr(given, "items"):
        by_column = {k: check(f"the {option} of column {k!r}", value) for k, value in given.items()}
        return by_column or None
    if np.ndim(np.asarray(given, dtype=object)):
        raise ValueError(f"{option} must be one number, or a mapping from columns; got {given!r}")
    return check(f"the {option}", given)


def names(option: str, given: Any) -> Any:
    """A tuple of columns, classes or values, from one or several."""
    if given is True and option == "integer":
        return True
    if given is None or given is False:
        return ()
    is_single = isinstance(given, str) or not isinstance(given, Iterable)
    listed = tuple(map(_plain, [given] if is_single else given))
    if option not in ("movers", "choices") and any(isinstance(name, bool) for name in listed):
        raise ValueError(f"{option} takes names or positions, not a mask; use numpy.flatnonzero")
    return listed


def _plain(value: Any) -> Any:
    """The value, with a NumPy scalar turned into Python's own type."""
    return value.item() if isinstance(value, np.generic) else value


def named_lists(option: str, given: Any) -> Any:
    """A dictionary of tuples that are not empty, or None if there are none."""
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"{option} must be a mapping from names to lists; got {given!r}")
    lists = {key: names(option, listed) for key, listed in (given or {}).items()}
    for key, listed in lists.items():
        if not listed:
            raise ValueError(f"{option} lists nothing for {key!r}; fill it or leave it out")
        if not all(isinstance(value, Hashable) for value in listed):
            raise ValueError(f"{option} must list plain values for {key!r}; got {listed!r}")
    return lists or None


def scale(given: Any) -> Any:
    advice = "scale must be None, 'range', 'std' or one positive, finite number for each column"
    if given is None or (isinstance(given, str) and given in ("none", "range", "std")):
        return None if given == "none" else given
    try:
        units = each(given if hasattr(given, "items") else np.atleast_1d(given), float)
    except (TypeError, ValueError):
        raise ValueError(f"{advice}; got {given!r}") from None
    by_column = units if isinstance(units, dict) else dict(enumerate(np.ravel(units)))
    for column, unit in by_column.items():
        if not 0 < unit < math.inf:
            raise ValueError(f"{advice}; entry {column!r} is {unit}")
    return units


def bounds(given: Any) -> Any:
    try:
        if isinstance(given, Mapping):
            return {column: tuple(map(float, _ends(ends))) for column, ends in given.items()}
        return None if given is None else _ends(given)
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (low, high) with low <= high, or such a pair by column; got {given!r}"
        ) from None


def _ends(given: Any) -> tuple[Any, Any]:
    """A checked `(low, high)`, with infinity in place of None."""
    low, high = given
    low = each(low, lambda end: -math.inf if end is None else float(end))
    high = each(high, lambda end: math.inf if end is None else float(end))
    if not np.less_equal(low, high).all():
        raise ValueError
    return low, high


def derived(given: Any) -> Any:
    if given is None:
        return None
    if not (isinstance(given, Mapping) and all(isinstance(text, str) for text in given.values())):
        raise ValueError(
            f"derived must map columns to SQL, as in {{'ratio': 'a / b'}}; got {given!r}"
        )
    return dict(given) or None


def rules(given: Any) -> tuple[str, ...]:
    texts = names("rules", given)
    if isinstance(given, Mapping) or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"rules must be a list of SQL conditions, as in ['a <= b']; got {given!r}")
    return tuple(dict.fromkeys(texts))


def actions(given: Any) -> Any:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(
            "actions must map names to actions, as in {'proxy': {'fee': 3, 'set': {'risk': 5}}}; "
            f"got {given!r}"
        )
    return {str(name): _action(name, action) for name, action in (given or {}).items()} or None


def _action(name: Any, given: Any) -> dict[str, Any]:
    """One checked action, with its fee and whichever of `set`, `add` and `blank` it uses."""
    title = f"the action {name!r}"
    if not isinstance(given, Mapping):
        raise ValueError(f"{title} must be a mapping with a fee, and set, add or blank")
    if unknown := [key for key in given if key not in _ACTION_KEYS]:
        raise ValueError(
            f"{title} has the key {unknown[0]!r}; the keys are fee, set, add and blank"
        )
    if "fee" not in given:
        raise ValueError(f"{title} has no fee; give one, which may be 0")
    changes = {
        "set": _by_column(title, "set", given.get("set")),
        "add": _by_column(title, "add", given.get("add")),
        "blank": names(f"blank in {title}", given.get("blank")),
    }
    if not any(changes.values()):
        raise ValueError(f"{title} changes nothing; give it set, add or blank")
    for column, value in changes["set"].items():
        if not isinstance(value, Hashable) or isinstance(value, tuple) or is_missing(value):
            raise ValueError(
                f"{title} sets column {column!r} to {value!r}; give one value, or list the column "
                "in blank to make it missing"
            )
    for column, amount in changes["add"].items():
        if not isinstance(amount, Real) or not math.isfinite(amount):
            raise ValueError(f"{title} adds {amount!r} to column {column!r}; give a finite number")
    used = {key: change for key, change in changes.items() if change}
    return {"fee": non_negative(f"the fee of {title}", given["fee"]), **used}


def _by_column(title: str, key: str, given: Any) -> dict[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"{key} in {title} must be a mapping from columns; got {given!r}")
    return {_plain(column): _plain(value) for column, value in (given or {}).items()}
