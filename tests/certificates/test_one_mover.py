"""Floors when one class moves, against a list of every point that each row can reach."""

import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression

import blunt
from blunt.certificates import checker

pytestmark = pytest.mark.filterwarnings("ignore::blunt.errors.InputWarning")

STORED = Path(__file__).parents[1] / "stored"
NUMBERS = list("abc")
GRID = range(5)
ORDERS = {"l0": 0, "l1": 1, "l2": 2, "linf": np.inf}
# Each rule in SQL and in Python. Column d is a + b.
RULES = {
    "a <= b": lambda a, b, c: a <= b,
    "c = 0 OR a > 0": lambda a, b, c: c == 0 or a > 0,
    "d <> 4": lambda a, b, c: a + b != 4,
    "b + c IN (0, 1, 3, 4, 6, 8)": lambda a, b, c: b + c in (0, 1, 3, 4, 6, 8),
}


def random_rows(rng, count, classes):
    table = pd.DataFrame(rng.choice(GRID, (count, 3)), columns=NUMBERS)
    return table, rng.permutation(np.arange(count) % classes)


def rows_under(rng, rules, classes):
    """Sixty rows, of which three break each rule, as many as may."""
    points = np.array(list(product(GRID, repeat=3)))
    obeys = np.array([[RULES[rule](*point) for rule in rules] for point in points])
    chosen = [rng.choice(np.flatnonzero(obeys.all(axis=1)), 60 - 3 * len(rules))]
    for breaks_it in (~obeys & (obeys.sum(axis=1, keepdims=True) == len(rules) - 1)).T:
        chosen.append(rng.choice(np.flatnonzero(breaks_it), 3))
    table = pd.DataFrame(points[np.concatenate(chosen)], columns=NUMBERS)
    # The rows that stay are few, or else every row that moves would have a partner anyway.
    y = np.where(np.arange(60) < 60 - 3 * len(rules) - 4, 1, np.arange(60) % classes)
    return table.assign(d=table.a + table.b), y


def reachable(row, norm, radius, rules=(), free=()):
    points = np.array(list(product(GRID, repeat=3)))
    moves = np.where(np.isin(NUMBERS, free), 0, points - row)
    if norm == "cost":
        lengths = (0.5 * np.abs(moves) + 0.25 * (moves != 0)).sum(axis=1)
    else:
        lengths = np.linalg.norm(moves, ord=ORDERS[norm], axis=1)
    binding = [RULES[rule] for rule in rules if RULES[rule](*row)]
    near = map(tuple, points[lengths <= radius])
    return {point for point in near if all(holds(*point) for holds in binding)}


def conflicts(sets, y):
    """The pairs of rows of different classes that can reach the same point."""
    pairs = combinations(range(len(y)), 2)
    return [(i, j) for i, j in pairs if y[i] != y[j] and not sets[i].isdisjoint(sets[j])]


def least_error(sets, y):
    """The zero-one floor: two rows that meet must have errors that add up to 1."""
    pairs = conflicts(sets, y)
    ends = np.zeros((len(pairs), len(y)))
    for place, pair in enumerate(pairs):
        ends[place, pair] = 1
    return linprog(np.ones(len(y)) / len(y), A_ub=-ends, b_ub=-np.ones(len(pairs))).fun


def claim_in(path):
    with np.load(path) as archive:
        return json.loads(str(archive["claim"]))


def forge(path, change):
    """Change the claim, and seal it again."""
    with np.load(path) as archive:
        members = dict(archive)
    claim = claim_in(path)
    change(claim)
    members["claim"] = np.array(json.dumps(claim))
    members["seal"] = np.array(checker.seal(members))
    np.savez(path, **members)


@pytest.mark.parametrize("seed", range(12))
def test_whole_steps_in_l1_and_l2(seed, tmp_path):
    rng = np.random.default_rng(seed)
    norm = ["l1", "l2"][seed % 2]
    radius = float(rng.choice([1, 2**0.5, 1.9, 2, 2.5]))
    table, y = random_rows(rng, 24, classes=3 if seed % 3 == 0 else 2)
    sets = [
        reachable(row, norm, radius if label == 1 else 0)
        for row, label in zip(table.to_numpy(), y, strict=True)
    ]
    budget = blunt.Budget(radius, norm=norm, integer=True, movers=[1])
    best = blunt.floor(table, y, budget, loss="zero-one", tol=1e-6)
    assert best.lower == pytest.approx(least_error(sets, y), abs=2e-5)
    assert best.tight == (y.max() == 1)
    best.save(tmp_path / "proof.npz")
    assert blunt.verify(tmp_path / "proof.npz", table, y).lower == pytest.approx(best.lower)


def test_a_score_under_whole_steps_has_a_ceiling():
    table, y = random_rows(np.random.default_rng(0), 40, classes=2)
    budget = blunt.Budget(1.5, integer=True, movers=[1])
    result = blunt.robust_score(LogisticRegression().fit(table, y), table, y, budget)
    floor = blunt.floor(table, y, budget, loss="zero-one")
    assert result.score <= result.ceiling == pytest.approx(1 - floor.lower, abs=1e-4)
    assert result.ceiling < 0.9


def test_whole_steps_need_one_mover_and_no_lipschitz_constant(tmp_path):
    # One step each would leave these rows apart, though they are less than two radii apart.
    X, y = np.array([[0, 0], [3, 0]]), [0, 1]
    with pytest.raises(ValueError, match="name one class in movers"):
        blunt.floor(X, y, blunt.Budget(1.6, integer=True))
    with pytest.raises(ValueError, match="leave out lipschitz"):
        blunt.floor(X, y, blunt.Budget(1.6, integer=True, movers=[1]), lipschitz=1)

    path = tmp_path / "proof.npz"
    forgeries = [
        ({}, None, "just one class"),
        ({"movers": [1]}, 1, "no Lipschitz constant"),
    ]
    for options, lipschitz, reason in forgeries:
        budget = blunt.Budget(1.6, frozen=[1], **options)
        blunt.floor(X, y, budget, lipschitz=lipschitz).save(path)
        assert claim_in(path)["version"] == 3
        forge(path, lambda claim: claim["table"].update(integer=[0]))
        with pytest.raises(blunt.ProofError, match="version 4"):
            blunt.verify(path, X, y)
        forge(path, lambda claim: claim.update(version=4))
        with pytest.raises(blunt.ProofError, match=reason):
            blunt.verify(path, X, y)


@pytest.mark.parametrize("seed", range(20))
def test_rules(seed, tmp_path):
    rng = np.random.default_rng(seed)
    norm = [*ORDERS, "cost"][seed % 5]
    rules = rng.choice(list(RULES), 2, replace=False).tolist()
    classes = 3 if seed % 4 == 0 else 2
    free = ["b"] if seed % 4 == 1 else []
    radius = 1 if free else int(rng.choice([1, 2]))
    table, y = rows_under(rng, rules, classes)
    options = {"norm": norm, "movers": [1], "integer": NUMBERS, "derived": {"d": "a + b"}}
    if norm == "cost":
        paid = [name for name in NUMBERS if name not in free]
        options |= {"price": dict.fromkeys(paid, 0.5), "fee": dict.fromkeys(paid, 0.25)}
    budget = blunt.Budget(radius, rules=rules, free=free, **options)

    def sets_at(radius):
        return [
            reachable(row, norm, radius, rules, free) if label == 1 else {tuple(row)}
            for row, label in zip(table[NUMBERS].to_numpy(), y, strict=True)
        ]

    expected = least_error(sets_at(radius), y)
    curve = blunt.floor_curve(table, y, [budget], loss="zero-one", tol=1e-6)
    best = curve.floors[0]
    assert best.lower == pytest.approx(expected, abs=2e-5)
    assert best.tight == (classes == 2)
    assert conflicts(sets_at(curve.touch_radius * 1.001), y)
    assert curve.touch_radius == 0 or not conflicts(sets_at(curve.touch_radius * 0.999), y)

    best.save(tmp_path / "proof.npz")
    claim = blunt.verify(tmp_path / "proof.npz", table, y)
    assert claim.lower == pytest.approx(best.lower)
    assert list(claim.budget.rules) == rules
    again = blunt.floor(table, y, claim.budget, loss="zero-one")
    assert again.lower == pytest.approx(expected, abs=2e-4)

    if classes == 2:
        model = LogisticRegression().fit(table, y)
        result = blunt.robust_score(model, table, y, budget, queries=1, method="search")
        assert result.ceiling == pytest.approx(1 - expected, abs=2e-4)


def two_pairs():
    """Rows 0 and 1 are a step apart, and so are 2 and 3. Rows 1 and 2 break `low <= high`."""
    cells = [[5, 5], [5, 4], [21, 20], [20, 20], *([100 + 9 * k, 999] for k in range(36))]
    table = pd.DataFrame(cells, columns=["low", "high"]).assign(device="phone")
    return table, np.where(np.arange(40) % 2 == 0, "fraud", "honest")


def test_a_forged_pair_that_breaks_a_rule_is_rejected(tmp_path):
    table, y = two_pairs()
    path = tmp_path / "proof.npz"
    options = {"norm": "l1", "movers": ["fraud"], "integer": ["low", "high"]}
    honest = blunt.floor(table, y, blunt.Budget(1, rules=["low <= high"], **options))
    assert np.sort(honest.pairs).tolist() == [[2, 3]]

    blunt.floor(table, y, blunt.Budget(1, **options)).save(path)
    forgeries = {
        "low <= high": "row 0 cannot become row 1, which breaks the rule 'low <= high'",
        "device <> 'phone' OR high <> 4": "row 0 cannot become row 1",
        "low <=": "cannot be evaluated",
        "lw < 1": "no column 'lw'",
        7: "malformed",
    }
    for rule, reason in forgeries.items():
        forge(path, lambda claim, rule=rule: claim["table"].update(rules=[rule]))
        with pytest.raises(blunt.ProofError, match=reason):
            blunt.verify(path, table, y)
    forge(path, lambda claim: claim["table"].update(rules=["low > 0"], integer=[]))
    assert blunt.verify(path, table, y).lower == pytest.approx(2 * honest.lower, abs=1e-3)
    forge(path, lambda claim: claim["table"].update(staying=[]))
    with pytest.raises(blunt.ProofError, match="rules need just one class that moves"):
        blunt.verify(path, table, y)
    forge(path, lambda claim: claim.update(version=3))
    with pytest.raises(blunt.ProofError, match="malformed"):
        blunt.verify(path, table, y)


def test_what_rules_would_make_false_is_refused():
    table, y = two_pairs()
    both_move = blunt.Budget(1, rules=["low <= high"])
    one_moves = blunt.Budget(1, rules=["low <= high"], movers=["fraud"], free=["high"])
    with pytest.raises(ValueError, match="may break a rule; name one class in movers"):
        blunt.floor(table, y, both_move)
    with pytest.raises(ValueError, match="leave out lipschitz"):
        blunt.floor(table, y, one_moves, lipschitz=1)
    with pytest.raises(ValueError, match="a rule may limit them"):
        blunt.best_bound([blunt.attack(table, y, one_moves)], blunt.Lipschitz(1))
    numbers = table[["low", "high"]]
    model = LogisticRegression().fit(numbers, y)
    assert blunt.robust_score(model, numbers, y, both_move, queries=1).ceiling is None


@pytest.mark.parametrize("prices", ["", "price = { low = 1, high = 1 }"])
def test_a_floor_leaves_actions_out_and_says_so(run, prices):
    table, y = two_pairs()
    table.assign(kind=y).to_csv("rows.csv", index=False)
    Path("budget.toml").write_text(
        f"""version = 3
        norm = "cost"
        radius = 1
        movers = ["fraud"]
        {prices}
        [actions.jump]
        fee = 1
        add = {{ low = 9 }}
        [actions.swap]
        fee = 1
        set = {{ device = "tablet" }}
        """
    )
    given = "rows.csv --label kind --budget-file budget.toml --loss zero-one"
    found = run(f"floor {given} --proof proof.npz --json").json
    assert found["lower"] == pytest.approx(2 / 40 if prices else 0, abs=1e-4)
    assert not found["tight"]
    assert "not tight" in run(f"floor {given}").out
    assert "actions out" in run(f"curve {given} --budgets 1,2").out
    claim = run("verify proof.npz rows.csv --json").json
    assert claim["lower"] == pytest.approx(found["lower"])
    assert "actions" not in claim["budget"]
    assert claim_in("proof.npz")["version"] == 3


def test_a_version_4_proof_still_opens(run):
    assert claim_in(STORED / "proof-v4.npz")["version"] == 4
    claim = run(f"verify {STORED / 'proof-v4.npz'} {STORED / 'proof-v4.csv'} --json").json
    assert claim["lower"] == pytest.approx(1 / 40, abs=1e-4)
    assert claim["budget"]["rules"] == ["low <= high", "device IN ('phone', 'tablet')"]
    assert (claim["budget"]["norm"], claim["budget"]["integer"]) == ("l1", ["low", "high"])


@pytest.mark.parametrize("kind", [int, bool, "category"])
def test_a_proof_whose_rules_read_one_hot_groups_and_free_text(kind, tmp_path):
    table = pd.read_csv(STORED / "payments.csv").astype({"c_US": kind, "c_GB": kind})
    y = table.pop("kind")
    table.loc[[1, 3], ["device", "amount", "ratio"]] = ["kiosk", 0, 0]
    rules = ["device <> 'kiosk'", "c_US + c_GB = 1", "c_GB = 1 OR ratio < 9"]
    ties = {"one_hot": {"country": ["c_US", "c_GB"]}, "derived": {"ratio": "amount / income"}}
    budget = blunt.Budget(3, norm="l0", movers=["fraud"], free=["device"], rules=rules, **ties)
    best = blunt.floor(table, y, budget, loss="zero-one")
    # A fraud can become any honest row, except the two at the kiosk.
    assert best.lower == pytest.approx(22 / 48, abs=1e-4)
    best.save(tmp_path / "proof.npz")
    assert blunt.verify(tmp_path / "proof.npz", table, y).lower == pytest.approx(best.lower)
