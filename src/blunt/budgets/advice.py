"""Says which columns move, and warns of what usually makes a result meaningless."""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from blunt._messages import message, option, warn
from blunt._names import about_columns, listing
from blunt._types import Flags
from blunt.budgets.actions import columns_of
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting.columns import down_and_up
from blunt.data.dataset import Dataset
from blunt.data.duplicates import equal_rows
from blunt.data.guesses import likely_groups, likely_ids
from blunt.data.guesses.formulas import stale_formulas
from blunt.data.sparse import SparseDataset
from blunt.errors import InputWarning

MOVING = "Columns that move"
_WIDE_SPREAD = 100  # a rule of thumb, on which no result depends


def advise(budget: FittedBudget, *, about_floor: bool = False) -> tuple[str, ...]:
    """Warn of each caution about the budget, and return the notes for a result.

    The notes give the roles of the columns, the rows that are exempt from rules, and the cautions.
    `about_floor` adds a caution that matters only to a floor, or to an attack on every model.
    """
    found = cautions(budget, about_floor=about_floor)
    for caution in found:
        warn(caution, InputWarning)
    notes = sentences(column_roles(budget, [])) + exemptions(budget)
    return tuple(notes + [str(caution) for caution in found])


def exemptions(budget: FittedBudget) -> list[str]:
    """A note for each rule that some rows break before they move."""
    notes = []
    for place, rule in enumerate(budget.rules):
        exempt = np.count_nonzero(~budget.ties.binds[:, place])
        if exempt == 1:
            notes.append(f"1 row breaks the rule {rule.text!r} as it came, and is exempt from it.")
        elif exempt:
            notes.append(
                f"{exempt:,} rows break the rule {rule.text!r} as they came, and are exempt "
                "from it."
            )
    return notes


def column_roles(budget: FittedBudget, dropped: list[str]) -> dict[str, list[Any]]:
    """The names of the columns and classes, under the titles that a note gives them.

    `dropped` has the columns that were left out when the rows were read.
    """
    data = budget.data
    can_move = _can_move(budget)
    is_seen = ~(budget.free | budget.ignore | data.implied)
    is_frozen = is_seen & ~can_move
    movers = [data.classes[k] for k in np.flatnonzero(budget.movers)]
    return {
        MOVING: data.names_of(can_move),
        "Frozen numbers": data.names_of(is_frozen & ~data.text),
        "Frozen text": data.names_of(is_frozen & data.text),
        "Free": data.names_of(budget.free),
        "With missing cells": data.names_of(is_seen & data.has_missing),
        "Classes that move": [] if budget.movers.all() else movers,
        "Ignored": dropped + data.names_of(budget.ignore),
    }


def sentences(roles: dict[str, list[Any]]) -> list[str]:
    """One sentence for each role in `column_roles` that some column or class has."""
    return [f"{title}: {listing(names)}." for title, names in roles.items() if names]


def cautions(budget: FittedBudget, *, about_floor: bool = False) -> list[str]:
    """A message for each sign that the budget does not mean what its author intended."""
    data = budget.data
    found = [*_stuck_columns(budget), *_overridden_radii(budget)]
    if isinstance(data, SparseDataset):  # the other checks read dense rows
        return [*found, *_spellings(data)]
    # Arrays are pixels or embeddings, whose columns share a unit and hold no ids.
    if data.names is not None:
        found += _uneven_spread(budget)
        found += _ids(budget)
    if about_floor:
        found += _label_given_away(budget)
    return [*found, *_spellings(data), *_loose_groups(budget), *_stale_columns(budget)]


def _can_move(budget: FittedBudget) -> Flags:
    """Which columns can change at this radius, apart from the free ones.

    A radius of 0 stands for one that is yet to be chosen, so then the result has the columns that a
    large enough radius would change.
    """
    if not budget.radius:
        text = budget.with_radius(budget.meetings.closing_radius()).changeable_text
        return budget.moving | text | columns_of(budget.actions, len(text)).any(axis=0)
    return np.asarray(budget.max_move.any(axis=0) | budget.changeable_text | budget.set_by_actions)


def _stuck_columns(budget: FittedBudget) -> Iterator[str]:
    """Yield a caution if nothing moves, or if a column's radius is too small to move it."""
    can_move = _can_move(budget)
    # A relative column of zeros cannot move at any radius, which needs no warning.
    is_always_zero = budget.relative & ~np.nan_to_num(budget.data.extent).any(axis=0)
    is_stuck = budget.moving & ~can_move & ~is_always_zero
    if budget.radius > 0 and not (can_move | budget.free).any():
        yield (
            "Nothing moves: every column is frozen, ignored, text, or whole with a radius below "
            "one step. So this is the result on the clean rows."
        )
    elif is_stuck.any():
        names = budget.data.names_of(is_stuck)
        if budget.is_priced:
            yield about_columns(
                names,
                singular="costs more than the total, so it does not move.",
                plural="each cost more than the total, so they do not move.",
            )
        else:
            yield about_columns(
                names,
                singular="stays whole and its radius is below 1, so it does not move.",
                plural="stay whole and their radii are below 1, so they do not move.",
            )


def _overridden_radii(budget: FittedBudget) -> Iterator[str]:
    """Yield a caution about frozen, free or ignored columns that have a radius of their own."""
    if isinstance(budget.given.radius, float):
        return
    has_radius = down_and_up(budget.given.radius, "radius", budget.data, 0.0).any(axis=0)
    roles = {"frozen": budget.frozen, "free": budget.free, "ignored": budget.ignore}
    for role, columns in roles.items():
        if names := budget.data.names_of(has_radius & columns):
            yield about_columns(
                names,
                singular=f"is {role}, which overrides its radius.",
                plural=f"are {role}, which overrides their radii.",
            )


def _spellings(data: Dataset) -> Iterator[str]:
    """Yield a caution about labels or texts that differ only in how they were typed."""
    places = {"the labels": data.classes}
    places |= {f"column {data.title(k)}": levels for k, levels in data.levels.items()}
    for place, values in places.items():
        if pair := _typed_differently(values):
            yield (
                f"In {place}, {listing(pair)} count as different. If they are the same, spell "
                "them alike."
            )


def _typed_differently(values: list[Any]) -> list[str]:
    """The first two strings that differ only in case, spacing or a final full stop."""
    first_spellings: dict[str, str] = {}
    for value in values:
        if isinstance(value, str):
            words = unicodedata.normalize("NFKC", value).casefold().split()
            first = first_spellings.setdefault(" ".join(words).rstrip("."), value)
            if first != value:
                return [first, value]
    return []


def _uneven_spread(budget: FittedBudget) -> Iterator[str]:
    """Yield a caution if one unscaled radius applies to columns of very different spread."""
    has_one_radius = isinstance(budget.given.radius, float) and not budget.is_priced
    if not has_one_radius or budget.given.scale is not None:
        return
    data = budget.data
    low, high = data.extent
    varying = np.flatnonzero(budget.moving & ~budget.relative & (high > low))
    spreads = np.array([np.nanstd(data.points[:, k]) for k in varying])
    if len(spreads) and spreads.max() > _WIDE_SPREAD * spreads.min():
        widest = data.title(varying[spreads.argmax()])
        narrowest = data.title(varying[spreads.argmin()])
        yield message(
            f"Column {widest} spreads {spreads.max() / spreads.min():,.0f} times as widely as "
            f"{narrowest}, so one radius means little for both. Try ",
            option("scale", "range"),
            ".",
        )


def _ids(budget: FittedBudget) -> Iterator[str]:
    """Yield a caution about columns that look like ids."""
    if names := budget.data.names_of(likely_ids(budget.data) & ~budget.free):
        said = about_columns(
            names,
            singular="looks like an id. Leave it out with ",
            plural="look like ids. Leave them out with ",
        )
        yield message(said, option("ignore"), ".")


def _label_given_away(budget: FittedBudget) -> Iterator[str]:
    """Yield a caution if the cells that cannot move are enough to tell every row's class."""
    data = budget.data
    is_fixed = ~(budget.moving | _can_move(budget) | budget.free | budget.ignore)
    numbers = np.nan_to_num(data.points[:, is_fixed]) + 0.0  # which turns -0.0 into 0.0
    blanks = np.isnan(data.points[:, data.has_missing & ~budget.free])
    fixed_cells = np.ascontiguousarray(np.hstack([numbers, blanks]))
    if len(data.classes) < 2 or fixed_cells.size == 0:
        return
    first, group = equal_rows(fixed_cells, np.arange(len(fixed_cells)))
    class_of_group = data.codes[first]
    if (class_of_group[group] == data.codes).all():
        yield message(
            "What cannot move (frozen columns, text and missing cells) already tells the classes "
            "apart, so the floor for every model is 0 at any radius. Use ",
            option("ignore"),
            " or ",
            option("free"),
            " on the columns that give the label away.",
        )


def _loose_groups(budget: FittedBudget) -> Iterator[str]:
    """Yield a caution about changing columns that look one-hot, but are not in a group."""
    can_change = _can_move(budget) | budget.free
    groups = [group for group in likely_groups(budget.data).values() if can_change[group].any()]
    if groups:
        columns = listing([budget.data.name(k) for k in groups[0]])
        others = f", and so do {len(groups) - 1} more sets" if len(groups) > 1 else ""
        yield message(
            f"Columns {columns} look one-hot{others}, but each moves on its own. Group them with ",
            option("one_hot"),
            ".",
        )


def _stale_columns(budget: FittedBudget) -> Iterator[str]:
    """Yield a caution about a fixed column that looks derived from columns that can change."""
    can_change = _can_move(budget) | budget.free
    stays = ~(can_change | budget.ignore)
    for k, formula in stale_formulas(budget.data, stays, can_change).items():
        yield message(
            f"Column {budget.data.title(k)} looks like {formula}, but stays as it is when those "
            "move, which gives the attack away. Work it out again with ",
            option("derived"),
            ".",
        )
