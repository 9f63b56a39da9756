"""Budgets of cells, costs and shares, with one-hot groups and derived columns."""

import json
from pathlib import Path

import attackers
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

import blunt
from blunt.certificates import checker

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STORED = Path(__file__).parents[1] / "stored"
ROWS = pd.read_csv(STORED / "proof-v3.csv")
X, Y = ROWS.drop(columns="kind"), ROWS["kind"]
COST = blunt.Budget.from_toml(STORED / "budget-v2.toml")
STRUCTURE = {"one_hot": COST.one_hot, "derived": COST.derived}
FILE = f"{STORED / 'proof-v3.csv'} --label kind"


@pytest.mark.parametrize("seed", range(36))
def test_floors_attacks_and_scores_match_an_enumeration(seed):
    result, truth = attackers.run(seed)
    assert result.certified <= truth + 1e-7 <= result.score + 2e-7


@pytest.mark.parametrize("seed", range(100, 109))
def test_the_search_alone_reaches_the_truth(seed):
    result, truth = attackers.check_score(attackers.case_of(seed), "forest", method="search")
    assert result.score == pytest.approx(truth)


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("kind", ["l0", "cost", "relative"])
def test_many_tiles_lose_no_conflict(kind, device):
    rng = np.random.default_rng(0)
    rows, y = rng.integers(1, 7, (1000, 6)) * [1e6, 1e-3, 1, 1, 1, 1], np.arange(1000) % 2
    a, b = rows[y == 1][:, None], rows[y == 0][None]
    if kind == "l0":
        budget, meets = blunt.Budget(1, norm="l0", movers=[1]), (a != b).sum(axis=2) <= 1
    elif kind == "cost":
        price = {0: (1e-6, 2e-6), 1: 1e3, 2: (None, 0.5)}
        budget = blunt.Budget(4, norm="cost", price=price, fee={2: 1, 3: 2}, movers=[1])
        moves = np.rint((b - a) / [1e6, 1e-3, 1, 1, 1, 1])
        paid = np.maximum(-moves[..., 0], 2 * moves[..., 0]) + np.abs(moves[..., 1])
        paid += (moves[..., 2] > 0) * (1 + moves[..., 2] / 2) + 2 * (moves[..., 3] != 0)
        meets = (paid <= 4) & (moves[..., 2] >= 0) & ~moves[..., 4:].any(axis=2)
    else:
        budget = blunt.Budget(dict.fromkeys(range(6), (0.25, 0)), norm="linf", relative=range(6))
        meets = (0.75 * np.maximum(a, b) <= np.minimum(a, b) * (1 + 1e-9)).all(axis=2)
    matched = (attackers.maximum_bipartite_matching(attackers.csr_array(meets)) >= 0).sum()
    found = blunt.floor(rows, y, budget, loss="zero-one", device=device)
    assert 20 < matched < 480
    assert found.lower == pytest.approx(matched / 1000, abs=1e-4)


@pytest.mark.parametrize("device", [None, "cpu"])
def test_monge_under_l0_is_optimal_on_many_tiles(device):
    rows, y = np.random.default_rng(0).normal(size=(900, 5)), np.arange(900) % 2
    squares = np.sort((rows[y == 0][:, None] - rows[y == 1][None]) ** 2, axis=2)
    least = attackers.ot.emd2([], [], squares[..., :3].sum(axis=2))
    moved = blunt.attack(rows, y, blunt.Budget(1, norm="l0"), device=device)
    assert moved.cost == pytest.approx(least, rel=1e-5)
    assert (rows != moved.X).sum(axis=1).max() == moved.largest_move == 1


def test_a_curve_finds_the_least_sum_and_the_least_count():
    budgets = [blunt.Budget(**vars(COST) | {"radius": total}) for total in (27, 28, 30)]
    curve = blunt.floor_curve(X, Y, budgets, loss="zero-one")
    assert curve.lower == pytest.approx([0, 1 / 8, 2 / 8], abs=1e-4)
    assert curve.touch_radius == 27.5
    cells = [blunt.Budget(k, norm="l0", movers=["fraud"], **STRUCTURE) for k in (0, 1)]
    curve = blunt.floor_curve(X, Y, cells, loss="zero-one", epsilon=0.1)
    assert (curve.touch_radius, curve.epsilon_radius) == (1, 2)
    shares = blunt.Budget({"amount": (0.5, 0)}, norm="linf", relative="amount", **STRUCTURE)
    assert blunt.floor_curve(X, Y, [shares]).touch_radius == pytest.approx(0.2)


def test_the_stored_proof_and_budget_file_hold(run):
    claim = run(f"verify {STORED / 'proof-v3.npz'} {STORED / 'proof-v3.csv'} --json").json
    assert claim["lower"] == pytest.approx(0.25, abs=1e-4)
    flags = (
        "--norm cost --budget 30 --movers fraud --price amount=0.1: --fee device=25,country=20 "
        "--choices device=phone,tablet --one-hot country=c_US,c_GB --derived ratio=amount/income"
    )
    for given in (flags, f"--budget-file {STORED / 'budget-v2.toml'}"):
        found = run(f"floor {FILE} --loss zero-one --json {given}").json
        assert found["lower"] == pytest.approx(claim["lower"])
        assert found["budget"]["price"] == {"amount": [0.1, None]}


SHARES = blunt.Budget({"amount": (0.2, 0)}, norm="linf", relative="amount", **STRUCTURE)
CELLS = blunt.Budget(1, norm="l0", movers=["fraud"], **STRUCTURE)


@pytest.mark.parametrize(
    ("budget", "field", "forged", "reason"),
    [
        (COST, "radius", 29, "cannot meet"),
        (COST, "fee", [0, None, None, 29, 20, None], "cannot meet"),
        (COST, "fee", [None, None, None, 25, 20, None], "cannot meet"),
        (COST, "fee", [-1, None, None, 25, 20, None], "fee is malformed"),
        (COST, "price", [[None] * 6, [0.1] * 6], "cannot meet"),
        (COST, "price", [[0.1] * 6], "price is malformed"),
        (COST, "choices", [[3, [1]]], "cannot meet"),
        (COST, "choices", [[3, [0, 7]]], "not values"),
        (COST, "choices", [[0, [1]]], "choices are malformed"),
        (COST, "frozen", [3], "cannot meet"),
        (COST, "staying", [0], "cannot meet"),
        (COST, "lipschitz", 1, "no Lipschitz"),
        (COST, "version", 2, "norm is unknown"),
        (COST, "derived", [[2, "amount * income"]], "does not reproduce"),
        (COST, "derived", [], "other rows"),
        (COST, "one_hot", [["country", [4, 0]]], "not one-hot"),
        (COST, "one_hot", [["country", [4, 5]], ["country", [4, 5]]], "twice"),
        (COST, "sides", [[1] * 6] * 2, "malformed"),
        (SHARES, "relative", [], "cannot meet"),
        (SHARES, "sides", [[0] * 6, [1] * 6], "cannot meet"),
        (SHARES, "sides", [[2] * 6, [0] * 6], "sides is malformed"),
        (SHARES, "version", 2, "malformed"),
        (CELLS, "radius", 0, "cannot meet"),
        (CELLS, "radius", 0.5, "counts cells"),
        (CELLS, "frozen", [3], "cannot meet"),
        (CELLS, "table", None, "malformed"),
    ],
)
def test_a_forged_proof_is_rejected(tmp_path, budget, field, forged, reason):
    path = tmp_path / "proof.npz"
    blunt.floor(X, Y, budget).save(path)
    assert blunt.verify(path, X, Y).lower > 0.1
    members = dict(np.load(path))
    claim = json.loads(str(members["claim"]))
    (claim if field in claim else claim["table"])[field] = forged
    members["claim"] = np.array(json.dumps(claim))
    np.savez(path, **members | {"seal": np.array(checker.seal(members))})
    with pytest.raises(blunt.ProofError, match=reason):
        blunt.verify(path, X, Y)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"norm": "cost", "price": {"amount": -1}}, "price of column 'amount'"),
        ({"norm": "cost", "fee": {"income": 1}, "ignore": "income"}, "'income' has a fee but"),
        ({"norm": "cost", "price": {"device": 1}}, "'device' is text"),
        ({"norm": "cost", "price": 1, "choices": {"device": ["a"]}}, "'device' has choices"),
        ({"norm": "cost", "fee": 1}, "partition problem"),
        ({"norm": "cost"}, "moves nothing"),
        ({"fee": {"device": 1}}, "needs norm='cost'"),
        ({"relative": "amount"}, "needs norm='linf'"),
        ({"norm": "l0", "radius": 1.5}, "counts cells"),
        ({"norm": "l0", "increase_only": "amount"}, "one-way"),
        ({"one_hot": {"g": ["c_US", "amount"]}}, "row 0 has 500.0 in column 'amount'"),
        ({"one_hot": {"g": ["c_US", "again"]}}, "row 0 has 1 in columns 'c_US', 'again'"),
        ({"one_hot": {"g": ["c_US", "c_GB"]}, "frozen": "c_GB"}, "is in the group 'g'"),
        ({"derived": {"ratio": "amount /"}}, "column 'ratio', 'amount /', does not parse"),
        ({"derived": {"ratio": "amount / incom"}}, "did you mean 'income'"),
        ({"derived": {"ratio": "amount / 1000"}}, "column 'ratio': row 2 holds 0.45"),
        ({"derived": {"ratio": "amount / sum(income)"}}, "reads other rows"),
        ({"derived": {"ratio": "amount / income + 4000 - max(income)"}}, "reads other rows"),
        ({"norm": "cost", "fee": 1, "choices": {"device": [["a"]]}}, "plain values"),
        ({"derived": {"ratio": "ratio"}}, "derived from itself"),
        ({"derived": {"ratio": "amount / income"}, "ignore": "income"}, "text or ignored"),
        ({"derived": {"ratio": "amount / income"}, "free": "ratio"}, "is derived"),
    ],
)
def test_bad_input_names_its_place(options, words):
    for verb in (blunt.floor, blunt.attack):
        with pytest.raises(ValueError, match=words):
            verb(X.assign(again=X["c_US"]), Y, blunt.Budget(**{"radius": 1, **options}))


@pytest.mark.parametrize("budget", [COST, CELLS, blunt.Budget(1, one_hot=COST.one_hot)])
def test_smooth_floors_are_refused_where_they_would_be_false(budget):
    with pytest.raises(ValueError, match="leave out lipschitz"):
        blunt.floor(X, Y, budget, lipschitz=1)


def loans(rows=300):
    rng = np.random.default_rng(0)
    amount, income = rng.uniform(100, 900, rows), rng.uniform(900, 2000, rows)
    dummies = pd.get_dummies(rng.choice(["US", "GB", "FR"], rows), prefix="c")
    table = pd.DataFrame({"amount": amount, "income": income, "ratio": amount / income})
    return table.join(dummies), 1 * (amount / income + 0.1 * dummies["c_US"] > 0.4)


GROUP = {"country": ["c_FR", "c_GB", "c_US"]}


def test_a_precomputed_ratio_no_longer_flatters_a_model():
    rows, y = loans()
    model, lower = (
        DecisionTreeClassifier(max_depth=3, random_state=0).fit(rows, y),
        {"amount": (0.3, 0)},
    )
    options = {"norm": "linf", "relative": "amount", "movers": [1]}
    with pytest.warns(UserWarning, match="'ratio' looks like amount / income"):
        stale = blunt.robust_score(model, rows, y, blunt.Budget(lower, **options))
    budget = blunt.Budget(lower, derived={"ratio": "amount / income"}, **options)
    found = blunt.robust_score(model, rows, y, budget)
    right = np.ones(len(y), dtype=bool)
    for share in np.linspace(0.7, 1, 301):
        amount = rows["amount"] * np.where(y, share, 1)
        right &= model.predict(rows.assign(amount=amount, ratio=amount / rows["income"])) == y
    assert found.certified <= right.mean() == found.score < stale.score - 0.1
    np.testing.assert_allclose(found.X["ratio"], found.X["amount"] / found.X["income"])


def test_dummies_that_move_apart_get_a_warning():
    rows, y = loans()
    with pytest.warns(UserWarning, match="'c_FR', 'c_GB', 'c_US' look one-hot"):
        blunt.floor(rows, y, blunt.Budget(1, norm="l0"))
    with pytest.warns(UserWarning, match="3, 4, 5 look one-hot"):
        blunt.floor(rows.to_numpy(float), y, blunt.Budget(0.1))
    assert "look one-hot" not in str(
        blunt.floor(rows, y, blunt.Budget(1, norm="l0", one_hot=GROUP)).notes
    )


BUDGETS = {
    "l0": {"radius": 1, "norm": "l0", "frozen": ["amount", "income"]},
    "cost": {
        "radius": 20,
        "norm": "cost",
        "price": {"amount": (0.2, None)},
        "fee": {"country": 15},
    },
    "shares": {"radius": {"amount": (0.3, 0)}, "norm": "linf", "relative": "amount"},
}


def budget_for_loans(kind, **more):
    structure = {"one_hot": GROUP, "derived": {"ratio": "amount / income"}}
    return blunt.Budget(**BUDGETS[kind], **structure, **more)


@pytest.mark.parametrize("kind", BUDGETS)
def test_training_gains_and_a_report_is_written(kind):
    (rows, y), budget = loans(), budget_for_loans(kind, movers=[1])
    # What moves gives the label away, and the income only hints at it.
    y = 1 * (rows["income"] + np.random.default_rng(1).normal(0, 100, len(y)) < 1400)
    if kind == "l0":
        rows = rows.assign(c_US=y == 1, c_GB=y == 0, c_FR=False)
    else:
        rows["amount"] = rows["amount"] / 50 + 500 + 30 * y
    rows["ratio"] = rows["amount"] / rows["income"]
    tree = DecisionTreeClassifier(max_depth=4, random_state=0)
    hardened = blunt.RobustClassifier(tree, budget, rounds=3).fit(rows, y)
    scores = [
        blunt.robust_score(m, rows, y, budget, queries=200).score
        for m in (tree.fit(rows, y), hardened)
    ]
    assert scores[1] > 0.8 > 0.6 > scores[0]
    page = blunt.report(rows, y, budget)
    assert page.floor.lower == pytest.approx(
        blunt.floor(rows, y, budget, loss="zero-one").lower, abs=1e-4
    )
    assert "worked out again" in page.html


@pytest.mark.filterwarnings("ignore")
def test_scores_and_training_take_any_movers_under_a_cost():
    (rows, y), budget = loans(100), budget_for_loans("cost")
    for model in (
        blunt.TwoStageClassifier(LogisticRegression(), budget),
        blunt.RobustClassifier(MLPClassifier([4], random_state=0), budget, rounds=2),
    ):
        found = blunt.robust_score(model.fit(rows, y), rows, y, budget, queries=100)
        spent = 0.2 * (rows["amount"] - found.X["amount"])
        spent += 15 * (found.X[GROUP["country"]].to_numpy() != rows[GROUP["country"]]).any(axis=1)
        assert (found.ceiling, spent.min() >= 0, spent.max() <= 20 + 1e-9) == (None, True, True)


def test_the_draft_is_a_budget_with_the_guesses_filled_in(run):
    rows, y = loans()
    odd = 'age "now"\x7f'
    rows.assign(id=range(300), **{odd: np.arange(300) % 60}, note="a\n# b", y=y).to_csv(
        "rows.csv", index=False
    )
    assert run("budget rows.csv --label y --separator , -o b.toml").status == 0
    budget = blunt.Budget.from_toml("b.toml")
    assert (budget.ignore, budget.integer) == (("id",), (odd,))
    assert (budget.one_hot, budget.derived) == (
        {"c": tuple(GROUP["country"])},
        {"ratio": "amount / income"},
    )
    assert budget.radius.keys() == {"amount", "income", odd}
    assert "whole, 0 to 59, half within" in Path("b.toml").read_text()
    assert (
        "Warning"
        not in run("attack rows.csv --label y --separator , --budget-file b.toml -o out.csv").err
    )
    moved = pd.read_csv("out.csv")
    np.testing.assert_allclose(moved["ratio"], moved["amount"] / moved["income"])
    assert run("budget rows.csv --label y -o b.toml").refused("exists")


def test_large_inputs_do_not_excuse_a_wrong_formula():
    rows = pd.DataFrame({"a": 2e5, "b": 2e6, "ratio": [0.1, 0.9]}, dtype="float32")
    with pytest.raises(ValueError, match="does not reproduce"):
        blunt.floor(rows, [0, 1], blunt.Budget(1, derived={"ratio": "a / b"}))


def test_a_choice_may_be_any_value_of_the_columns_type():
    rows = pd.DataFrame({"c": pd.Categorical([1, 2], [1, 2, 3]), "flag": ["False", "True"]})
    choices = {"c": [2, 3], "flag": ["true"]}
    budget = blunt.Budget(2, norm="cost", fee=1, choices=choices, movers=[0])
    assert blunt.floor(rows, [0, 1], budget, loss="zero-one").lower == pytest.approx(0.5)


def test_repeated_flags_add_up(run):
    flags = "--norm cost --budget 1 --movers fraud --price amount=1 --price income=2"
    assert run(f"floor {FILE} {flags} --json").json["budget"]["price"] == {"amount": 1, "income": 2}
