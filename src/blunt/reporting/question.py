"""The input of a report."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from blunt._types import Indices
from blunt.budgets.budget import Budget


class Baseline(NamedTuple):
    """A second model, with the rows and the budget as it reads them."""

    model: Any
    X: Any
    budget: Budget


@dataclass(frozen=True, kw_only=True)
class Question:
    """The arguments of `report`, from Python or from the command line."""

    X: Any
    y: Any
    budget: Budget
    model: Any
    baseline: Baseline | None
    max_fpr: float | None
    pos_label: Any
    sample_weight: ArrayLike | None
    balanced: bool
    compare: bool
    time_limit: float | None
    random_state: int | None
    segments: dict[str, Indices] = field(default_factory=dict)  # each segment's rows
