"""A solver that is sound for a region, but whose best point may turn out to be impossible."""

from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.regions import Regions
from blunt.evasion.solvers.pairs import ClassPairs


@dataclass(frozen=True, kw_only=True)
class Relaxed:
    bound: Floats  # (regions,) no point of the region gains more
    is_finished: Flags  # (regions,) whether the points include the best that it claims
    work: Indices  # (regions,) in nodes
    region: Indices  # (points,)
    points: Floats
    claimed: Floats  # (points,) the gain that it expects there
    # (points, columns) how far each column is to blame if the point falls short of its claim
    blame: Floats
    split_at: Floats  # (points, columns) where best to cut a column's range, or NaN


def joined_answers(parts: list[Relaxed]) -> Relaxed:
    """Of consecutive runs of regions."""
    names = [field.name for field in fields(Relaxed)]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    starts = np.cumsum([0] + [len(part.bound) for part in parts[:-1]])
    arrays["region"] += np.repeat(starts, [len(part.region) for part in parts])
    return Relaxed(**arrays)


class Relaxation(Protocol):
    tie: float  # gains this near to the best have to be listed, if ties count

    def solve(self, regions: Regions, pairs: ClassPairs, max_nodes: int, depth: Indices) -> Relaxed:
        """`pairs` has an entry for each region, and `depth` counts the cuts that made it."""

    def gains(self, pairs: ClassPairs, points: Floats) -> Floats:
        """What these allowed points really gain."""

    def tolerance(self, pairs: ClassPairs, gains: Floats) -> Floats:
        """A bound that is this near above a gain counts as met."""
