"""Certified boosting at an operating point."""

import numpy as np
import pandas as pd
import pytest

import blunt
from blunt import CertifiedBoostingClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def payments(seed, n_rows, positive="fraud"):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(n_rows) < 0.3
    X = pd.DataFrame(1.5 * is_positive[:, None] + rng.normal(size=(n_rows, 3)), columns=[*"abc"])
    return X, np.where(is_positive, positive, "honest")


@pytest.mark.parametrize(("norm", "positive"), [("linf", "fraud"), ("l1", "scam")])
def test_the_threshold_keeps_the_rate_and_serves_every_method(norm, positive):
    budget = blunt.Budget(0.2, norm=norm, movers=[positive])
    model = CertifiedBoostingClassifier(budget, max_fpr=0.02, n_estimators=20, max_depth=3)
    model.fit(*payments(0, 3000, positive))
    X, y = payments(1, 5000, positive)
    assert model.pos_label_ == positive

    is_flagged = model.predict(X) == positive
    probability = model.predict_proba(X)[:, list(model.classes_).index(positive)]
    np.testing.assert_array_equal(is_flagged, probability >= model.threshold_)
    np.testing.assert_array_equal(
        model.predict(X) == model.classes_[1], model.decision_function(X) > 0
    )
    assert 0.008 < is_flagged[y == "honest"].mean() < 0.03
    assert probability.mean() == pytest.approx(0.3, abs=0.03)

    is_certified = model.certify(X, y) > 0
    np.testing.assert_array_equal(is_certified[y == "honest"], ~is_flagged[y == "honest"])
    assert is_certified[y == positive].mean() > 0.4  # the best rule keeps about .6
    options = {"scoring": "recall", "pos_label": positive, "ceiling": False}
    found = blunt.robust_score(model, X[:200], y[:200], budget, **options)
    assert found.exact
    assert found.clean_score == pytest.approx(is_flagged[:200][y[:200] == positive].mean())
    assert (model.predict(found.X) == y[:200])[is_certified[:200]].all()


def test_rows_that_share_a_score_are_not_flagged_past_the_rate():
    X = np.repeat([[0], [1], [1]], [90, 10, 50], axis=0)
    y = np.repeat([0, 0, 1], [90, 10, 50])
    budget = blunt.Budget(0.1, norm="linf")
    strict, lax = (
        CertifiedBoostingClassifier(budget, max_fpr=rate, n_estimators=5).fit(X, y)
        for rate in (0.05, 0.1)
    )
    assert not strict.predict(X).any()
    np.testing.assert_array_equal(lax.predict(X), X[:, 0])


@pytest.mark.parametrize(
    ("options", "n_classes", "words"),
    [
        ({"max_fpr": 1}, 2, "below 1"),
        ({"max_fpr": 0.1}, 3, "two classes"),
        ({"max_fpr": 0.1, "pos_label": 7}, 2, "pos_label"),
    ],
)
def test_a_mistaken_operating_point_is_refused(options, n_classes, words):
    model = CertifiedBoostingClassifier(blunt.Budget(0.1), **options)
    with pytest.raises(ValueError, match=words):
        model.fit(np.arange(12.0)[:, None], np.arange(12) % n_classes)


def test_the_command_prints_the_recall_and_saves_the_threshold(run):
    X, y = payments(0, 90)
    X.assign(kind=y).to_csv("rows.csv", index=False)
    given = "rows.csv --label kind --norm l0 --budget 1 --movers fraud"
    command = f"train {given} --learner certified -o m.txt --pos-label fraud"
    trained = run(f"{command} --max-fpr 0.1 --json").json
    assert trained["certified_recall"] <= trained["clean_recall"]
    assert trained["clean_recall"] == trained["by_class"]["fraud"]["clean"]

    scored = run(f"score m.txt {given} --scoring recall --json").json
    assert scored["threshold"] == trained["threshold"]
    assert scored["fpr"] <= 0.15
    assert run(command).refused("--max-fpr")
    assert run(f"train {given} -o m.skops --max-fpr 0.1").refused("--learner certified")


def test_the_command_trains_for_the_class_that_positive_forms(run):
    X, y = payments(0, 90)
    X.assign(kind=y).to_csv("rows.csv", index=False)
    given = "rows.csv --label kind --norm l0 --budget 1 --positive fraud"
    command = f"train {given} --learner certified -o m.txt --rounds 5 --max-fpr 0.1 --json"
    assert run(command).json["pos_label"] == "fraud"
    assert run(f"{command} --pos-label rest").json["pos_label"] == "rest"
