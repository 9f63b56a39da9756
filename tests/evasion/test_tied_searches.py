"""The searches under rules, actions and derived columns, against every move that a row has."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.neural_network import MLPClassifier

import blunt
from blunt.budgets.fitting import fit_budget
from blunt.evasion.bracket import Bracket
from blunt.evasion.searches.subspace import SubspaceGradientAttack
from blunt.evasion.target import Target

pytestmark = pytest.mark.filterwarnings(
    "ignore::blunt.errors.InputWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

# Columns 0 to 3 are whole numbers from 0 to 5. Only actions change column 4. Column 5 is derived.
GRID = np.array(list(product(range(6), repeat=4)), dtype=float)
FORMULA = '"0" / ("1" + 1)'
RULES = {
    '"0" <= "1"': lambda x: x[:, 0] <= x[:, 1],
    '"1" + "2" = 5': lambda x: x[:, 1] + x[:, 2] == 5,
    '"3" = 0 OR "2" > 1': lambda x: (x[:, 3] == 0) | (x[:, 2] > 1),
    '"5" < 0.7': lambda x: x[:, 5] < 0.7,
    '"4" = 0 OR "3" >= 2': lambda x: (x[:, 4] == 0) | (x[:, 3] >= 2),
}
ACTIONS = {
    "proxy": {"fee": 1, "set": {4: 3}, "add": {2: 1}},
    "burner": {"fee": 1.5, "set": {4: -2}},
    "reset": {"fee": 0.5, "set": {0: 0, 3: 5}},
}


def completed(cells, hidden):
    return np.column_stack([cells, np.full(len(cells), hidden), cells[:, 0] / (cells[:, 1] + 1)])


def keeps(points, rules):
    return np.all([RULES[rule](points) for rule in rules], axis=0)


def every_move(row, norm, radius, rules):
    moves = GRID - row[:4]
    if norm != "cost":
        order = {"l0": 0, "l1": 1, "l2": 2, "linf": np.inf}[norm]
        points = completed(GRID[np.linalg.norm(moves, order, axis=1) <= radius], row[4])
        return points[keeps(points, rules)]
    points = []
    for names in ([], *([name] for name in ACTIONS), ["proxy", "reset"], ["burner", "reset"]):
        fixed = {}
        for action in (ACTIONS[name] for name in names):
            fixed |= action["set"] | {k: row[k] + by for k, by in action.get("add", {}).items()}
        paid = [k for k in range(4) if k not in fixed]
        spent = sum(ACTIONS[name]["fee"] for name in names)
        spent += (0.5 * np.abs(moves) + 0.25 * (moves != 0))[:, paid].sum(axis=1)
        is_reached = spent <= radius
        for k in fixed.keys() - {4}:
            is_reached &= GRID[:, k] == fixed[k]
        points.append(completed(GRID[is_reached], fixed.get(4, row[4])))
    points = np.concatenate(points)
    return points[keeps(points, rules)]


def problem(seed):
    rng = np.random.default_rng(seed)
    norm = ["cost", "l2", "cost", "linf", "l1", "l0"][seed % 6]
    rules = rng.choice(list(RULES), 3, replace=False).tolist()
    X = completed(GRID, 0)
    X = rng.choice(X[keeps(X, rules)], 12)
    options = {"integer": range(4), "bounds": dict.fromkeys(range(4), (0, 5))}
    if norm == "cost":
        radius = 3
        options |= {"price": dict.fromkeys(range(4), 0.5), "fee": dict.fromkeys(range(4), 0.25)}
        options["actions"] = ACTIONS
    else:
        radius = 3 if norm in ("l1", "l2") else 2
        options["frozen"] = [4]
    budget = blunt.Budget(radius, norm=norm, rules=rules, derived={5: FORMULA}, **options)
    reachable = [every_move(row, norm, radius, rules) for row in X]
    return X, np.arange(12) % 2, budget, reachable


def network(seed, width, **options):
    """It is trained on noise, so that its best attacks lie anywhere."""
    rng = np.random.default_rng(seed)
    model = MLPClassifier((12,), max_iter=1, random_state=seed, **options)
    return model.fit(rng.normal(size=(4, width)), [0, 1, 0, 1])


def own_probability(model, points, label):
    return model.predict_proba(points)[:, label]


@pytest.fixture
def offered(monkeypatch):
    """Every (row, point) that a search offers, before the bracket can check it."""
    seen = []
    offer = Bracket.offer

    def recording(bracket, rows, points, *others, **options):
        seen.extend(zip(rows.tolist(), map(tuple, points[:, :5].tolist()), strict=True))
        return offer(bracket, rows, points, *others, **options)

    monkeypatch.setattr(Bracket, "offer", recording)
    return seen


@pytest.mark.parametrize(("seed", "method"), [(1, "search"), (2, "search"), (3, "auto")])
def test_the_worst_allowed_move_is_found_and_no_other_is_offered(seed, method, offered):
    X, y, budget, reachable = problem(seed)
    model = network(seed, 6, activation="tanh")
    result = blunt.robust_score(
        model, X, y, budget, scoring="neg_log_loss", method=method, queries=2000, ceiling=False
    )
    worst = [own_probability(model, *each).min() for each in zip(reachable, y, strict=True)]
    found = model.predict_proba(result.X)[np.arange(len(y)), y]
    assert np.isclose(found, worst).sum() >= len(y) - 1  # a random search promises no more
    allowed = {(row, tuple(x[:5])) for row, points in enumerate(reachable) for x in points.tolist()}
    assert set(offered) <= allowed


def test_the_attack_for_training_keeps_to_rules_and_uses_actions():
    X, y, budget, reachable = problem(0)
    model = network(0, 6, activation="identity")
    model.coefs_[0][4] *= 50  # so that the column which only actions change matters most
    fitted = fit_budget(budget, X, y, for_model=True)
    rows = np.arange(len(X))
    attack = SubspaceGradientAttack(fitted, fitted.points, np.random.default_rng(0))
    moved = fitted.as_input(rows, attack.step(Target(model, fitted), rows))
    assert all((points == x).all(axis=1).any() for points, x in zip(reachable, moved, strict=True))
    best = [x[own_probability(model, x, k).argmin()] for x, k in zip(reachable, y, strict=True)]
    assert (moved[:, 4] == np.array(best)[:, 4]).mean() >= 0.75


@pytest.mark.parametrize("norm", ["linf", "l1"])
def test_the_gradient_slides_along_rules(norm):
    """With one query the search adds nothing. Without sliding, the rules stop most of the gain."""
    rng = np.random.default_rng(0)
    width = 12
    X = np.sort(rng.uniform(0, 1, (6, width)), axis=1)
    y = np.arange(6) % 2
    model = network(0, width, activation="identity")
    slope = (model.coefs_[0] @ model.coefs_[1]).ravel()
    rules = [f'"{k}" <= "{k + 1}"' for k in range(0, width, 2)]
    radius = 1 if norm == "linf" else 6
    budget = blunt.Budget(radius, norm=norm, rules=rules)
    result = blunt.robust_score(model, X, y, budget, scoring="neg_log_loss", queries=1)

    orderings = np.eye(width)[::2] - np.eye(width)[1::2]
    for row, moved, label in zip(X, result.X, y, strict=True):
        # The variables are each cell's rise, and then its fall.
        wanted = slope if label == 0 else -slope
        best = linprog(
            np.r_[-wanted, wanted],
            A_ub=np.vstack([np.hstack([orderings, -orderings]), np.ones(2 * width)]),
            b_ub=np.r_[-orderings @ row, radius if norm == "l1" else 2 * width],
            bounds=(0, radius),
        )
        assert (orderings @ moved <= 0).all()
        assert wanted @ (moved - row) >= 0.95 * -best.fun


@pytest.mark.parametrize("library", ["scikit-learn", "torch"])
def test_the_gradient_reaches_inputs_through_derived_columns(library):
    """The model reads only column 3, which is derived from a column that is itself derived."""
    rng = np.random.default_rng(0)
    a, b = rng.uniform(2, 3, (2, 20))
    X = np.column_stack([a, b, a / b, np.log(a / b)])
    y = np.arange(20) % 2
    if library == "torch":
        import torch

        model = torch.nn.Linear(4, 1, bias=False).double()
        model.weight.data[:] = torch.tensor([0, 0, 0, 1])
        options = {"output": "logits"}
    else:
        model = network(0, 4, activation="identity")
        model.coefs_ = [np.eye(4, 12), np.eye(12)[:, [3]]]
        options = {}
    budget = blunt.Budget(0.5, norm="linf", derived={2: '"0" / "1"', 3: 'LN("2")'})
    result = blunt.robust_score(model, X, y, budget, scoring="neg_log_loss", queries=1, **options)
    assert result.method == "gradient"
    assert "search" not in result.reason
    push = np.where(y == 0, 0.5, -0.5)
    np.testing.assert_allclose(result.X[:, 3], np.log((a + push) / (b - push)))


def test_a_search_never_asks_where_a_formula_is_undefined():
    rng = np.random.default_rng(0)
    low = rng.uniform(0, 1, 10)
    high = low + rng.uniform(0, 0.2, 10)
    X = np.column_stack([low, high, np.sqrt(high - low)])
    budget = blunt.Budget(0.5, norm="linf", derived={2: 'SQRT("1" - "0")'}, rules=['"0" <= "1"'])
    for method in ("search", "auto"):
        result = blunt.robust_score(
            network(0, 3),
            X,
            np.arange(10) % 2,
            budget,
            scoring="neg_log_loss",
            method=method,
            queries=60,
        )
        assert result.score < result.clean_score
        np.testing.assert_allclose(result.X[:, 2], np.sqrt(result.X[:, 1] - result.X[:, 0]))
