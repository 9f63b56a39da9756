"""What a report decides when the user has not: the score, the ids, and who moves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blunt._checks import is_number
from blunt._messages import message, option
from blunt._names import find_classes, listing
from blunt.budgets.budget import COLUMN_LISTS, Budget, names_in
from blunt.budgets.fitted import FittedBudget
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
        ids = f"Column {listing(self.ids)} looks like an id, so it was set aside."
        movers = f"Only rows of class {listing(self.movers)} are taken to be the attacker's."
        return [ids] * bool(self.ids) + [movers] * bool(self.movers)


def choose(fitted: FittedBudget, max_fpr: float | None, pos_label: Any) -> Choices:
    budget, data = fitted.given, fitted.data
    positive = _positive(fitted, max_fpr, pos_label)
    movers = []
    if positive is not None and not fitted.radius and budget.movers is None:
        movers = [data.classes[positive]]
    # A column that the budget speaks of is the user's to judge.
    ids = likely_ids(data) & (data.names is not None) & ~fitted.relative
    ids &= ~np.any([getattr(fitted, name) for name in COLUMN_LISTS if name != "integer"], axis=0)
    if not isinstance(budget.radius, float) or budget.norm == "cost" or budget.derived:
        ids &= data.text & ~fitted.changeable_text
    names = [] if (ids | fitted.ignore | data.implied).all() else data.names_of(ids)
    ignore = [*names_in(budget, "ignore"), *names]
    return Choices(
        replace(budget, ignore=ignore, movers=movers or budget.movers), positive, names, movers
    )


def _positive(fitted: FittedBudget, max_fpr: float | None, pos_label: Any) -> int | None:
    data = fitted.data
    if max_fpr is not None:
        if not (is_number(max_fpr) and 0 <= max_fpr < 1):
            said = f" must be a share from 0 to below 1, such as 0.01; got {max_fpr!r}"
            raise ValueError(message(option("max_fpr"), said))
        data.require_two_classes()
    shares = np.bincount(data.codes, data.shares())
    if pos_label is not None:
        data.require_two_classes()
        return find_classes(pos_label, "pos_label", data.classes)[0]
    is_rare = shares.min() <= _RARE
    if len(shares) > 2 or (max_fpr is None and not is_rare):
        return None
    if fitted.movers.sum() == 1:
        return int(fitted.movers.argmax())
    return int(shares.argmin()) if is_rare else 1
