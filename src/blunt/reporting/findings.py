"""Works out everything that a report shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blunt._runtime import progress
from blunt._types import Floats
from blunt.adversaries.attack import move_within
from blunt.adversaries.monge import Monge
from blunt.budgets.budget import resized
from blunt.certificates.floor import Floor, floors
from blunt.reporting.columns import Freeze, freezes, movement
from blunt.reporting.models import Measured, measure, training_table
from blunt.reporting.pairs import ClosePair, close_pairs, rows_lost
from blunt.reporting.radii import chosen_radii, headline
from blunt.reporting.smooth import Smooth, smooth_curves
from blunt.reporting.study import Study
from blunt.training.compare import Comparison

# Sample sizes that keep the page within the time of benchmarks/report.py.
_RADII_ROWS, _SMOOTH_ROWS, _DRAWN_ROWS = 2000, 1500, 400


@dataclass(frozen=True, kw_only=True)
class Findings:
    study: Study  # at the verdict's radius
    radius_chosen: bool
    radii: Floats
    errors: Floats  # the zero-one floor at each radius
    losses: Floats  # the log loss's
    constant_loss: float
    floor: Floor  # the verdict's
    model: Measured
    smooth: Smooth | None  # None if the budget has a floor only for every model
    drawn: Study
    moved: Floats  # the drawn rows after the attack
    shares: Floats  # (columns,)
    freezes: list[Freeze]
    pairs: list[ClosePair]
    lost: Floats  # (classes, classes)
    comparison: Comparison | None

    @property
    def place(self) -> int:
        """Where the verdict's radius is among the radii."""
        return int(np.searchsorted(self.radii, self.study.budget.radius))


def find(study: Study, model: Any, X: Any, compare: bool, rng: np.random.Generator) -> Findings:
    """The radius of the study's ball is the verdict's. If it is 0, one is chosen."""
    titles = iter(range(8 + compare))

    def step(title: str) -> Any:
        return progress.part(title, next(titles), 8 + compare)

    given = study.budget.radius
    if not given:  # so that radii by column keep their proportions from here on
        study = study.at(1.0)
    with step("choosing radii"):
        radii = chosen_radii(study.sample(_RADII_ROWS, rng))
        radii = np.union1d(radii, [given])
        budgets = [resized(study.budget.given, radius) for radius in radii]
    with step("the ceiling"):
        problem = study.problem("zero-one")
        by_error = floors(problem, budgets)
        errors = np.array([each.lower for each in by_error])
        study = study.at(given or headline(radii, errors))
        floor = by_error[int(np.searchsorted(radii, study.budget.radius))]
        lost = rows_lost(study, floor)
    with step("the closest pairs"):
        pairs = close_pairs(study, problem.conflicts)
        del problem  # with its tiles
    with step("the loss floor"):
        by_loss = floors(study.problem("log", tol=1e-3), budgets)
    with step("the model"):
        measured = measure(study, model, X, radii, rng)
    with step("smooth models"):
        smooth = None
        if not study.budget.obstacle_to_floor(lipschitz=1.0):
            smooth = smooth_curves(_most_at_odds(study, lost).sample(_SMOOTH_ROWS, rng), radii)
    with step("the attack"):
        drawn = study.sample(_DRAWN_ROWS, rng)
        moved = move_within(drawn.budget, Monge(tol=1e-3)).points
    with step("freezing"):
        shares = movement(study, floor, drawn.data.points, moved)
        frozen = freezes(study, smooth, shares)
    comparison = None
    if compare:
        with step("training"):
            near = {study.budget.nearest_radius(study.budget.radius * k) for k in (0.5, 1, 2)}
            comparison = training_table(study, sorted(near), rng)
    return Findings(
        study=study,
        radius_chosen=not given,
        radii=radii,
        errors=errors,
        losses=np.array([each.lower for each in by_loss]),
        constant_loss=by_loss[0].baseline,
        floor=floor,
        model=measured,
        smooth=smooth,
        drawn=drawn,
        moved=moved,
        shares=shares,
        freezes=frozen,
        pairs=pairs,
        lost=lost,
        comparison=comparison,
    )


def _most_at_odds(study: Study, lost: Floats) -> Study:
    """The rows of the two classes that conflict most."""
    pair = np.unravel_index(np.argmax(lost - np.eye(len(lost))), lost.shape)
    return study.among(np.flatnonzero(np.isin(study.data.codes, pair)))
