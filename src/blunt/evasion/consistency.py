"""Checks a description against the user's own model, and so learns where its threshold is.

A *score* here is the description's raw score of class 1, less that of class 0. A *response* is what
the model itself says: its predicted class, or its margin for class 1.
"""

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
_FIRST_PART = 2000  # this many points are checked even if time has run out


class ConsistencyCheck:
    """Compares a description with the whole model, and remembers the points that it compared.

    With two classes, the model's response must be a monotone function of the described score. So
    links, calibrators and thresholds need no description: the remembered points show between which
    scores the response changes.
    """

    def __init__(self, description: Solvable, target: Target, *, labels_only: bool) -> None:
        self.target = target
        self._description = description
        self._labels_only = labels_only
        # These three have an entry for each point checked so far, if there are two classes.
        self._scores = np.zeros(0)
        self._roundings = np.zeros(0)  # how far each score may be from the model's own
        self._responses = np.zeros(0)
        self._direction = 0  # 1 if the response rises with the score, -1 if it falls, 0 if unknown

    def check_widely(self, rng: np.random.Generator) -> None:
        """Check the clean rows, the description's own probes, and random moves.

        Of the rows that cannot move, only a sample is checked. The random moves end both on the
        edge of the budget and inside it.
        """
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
        sampled = np.resize(rng.permutation(attacked), count)
        self.check(sampled, budget.sampler.sample(sampled, rng))
        low, high = budget.geometry.bounding_box(sampled)
        inside = low + rng.random(low.shape) * (high - low)
        self.check(sampled, budget.geometry.project(sampled, inside))

    def check(self, rows: Indices, points: Floats) -> Floats:
        """Raise `Unrecognised` if the description and the model differ at one of these points.

        Returns the model's margins there. If only labels count, or if there are more than two
        classes, those are `RIGHT` or `WRONG`.
        """
        if not len(rows):
            return np.zeros(0)
        target = self.target
        raw, rounding = self._description.raw(rows, points)
        error = np.abs(self._description.own_raw(rows, points) - raw).max(axis=1)
        if not (error <= rounding).all():
            raise _differs("its scores")
        if target.n_classes == 2 and not self._labels_only:
            margins = target.margins(rows, points)
            self._record(raw, rounding, np.where(target.truth[rows] == 1, margins, -margins))
            return margins
        predicted = target.predictions(rows, points)
        if target.n_classes == 2:
            self._record(raw, rounding, predicted.astype(np.float64))
        else:
            raw_of_predicted = raw[np.arange(len(rows)), predicted]
            if (raw_of_predicted < raw.max(axis=1) - rounding).any():
                raise _differs("its labels")
        return np.where(predicted == target.truth[rows], RIGHT, WRONG)

    def class_pairs(self, rows: Indices) -> ClassPairs:
        """The solver's problems for these rows: one for each class that may gain on a row's own."""
        target = self.target
        truth = target.truth[rows]
        if target.n_classes > 2:
            place, rival = np.nonzero(truth[:, None] != np.arange(target.n_classes))
            own = truth[place]
        else:
            # Until the direction is known, the score is pushed both ways.
            directions = [self._direction] if self._direction else [1, -1]
            place = np.tile(np.arange(len(rows)), len(directions))
            own = np.concatenate([truth if sign > 0 else 1 - truth for sign in directions])
            rival = 1 - own
        prune_below, stop_at = self._gain_limits(truth[place], own)
        return ClassPairs(
            rows=rows[place],
            own=own,
            rival=rival,
            prune_below=prune_below,
            stop_at=stop_at,
            with_ties=self._labels_only or target.response == "rank",
        )

    def least_margins(self, pairs: ClassPairs, bound: Floats) -> Floats:
        """A lower bound on the margin of each pair, from the solver's `bound` on its gain.

        The response is monotone, so no attack does better than a checked point that surely gains at
        least as much as `bound`. Without such a point the result is minus infinity. This is only
        for two classes.
        """
        responses = np.empty(len(bound))
        for own in (0, 1):
            sure_gains = self._gains_against(own) - self._roundings
            order = np.argsort(sure_gains)
            these = pairs.own == own
            first_beyond = np.searchsorted(sure_gains[order], bound[these])
            responses_or_nan = np.append(self._responses[order], np.nan)
            responses[these] = responses_or_nan[first_beyond]
        margins = np.where(self.target.truth[pairs.rows] == 1, responses, -responses)
        return np.where(np.isnan(margins), -np.inf, margins)

    def _check_all(self, rows: Indices, points: Floats) -> None:
        """`check` in batches. Raises `OutOfTime` if the time limit does not allow them all."""
        for part in paced(len(rows), _FIRST_PART, len(rows), needs_all=True):
            self.check(rows[part], points[part])

    def _still_sample(self, rng: np.random.Generator) -> Indices:
        """Some rows of each class that cannot move. If only labels count, of each prediction."""
        target = self.target
        still = rng.permutation(np.flatnonzero(~target.can_move))
        classes = target.clean_predictions if self._labels_only else target.truth
        samples = [
            still[classes[still] == label][:_STILL_ROWS] for label in range(target.n_classes)
        ]
        return np.concatenate(samples)

    def _gain_limits(self, truth: Indices, own: Indices) -> tuple[Floats, Floats]:
        """For each pair, a gain that surely keeps the label, and one that surely changes it.

        These are `prune_below` and `stop_at`. With two classes, they come from the checked points
        on either side of the model's threshold.
        """
        prune_below = np.full(len(own), -np.inf)
        stop_at = np.full(len(own), np.inf)
        if not self._labels_only:
            return prune_below, stop_at
        if self.target.n_classes > 2:
            return np.zeros(len(own)), np.full(len(own), _SURE_LEAD)
        for label, side in np.ndindex(2, 2):
            is_right = self._responses == label
            # While the direction is unknown, the points help only if they all have this label.
            if self._direction != 0 or is_right.all():
                gains = self._gains_against(side)
                these = (truth == label) & (own == side)
                prune_below[these] = (gains - self._roundings)[is_right].max(initial=-np.inf)
                least_wrong = (gains + self._roundings)[~is_right].min(initial=np.inf)
                stop_at[these] = np.nextafter(least_wrong, np.inf)
        return prune_below, stop_at

    def _gains_against(self, own: int) -> Floats:
        """At each checked point, how far the other class's raw score leads that of `own`."""
        return self._scores if own == 0 else -self._scores

    def _record(self, raw: Floats, rounding: Floats, responses: Floats) -> None:
        """Remember these points, and raise `Unrecognised` if the response is no longer monotone."""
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
        """Whether the response, times `sign`, never falls where the score surely rises."""
        responses = sign * comparable(self._responses, self.target.response)
        at_most = self._scores + self._roundings
        order = np.argsort(at_most)
        highest_so_far = np.append(-np.inf, np.maximum.accumulate(responses[order]))
        n_surely_lower = np.searchsorted(at_most[order], self._scores - self._roundings)
        slack = _RESPONSE_ROUNDING * np.maximum(np.abs(responses), 1)
        return bool((highest_so_far[n_surely_lower] <= responses + slack).all())


def _differs(what: str) -> Unrecognised:
    return Unrecognised(f"the model, as it was read, does not give {what} on some moved rows")
