"""Fits a budget to the rows: resolves its names and scale, and refuses what has no sound answer."""

from collections import Counter
from dataclasses import replace
from itertools import combinations
from typing import Any, Protocol

import numpy as np

from blunt._names import column_mask, find_classes, find_column, listing
from blunt._types import Flags, Floats
from blunt.geometry.ball import Ball, Rows
from blunt.geometry.budget import COLUMN_LISTS, NORMS, Budget, has_limits, largest_radius
from blunt.geometry.table_ball import TableBall

# Squared distances have to fit in a float64.
_WIDEST, _NARROWEST = 1e150, 1e-150


class Described(Rows, Protocol):
    @property
    def classes(self) -> list[Any]: ...
    @property
    def names(self) -> list[Any] | None: ...
    @property
    def text(self) -> Flags: ...
    @property
    def holed(self) -> Flags: ...
    @property
    def free_cells(self) -> dict[int, Floats] | None: ...


def fit_ball(budget: Budget, data: Described) -> Ball:
    units, radius = _units(budget, data), largest_radius(budget)
    plain = (radius, NORMS.index(budget.norm), 1 / units, units, budget)
    if not (has_limits(budget) or data.text.any() or data.holed.any()):
        return Ball(*plain)

    lists = _column_lists(budget, data)
    share = np.ones(len(units))
    if not isinstance(budget.radius, float):
        share = _per_column(budget.radius, "radius", data, 0.0) / (radius or 1)
        _require_movable(data, lists, share > 0)
    share[lists["frozen"] | lists["free"] | lists["ignore"] | data.text] = 0
    # The numbers that can change. Those of a free column may have been left out of the points.
    changing = (share > 0) | (lists["free"] & ~data.text)
    if data.free_cells is not None:
        changing &= ~lists["free"] | np.isin(np.arange(len(share)), list(data.free_cells))
    named = lists["integer"] | _named(budget.bounds, "bounds", data)
    if (words := np.flatnonzero(named & lists["free"] & ~changing | named & data.text)).size:
        raise ValueError(
            f"column {_title(data, words[0])} is text, so it takes no bounds and cannot be in "
            "integer; leave it out of those"
        )
    integer = changing if budget.integer is True else lists["integer"] & changing
    for k in np.flatnonzero(integer):
        cells = _cells(data, k)
        if (rows := np.flatnonzero(cells % 1 > 0)).size:
            raise ValueError(
                f"column {_title(data, k)} is in integer but row {rows[0]} holds "
                f"{cells[rows[0]]:g}; round the column or take it out of integer"
            )
    return TableBall(
        *plain,
        share=share,
        lists=lists | {"integer": integer},
        text=data.text,
        holed=data.holed,
        movers=_movers(budget, data, lists["free"]),
        bounds=_bounds(budget, data, changing),
    )


def widened(ball: Ball, data: Described, extra: Floats) -> TableBall:
    """An linf ball in which each column that moves may move so much further, in its own units."""
    if not isinstance(ball, TableBall):
        radii = np.full(len(extra), ball.radius)
        ball = fit_ball(Budget(radii, norm="linf", scale=ball.units), data)
    assert isinstance(ball, TableBall)
    radii = (ball.radius * ball.share + extra * ball.stretch) * ball.moving
    return replace(ball, radius=float(radii.max()), share=radii / radii.max())


def _named(values: Any, option: str, data: Described) -> Flags:
    """The columns that a mapping names."""
    return column_mask(
        list(values) if isinstance(values, dict) else (), option, data.names, len(data.text)
    )


def _require_movable(data: Described, lists: dict[str, Flags], given: Flags) -> None:
    if (words := np.flatnonzero(given & data.text & ~lists["frozen"] & ~lists["free"])).size:
        raise ValueError(
            f"column {_title(data, words[0])} is text, a category or a boolean, which no radius "
            "can move; make it free, convert it to numbers, or give it no radius"
        )


def _cells(data: Described, column: Any) -> Floats:
    return (data.free_cells or {}).get(column, data.points[:, column])


def _title(data: Described, place: Any) -> str:
    return repr(data.names[place] if data.names else int(place))


def _column_lists(budget: Budget, data: Described) -> dict[str, Flags]:
    given = {name: getattr(budget, name) for name in COLUMN_LISTS}
    lists = {
        name: column_mask(() if wanted is True else wanted, name, data.names, len(data.text))
        for name, wanted in given.items()
    }
    for first, second in combinations([name for name in COLUMN_LISTS if name != "integer"], 2):
        if (both := np.flatnonzero(lists[first] & lists[second])).size:
            raise ValueError(
                f"column {_title(data, both[0])} is in both {first} and {second}; keep it in one "
                "(a column that moves neither way is frozen)"
            )
    for name in ("increase_only", "decrease_only", "integer"):
        if (words := np.flatnonzero(lists[name] & data.text)).size:
            raise ValueError(
                f"column {_title(data, words[0])} is text, so it cannot be in {name}; leave it "
                "frozen or make it free"
            )
    return lists


def _movers(budget: Budget, data: Described, free: Flags) -> Flags:
    movers = np.full(len(data.classes), budget.movers is None)
    for wanted in budget.movers or ():
        movers[find_classes(wanted, "movers", data.classes)] = True
    if free.any() and len(staying := np.flatnonzero(~movers)) > 1:
        raise ValueError(
            f"a free column would still tell apart the classes that do not move "
            f"({listing([data.classes[k] for k in staying])}); merge those classes, as --positive "
            "does, or freeze the column"
        )
    return movers


def _per_column(values: Any, option: str, data: Described, default: float) -> Floats:
    width = len(data.text)
    spread = np.full(width, default)
    if isinstance(values, dict):
        places = [find_column(column, option, data.names, width) for column in values]
        if twice := [place for place, times in Counter(places).items() if times > 1]:
            raise ValueError(f"{option} names column {_title(data, twice[0])} twice; keep one")
        spread[places] = list(values.values())
    elif isinstance(values, float) or len(values) == width:
        spread[:] = values
    else:
        raise ValueError(
            f"{option} has {len(values)} entries but the rows have {width} columns; give one for "
            "each column"
        )
    return spread


def _bounds(budget: Budget, data: Described, moving: Flags) -> tuple[Floats, Floats]:
    ends = budget.bounds or (-np.inf, np.inf)
    if isinstance(ends, dict):
        ends = [{column: pair[side] for column, pair in ends.items()} for side in (0, 1)]
    low = np.where(moving, _per_column(ends[0], "bounds", data, -np.inf), -np.inf)
    high = np.where(moving, _per_column(ends[1], "bounds", data, np.inf), np.inf)
    suspect = (data.extent[0] < low) | (data.extent[1] > high)
    for k in sorted({*np.flatnonzero(suspect).tolist(), *(data.free_cells or ())}):
        cells = _cells(data, k)
        if (rows := np.flatnonzero((cells < low[k]) | (cells > high[k]))).size:
            raise ValueError(
                f"row {rows[0]} has {cells[rows[0]]:g} in column {_title(data, k)}, outside the "
                f"bounds {low[k]:g} to {high[k]:g}; widen them or clip the data"
            )
    return low, high


def _units(budget: Budget, data: Described) -> Floats:
    low, high = data.extent
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        varies = (high > low) & ~data.text
        spans = np.where(varies, high - low, 0)
        units: Floats = np.where(varies, spans, 1.0)
        if budget.scale is None:
            units = np.ones_like(spans)
        elif budget.scale == "std":
            units[varies] *= np.nanstd(((data.points - low) / units)[:, varies], axis=0)
        elif budget.scale != "range":
            units = _per_column(budget.scale, "scale", data, 1.0)
            dropped = _named(budget.scale, "scale", data) & data.text & (units != 1)
            if (words := np.flatnonzero(dropped)).size:
                raise ValueError(
                    f"column {_title(data, words[0])} is text, whose values are always 1 apart; "
                    "leave it out of scale"
                )
            units[data.text] = 1.0
        widths = spans * (1 / units)
    widest = int(np.argmax(widths))
    if varies.any() and not _NARROWEST <= widths[widest] <= _WIDEST:
        raise ValueError(
            f"the widest column, {_title(data, widest)}, spans {widths[widest]:.3g} units, outside "
            f"the limits {_NARROWEST:g} to {_WIDEST:g}; change its units, or scale by range"
        )
    return units
