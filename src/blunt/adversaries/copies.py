"""Splits rows among their partners."""

from dataclasses import dataclass

import numpy as np

from blunt._types import Floats, Indices


@dataclass(frozen=True)
class Copies:
    """Weighted copies of rows, each of which has a single partner."""

    source: Indices  # (copies,) the row that each is a copy of, sorted
    partner: Indices  # (copies,) the row to move towards. An unpaired row is its own partner.
    weight: Floats  # (copies,) the copies of a row share its weight
    left: Indices  # (pairs,) the copy at one end of each pair
    right: Indices  # (pairs,) the copy at the other end


def one_copy_for_each_pair(left: Indices, right: Indices, mass: Floats, weight: Floats) -> Copies:
    """Copy each row once for each pair that it is in, and share its weight by the pairs' mass."""
    n_rows = len(weight)
    n_pairs = len(mass)
    unpaired = np.flatnonzero(np.bincount(np.append(left, right), minlength=n_rows) == 0)
    source = np.concatenate([left, right, unpaired])
    partner = np.concatenate([right, left, unpaired])
    carried = np.concatenate([mass, mass, np.ones(len(unpaired))])
    share_of_row = carried / np.bincount(source, weights=carried)[source]
    order = np.argsort(source * n_rows + partner)  # by source, and then by partner
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return Copies(
        source=source[order],
        partner=partner[order],
        weight=(weight[source] * share_of_row)[order],
        left=place[:n_pairs],
        right=place[n_pairs : 2 * n_pairs],
    )
