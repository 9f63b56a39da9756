"""Which columns the adversary uses, and what freezing them would win back."""

from dataclasses import dataclass

import numpy as np

from blunt._runtime import progress
from blunt._types import Floats, Indices
from blunt.certificates.floor import Floor
from blunt.reporting.smooth import Smooth
from blunt.reporting.study import Study

# Each freeze costs two floors, so these keep to the time of benchmarks/report.py.
_TRIED = 5
_PIXEL_SHARES = (0.01, 0.05, 0.2)
_MAX_PAIRS = 5000


@dataclass(frozen=True)
class Freeze:
    name: str
    share: float  # of all movement
    floor: float  # zero-one, for every model
    smooth_floor: float | None
    fingerprint: bool  # so many values that, once frozen, they single rows out


def movement(study: Study, floor: Floor, before: Floats, after: Floats) -> Floats:
    """Each column's share of the moves that make rows meet, or if none can, of the given moves."""
    if len(floor.pairs):
        heaviest = np.argsort(-floor.mass, kind="stable")[:_MAX_PAIRS]
        (i, j), points = floor.pairs[heaviest].T, study.data.points
        before, after, mass = points[i], points[j], floor.mass[heaviest]
    else:
        mass = np.ones(len(before))
    budget, apart = study.budget, np.nan_to_num(np.abs(after - before))
    # Where a change has a fee, what counts is how often a column is used.
    sizes = mass @ (apart > 0) if budget.is_priced else mass @ apart * budget.inverse_scale
    sizes = sizes * (budget.moving | budget.switches)
    return np.asarray(sizes / (sizes.sum() or 1))


def freezes(study: Study, smooth: Smooth | None, shares: Floats) -> list[Freeze]:
    used = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    groups: dict[str, Indices] = {study.column_name(k): np.array([k]) for k in used[:_TRIED]}
    if study.image_shape and len(used):
        sizes = sorted(
            {min(max(round(part * len(shares)), 2), len(used)) for part in _PIXEL_SHARES}
        )
        groups = {f"the top {size:,} pixels": used[:size] for size in sizes}
    found = []
    for done, (name, columns) in enumerate(groups.items()):
        with progress.part(name, done, len(groups)):
            frozen = study.freezing(columns)
            floor = frozen.problem("zero-one").solve(frozen.budget.radius).lower
            smooth_floor = (
                None
                if smooth is None
                else smooth.floor_of(smooth.study.at(study.budget.radius).freezing(columns))
            )
        values = len(np.unique(study.data.points[:, columns], axis=0))
        singles_out = values > max(50, len(study.rows) / 10)
        found.append(Freeze(name, float(shares[columns].sum()), floor, smooth_floor, singles_out))
    return found
