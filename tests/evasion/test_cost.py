import doctest
import itertools
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import blunt
from blunt.evasion.descriptions import linear
from blunt.evasion.metrics import SCORES_OF_LABELS
from blunt.evasion.tallies import LabelScore
from blunt.figures.style import new_axes

pytestmark = pytest.mark.filterwarnings("ignore::blunt.errors.InputWarning")

GRID = np.array(list(itertools.product(range(7), repeat=3)), dtype=float)
ON_GRID = {"integer": True, "bounds": (0, 6)}
PRICES = np.array([[0.7, 1.1, 0.3], [1.3, 0.4, 0.9]])  # down and up
FEES = np.array([0.0, 0.5, 1.25])
# For each attacker: its cap, its options, and the size of a move, worked out without the library.
ATTACKERS = {
    "l0": (2, {"norm": "l0"}, lambda moves: (moves != 0).sum(axis=1)),
    "l1": (5, {"norm": "l1", "scale": [1, 2, 0.5]}, lambda moves: abs(moves) @ [1, 0.5, 2]),
    "l2": (3, {"norm": "l2"}, lambda moves: np.linalg.norm(moves, axis=1)),
    "linf": (2, {"norm": "linf"}, lambda moves: abs(moves).max(axis=1)),
    "free": (2, {"norm": "l1", "free": [2]}, lambda moves: abs(moves[:, :2]).sum(axis=1)),
    "cost": (
        3,
        {
            "norm": "cost",
            "price": dict(enumerate(map(tuple, PRICES.T))),
            "fee": dict(enumerate(FEES)),
        },
        lambda moves: (
            np.where(moves < 0, -moves * PRICES[0], moves * PRICES[1]).sum(axis=1)
            + (moves != 0) @ FEES
        ),
    ),
}
LEARNERS = {
    "boosting": lambda: GradientBoostingClassifier(n_estimators=12, learning_rate=0.5),
    "tree of three classes": lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    "linear": LogisticRegression,
}


def on_grid(learner, seed):
    rng = np.random.default_rng(seed)
    X = GRID[rng.integers(len(GRID), size=200)]
    signal = X @ [1, -0.6, 0.3] + rng.normal(size=len(X))
    y = np.digitize(signal, [1, 3.5] if "three" in learner else [2])
    return LEARNERS[learner]().fit(X, y), X[:16], y[:16]


def true_costs(model, X, y, size_of):
    """By asking the model about every point of the grid."""
    said = model.predict(GRID)
    return np.array(
        [size_of(GRID[said != label] - row).min() for row, label in zip(X, y, strict=True)]
    )


def blobs(seed=0, rows=30):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    return rng.normal(size=(rows, 4)) + 1.5 * y[:, None], y


@pytest.mark.parametrize("attacker", ATTACKERS)
@pytest.mark.parametrize("learner", LEARNERS)
def test_on_a_grid_every_cost_is_exact_and_gives_the_score_at_any_radius(learner, attacker):
    seed = list(ATTACKERS).index(attacker)
    model, X, y = on_grid(learner, seed)
    cap, options, size_of = ATTACKERS[attacker]
    true = true_costs(model, X, y, size_of)
    cost = blunt.evasion_cost(model, X, y, blunt.Budget(cap, **options, **ON_GRID))

    is_affordable = true <= cap + 1e-9
    np.testing.assert_allclose(cost.upper, np.where(is_affordable, true, np.inf), rtol=1e-12)
    np.testing.assert_allclose(cost.lower, np.minimum(true, cap), rtol=1e-12)
    np.testing.assert_allclose(size_of(cost.X - X), np.where(is_affordable, true, 0), rtol=1e-12)
    np.testing.assert_array_equal(model.predict(cost.X) != y, is_affordable)
    assert (cost.unsettled, cost.reason, cost.finished) == (0, None, True)
    for radius in (1, np.random.default_rng(seed).uniform(0, cap)):
        radius = int(radius) if attacker == "l0" else radius
        budget = blunt.Budget(radius, **options, **ON_GRID)
        result = blunt.robust_score(model, X, y, budget, ceiling=False)
        assert cost.score_at(radius) == (result.certified, result.score)


def test_a_cost_under_radii_by_column_is_the_largest_radius():
    model, X, y = on_grid("boosting", 0)
    budget = blunt.Budget({0: 2, 1: (4, 1)}, norm="linf", **ON_GRID)

    def size_of(moves):
        second = np.where(moves[:, 1] < 0, -moves[:, 1], 4 * moves[:, 1])
        return np.where(moves[:, 2] == 0, np.maximum(2 * abs(moves[:, 0]), second), np.inf)

    true = true_costs(model, X, y, size_of)
    cost = blunt.evasion_cost(model, X, y, budget)
    np.testing.assert_allclose(cost.upper, np.where(true <= 4, true, np.inf))
    np.testing.assert_allclose(cost.lower, np.minimum(true, 4))


@pytest.mark.parametrize(("norm", "dual"), [("l1", np.inf), ("l2", 2), ("linf", 1)])
def test_a_linear_models_costs_are_its_distances_to_the_boundary(norm, dual):
    X, y = blobs()
    model = LogisticRegression().fit(X, y)
    margins = np.where(y == 1, 1, -1) * model.decision_function(X)
    true = np.maximum(margins, 0) / np.linalg.norm(model.coef_[0], dual)
    budget = blunt.Budget(10, norm=norm)
    cost = blunt.evasion_cost(model, X, y, budget)
    assert (cost.lower <= true).all()
    assert (true <= cost.upper).all()
    assert (cost.upper <= 1.01 * cost.lower).all()
    assert cost.median == pytest.approx(np.quantile(true[true > 0], 0.5, method="lower"), rel=0.01)

    searched = blunt.evasion_cost(model, X, y, budget, method="search", queries=200)
    np.testing.assert_allclose(searched.upper, true, rtol=0.05)
    assert not searched.lower.any()
    assert searched.score_at(0.3)[0] is None
    assert "proves" in searched.reason
    assert (model.predict(searched.X) != y).all()


@pytest.mark.parametrize(("norm", "order"), [("l1", 1), ("l2", 2), ("linf", np.inf)])
def test_a_trees_costs_are_the_distances_to_its_wrong_leaves(norm, order):
    X, y = blobs(1, 200)
    model = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y)
    X, y = X[:20], y[:20]
    tree = model.tree_

    def leaves(node, low, high):
        if tree.children_left[node] < 0:
            return [(tree.value[node].argmax(), low, high)]
        is_split = np.arange(4) == tree.feature[node]
        left = leaves(tree.children_left[node], low, np.where(is_split, tree.threshold[node], high))
        return left + leaves(
            tree.children_right[node], np.where(is_split, tree.threshold[node], low), high
        )

    distances = [
        np.where(y != label, np.linalg.norm(np.clip(X, low, high) - X, order, axis=1), np.inf)
        for label, low, high in leaves(0, np.full(4, -np.inf), np.full(4, np.inf))
    ]
    true = np.min(distances, axis=0)
    cost = blunt.evasion_cost(model, X, y, blunt.Budget(9, norm=norm))
    assert (cost.lower <= true + 1e-6).all()
    assert (true <= cost.upper + 1e-6).all()
    assert (cost.upper <= 1.01 * cost.lower).all()
    for radius in (0.1, 0.35, 1):  # round sums fall in no row's gap
        assert cost.score_at(radius) == (np.mean(true > radius), np.mean(true > radius))


def test_the_options_of_a_score_apply_and_the_result_can_be_kept():
    X, y = blobs()
    X = pd.DataFrame(X, columns=list("abcd"))
    model = LogisticRegression().fit(X, y)
    options = {"scoring": "recall", "max_fpr": 0.1, "sample_weight": np.arange(len(y)) + 1}
    cost = blunt.evasion_cost(model, X, y, blunt.Budget(2, movers=[1]), **options)
    cost = pickle.loads(pickle.dumps(cost))
    assert b"blunt.evasion" not in pickle.dumps(cost)
    result = blunt.robust_score(model, X, y, blunt.Budget(1, movers=[1]), **options)
    assert cost.score_at(1) == pytest.approx((result.certified, result.score))
    assert cost.threshold == result.threshold
    pd.testing.assert_frame_equal(cost.X[y == 0], X[y == 0])
    assert f"{cost.median:.4g}" in str(cost)
    radii, scores = cost.plot(new_axes()).lines[0].get_data()
    assert (radii[0], radii[-1]) == (0, 2)
    assert (scores[0], scores[-1]) == pytest.approx((cost.clean_score, cost.score_at(2)[1]))
    with pytest.raises(ValueError, match="known up to 2"):
        cost.score_at(2.5)
    with pytest.raises(ValueError, match="roc_auc does not count"):
        blunt.evasion_cost(model, X, y, blunt.Budget(2), scoring="roc_auc")


def test_a_row_on_the_boundary_costs_next_to_nothing():
    model = LogisticRegression(fit_intercept=False).fit([[-1.0], [1.0]], [0, 1])
    cost = blunt.evasion_cost(model, np.array([[0.0], [0.5]]), [0, 1], blunt.Budget(1))
    assert 0 < cost.upper[0] < 1e-12
    assert cost.upper[1] == pytest.approx(0.5, rel=0.01)


def test_a_time_limit_is_named_and_proves_nothing_more():
    X, y = blobs()
    model = LogisticRegression().fit(X, y)
    cost = blunt.evasion_cost(model, X, y, blunt.Budget(10), time_limit=0)
    assert not cost.finished
    assert "time ran out" in cost.reason
    assert not cost.lower.any()


def test_a_solver_that_is_wrong_below_the_cap_loses_all_its_lower_ends(monkeypatch):
    X, y = blobs()
    model = LogisticRegression().fit(X, y)
    solve = linear.LinearModel.solve
    calls = itertools.count()

    def drifting(self, pairs, *limits):
        if next(calls):
            monkeypatch.setattr(type(self), "own_raw", lambda _, rows, __: np.ones((len(rows), 2)))
        return solve(self, pairs, *limits)

    monkeypatch.setattr(linear.LinearModel, "solve", drifting)
    cost = blunt.evasion_cost(model, X, y, blunt.Budget(1), queries=20)
    assert not cost.lower.any()
    assert cost.score_at(0.5)[0] is None


@pytest.mark.parametrize("name", SCORES_OF_LABELS)
def test_tallies_give_the_scores_of_scikit_learn(name):
    rng = np.random.default_rng(0)
    truth, said = rng.integers(2, size=(2, 50))
    weight = rng.random(50)
    function = getattr(metrics, f"{name.removesuffix('_macro')}_score")
    options = {"average": "macro"} if name == "recall_macro" else {}
    expected = function(truth, said, sample_weight=weight, **options)
    assert LabelScore(name, 1, 2, truth, weight).of(truth == said) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["robust_score", "evasion_cost", "column_gains"])
def test_the_example_in_the_docstring_is_true(name):
    outcome = doctest.testmod(sys.modules[getattr(blunt, name).__module__])
    assert outcome.attempted > outcome.failed == 0
