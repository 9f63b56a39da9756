"""What a reader gives an attack."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from blunt._types import Flags, Floats, Indices


class Unrecognised(Exception):
    """The model has no description that a proof can rest on. The message says why."""


@dataclass(frozen=True)
class ClassPairs:
    """In each, a row moves so that `rival`'s raw score gains on `own`'s."""

    rows: Indices
    own: Indices
    rival: Indices
    prune_below: Floats  # gains below this need not be found
    stop_at: Floats  # a gain of this much need not be bettered
    with_ties: bool  # whether to list the points that only rounding tells from the best

    def __getitem__(self, part: Indices | Flags | slice) -> "ClassPairs":
        limits = self.prune_below[part], self.stop_at[part]
        return ClassPairs(
            self.rows[part], self.own[part], self.rival[part], *limits, self.with_ties
        )

    def gains(self, raw: Floats) -> Floats:
        each = np.arange(len(raw))
        return np.asarray(raw[each, self.rival] - raw[each, self.own])


@dataclass(frozen=True)
class Solutions:
    points: Floats  # within the budget; a duel may have none, or several
    duel: Indices  # (points,)
    bound: Floats  # (duels,) no point of the budget gains more
    solved: Flags  # (duels,) whether the points include the best, unless that is harmless
    # The duels whose point is best only before it is rounded to its type, and for each a point just
    # outside the budget that gains at least as much as any inside.
    rounded: Indices = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    beyond: Floats = field(default_factory=lambda: np.zeros((0, 0)))


@runtime_checkable
class Solvable(Protocol):
    """A model whose predictions follow from raw scores that can be maximised over a budget."""

    method: str

    def raw(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        """A score for each class as described, and how far rounding may take the model's own."""

    def own_raw(self, rows: Indices, points: Floats) -> Floats:
        """The same scores, from the model itself."""

    def probes(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """The points at which this description is likeliest to be wrong."""

    def solve(self, duels: ClassPairs, max_nodes: int, is_last: bool) -> Solutions:
        """If this `is_last` of the attempts on these rows, slower methods are worth trying."""


@runtime_checkable
class Differentiable(Protocol):
    flaw: str | None  # what was seen to be wrong with the gradients

    def gradient(self, rows: Indices, points: Floats, weigh: Callable[[Floats], Floats]) -> Floats:
        """Of each row's scores, summed with the weights that `weigh` gives for those scores."""
