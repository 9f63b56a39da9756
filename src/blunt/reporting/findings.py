"""Works out everything that a report shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blunt._runtime import execution, progress
from blunt._types import Floats
from blunt.adversaries.attack import move_within
from blunt.adversaries.monge import Monge
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget, names_in, resized
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import fit_budget
from blunt.budgets.meetings import UndefinedMeeting
from blunt.evasion.baseline import label_differences
from blunt.evasion.bind import advise_on
from blunt.evasion.conform import conform
from blunt.reporting.ceilings import Ceilings, ceilings
from blunt.reporting.choices import Choices, choose
from blunt.reporting.costs import Measured, measure
from blunt.reporting.intervals import TAIL
from blunt.reporting.models import Hardened, ModelTrainer
from blunt.reporting.question import Baseline, Question
from blunt.reporting.smooth import Smooth, smooth_curves
from blunt.reporting.study import USUAL_FPR, Study
from blunt.reporting.trial import CleanRun, Figure, Trial
from blunt.training.compare import Comparison

# Sample sizes that keep the page within the time of benchmarks/report.py.
_SCORED_ROWS = 500
_SMOOTH_ROWS = 1000
_DRAWN_ROWS = 400
_SHARE_OF_TIME = 0.5  # the verdict rests on the earlier stages, so they get the most


@dataclass(frozen=True, kw_only=True)
class AgainstBaseline:
    clean: float
    figure: Figure
    interval: tuple[float, float]  # for the model's score under attack, less the baseline's
    only_model_loses: int  # rows
    only_baseline_loses: int


@dataclass(frozen=True, kw_only=True)
class ModelFreeAttack:
    """The Monge attack on a sample, and what it means for smooth models."""

    drawn: Study
    moved: Floats  # the drawn rows after the attack
    smooth: Smooth | None  # None if the budget has a floor only for every model


@dataclass(frozen=True, kw_only=True)
class Findings:
    study: Study  # at the verdict's radius
    seen: FittedBudget  # the same, as a model sees it
    choices: Choices
    radius_chosen: bool
    learner: str
    is_given: bool  # whether the model is the user's
    clean_rows: int  # that its clean score counts
    model: Measured
    baseline: AgainstBaseline | None
    hardened: Hardened
    obstacle: str | None  # to a floor. If there is one, the next two are None.
    ceilings: Ceilings | None
    model_free: ModelFreeAttack | None
    comparison: Comparison | None
    cut_short: list[str]  # the titles of the stages whose time ran out

    @property
    def budget(self) -> Budget:
        """The verdict's, with all that the report chose."""
        return self.study.budget.given


class _Stages:
    """Reports each stage's progress, and gives it a share of the time that is left."""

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


def find(question: Question) -> Findings:
    stages = _Stages(6 if question.compare else 5)
    rng = np.random.default_rng(question.random_state)
    question, choices = _settled(question)
    study, seen = _study_of(question, choices)
    given_radius = study.budget.radius
    if not given_radius:  # so that radii by column keep their proportions
        study = study.at(1.0)
        seen = seen.with_radius(1.0)
    with stages.next("the model"):
        trainer = ModelTrainer(study, seen, question.random_state)
        is_given = question.model is not None
        trial = _all_rows(study, question.X, seen) if is_given else trainer.held_out
        run = trial.clean_run(question.model if is_given else trainer.ordinary())
    with stages.next("its evasion costs"):
        measured, against_baseline = _attack(question, trial, run, given_radius, rng)
        study = study.at(measured.radius)
    with stages.next("training for the attacker"):
        hardened = trainer.hardened(measured.radius)
    with stages.next("the ceiling"):
        fpr = max(study.max_fpr, measured.figure.fpr or 0, hardened.figure.fpr or 0)
        best, obstacle = _ceilings_or_obstacle(study, measured.radii, fpr, rng)
    model_free = None
    if best is not None:
        with stages.next("the Monge attack"):
            model_free = _model_free_attack(study, best, measured.radii, rng)
    comparison = None
    if question.compare:
        with stages.next("training on moved rows"):
            comparison = trainer.comparison(_compared_radii(study))
    return Findings(
        study=study,
        seen=seen.with_radius(measured.radius),
        choices=choices,
        radius_chosen=not given_radius,
        learner=trainer.learner,
        is_given=is_given,
        clean_rows=int(trial.counted.sum()),
        model=measured,
        baseline=against_baseline,
        hardened=hardened,
        obstacle=obstacle,
        ceilings=best,
        model_free=model_free,
        comparison=comparison,
        cut_short=stages.cut_short,
    )


def _ceilings_or_obstacle(
    study: Study, radii: Floats, fpr: float, rng: np.random.Generator
) -> tuple[Ceilings | None, str | None]:
    if obstacle := study.budget.meetings.obstacle_to_floor():
        return None, obstacle
    try:
        return ceilings(study, radii, fpr, rng), None
    except UndefinedMeeting as error:
        return None, error.args[0]


def _settled(question: Question) -> tuple[Question, Choices]:
    """The question as the model reads it, with what the user left open filled in."""
    if question.model is not None:
        conformed = conform(question.model, question.X, question.budget)
        advise_on(conformed)
        question = replace(question, X=conformed.X, budget=conformed.budget)
    fitted = fit_budget(question.budget, question.X, question.y, question.sample_weight)
    choices = choose(fitted, question.max_fpr, question.pos_label)
    return replace(question, budget=choices.budget), choices


def _study_of(question: Question, choices: Choices) -> tuple[Study, FittedBudget]:
    """The study, and its budget as a model sees it."""
    X, y = question.X, question.y
    fitted = fit_budget(question.budget, X, y, question.sample_weight)
    advise(fitted, about_floor=True)
    study = Study(
        budget=fitted,
        balanced=question.balanced,
        rows=np.arange(len(fitted.points)),
        positive=choices.positive,
        max_fpr=USUAL_FPR if question.max_fpr is None else question.max_fpr,
    )
    return study, fit_budget(question.budget, X, y, question.sample_weight, for_model=True)


def _all_rows(study: Study, X: Any, seen: FittedBudget) -> Trial:
    rows = np.flatnonzero(study.weight > 0)
    return Trial(
        study=study,
        X=X,
        y=study.data.labels,
        budget=seen.to_budget(),
        rows=rows,
        weight=study.weight[rows],
        is_sample=False,
    )


def _attack(
    question: Question, trial: Trial, run: CleanRun, radius: float, rng: np.random.Generator
) -> tuple[Measured, AgainstBaseline | None]:
    if question.baseline is None:
        sample = trial.for_attack(_SCORED_ROWS, [run], rng)
        return measure(sample, run, radius, question.segments), None
    read_by_baseline = _baseline_reading(question, question.baseline)
    baseline_run = read_by_baseline(trial).clean_run(question.baseline.model)
    sample = trial.for_attack(_SCORED_ROWS, [run, baseline_run], rng)
    measured = measure(sample, run, radius, question.segments)
    return measured, _against(measured, read_by_baseline(sample), baseline_run, rng)


def _baseline_reading(question: Question, baseline: Baseline) -> Callable[[Trial], Trial]:
    """From a trial of the model to the same rows and attacker, as the baseline reads them."""
    chosen = question.budget
    ignore = dict.fromkeys([*names_in(baseline.budget, "ignore"), *names_in(chosen, "ignore")])
    budget = replace(baseline.budget, movers=chosen.movers, ignore=list(ignore))
    conformed = conform(baseline.model, baseline.X, resized(budget, 1.0))
    seen = fit_budget(conformed.budget, conformed.X, question.y, for_model=True)
    return lambda trial: replace(trial, X=conformed.X, budget=seen.to_budget())


def _against(
    model: Measured, sample: Trial, run: CleanRun, rng: np.random.Generator
) -> AgainstBaseline:
    with sample.attacked(run, model.radius) as found:
        figure = sample.figure_of(found)
        is_right = found.predictions == found.target.truth
    draws = label_differences(found.metric.of_labels(found.target), model.is_right, is_right, rng)
    low, high = np.quantile(draws, [TAIL, 1 - TAIL])
    return AgainstBaseline(
        clean=run.score,
        figure=figure,
        interval=(float(low), float(high)),
        only_model_loses=int(np.sum(sample.counted & is_right & ~model.is_right)),
        only_baseline_loses=int(np.sum(sample.counted & ~is_right & model.is_right)),
    )


def _compared_radii(study: Study) -> list[float]:
    budget = study.budget
    return sorted({budget.nearest_radius(budget.radius * factor) for factor in (0.5, 1, 2)})


def _model_free_attack(
    study: Study, best: Ceilings, radii: Floats, rng: np.random.Generator
) -> ModelFreeAttack:
    smooth = None
    if not study.budget.meetings.obstacle_to_floor(lipschitz=1.0):
        pair = study.among(np.flatnonzero(np.isin(study.data.codes, best.most_at_odds)))
        smooth = smooth_curves(pair.sample(_SMOOTH_ROWS, rng), radii)
    drawn = study.sample(_DRAWN_ROWS, rng)
    moved = move_within(drawn.budget, Monge(tol=1e-3)).points
    return ModelFreeAttack(drawn=drawn, moved=moved, smooth=smooth)
