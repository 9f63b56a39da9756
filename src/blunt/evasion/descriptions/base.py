"""What a reader gives an attack."""

from collections.abc import Callable
from typing import Protocol, Self, runtime_checkable

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.solvers.pairs import ClassPairs, Solutions


class Unrecognised(Exception):
    """The model has no description that a proof can rest on. The message says why."""


@runtime_checkable
class Solvable(Protocol):
    """A model whose predictions follow from raw scores that can be maximised over a budget."""

    method: str

    def raw(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        """A score for each class as described, and how far rounding may take the model's own."""

    def own_raw(self, rows: Indices, points: Floats) -> Floats:
        """The same scores, from the model itself."""

    def probes(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Allowed points at which this description is likeliest to be wrong."""

    def within(self, budget: FittedBudget) -> Self:
        """The same description, for a budget on the same rows that allows no more."""

    def solve(self, pairs: ClassPairs, max_nodes: int) -> Solutions:
        """The best points that so many nodes find for each pair, and bounds on the others."""


@runtime_checkable
class Differentiable(Protocol):
    flaw: str | None  # what was seen to be wrong with the gradients

    def gradient(self, rows: Indices, points: Floats, weigh: Callable[[Floats], Floats]) -> Floats:
        """Of each row's scores, summed with the weights that `weigh` gives for those scores.

        A derived column has a slope of its own, as if it moved alone.
        """
