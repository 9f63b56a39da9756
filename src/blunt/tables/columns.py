"""Finds the columns that the user names, and gives each column its role."""

import difflib

from blunt._names import listing
from blunt.tables.table import Layout, Reading


def assign_roles(names: list[str] | None, width: int, reading: Reading) -> Layout:
    if reading.label is None:
        raise ValueError(f"name the column of labels with --label; {_choices(names, width)}")
    label = _find(reading.label, "--label", names, width)
    weight = None
    if reading.sample_weight is not None:
        weight = _find(reading.sample_weight, "--sample-weight", names, width)
    if weight == label:
        raise ValueError("--label and --sample-weight name the same column; name two")
    ignored = {_find(name, "--ignore", names, width) for name in split_list(reading.ignore)}
    # A column without a name is a saved index, or what a trailing separator leaves.
    ignored |= {place for place, name in enumerate(names or []) if not name.strip()}
    features = [place for place in range(width) if place not in {label, weight, *ignored}]
    if not features:
        raise ValueError("no column of numbers is left; check --separator and --ignore")
    return Layout(names, features, label, weight)


def split_list(items: str | None) -> list[str]:
    return [item.strip() for item in items.split(",")] if items else []


def column_title(names: list[str] | None, place: int) -> str:
    return repr(names[place]) if names and names[place].strip() else str(place)


def _find(wanted: str, flag: str, names: list[str] | None, width: int) -> int:
    known = names or []
    places = [place for place, name in enumerate(known) if name == wanted] or [
        place for place, name in enumerate(known) if _plain(name) == _plain(wanted)
    ]
    if len(places) > 1:
        raise ValueError(
            f"{flag} {wanted!r} fits columns {listing(places)}; give the number of one of them"
        )
    if places:
        return places[0]
    if wanted.removeprefix("-").isdecimal() and -width <= int(wanted) < width:
        return int(wanted) % width
    near = difflib.get_close_matches(wanted, known, n=1)
    advice = f"did you mean {near[0]!r}?" if near else _choices(names, width)
    raise ValueError(f"there is no column {wanted!r} for {flag}; {advice}")


def _plain(name: str) -> str:
    return " ".join(name.split()).casefold()


def _choices(names: list[str] | None, width: int) -> str:
    if names is None:
        return f"the columns are numbered 0 to {width - 1} (if the first row names them: --header)"
    return f"the columns are {listing(names)} (if that is not the header: --skip-rows, --no-header)"
