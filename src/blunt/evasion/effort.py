"""How hard an attack works, and the interface that every search has."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from blunt.budgets.fitted import FittedBudget
from blunt.evasion.bracket import Bracket


@dataclass(frozen=True)
class Effort:
    queries: int  # about how many predictions a search may spend on each row
    rng: np.random.Generator


class Search(Protocol):
    """An attack that finds points and proves nothing."""

    def supports(self, model: Any, budget: FittedBudget) -> bool:
        """Whether this search suits the model. `model` is a description, or None without one."""

    def run(self, model: Any, bracket: Bracket, effort: Effort) -> str:
        """Offer points to the bracket, say why rows are left open, and return the method's name."""
