"""The rows of different classes that are closest, and the classes that conflict."""

from dataclasses import dataclass

import numpy as np

from blunt._runtime.execution import OutOfTime
from blunt._types import Floats
from blunt.certificates.floor import Floor
from blunt.reporting.study import Study
from blunt.solvers.floor.closest_pairs import closest_pairs
from blunt.solvers.floor.conflicts import Conflicts

# As many as fit a phone's screen.
_SHOWN = 8
_DIFFERENCES = 3


@dataclass(frozen=True)
class ClosePair:
    """Two rows of different classes that are close to each other."""

    rows: tuple[int, int]
    radius: float  # the least radius at which they meet
    differences: list[tuple[str, str, str]]  # (column, first value, second value), widest first
    differing: int  # how many columns differ


def close_pairs(study: Study, conflicts: Conflicts) -> list[ClosePair] | None:
    """The few closest pairs of rows from different classes, or None if time runs out."""
    try:
        nodes, radii = closest_pairs(conflicts, _SHOWN)
    except OutOfTime:
        return None
    found = []
    for ends, radius in zip(nodes, radii.tolist(), strict=True):
        first, second = conflicts.first[ends].tolist()
        found.append(_close_pair(study, first, second, radius))
    return found


def _close_pair(study: Study, first: int, second: int, radius: float) -> ClosePair:
    """Describe two rows by the columns in which they differ most, in the budget's units."""
    first_row = study.data.points[first]
    second_row = study.data.points[second]
    sizes = np.nan_to_num(np.abs(first_row - second_row)) * study.budget.inverse_scale
    sizes = np.where(study.data.text, sizes > 0, sizes)  # two different texts are 1 apart
    differing = int(np.count_nonzero(sizes))
    widest = np.argsort(-sizes, kind="stable")[: min(differing, _DIFFERENCES)]
    cells = [
        (study.column_name(k), _shown(study, k, first_row[k]), _shown(study, k, second_row[k]))
        for k in widest
    ]
    return ClosePair(rows=(first, second), radius=radius, differences=cells, differing=differing)


def _shown(study: Study, column: int, cell: float) -> str:
    """A cell as the page shows it: a number, or the text that its code stands for."""
    levels = study.data.levels.get(column)
    return f"{cell:.10g}" if levels is None else str(levels[int(cell)])


def rows_lost(study: Study, floor: Floor) -> Floats:
    """How many rows each two classes lose to each other in the proof of a zero-one floor.

    The result is symmetric, with the shape (classes, classes).
    """
    carried = np.bincount(floor.pairs.ravel(), np.repeat(floor.mass, 2), len(floor.weight))
    # A row's part of the floor is shared among its pairs, by their mass.
    loss_of_row = np.minimum(carried, floor.weight - carried)
    loss_per_mass = loss_of_row / np.where(carried > 0, carried, 1)
    cost = floor.mass * loss_per_mass[floor.pairs].sum(axis=1) * len(study.rows)
    classes = len(study.data.classes)
    lost = np.zeros((classes, classes))
    first, second = study.data.codes[floor.pairs].T
    np.add.at(lost, (first, second), cost)
    return lost + lost.T
