"""One model under one attacker: sets the operating point, attacks, and brackets the score."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from blunt._checks import count, is_number
from blunt._messages import message, option, warn
from blunt._runtime import execution
from blunt._types import Floats
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget
from blunt.budgets.fitting import fit_budget
from blunt.certificates.roc import RocCeiling
from blunt.evasion.adapter import Adapted, adapt, is_random
from blunt.evasion.ceiling import ceiling_of
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.wrappers import own_threshold
from blunt.evasion.effort import Effort, Outcome
from blunt.evasion.metrics import NOT_MONOTONE, metric_for
from blunt.evasion.modules import restoring_buffers, rows_of_loader
from blunt.evasion.operating_point import class_order, positive_class, required, threshold_for
from blunt.evasion.outputs import Output, OutputMismatch
from blunt.evasion.result import RobustScore
from blunt.evasion.strongest import strongest_attack
from blunt.evasion.target import Target
from blunt.evasion.worst import WorstSoFar
from blunt.evasion.wrapped import Wrapped

_RANDOM = "the model's output for a row changes from call to call"
_ROUNDING = 1e-6  # of a mean of float32 losses
_CEILING_SHARE = 0.3  # of a time limit; the attack matters more


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `robust_score`."""

    scoring: Any = "accuracy"
    sample_weight: Any = None
    threshold: float | None = None
    max_fpr: float | None = None
    pos_label: Any = None
    output: Output | None = None
    method: Literal["auto", "search"] = "auto"
    queries: int = 4000
    ceiling: bool = True
    time_limit: float | None = None
    n_jobs: int | None = None
    random_state: int | None = 0

    def __post_init__(self) -> None:
        count("queries", self.queries)
        if self.method not in ("auto", "search"):
            raise ValueError(f"method must be 'auto' or 'search'; got {self.method!r}")
        if self.threshold is not None and self.max_fpr is not None:
            raise ValueError(
                message(option("max_fpr"), " sets the threshold; give only one of the two")
            )
        if self.threshold is not None and not (
            is_number(self.threshold) and np.isfinite(self.threshold)
        ):
            raise ValueError(f"the threshold must be a finite number; got {self.threshold!r}")
        if self.max_fpr is not None and not (is_number(self.max_fpr) and 0 <= self.max_fpr < 1):
            said = f" must be a share from 0 to below 1, such as 0.01; got {self.max_fpr!r}"
            raise ValueError(message(option("max_fpr"), said))


@contextmanager
def evaluated(model: Any, X: Any, y: Any, budget: Any, options: Options) -> Iterator["Evaluation"]:
    """Whatever is done with it inside keeps to the same limits, and leaves the model as it was."""
    if budget is None and isinstance(y, Budget):  # a loader brings its own labels
        y, budget = None, y
    X, y = rows_of_loader(X, y)
    limits = execution.Execution.of(options.time_limit, options.n_jobs)
    with limits.applied(), threadpool_limits(limits.threads), restoring_buffers(model):
        fitted = fit_budget(budget, X, y, options.sample_weight, for_model=True, min_classes=1)
        notes = advise(fitted)
        adapted = adapt(model, X, fitted, options.output)
        try:
            found = Evaluation(adapted, options, notes)
        except OutputMismatch:  # only the clean rows' outputs looked like probabilities
            if options.output is not None:
                raise
            found = Evaluation(adapt(model, X, fitted, "logits"), options, notes)
        yield found


class Evaluation:
    def __init__(self, model: Adapted, options: Options, notes: tuple[str, ...]) -> None:
        self._options, self.own_notes = options, list(model.notes)
        self._effort = Effort(options.queries, np.random.default_rng(options.random_state))
        budget, known = model.budget, np.asarray(model.classifier.classes_).tolist()
        self._order = class_order(
            known,
            budget.data.classes,
            options.pos_label,
            unnamed=model.output is not None and known == [*range(len(known))],
        )
        positive = positive_class(known, budget.data.classes, self._order, options.pos_label)
        weight = None if options.sample_weight is None else budget.data.weight
        self.metric = metric_for(options.scoring, known, weight, positive)
        self.target = Target(model.classifier, budget, self.metric.response, self._order)
        threshold = self._set_threshold(known)
        clean_score = self.score_at(budget.points)
        self._is_random = is_random(self.target)
        if self._is_random:
            self.own_notes.append(
                f"T{_RANDOM[1:]}, so an attack that worked once may not work again."
            )
            warn(self.own_notes[-1])

        self.worst = WorstSoFar(self.target, labels_only=self.metric.labels_only)
        ceiling = None
        if options.ceiling and isinstance(options.scoring, str):
            with execution.current().hurried(_CEILING_SHARE).applied():
                ceiling = ceiling_of(self.metric, self.worst)
        outcome = self.attack(self.worst)
        score, fpr = self.score_at(self.worst.points), self._false_positive_rate()
        certified, reason = self._certified(score, outcome)
        is_bracket = outcome.least_margins is not None and certified != score
        self.result = RobustScore(
            score=score,
            certified=certified,
            exact=certified == score,
            reason=None if certified == score else reason,
            clean_score=clean_score,
            ceiling=self._checked(ceiling, score, fpr),
            threshold=threshold,
            fpr=fpr,
            scoring=self.metric.name,
            method=outcome.method,
            unsettled=int(self.worst.open.sum()) if is_bracket else 0,
            output=model.output,
            notes=(*notes, *map(str, self.own_notes)),
            budget=budget.to_budget(),
            X=budget.as_input(np.arange(len(budget.points)), self.worst.points),
        )

    def attack(self, worst: WorstSoFar) -> Outcome:
        search_only = self._options.method == "search" or self._is_random
        return strongest_attack(worst, self._effort, search_only=search_only)

    def score_at(self, points: Floats) -> float:
        rows = self.target.budget.as_input(np.arange(len(points)), points)
        return self.metric(self.target.model, rows, self.target)

    def _set_threshold(self, known: list[Any]) -> float | None:
        options, target = self._options, self.target
        if options.threshold is None and options.max_fpr is None:
            with suppress(Unrecognised):
                return own_threshold(target.model)
            return None
        if self.metric.response != "label":
            raise ValueError(
                f"{self.metric.name} has no threshold; leave that out, or score recall"
            )
        model = Wrapped(
            target.model,
            None,
            options.threshold,
            required(self.metric.positive, known, "a threshold"),
        )
        if not hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
            raise ValueError(
                "the model gives only labels, so it takes no threshold; leave that out"
            )
        if options.max_fpr is not None:
            budget, rows = target.budget, np.flatnonzero(target.truth != model.positive)
            if not len(rows):
                raise ValueError(
                    message(option("max_fpr"), " needs negative rows; give some, or a threshold")
                )
            scores = np.concatenate(
                [model.positive_score(X) for X in target.inputs(rows, budget.points[rows])]
            )
            model.threshold = threshold_for(options.max_fpr, scores, budget.data.weight[rows])
        elif hasattr(model, "predict_proba") and not 0 <= (given := options.threshold or 0) <= 1:
            raise ValueError(f"the threshold is a probability, so from 0 to 1; got {given!r}")
        self.target = Target(model, target.budget, "label", self._order)
        return float(model.threshold or 0)

    def _false_positive_rate(self) -> float | None:
        target, positive = self.target, self.metric.positive
        rows = np.flatnonzero(target.truth != positive)
        if positive is None or target.response != "label" or not len(rows):
            return None
        flagged = target.fooled(rows, self.worst.points[rows])
        return float(np.average(flagged, weights=target.budget.data.weight[rows]))

    def _certified(self, score: float, outcome: Outcome) -> tuple[float | None, str | None]:
        """The proved score, and why it is not `score` if it is not."""
        metric, described = self.metric, outcome.least_margins is not None
        if self._is_random:
            return None, _RANDOM
        if not metric.is_monotone:
            return (
                None,
                f"each row's own worst case is not known to be the worst case of {metric.name}",
            )
        if self.worst.open.any() and not (described or metric.labels_only):
            return None, outcome.reason
        certified = metric.lower_bound(self.worst, score, outcome.least_margins)
        if certified >= score - (_ROUNDING if metric.response == "probability" else 1e-12):
            return score, None
        return certified if described else None, outcome.reason or NOT_MONOTONE[metric.name]

    def _checked(
        self, ceiling: float | RocCeiling | None, score: float, fpr: float | None
    ) -> float | None:
        if isinstance(ceiling, RocCeiling):
            ceiling = ceiling.at(max(fpr or 0, self._options.max_fpr or 0))
        if ceiling is not None and score > ceiling + _ROUNDING:
            self.own_notes.append(
                "No ceiling is given, since the model tells rows apart by more than their features."
            )
            return None
        return None if ceiling is None else max(ceiling, score)
