"""Projected gradient descent on the margin (Madry et al. 2018), with a search as its check."""

from typing import Any

import numpy as np

from blunt._runtime import progress
from blunt._types import Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.attacks import search
from blunt.evasion.attacks.base import Effort, Outcome
from blunt.evasion.attacks.local_search import anneal
from blunt.evasion.models.base import Differentiable
from blunt.evasion.modules import ROWS_PER_BATCH
from blunt.evasion.worst import WorstSoFar

# Tuned by benchmarks/robust_networks.py.
_STEPS, _RANDOM_STARTS, _MAX_RIVALS = 40, 4, 9
_CHECKED_ROWS, _CHECK_STEPS = 256, 40
# Gradients mislead if, on so many of the rows, a short search adds so much to what they gained.
_MISLED_ROWS, _MISLED_GAIN = 0.1, 0.25


def supports(model: Any, budget: FittedBudget) -> bool:
    return isinstance(model, Differentiable)


def run(model: Differentiable, worst: WorstSoFar, effort: Effort) -> Outcome:
    """Run against each of the nearest rivals, and then from random starts."""
    target, budget, rng = worst.target, worst.target.budget, effort.rng
    everyone = np.arange(len(budget.points))
    clean_margins, flat = (
        target.margins(everyone, budget.points),
        np.zeros(len(everyone), dtype=bool),
    )
    rivals = min(target.classes - 1, _MAX_RIVALS)
    for run in range(runs := rivals + _RANDOM_STARTS):
        waiting = worst.open_rows()
        for start in range(0, len(waiting), ROWS_PER_BATCH):
            progress.report("following the gradient", (run + start / len(waiting)) / runs)
            rows = waiting[start : start + ROWS_PER_BATCH]
            flat[rows] = _descend(model, worst, rows, run % rivals, rng if run >= rivals else None)
    flaw = model.flaw
    if flaw is None and (flat & worst.open).any():
        flaw = f"are 0 around {(flat & worst.open).sum():,} rows"
    method = "gradient" if flaw is None else "search"
    if flaw is None and (budget.free_levels or budget.may_be_missing.any()):
        flaw = "say nothing of text and of missing cells"
    if flaw is None and _is_beaten(worst, clean_margins, rng):
        flaw = "led to weaker attacks than a short search did"
    if flaw is None:
        return Outcome("gradient", "a gradient attack proves nothing of a network")
    search.run(None, worst, effort)
    return Outcome(
        method, f"the model's gradients {flaw}, so a search followed, which proves nothing"
    )


def _descend(
    model: Differentiable,
    worst: WorstSoFar,
    rows: Indices,
    rank: int,
    rng: np.random.Generator | None,
) -> Any:
    """From the rows, or with `rng` from random starts. Returns which rows showed no gradient."""
    target, budget = worst.target, worst.target.budget
    relaxed, each = budget.relaxed(), np.arange(len(rows))
    scores = target.scores(rows, budget.points[rows])
    scores[each, target.truth[rows]] = -np.inf
    wanted = np.zeros(scores.shape)
    wanted[each, np.argsort(-scores, axis=1)[:, rank]], wanted[each, target.truth[rows]] = 1, -1
    points, pace, flat = budget.points[rows], 1.0, np.ones(len(rows), dtype=bool)
    if rng is not None:  # shorter steps, or all runs would leap to the same place
        inwards, pace = rng.random((len(rows), 1)) ** 0.25, 0.25
        points = relaxed.project(rows, points + inwards * (budget.sample(rows, rng) - points))
    for step in range(_STEPS):
        gradient = model.gradient(rows, points, wanted)
        flat[each] &= ~gradient[:, budget.columns].any(axis=1)
        if flat[each].all():
            break
        # The longest move in the budget's own norm, of which a falling share is taken.
        move = relaxed.maximise(rows, gradient) - budget.points[rows]
        share = 0.02 + pace * (1 + np.cos(np.pi * step / _STEPS)) / 2
        points = relaxed.project(rows, points + share * np.nan_to_num(move))
        if budget.rounds_moves:  # rounding would undo moves that are spread thinly
            worst.offer(rows, budget.maximise(rows, gradient))
            worst.offer(
                rows,
                budget.maximise(
                    rows, np.nan_to_num(points - budget.points[rows]) * budget.inverse_scale**2
                ),
            )
        worst.offer(rows, budget.project(rows, points.copy()))
        left = worst.open[rows]
        rows, points, wanted, each = rows[left], points[left], wanted[left], each[left]
        if not len(rows):
            break
    return flat


def _is_beaten(worst: WorstSoFar, clean_margins: Any, rng: np.random.Generator) -> bool:
    rows = worst.open_rows()
    rows = rows[np.argsort(worst.margins[rows], kind="stable")[:_CHECKED_ROWS]]
    if not len(rows):
        return False
    before = worst.margins[rows]
    starts = np.concatenate([worst.points[rows], worst.target.budget.sample(rows, rng)])
    anneal(worst, np.tile(rows, 2), starts, _CHECK_STEPS, rng)
    added = before - worst.margins[rows] > _MISLED_GAIN * (clean_margins[rows] - before)
    return bool(worst.lost[rows].any() or added.mean() > _MISLED_ROWS)
