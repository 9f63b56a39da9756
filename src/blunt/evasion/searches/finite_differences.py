"""How the margin changes around a row, from differences between predictions."""

import numpy as np

from blunt._runtime import execution
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.target import CELLS_PER_CALL, Target

_STEP = 0.05  # as a share of a large move; long enough that float32 outputs resolve it
_ROWS_TRIED = 32


def is_smooth(target: Target, rows: Indices, rng: np.random.Generator) -> bool:
    """Whether a tiny move changes the margins of most rows. For trees, it does not."""
    budget = target.budget
    rows = rng.permutation(rows)[:_ROWS_TRIED]
    origin = budget.points[rows]
    move = budget.geometry.maximise(rows, rng.standard_normal(origin.shape)) - origin
    is_whole = budget.integer | budget.data.text
    if is_whole[budget.columns].all():
        # The least move is one step, which we take in the column that moves most.
        cells = np.arange(len(rows)), np.nan_to_num(np.abs(move)).argmax(axis=1)
        near = origin
        far = origin.copy()
        far[cells] += np.sign(move[cells])
    else:
        # Both are a little way from the row, which may itself sit on a split.
        near = origin + 1e-3 * move
        far = origin + 2e-3 * move
    near_margins = target.margins(rows, budget.geometry.project(rows, near))
    far_margins = target.margins(rows, budget.geometry.project(rows, far))
    return bool((near_margins != far_margins).mean() > 0.5)


def gradient_by_column(target: Target, rows: Indices, points: Floats, columns: Indices) -> Floats:
    """The slope of the margin along each of these columns, as (rows, columns)."""
    slopes = np.zeros((len(rows), len(columns)))
    batch_size = CELLS_PER_CALL // (points.shape[1] * len(columns)) + 1
    for first in range(0, len(rows), batch_size):
        execution.check_time()
        batch = slice(first, first + batch_size)
        slopes[batch] = _slopes(target, rows[batch], points[batch], columns)
    return slopes


def _slopes(target: Target, rows: Indices, points: Floats, columns: Indices) -> Floats:
    """`gradient_by_column` for one batch of rows. A cell that cannot step has a slope of 0."""
    values = points[:, columns]
    stepped = stepped_cells(target.budget, rows, points)[:, columns]
    stepped = _within_rules(target.budget, rows, points, columns, stepped)
    # For each row, the point itself and then one probe for each column.
    probes_per_row = len(columns) + 1
    probes = np.repeat(points[:, None], probes_per_row, axis=1)
    probes[:, np.arange(1, probes_per_row), columns] = stepped
    margins = target.margins(np.repeat(rows, probes_per_row), probes.reshape(-1, points.shape[1]))
    margins = margins.reshape(len(rows), probes_per_row)
    rise = np.clip(margins[:, 1:] - margins[:, :1], -1e100, 1e100)
    run = np.nan_to_num(stepped - values)
    return np.asarray(rise / np.where(run == 0, np.inf, run))


def _within_rules(
    budget: FittedBudget, rows: Indices, points: Floats, columns: Indices, stepped: Floats
) -> Floats:
    """The `stepped` cells, with each step that breaks a rule reversed, or else not taken.

    The model may fail on a point that breaks a rule.
    """
    ties = budget.ties
    if not ties.conditions:
        return stepped
    low, high = budget.geometry.bounding_box(rows)
    is_read = np.any([condition.inputs for condition in ties.conditions], axis=0)
    for place in np.flatnonzero(is_read[columns]):
        column = columns[place]
        values = points[:, column]
        reversed_step = np.clip(2 * values - stepped[:, place], low[:, column], high[:, column])
        probes = points.copy()
        probes[:, column] = stepped[:, place]
        for fallback in (reversed_step, values):
            fails = ~ties.keeps_all(rows, probes)
            probes[fails, column] = fallback[fails]
        stepped[:, place] = probes[:, column]
    return stepped


def stepped_cells(budget: FittedBudget, rows: Indices, points: Floats) -> Floats:
    """Each cell after a short step towards the side of its range that has more room."""
    low, high = budget.geometry.bounding_box(rows)
    is_whole = budget.integer | budget.data.text
    step = np.maximum(_STEP * budget.large_move, np.where(is_whole, 1.0, 0.0))
    rises = high - points >= points - low
    stepped = np.clip(points + np.where(rises, step, -step), low, high)
    return np.where(is_whole, np.rint(stepped), stepped)
