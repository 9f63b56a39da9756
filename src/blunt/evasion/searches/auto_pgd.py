"""Auto-PGD (Croce and Hein 2020).

Projected gradient ascent with momentum. Whenever it stops making progress, it halves its step and
goes back to the best point so far.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from blunt._runtime import execution
from blunt._types import Flags, Floats, Indices
from blunt.evasion.bracket import Bracket
from blunt.evasion.descriptions.base import Differentiable
from blunt.evasion.searches.chain_rule import through_derived_columns
from blunt.evasion.searches.mending import RuleMender

ALL_RIVALS = -1  # stands for a rival class, in an ascent against all the other classes

_STEPS = 50  # tuned by benchmarks/score_networks.py
# The rest are the paper's own.
_FIRST_STEP = 2.0  # in multiples of the radius
_MOMENTUM = 0.25
_RISING_SHARE = 0.75  # an ascent has stalled if fewer of the steps between two checkpoints gain
_CHECKPOINTS = [round(share * _STEPS) for share in (0, 0.22, 0.41, 0.57, 0.7, 0.8, 0.87, 0.93)]
_STEPS_BEFORE = {checkpoint: checkpoint - earlier for earlier, checkpoint in pairwise(_CHECKPOINTS)}


class AutoPgd:
    """Runs one ascent from each start, to raise a rival's score above that of the row's class.

    Every array has an entry for each ascent. In the methods, `live` has the positions of the
    ascents that are still running.
    """

    def __init__(
        self,
        model: Differentiable,
        bracket: Bracket,
        rows: Indices,
        rivals: Indices,
        starts: Floats,
    ) -> None:
        self._model = model
        self._bracket = bracket
        self._budget = bracket.target.budget
        # The steps need small moves that add up, so they are not whole and take no action.
        self._relaxed = replace(self._budget.relaxed(), actions=())
        self._mender = RuleMender(self._relaxed)
        self._rows = rows
        self._rivals = rivals
        if self._budget.is_tied:
            starts = self._relaxed.geometry.project(rows, starts)
        self._starts = starts
        self._best_points = starts.copy()
        self._best_gradients = np.zeros_like(starts)
        self._best_gains = np.full(len(rows), -np.inf)
        self._best_gains_at_checkpoint = self._best_gains.copy()
        self._last_gains = self._best_gains.copy()
        self._rises = np.zeros(len(rows), dtype=np.int64)  # since the last checkpoint
        self._step_sizes = np.full((len(rows), 1), _FIRST_STEP)
        self._is_flat = np.ones(len(rows), dtype=bool)

    def run(self) -> Flags:
        """Offer the attacks to the bracket, and return which ascents saw no gradient."""
        try:
            self._iterate()
        finally:  # also when time runs out
            self._offer_best()
        return self._is_flat

    def _iterate(self) -> None:
        live = np.arange(len(self._rows))
        points = self._starts
        previous = points.copy()
        for step in range(_STEPS):
            execution.check_time()
            rows = self._rows[live]
            objective = _Objective(self._bracket.target.truth[rows], self._rivals[live])
            gradients = self._model.gradient(rows, points, objective)
            gradients = through_derived_columns(self._budget, rows, points, gradients)
            self._record(live, points, gradients, objective.gains)
            if step in _STEPS_BEFORE:
                stalled = self._halve_stalled_steps(live, _STEPS_BEFORE[step])
                points[stalled] = self._best_points[live[stalled]]
                gradients[stalled] = self._best_gradients[live[stalled]]
            self._offer_progress(rows, points, gradients, objective.is_wrong)
            goes_on = self._bracket.open[rows] & ~self._is_flat[live]
            if not goes_on.all():
                live = live[goes_on]
                points = points[goes_on]
                previous = previous[goes_on]
                gradients = gradients[goes_on]
            if not len(live):
                return
            momentum = _MOMENTUM if step > 0 else 0.0
            advanced = self._advance(live, points, previous, gradients, momentum)
            previous = points
            points = advanced

    def _record(self, live: Indices, points: Floats, gradients: Floats, gains: Floats) -> None:
        """Update each live ascent's best point, its count of rises, and whether it is flat."""
        is_best = gains >= self._best_gains[live]
        self._best_points[live[is_best]] = points[is_best]
        self._best_gradients[live[is_best]] = gradients[is_best]
        self._best_gains[live] = np.maximum(self._best_gains[live], gains)
        self._rises[live[gains > self._last_gains[live]]] += 1
        self._last_gains[live] = gains
        self._is_flat[live] &= ~gradients.any(axis=1)

    def _halve_stalled_steps(self, live: Indices, steps_taken: int) -> Flags:
        """Halve the step of each ascent that stalled since the last checkpoint, and say which."""
        seldom_rose = self._rises[live] < _RISING_SHARE * steps_taken
        no_better = self._best_gains[live] <= self._best_gains_at_checkpoint[live]
        stalled: Flags = seldom_rose | no_better
        self._step_sizes[live[stalled]] /= 2
        self._rises[:] = 0
        self._best_gains_at_checkpoint = self._best_gains.copy()
        return stalled

    def _advance(
        self, live: Indices, points: Floats, previous: Floats, gradients: Floats, momentum: float
    ) -> Floats:
        """The next points: a projected step along the gradient, and then one of momentum."""
        rows = self._rows[live]
        geometry = self._relaxed.geometry
        ahead = points + self._step_sizes[live] * geometry.steepest(rows, points, gradients)
        if self._mender.conditions:
            self._slide_along_rules(rows, ahead, gradients)
        ahead = geometry.project(rows, ahead)
        ahead += momentum * (2 * points - ahead - previous)
        return geometry.project(rows, ahead)

    def _slide_along_rules(self, rows: Indices, points: Floats, gradients: Floats) -> None:
        """Project in turn onto the rules and onto the radius, in place.

        `project` alone would stop at a rule, however much could be gained along it.
        """
        budget = self._relaxed
        if budget.norm_name == "l2":
            unit_losses = np.broadcast_to(budget.inverse_scale, points.shape)
        else:  # a step's size says nothing of its gain here, so the least useful cell gives way
            unit_losses = np.abs(gradients)
        self._mender.by_all_cells(rows, points, unit_losses)
        budget.untied().geometry.project(rows, points)
        self._mender.by_all_cells(rows, points, unit_losses)

    def _offer_progress(
        self, rows: Indices, points: Floats, gradients: Floats, is_wrong: Flags
    ) -> None:
        """Offer the points that look wrong, and for a discrete budget each gradient's best move."""
        geometry = self._budget.geometry
        if self._budget.is_discrete:  # rounding would undo moves that are spread thinly
            self._bracket.offer(rows, geometry.maximise(rows, gradients))
        if self._bracket.labels_only and is_wrong.any():
            wrong_rows = rows[is_wrong]
            self._bracket.offer(
                wrong_rows, geometry.project(wrong_rows, points[is_wrong]), ask=True
            )

    def _offer_best(self) -> None:
        """Offer each ascent's best point, and the points on the budget's edge that it suggests."""
        budget = self._budget
        rows = self._rows
        if budget.is_discrete:
            moves = np.nan_to_num(self._best_points - budget.points[rows])
            direction = moves * budget.inverse_scale**2
            self._bracket.offer(rows, budget.geometry.maximise(rows, direction))
        # Where the model is linear, this is the optimum, which the steps only approach.
        self._bracket.offer(rows, budget.geometry.maximise(rows, self._best_gradients))
        self._bracket.offer(rows, budget.geometry.project(rows, self._best_points), ask=True)


class _Objective:
    """Gives the weight of each class's score in the gradient.

    A call also records the `gains` that the ascent maximises, and where the model `is_wrong`.
    """

    def __init__(self, truth: Indices, rivals: Indices) -> None:
        self._own = np.arange(len(truth)), truth
        self._rivals = rivals
        self.gains = np.zeros(len(truth))
        self.is_wrong = np.zeros(len(truth), dtype=bool)

    def __call__(self, scores: Floats) -> Floats:
        other_scores = np.clip(scores, -1e300, 1e300)
        own_scores = other_scores[self._own]
        other_scores[self._own] = -np.inf
        self.gains = other_scores.max(axis=1) - own_scores
        self.is_wrong = self.gains > 0
        weights = softmax(other_scores, axis=1)
        aimed = np.flatnonzero(self._rivals != ALL_RIVALS)
        rivals = self._rivals[aimed]
        self.gains[aimed] = other_scores[aimed, rivals] - own_scores[aimed]
        weights[aimed] = 0
        weights[aimed, rivals] = 1
        weights[self._own] = -1
        return np.asarray(weights)
