"""The scores that an attack can lower, and their lower bounds from a bracket.

Attacks treat each row alone. That gives a score's worst case only if the score is *monotone*, which
means that it is least when every row is at its own worst case.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin

from blunt._types import Flags, Floats, Indices
from blunt.evasion.bracket import Bracket
from blunt.evasion.operating_point import required
from blunt.evasion.tallies import LabelScore
from blunt.evasion.target import Response, Target

# These can only fall as rows go from right to wrong, or, for two classes, as margins fall.
_BY_LABEL = ("accuracy", "balanced_accuracy", "recall_macro")
_BY_LABEL_OF_TWO = ("f1", "jaccard", "precision", "recall")
SCORES_OF_LABELS = (*_BY_LABEL, *_BY_LABEL_OF_TWO)
_BY_PROBABILITY = {"neg_log_loss": metrics.log_loss, "neg_brier_score": metrics.brier_score_loss}
_BY_RANK = ("roc_auc", "average_precision")
MONOTONE_SCORES = (*SCORES_OF_LABELS, *_BY_PROBABILITY, *_BY_RANK)  # at least for two classes
# The functions of the scores that need a positive class.
_OF_POSITIVES = {
    name: getattr(metrics, f"{name}_score") for name in (*_BY_LABEL_OF_TWO, "average_precision")
}
_NEED_NEGATIVES = ("precision", *_BY_RANK)

# Why an attacker may take these scores below their value at each row's own worst case.
NOT_MONOTONE = {
    "recall_macro": "the mean is also over the classes that no row has but that are predicted",
    "average_precision": "an attacker can lower it further by changing the order of positive rows",
}

_ALL = slice(None)


def scoring_name(scoring: Any) -> str:
    return scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A scikit-learn scorer, and what an attack needs to know about it."""

    name: str
    scorer: Any  # called as scorer(model, X, y)
    response: Response
    labels_only: bool  # whether a row that is wrong cannot get worse
    is_monotone: bool  # whether the score is least when every row's margin is least
    weight: Floats | None
    positive: int | None  # the position of the positive class

    def at(self, target: Target, points: Floats, predictions: Indices | None = None) -> float:
        """The model's score with every row at its point. Known `predictions` there save a call."""
        if not self.labels_only:
            # All rows go in one call, since a score can depend on the last digit of a probability.
            return self.on_rows(target, np.arange(len(points)), points)
        if predictions is None:
            predictions = target.predictions_at(points)
        return self.of_predictions(target, predictions)

    def on_rows(self, target: Target, rows: Indices, points: Floats) -> float:
        """The model's score on these rows alone, at these points."""
        return self._score(target.model, target.budget.as_input(rows, points), target, rows)

    def of_margins(self, target: Target, margins: Floats) -> float:
        """The score from each row's margin. This is for probabilities or ranks of two classes."""
        log_odds = np.clip(np.where(target.truth == 1, margins, -margins), -1e300, 1e300)
        return self._score(_Replay(target.model.classes_, log_odds), None, target)

    def of_labels(self, target: Target) -> LabelScore:
        """This score as a `LabelScore`, which is quick to work out many times."""
        return LabelScore(
            name=self.name,
            positive=self.positive,
            classes=target.n_classes,
            truth=target.truth,
            weight=target.budget.data.weight,
        )

    def weighted(self, weight: Floats) -> Self:
        return replace(self, weight=weight)

    def of_predictions(self, target: Target, predictions: Indices) -> float:
        """The score from each row's predicted label, as a position among the model's classes."""
        return self._score(_Replay(target.model.classes_, predictions), None, target)

    def lower_bound(self, bracket: Bracket, score: float) -> float:
        """The score if each open row were lost, or were at its proved bound.

        `score` is the score at the bracket's attacks.
        """
        target = bracket.target
        if self._counts_absent_classes(target):
            return _least_macro_recall(bracket, score)
        if not bracket.open.any() and self.name != "average_precision":
            return score
        if self.labels_only:
            wrong_class = (target.truth + 1) % target.n_classes
            predictions = np.where(bracket.open | bracket.lost, wrong_class, target.truth)
            return min(self.of_predictions(target, predictions), score)
        margins = np.where(bracket.open, bracket.lower, bracket.margins)
        is_positive = target.truth == self.positive
        if self.name == "average_precision" and target.can_move[is_positive].any():
            scores = np.where(is_positive, margins, -margins)
            least = _least_average_precision(scores, is_positive, target.budget.data.weight)
            return min(least, score)
        return min(self.of_margins(target, margins), score)

    def lack_in(self, target: Target) -> str | None:
        """Words for a class that the score needs and that the rows lack. None if they lack none."""
        present = np.unique(target.truth)
        if len(present) == target.n_classes:
            return None
        if self.name in _OF_POSITIVES and self.positive not in present:
            return f"{self.name} needs positive rows, and there are none"
        if self.name in _NEED_NEGATIVES and len(present) == 1:
            return f"{self.name} needs rows of two classes, and these have one"
        return None

    def require_classes(self, target: Target) -> None:
        """Refuse rows that lack a class which the score counts."""
        lack = self.lack_in(target)
        if lack is not None:
            raise ValueError(f"{lack}; give rows of each class, or use accuracy")
        if self.name == "recall_macro" and len(target.budget.data.classes) < target.n_classes:
            raise ValueError(
                "recall_macro also counts each class that is predicted but that no row has; give "
                "rows of each class, or use balanced_accuracy"
            )

    def _counts_absent_classes(self, target: Target) -> bool:
        """Whether predicting a class that no row has can lower the score."""
        data = target.budget.data
        if self.name != "recall_macro" or len(data.classes) == target.n_classes:
            return False
        return target.n_classes > 2 or bool((data.weight == 0).any())

    def _score(self, model: Any, X: Any, target: Target, rows: Indices | slice = _ALL) -> float:
        labels = np.asarray(target.model.classes_)[target.truth[rows]]
        weighted = {} if self.weight is None else {"sample_weight": self.weight[rows].copy()}
        return float(self.scorer(model, X, labels, **weighted))


def _least_macro_recall(bracket: Bracket, score: float) -> float:
    """A lower bound on `recall_macro`, if some of the model's classes have no rows.

    Each absent class that is predicted adds a recall of 0 to the mean, so we assume that all are.
    """
    data = bracket.target.budget.data
    is_right = ~(bracket.open | bracket.lost)
    if is_right.all() and (data.weight > 0).all():  # rows of no weight are not attacked
        return score
    weight_right = np.bincount(data.codes, np.where(is_right, data.weight, 0))
    recalls = weight_right / np.bincount(data.codes, data.weight)
    return float(recalls.sum() / bracket.target.n_classes)


def _least_average_precision(scores: Floats, is_positive: Flags, weight: Floats) -> float:
    """A lower bound on average precision, if positives may score more and negatives less.

    The value at `scores` is no such bound, because raising a positive can lower the average: the
    row leaves a tie, and is no longer credited with the other positives in it. But the k-th
    positive still has k positives at or above it, and no more negatives than it had.
    """
    positives = np.flatnonzero(is_positive & (weight > 0))
    positives = positives[np.argsort(-scores[positives], kind="stable")]
    negatives = np.flatnonzero(~is_positive)
    negatives = negatives[np.argsort(-scores[negatives], kind="stable")]
    negatives_above = np.searchsorted(-scores[negatives], -scores[positives], side="right")
    false_positives = np.append(0, np.cumsum(weight[negatives]))[negatives_above]
    own_weight = weight[positives]
    true_positives = np.cumsum(own_weight)
    if np.ptp(own_weight) == 0:
        return float(np.mean(true_positives / (true_positives + false_positives)))
    # Rows of unequal weight may also swap places, so the precision t / (t + false_positives) is
    # integrated over the span of true positives t that each row adds.
    flagged_before = np.where(false_positives > 0, true_positives - own_weight + false_positives, 1)
    lost = false_positives * np.log1p(own_weight / flagged_before)
    return float(1 - lost.sum() / true_positives[-1])


def metric_for(
    scoring: Any, classes: list[Any], weight: Floats | None, positive: int | None
) -> Metric:
    """The `Metric` for scikit-learn's `scoring`: a name, a callable, or None for accuracy."""
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("scoring takes one score, since each has its own worst case; give one")
    if scoring is None:
        scoring = "accuracy"
    name = scoring if isinstance(scoring, str) else ""
    is_binary = len(classes) == 2
    response: Response = "label"
    if name in _BY_PROBABILITY:
        response = "probability"
    elif name in _BY_RANK:
        response = "rank"
    labels_only = name in _BY_LABEL or (is_binary and name in _BY_LABEL_OF_TWO)
    return Metric(
        name=scoring_name(scoring),
        scorer=_scorer(scoring, name, classes, positive),
        response=response,
        labels_only=labels_only,
        is_monotone=labels_only or (is_binary and response != "label"),
        weight=weight,
        positive=positive,
    )


def _scorer(scoring: Any, name: str, classes: list[Any], positive: int | None) -> Any:
    """The scikit-learn scorer, told the model's classes or the positive one if it needs them."""
    if name in _BY_PROBABILITY:
        options: dict[str, Any] = {"labels": classes}  # the rows may lack some of them
        if len(classes) == 2 and name == "neg_brier_score":
            options["pos_label"] = classes[1]
        return metrics.make_scorer(
            _BY_PROBABILITY[name],
            response_method="predict_proba",
            greater_is_better=False,
            **options,
        )
    if name in _OF_POSITIVES:
        methods = ("decision_function", "predict_proba") if name in _BY_RANK else "predict"
        return metrics.make_scorer(
            _OF_POSITIVES[name],
            response_method=methods,
            pos_label=classes[required(positive, classes, name)],
        )
    return metrics.check_scoring(scoring=scoring)


class _Replay(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A stand-in for the model, with which a scorer can score answers that are known already.

    The answers are positions among the classes for `predict`, and otherwise the log-odds of class
    1.
    """

    def __init__(self, classes_: Any, answers: Any) -> None:
        self.classes_ = np.asarray(classes_)
        self.answers = answers

    def predict(self, X: None) -> Any:
        return self.classes_[self.answers]

    def decision_function(self, X: None) -> Any:
        return self.answers

    def predict_proba(self, X: None) -> Any:
        return expit(np.column_stack([-self.answers, self.answers]))
