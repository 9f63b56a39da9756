"""Rows as a model reads them, together with what the attacker may do to them."""

from typing import NamedTuple

from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.training.boosting.boxes import Boxes, boxes_of
from blunt.training.boosting.encoding import Encoding


class AttackableRows(NamedTuple):
    budget: FittedBudget
    encoding: Encoding
    numbers: Floats  # (rows, columns)
    codes: Indices  # (rows,) positions among the model's classes, which may be more than the rows'
    mobile: Flags  # (rows,)
    boxes: Boxes


def attackable_rows(
    budget: FittedBudget, encoding: Encoding, codes: Indices, mobile: Flags
) -> AttackableRows:
    if budget.ties.actions:
        raise ValueError("certified boosting takes no actions; leave them out of the budget")
    numbers = encoding.numbers(budget.data.container)
    return AttackableRows(
        budget=budget,
        encoding=encoding,
        numbers=numbers,
        codes=codes,
        mobile=mobile,
        boxes=boxes_of(budget, numbers, mobile),
    )
