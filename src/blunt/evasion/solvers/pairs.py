"""What a solver is asked, and what it answers."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from blunt._types import Flags, Floats, Indices


@dataclass(frozen=True, kw_only=True)
class ClassPairs:
    """A batch of problems, each of which is a row and a pair of classes.

    The row moves so as to maximise its gain, which is the raw score of `rival` minus that of `own`.
    """

    rows: Indices
    own: Indices
    rival: Indices
    prune_below: Floats  # gains below this need not be found
    stop_at: Floats  # the search may stop once it has found this gain
    with_ties: bool  # whether to list every point whose gain is within rounding of the best
    radius: Floats | None = None  # each pair's own radius, which is at most the budget's
    share_of: int | None = None  # the number of pairs in the whole job, if workers share it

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
        """Each pair's gain, from raw scores of shape (pairs, classes)."""
        pair = np.arange(len(raw))
        return np.asarray(raw[pair, self.rival] - raw[pair, self.own])


@dataclass(frozen=True, kw_only=True)
class Solutions:
    """The best points that a solver found for some `ClassPairs`, and bounds on their gains."""

    points: Floats  # within the budget; a pair may have none, or several
    pair: Indices  # (points,) the pair that each point belongs to
    bound: Floats  # (pairs,) no point of the budget gains more
    solved: Flags  # (pairs,) whether the best point is listed, is pruned, or `stop_at` was reached
    # `rounded` lists the pairs whose point falls just short of the best, as after rounding to the
    # rows' type. For each, `beyond` has a point just outside the budget that gains at least as much
    # as any point inside.
    rounded: Indices = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    beyond: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """One answer for the pairs of all the parts, in order."""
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
        """These solutions, plus those of a `later` solver for the pairs at positions `among`."""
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
