"""Random moves, which are drawn alike for every class and so give no label away."""

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.geometry.pair import LINF
from blunt.learning.evasion.room import Room


def jumps(room: Room, rows: Indices, rng: np.random.Generator) -> Floats:
    """A random point on the edge of each row's budget: under linf, a corner."""
    shape = len(rows), room.points.shape[1]
    scale = 1.0 if room.ball.norm == LINF else room.ball.stretch
    moved = room.furthest(rows, rng.standard_normal(shape) * scale)
    return with_free_cells_drawn(room, rows, moved, room.free, rng)


def with_free_cells_drawn(
    room: Room, rows: Indices, moved: Floats, columns: Flags, rng: np.random.Generator
) -> Floats:
    """`moved`, with each cell of these free columns taken from a random row."""
    if not columns.any():
        return moved
    donors = rng.integers(len(room.points), size=(len(rows), int(columns.sum())))
    moved[:, columns] = room.points[donors, np.flatnonzero(columns)]
    return room.confine(rows, moved)
