"""How hard an attack works, and what a search must offer."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from blunt.budgets.fitted import FittedBudget
from blunt.evasion.bracket import Bracket


@dataclass(frozen=True)
class Effort:
    queries: int  # for each row
    rng: np.random.Generator


class Search(Protocol):
    """An attack that finds points and proves nothing."""

    def supports(self, model: Any, budget: FittedBudget) -> bool:
        """`model` is a description, or None."""

    def run(self, model: Any, bracket: Bracket, effort: Effort) -> str:
        """Offer points to the bracket, say why rows are left open, and return the method's name."""
