"""Simulated annealing (Kirkpatrick et al. 1983) on many rows at once, by predictions alone."""

import numpy as np

from blunt._runtime import execution
from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.budgets.knapsack import MoveCosts, move_cost
from blunt.evasion.bracket import Bracket
from blunt.evasion.target import CELLS_PER_CALL

# The share of new values that are not at an end of their range; tuned by robust_trees.py.
_INSIDE = 0.4
_EMPTIED = 0.15  # the share that are missing, where a free cell may be


def anneal(
    bracket: Bracket,
    rows: Indices,
    starts: Floats,
    steps: int,
    rng: np.random.Generator,
    temperature: float = 0.0,
) -> None:
    """From each start, change a few cells at random, and keep the change unless the margin rises.

    With a `temperature`, small rises are kept too at first. A row may have several starts.
    """
    size = CELLS_PER_CALL // starts.shape[1] + 1
    for first in range(0, len(rows), size):
        part = slice(first, first + size)
        _anneal(bracket, rows[part], starts[part], steps, rng, temperature)


def _anneal(
    bracket: Bracket,
    rows: Indices,
    points: Floats,
    steps: int,
    rng: np.random.Generator,
    temperature: float,
) -> None:
    budget = bracket.target.budget
    (low, high), margins = budget.geometry.bounding_box(rows), bracket.offer(rows, points)
    kinds = budget.integer, budget.data.text, budget.domain.may_be_missing
    stays_inside = (
        budget.is_box and not budget.free.any() and budget.data.precision.max() <= 2.0**-52
    )
    typical = np.zeros(len(rows))  # how much a change matters on this row
    for step in range(steps):
        if not (left := bracket.open[rows]).all():
            rows, points, margins = rows[left], points[left], margins[left]
            low, high, typical = low[left], high[left], typical[left]
        if not len(rows):
            return
        execution.check_time()
        late = step / steps
        most = 2 + len(budget.columns) / 2 * (1 - late) ** 2
        tried = _propose(
            points, budget.points[rows], low, high, budget.columns, kinds, budget.costs, most, rng
        )
        found = bracket.offer(rows, tried if stays_inside else budget.geometry.project(rows, tried))
        typical += (np.minimum(np.abs(found - margins), 1e100) - typical) / min(step + 1, 20)
        allowed = temperature * max(1 - 1.25 * late, 0) * typical * rng.exponential(size=len(rows))
        kept = found <= margins + allowed
        points, margins = np.where(kept[:, None], tried, points), np.where(kept, found, margins)


@jit
def _propose(
    points: Floats,
    origin: Floats,
    low: Floats,
    high: Floats,
    columns: Indices,
    kinds: tuple[Flags, Flags, Flags],
    costs: MoveCosts,
    most: float,
    rng: np.random.Generator,
) -> Floats:
    """Each point, with up to `most` cells changed."""
    tried, (whole, text, may_be_missing) = points.copy(), kinds
    for p in range(len(points)):
        count = int(most ** rng.random()) + (rng.random() < 0.25)
        size, stepped = 30.0 ** -rng.random() / np.sqrt(count), -1
        for _ in range(count):
            k = columns[int(rng.random() * len(columns))]
            least, greatest, now, draw = low[p, k], high[p, k], points[p, k], rng.random()
            if may_be_missing[k] and rng.random() < _EMPTIED:
                tried[p, k] = np.nan
            elif (
                costs.rate[k] + costs.fall[k] > 0
            ):  # cells share the budget, so one may also give its part back
                step = (greatest - least) * size
                step, stepped = (np.ceil(step), k) if whole[k] else (step, stepped)
                if costs.fee[k] > 0:  # a short move is seldom worth its fee
                    step = greatest - least if rng.random() > _INSIDE else step
                rises = now == least or (now != greatest and draw < 0.625)
                moved = min(max(now + step if rises else now - step, least), greatest)
                tried[p, k] = origin[p, k] if draw < 0.25 else moved
            elif text[k] or (whole[k] and draw < _INSIDE):
                tried[p, k] = min(least + np.floor(rng.random() * (greatest - least + 1)), greatest)
            elif draw < _INSIDE:
                tried[p, k] = min(least + rng.random() * (greatest - least), greatest)
            elif now == least or (now != greatest and rng.random() < 0.5):
                tried[p, k] = greatest
            else:
                tried[p, k] = least
            stepped = k if costs.fee[k] > 0 else stepped
        if stepped >= 0:
            _make_room(tried[p], origin[p], stepped, columns, costs, rng)
    return tried


@jit
def _make_room(
    point: Floats,
    origin: Floats,
    kept: int,
    columns: Indices,
    costs: MoveCosts,
    rng: np.random.Generator,
) -> None:
    """Undo other moves until a whole step or a fee is affordable. Shrinking all would undo it."""
    spent = 0.0
    for k in columns:
        spent += move_cost(costs, k, point[k] - origin[k])
    first = int(rng.random() * len(columns))
    for turn in range(len(columns)):
        k = columns[(first + turn) % len(columns)]
        paid = move_cost(costs, k, point[k] - origin[k])
        if spent > costs.total and k != kept and paid > 0:
            spent, point[k] = spent - paid, origin[k]
