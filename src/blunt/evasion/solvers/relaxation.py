"""A solver that is sound for a region, but whose best point may turn out to be impossible."""

from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.regions import Regions
from blunt.evasion.solvers.pairs import ClassPairs


@dataclass(frozen=True, kw_only=True)
class Relaxed:
    """A relaxation's answer for some regions."""

    bound: Floats  # (regions,) no point of the region gains more
    is_finished: Flags  # (regions,) whether the relaxed problem was solved
    work: Indices  # (regions,) in nodes
    region: Indices  # (points,) the region that each point was found in
    points: Floats
    claimed: Floats  # (points,) the gain that the relaxation expects at each point
    # (points, columns) how far each column is to blame if the point falls short of its claim
    blame: Floats
    split_at: Floats  # (points, columns) where best to cut a column's range, or NaN


def joined_answers(parts: list[Relaxed]) -> Relaxed:
    """One answer for the regions of all the parts, in order."""
    names = [field.name for field in fields(Relaxed)]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    starts = np.cumsum([0] + [len(part.bound) for part in parts[:-1]])
    arrays["region"] += np.repeat(starts, [len(part.region) for part in parts])
    return Relaxed(**arrays)


class Relaxation(Protocol):
    tie: float  # under `with_ties`, every point whose gain is within this of the best is listed

    def solve(self, regions: Regions, pairs: ClassPairs, max_nodes: int, depth: Indices) -> Relaxed:
        """Bound the gain in each region, and propose points that may reach the bound.

        `pairs` has an entry for each region, and `depth` counts the cuts that made each region.
        """

    def gains(self, pairs: ClassPairs, points: Floats) -> Floats:
        """The true gain of each pair at its point, which must be allowed."""

    def tolerance(self, pairs: ClassPairs, gains: Floats) -> Floats:
        """How far a bound may exceed each of these gains, and still count as reached."""
