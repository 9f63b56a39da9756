"""Compares two models that were attacked on the same rows."""

from dataclasses import dataclass

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.evasion.evaluation import Evaluation
from blunt.evasion.metrics import MONOTONE_SCORES
from blunt.evasion.result import RobustScore
from blunt.evasion.tallies import LabelScore

LEVEL = 0.95  # of the interval for the difference
_DRAWS = 4000  # of the bootstrap, for a score of labels
_MARGIN_DRAWS = 200  # for other scores, where each draw scores all the rows again


@dataclass(frozen=True)
class ModelComparison:
    result: RobustScore
    baseline: RobustScore
    difference: float  # the model's score under attack, less the baseline's
    interval: tuple[float, float]  # for the difference on other rows like these
    only_model_loses: Indices  # the rows that it gets wrong under attack, and the baseline right
    only_baseline_loses: Indices


def require_comparable(scoring: str) -> None:
    """Refuse a score by which models cannot be compared, before time is spent on the attacks."""
    if scoring not in MONOTONE_SCORES:
        raise _incomparable(scoring)


def compared(evaluation: Evaluation, baseline: Evaluation) -> ModelComparison:
    """Compare the scores of two attacked models.

    The interval for their difference comes from a paired Bayesian bootstrap (Rubin 1981).
    """
    metric = evaluation.metric
    if not metric.is_monotone:
        raise _incomparable(metric.name)
    _require_same_positives(evaluation, baseline)
    for each in (evaluation, baseline):
        each.metric.require_classes(each.target)
    is_right = evaluation.predictions == evaluation.target.truth
    baseline_is_right = baseline.predictions == baseline.target.truth
    rng = np.random.default_rng(evaluation.options.random_state)
    if metric.labels_only:
        draws = label_differences(
            metric.of_labels(evaluation.target), is_right, baseline_is_right, rng
        )
    else:
        draws = _margin_differences(evaluation, baseline, rng)
    difference = evaluation.result.score - baseline.result.score
    low, high = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    is_counted = evaluation.target.budget.data.weight > 0
    if metric.name == "recall":
        is_counted &= evaluation.target.truth == metric.positive
    return ModelComparison(
        result=evaluation.result,
        baseline=baseline.result,
        difference=difference,
        interval=(min(float(low), difference), max(float(high), difference)),
        only_model_loses=np.flatnonzero(is_counted & ~is_right & baseline_is_right),
        only_baseline_loses=np.flatnonzero(is_counted & is_right & ~baseline_is_right),
    )


def _incomparable(scoring: str) -> ValueError:
    return ValueError(
        f"two models cannot be compared by {scoring}, whose worst case is not known to be each "
        "row's own; use a score such as accuracy or recall"
    )


def _require_same_positives(evaluation: Evaluation, baseline: Evaluation) -> None:
    if evaluation.metric.positive is None or baseline.metric.positive is None:
        return
    is_positive = evaluation.target.truth == evaluation.metric.positive
    if (is_positive != (baseline.target.truth == baseline.metric.positive)).any():
        raise ValueError(
            "the two models have different positive classes; name one with --pos-label"
        )


def label_differences(
    metric: LabelScore, first: Flags, second: Flags, rng: np.random.Generator
) -> Floats:
    """Bootstrap draws of the first model's score less the second's.

    `first` and `second` say which rows each model gets right. The bootstrap gives each row an
    exponential weight. The scores depend only on four sums in each class: over the rows that both
    models get right, only the first, only the second, and neither. So each sum is drawn directly,
    from the gamma distribution with its mean and variance. Each sum also gets a fraction of a row
    more, so that two models that happen to agree on every row are not declared equal for certain.
    """
    # The sums have the axes (class, whether the first is right, whether the second is right).
    cells = np.ravel_multi_index((metric.truth, first, second), (metric.classes, 2, 2))
    sums = np.bincount(cells, metric.weight, 4 * metric.classes).reshape(-1, 2, 2)
    squares = np.bincount(cells, metric.weight**2, 4 * metric.classes).reshape(-1, 2, 2)
    class_sums = sums.sum(axis=(1, 2), keepdims=True)
    usual_weight = squares.sum(axis=(1, 2), keepdims=True) / np.where(class_sums > 0, class_sums, 1)
    mean = sums + usual_weight / metric.classes
    variance = squares + usual_weight**2 / metric.classes
    scale = variance / np.where(mean > 0, mean, 1)
    shape = mean / np.where(scale > 0, scale, 1)
    drawn = rng.gamma(shape, scale, (_DRAWS, *mean.shape))
    total = drawn.sum(axis=(2, 3))
    first_right = drawn[:, :, 1, :].sum(axis=2)
    second_right = drawn[:, :, :, 1].sum(axis=2)
    return metric.of_tallies(first_right, total) - metric.of_tallies(second_right, total)


def _margin_differences(
    evaluation: Evaluation, baseline: Evaluation, rng: np.random.Generator
) -> Floats:
    """Bootstrap draws of the difference in a score of probabilities or ranks."""
    weight = evaluation.target.budget.data.weight
    draws = np.empty(_MARGIN_DRAWS)
    for k in range(_MARGIN_DRAWS):
        drawn = weight * rng.exponential(size=len(weight))
        first, second = (
            each.metric.weighted(drawn).of_margins(each.target, each.bracket.margins)
            for each in (evaluation, baseline)
        )
        draws[k] = first - second
    return draws
