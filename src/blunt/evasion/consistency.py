"""Checks a description against the user's own model, and so learns where its threshold is."""

import numpy as np

from blunt._runtime.pacing import paced
from blunt._types import Floats, Indices
from blunt.evasion.bracket import RIGHT, WRONG
from blunt.evasion.descriptions.base import Solvable, Unrecognised
from blunt.evasion.solvers.pairs import ClassPairs
from blunt.evasion.target import Target, comparable

_RESPONSE_ROUNDING = 1e-6  # a float32 sigmoid is monotone only to about this
_SURE_LEAD = 1e-9  # among several classes, a rival that leads by this much is predicted

# How hard a description is checked. Chosen by hand, to cost less than the solve.
_STILL_ROWS = 500  # of each predicted class, among the rows that do not move
_RANDOM_PROBES = 2000
_PROBES_PER_ROW = 50
_FIRST_PART = 2000  # points that are checked whatever the time


class ConsistencyCheck:
    """Every point so far on which the description and the outermost model were both asked.

    With two classes, the model's response must be a monotone function of the described score. So
    links, calibrators and thresholds need no description: the points bracket them.
    """

    def __init__(self, description: Solvable, target: Target, *, labels_only: bool) -> None:
        self.target = target
        self._description = description
        self._labels_only = labels_only
        self._scores = np.zeros(0)  # the raw score of class 1, less that of class 0
        self._roundings = np.zeros(0)  # how far each may be from the model's own
        self._responses = np.zeros(0)  # the predicted class, or the model's margin for class 1
        self._direction = 0  # 1 if the response rises with the score, -1 if it falls, 0 if unknown

    def check_widely(self, rng: np.random.Generator) -> None:
        """Check the rows that move, a sample of the others, and moves on and inside the budget."""
        target = self.target
        budget = target.budget
        is_attacked = target.can_move & (budget.data.weight > 0)
        if self._labels_only:
            is_attacked &= target.clean_predictions == target.truth
        attacked = np.flatnonzero(is_attacked)
        if not len(attacked):
            return
        clean = np.union1d(np.flatnonzero(target.can_move), self._still_sample(rng))
        self._check_all(clean, budget.points[clean])
        probed, probes = self._description.probes(rng)
        self._check_all(probed, probes)
        count = min(_RANDOM_PROBES, _PROBES_PER_ROW * len(attacked))
        some = np.resize(rng.permutation(attacked), count)
        self.check(some, budget.sampler.sample(some, rng))
        low, high = budget.geometry.bounding_box(some)
        inside = low + rng.random(low.shape) * (high - low)
        self.check(some, budget.geometry.project(some, inside))

    def check(self, rows: Indices, points: Floats) -> Floats:
        """Raises `Unrecognised` on a difference. Returns margins, as a `Bracket` bounds them."""
        if not len(rows):
            return np.zeros(0)
        target = self.target
        raw, rounding = self._description.raw(rows, points)
        error = np.abs(self._description.own_raw(rows, points) - raw).max(axis=1)
        if not (error <= rounding).all():
            raise _differs("its scores")
        if target.classes == 2 and not self._labels_only:
            margins = target.margins(rows, points)
            self._record(raw, rounding, np.where(target.truth[rows] == 1, margins, -margins))
            return margins
        predicted = target.predictions(rows, points)
        if target.classes == 2:
            self._record(raw, rounding, predicted.astype(np.float64))
        elif (raw[np.arange(len(rows)), predicted] < raw.max(axis=1) - rounding).any():
            raise _differs("its labels")
        return np.where(predicted == target.truth[rows], RIGHT, WRONG)

    def class_pairs(self, rows: Indices) -> ClassPairs:
        """The problems whose solutions include each row's worst case."""
        target = self.target
        truth = target.truth[rows]
        if target.classes > 2:
            place, rival = np.nonzero(truth[:, None] != np.arange(target.classes))
            own = truth[place]
        else:
            # Until the direction is known, the score is pushed both ways.
            directions = [self._direction] if self._direction else [1, -1]
            place = np.tile(np.arange(len(rows)), len(directions))
            own = np.concatenate([truth if sign > 0 else 1 - truth for sign in directions])
            rival = 1 - own
        prune_below, stop_at = self._limits(truth[place], own)
        return ClassPairs(
            rows=rows[place],
            own=own,
            rival=rival,
            prune_below=prune_below,
            stop_at=stop_at,
            with_ties=self._labels_only or target.response == "rank",
        )

    def least_margins(self, pairs: ClassPairs, bound: Floats) -> Floats:
        """For each pair of two classes, the margin at a point that gains more than its bound."""
        responses = np.empty(len(bound))
        for own in (0, 1):
            sure_gains = self._gains_against(own) - self._roundings
            order = np.argsort(sure_gains)
            these = pairs.own == own
            first_beyond = np.searchsorted(sure_gains[order], bound[these])
            responses[these] = np.append(self._responses[order], np.nan)[first_beyond]
        margins = np.where(self.target.truth[pairs.rows] == 1, responses, -responses)
        return np.where(np.isnan(margins), -np.inf, margins)

    def _check_all(self, rows: Indices, points: Floats) -> None:
        """Raises `OutOfTime` if the time limit does not allow it."""
        for part in paced(len(rows), _FIRST_PART, len(rows), needs_all=True):
            self.check(rows[part], points[part])

    def _still_sample(self, rng: np.random.Generator) -> Indices:
        """Rows that do not move, from each side of the threshold."""
        target = self.target
        still = rng.permutation(np.flatnonzero(~target.can_move))
        sides = (target.clean_predictions if self._labels_only else target.truth)[still]
        samples = [still[sides == side][:_STILL_ROWS] for side in range(target.classes)]
        return np.concatenate(samples)

    def _limits(self, truth: Indices, own: Indices) -> tuple[Floats, Floats]:
        """For each pair, a gain that surely keeps the label, and one that surely changes it."""
        prune_below = np.full(len(own), -np.inf)
        stop_at = np.full(len(own), np.inf)
        if not self._labels_only:
            return prune_below, stop_at
        if self.target.classes > 2:
            return np.zeros(len(own)), np.full(len(own), _SURE_LEAD)
        for label, side in np.ndindex(2, 2):
            is_right = self._responses == label
            if self._direction or is_right.all():
                gains = self._gains_against(side)
                these = (truth == label) & (own == side)
                prune_below[these] = (gains - self._roundings)[is_right].max(initial=-np.inf)
                least_wrong = (gains + self._roundings)[~is_right].min(initial=np.inf)
                stop_at[these] = np.nextafter(least_wrong, np.inf)
        return prune_below, stop_at

    def _gains_against(self, own: int) -> Floats:
        """At each point, how far the other class's raw score leads that of `own`."""
        return self._scores if own == 0 else -self._scores

    def _record(self, raw: Floats, rounding: Floats, responses: Floats) -> None:
        self._scores = np.append(self._scores, raw[:, 1] - raw[:, 0])
        self._roundings = np.append(self._roundings, rounding)
        self._responses = np.append(self._responses, responses)
        rises = self._is_monotone(1)
        falls = self._is_monotone(-1)
        if not (rises or falls):
            raise _differs("its predictions")
        if rises and falls:
            self._direction = 0
        else:
            self._direction = 1 if rises else -1

    def _is_monotone(self, sign: int) -> bool:
        """Whether no point responds less than one whose score is surely lower."""
        responses = sign * comparable(self._responses, self.target.response)
        at_most = self._scores + self._roundings
        order = np.argsort(at_most)
        highest_so_far = np.append(-np.inf, np.maximum.accumulate(responses[order]))
        surely_lower = np.searchsorted(at_most[order], self._scores - self._roundings)
        slack = _RESPONSE_ROUNDING * np.maximum(np.abs(responses), 1)
        return bool((highest_so_far[surely_lower] <= responses + slack).all())


def _differs(what: str) -> Unrecognised:
    return Unrecognised(f"the model, as it was read, does not give {what} on some moved rows")
