"""Fills the free columns, which no adversary has to think about."""

import numpy as np

from blunt._types import Indices
from blunt.adversaries.base import Moves
from blunt.geometry.ball import Ball
from blunt.geometry.table_ball import TableBall
from blunt.tables.arrays import Labelled


def donors(data: Labelled, ball: Ball, moves: Moves) -> Indices:
    """For each moved row, the input row whose free cells it takes."""
    if not isinstance(ball, TableBall) or not ball.lists["free"].any():
        return moves.source
    moving = ball.movers[data.codes] & (data.weight > 0)
    if ball.movers.all():  # a constant tells nothing
        return np.where(moving[moves.source], np.argmax(moving), moves.source)
    staying = np.flatnonzero(~ball.movers[data.codes])
    if moves.partner is None:
        chances = data.shares()[staying]
        rng = np.random.default_rng(0)
        taken = rng.choice(staying, len(moves.source), p=chances / chances.sum())
    else:
        taken = np.where(ball.movers[data.codes[moves.partner]], staying[0], moves.partner)
    return np.where(moving[moves.source], taken, moves.source)
