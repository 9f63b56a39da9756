"""Says which columns move, and warns of what usually makes a result meaningless."""

import unicodedata
from typing import Any

import numpy as np

from blunt._messages import message, option, warn
from blunt._names import listing
from blunt._types import Flags
from blunt.budgets.actions import columns_of
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting.columns import down_and_up
from blunt.data.dataset import Dataset
from blunt.data.duplicates import equal_rows
from blunt.data.guesses import likely_formulas, likely_groups, likely_ids
from blunt.data.sparse import SparseDataset
from blunt.errors import InputWarning

MOVING = "Columns that move"
# Rules of thumb for warnings. No result depends on them.
_WIDE_SPREAD = 100


def advise(budget: FittedBudget) -> tuple[str, ...]:
    """Warn the caller of a public function, and return the notes for its result."""
    found = cautions(budget)
    for caution in found:
        warn(caution, InputWarning)
    return *sentences(column_roles(budget, [])), *exemptions(budget), *map(str, found)


def exemptions(budget: FittedBudget) -> list[str]:
    """A note for each rule that some rows broke as they came."""
    notes = []
    for place, rule in enumerate(budget.rules):
        exempt = np.flatnonzero(~budget.ties.binds[:, place])
        if len(exempt) == 1:
            notes.append(f"1 row breaks the rule {rule.text!r} as it came, and is exempt from it.")
        elif len(exempt):
            notes.append(
                f"{len(exempt):,} rows break the rule {rule.text!r} as they came, and are exempt "
                "from it."
            )
    return notes


def column_roles(budget: FittedBudget, dropped: list[str]) -> dict[str, list[Any]]:
    data = budget.data
    seen = ~(budget.free | budget.ignore | data.implied)
    masks = {
        MOVING: _can_move(budget),
        "Frozen numbers": seen & ~(_can_move(budget) | data.text),
        "Frozen text": seen & data.text & ~_can_move(budget),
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
    if isinstance(data, SparseDataset):  # the other checks read dense rows
        return found + _spellings(data)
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
    return found + _spellings(data) + _loose_groups(budget) + _stale_columns(budget)


def _can_move(budget: FittedBudget) -> Flags:
    """A whole number needs a radius of at least one step. A radius of 0 is one yet to be chosen."""
    if not budget.radius:
        text = budget.with_radius(budget.meetings.closing_radius()).changeable_text
        return budget.moving | text | columns_of(budget.actions, len(text)).any(axis=0)
    return np.asarray(budget.max_move.any(axis=0) | budget.changeable_text | budget.set_by_actions)


def _loose_groups(budget: FittedBudget) -> list[str]:
    moving = _can_move(budget) | budget.free
    groups = [group for group in likely_groups(budget.data).values() if moving[group].any()]
    if not groups:
        return []
    columns = listing([budget.data.name(k) for k in groups[0]])
    others = f", and so do {len(groups) - 1} more sets" * (len(groups) > 1)
    said = f"Columns {columns} look one-hot{others}, but each moves on its own. Group them with "
    return [message(said, option("one_hot"), ".")]


def _stale_columns(budget: FittedBudget) -> list[str]:
    moving = _can_move(budget) | budget.free
    found = likely_formulas(budget.data, ~(moving | budget.ignore), moving)
    return [
        message(
            f"Column {budget.data.title(k)} looks like {formula}, but stays as it is when those "
            "move, which gives the attack away. Work it out again with ",
            option("derived"),
            ".",
        )
        for k, formula in found.items()
    ]


def _stuck(budget: FittedBudget) -> list[str]:
    data = budget.data
    found, radius = [], budget.given.radius
    if budget.radius > 0 and not (_can_move(budget) | budget.free).any():
        found.append(
            "Nothing moves: every column is frozen, ignored, text, or whole with a radius below "
            "one step. So this is the result on the clean rows."
        )
    elif (short := budget.moving & ~_can_move(budget)).any():
        why = (
            "costs more than the total"
            if budget.is_priced
            else "stays whole and its radius is below 1"
        )
        found.append(f"Column {listing(data.names_of(short))} {why}, so it does not move.")
    if not isinstance(radius, float):
        named = down_and_up(radius, "radius", data, 0.0).any(axis=0)
        for role, words in (("frozen", "frozen"), ("free", "free"), ("ignore", "ignored")):
            if (both := named & getattr(budget, role)).any():
                found.append(
                    f"Column {listing(data.names_of(both))} is {words}, which overrides its radius."
                )
    return found


def _spellings(data: Dataset) -> list[str]:
    """Labels and texts that differ only in how they were typed still count as different."""
    columns = {"the labels": data.classes}
    columns |= {f"column {data.title(k)}": words for k, words in data.levels.items()}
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
    varying = budget.moving & ~budget.relative & (data.extent[1] > data.extent[0])
    one_radius = isinstance(budget.given.radius, float)
    if budget.given.scale is not None or not one_radius or budget.is_priced or not varying.any():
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
    if not (ids := likely_ids(data) & ~free).any():
        return []
    said = f"Column {listing(data.names_of(ids))} looks like an id. Leave it out with "
    return [message(said, option("ignore"), ".")]


def _kept_apart(budget: FittedBudget) -> bool:
    data = budget.data
    free = budget.free
    numbers = (
        np.nan_to_num(data.points[:, ~(budget.moving | _can_move(budget) | free | budget.ignore)])
        + 0.0
    )
    fixed = np.ascontiguousarray(
        np.hstack([numbers, np.isnan(data.points[:, data.has_missing & ~free])])
    )
    if fixed.size == 0:
        return False
    first, group = equal_rows(fixed, np.arange(len(fixed)))
    return bool((data.codes[first][group] == data.codes).all())
