import itertools

import numpy as np
import pytest
from problems import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import blunt

X, Y = blobs(0, [300, 100], apart=2)
LABELS, BUDGET = np.where(Y, "fraud", "honest"), blunt.Budget(0.3, movers=["fraud"])
MODEL = LogisticRegression().fit(X, LABELS)
CLEAN = MODEL.predict_proba(X)[:, 0]
ATTACKED = 1 / (1 + np.exp(MODEL.decision_function(X) + 0.3 * np.linalg.norm(MODEL.coef_)))


def recall(model=MODEL, **options):
    options = {"scoring": "recall", "pos_label": "fraud"} | options
    return blunt.robust_score(model, X, LABELS, BUDGET, **options)


def test_max_fpr_takes_the_lowest_threshold_that_keeps_to_it():
    result = recall(max_fpr=0.01)
    assert result.threshold == np.nextafter(np.sort(CLEAN[Y == 0])[-4], 1)
    assert (result.fpr, result.exact) == (pytest.approx(0.01), True)
    assert result.clean_score == (CLEAN[Y == 1] >= result.threshold).mean()
    assert result.score == (ATTACKED[Y == 1] >= result.threshold).mean() < result.clean_score
    ceiling = blunt.floor(X, LABELS, BUDGET).recall_ceiling(0.01, pos_label="fraud")
    assert result.ceiling == pytest.approx(ceiling, abs=2e-3)


def test_a_threshold_is_honoured_whoever_set_it():
    options = {"threshold": 0.2, "pos_label": "fraud"}
    fixed = FixedThresholdClassifier(MODEL, **options).fit(X, LABELS)
    for result in (recall(threshold=0.2), recall(fixed)):
        assert (result.score, result.threshold) == ((ATTACKED[Y == 1] >= 0.2).mean(), 0.2)
    assert recall(fixed, threshold=0.7).score == (ATTACKED[Y == 1] >= 0.7).mean()


def test_without_probabilities_the_threshold_is_on_the_margin():
    model = LinearSVC().fit(X, LABELS)
    margins = -model.decision_function(X) - 0.3 * np.linalg.norm(model.coef_)
    assert recall(model, threshold=-0.25).score == (margins[Y == 1] >= -0.25).mean()


def test_average_precision_is_exact_where_no_positives_tie():
    result = recall(scoring="average_precision")
    truth = average_precision_score(Y, np.where(Y, ATTACKED, CLEAN))
    assert (result.score, result.exact) == (pytest.approx(truth), True)


def test_the_worst_average_precision_is_not_at_each_rows_worst_score():
    cells = np.repeat([0.0, 1, 2], 4)[:, None]
    tree = DecisionTreeClassifier().fit(cells, [1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0])
    rows, y = np.array([[0.0], [0], [2]]), np.array([1, 1, 0])
    truth = min(
        average_precision_score(y, tree.predict_proba([[a], [b], [2]])[:, 1])
        for a, b in itertools.product([0, 1], repeat=2)
    )
    budget = blunt.Budget(1, movers=[1])
    result = blunt.robust_score(tree, rows, y, budget, scoring="average_precision")
    assert result.certified == pytest.approx(truth) == 7 / 12
    assert (result.score, result.exact) == (pytest.approx(2 / 3), False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"threshold": 0.5, "max_fpr": 0.1}, "only one"),
        ({"threshold": 2}, "from 0 to 1"),
        ({"max_fpr": 1}, "such as 0.01"),
        ({"pos_label": "spam"}, "'fraud'"),
        ({"scoring": "roc_auc", "threshold": 0.5}, "no threshold"),
    ],
)
def test_an_operating_point_that_cannot_be_honoured_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        recall(**options)


def test_without_a_class_1_the_positive_class_is_the_only_one_that_moves():
    assert recall(pos_label=None).score == recall().score
    with pytest.raises(ValueError, match="pos_label"):
        blunt.robust_score(MODEL, X, LABELS, blunt.Budget(0.3), scoring="recall")


def test_column_gains_are_the_scores_with_each_column_frozen():
    tree = DecisionTreeClassifier(max_depth=5, random_state=0).fit(X, LABELS)
    for model, options in itertools.product((MODEL, tree), ({}, {"scoring": "neg_brier_score"})):
        gains = blunt.column_gains(model, X, LABELS, blunt.Budget(0.4), **options)
        assert list(gains.values()) == sorted(gains.values(), reverse=True)
        for column in range(X.shape[1]):
            frozen = blunt.Budget(0.4, frozen=[column])
            expected = blunt.robust_score(model, X, LABELS, frozen, **options).score
            assert gains[column] == pytest.approx(expected)


def test_rows_that_time_leaves_open_widen_the_bracket():
    tree = DecisionTreeClassifier(random_state=0).fit(X, LABELS)
    hurried, whole = recall(tree, time_limit=1e-9, ceiling=False), recall(tree)
    assert hurried.certified < whole.score < hurried.score
    assert hurried.unsettled == round(100 * (hurried.score - hurried.certified))
    assert "time ran out" in hurried.reason
