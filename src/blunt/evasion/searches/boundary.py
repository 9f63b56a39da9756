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
_BISECTIONS = 20  # the steps that locate the boundary
_ATTEMPTS = 20  # the tries at finding a point beyond the boundary
_GROWTH = 1.4  # the factor by which the random move grows from one try to the next
_DEPTH = 1e-3  # how far from the boundary its normal is measured, as a share of a large move
_OCTAVES = 16.0  # a normal is measured with steps from 2 ** -16 to 1 times a large move
_MAX_HALVINGS = 7  # how often that range is halved
_MAX_ROUNDS = 3
_OVERSHOOT = 30  # the next round's point beyond the boundary is this many moves past the attack


def on_plateau(bracket: Bracket, rng: np.random.Generator) -> Indices:
    """The open rows whose margin no move has changed."""
    budget = bracket.target.budget
    rows = bracket.open_rows()
    if not len(rows):
        return rows
    never_lowered = bracket.margins[rows] == bracket.target.margins(rows, budget.points[rows])
    sampled_margins = bracket.offer(rows, budget.sampler.sample(rows, rng))
    return rows[np.flatnonzero(never_lowered & (sampled_margins == bracket.margins[rows]))]


def cross_boundary(bracket: Bracket, rows: Indices, queries: int, rng: np.random.Generator) -> None:
    """Attack these rows, with about `queries` predictions for each."""
    target = bracket.target
    columns = _divisible_columns(target)
    if not len(columns) or queries < len(columns):
        return
    halvings = min(queries // len(columns) - 1, _MAX_HALVINGS)
    queries_per_round = len(columns) * (halvings + 1)
    rounds = min(queries // queries_per_round, _MAX_ROUNDS)
    donors = _donors(target, rng)
    batch_size = CELLS_PER_CALL // (target.budget.points.shape[1] * len(columns)) + 1
    for first in range(0, len(rows), batch_size):
        batch = rows[first : first + batch_size]
        beyond = _beyond_boundary(target, batch, donors[target.truth[batch]], columns, rng)
        _follow_normals(bracket, batch, beyond, columns, rounds, halvings)


def _follow_normals(
    bracket: Bracket, rows: Indices, beyond: Floats, columns: Indices, rounds: int, halvings: int
) -> None:
    """In each round, measure the boundary's normal and offer the furthest point along it.

    `beyond` has a point for each row on which the model should be wrong.
    """
    target = bracket.target
    geometry = target.budget.geometry
    for _ in range(rounds):
        execution.check_time()
        is_usable = _fooled(target, rows, beyond) & bracket.open[rows]
        rows = rows[is_usable]
        if not len(rows):
            return
        start = _just_short_of_boundary(target, rows, beyond[is_usable], columns)
        normal = _normal(target, rows, start, columns, halvings)
        furthest = geometry.maximise(rows, normal)
        bracket.offer(rows, furthest, ask=True)
        move = np.where(normal != 0, np.nan_to_num(furthest - target.budget.points[rows]), 0.0)
        beyond = geometry.within_bounds(furthest + _OVERSHOOT * move)


def _fooled(target: Target, rows: Indices, probes: Floats) -> Flags:
    """Whether the model is wrong on each probe. If it fails on the probes, none counts as wrong."""
    try:
        return target.probe(target.fooled, rows, probes)
    except ProbeRefused:
        return np.zeros(len(rows), dtype=bool)


def _divisible_columns(target: Target) -> Indices:
    """The numeric columns that move. Integer ones count only if the model accepts fractions."""
    budget = target.budget
    numbers = np.flatnonzero(budget.changing & ~budget.text)
    if not budget.integer.any():
        return numbers
    probe = budget.points[:1].copy()
    probe[:, numbers] += np.where(probe < budget.bounds[1], 0.5, -0.5)[:, numbers]
    try:
        target.predictions(np.zeros(1, dtype=np.int64), probe)
    except Exception:
        return numbers[~budget.integer[numbers]]
    return numbers


def _donors(target: Target, rng: np.random.Generator) -> Indices:
    """For each class, a random row that the model gives to another class."""
    shuffled = rng.permutation(len(target.budget.points))
    predicted = target.clean_predictions[shuffled]
    return np.array([shuffled[np.argmax(predicted != label)] for label in range(target.n_classes)])


def _beyond_boundary(
    target: Target, rows: Indices, donors: Indices, columns: Indices, rng: np.random.Generator
) -> Floats:
    """For each row, a point that may be outside the budget, on which the model should be wrong.

    The first try copies the numbers of the row's donor. Later tries are ever longer random moves.
    """
    budget = target.budget
    origin = budget.points[rows]
    beyond = origin.copy()
    moves = np.nan_to_num(budget.points[donors] - origin)[:, columns]
    waiting = np.arange(len(rows))
    for attempt in range(_ATTEMPTS):
        cells = np.ix_(waiting, columns)
        beyond[cells] = origin[cells] + moves
        beyond = budget.geometry.within_bounds(beyond)
        waiting = waiting[~_fooled(target, rows[waiting], beyond[waiting])]
        noise = rng.normal(size=(len(waiting), len(columns)))
        moves = noise * budget.large_move[columns] * _GROWTH**attempt
    return beyond


def _just_short_of_boundary(
    target: Target, rows: Indices, beyond: Floats, columns: Indices
) -> Floats:
    """The point on the way from each row to `beyond` at which the model is only just right."""
    origin = target.budget.points[rows]
    way = np.nan_to_num(beyond - origin)
    # The shares of the way at which the model is known to be right, and to be wrong.
    right = np.zeros((len(rows), 1))
    wrong = np.ones((len(rows), 1))
    for _ in range(_BISECTIONS):
        middle = (right + wrong) / 2
        crossed = _fooled(target, rows, origin + middle * way)[:, None]
        right = np.where(crossed, right, middle)
        wrong = np.where(crossed, middle, wrong)
    length = np.abs(way[:, columns] / target.budget.large_move[columns]).sum(axis=1, keepdims=True)
    return np.asarray(origin + np.maximum(right - _DEPTH / length, 0) * way)


def _normal(
    target: Target, rows: Indices, start: Floats, columns: Indices, halvings: int
) -> Floats:
    """An estimate of the boundary's normal near `start`, pointing to where the model is wrong.

    Each entry is the inverse of the step along its column that crosses the boundary.
    """
    budget = target.budget
    large_move = budget.large_move[columns]

    def crosses(steps: Floats) -> Flags:
        probes = np.repeat(start[:, None], len(columns), axis=1)
        probes[:, np.arange(len(columns)), columns] += steps * large_move
        probes = budget.geometry.within_bounds(probes.reshape(-1, start.shape[1]))
        return _fooled(target, np.repeat(rows, len(columns)), probes).reshape(steps.shape)

    # We try a rise, and conclude that a fall crosses if the rise does not. At its upper bound a
    # cell can only fall, so there it is the other way round.
    tried = np.where(start[:, columns] >= budget.bounds[1][columns], -1.0, 1.0)
    sign = np.where(crosses(tried), tried, -tried)
    # Bisect on the step's logarithm to base 2.
    too_short = np.full(sign.shape, -_OCTAVES)
    long_enough = np.zeros(sign.shape)
    for _ in range(halvings):
        middle = (too_short + long_enough) / 2
        crossed = crosses(sign * 2**middle)
        too_short = np.where(crossed, too_short, middle)
        long_enough = np.where(crossed, middle, long_enough)
    normal = np.zeros(start.shape)
    normal[:, columns] = sign / (2**long_enough * large_move)
    return normal
