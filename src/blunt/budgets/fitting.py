"""Fits a budget to the rows: resolves its names and scale, and refuses what has no sound answer."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy.sparse import issparse

from blunt._messages import message, on_command_line
from blunt._names import column_mask, find_classes, find_column, listing, positions_among
from blunt._runtime.execution import Execution
from blunt._types import Flags, Floats
from blunt.budgets.budget import (
    COLUMN_LISTS,
    Budget,
    has_limits,
    largest_radius,
    names_in,
    require_budget,
)
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.priced import PricedBudget
from blunt.data.dataset import Dataset, shape_and_names, to_dataset
from blunt.data.levels import are_strings, declared
from blunt.data.memory import reserving
from blunt.data.sparse import can_stay_sparse, sparse_dataset
from blunt.data.structure import structured

# Squared distances have to fit in a float64.
_WIDEST, _NARROWEST = 1e150, 1e-150
_SPARSE_COPIES = 12  # an estimate, in float64 for each cell that is stored


@contextmanager
def fitted_within(
    execution: Execution,
    budget: Budget,
    X: Any,
    y: Any,
    weight: Any,
    copies: float = 0,
    sparsely: bool = False,
) -> Iterator[FittedBudget]:
    """For a call that has limits, and that makes so many float64 `copies` of plain rows."""
    shape, names = shape_and_names(X)
    is_here = execution.client is None and execution.device is None
    if sparsely and is_here and issparse(X) and _moves_alike(budget) and can_stay_sparse(X):
        with reserving(execution, X, (shape[0], X.nnz // shape[0] + 1), _SPARSE_COPIES).applied():
            yield fit_to(budget, sparse_dataset(X, y, weight)).hiding_free()
        return
    copies = 3 * copies + 2 if has_limits(require_budget(budget)) or names else copies
    with reserving(execution, X, shape, copies).applied():
        yield fit_budget(budget, X, y, weight)


def _moves_alike(budget: Budget) -> bool:
    """Whether it is an l2 or l0 budget that says nothing of single columns."""
    if require_budget(budget).norm not in ("l2", "l0") or (
        isinstance(budget.scale, str) and budget.scale == "std"
    ):
        return False
    return not has_limits(replace(budget, norm="l2", movers=None)) and (
        budget.norm == "l2" or largest_radius(budget) >= 1
    )


def fit_budget(
    budget: Budget,
    X: Any,
    y: Any,
    weight: Any = None,
    *,
    for_model: bool = False,
    min_classes: int = 2,
) -> FittedBudget:
    fitted = fit_to(budget, dataset_for(budget, X, y, weight, for_model, min_classes))
    return fitted if for_model else fitted.hiding_free()


def dataset_for(
    budget: Budget,
    X: Any,
    y: Any,
    weight: Any,
    for_model: bool = False,
    min_classes: int = 2,
    allow_nan: bool = False,
) -> Dataset:
    """A free column is read only if it has to be, so that it may hold anything."""
    skipped = {"ignore": names_in(require_budget(budget), "ignore")}
    is_structured = bool(budget.one_hot or budget.derived)
    if not (for_model or budget.bounds or budget.integer or is_structured):
        skipped["free"] = names_in(budget, "free")
    data = to_dataset(X, y, weight, skipped, min_classes, allow_nan or for_model)
    ignored = column_mask(skipped["ignore"], "ignore", data.names, len(data.text))
    return structured(data, dict(budget.one_hot or {}), dict(budget.derived or {}), ignored)


def fit_to(budget: Budget, data: Dataset) -> FittedBudget:
    lists: dict[str, Any] = _column_lists(budget, data)
    radius = largest_radius(budget)
    unmoved = lists["frozen"] | lists["free"] | lists["ignore"] | data.implied
    ways, priced = np.ones((2, len(data.text))), None
    if not isinstance(budget.radius, float):
        ways = down_and_up(budget.radius, "radius", data, 0.0) / (radius or 1)
        _refuse(
            data,
            ways.any(axis=0) & data.text & ~lists["frozen"] & ~lists["free"],
            "is text, a category or a boolean, which no radius can move; make it free, convert it "
            "to numbers, or give it no radius",
        )
    share = ways.max(axis=0) * ~(unmoved | data.text)
    if budget.norm in ("l0", "cost"):
        data, priced = _prices(budget, data, lists, unmoved)
        share *= np.isfinite(priced["fee"])
    if radius:
        _refuse(
            data, lists["relative"] & (share == 0), "is in relative but has no radius; give one"
        )
    changing = (share > 0) | (lists["free"] & ~data.text)
    lists["integer"] = changing & (lists["integer"] | (budget.integer is True))
    for k in np.flatnonzero(lists["integer"]):
        if (rows := np.flatnonzero(data.points[:, k] % 1 > 0)).size:
            raise ValueError(
                f"column {data.title(k)} is in integer but row {rows[0]} holds "
                f"{data.points[rows[0], k]:g}; round the column or take it out of integer"
            )
    return (PricedBudget if priced else FittedBudget)(
        **(priced or {}),
        sides=np.divide(ways, share, out=np.ones_like(ways), where=share > 0),
        given=budget,
        data=data,
        norm_name=budget.norm,
        radius=radius,
        units=_units(budget, data, lists["free"]),
        share=share,
        bounds=_bounds(budget, data, changing),
        movers=_movers(budget, data, lists["free"]),
        is_plain=not (has_limits(budget) or data.text.any() or data.has_missing.any()),
        **lists,
    )


def _refuse(data: Dataset, columns: Flags, reason: str) -> None:
    if columns.any():
        raise ValueError(f"column {data.title(columns.argmax())} {reason}")


def _named(values: Any, option: str, data: Dataset) -> Flags:
    """The columns that a mapping names."""
    return _mask(list(values) if isinstance(values, dict) else (), option, data)


def _mask(wanted: Any, option: str, data: Dataset) -> Flags:
    mask = np.zeros_like(data.text)
    mask[[_place(column, option, data) for column in wanted]] = True
    return mask


def _place(column: Any, option: str, data: Dataset) -> int:
    width, groups = len(data.text), data.structure.groups if data.structure else {}
    if column in (named := {group.name: first for first, group in groups.items()}):
        return named[column]
    k = find_column(column, option, data.names, width)
    for group in (group for group in groups.values() if k in group.members):
        raise ValueError(f"column {column!r} is in the group {group.name!r}; name that in {option}")
    if data.implied[k]:
        raise ValueError(f"column {data.title(k)} is derived, so it cannot be in {option}")
    return k


def _column_lists(budget: Budget, data: Dataset) -> dict[str, Flags]:
    lists = {k: _mask(names_in(budget, k), k, data) for k in (*COLUMN_LISTS, "relative")}
    for first, second in combinations([name for name in COLUMN_LISTS if name != "integer"], 2):
        remedy = "keep it in one (a column that moves neither way is frozen)"
        _refuse(data, lists[first] & lists[second], f"is in both {first} and {second}; {remedy}")
    limited = lists | {k: _named(getattr(budget, k), k, data) for k in ("bounds", "price")}
    for name in ("increase_only", "decrease_only", "integer", "bounds", "relative", "price"):
        remedy = "give it a fee" if name == "price" else "leave it out of that"
        _refuse(data, limited[name] & data.text, f"is text, so it cannot be in {name}; {remedy}")
    return lists


def _prices(
    budget: Budget, data: Dataset, lists: dict[str, Flags], unmoved: Flags
) -> tuple[Dataset, dict[str, Any]]:
    """The rows, with each choice among their levels, and what a `PricedBudget` adds."""
    for name, role in product(("price", "fee"), ("frozen", "free", "ignore")):
        both = _named(getattr(budget, name), name, data) & lists[role]
        _refuse(data, both, f"has a {name} but is in {role}; keep one")
    price = down_and_up({} if budget.price is None else budget.price, "price", data, np.nan)
    fees = 1.0 if budget.norm == "l0" else {} if budget.fee is None else budget.fee
    fee, price = per_column(fees, "fee", data, np.nan), np.where(data.text, np.nan, price)
    is_paid = ~(unmoved | (np.isnan(fee) & np.isnan(price[0])) | np.isinf(price).all(axis=0))
    levels, choices = dict(data.levels), {}
    for column, values in (budget.choices or {}).items():
        k, values = _place(column, "choices", data), list(values)
        if not (data.text[k] and is_paid[k]):
            remedy = "give it one" if data.text[k] else "limit a number with bounds and integer"
            raise ValueError(
                f"column {data.title(k)} has choices but is no text with a fee; {remedy}"
            )
        levels[k], values = _with_choices(data, k, values)
        choices[k] = np.unique(np.array(positions_among(values, levels[k])))
    return replace(data, levels=levels), {
        "price": np.where(np.isnan(price), 0.0, price),
        "fee": np.where(is_paid, np.nan_to_num(fee), np.inf),
        "choices": choices,
    }


def _with_choices(data: Dataset, column: int, values: list[Any]) -> tuple[list[Any], list[Any]]:
    """The column's levels with any new choices, and the choices as those spell them."""
    known = data.levels[column]
    flags = {str(v).lower(): v for v in known if str(v).lower() in ("true", "false")}
    values = [v if v in known else flags.get(str(v).lower(), v) for v in values]
    new = [v for v, at in zip(values, positions_among(values, known), strict=True) if at is None]
    is_group = bool(data.structure and column in data.structure.groups)
    listed = [] if is_group or not new else declared(data.container, column)
    if listed is None and are_strings(new + known):
        return known + list(dict.fromkeys(new)), values
    if None in (places := positions_among(new, listed or [])):
        raise ValueError(
            f"column {data.title(column)} cannot take the choice {new[places.index(None)]!r}; its "
            f"values are {listing(listed or known)}"
        )
    return known + [v for k, v in enumerate(listed or []) if k in places], values


def _movers(budget: Budget, data: Dataset, free: Flags) -> Flags:
    movers = np.full(len(data.classes), budget.movers is None)
    for wanted in names_in(budget, "movers"):
        movers[find_classes(wanted, "movers", data.classes)] = True
    if free.any() and len(staying := np.flatnonzero(~movers)) > 1:
        still = listing([data.classes[k] for k in staying])
        raise ValueError(
            message(
                f"a free column would still tell apart the classes that do not move ({still}); "
                "freeze the column, or merge those classes",
                on_command_line(" with --positive"),
            )
        )
    return movers


def per_column(values: Any, option: str, data: Dataset, default: float) -> Floats:
    width = len(data.text)
    spread = np.full(width, default)
    if isinstance(values, dict):
        places = [_place(column, option, data) for column in values]
        if twice := [place for place, times in Counter(places).items() if times > 1]:
            raise ValueError(f"{option} names column {data.title(twice[0])} twice; keep one")
        spread[places] = list(values.values())
    elif np.size(values) == width or isinstance(values, float):
        spread[:] = np.ravel(values)
    elif (over_row := _broadcast(np.array(values), data.row_shape)) is not None:
        spread[:] = over_row.ravel()
    else:
        raise ValueError(
            f"{option} has {np.size(values)} entries but the rows have {width} columns; give one "
            "for each column"
            + f", or a shape that broadcasts to {data.row_shape}"
            * (len(data.row_shape) > 1)
        )
    return spread


def down_and_up(values: Any, option: str, data: Dataset, default: float) -> Floats:
    """`per_column` for each way, as (2, columns). None becomes infinity."""
    if not isinstance(values, dict):
        return np.tile(per_column(values, option, data, default), (2, 1))
    pairs = {k: v if isinstance(v, tuple) else (v, v) for k, v in values.items()}
    ways = ({k: np.inf if v[way] is None else v[way] for k, v in pairs.items()} for way in (0, 1))
    return np.array([per_column(way, option, data, default) for way in ways])


def _broadcast(values: Floats, row_shape: tuple[int, ...]) -> Floats | None:
    """As NumPy does. A flat list may also go along the one axis of its length, the channels."""
    if len(row_shape) < 2:
        return None
    if values.ndim == 1 and row_shape.count(len(values)) == 1:
        values = values.reshape([side if side == len(values) else 1 for side in row_shape])
    try:
        return np.broadcast_to(values, (1, *row_shape))
    except ValueError:
        return None


def _bounds(budget: Budget, data: Dataset, changing: Flags) -> Floats:
    ends: Any = budget.bounds or (-np.inf, np.inf)
    if isinstance(ends, dict):
        ends = [{column: pair[side] for column, pair in ends.items()} for side in (0, 1)]
    low = np.where(changing, per_column(ends[0], "bounds", data, -np.inf), -np.inf)
    high = np.where(changing, per_column(ends[1], "bounds", data, np.inf), np.inf)
    for k in np.flatnonzero((data.extent[0] < low) | (data.extent[1] > high))[:1]:
        row = np.argmax((data.points[:, k] < low[k]) | (data.points[:, k] > high[k]))
        raise ValueError(
            f"row {row} has {data.points[row, k]:g} in column {data.title(k)}, outside the "
            f"bounds {low[k]:g} to {high[k]:g}; widen them or clip the data"
        )
    return np.array([low, high])


def _units(budget: Budget, data: Dataset, free: Flags) -> Floats:
    low, high = data.extent
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        varies = (high > low) & ~data.text & ~free
        spans = np.where(varies, high - low, 0)
        units: Floats = np.where(varies, spans, 1.0)
        if budget.scale is None:
            units = np.ones_like(spans)
        elif budget.scale == "std":
            units[varies] *= np.nanstd(((data.points - low) / units)[:, varies], axis=0)
        elif budget.scale != "range":
            units = per_column(budget.scale, "scale", data, 1.0)
            dropped = _named(budget.scale, "scale", data) & data.text & (units != 1)
            _refuse(
                data, dropped, "is text, whose values are always 1 apart; leave it out of scale"
            )
            units[data.text] = 1.0
        widths = spans * (1 / units)
    widest = int(np.argmax(widths))
    if varies.any() and not _NARROWEST <= widths[widest] <= _WIDEST:
        raise ValueError(
            f"the widest column, {data.title(widest)}, spans {widths[widest]:.3g} units, outside "
            f"the limits {_NARROWEST:g} to {_WIDEST:g}; change its units, or scale by range"
        )
    return units
