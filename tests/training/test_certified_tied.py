"""Certificates under rules, actions and formulas, against every point of a small grid."""

import numpy as np
import pandas as pd
import pytest
import tied

import blunt
from blunt import CertifiedBoostingClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def check(number):
    """Train on other rows than the case's own. Returns the model, the bounds and the truth."""
    case = tied.case_of(number)
    world = case.world
    rng = np.random.default_rng(number)
    places = np.concatenate([tied.random_rows(world, case.options, rng) for _ in range(5)])
    model = CertifiedBoostingClassifier(case.budget, n_estimators=8, validation_fraction=None)
    model.fit(world.frame(world.at(places)), world.labels.ravel()[places])

    scores = model.decision_function(world.frame(world.at(np.arange(world.labels.size))))
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    margins = [
        scores[:, label] - np.delete(scores, label, axis=1).max(axis=1) for label in model.classes_
    ]
    worst = np.where(case.reach, np.array(margins)[case.y], np.inf).min(axis=1)
    bounds = model.certify(case.X, case.y)
    assert (bounds <= worst).all(), case.options
    np.testing.assert_allclose(model.certify(case.X[:1], case.y[:1]), bounds[:1], atol=1e-9)
    return model, bounds, worst


@pytest.mark.parametrize("number", [*range(8), *range(25, 33)])
def test_no_allowed_point_is_below_the_certificate(number):
    check(number)


@pytest.mark.parametrize(
    "options",
    [
        {"derived": {"total": "a + b"}},
        {"rules": ["a <= b + 1"]},
        {"actions": {"wipe": {"fee": 1, "blank": ["a"]}, "top": {"fee": 1, "set": {"b": 3}}}},
    ],
    ids=["derived", "rule", "actions"],
)
def test_one_change_is_certified_as_tightly_as_the_exact_attack(options):
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = pd.DataFrame(3.0 * (y[:, None] ^ (rng.random((300, 5)) < 0.05)), columns=[*"abcde"])
    X["b"] = X[["a", "b"]].max(axis=1)
    X["total"] = X["a"] + X["b"]
    budget = blunt.Budget(1, norm="cost", fee=1, integer=True, **options)
    model = CertifiedBoostingClassifier(budget, n_estimators=20).fit(X, y)

    found = blunt.robust_score(model, X, y, budget, ceiling=False)
    assert found.exact
    assert found.score > 0.8
    np.testing.assert_array_equal(model.certify(X, y) > 0, np.asarray(found.status) == "safe")
