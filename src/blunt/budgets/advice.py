"""Says which columns move, and warns of what usually makes a result meaningless."""

import unicodedata
from typing import Any

import numpy as np

from blunt._messages import message, option, warn
from blunt._names import listing
from blunt._types import Flags
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import per_column
from blunt.data.dataset import Dataset
from blunt.data.duplicates import equal_rows
from blunt.errors import InputWarning

MOVING = "Columns that move"
# Rules of thumb for warnings. No result depends on them.
_WIDE_SPREAD = 100
_ROWS_TO_JUDGE = 20
_ROWS_TRIED_FIRST = 1000


def advise(budget: FittedBudget) -> tuple[str, ...]:
    """Warn the caller of a public function, and return the notes for its result."""
    found = cautions(budget)
    for caution in found:
        warn(caution, InputWarning)
    return *sentences(column_roles(budget, [])), *map(str, found)


def column_roles(budget: FittedBudget, dropped: list[str]) -> dict[str, list[Any]]:
    data, seen = budget.data, ~(budget.free | budget.ignore)
    masks = {
        MOVING: _can_move(budget),
        "Frozen numbers": seen & ~(_can_move(budget) | data.text),
        "Frozen text": seen & data.text,
        "Free": budget.free,
        "With missing cells": seen & data.has_missing,
    }
    movers = [] if budget.movers.all() else [data.classes[k] for k in np.flatnonzero(budget.movers)]
    others = {"Classes that move": movers, "Ignored": dropped + data.names_of(budget.ignore)}
    return {title: data.names_of(mask) for title, mask in masks.items()} | others


def sentences(groups: dict[str, list[Any]]) -> list[str]:
    return [f"{title}: {listing(names)}." for title, names in groups.items() if names]


def cautions(budget: FittedBudget) -> list[str]:
    data, found = budget.data, _stuck(budget)
    # Arrays are pixels or embeddings, whose columns share a unit and hold no ids.
    if data.names is not None:
        found += _uneven_spread(budget) + _ids(data, budget.free)
    if len(data.classes) > 1 and _kept_apart(budget):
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


def _can_move(budget: FittedBudget) -> Flags:
    """A whole number needs a radius of at least one step. A radius of 0 is one yet to be chosen."""
    return np.asarray(budget.steps.any(axis=0)) if budget.radius else budget.moving


def _stuck(budget: FittedBudget) -> list[str]:
    data = budget.data
    found, radius = [], budget.given.radius
    if budget.radius > 0 and not (_can_move(budget) | budget.free).any():
        found.append(
            "Nothing moves: every column is frozen, ignored, text, or whole with a radius below "
            "one step. So this is the result on the clean rows."
        )
    elif (short := budget.moving & ~_can_move(budget)).any():
        found.append(
            f"Column {listing(data.names_of(short))} stays whole and its radius is below 1, so it "
            "does not move."
        )
    if not isinstance(radius, float):
        named = per_column(radius, "radius", data, 0.0) > 0
        for role, words in (("frozen", "frozen"), ("free", "free"), ("ignore", "ignored")):
            if (both := named & getattr(budget, role)).any():
                found.append(
                    f"Column {listing(data.names_of(both))} is {words}, which overrides its radius."
                )
    return found


def _spellings(data: Dataset) -> list[str]:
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


def _uneven_spread(budget: FittedBudget) -> list[str]:
    data = budget.data
    varying = budget.moving & (data.extent[1] > data.extent[0])
    one_radius = isinstance(budget.given.radius, float)
    if budget.given.scale is not None or not one_radius or not varying.any():
        return []
    names = data.names_of(varying)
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


def _ids(data: Dataset, free: Flags) -> list[str]:
    rows, ids = len(data.points), np.zeros_like(data.text)
    for k, column in enumerate(data.points.T if rows >= _ROWS_TO_JUDGE else []):
        first = column[:_ROWS_TRIED_FIRST]
        if (first % 1 != 0).any() or 2 * len(np.unique(first)) < len(first) or (column % 1).any():
            continue
        distinct = len(np.unique(column))
        counts_up = (np.diff(column) > 0).all() or np.ptp(column) < 2 * rows
        ids[k] = distinct > 0.9 * rows if data.text[k] else distinct == rows and counts_up
    if not (ids := ids & ~free).any():
        return []
    said = f"Column {listing(data.names_of(ids))} looks like an id. Leave it out with "
    return [message(said, option("ignore"), ".")]


def _kept_apart(budget: FittedBudget) -> bool:
    data = budget.data
    free = budget.free
    numbers = np.nan_to_num(data.points[:, ~(budget.moving | free | budget.ignore)]) + 0.0
    fixed = np.ascontiguousarray(
        np.hstack([numbers, np.isnan(data.points[:, data.has_missing & ~free])])
    )
    if fixed.size == 0:
        return False
    first, group = equal_rows(fixed, np.arange(len(fixed)))
    return bool((data.codes[first][group] == data.codes).all())
