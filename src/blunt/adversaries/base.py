"""What `attack` asks of an adversary."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from blunt._types import Floats, Indices
from blunt.geometry.ball import Ball
from blunt.solvers.transport import Plan
from blunt.tables.arrays import Labelled


@dataclass(frozen=True)
class Moves:
    """The rows that an adversary proposes. `attack` holds them to the budget and measures them."""

    points: Floats  # (copies, columns)
    source: Indices  # (copies,)
    weight: Floats  # (copies,)
    plan: Plan | None = None  # between the copies; where measuring their distance starts from
    cost_bound: float | None = None
    tol: float = 1e-6  # for measuring that distance
    slack: float = 0.0  # added to the radius, so that rows whose values were rounded can meet


class Adversary(ABC):
    @abstractmethod
    def _move(self, data: Labelled, ball: Ball) -> Moves: ...
