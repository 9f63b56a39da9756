"""Robust training for a learner that is fitted afresh: rounds of attacks, all of which are kept."""

from typing import Any

import numpy as np
from sklearn.base import clone

from blunt import _progress
from blunt._limits import require_size
from blunt._types import Flags, Floats
from blunt.evasion.attacks.finite_differences import is_smooth
from blunt.evasion.attacks.local_search import anneal
from blunt.evasion.attacks.subspace import Pursuit
from blunt.evasion.room import Room
from blunt.evasion.target import Target
from blunt.evasion.worst import WorstSoFar
from blunt.learning.openings import best_margins, transported
from blunt.learning.stages import Rows, fit

_ROUNDS = 10
_JUMPS = 2
_STEPS = 20
_HOPELESS = -0.5  # a margin under attack
_ROWS_A_RENEWAL = 1000


def fit_in_rounds(
    estimator: Any,
    room: Room,
    weight: Floats | None,
    rounds: int | None,
    transport: bool,
    rng: np.random.Generator,
) -> Any:
    everyone, rounds = np.arange(len(room.points)), rounds or _ROUNDS
    require_size(len(everyone) * (rounds + _JUMPS + 2), room.points.shape[1])
    copies = [room.sample(everyone, rng) for _ in range(_JUMPS)]
    possible = np.full(len(everyone), np.inf)
    if transport:
        copies.append(transported(room))
        possible = best_margins(room)
    margins, pursuit = np.full(len(everyone), np.inf), Pursuit(room, copies[-1], rng)
    best, best_score = None, -np.inf
    for done in range(rounds + 1):
        with _progress.part(f"round {done + 1} of {rounds + 1}", done, rounds + 1):
            contested = _contested(room, np.where(possible < -0.1, -np.inf, margins))
            model = fit(clone(estimator), _rows(room, copies, contested, weight))
            target = Target(model, room)
            worst = _attack(target, copies[-1], pursuit, rng)
        copies.append(worst.points)
        if done > 0:  # the first model has not yet tried to hold the rows that it loses
            margins = worst.margins
        # A fresh attack exposes a model that reads the label from the way a row was moved.
        score = float(room.data.weight @ (worst.margins > 0))
        if score >= best_score:
            best, best_score = model, score
    return best


def _contested(room: Room, margins: Floats) -> Flags:
    """The rows worth holding. Chasing the others bends the boundary and loses more than it wins.

    At least half of each class stays, or a rare class could be given up whole.
    """
    contested = margins > _HOPELESS
    for code in range(len(room.data.classes)):
        rows = np.flatnonzero((room.data.codes == code) & (room.data.weight > 0))
        contested[rows[np.argsort(-margins[rows], kind="stable")[: (len(rows) + 1) // 2]]] = True
    return contested & (room.data.weight > 0)


def _rows(room: Room, copies: list[Floats], contested: Flags, weight: Floats | None) -> Rows:
    held = np.flatnonzero(contested)
    source = np.tile(held, len(copies) + 1)
    points = np.concatenate([copy[held] for copy in (room.points, *copies)])
    rows = room.as_input(source, points.astype(room.dtype, copy=False))
    return Rows(rows, room.labels[source], None if weight is None else weight[source])


def _attack(target: Target, last: Floats, pursuit: Pursuit, rng: np.random.Generator) -> WorstSoFar:
    worst = WorstSoFar(target, labels_only=False)
    rows = worst.open_rows()
    if not len(rows):
        return worst
    worst.offer(rows, last[rows])
    if is_smooth(target, rows, rng):
        for _ in range(2):
            for some in np.array_split(rng.permutation(rows), len(rows) // _ROWS_A_RENEWAL + 1):
                worst.offer(some, pursuit.renew(target, some))
    else:
        worst.offer(rows, target.room.sample(rows, rng))
        anneal(worst, rows, worst.points[rows], _STEPS, rng)
    return worst
