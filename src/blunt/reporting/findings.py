"""Works out everything that a report shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blunt._runtime import execution, progress
from blunt._types import Floats
from blunt.adversaries.attack import move_within
from blunt.adversaries.monge import Monge
from blunt.budgets.fitted import FittedBudget
from blunt.reporting.ceilings import Ceilings, ceilings
from blunt.reporting.columns import Weaknesses, weaknesses
from blunt.reporting.models import Hardened, Workshop
from blunt.reporting.radii import failing_radius, radii_around
from blunt.reporting.smooth import Smooth, smooth_curves
from blunt.reporting.study import Study
from blunt.reporting.trial import Figure, Trial
from blunt.training.compare import Comparison

# Sample sizes that keep the page within the time of benchmarks/report.py.
_SCORED_ROWS, _RADIUS_ROWS, _SMOOTH_ROWS, _DRAWN_ROWS = 500, 150, 1000, 400
_SHARE_OF_TIME = 0.5  # the verdict rests on the earlier steps, so they get the most
_LEAST_DROP = 0.1  # that counts as failing, for a model with little lead over guessing


@dataclass(frozen=True)
class Measured:
    is_given: bool
    clean: float
    clean_rows: int
    at_rest: float  # the clean score of the rows that are attacked
    figure: Figure  # at the verdict's radius
    curve: Floats  # the report's score at each radius
    accuracy: Floats
    roc: tuple[Floats, Floats] | None
    weaknesses: Weaknesses


@dataclass(frozen=True, kw_only=True)
class Findings:
    study: Study  # at the verdict's radius
    seen: FittedBudget  # the same, as a model sees it
    radius_chosen: bool
    radii: Floats
    guess: float  # the score of a model that ignores the row
    learner: str
    model: Measured
    hardened: Hardened
    ceilings: Ceilings
    smooth: Smooth | None  # None if the budget has a floor only for every model
    drawn: Study
    moved: Floats  # the drawn rows after the attack
    comparison: Comparison | None
    cut_short: tuple[str, ...] = ()  # the titles of the steps whose time ran out

    @property
    def place(self) -> int:
        """Where the verdict's radius is among the radii."""
        return int(np.searchsorted(self.radii, self.study.budget.radius))


class _Steps:
    """Reports each step's progress, and gives it a share of the time that is left."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._done = 0
        self.cut_short: list[str] = []

    @contextmanager
    def next(self, title: str) -> Iterator[None]:
        is_last = self._done == self._count - 1
        allowed = execution.current().hurried(1.0 if is_last else _SHARE_OF_TIME)
        with allowed.applied(), progress.part(title, self._done, self._count):
            yield
        if not allowed.seconds_left():
            self.cut_short.append(title)
        self._done += 1


def find(
    study: Study, seen: FittedBudget, model: Any, X: Any, compare: bool, rng: np.random.Generator
) -> Findings:
    """The radius of the study's budget is the verdict's. If it is 0, one is chosen."""
    steps = _Steps(7 if compare else 6)
    if not (radius := study.budget.radius):  # so that radii by column keep their proportions
        study, seen = study.at(1.0), seen.with_radius(1.0)
    weight, is_given = study.data.shares(balanced=study.balanced), model is not None
    guess = (
        study.max_fpr
        if study.positive is not None
        else float(np.bincount(study.data.codes, weight).max())
    )
    with steps.next("the model"):
        workshop, rows = Workshop(study, seen, rng), np.flatnonzero(weight > 0)
        trial = workshop.held_out
        if is_given:
            trial = Trial(
                study, X, study.data.labels, seen.to_budget(), rows, weight[rows] * len(rows), False
            )
        model = model if is_given else workshop.ordinary()
        options, clean = trial.operating_point(model)
        is_chosen, few = not radius, trial.sample(_RADIUS_ROWS, rng)
        drop = max((clean - guess) / 2, _LEAST_DROP)
        radius = radius or failing_radius(
            study.budget, lambda r: few.loss(model, r, **options) >= drop
        )
        study, radii = study.at(radius), radii_around(study.budget, radius)
    with steps.next("attacking it"):
        sample = trial.sample(_SCORED_ROWS, rng)
        clean_rows = trial.figure(clean, "exact", None).rows
        measured = Measured(
            is_given, clean, clean_rows, *_attack(sample, model, options, radii, radius)
        )
    with steps.next("training for the attacker"):
        hardened = workshop.hardened(
            radius, workshop.held_out.sample(_SCORED_ROWS, rng) if is_given else sample
        )
    with steps.next("the ceiling"):
        fpr = max(study.max_fpr, measured.figure.fpr or 0, hardened.figure.fpr or 0)
        best = ceilings(study, radii, fpr, rng)
    with steps.next("smooth models"):
        smooth = None
        if not study.budget.meetings.obstacle_to_floor(lipschitz=1.0):
            pair = study.among(np.flatnonzero(np.isin(study.data.codes, best.most_at_odds)))
            smooth = smooth_curves(pair.sample(_SMOOTH_ROWS, rng), radii)
    with steps.next("the Monge attack"):
        drawn = study.sample(_DRAWN_ROWS, rng)
        moved = move_within(drawn.budget, Monge(tol=1e-3)).points
    comparison = None
    if compare:
        with steps.next("training on moved rows"):
            comparison = workshop.comparison(
                sorted({study.budget.nearest_radius(radius * k) for k in (0.5, 1, 2)})
            )
    return Findings(
        study=study,
        seen=replace(seen, radius=radius),
        radius_chosen=is_chosen,
        radii=radii,
        guess=guess,
        learner=workshop.learner,
        model=measured,
        hardened=hardened,
        ceilings=best,
        smooth=smooth,
        drawn=drawn,
        moved=moved,
        comparison=comparison,
        cut_short=tuple(steps.cut_short),
    )


def _attack(
    sample: Trial, model: Any, options: dict[str, Any], radii: Floats, radius: float
) -> tuple[float, Figure, Floats, Floats, tuple[Floats, Floats] | None, Weaknesses]:
    with sample.attacked(model, radius, **options) as found:
        figure, weak = sample.figure_of(found), weaknesses(sample.study, found, sample.rows)
        at_rest = found.result.clean_score
    scores = [figure if r == radius else sample.score(model, r, **options) for r in radii]
    # An attack that worked at one radius works at every larger one.
    curve = accuracy = np.minimum.accumulate([each.value for each in scores])
    roc = None
    if sample.study.positive is not None:
        accuracy = np.minimum.accumulate(
            [sample.score(model, r, **sample.labelling()).value for r in radii]
        )
        roc = sample.attacked_roc(model, radius)
    return at_rest, figure, curve, accuracy, roc, weak
