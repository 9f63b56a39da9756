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
from blunt.evasion.bracket import Bracket
from blunt.evasion.effort import Effort
from blunt.evasion.searches.boundary import cross_boundary, on_plateau
from blunt.evasion.searches.finite_differences import gradient_by_column, is_smooth
from blunt.evasion.searches.local_search import anneal

# Tuned by benchmarks/robust_trees.py and benchmarks/robust_networks.py.
_DESCENTS = 8
_NARROWING, _MIN_ROWS = (1, 3, 9), 20
_TEMPERATURE = 0.3
_ROWS_PER_CALL = 2000  # fewer would spend the time on calling the model


def supports(model: Any, budget: FittedBudget) -> bool:
    return True


def run(model: Any, bracket: Bracket, effort: Effort) -> str:
    with suppress(OutOfTime):
        _search(bracket, effort)
    bracket.leave("a search proves nothing")
    return "search"


def _search(bracket: Bracket, effort: Effort) -> None:
    """Spend about so many predictions on each row that holds out."""
    queries, rng = effort.queries, effort.rng
    if bracket.open.any() and is_smooth(bracket.target, bracket.open_rows(), rng):
        queries -= _descend(bracket, queries * 3 // 4, rng)
    search_locally(bracket, queries, effort)


def search_locally(bracket: Bracket, queries: int, effort: Effort) -> None:
    budget, rng = bracket.target.budget, effort.rng
    # Where only labels count, the rows that are nearly lost get most of the effort.
    shares = _NARROWING if bracket.labels_only else (1,)
    for stage, share in enumerate(shares):
        rows = bracket.open_rows()
        rows = rows[np.argsort(bracket.margins[rows])[: max(len(rows) // share, _MIN_ROWS)]]
        spend = max(queries * share // len(shares), 1)
        steps = min(spend, (100 + 6 * len(budget.columns)) * (stage + 1))
        with progress.part("searching", stage, len(shares)):
            _restart(bracket, rows, spend // steps, steps, rng)
        if stage == 0 and len(flat := on_plateau(bracket, rng)):
            cross_boundary(bracket, flat, effort.queries // 2, rng)


def _restart(
    bracket: Bracket, rows: Indices, runs: int, steps: int, rng: np.random.Generator
) -> None:
    done = 0
    while done < runs and len(rows := rows[bracket.open[rows]]):
        progress.report(f"around {len(rows):,} rows", done / runs)
        together = min(runs - done, max(1, _ROWS_PER_CALL // len(rows)))
        starts = bracket.target.budget.sampler.sample(np.tile(rows, together), rng)
        if done == 0 or done + together == runs:
            starts[: len(rows)] = bracket.points[rows]
        anneal(bracket, np.tile(rows, together), starts, steps, rng, _TEMPERATURE)
        done += together


def _descend(bracket: Bracket, queries: int, rng: np.random.Generator) -> int:
    """Follow a gradient, measuring as much of it anew as can be afforded. Returns the cost."""
    budget, rows = bracket.target.budget, bracket.open_rows()
    count = min(len(budget.columns), queries // _DESCENTS)
    if count == 0:
        return 0
    points, gradient = budget.points[rows], np.zeros((len(rows), budget.points.shape[1]))
    order = np.resize(rng.permutation(budget.columns), (_DESCENTS, count))
    for step, columns in enumerate(order):
        execution.check_time()
        progress.report(f"measuring slopes around {len(rows):,} rows", step / _DESCENTS)
        gradient[:, columns] = gradient_by_column(bracket.target, rows, points, columns)
        best = budget.geometry.maximise(rows, -gradient)
        bracket.offer(rows, best)
        move = np.nan_to_num(best - budget.points[rows]) * (1 - step / _DESCENTS)
        # Part of a whole step would be rounded away.
        points = best if budget.is_discrete else budget.geometry.project(rows, points + move)
        bracket.offer(rows, points)
        left = bracket.open[rows]
        rows, points, gradient = rows[left], points[left], gradient[left]
    return _DESCENTS * (count + 3)
