"""Rows as a model reads them, together with what the attacker may do to them."""

from dataclasses import replace
from typing import NamedTuple

from blunt._names import positions_among
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.data.levels import UNSEEN, are_strings, declared
from blunt.training.boosting.boxes import Boxes, boxes_of
from blunt.training.boosting.encoding import Encoding


class AttackableRows(NamedTuple):
    """Encoded rows with their classes, and the box around all that each can become."""

    budget: FittedBudget
    encoding: Encoding
    numbers: Floats  # (rows, columns) the clean rows, encoded
    codes: Indices  # (rows,) positions among the model's classes, which may be more than the rows'
    mobile: Flags  # (rows,) whether the attacker may move each row
    boxes: Boxes


def attackable_rows(
    budget: FittedBudget, encoding: Encoding, codes: Indices, mobile: Flags
) -> AttackableRows:
    """Encode the budget's rows, and find their boxes."""
    if budget.is_tied:
        budget = _with_every_level(budget, encoding)
    numbers = encoding.numbers(budget.data.container)
    return AttackableRows(
        budget=budget,
        encoding=encoding,
        numbers=numbers,
        codes=codes,
        mobile=mobile,
        boxes=boxes_of(budget, numbers, mobile),
    )


def _with_every_level(budget: FittedBudget, encoding: Encoding) -> FittedBudget:
    """The budget, with every value that a changing text column can take among its levels.

    Formulas and rules read text by its levels, and these rows may lack some. Those are taken from
    training, and from the column's type. If the type lists none, a column of strings gets the
    strings in its formulas and rules, and one new value.
    """
    data = budget.data
    levels = dict(data.levels)
    for column, present in budget.domain.changing_levels.items():
        if budget.domain.has_listed_levels(column):
            continue
        known = encoding.categories.get(column, [False, True])
        strings = [*budget.ties.strings_for(column), UNSEEN]
        listed = declared(data.container, column) or []
        if not listed and are_strings(known):
            listed = strings
        wanted = list(dict.fromkeys(known + listed))
        places = positions_among(wanted, present)
        absent = [value for value, place in zip(wanted, places, strict=True) if place is None]
        levels[column] = present + absent
    return budget.on(replace(data, levels=levels))
