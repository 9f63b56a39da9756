"""What each column costs under `cost` and `l0`, and what a text column may be changed to."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from blunt._names import listing, positions_among
from blunt._types import Flags, Floats, Indices
from blunt.budgets.budget import Budget
from blunt.budgets.fitting.columns import down_and_up, named_in, per_column, place_of, refuse
from blunt.budgets.fitting.options import ColumnLists
from blunt.data.dataset import Dataset
from blunt.data.levels import are_strings, declared


def fit_prices(
    budget: Budget, data: Dataset, lists: ColumnLists, unmoved: Flags
) -> tuple[Floats, Floats]:
    """The prices of falls and rises as (2, columns), and the fees as (columns,).

    A price is infinite for a forbidden direction, and a fee for a column that cannot change.
    """
    for option, role in product(("price", "fee"), ("frozen", "free", "ignore")):
        both = named_in(getattr(budget, option), option, data) & getattr(lists, role)
        refuse(data, both, f"has a {option} but is in {role}; keep one")
    # NaN stands for an amount that was not given.
    price = down_and_up({} if budget.price is None else budget.price, "price", data, np.nan)
    price[:, data.text] = np.nan
    given_fee = 1.0 if budget.norm == "l0" else budget.fee
    fee = per_column({} if given_fee is None else given_fee, "fee", data, np.nan)
    is_unpriced = np.isnan(fee) & np.isnan(price[0])
    cannot_change = unmoved | is_unpriced | np.isinf(price).all(axis=0)
    price[np.isnan(price)] = 0
    return price, np.where(cannot_change, np.inf, np.nan_to_num(fee))


def fit_choices(
    budget: Budget, data: Dataset, is_paid: Flags
) -> tuple[Dataset, dict[int, Indices]]:
    """The rows with every choice among their levels, and each column's choices as codes.

    `is_paid` marks the columns that can change for a fee.
    """
    choices = {}
    for name, values in (budget.choices or {}).items():
        column = place_of(name, "choices", data)
        if not (data.text[column] and is_paid[column]):
            is_text = data.text[column]
            remedy = "give it one" if is_text else "limit a number with bounds and integer"
            raise ValueError(
                f"column {data.title(column)} has choices but is no text with a fee; {remedy}"
            )
        data, codes = with_values(data, column, list(values), "the choice")
        choices[column] = np.unique(codes)
    return data, choices


def with_values(
    data: Dataset, column: int, values: list[Any], what: str
) -> tuple[Dataset, Indices]:
    """The rows with these values among a text column's levels, and the code of each value.

    `what` is what an error calls a value, such as "the choice".
    """
    levels = data.levels[column]
    # True, "true" and "TRUE" all mean whichever spelling the column has.
    booleans = {str(v).lower(): v for v in levels if str(v).lower() in ("true", "false")}
    values = [v if v in levels else booleans.get(str(v).lower(), v) for v in values]
    codes = positions_among(values, levels)
    new = [value for value, code in zip(values, codes, strict=True) if code is None]
    if new:
        levels = levels + _new_levels(data, column, new, what)
        data = replace(data, levels=data.levels | {column: levels})
    return data, np.array(positions_among(values, levels))


def _new_levels(data: Dataset, column: int, values: list[Any], what: str) -> list[Any]:
    """The levels to add for values that no row has, spelt as the column's type spells them.

    A type that lists its values, such as a categorical, takes only those. A plain column of strings
    takes any string.
    """
    known = data.levels[column]
    is_group = data.structure is not None and column in data.structure.groups
    listed = [] if is_group else declared(data.container, column)
    if listed is None and are_strings(values + known):
        return list(dict.fromkeys(values))
    places = positions_among(values, listed or [])
    if None in places:
        raise ValueError(
            f"column {data.title(column)} cannot take {what} {values[places.index(None)]!r}; its "
            f"values are {listing(listed or known)}"
        )
    return [value for place, value in enumerate(listed or []) if place in places]
