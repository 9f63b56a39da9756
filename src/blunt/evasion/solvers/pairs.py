"""What a solver is asked, and what it answers."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from blunt._types import Flags, Floats, Indices


@dataclass(frozen=True, kw_only=True)
class ClassPairs:
    """In each, a row moves so that the raw score of `rival` gains on that of `own`."""

    rows: Indices
    own: Indices
    rival: Indices
    prune_below: Floats  # gains below this need not be found
    stop_at: Floats  # a gain of this much need not be bettered
    with_ties: bool  # whether to list the points that only rounding tells from the best
    radius: Floats | None = None  # for each, at most the budget's, and in place of that
    share_of: int | None = None  # how many pairs there are in all, if other workers have the rest

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: Indices | Flags | slice) -> Self:
        return type(self)(
            rows=self.rows[part],
            own=self.own[part],
            rival=self.rival[part],
            prune_below=self.prune_below[part],
            stop_at=self.stop_at[part],
            with_ties=self.with_ties,
            radius=None if self.radius is None else self.radius[part],
            share_of=self.share_of,
        )

    def gains(self, raw: Floats) -> Floats:
        each = np.arange(len(raw))
        return np.asarray(raw[each, self.rival] - raw[each, self.own])


@dataclass(frozen=True, kw_only=True)
class Solutions:
    points: Floats  # within the budget; a pair may have none, or several
    pair: Indices  # (points,)
    bound: Floats  # (pairs,) no point of the budget gains more
    solved: Flags  # (pairs,) whether the points include the best, unless that can be pruned
    # The pairs whose point is best only before it is rounded to its type, and for each a point just
    # outside the budget that gains at least as much as any inside.
    rounded: Indices = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    beyond: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """For the pairs of each part, one part after another."""
        counts = [len(part.bound) for part in parts]
        shifted = list(zip(parts, np.cumsum(counts) - counts, strict=True))
        width = parts[0].points.shape[1]
        return cls(
            points=np.concatenate([part.points for part in parts]),
            pair=np.concatenate([part.pair + first for part, first in shifted]),
            bound=np.concatenate([part.bound for part in parts]),
            solved=np.concatenate([part.solved for part in parts]),
            rounded=np.concatenate([part.rounded + first for part, first in shifted]),
            beyond=np.concatenate([part.beyond.reshape(-1, width) for part in parts]),
        )

    def improved_by(self, later: Self, among: Indices) -> Self:
        """With what another solver found for the pairs at these positions."""
        bound = self.bound.copy()
        solved = self.solved.copy()
        bound[among] = np.minimum(bound[among], later.bound)
        solved[among] = later.solved
        return type(self)(
            points=np.concatenate([self.points, later.points]),
            pair=np.append(self.pair, among[later.pair]),
            bound=bound,
            solved=solved,
        )
