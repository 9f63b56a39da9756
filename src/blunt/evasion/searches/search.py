"""The attack on a model that shows nothing but its predictions.

If the model is smooth, we first follow gradients from finite differences, as in ZOO (Chen et al.
2017). A local search then takes the remaining queries.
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
_DESCENT_STEPS = 8
_FOCUS_BY_STAGE = (1, 3, 9)  # a focus of 3 spends three times as much on a third of the rows
_MIN_ROWS = 20  # no stage narrows to fewer rows
_TEMPERATURE = 0.3
_ROWS_PER_CALL = 2000  # fewer would spend the time on calling the model


def supports(model: Any, budget: FittedBudget) -> bool:
    return True


def run(model: Any, bracket: Bracket, effort: Effort) -> str:
    """Spend about `effort.queries` predictions on each open row."""
    with suppress(OutOfTime):
        queries = effort.queries
        if bracket.open.any() and is_smooth(bracket.target, bracket.open_rows(), effort.rng):
            queries -= _descend(bracket, queries * 3 // 4, effort.rng)
        search_locally(bracket, queries, effort)
    bracket.leave("a search proves nothing")
    return "search"


def search_locally(bracket: Bracket, queries: int, effort: Effort) -> None:
    """Anneal from many starts, with about `queries` predictions for each open row.

    If only labels count, later stages narrow to the rows of lowest margin. After the first stage,
    rows whose margin never changed get the boundary attack.
    """
    n_columns = len(bracket.target.budget.columns)
    stages = _FOCUS_BY_STAGE if bracket.labels_only else (1,)
    for stage, focus in enumerate(stages):
        rows = bracket.open_rows()
        nearest_first = rows[np.argsort(bracket.margins[rows])]
        rows = nearest_first[: max(len(rows) // focus, _MIN_ROWS)]
        queries_per_row = max(queries * focus // len(stages), 1)
        steps = min(queries_per_row, (100 + 6 * n_columns) * (stage + 1))
        with progress.part("searching", stage, len(stages)):
            _anneal_repeatedly(bracket, rows, queries_per_row // steps, steps, effort.rng)
        if stage == 0:
            flat_rows = on_plateau(bracket, effort.rng)
            if len(flat_rows):
                cross_boundary(bracket, flat_rows, effort.queries // 2, effort.rng)


def _anneal_repeatedly(
    bracket: Bracket, rows: Indices, runs: int, steps: int, rng: np.random.Generator
) -> None:
    """Anneal each row `runs` times.

    Most runs start at random. The first and one of the last start from the row's best attack.
    """
    done = 0
    while done < runs:
        rows = rows[bracket.open[rows]]
        if not len(rows):
            return
        progress.report(f"around {len(rows):,} rows", done / runs)
        runs_at_once = min(runs - done, max(1, _ROWS_PER_CALL // len(rows)))
        repeated = np.tile(rows, runs_at_once)
        starts = bracket.target.budget.sampler.sample(repeated, rng)
        if done == 0 or done + runs_at_once == runs:
            starts[: len(rows)] = bracket.points[rows]
        anneal(bracket, repeated, starts, steps, rng, _TEMPERATURE)
        done += runs_at_once


def _descend(bracket: Bracket, queries: int, rng: np.random.Generator) -> int:
    """Follow the gradient, measuring as many of its columns anew as the queries allow.

    Returns the number of queries that each row used.
    """
    budget = bracket.target.budget
    columns_per_step = min(len(budget.columns), queries // _DESCENT_STEPS)
    if columns_per_step == 0:
        return 0
    rows = bracket.open_rows()
    points = budget.points[rows]
    gradient = np.zeros(points.shape)
    schedule = np.resize(rng.permutation(budget.columns), (_DESCENT_STEPS, columns_per_step))
    for step, columns in enumerate(schedule):
        execution.check_time()
        share_done = step / _DESCENT_STEPS
        progress.report(f"measuring slopes around {len(rows):,} rows", share_done)
        gradient[:, columns] = gradient_by_column(bracket.target, rows, points, columns)
        furthest = budget.geometry.maximise(rows, -gradient)
        bracket.offer(rows, furthest)
        if budget.is_discrete:  # part of a whole step would be rounded away
            points = furthest
        else:
            move = np.nan_to_num(furthest - budget.points[rows]) * (1 - share_done)
            points = budget.geometry.project(rows, points + move)
            bracket.offer(rows, points)
        still_open = bracket.open[rows]
        rows = rows[still_open]
        points = points[still_open]
        gradient = gradient[still_open]
    return _DESCENT_STEPS * (columns_per_step + 3)
