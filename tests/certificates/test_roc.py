import numpy as np
import pytest
from problems import blobs
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import blunt


def best_recall(X, y, weight, reach, fpr):
    """Each row is right with some chance, and two that meet share one chance between them."""
    i, j = np.nonzero((cdist(X, X, "chebyshev") <= reach) & (y[:, None] > y))
    meeting = np.zeros((len(i), len(y)))
    meeting[np.arange(len(i)), i] = meeting[np.arange(len(i)), j] = 1
    positive, negative = (weight * (y == k) / (weight @ (y == k)) for k in (1, 0))
    limits = np.append(np.ones(len(i)), fpr - 1)
    return -linprog(-positive, np.vstack([meeting, -negative]), limits, bounds=(0, 1)).fun


@pytest.mark.parametrize("seed", range(8))
def test_the_recall_ceiling_equals_a_linear_programme(seed):
    X, y = blobs(seed, [40, 15], apart=1)
    weight = np.random.default_rng(seed).integers(1, 4, len(y)) if seed % 2 else np.ones(len(y))
    movers, reach = ([1], 0.5) if seed % 4 < 2 else (None, 1.0)
    budget = blunt.Budget(0.5, norm="linf", movers=movers)
    best = blunt.floor(X, y, budget, sample_weight=weight, balanced=seed > 3, tol=1e-9)
    rough = blunt.floor(X, y, budget, sample_weight=weight, loss="zero-one")
    for fpr in (0, 0.01, 0.1, 0.5, 1):
        truth = best_recall(X, y, weight, reach, fpr)
        assert truth - 1e-9 <= best.recall_ceiling(fpr) <= truth + 1e-4
        assert truth - 1e-9 <= rough.recall_ceiling(fpr)
    other = best_recall(X, 1 - y, weight, reach, 0.1)
    assert best.recall_ceiling(0.1, pos_label=0) == pytest.approx(other, abs=1e-4)
    rates = np.linspace(0, 1, 2001)
    area = np.trapezoid([best.recall_ceiling(rate) for rate in rates], rates)
    assert best.auc_ceiling == pytest.approx(area, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_no_fitted_model_passes_the_ceilings(seed):
    (X, y), budget = blobs(seed, [80, 40], apart=1), blunt.Budget(0.3, norm="linf", movers=[1])
    best, forest = blunt.floor(X, y, budget), RandomForestClassifier(8, random_state=0)
    assert best.recall_ceiling(0.05) < 1
    for model in (LogisticRegression(), forest, blunt.RobustClassifier(forest, budget, rounds=2)):
        model.fit(X, y)
        for fpr in (0, 0.05, 0.3):
            found = blunt.robust_score(
                model, X, y, budget, scoring="recall", max_fpr=fpr, ceiling=False
            )
            assert found.score <= best.recall_ceiling(fpr)
        found = blunt.robust_score(model, X, y, budget, scoring="roc_auc", ceiling=False)
        assert found.score <= best.auc_ceiling


def test_a_verified_claim_has_the_same_ceilings(tmp_path):
    X, y = blobs(0, [40, 30], apart=1)
    best = blunt.floor(X, y, blunt.Budget(0.5))
    best.save(tmp_path / "proof.npz")
    claim = blunt.verify(tmp_path / "proof.npz", X, y)
    assert claim.recall_ceiling(0.1) == pytest.approx(best.recall_ceiling(0.1))
    assert claim.auc_ceiling == pytest.approx(best.auc_ceiling)
    assert best.plot_roc().lines[0].get_ydata()[-1] == 1


def test_a_floor_that_bounds_no_threshold_says_so():
    (X, y), budget = blobs(0, [20, 20, 20], apart=1), blunt.Budget(0.5)
    with pytest.raises(ValueError, match="two classes"):
        blunt.floor(X, y, budget).recall_ceiling(0.1)
    with pytest.raises(ValueError, match="lipschitz"):
        blunt.floor(X, y > 0, budget, lipschitz=1).recall_ceiling(0.1)
    with pytest.raises(ValueError, match="from 0 to 1"):
        blunt.floor(X, y > 0, budget).recall_ceiling(5)
