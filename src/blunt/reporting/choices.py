"""What a report decides when the user has not: the score, the ids, and who moves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blunt._checks import is_number
from blunt._messages import message, option
from blunt._names import listing
from blunt.budgets.budget import COLUMN_LISTS, Budget, names_in
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.positive import positive_class
from blunt.data.guesses import likely_ids

_RARE = 0.1  # of the weight, as docs/report.md states


@dataclass(frozen=True)
class Choices:
    budget: Budget
    positive: int | None
    ids: list[Any]
    movers: list[Any]  # if the report chose them

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.ids:
            notes.append(f"Column {listing(self.ids)} looks like an id, so it was set aside.")
        if self.movers:
            notes.append(
                f"Only rows of class {listing(self.movers)} are taken to be the attacker's."
            )
        return notes


def choose(fitted: FittedBudget, max_fpr: float | None, pos_label: Any) -> Choices:
    budget = fitted.given
    positive = _positive(fitted, max_fpr, pos_label)
    movers = []
    if positive is not None and not fitted.radius and budget.movers is None:
        movers = [fitted.data.classes[positive]]
    ids = _ids(fitted)
    ignore = [*names_in(budget, "ignore"), *ids]
    budget = replace(budget, ignore=ignore, movers=movers or budget.movers)
    return Choices(budget=budget, positive=positive, ids=ids, movers=movers)


def _ids(fitted: FittedBudget) -> list[Any]:
    budget = fitted.given
    data = fitted.data
    if data.names is None:
        return []
    # A column that the budget speaks of is the user's to judge.
    lists = [getattr(fitted, name) for name in (*COLUMN_LISTS, "relative") if name != "integer"]
    is_id = likely_ids(data) & ~np.any(lists, axis=0)
    if not isinstance(budget.radius, float) or budget.norm == "cost" or budget.derived:
        is_id &= data.text & ~fitted.changeable_text
    leaves_nothing = (is_id | fitted.ignore | data.implied).all()
    return [] if leaves_nothing else data.names_of(is_id)


def _positive(fitted: FittedBudget, max_fpr: float | None, pos_label: Any) -> int | None:
    """The class whose recall is judged. None if the report judges by accuracy."""
    data = fitted.data
    if max_fpr is not None and not (is_number(max_fpr) and 0 <= max_fpr < 1):
        said = f" must be a share from 0 to below 1, such as 0.01; got {max_fpr!r}"
        raise ValueError(message(option("max_fpr"), said))
    shares = np.bincount(data.codes, data.shares())
    rare = int(shares.argmin()) if shares.min() <= _RARE else None
    if max_fpr is not None or pos_label is not None:
        data.require_two_classes()
    elif len(shares) > 2 or rare is None:
        return None
    return positive_class(data.classes, fitted.given, pos_label, default=rare)
