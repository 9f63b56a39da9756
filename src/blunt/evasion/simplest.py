"""Which changes an attack really needs."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.evasion.target import Target, changed_cells


def without_needless_changes(target: Target, rows: Indices, points: Floats) -> Floats:
    """These points, which fool the model, with each change undone that they can do without."""
    budget = target.budget
    origin = budget.points[rows]
    points = points.copy()
    for column in budget.columns:
        some = np.flatnonzero(changed_cells(origin[:, column], points[:, column]))
        undone = points[some]
        undone[:, column] = origin[some, column]
        still_fools = target.fooled(rows[some], undone)
        points[some[still_fools]] = undone[still_fools]
    return points
