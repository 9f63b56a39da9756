"""Makes attacks smaller, by asking the model which of their changes they really need."""

import math

import numpy as np

from blunt._runtime import execution
from blunt._types import Flags, Floats, Indices
from blunt.budgets.actions import columns_of
from blunt.budgets.fitted import FittedBudget
from blunt.data.dataset import same_cells
from blunt.evasion.target import CELLS_PER_CALL, Target

# Chosen by hand. They change only how small the attacks become.
_POINTS_PER_CALL = 1000  # fewer would spend the time on calling the model
_MOST_FRACTIONS = 15  # the most fractions of one move that are tried in one call
_RAY_BITS = 12  # a whole move is shortened to within 2 ** -12 of its length
_CELL_BITS = 8  # and then the move of each cell to within 2 ** -8 of its own
_MANY_COLUMNS = 64


def changes_few_cells(budget: FittedBudget) -> bool:
    """Whether an attack is a short list of changes, and not a shift of a whole image."""
    return budget.is_priced or len(budget.columns) <= _MANY_COLUMNS


def without_needless_changes(target: Target, rows: Indices, points: Floats) -> Floats:
    """These points, which fool the model, with each change undone that they can do without."""
    budget = target.budget
    origin = budget.points[rows]
    points = points.copy()
    for columns in _undoable(budget):
        changed = np.flatnonzero(~same_cells(origin[:, columns], points[:, columns]).all(axis=1))
        undone = points[changed]
        undone[:, columns] = origin[changed][:, columns]
        still_fools = _fools_for_no_more(target, rows[changed], undone, points[changed])
        points[changed[still_fools]] = undone[still_fools]
    return points


def shrunk(target: Target, rows: Indices, points: Floats) -> Floats:
    """These attacks with moves that are as short as still fools the model.

    Each move is shortened as a whole. If cells share the budget and are few, each cell's move is
    then shortened alone. If time runs out, the best points so far are returned.
    """
    budget = target.budget
    is_metered = budget.moving & ~budget.data.text
    if budget.is_priced:
        is_metered &= budget.costs.is_metered
    by_cell = changes_few_cells(budget) and not budget.is_box
    if by_cell and budget.is_discrete:  # a fee that is saved is worth more than a shorter move
        points = without_needless_changes(target, rows, points)
    points = _shortened(target, rows, points, is_metered, _RAY_BITS)
    if by_cell:
        for column in np.flatnonzero(is_metered):
            is_column = np.arange(len(is_metered)) == column
            points = _shortened(target, rows, points, is_column, _CELL_BITS)
    return points


def _undoable(budget: FittedBudget) -> list[Indices]:
    """The sets of columns whose changes can be undone together."""
    of_actions = [action.columns for action in budget.actions]
    return of_actions + [np.array([column]) for column in budget.columns]


def _shortened(target: Target, rows: Indices, points: Floats, columns: Flags, bits: int) -> Floats:
    """Scale the moves in these columns by the least fraction that still fools the model."""
    budget = target.budget
    origin = budget.points[rows]
    is_taken = budget.geometry.actions_taken(rows, points)
    is_set_by_action = is_taken @ columns_of(budget.actions, len(columns))
    moves = np.where(columns & ~is_set_by_action, np.nan_to_num(points - origin), 0.0)
    moved = np.flatnonzero(moves.any(axis=1))
    points = points.copy()
    size = CELLS_PER_CALL // points.shape[1] + 1
    for start in range(0, len(moved), size):
        part = moved[start : start + size]
        points[part] = _least_fraction(target, rows[part], points[part], moves[part], bits)
    return points


def _least_fraction(
    target: Target, rows: Indices, points: Floats, moves: Floats, bits: int
) -> Floats:
    """The points at the least fraction of their `moves` that still fools the model.

    This is bisection to a precision of 2 ** -bits. If the rows are few, each call to the model
    tries several fractions of each move.
    """
    n_fractions = int(np.clip(_POINTS_PER_CALL // len(rows), 1, _MOST_FRACTIONS))
    multiples = np.arange(1, n_fractions + 1)
    owner = np.repeat(np.arange(len(rows)), n_fractions)  # the attack behind each tried point
    origin = target.budget.points[rows[owner]]
    best = points.copy()
    low = np.zeros(len(rows))  # a fraction that does not fool the model
    width = 1.0  # the least fraction that does fool it lies within this of `low`
    for _ in range(math.ceil(bits / math.log2(n_fractions + 1))):
        if execution.current().seconds_left() == 0:
            break
        width /= n_fractions + 1
        fractions = (low[:, None] + width * multiples).reshape(-1, 1)
        tried = np.where(moves[owner] != 0, origin + fractions * moves[owner], points[owner])
        tried = target.budget.geometry.project(rows[owner], tried)
        fools = _fools_for_no_more(target, rows[owner], tried, best[owner]).reshape(-1, n_fractions)
        improved = np.flatnonzero(fools.any(axis=1))
        first_to_fool = np.full(len(rows), n_fractions)
        first_to_fool[improved] = fools[improved].argmax(axis=1)
        best[improved] = tried[improved * n_fractions + first_to_fool[improved]]
        low += width * first_to_fool
    return best


def _fools_for_no_more(target: Target, rows: Indices, tried: Floats, points: Floats) -> Flags:
    """Which `tried` points are allowed, spend no more than the `points`, and fool the model.

    Under rules and actions, a move back towards the row need not be allowed, or cheaper.
    """
    if not len(rows):
        return np.zeros(0, dtype=bool)
    geometry = target.budget.geometry
    is_useful = geometry.least_radii(rows, tried) <= geometry.least_radii(rows, points)
    is_useful[is_useful] = geometry.allows(rows[is_useful], tried[is_useful])
    is_useful[is_useful] = target.fooled(rows[is_useful], tried[is_useful])
    return is_useful
