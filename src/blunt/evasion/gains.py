"""What freezing each column would gain a model, and which changes an attack really needs."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from blunt._runtime import progress
from blunt._types import Floats, Indices
from blunt.budgets.budget import Budget
from blunt.evasion.evaluation import Evaluation, Options, evaluated
from blunt.evasion.worst import WorstSoFar


def column_gains(
    model: Any, X: Any, y: Any = None, budget: Budget | None = None, **options: Any
) -> dict[Any, float]:
    """For each column that moves, the model's score under attack with it frozen, the best first.

    It takes the options of `robust_score`, whose `score` these are. The threshold stays the same.
    """
    with evaluated(model, X, y, budget, replace(Options(**options), ceiling=False)) as found:
        return gains_of(found)


def gains_of(found: Evaluation, columns: Indices | None = None) -> dict[Any, float]:
    budget, before, scores = found.target.budget, found.worst, {}
    columns = budget.columns if columns is None else columns
    for done, column in enumerate(columns.tolist()):
        name = budget.data.name(column)
        # A smaller budget changes nothing for a row that held out, or that did not use the column.
        rows = _changed(budget.points[:, column], before.points[:, column])
        rows = rows[before.lost[rows]] if before.labels_only else rows
        points = before.points.copy()
        if len(rows):
            target = copy.copy(found.target)
            target.budget = budget.with_frozen(np.array([column]))
            worst = WorstSoFar(target, labels_only=before.labels_only, only=rows)
            worst.offer(rows, target.budget.geometry.project(rows, points[rows]), ask=True)
            with progress.part(f"freezing {name}", done, len(columns)):
                found.attack(worst)
            points[rows] = worst.points[rows]
        scores[name] = found.score_at(points)
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def fooling_rows(found: Evaluation, simplest: bool) -> tuple[Indices, Floats]:
    """The rows that are right until they are attacked, and where they go.

    If `simplest`, each change that the attack can do without is undone.
    """
    target, origin = found.target, found.target.budget.points
    everyone = np.arange(len(origin))
    rows = everyone[target.fooled(everyone, found.worst.points) & ~target.fooled(everyone, origin)]
    points = found.worst.points[rows]
    for column in target.budget.columns if simplest else ():
        some = _changed(origin[rows, column], points[:, column])
        undone = points[some]
        undone[:, column] = origin[rows[some], column]
        points[some] = np.where(target.fooled(rows[some], undone)[:, None], undone, points[some])
    return rows, points


def _changed(before: Floats, after: Floats) -> Indices:
    return np.flatnonzero((before != after) & ~(np.isnan(before) & np.isnan(after)))
