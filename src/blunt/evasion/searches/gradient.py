"""Auto-PGD (Croce and Hein 2020), with a search as its check.

Projected gradient ascent with momentum, whose step halves, from the best point so far, whenever it
stops making progress. The first run is against all other classes, as with the cross-entropy. Later
ones are each against one rival, for the rows and rivals that came closest.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.special import softmax

from blunt._runtime import execution, progress
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.descriptions.base import Differentiable
from blunt.evasion.effort import Effort, Outcome
from blunt.evasion.modules import ROWS_PER_BATCH
from blunt.evasion.searches import search
from blunt.evasion.searches.local_search import anneal
from blunt.evasion.worst import WorstSoFar

# The paper's own: the momentum, the share of steps that must gain, and when that is judged.
_MOMENTUM, _GAINING, _CHECKPOINTS = 0.25, 0.75, (0.22, 0.41, 0.57, 0.7, 0.8, 0.87, 0.93)
# Tuned by benchmarks/score_networks.py, for the default of 4,000 queries.
_STEPS, _RUNS_PER_QUERY, _MIN_RUNS, _MIN_STARTS = 50, 1 / 800, 600, 5
_CHECKED_ROWS, _CHECK_STEPS, _SEARCH_SHARE = 64, 40, 0.05
# Gradients mislead if, on so many of the rows, a short search adds so much to what they gained.
_MISLED_ROWS, _MISLED_GAIN, _MISLED_LABELS = 0.1, 0.25, 0.01


def supports(model: Any, budget: FittedBudget) -> bool:
    return isinstance(model, Differentiable)


def run(model: Differentiable, worst: WorstSoFar, effort: Effort) -> Outcome:
    target, budget, rng, flaw = worst.target, worst.target.budget, effort.rng, None
    clean_margins = target.margins(np.arange(len(budget.points)), budget.points)
    with suppress(execution.OutOfTime):
        rows = worst.open_rows()
        flat = _runs(model, worst, rows, np.full(len(rows), -1), None) & worst.open[rows]
        _runs(model, worst, *_closest_rivals(worst, effort.queries), rng)
        flaw = model.flaw or (f"are 0 around {flat.sum():,} rows" if flat.any() else None)
    method = "gradient" if flaw is None else "search"
    if flaw is None and (budget.domain.changing_levels or budget.domain.may_be_missing.any()):
        flaw = "say nothing of text and of missing cells"
    with suppress(execution.OutOfTime):
        if flaw is None and _is_beaten(worst, clean_margins, effort):
            flaw = "led to weaker attacks than a short search did"
    if flaw is None:
        return Outcome("gradient", "a gradient attack proves nothing of a network")
    search.run(None, worst, effort)
    return Outcome(
        method, f"the model's gradients {flaw}, so a search followed, which proves nothing"
    )


def _closest_rivals(worst: WorstSoFar, queries: int) -> tuple[Indices, Indices]:
    """Rows and rivals for further runs. With few classes, a pair gets several starts."""
    target, rows = worst.target, worst.open_rows()
    if not len(rows):
        return rows, rows
    scores = target.scores(rows, worst.points[rows])
    own = np.arange(len(rows)), target.truth[rows]
    leads = scores[own][:, None] - scores
    leads[own] = np.inf
    if not worst.labels_only:  # every row counts alike
        leads = np.where(leads == np.inf, np.inf, leads.argsort(axis=1).argsort(axis=1))
    starts = -(-_MIN_STARTS // (target.classes - 1))
    pairs = np.repeat(np.argsort(leads, axis=None, kind="stable")[: leads.size - len(rows)], starts)
    place, rival = np.divmod(
        pairs[: max(int(_RUNS_PER_QUERY * queries * len(rows)), _MIN_RUNS)], target.classes
    )
    return rows[place], rival


def _runs(
    model: Differentiable,
    worst: WorstSoFar,
    rows: Indices,
    rivals: Indices,
    rng: np.random.Generator | None,
) -> Flags:
    """From the rows, or with `rng` from random starts. Returns which showed no gradient."""
    budget, flat = worst.target.budget, np.zeros(len(rows), dtype=bool)
    for first in range(0, len(rows), ROWS_PER_BATCH):
        progress.report("following the gradient", first / len(rows))
        part = first + np.flatnonzero(worst.open[rows[first : first + ROWS_PER_BATCH]])
        starts = budget.points[rows[part]]
        if rng is not None:
            starts += rng.random((len(part), 1)) * np.nan_to_num(
                budget.sampler.sample(rows[part], rng) - starts
            )
        if len(part):
            flat[part] = _ascend(model, worst, rows[part], rivals[part], starts)
    return flat


def _ascend(
    model: Differentiable, worst: WorstSoFar, rows: Indices, rivals: Indices, points: Floats
) -> Flags:
    """A rival of -1 stands for all."""
    budget, count = worst.target.budget, len(rows)
    relaxed, origin, truth = budget.relaxed(), budget.points[rows], worst.target.truth[rows]
    best, best_gradient, previous = points.copy(), np.zeros_like(points), points.copy()
    best_gain, last_gain, gain_at_check = np.full((3, count), -np.inf)
    step, rises = np.full((count, 1), 2.0), np.zeros(count)
    flat, live = np.ones(count, dtype=bool), np.arange(count)
    checkpoints = [0, *(round(share * _STEPS) for share in _CHECKPOINTS)]
    try:
        for k in range(_STEPS):
            execution.check_time()
            objective = _Objective(truth[live], rivals[live])
            gradient = model.gradient(rows[live], points, objective)
            gain, flat[live] = objective.gain, flat[live] & ~gradient.any(axis=1)
            better = gain >= best_gain[live]
            best[live[better]], best_gradient[live[better]] = points[better], gradient[better]
            rises[live] += gain > last_gain[live]
            best_gain[live], last_gain[live] = np.maximum(best_gain[live], gain), gain
            if k in checkpoints[1:]:
                span = k - checkpoints[checkpoints.index(k) - 1]
                stalled = (rises[live] < _GAINING * span) | (best_gain[live] <= gain_at_check[live])
                step[live[stalled]] /= 2
                points[stalled] = best[live[stalled]]
                gradient[stalled] = best_gradient[live[stalled]]
                rises[:], gain_at_check = 0, best_gain.copy()
            if budget.is_discrete:  # rounding would undo moves that are spread thinly
                worst.offer(rows[live], budget.geometry.maximise(rows[live], gradient))
            if worst.labels_only and (won := live[objective.is_wrong]).size:
                worst.offer(
                    rows[won],
                    budget.geometry.project(rows[won], points[objective.is_wrong]),
                    ask=True,
                )
            if not (left := worst.open[rows[live]] & ~flat[live]).all():
                live, points = live[left], points[left]
                previous, gradient = previous[left], gradient[left]
            if not len(live):
                break
            ahead = relaxed.geometry.project(
                rows[live],
                points + step[live] * relaxed.geometry.steepest(rows[live], points, gradient),
            )
            momentum = _MOMENTUM * (k > 0)
            ahead += momentum * (2 * points - ahead - previous)
            previous, points = points, relaxed.geometry.project(rows[live], ahead)
    finally:
        if budget.is_discrete:
            moves = np.nan_to_num(best - origin) * budget.inverse_scale**2
            worst.offer(rows, budget.geometry.maximise(rows, moves))
        # Where the model is linear, this is the optimum, which the steps only approach.
        worst.offer(rows, budget.geometry.maximise(rows, best_gradient))
        worst.offer(rows, budget.geometry.project(rows, best), ask=True)
    return flat


class _Objective:
    """Turns scores into weights for the gradient, and keeps what they showed."""

    def __init__(self, truth: Indices, rivals: Indices) -> None:
        self._own, self._rivals = (np.arange(len(truth)), truth), rivals
        self.gain, self.is_wrong = np.zeros(len(truth)), np.zeros(len(truth), dtype=bool)

    def __call__(self, scores: Floats) -> Floats:
        others = np.clip(scores, -1e300, 1e300)
        own, others[self._own] = others[self._own], -np.inf
        weights = softmax(others, axis=1)
        aimed = np.flatnonzero(self._rivals >= 0)
        weights[aimed] = np.arange(scores.shape[1]) == self._rivals[aimed, None]
        self.gain, self.is_wrong = others.max(axis=1) - own, others.max(axis=1) > own
        self.gain[aimed] = others[aimed, self._rivals[aimed]] - own[aimed]
        weights[self._own] = -1
        return np.asarray(weights)


def _is_beaten(worst: WorstSoFar, clean_margins: Floats, effort: Effort) -> bool:
    rows, rng = worst.open_rows(), effort.rng
    near = rows[np.argsort(worst.margins[rows], kind="stable")[:_CHECKED_ROWS]]
    if not len(near):
        return False
    before = worst.margins[near]
    starts = np.concatenate([worst.points[near], worst.target.budget.sampler.sample(near, rng)])
    anneal(worst, np.tile(near, 2), starts, _CHECK_STEPS, rng)
    added = before - worst.margins[near] > _MISLED_GAIN * (clean_margins[near] - before)
    is_suspect = worst.lost[near].mean() > _MISLED_ROWS / 2 or added.mean() > _MISLED_ROWS
    if not (is_suspect and worst.labels_only):
        return bool(is_suspect)
    # Lower margins are no reason for a long search, unless they change labels.
    search.search_locally(worst, int(_SEARCH_SHARE * effort.queries) + 1, effort)
    return bool(worst.lost[rows].mean() > _MISLED_LABELS)
