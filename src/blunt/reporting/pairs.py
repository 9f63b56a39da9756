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
    rows: tuple[int, int]
    radius: float  # the least at which they meet
    differences: list[tuple[str, str, str]]  # the widest: column, and each row's value
    differing: int  # how many columns differ


def close_pairs(study: Study, conflicts: Conflicts) -> list[ClosePair] | None:
    """None if time runs out."""
    try:
        nodes, radii = closest_pairs(conflicts, _SHOWN)
    except OutOfTime:
        return None
    found = []
    for ends, radius in zip(nodes, radii.tolist(), strict=True):
        first, second = conflicts.first[ends].tolist()
        a, b = study.data.points[[first, second]]
        sizes = np.nan_to_num(np.abs(a - b)) * study.budget.inverse_scale
        sizes = np.where(study.data.text, sizes > 0, sizes)
        differing = int(np.count_nonzero(sizes))
        widest = np.argsort(-sizes, kind="stable")[: min(differing, _DIFFERENCES)]
        cells = [
            (study.column_name(k), _shown(study, k, a[k]), _shown(study, k, b[k])) for k in widest
        ]
        found.append(
            ClosePair(rows=(first, second), radius=radius, differences=cells, differing=differing)
        )
    return found


def _shown(study: Study, column: int, cell: float) -> str:
    levels = study.data.levels.get(column)
    return f"{cell:.10g}" if levels is None else str(levels[int(cell)])


def rows_lost(study: Study, floor: Floor) -> Floats:
    """For each two classes, the rows that their conflicts cost in the zero-one floor's proof."""
    carried = np.bincount(floor.pairs.ravel(), np.repeat(floor.mass, 2), len(floor.weight))
    # A row's part of the floor is shared among its pairs, by their mass.
    each = np.minimum(carried, floor.weight - carried) / np.where(carried > 0, carried, 1)
    cost = floor.mass * each[floor.pairs].sum(axis=1) * len(study.rows)
    classes = len(study.data.classes)
    lost = np.zeros((classes, classes))
    first, second = study.data.codes[floor.pairs].T
    np.add.at(lost, (first, second), cost)
    return lost + lost.T
