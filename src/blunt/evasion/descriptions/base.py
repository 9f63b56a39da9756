"""The interfaces that a model's description offers to the attacks."""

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
        """The described scores as (rows, classes), and for each row a bound on their rounding.

        The model's own scores may differ from the described ones by that much.
        """

    def own_raw(self, rows: Indices, points: Floats) -> Floats:
        """The scores that `raw` describes, as the model itself computes them."""

    def probes(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Rows, and an allowed point for each, where the description is likeliest to be wrong."""

    def within(self, budget: FittedBudget) -> Self:
        """The same description, for a budget on the same rows that allows no more than this one."""

    def solve(self, pairs: ClassPairs, max_nodes: int) -> Solutions:
        """The best points that `max_nodes` nodes find for each pair, and a bound on its gain."""


@runtime_checkable
class Differentiable(Protocol):
    """A model whose scores have gradients with respect to the columns."""

    flaw: str | None  # why the gradients cannot be trusted, if they were seen to be wrong

    def gradient(self, rows: Indices, points: Floats, weigh: Callable[[Floats], Floats]) -> Floats:
        """The gradient, at each point, of a weighted sum of the model's scores.

        `weigh` is given the scores, and returns their weights. A derived column has a slope of its
        own, as if it moved alone.
        """
