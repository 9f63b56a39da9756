"""Says which columns move, and warns of what usually makes a result meaningless."""

import unicodedata
from typing import Any

import numpy as np

from blunt._names import listing
from blunt._types import Flags
from blunt.geometry.ball import Ball
from blunt.geometry.table_ball import TableBall
from blunt.tables.arrays import Labelled
from blunt.tables.table import Table

_WIDE_SPREAD = 100
_ROWS_TO_JUDGE = 20


def roles(data: Labelled, ball: Ball, ignored: list[str]) -> list[str]:
    groups = {"Columns that move": _names(data, ball.moving)}
    if isinstance(ball, TableBall):
        skipped = ball.lists["free"] | ball.lists["ignore"]
        groups["Frozen numbers"] = _names(data, ~(ball.moving | skipped | data.text))
        groups["Frozen text"] = _names(data, data.text)
        groups["Free"] = _names(data, ball.lists["free"])
        groups["With missing cells"] = _names(data, data.holed)
        ignored = ignored + _names(data, ball.lists["ignore"])
        if not ball.movers.all():
            groups["Classes that move"] = [data.classes[k] for k in np.flatnonzero(ball.movers)]
    groups["Ignored"] = ignored
    return [f"{title}: {listing(names)}." for title, names in groups.items() if names]


def cautions(data: Labelled, ball: Ball) -> list[str]:
    found = []
    # Arrays are pixels or embeddings, whose columns share a unit and hold no ids.
    if data.names is not None:
        found += _uneven_spread(data, ball) + _ids(data)
    if isinstance(ball, TableBall) and _kept_apart(data, ball):
        found.append(
            "What cannot move (frozen columns, text and missing cells) already tells the classes "
            "apart, so the floor for every model is 0 at any radius. Use --ignore or --free on "
            "the columns that give the label away."
        )
    return found


def spellings(table: Table) -> list[str]:
    """Labels and texts that differ only in how they were typed still count as different."""
    columns = {"the labels": table.class_sizes().keys()}
    for column in [] if table.is_array else table.X:
        if not column.dtype.is_numeric():
            columns[f"column {column.name!r}"] = column.drop_nulls().unique(maintain_order=True)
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


def _names(data: Labelled, columns: Flags) -> list[Any]:
    return [data.names[k] if data.names else int(k) for k in np.flatnonzero(columns)]


def _uneven_spread(data: Labelled, ball: Ball) -> list[str]:
    varying = ball.moving & (data.extent[1] > data.extent[0])
    if (
        ball.budget.scale is not None
        or not isinstance(ball.budget.radius, float)
        or not varying.any()
    ):
        return []
    names, spreads = _names(data, varying), np.nanstd(data.points[:, varying], axis=0)
    if spreads.max() <= _WIDE_SPREAD * spreads.min():
        return []
    return [
        f"Column {names[spreads.argmax()]!r} spreads {spreads.max() / spreads.min():,.0f} times as "
        f"widely as {names[spreads.argmin()]!r}, so one radius means little for both. Try "
        "--scale range."
    ]


def _ids(data: Labelled) -> list[str]:
    rows, ids = len(data.points), np.zeros_like(data.text)
    for k, column in enumerate(data.points.T if rows >= _ROWS_TO_JUDGE else []):
        if not (column % 1 == 0).all():
            continue
        distinct = len(np.unique(column))
        counts_up = (np.diff(column) > 0).all() or np.ptp(column) < 2 * rows
        ids[k] = distinct > 0.9 * rows if data.text[k] else distinct == rows and counts_up
    if not ids.any():
        return []
    return [f"Column {listing(_names(data, ids))} looks like an id. Leave it out with --ignore."]


def _kept_apart(data: Labelled, ball: TableBall) -> bool:
    fixed = np.hstack(
        [np.nan_to_num(data.points[:, ~ball.moving]), np.isnan(data.points[:, data.holed])]
    )
    if fixed.size == 0:
        return False
    _, group = np.unique(fixed, axis=0, return_inverse=True)
    return len(np.unique(group * len(data.classes) + data.codes)) == int(group.max()) + 1
