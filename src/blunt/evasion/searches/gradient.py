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
from blunt.evasion.bracket import Bracket
from blunt.evasion.descriptions.base import Differentiable
from blunt.evasion.effort import Effort
from blunt.evasion.modules import ROWS_PER_BATCH
from blunt.evasion.searches import search
from blunt.evasion.searches.local_search import anneal

# The paper's own: the momentum, the share of steps that must gain, and when that is judged.
_MOMENTUM, _GAINING, _CHECKPOINTS = 0.25, 0.75, (0.22, 0.41, 0.57, 0.7, 0.8, 0.87, 0.93)
# Tuned by benchmarks/score_networks.py, for the default of 4,000 queries.
_STEPS, _RUNS_PER_QUERY, _MIN_RUNS, _MIN_STARTS = 50, 1 / 800, 600, 5
_CHECKED_ROWS, _CHECK_STEPS, _SEARCH_SHARE = 64, 40, 0.05
# Gradients mislead if, on so many of the rows, a short search adds so much to what they gained.
_MISLED_ROWS, _MISLED_GAIN, _MISLED_LABELS = 0.1, 0.25, 0.01


def supports(model: Any, budget: FittedBudget) -> bool:
    return isinstance(model, Differentiable)


def run(model: Differentiable, bracket: Bracket, effort: Effort) -> str:
    target, budget, rng, flaw = bracket.target, bracket.target.budget, effort.rng, None
    clean_margins = target.margins(np.arange(len(budget.points)), budget.points)
    with suppress(execution.OutOfTime):
        rows = bracket.open_rows()
        flat = _runs(model, bracket, rows, np.full(len(rows), -1), None) & bracket.open[rows]
        _runs(model, bracket, *_closest_rivals(bracket, effort.queries), rng)
        flaw = model.flaw or (f"are 0 around {flat.sum():,} rows" if flat.any() else None)
    method = "gradient" if flaw is None else "search"
    if flaw is None and (budget.domain.changing_levels or budget.domain.may_be_missing.any()):
        flaw = "say nothing of text and of missing cells"
    with suppress(execution.OutOfTime):
        if flaw is None and _is_beaten(bracket, clean_margins, effort):
            flaw = "led to weaker attacks than a short search did"
    if flaw is None:
        bracket.leave("a gradient attack proves nothing of a network")
        return "gradient"
    search.run(None, bracket, effort)
    bracket.leave(f"the model's gradients {flaw}, so a search followed, which proves nothing")
    return method


def _closest_rivals(bracket: Bracket, queries: int) -> tuple[Indices, Indices]:
    """Rows and rivals for further runs. With few classes, a pair gets several starts."""
    target, rows = bracket.target, bracket.open_rows()
    if not len(rows):
        return rows, rows
    scores = target.scores(rows, bracket.points[rows])
    own = np.arange(len(rows)), target.truth[rows]
    leads = scores[own][:, None] - scores
    leads[own] = np.inf
    if not bracket.labels_only:  # every row counts alike
        leads = np.where(leads == np.inf, np.inf, leads.argsort(axis=1).argsort(axis=1))
    starts = -(-_MIN_STARTS // (target.classes - 1))
    pairs = np.repeat(np.argsort(leads, axis=None, kind="stable")[: leads.size - len(rows)], starts)
    place, rival = np.divmod(
        pairs[: max(int(_RUNS_PER_QUERY * queries * len(rows)), _MIN_RUNS)], target.classes
    )
    return rows[place], rival


def _runs(
    model: Differentiable,
    bracket: Bracket,
    rows: Indices,
    rivals: Indices,
    rng: np.random.Generator | None,
) -> Flags:
    """From the rows, or with `rng` from random starts. Returns which showed no gradient."""
    budget, flat = bracket.target.budget, np.zeros(len(rows), dtype=bool)
    for first in range(0, len(rows), ROWS_PER_BATCH):
        progress.report("following the gradient", first / len(rows))
        part = first + np.flatnonzero(bracket.open[rows[first : first + ROWS_PER_BATCH]])
        starts = budget.points[rows[part]]
        if rng is not None:
            starts += rng.random((len(part), 1)) * np.nan_to_num(
                budget.sampler.sample(rows[part], rng) - starts
            )
        if len(part):
            flat[part] = _ascend(model, bracket, rows[part], rivals[part], starts)
    return flat


def _ascend(
    model: Differentiable, bracket: Bracket, rows: Indices, rivals: Indices, points: Floats
) -> Flags:
    """A rival of -1 stands for all."""
    budget, count = bracket.target.budget, len(rows)
    relaxed, origin, truth = budget.relaxed(), budget.points[rows], bracket.target.truth[rows]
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
                bracket.offer(rows[live], budget.geometry.maximise(rows[live], gradient))
            if bracket.labels_only and (won := live[objective.is_wrong]).size:
                bracket.offer(
                    rows[won],
                    budget.geometry.project(rows[won], points[objective.is_wrong]),
                    ask=True,
                )
            if not (left := bracket.open[rows[live]] & ~flat[live]).all():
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
            bracket.offer(rows, budget.geometry.maximise(rows, moves))
        # Where the model is linear, this is the optimum, which the steps only approach.
        bracket.offer(rows, budget.geometry.maximise(rows, best_gradient))
        bracket.offer(rows, budget.geometry.project(rows, best), ask=True)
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


def _is_beaten(bracket: Bracket, clean_margins: Floats, effort: Effort) -> bool:
    rows, rng = bracket.open_rows(), effort.rng
    near = rows[np.argsort(bracket.margins[rows], kind="stable")[:_CHECKED_ROWS]]
    if not len(near):
        return False
    before = bracket.margins[near]
    starts = np.concatenate([bracket.points[near], bracket.target.budget.sampler.sample(near, rng)])
    anneal(bracket, np.tile(near, 2), starts, _CHECK_STEPS, rng)
    added = before - bracket.margins[near] > _MISLED_GAIN * (clean_margins[near] - before)
    is_suspect = bracket.lost[near].mean() > _MISLED_ROWS / 2 or added.mean() > _MISLED_ROWS
    if not (is_suspect and bracket.labels_only):
        return bool(is_suspect)
    # Lower margins are no reason for a long search, unless they change labels.
    search.search_locally(bracket, int(_SEARCH_SHARE * effort.queries) + 1, effort)
    return bool(bracket.lost[rows].mean() > _MISLED_LABELS)
