"""What `blunt budget` finds in tables whose relations are planted."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import blunt
from blunt.budgets.draft import draft
from blunt.data.dataset import to_dataset
from blunt.demos import payments

ROWS = 600


def drafted(rows):
    return tomllib.loads(draft(to_dataset(rows, np.arange(len(rows)) % 2), []))


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "a": rng.lognormal(4, 1, ROWS).round(2),
            "b": rng.uniform(5, 90, ROWS).round(2),
            "c": rng.uniform(1, 9, ROWS).round(1),
            "n": rng.poisson(3, ROWS),
            "hour": rng.integers(0, 24, ROWS),
        }
    )


def test_the_draft_for_payments_is_safe_to_accept(run):
    table = payments.payments(3000)
    table.write_parquet("rows.parquet")
    assert run("budget rows.parquet --label is_fraud -o budget.toml").status == 0
    budget = blunt.Budget.from_toml("budget.toml")
    assert budget.ignore == ("txn_id", "ts", "card_id")
    assert budget.derived == {
        "log_amount": "LN(1 + amount)",
        "amt_ratio": "amount / cust_mean",
        "amt_z": "(amount - cust_mean) / cust_std",
        "burst": "n_1h / (n_24h + 1)",
        "share_24h": "n_24h / (n_7d + 1)",
    }
    assert set(budget.rules) == {"n_1h <= n_24h", "n_24h <= n_7d", "cust_std <= cust_mean"}

    attack = "attack rows.parquet --label is_fraud --budget-file budget.toml -o moved.parquet"
    assert run(attack).status == 0
    moved = pd.read_parquet("moved.parquet")
    assert (moved.amount != table["amount"].to_numpy()).any()
    assert ((moved.n_1h <= moved.n_24h) & (moved.n_24h <= moved.n_7d)).all()
    np.testing.assert_allclose(moved.amt_z, (moved.amount - moved.cust_mean) / moved.cust_std)


PLANTED = {
    "LOG10(a)": lambda t: np.log10(t.a),
    "LN(n + 0.5)": lambda t: np.log(t.n + 0.5),
    "SQRT(a)": lambda t: np.sqrt(t.a),
    "2026 - hour": lambda t: 2026 - t.hour,
    "a / (n + 0.01)": lambda t: t.a / (t.n + 0.01),
    "(n + 1) / (hour + 1)": lambda t: (t.n + 1) / (t.hour + 1),
    "100 * a / b": lambda t: 100 * t.a / t.b,
    "ROUND(a / b, 3)": lambda t: (t.a / t.b).round(3),
    "ROUND((a - b) / c, 2)": lambda t: ((t.a - t.b) / t.c).round(2),
    "(a - b) / (c + 1)": lambda t: (t.a - t.b) / (t.c + 1),
    "a / NULLIF(n, 0)": lambda t: t.a / t.n.replace(0, np.nan),
    "COALESCE(a / NULLIF(n, 0), 0)": lambda t: (t.a / t.n.replace(0, np.nan)).fillna(0),
    "CASE WHEN a < 100 THEN 0 ELSE 1 END": lambda t: 1.0 * (t.a >= 100),
    "CASE WHEN hour <= 6 THEN 2 WHEN hour < 18 THEN 1 ELSE 0 END": (
        lambda t: 2 - np.digitize(t.hour, [7, 18])
    ),
}


@pytest.mark.parametrize("formula", PLANTED)
def test_a_planted_formula_is_found(rows, formula):
    found = drafted(rows.assign(d=PLANTED[formula](rows)))
    assert found["derived"] == {"d": formula}
    assert found["frozen"] == []


def test_a_standardised_column_is_found_wherever_it_stands(rows):
    rows.insert(0, "z", (rows.a - rows.a.mean()) / rows.a.std())
    formula = drafted(rows)["derived"]["z"]
    np.testing.assert_allclose(rows.eval(formula), rows.z, atol=1e-9)


@pytest.mark.parametrize(
    ("make", "frozen"),
    [
        (lambda t: np.tanh(t.a / 100), ["a", "d"]),
        (lambda t: t.a.rank(), ["a", "d"]),
        (lambda t: np.sin(t.hour), ["hour", "d"]),
        (lambda t: t.a > 50, ["a", "d"]),
        (lambda t: np.where(t.hour % 12 < 4, "early", "late"), ["hour", "d"]),
        (lambda t: (t.a / t.b).mask(t.index == 300, 0.123), ["a", "b", "d"]),
        (lambda t: t.a / (t.b - 20.5), ["a", "b"]),
    ],
)
def test_what_cannot_be_explained_or_kept_finite_is_frozen(rows, make, frozen):
    found = drafted(rows.assign(d=make(rows)))
    assert found["frozen"] == frozen
    assert not set(frozen) & set(found["radius"])
    assert "c" in found["radius"]


def test_a_divisor_is_kept_from_zero(rows):
    bounds = drafted(rows.assign(d=rows.a / rows.b))["bounds"]
    assert bounds["a"][0] == 0 < bounds["b"][0] < rows.b.min()


def test_unrelated_columns_give_nothing():
    rng = np.random.default_rng(0)
    sizes = 10.0 ** rng.integers(-1, 4, 20)
    cells = [rng.random((ROWS, 20)) * sizes, rng.poisson(sizes / 100, (ROWS, 20))]
    rows = pd.DataFrame(np.hstack(cells)).add_prefix("x")
    for table in (rows, pd.concat([rows[:200]] * 3)):
        found = drafted(table)
        assert [found[key] for key in ("ignore", "frozen", "rules", "derived")] == [[], [], [], {}]


def test_ids_may_repeat_and_codes_do_not_move(rows):
    rng = np.random.default_rng(1)
    rows["serial"] = np.r_[np.arange(ROWS - 3), 0, 1, 2]
    rows["order"] = np.cumsum(rng.random(ROWS) < 0.4)
    rows["customerId"] = rng.integers(0, 100, ROWS)
    rows["shop_code"] = rng.integers(0, 12, ROWS)
    rows["card"] = rng.integers(4_000_000, 4_000_200, ROWS)
    rows["paid"] = rng.integers(0, 300, ROWS)
    found = drafted(rows)
    assert found["ignore"] == ["serial", "order", "customerId"]
    assert found["frozen"] == ["shop_code", "card"]
    assert "paid" in found["radius"]


def test_awkward_names_are_quoted(rows):
    rows = rows.assign(d=rows.a / rows.b).rename(columns={"a": "null", "b": 'per "cent" <{a}>'})
    assert drafted(rows)["derived"] == {"d": '"null" / "per ""cent"" <{a}>"'}


def test_the_draft_for_three_classes_still_has_a_floor(run):
    iris = load_iris(as_frame=True)
    iris.data.assign(kind=iris.target).to_csv("iris.csv", index=False)
    assert run("budget iris.csv --label kind -o budget.toml").status == 0
    assert "if it is a law" in Path("budget.toml").read_text()
    assert run("floor iris.csv --label kind --budget-file budget.toml").status == 0
