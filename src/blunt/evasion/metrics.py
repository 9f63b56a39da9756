"""Which scores have a worst case that each row's own worst case gives, and how low they can go."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin

from blunt._types import Flags, Floats
from blunt.evasion.operating_point import required
from blunt.evasion.target import Response, Target
from blunt.evasion.worst import WorstSoFar

# These can only fall as rows go from right to wrong, or, for two classes, as margins fall.
_BY_LABEL = ("accuracy", "balanced_accuracy", "recall_macro")
_BY_LABEL_OF_TWO = ("f1", "jaccard", "precision", "recall")
_BY_PROBABILITY = {"neg_log_loss": metrics.log_loss, "neg_brier_score": metrics.brier_score_loss}
_BY_RANK = ("roc_auc", "average_precision")
_OF_POSITIVES = {
    name: getattr(metrics, f"{name}_score") for name in (*_BY_LABEL_OF_TWO, "average_precision")
}

# Why these may be below their value at each row's own worst case.
NOT_MONOTONE = {
    "recall_macro": "the mean is also over the classes that no row has but that are predicted",
    "average_precision": "an attacker can lower it further by changing the order of positive rows",
}


def scoring_name(scoring: Any) -> str:
    return scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")


@dataclass(frozen=True)
class Metric:
    name: str
    scorer: Any
    response: Response
    labels_only: bool  # whether a row that is wrong cannot get worse
    is_monotone: bool  # whether it is least when each row's margin is
    weight: Floats | None
    positive: int | None  # the position of the positive class

    def __call__(self, model: Any, X: Any, target: Target) -> float:
        labels = np.asarray(target.model.classes_)[target.truth]
        weighted = {} if self.weight is None else {"sample_weight": self.weight.copy()}
        return float(self.scorer(model, X, labels, **weighted))

    def lower_bound(self, worst: WorstSoFar, score: float, least_margins: Floats | None) -> float:
        """The score if each open row were lost, or were at its least margin."""
        target = worst.target
        unweighted = (target.budget.data.weight == 0).any()  # such rows are not attacked
        lacks_classes = len(target.budget.data.classes) < target.classes
        if self.name == "recall_macro" and lacks_classes and (target.classes > 2 or unweighted):
            # Each absent class that is predicted adds a recall of 0 to the mean.
            if not (unweighted or (worst.open | worst.lost).any()):
                return score
            weight, right = target.budget.data.weight, ~(worst.open | worst.lost)
            codes = target.budget.data.codes
            recalls = np.bincount(codes, weight * right) / np.bincount(codes, weight)
            return float(recalls.sum() / target.classes)
        if not worst.open.any() and self.name != "average_precision":
            return score
        if self.labels_only:
            said = (target.truth + (worst.open | worst.lost)) % target.classes
            replay = _Replay(target.model.classes_, said)
        else:
            least = np.full(len(worst.open), -np.inf) if least_margins is None else least_margins
            margins = np.where(worst.open, np.minimum(least, worst.margins), worst.margins)
            is_positive = target.truth == self.positive
            if (
                self.name == "average_precision"
                and target.budget.mobile[is_positive].any()
                and len(target.budget.columns)
            ):
                scores = np.where(is_positive, margins, -margins)
                return min(
                    _least_average_precision(scores, is_positive, target.budget.data.weight), score
                )
            replay = _Replay(
                target.model.classes_, np.clip(margins, -1e300, 1e300) * (2 * target.truth - 1)
            )
        return min(self(replay, None, target), score)


def _least_average_precision(scores: Floats, is_positive: Flags, weight: Floats) -> float:
    """Whatever moves raise the positives' scores and lower the negatives'.

    Raising a positive can lower the average: it then leaves a tie, and is no longer credited with
    the others in it. But the k-th positive still has k at or above it, and no more negatives.
    """
    positives = np.flatnonzero(is_positive & (weight > 0))
    positives = positives[np.argsort(-scores[positives], kind="stable")]
    negatives = np.flatnonzero(~is_positive)[np.argsort(-scores[~is_positive], kind="stable")]
    above = np.searchsorted(-scores[negatives], -scores[positives], side="right")
    false, own = np.append(0, np.cumsum(weight[negatives]))[above], weight[positives]
    true = np.cumsum(own)
    if np.ptp(own) == 0:
        return float(np.mean(true / (true + false)))
    # Rows of unequal weight may also swap places, so integrate t / (t + false) over each.
    lost = false * np.log1p(own / np.where(false > 0, true - own + false, 1))
    return float(1 - lost.sum() / true[-1])


def metric_for(
    scoring: Any, classes: list[Any], weight: Floats | None, positive: int | None
) -> Metric:
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("scoring takes one score, since each has its own worst case; give one")
    scoring = "accuracy" if scoring is None else scoring
    name, two = scoring if isinstance(scoring, str) else "", len(classes) == 2
    scorer = metrics.check_scoring(scoring=scoring)
    if name in _BY_PROBABILITY:  # the rows may lack some of the model's classes
        second = {"pos_label": classes[1]} if two and name == "neg_brier_score" else {}
        options = {"labels": classes, "greater_is_better": False, **second}
        scorer = metrics.make_scorer(
            _BY_PROBABILITY[name], response_method="predict_proba", **options
        )
    if name in _OF_POSITIVES:
        pos_label = classes[required(positive, classes, name)]
        methods = ("decision_function", "predict_proba") if name in _BY_RANK else "predict"
        scorer = metrics.make_scorer(
            _OF_POSITIVES[name], response_method=methods, pos_label=pos_label
        )
    response: Response = (
        "probability" if name in _BY_PROBABILITY else "rank" if name in _BY_RANK else "label"
    )
    labels_only = name in _BY_LABEL or (two and name in _BY_LABEL_OF_TWO)
    is_monotone = labels_only or (two and response != "label")
    return Metric(
        scoring_name(scoring), scorer, response, labels_only, is_monotone, weight, positive
    )


class _Replay(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Gives answers that are known already: positions among the classes, or log-odds."""

    def __init__(self, classes_: Any, answers: Any) -> None:
        self.classes_, self.answers = np.asarray(classes_), answers

    def predict(self, X: None) -> Any:
        return self.classes_[self.answers]

    def decision_function(self, X: None) -> Any:
        return self.answers

    def predict_proba(self, X: None) -> Any:
        return expit(np.column_stack([-self.answers, self.answers]))
