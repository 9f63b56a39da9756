"""What a report decides when the user has not: the score, the ids, and who moves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blunt._checks import is_number
from blunt._messages import message, option
from blunt._names import about_columns, listing
from blunt.budgets.budget import COLUMN_LISTS, Budget, names_in
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.positive import positive_class
from blunt.data.guesses import likely_ids

_RARE = 0.1  # a class with at most this share of the weight is rare, and is judged by recall


@dataclass(frozen=True)
class Choices:
    """The decisions that the report took, and the budget that results."""

    budget: Budget
    positive: int | None  # the code of the class whose recall is judged, or None for accuracy
    ids: list[Any]  # the columns that look like ids, which the budget now ignores
    movers: list[Any]  # the classes that move, or an empty list if the report did not choose them

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.ids:
            notes.append(
                about_columns(
                    self.ids,
                    singular="looks like an id, so it was set aside.",
                    plural="look like ids, so they were set aside.",
                )
            )
        if self.movers:
            notes.append(
                f"Only rows of class {listing(self.movers)} are taken to be the attacker's."
            )
        return notes


def choose(fitted: FittedBudget, max_fpr: float | None, pos_label: Any) -> Choices:
    """Choose the score, and set the id columns aside.

    If the score is recall, and the budget has neither a radius nor movers, only the positive class
    is taken to move.
    """
    budget = fitted.given
    positive = _judged_class(fitted, max_fpr, pos_label)
    movers = []
    if positive is not None and not fitted.radius and budget.movers is None:
        movers = [fitted.data.classes[positive]]
    ids = _id_columns(fitted)
    ignore = [*names_in(budget, "ignore"), *ids]
    budget = replace(budget, ignore=ignore, movers=movers or budget.movers)
    return Choices(budget=budget, positive=positive, ids=ids, movers=movers)


def _id_columns(fitted: FittedBudget) -> list[Any]:
    """The names of the columns to set aside as ids. There are none if no feature would be left."""
    budget = fitted.given
    data = fitted.data
    if data.names is None:
        return []
    # A column that the budget lists is kept, since the user means it to be a feature.
    listed = [getattr(fitted, name) for name in (*COLUMN_LISTS, "relative") if name != "integer"]
    is_id = likely_ids(data) & ~np.any(listed, axis=0)
    if not isinstance(budget.radius, float) or budget.norm == "cost" or budget.derived:
        # Such a budget may name any column, so only text that cannot change is set aside.
        is_id &= data.text & ~fitted.changeable_text
    leaves_nothing = (is_id | fitted.ignore | data.implied).all()
    return [] if leaves_nothing else data.names_of(is_id)


def _judged_class(fitted: FittedBudget, max_fpr: float | None, pos_label: Any) -> int | None:
    """The code of the class whose recall is judged, or None if the report judges by accuracy."""
    data = fitted.data
    if max_fpr is not None and not (is_number(max_fpr) and 0 <= max_fpr < 1):
        problem = f" must be a share from 0 to below 1, such as 0.01; got {max_fpr!r}"
        raise ValueError(message(option("max_fpr"), problem))
    shares = np.bincount(data.codes, data.shares())
    rare = int(shares.argmin()) if shares.min() <= _RARE else None
    if max_fpr is not None or pos_label is not None:
        data.require_two_classes()
    elif len(shares) > 2 or rare is None:
        return None
    return positive_class(data.classes, fitted.given, pos_label, default=rare)
