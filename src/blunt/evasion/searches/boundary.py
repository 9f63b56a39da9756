"""The attack on rows around which the model's output does not change, as when it saturates.

It finds the decision boundary on the way to a row of another class, measures the boundary's normal
from labels alone, and moves along that (Chen, Jordan and Wainwright 2020, "HopSkipJumpAttack").
The probes on the way are outside the budget, but within its bounds.
"""

import numpy as np

from blunt._runtime import execution
from blunt._types import Flags, Floats, Indices
from blunt.evasion.bracket import Bracket
from blunt.evasion.target import CELLS_PER_CALL, ProbeRefused, Target

# Chosen by hand. They change only how strong the attack is.
_BISECTIONS, _ATTEMPTS = 20, 20
_DEPTH = 1e-3  # of a column's reach: how far from the boundary its normal is measured
_OCTAVES, _MAX_HALVINGS = 16.0, 7  # the range of a normal's entries, and how finely it is searched
_MAX_ROUNDS = 3


def on_plateau(bracket: Bracket, rng: np.random.Generator) -> Indices:
    """The open rows whose margin no move has changed."""
    budget, rows = bracket.target.budget, bracket.open_rows()
    if not len(rows):
        return rows
    flat = bracket.margins[rows] == bracket.target.margins(rows, budget.points[rows])
    flat &= bracket.offer(rows, budget.sampler.sample(rows, rng)) == bracket.margins[rows]
    return rows[np.flatnonzero(flat)]


def cross_boundary(bracket: Bracket, rows: Indices, queries: int, rng: np.random.Generator) -> None:
    target, budget = bracket.target, bracket.target.budget
    columns = _divisible_columns(target)
    if not len(columns) or (halvings := min(queries // len(columns) - 1, _MAX_HALVINGS)) < 0:
        return
    rounds = min(max(queries // (len(columns) * (halvings + 1)), 1), _MAX_ROUNDS)
    everyone = rng.permutation(len(budget.points))
    said = target.clean_predictions[everyone]
    donors = np.array([everyone[np.argmax(said != label)] for label in range(target.classes)])
    size = CELLS_PER_CALL // (budget.points.shape[1] * len(columns)) + 1
    for some in (rows[start : start + size] for start in range(0, len(rows), size)):
        far = _across(target, some, donors[target.truth[some]], columns, rng)
        for _ in range(rounds):
            execution.check_time()
            kept = _fooled(target, some, far) & bracket.open[some]
            if not len(some := some[kept]):
                break
            normal = _normal(target, some, far[kept], columns, halvings)
            bracket.offer(some, best := budget.geometry.maximise(some, normal), ask=True)
            far = budget.geometry.within_bounds(
                best + 30 * np.nan_to_num(best - budget.points[some]) * (normal != 0)
            )


def _fooled(target: Target, rows: Indices, probes: Floats) -> Flags:
    """A probe that the model refuses shows nothing, and the search goes on within the budget."""
    try:
        return target.probe(target.fooled, rows, probes)
    except ProbeRefused:
        return np.zeros(len(rows), dtype=bool)


def _divisible_columns(target: Target) -> Indices:
    """The numbers that move. Whole ones count only if the model takes fractions in them."""
    budget = target.budget
    numbers, probe = budget.columns[~budget.data.text[budget.columns]], budget.points[:1].copy()
    if budget.integer.any():
        try:
            probe[:, numbers] += np.where(probe < budget.bounds[1], 0.5, -0.5)[:, numbers]
            target.predictions(np.zeros(1, dtype=np.int64), probe)
        except Exception:
            return numbers[~budget.integer[numbers]]
    return numbers


def _across(
    target: Target, rows: Indices, donors: Indices, columns: Indices, rng: np.random.Generator
) -> Floats:
    """A point on which the model is wrong: a donor's numbers, or else ever longer random moves."""
    budget, origin = target.budget, target.budget.points[rows]
    far, moves = origin.copy(), np.nan_to_num(budget.points[donors] - origin)[:, columns]
    waiting = np.arange(len(rows))
    for attempt in range(_ATTEMPTS):
        far[np.ix_(waiting, columns)] = origin[np.ix_(waiting, columns)] + moves
        waiting = waiting[
            ~_fooled(target, rows[waiting], budget.geometry.within_bounds(far)[waiting])
        ]
        moves = rng.normal(size=(len(waiting), len(columns))) * budget.reach[columns] * 1.4**attempt
    return far


def _normal(target: Target, rows: Indices, far: Floats, columns: Indices, halvings: int) -> Floats:
    """Each entry is the inverse of the step along its column that crosses the boundary."""
    budget, origin = target.budget, target.budget.points[rows]
    reach, way = budget.reach[columns], np.nan_to_num(far - origin)
    right, wrong = np.zeros((len(rows), 1)), np.ones((len(rows), 1))
    for _ in range(_BISECTIONS):
        middle = (right + wrong) / 2
        crossed = _fooled(target, rows, origin + middle * way)[:, None]
        right, wrong = np.where(crossed, right, middle), np.where(crossed, middle, wrong)
    length = np.abs(way[:, columns] / reach).sum(axis=1, keepdims=True)
    start = origin + np.maximum(right - _DEPTH / length, 0) * way

    def crosses(steps: Floats) -> Flags:
        probes = np.repeat(start[:, None], len(columns), axis=1)
        probes[:, np.arange(len(columns)), columns] += steps * reach
        flat = budget.geometry.within_bounds(probes.reshape(-1, start.shape[1]))
        return _fooled(target, np.repeat(rows, len(columns)), flat).reshape(steps.shape)

    short, long = np.full((len(rows), len(columns)), -_OCTAVES), np.zeros((len(rows), len(columns)))
    # At its upper bound a cell can only fall, and it is the fall that is tried.
    tried = np.where(start[:, columns] >= budget.bounds[1][columns], -1.0, 1.0)
    sign = tried * (2 * crosses(tried) - 1)
    for _ in range(halvings):
        middle = (short + long) / 2
        enough = crosses(sign * 2**middle)
        short, long = np.where(enough, short, middle), np.where(enough, middle, long)
    normal = np.zeros(origin.shape)
    normal[:, columns] = sign / (2**long * reach)
    return normal
