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
# Each stage but the last gets this share of the time left. The verdict rests on the early ones.
_SHARE_OF_TIME = 0.5


@dataclass(frozen=True, kw_only=True)
class AgainstBaseline:
    """The baseline's scores, and how they compare with the model's on the same rows."""

    clean: float  # the score without attack
    figure: Figure  # the score under attack
    interval: tuple[float, float]  # for the model's score under attack, less the baseline's
    only_model_loses: int  # a number of rows, as is the next
    only_baseline_loses: int


@dataclass(frozen=True, kw_only=True)
class ModelFreeAttack:
    """The Monge attack on a sample, and what it means for smooth models."""

    drawn: Study  # the sample
    moved: Floats  # the drawn rows after the attack
    smooth: Smooth | None  # None if the budget allows no floor for Lipschitz models


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Everything that a report shows."""

    study: Study  # at the verdict's radius
    seen: FittedBudget  # the study's budget, fitted as it is for scoring a model
    choices: Choices
    radius_chosen: bool  # whether the report chose the radius
    learner: str  # the name of the learner of the report's ordinary model
    is_given: bool  # whether the model is the user's
    clean_rows: int  # how many rows the model's clean score is a share of
    model: Measured
    baseline: AgainstBaseline | None
    hardened: Hardened
    obstacle: str | None  # why the budget has no floor. The next two fields are then None.
    ceilings: Ceilings | None
    model_free: ModelFreeAttack | None
    comparison: Comparison | None
    cut_short: list[str]  # the titles of the stages whose time ran out

    @property
    def budget(self) -> Budget:
        """The verdict's budget, with everything that the report chose."""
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
    """Run the stages of a report in turn, within the time limit that is in force."""
    stages = _Stages(6 if question.compare else 5)
    rng = np.random.default_rng(question.random_state)
    question, choices = _with_choices(question)
    study, seen = _study_of(question, choices)
    given_radius = study.budget.radius
    if not given_radius:  # start from radius 1, so that radii by column keep their proportions
        study = study.at(1.0)
        seen = seen.with_radius(1.0)
    with stages.next("the model"):
        trainer = ModelTrainer(study, seen, question.random_state)
        is_given = question.model is not None
        trial = _all_rows(study, question.X, seen) if is_given else trainer.held_out
        run = trial.clean_run(question.model if is_given else trainer.ordinary())
    with stages.next("its evasion costs"):
        measured, against_baseline = _attack_models(question, trial, run, given_radius, rng)
        study = study.at(measured.radius)
    with stages.next("training for the attacker"):
        hardened = trainer.hardened(measured.radius)
    with stages.next("the ceiling"):
        fpr = max(study.max_fpr, measured.figure.fpr or 0, hardened.figure.fpr or 0)
        proved, obstacle = _ceilings_or_obstacle(study, measured.radii, fpr, rng)
    model_free = None
    if proved is not None:
        with stages.next("the Monge attack"):
            model_free = _model_free_attack(study, proved, measured.radii, rng)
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
        ceilings=proved,
        model_free=model_free,
        comparison=comparison,
        cut_short=stages.cut_short,
    )


def _ceilings_or_obstacle(
    study: Study, radii: Floats, fpr: float, rng: np.random.Generator
) -> tuple[Ceilings | None, str | None]:
    """The ceilings and None, or else None and the reason why the budget has no floor."""
    if obstacle := study.budget.meetings.obstacle_to_floor():
        return None, obstacle
    try:
        return ceilings(study, radii, fpr, rng), None
    except UndefinedMeeting as error:
        return None, error.args[0]


def _with_choices(question: Question) -> tuple[Question, Choices]:
    """The question, matched to the model's columns and with the report's choices applied."""
    if question.model is not None:
        conformed = conform(question.model, question.X, question.budget)
        advise_on(conformed)
        question = replace(question, X=conformed.X, budget=conformed.budget)
    fitted = fit_budget(question.budget, question.X, question.y, question.sample_weight)
    choices = choose(fitted, question.max_fpr, question.pos_label)
    return replace(question, budget=choices.budget), choices


def _study_of(question: Question, choices: Choices) -> tuple[Study, FittedBudget]:
    """The study, and its budget fitted once more as it is for scoring a model."""
    X = question.X
    y = question.y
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
    """A trial on every row that has weight, for a model that the user gave."""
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


def _attack_models(
    question: Question, trial: Trial, run: CleanRun, radius: float, rng: np.random.Generator
) -> tuple[Measured, AgainstBaseline | None]:
    """Attack the model, and any baseline, on one sample of the trial's rows."""
    if question.baseline is None:
        sample = trial.for_attack(_SCORED_ROWS, [run], rng)
        return measure(sample, run, radius, question.segments), None
    read_by_baseline = _baseline_reading(question, question.baseline)
    baseline_run = read_by_baseline(trial).clean_run(question.baseline.model)
    sample = trial.for_attack(_SCORED_ROWS, [run, baseline_run], rng)
    measured = measure(sample, run, radius, question.segments)
    return measured, _compare_with_baseline(measured, read_by_baseline(sample), baseline_run, rng)


def _baseline_reading(question: Question, baseline: Baseline) -> Callable[[Trial], Trial]:
    """A function that converts a trial of the model to the columns that the baseline reads."""
    chosen = question.budget
    ignore = dict.fromkeys([*names_in(baseline.budget, "ignore"), *names_in(chosen, "ignore")])
    budget = replace(baseline.budget, movers=chosen.movers, ignore=list(ignore))
    conformed = conform(baseline.model, baseline.X, resized(budget, 1.0))
    seen = fit_budget(conformed.budget, conformed.X, question.y, for_model=True)
    return lambda trial: replace(trial, X=conformed.X, budget=seen.to_budget())


def _compare_with_baseline(
    model: Measured, sample: Trial, run: CleanRun, rng: np.random.Generator
) -> AgainstBaseline:
    """Attack the baseline, whose clean run is `run`, and compare it with the model row by row."""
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
    """Half the verdict's radius, that radius, and twice it."""
    budget = study.budget
    return sorted({budget.nearest_radius(budget.radius * factor) for factor in (0.5, 1, 2)})


def _model_free_attack(
    study: Study, proved: Ceilings, radii: Floats, rng: np.random.Generator
) -> ModelFreeAttack:
    """Run Monge on a sample, and find the smooth floors of the two classes that conflict most."""
    smooth = None
    if not study.budget.meetings.obstacle_to_floor(lipschitz=1.0):
        pair = study.among(np.flatnonzero(np.isin(study.data.codes, proved.most_at_odds)))
        smooth = smooth_curves(pair.sample(_SMOOTH_ROWS, rng), radii)
    drawn = study.sample(_DRAWN_ROWS, rng)
    moved = move_within(drawn.budget, Monge(tol=1e-3)).points
    return ModelFreeAttack(drawn=drawn, moved=moved, smooth=smooth)
