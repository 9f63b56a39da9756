"""One model under one attacker: bind it, prepare it, solve, and turn the bracket into a score."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from blunt._messages import message, option, warn
from blunt._runtime import execution
from blunt._runtime.cluster import Cluster
from blunt._types import Floats, Indices
from blunt.budgets.budget import Budget
from blunt.certificates.roc import RocCeiling
from blunt.evasion.bind import BoundModel, bind, is_random
from blunt.evasion.bracket import Bracket
from blunt.evasion.ceiling import ceiling_of
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.wrappers import own_threshold
from blunt.evasion.effort import Effort
from blunt.evasion.metrics import NOT_MONOTONE, metric_for
from blunt.evasion.modules import restoring_buffers, rows_of_loader
from blunt.evasion.operating_point import required
from blunt.evasion.options import Options
from blunt.evasion.outputs import OUTPUT_OPTION, OutputMismatch
from blunt.evasion.prepared import PreparedModel
from blunt.evasion.result import RobustScore
from blunt.evasion.sparse import bind_sparsely
from blunt.evasion.target import Target, moved_rows
from blunt.evasion.threshold import at_threshold

_RANDOM = "the model's output for a row changes from call to call"
_RANDOM_NOTE = (
    "The model's output for a row changes from call to call, so an attack that worked once may "
    "not work again."
)
_NEEDS_THRESHOLD = message(
    "the model gives a score but no probabilities; say where to cut it with ",
    option("threshold"),
    " or ",
    option("max_fpr"),
    ", or what it is with ",
    OUTPUT_OPTION,
)
_ROUNDING = 1e-6  # the rounding error of a mean of float32 losses
_CEILING_SHARE = 0.3  # the part of a time limit that the ceiling may use; the attack matters more


@contextmanager
def evaluated(
    model: Any, X: Any, y: Any, budget: Any, options: Options, *, sparsely: bool = False
) -> Iterator["Evaluation"]:
    """Bind and attack a model, and yield the `Evaluation`.

    Further work inside the `with` block keeps to the same limits on time and threads. Afterwards a
    torch module's buffers are restored. With `sparsely`, wide sparse rows stay sparse: the budget's
    columns are then slots that hold a few cells of each row.
    """
    if budget is None and isinstance(y, Budget):  # a loader brings its own labels
        budget = y
        y = None
    X, y = rows_of_loader(X, y)
    limits = _limits(options)
    binder = bind_sparsely if sparsely and options.method != "search" else bind
    with limits.applied(), threadpool_limits(limits.threads), restoring_buffers(model):
        bind_model = partial(
            binder,
            model,
            X,
            y,
            budget,
            sample_weight=options.sample_weight,
            pos_label=options.pos_label,
        )
        try:
            evaluation = Evaluation(bind_model(output=options.output), options)
        except OutputMismatch:
            if options.output is not None:
                raise
            # The kind of output was guessed from the clean rows, and a moved row has disproved it.
            evaluation = Evaluation(bind_model(output="logits"), options)
        yield evaluation


def _limits(options: Options) -> execution.Execution:
    """The limits on time and threads that the options ask for, with their cluster if any."""
    limits = execution.Execution.of(options.time_limit, options.n_jobs, client=options.client)
    if options.client is None:
        return limits
    # Only the attack uses the workers. Without a client, the ceiling is computed on this machine,
    # where it has quicker methods than a scan of all pairs.
    with limits.applied():
        return replace(limits, client=None, cluster=Cluster(options.client))


class Evaluation:
    """A bound model at its operating point, attacked on every row.

    Attributes:
        target: The model and its budget.
        metric: How the model is scored.
        threshold: The threshold that was given, set by `max_fpr`, or stored in the model, if any.
        prepared: The model as it was read, for solving again under a smaller budget.
        bracket: The best attack on each row, and what is proved of it.
        own_notes: The notes that concern the model, and not the budget.
    """

    def __init__(self, model: BoundModel, options: Options) -> None:
        self.options = options
        self.own_notes = list(model.notes)
        self._budget_notes = model.advice
        self._output = model.output
        self._set_operating_point(model)
        target = self.target
        # If a class is absent, the ROC AUC is NaN. Other scores are still numbers, and get a note.
        if self.metric.name == "roc_auc":
            self.metric.require_classes(target)
        lack = self.metric.lack_in(target)
        if lack is not None:
            self.own_notes.append(f"The score says little about the model: {lack}.")
        self.clean_score = self.metric.at(target, target.budget.points)
        self._is_random = is_random(target)
        if self._is_random:
            self.own_notes.append(_RANDOM_NOTE)
            warn(_RANDOM_NOTE)
        self.bracket = Bracket(target, labels_only=self.metric.labels_only)
        self._ceiling = self._find_ceiling()
        self.prepared = PreparedModel(
            target,
            Effort(options.queries, np.random.default_rng(options.random_state)),
            labels_only=self.metric.labels_only,
            search_only=options.method == "search" or self._is_random,
        )
        self.prepared.attack(self.bracket)
        self._method = self.prepared.method
        self._has_proofs = self.prepared.proves

    def solve(self, rows: Indices, **smaller: Any) -> Bracket:
        """Attack these rows again under a smaller budget, as `PreparedModel.solve` does.

        If that shows the description of the model to be wrong, the first proofs are voided too.
        """
        bracket = self.prepared.solve(rows, **smaller)
        self._void_if_distrusted()
        return bracket

    def distrust(self, reason: str) -> None:
        """Void the proofs, since a later attack has beaten one of them."""
        self.prepared.distrust(reason)
        self._void_if_distrusted()

    def _void_if_distrusted(self) -> None:
        """If the description has just been dropped, void the proofs and search the rows instead."""
        if self._has_proofs and not self.prepared.proves:
            self._has_proofs = False
            self.bracket.void()
            self.prepared.attack(self.bracket)
            self._method = self.prepared.method
            for stale in ("predictions", "status", "result"):
                vars(self).pop(stale, None)

    @cached_property
    def predictions(self) -> Indices:
        """The class that is predicted for each row's best attack, as a position in `classes_`."""
        return self.target.predictions_at(self.bracket.points)

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """For each row: "missed", "fooled", "safe" or "open". `RobustScore` defines them."""
        target = self.target
        is_missed = target.clean_predictions != target.truth
        is_fooled = self.predictions != target.truth
        is_safe = self.bracket.settled & ~self.bracket.lost
        return np.select([is_missed, is_fooled, is_safe], ["missed", "fooled", "safe"], "open")

    @cached_property
    def result(self) -> RobustScore:
        """The score under attack, with all that `robust_score` returns."""
        budget = self.target.budget
        points = self.bracket.points
        score = self.metric.at(self.target, points, self.predictions)
        fpr = self._false_positive_rate()
        certified, reason = self._certified(score)
        ceiling = self._ceiling_at(score, fpr)
        return RobustScore(
            score=score,
            certified=certified,
            exact=certified == score,
            reason=reason,
            finished=self.bracket.finished,
            clean_score=self.clean_score,
            ceiling=ceiling,
            threshold=self.threshold,
            fpr=fpr,
            scoring=self.metric.name,
            method=self._method,
            unsettled=0 if certified in (None, score) else len(self.bracket.open_rows()),
            output=self._output,
            notes=(*self._budget_notes, *map(str, self.own_notes)),
            budget=budget.to_budget(),
            X=budget.as_input(np.arange(len(points)), points.copy()),
            status=self.status,
            spent=self._spent(),
        )

    def _set_operating_point(self, model: BoundModel) -> None:
        """Set `metric`, `target` and `threshold`, which together say how the model is judged."""
        options = self.options
        classes = model.classes
        order = model.order
        positive = model.positive
        weight = None if options.sample_weight is None else model.budget.data.weight
        self.metric = metric_for(options.scoring, classes, weight, positive)
        self.target = Target(model.classifier, model.budget, self.metric.response, order)
        stored = None
        with suppress(Unrecognised):
            stored = own_threshold(model.classifier)
        self.threshold: float | None = stored
        if options.threshold is None and options.max_fpr is None:
            if model.needs_threshold and self.metric.response != "rank":
                raise ValueError(_NEEDS_THRESHOLD)
            return
        if self.metric.response != "label":
            name = self.metric.name
            raise ValueError(f"{name} has no threshold; leave that out, or score recall")
        positive = required(positive, classes, "a threshold")
        self.target = at_threshold(self.target, order, positive, options.threshold, options.max_fpr)
        self.threshold = float(self.target.model.threshold)
        if options.max_fpr is not None and stored is not None:
            self.own_notes.append(
                f"The threshold {self.threshold:.6g} was chosen on these rows. It replaces the "
                f"model's own, which is {stored:.6g}."
            )

    def _find_ceiling(self) -> float | RocCeiling | None:
        """The ceiling, or for recall its curve. None if it is not asked for or does not exist."""
        if not self.options.ceiling or not isinstance(self.options.scoring, str):
            return None
        limits = execution.current().hurried(_CEILING_SHARE)
        with limits.applied():
            ceiling = ceiling_of(self.metric, self.bracket)
        if ceiling is not None and limits.seconds_left() == 0:
            self.own_notes.append("Time ran out for the ceiling, so a lower one may hold.")
        return ceiling

    def _ceiling_at(self, score: float, fpr: float | None) -> float | None:
        """The ceiling to report beside this score. None if the model scores above it."""
        ceiling = self._ceiling
        if isinstance(ceiling, RocCeiling):
            ceiling = ceiling.at(max(fpr or 0, self.options.max_fpr or 0))
        if ceiling is None:
            return None
        if score > ceiling + _ROUNDING:
            self.own_notes.append(
                "No ceiling is given, since the model tells rows apart by more than their features."
            )
            return None
        return max(ceiling, score)

    def _spent(self) -> Floats:
        """The length of each row's move, in the budget's norm or money."""
        budget = self.target.budget
        moved = moved_rows(budget.points, self.bracket.points)
        spent = np.zeros(len(budget.points))
        spent[moved] = budget.geometry.lengths(moved, self.bracket.points[moved])
        return spent

    def _false_positive_rate(self) -> float | None:
        """The weighted share of negatives that are flagged under attack, if that is defined."""
        target = self.target
        is_negative = target.truth != self.metric.positive
        if self.metric.positive is None or target.response != "label" or not is_negative.any():
            return None
        is_flagged = self.predictions[is_negative] == self.metric.positive
        return float(np.average(is_flagged, weights=target.budget.data.weight[is_negative]))

    def _certified(self, score: float) -> tuple[float | None, str | None]:
        """The proved score or None, and the reason why it is not `score`, or None if it is."""
        metric = self.metric
        bracket = self.bracket
        obstacle = None
        if self._is_random:
            obstacle = _RANDOM
        elif not metric.is_monotone:
            obstacle = (
                f"each row's own worst case is not known to be the worst case of {metric.name}"
            )
        if obstacle is not None:
            return None, obstacle if bracket.finished else f"{bracket.reason}, and {obstacle}"
        if bracket.open.any() and not (self._has_proofs or metric.labels_only):
            return None, bracket.reason
        certified = metric.lower_bound(bracket, score)
        rounding = _ROUNDING if metric.response == "probability" else 1e-12
        if certified >= score - rounding:
            return score, None
        reason = bracket.reason or NOT_MONOTONE[metric.name]
        return (certified if self._has_proofs else None), reason
