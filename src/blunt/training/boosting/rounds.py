"""Boosting on each row's worst-case scores: the least of its own class, the greatest of the others.

Each tree is bounded by its worst leaf in the row's box (Andriushchenko and Hein 2019).
"""

from dataclasses import dataclass

import numpy as np

from blunt._runtime.threads import in_parts
from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.bins import Binned, splittable
from blunt.training.boosting.loss import losses_at
from blunt.training.boosting.scores import wants_high
from blunt.training.boosting.splits import Penalty
from blunt.training.boosting.tree import BinTree, grow, worst_leaves

# Chosen on splits of the training rows of benchmarks/certified.py.
_LOSS_POWER = 0.3
_PENALTY = Penalty(l2=3.0, min_curvature=0.1)
_STEP_SHARES = (1.0, 0.3)  # shares of the learning rate, tried until the loss falls
_FEWEST_FEATURES = 3
_WORK_PER_ROW = 200  # of one walk, in the values that `in_parts` counts


@dataclass(frozen=True)
class Settings:
    """The hyperparameters of boosting. The shares are those that each tree is grown on."""

    rounds: int
    depth: int
    learning_rate: float
    row_share: float
    column_share: float


class Booster:
    """Boosts trees on top of the worst-case scores in `start`, which is (rows, scores).

    Attributes:
        rounds: The trees of each round: one for two classes, and otherwise one for each class.
        scores: Every row's worst-case scores so far, as (scores, rows).
        losses: The loss at those scores.
    """

    def __init__(
        self,
        data: Binned,
        codes: Indices,
        weight: Floats,
        is_training: Flags,
        start: Floats,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self._data = data
        self._codes = codes
        self._weight = weight
        self._is_training = is_training
        self._training_rows = np.flatnonzero(is_training).astype(np.int32)
        self._settings = settings
        self._rng = rng
        self._features = splittable(data)
        self._wants_high = wants_high(codes, int(codes.max()) + 1).T.copy()
        self.rounds: list[list[BinTree]] = []
        self.scores = start.T.copy()
        self.losses = losses_at(self.scores, codes, weight, _LOSS_POWER)

    def try_round(self) -> None:
        """Grow a tree for each score, and keep the trees only if they lower the training loss."""
        if not len(self._features):
            return
        draws = self._rng.random(len(self._training_rows), dtype=np.float32)
        rows = self._training_rows[draws < self._settings.row_share]
        if not len(rows):
            rows = self._training_rows
        trees = [self._grow(rows, score) for score in range(len(self.scores))]
        worst = np.array([self._worst_leaves(tree, score) for score, tree in enumerate(trees)])

        for share in _STEP_SHARES:
            step = share * self._settings.learning_rate
            scores = self.scores + step * worst
            losses = losses_at(scores, self._codes, self._weight, _LOSS_POWER)
            change = np.sum(losses.values - self.losses.values, where=self._is_training)
            if change < 0:
                self.scores = scores
                self.losses = losses
                self.rounds.append([tree._replace(value=step * tree.value) for tree in trees])
                return

    def _grow(self, rows: np.typing.NDArray[np.int32], score: int) -> BinTree:
        """A tree for one score, grown on these rows and on a random sample of the features."""
        count = max(round(self._settings.column_share * len(self._features)), _FEWEST_FEATURES)
        features = np.sort(self._rng.permutation(self._features)[:count])
        slopes = self.losses.slopes[score].take(rows, axis=0)
        return grow(self._data, rows, slopes, features, self._settings.depth, _PENALTY)

    def _worst_leaves(self, tree: BinTree, score: int) -> Floats:
        """For each row, the value of the worst leaf that its box reaches in the tree."""
        found = np.empty(len(self._codes))

        def walk(part: slice) -> None:
            worst_leaves(self._data, tree, self._wants_high[score], part.start, found[part])

        in_parts(walk, len(found), _WORK_PER_ROW)
        return found
