"""What `robust_score` asks of an attack."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from blunt._types import Floats
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.worst import WorstSoFar


@dataclass(frozen=True)
class Effort:
    queries: int  # for each row
    rng: np.random.Generator


@dataclass(frozen=True)
class Outcome:
    """The points are in the `WorstSoFar`, where the rows that were proved are no longer open."""

    method: str
    reason: str | None = None  # why rows are still open
    least_margins: Floats | None = None  # proved of the open rows, if the model was described


class Attack(Protocol):
    def supports(self, model: Any, budget: FittedBudget) -> bool:
        """`model` is a description, or None."""

    def run(self, model: Any, worst: WorstSoFar, effort: Effort) -> Outcome:
        """Raises `Unrecognised` if the model turns out to differ from its description."""
