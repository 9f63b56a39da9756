"""Says which columns move, and warns of what usually makes a result meaningless."""

import sys
import unicodedata
import warnings
from typing import Any

import numpy as np

from blunt._names import column_mask, listing, message, option
from blunt._types import Flags
from blunt.errors import InputWarning
from blunt.geometry.ball import Ball
from blunt.geometry.table_ball import TableBall
from blunt.solvers.merging import equal_rows
from blunt.tables.arrays import Labelled

MOVING = "Columns that move"
_WIDE_SPREAD = 100
_ROWS_TO_JUDGE = 20
_ROWS_TRIED_FIRST = 1000


def advise(data: Labelled, ball: Ball) -> tuple[str, ...]:
    """Warn the caller of a public function, and return the notes for its result."""
    found = cautions(data, ball)
    for caution in found:
        warn(caution, InputWarning)
    return *sentences(column_roles(data, ball, [])), *map(str, found)


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """A warning that points at the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("blunt."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)


def column_roles(data: Labelled, ball: Ball, ignored: list[str]) -> dict[str, list[Any]]:
    groups = {MOVING: _names(data, _can_move(ball))}
    if isinstance(ball, TableBall):
        skipped = ball.lists["free"] | ball.lists["ignore"]
        groups["Frozen numbers"] = _names(data, ~(_can_move(ball) | skipped | data.text))
        groups["Frozen text"] = _names(data, data.text & ~skipped)
        groups["Free"] = _names(data, ball.lists["free"])
        groups["With missing cells"] = _names(data, data.holed)
        ignored = ignored + _names(data, ball.lists["ignore"])
        if not ball.movers.all():
            groups["Classes that move"] = [data.classes[k] for k in np.flatnonzero(ball.movers)]
    return groups | {"Ignored": ignored}


def sentences(groups: dict[str, list[Any]]) -> list[str]:
    return [f"{title}: {listing(names)}." for title, names in groups.items() if names]


def cautions(data: Labelled, ball: Ball) -> list[str]:
    found = _stuck(data, ball) if isinstance(ball, TableBall) else []
    # Arrays are pixels or embeddings, whose columns share a unit and hold no ids.
    if data.names is not None:
        found += _uneven_spread(data, ball) + _ids(data)
    if isinstance(ball, TableBall) and len(data.classes) > 1 and _kept_apart(data, ball):
        found.append(
            message(
                "What cannot move (frozen columns, text and missing cells) already tells the "
                "classes apart, so the floor for every model is 0 at any radius. Use ",
                option("ignore"),
                " or ",
                option("free"),
                " on the columns that give the label away.",
            )
        )
    return found + _spellings(data)


def _names(data: Labelled, columns: Flags) -> list[Any]:
    return [data.names[k] if data.names else int(k) for k in np.flatnonzero(columns)]


def _can_move(ball: Ball) -> Flags:
    """A whole number needs a radius of at least one step. A radius of 0 is one yet to be chosen."""
    if not isinstance(ball, TableBall) or ball.radius == 0:
        return ball.moving
    up, down = ball.steps()
    return np.asarray(ball.moving & ((up > 0) | (down > 0)))


def _stuck(data: Labelled, ball: TableBall) -> list[str]:
    found, radius = [], ball.budget.radius
    if ball.radius > 0 and not (_can_move(ball) | ball.lists["free"]).any():
        found.append(
            "Nothing moves: every column is frozen, ignored, text, or whole with a radius below "
            "one step. So this is the result on the clean rows."
        )
    elif (short := ball.moving & ~_can_move(ball)).any():
        found.append(
            f"Column {listing(_names(data, short))} stays whole and its radius is below 1, so it "
            "does not move."
        )
    if isinstance(radius, dict):
        named = column_mask([k for k in radius if radius[k]], "radius", data.names, len(data.text))
        for role, words in (("frozen", "frozen"), ("free", "free"), ("ignore", "ignored")):
            if (both := named & ball.lists[role]).any():
                found.append(
                    f"Column {listing(_names(data, both))} is {words}, which overrides its radius."
                )
    return found


def _spellings(data: Labelled) -> list[str]:
    """Labels and texts that differ only in how they were typed still count as different."""
    columns = {"the labels": data.classes}
    columns |= {f"column {(data.names or [])[k]!r}": words for k, words in data.levels.items()}
    found = []
    for where, values in columns.items():
        seen: dict[str, str] = {}
        for value in (value for value in values if isinstance(value, str)):
            plain = " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".")
            if (first := seen.setdefault(plain, value)) != value:
                found.append(
                    f"In {where}, {listing([first, value])} count as different. If they are the "
                    "same, spell them alike."
                )
                break
    return found


def _uneven_spread(data: Labelled, ball: Ball) -> list[str]:
    varying = ball.moving & (data.extent[1] > data.extent[0])
    one_radius = isinstance(ball.budget.radius, float)
    if ball.budget.scale is not None or not one_radius or not varying.any():
        return []
    names = _names(data, varying)
    spreads = np.array([np.nanstd(data.points[:, k]) for k in np.flatnonzero(varying)])
    if spreads.max() <= _WIDE_SPREAD * spreads.min():
        return []
    return [
        message(
            f"Column {names[spreads.argmax()]!r} spreads {spreads.max() / spreads.min():,.0f} "
            f"times as widely as {names[spreads.argmin()]!r}, so one radius means little for both. "
            "Try ",
            option("scale", "range"),
            ".",
        )
    ]


def _ids(data: Labelled) -> list[str]:
    rows, ids = len(data.points), np.zeros_like(data.text)
    for k, column in enumerate(data.points.T if rows >= _ROWS_TO_JUDGE else []):
        first = column[:_ROWS_TRIED_FIRST]
        if (first % 1 != 0).any() or 2 * len(np.unique(first)) < len(first) or (column % 1).any():
            continue
        distinct = len(np.unique(column))
        counts_up = (np.diff(column) > 0).all() or np.ptp(column) < 2 * rows
        ids[k] = distinct > 0.9 * rows if data.text[k] else distinct == rows and counts_up
    if not ids.any():
        return []
    said = f"Column {listing(_names(data, ids))} looks like an id. Leave it out with "
    return [message(said, option("ignore"), ".")]


def _kept_apart(data: Labelled, ball: TableBall) -> bool:
    free = ball.lists["free"]
    numbers = np.nan_to_num(data.points[:, ~(ball.moving | free | ball.lists["ignore"])]) + 0.0
    fixed = np.ascontiguousarray(np.hstack([numbers, np.isnan(data.points[:, data.holed & ~free])]))
    if fixed.size == 0:
        return False
    first, group = equal_rows(fixed, np.arange(len(fixed)))
    return bool((data.codes[first][group] == data.codes).all())
