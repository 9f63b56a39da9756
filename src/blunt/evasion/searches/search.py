"""The attack on a model that shows nothing but its predictions.

Gradients by finite differences, as in ZOO (Chen et al. 2017), and then a local search.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from blunt._runtime import execution, progress
from blunt._runtime.execution import OutOfTime
from blunt._types import Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.effort import Effort, Outcome
from blunt.evasion.searches.boundary import cross_boundary, on_plateau
from blunt.evasion.searches.finite_differences import gradient_by_column, is_smooth
from blunt.evasion.searches.local_search import anneal
from blunt.evasion.worst import WorstSoFar

# Tuned by benchmarks/robust_trees.py and benchmarks/robust_networks.py.
_DESCENTS = 8
_NARROWING, _MIN_ROWS = (1, 3, 9), 20
_TEMPERATURE = 0.3
_ROWS_PER_CALL = 2000  # fewer would spend the time on calling the model


def supports(model: Any, budget: FittedBudget) -> bool:
    return True


def run(model: Any, worst: WorstSoFar, effort: Effort) -> Outcome:
    with suppress(OutOfTime):
        _search(worst, effort)
    return Outcome("search", "a search proves nothing")


def _search(worst: WorstSoFar, effort: Effort) -> None:
    """Spend about so many predictions on each row that holds out."""
    queries, rng = effort.queries, effort.rng
    if worst.open.any() and is_smooth(worst.target, worst.open_rows(), rng):
        queries -= _descend(worst, queries * 3 // 4, rng)
    search_locally(worst, queries, effort)


def search_locally(worst: WorstSoFar, queries: int, effort: Effort) -> None:
    budget, rng = worst.target.budget, effort.rng
    # Where only labels count, the rows that are nearly lost get most of the effort.
    shares = _NARROWING if worst.labels_only else (1,)
    for stage, share in enumerate(shares):
        rows = worst.open_rows()
        rows = rows[np.argsort(worst.margins[rows])[: max(len(rows) // share, _MIN_ROWS)]]
        spend = max(queries * share // len(shares), 1)
        steps = min(spend, (100 + 6 * len(budget.columns)) * (stage + 1))
        with progress.part("searching", stage, len(shares)):
            _restart(worst, rows, spend // steps, steps, rng)
        if stage == 0 and len(flat := on_plateau(worst, rng)):
            cross_boundary(worst, flat, effort.queries // 2, rng)


def _restart(
    worst: WorstSoFar, rows: Indices, runs: int, steps: int, rng: np.random.Generator
) -> None:
    done = 0
    while done < runs and len(rows := rows[worst.open[rows]]):
        progress.report(f"around {len(rows):,} rows", done / runs)
        together = min(runs - done, max(1, _ROWS_PER_CALL // len(rows)))
        starts = worst.target.budget.sampler.sample(np.tile(rows, together), rng)
        if done == 0 or done + together == runs:
            starts[: len(rows)] = worst.points[rows]
        anneal(worst, np.tile(rows, together), starts, steps, rng, _TEMPERATURE)
        done += together


def _descend(worst: WorstSoFar, queries: int, rng: np.random.Generator) -> int:
    """Follow a gradient, measuring as much of it anew as can be afforded. Returns the cost."""
    budget, rows = worst.target.budget, worst.open_rows()
    count = min(len(budget.columns), queries // _DESCENTS)
    if count == 0:
        return 0
    points, gradient = budget.points[rows], np.zeros((len(rows), budget.points.shape[1]))
    order = np.resize(rng.permutation(budget.columns), (_DESCENTS, count))
    for step, columns in enumerate(order):
        execution.check_time()
        progress.report(f"measuring slopes around {len(rows):,} rows", step / _DESCENTS)
        gradient[:, columns] = gradient_by_column(worst.target, rows, points, columns)
        best = budget.geometry.maximise(rows, -gradient)
        worst.offer(rows, best)
        move = np.nan_to_num(best - budget.points[rows]) * (1 - step / _DESCENTS)
        # Part of a whole step would be rounded away.
        points = best if budget.is_discrete else budget.geometry.project(rows, points + move)
        worst.offer(rows, points)
        left = worst.open[rows]
        rows, points, gradient = rows[left], points[left], gradient[left]
    return _DESCENTS * (count + 3)
