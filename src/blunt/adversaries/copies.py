"""Splits rows among their partners."""

from dataclasses import dataclass

import numpy as np

from blunt._types import Floats, Indices


@dataclass(frozen=True)
class Copies:
    source: Indices  # (copies,) rising
    partner: Indices  # (copies,) a row without a pair is its own partner, so it stays
    weight: Floats  # (copies,) a row's copies weigh what it did
    left: Indices  # (pairs,) the copy at one end of each pair
    right: Indices  # (pairs,) and at the other


def one_copy_for_each_pair(left: Indices, right: Indices, mass: Floats, weight: Floats) -> Copies:
    alone = np.flatnonzero(np.bincount(np.append(left, right), minlength=len(weight)) == 0)
    source, partner = np.concatenate([left, right, alone]), np.concatenate([right, left, alone])
    carried = np.concatenate([mass, mass, np.ones(len(alone))])
    weights = weight[source] * (carried / np.bincount(source, weights=carried)[source])
    order = np.argsort(source * len(weight) + partner)
    place, pairs = np.empty_like(order), len(mass)
    place[order] = np.arange(len(order))
    return Copies(
        source[order], partner[order], weights[order], place[:pairs], place[pairs : 2 * pairs]
    )
