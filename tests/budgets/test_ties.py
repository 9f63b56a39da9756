"""Rules and actions hold on every row that comes back, as judged in plain Python."""

import itertools
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import blunt
from blunt.budgets.description import Description
from blunt.budgets.fitting import fit_budget
from blunt.reporting.columns import abilities
from blunt.reporting.study import Study

pytestmark = pytest.mark.filterwarnings("ignore::blunt.errors.InputWarning")

STORED = Path(__file__).parents[1] / "stored"
RULES = {
    "hour <= day": lambda row: row["hour"] <= row["day"],
    "day + hour <= week + 2": lambda row: row["day"] + row["hour"] <= row["week"] + 2,
    "share < 0.9": lambda row: row["share"] < 0.9,
    "device <> 'tv' OR risk >= 20": lambda row: row["device"] != "tv" or row["risk"] >= 20,
    "us = 1 OR km > 1": lambda row: row["us"] == 1 or not row["km"] <= 1,
}
TIES = {
    "rules": list(RULES),
    "integer": ["hour", "day", "week"],
    "bounds": {"risk": (0, 100), "hour": (0, None)},
    "derived": {"share": "day / (week + 1)"},
    "one_hot": {"country": ["us", "gb"]},
}
PRICE = {"hour": 1, "day": 1.5, "week": 2, "risk": 0.1}
FEE = {"risk": 1, "device": 2, "country": 2.5}
ACTIONS = {
    "proxy": {"fee": 3, "set": {"risk": 5}, "blank": ["km"]},
    "vpn": {"fee": 2, "set": {"risk": 5, "country": "us"}},
    "wait": {"fee": 1.25, "add": {"hour": -1, "day": -1}},
    "emulator": {"fee": 1, "set": {"device": "new"}},
}
COST = blunt.Budget(6, norm="cost", price=PRICE, fee=FEE, actions=ACTIONS, movers=[1], **TIES)
BUDGETS = {
    "linf": blunt.Budget(3, norm="linf", scale={"risk": 10}, free=["device"], **TIES),
    "l2": blunt.Budget(4, scale={"risk": 10}, free=["km", "country"], movers=[1], **TIES),
    "l1": blunt.Budget(5, norm="l1", scale={"risk": 10}, movers=[1], **TIES),
    "l0": blunt.Budget(2, norm="l0", movers=[1], **TIES),
    "cost": COST,
}


def table(size=60):
    """Row 1 breaks the first rule as it came."""
    rng = np.random.default_rng(0)
    hour = rng.integers(0, 3, size)
    day = hour + rng.integers(0, 3, size)
    hour[1] = day[1] + 1
    week = day + hour + rng.integers(1, 4, size)
    us = rng.integers(0, 2, size)
    X = pd.DataFrame({"hour": hour, "day": day, "week": week, "share": day / (week + 1)})
    X["risk"] = rng.uniform(20, 60, size)
    X["km"] = rng.uniform(2, 5, size)
    X["device"] = rng.choice(["tv", "ios"], size)
    return X.assign(us=us, gb=1 - us), np.arange(size) % 2


def records(X):
    return (X if isinstance(X, pd.DataFrame) else X.to_pandas()).to_dict("records")


def assert_rules_kept(before, after):
    for old, new in zip(records(before), records(after), strict=True):
        assert new["share"] == pytest.approx(new["day"] / (new["week"] + 1))
        for text, holds in RULES.items():
            assert holds(new) or not holds(old), (text, old, new)


def least_price(old, new):
    """By trying every set of actions."""
    old = old | {"country": "us" if old["us"] else "gb"}
    new = new | {"country": "us" if new["us"] else "gb"}
    prices = []
    for wanted in itertools.product([False, True], repeat=len(ACTIONS)):
        actions = list(itertools.compress(ACTIONS.values(), wanted))
        results = [pair for action in actions for pair in action.get("set", {}).items()]
        results += [(k, old[k] + v) for action in actions for k, v in action.get("add", {}).items()]
        results += [(k, None) for action in actions for k in action.get("blank", [])]
        if len(dict(results)) < len(results) or new["hour"] < 0:
            continue
        if not all(pd.isna(new[k]) if v is None else new[k] == v for k, v in results):
            continue
        price = sum(action["fee"] for action in actions)
        for k in {*PRICE, *FEE, "km"} - dict(results).keys():
            if new[k] != old[k]:
                price += math.inf if k == "km" else FEE.get(k, 0)
                price += PRICE[k] * abs(new[k] - old[k]) if k in PRICE else 0
        prices.append(price)
    return min(prices)


@pytest.mark.parametrize("name", BUDGETS)
def test_every_point_that_the_geometry_gives_keeps_the_rules(name):
    X, y = table()
    budget = fit_budget(BUDGETS[name], X, y, for_model=True)
    geometry = budget.geometry
    rng = np.random.default_rng(0)
    rows = np.tile(np.arange(len(y)), 4)
    origin = budget.points[rows]
    wild = origin + 3 * rng.normal(size=origin.shape) * budget.units
    for points in (
        geometry.project(rows, wild.copy()),
        geometry.maximise(rows, rng.normal(size=origin.shape)),
        budget.sampler.sample(rows, rng),
        budget.meetings.close_gap(rows, rng.permutation(rows)),
    ):
        assert_rules_kept(X.iloc[rows], budget.as_input(rows, points))
        assert geometry.allows(rows, points).all()
        np.testing.assert_array_equal(geometry.project(rows, points.copy()), points)
        assert (points != origin).any(axis=1)[budget.mobile[rows]].mean() > 0.8
    assert not geometry.allows(rows, wild).any()


def test_a_repair_keeps_as_much_of_the_move_as_the_rule_allows():
    X = pd.DataFrame({"a": [0.0, 1], "b": [5.0, 7], "n": [0, 0], "c": [0.0, 0]})
    budget = blunt.Budget(10, norm="linf", integer=["n"], rules=["a <= b", "n <= b"])
    fitted = fit_budget(budget, X, [0, 1], for_model=True)
    wanted = np.array([[8.0, 5, 9, 3], [1, 7, 7, -2]])
    points = fitted.geometry.project(np.arange(2), wanted.copy())
    np.testing.assert_allclose(points, [[5, 5, 5, 3], wanted[1]], atol=0.01)
    np.testing.assert_array_equal(
        fitted.ties.broken(np.arange(2), wanted), [[True, True], [False, False]]
    )


def test_a_point_where_a_formula_is_undefined_is_repaired():
    X = pd.DataFrame({"a": [1.0, 2, 3, 4]}).assign(log=lambda rows: np.log(rows["a"]))
    budget = fit_budget(blunt.Budget(3, derived={"log": "ln(a)"}), X, [0, 1, 0, 1], for_model=True)
    rows = np.arange(4)
    moved = budget.as_input(rows, budget.geometry.maximise(rows, -np.ones((4, 2))))
    np.testing.assert_allclose(moved["a"], [0, 0, 0, 1], atol=0.01)
    assert np.isfinite(moved["log"]).all()


def test_samples_take_every_action_and_cost_what_the_cheapest_way_does():
    X, y = table()
    budget = fit_budget(COST, X, y, for_model=True)
    rows = np.tile(np.flatnonzero(y), 8)
    points = budget.sampler.sample(rows, np.random.default_rng(1))
    pairs = zip(records(X.iloc[rows]), records(budget.as_input(rows, points)), strict=True)
    prices = [least_price(old, new) for old, new in pairs]
    np.testing.assert_allclose(budget.geometry.lengths(rows, points), prices)
    assert max(prices) <= 6 + 1e-9
    assert budget.geometry.actions_taken(rows, points).any(axis=0).all()


def test_projection_keeps_an_action_and_cuts_the_rest_to_what_is_left():
    X = pd.DataFrame({"a": [9.0, 9], "b": [1.0, 2], "c": [0.0, 0]})
    actions = {"reset": {"fee": 3, "set": {"a": 0}, "blank": ["b"]}}
    budget = blunt.Budget(5, norm="cost", price={"c": 1}, actions=actions)
    fitted = fit_budget(budget, X, [0, 1], for_model=True)
    wanted = np.array([[0, np.nan, 4], [0, 2, 4]])
    rows = np.arange(2)
    np.testing.assert_allclose(
        fitted.geometry.project(rows, wanted.copy()), [[0, np.nan, 2], [9, 2, 4]]
    )
    for weaker in (fitted.with_radius(2.5), fitted.with_frozen(np.array([1]))):
        assert weaker.columns.tolist() == [2]
        np.testing.assert_array_equal(weaker.geometry.project(rows, wanted.copy())[0, :2], [9, 1])
    assert fitted.with_frozen(np.array([1])).to_budget().actions is None


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_blank_is_the_frames_own_missing_cell(convert):
    X = convert(pd.DataFrame({"n": [1, 2], "x": [0.5, 1], "t": ["u", "v"], "z": [1.0, 2]}))
    actions = {"hide": {"fee": 1, "blank": ["n", "x", "t"]}}
    budget = blunt.Budget(1, norm="cost", actions=actions, integer=["n"], movers=[1])

    def hide(X, y, weight, budget):
        return np.where([True, True, False, False], np.nan, X) + np.array([0, 0, 1, 0])

    fitted = fit_budget(budget, X, [0, 1], for_model=True)
    given = fitted.as_input(np.arange(2), np.array([[1, 0.5, 0, 1], [np.nan, np.nan, 2, 2]]))
    for moved in (given, blunt.attack(X, [0, 1], budget, adversary=hide).X):
        assert type(moved) is type(X)
        assert pl.DataFrame(moved).rows() == [(1, 0.5, "u", 1), (None, None, None, 2)]


ADVERSARIES = [
    blunt.Monge(),
    blunt.Monge(split=True),
    blunt.Mixup("random", strength=1),
    blunt.MMD(steps=2),
    blunt.Boosted(blunt.Monge(), delta=0.1, max_steps=2),
    lambda X, y, weight, budget: X[::-1] * 2,
]


@pytest.mark.filterwarnings("ignore:Boosting took")
@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("name", ["linf", "l2", "cost"])
def test_no_adversary_returns_a_row_that_breaks_a_rule(name, adversary):
    X, y = table(40)
    moved = blunt.attack(X, y, BUDGETS[name], adversary=adversary)
    assert_rules_kept(X.iloc[moved.source], moved.X)
    assert moved.largest_move > 0
    assert "1 row breaks the rule 'hour <= day' as it came, and is exempt from it." in moved.notes


@pytest.mark.parametrize("name", ["linf", "cost"])
def test_the_sampler_keeps_the_rules_with_repeated_and_weightless_rows(name):
    X, y = table()
    rows = np.r_[5:20, 0:60]
    X = X.iloc[rows]
    sampler = blunt.AdversarialSampler(BUDGETS[name])
    moved, _ = sampler.fit_resample(X, y[rows])
    assert_rules_kept(X, moved)
    assert not moved.equals(X)


def test_a_restated_or_pickled_budget_keeps_its_rules_and_actions():
    X, y = table()
    fitted = fit_budget(COST, X, y, for_model=True)
    rows = np.arange(len(y))
    points = fitted.sampler.sample(rows, np.random.default_rng(0))
    for budget in (fitted.to_budget(), fitted.restated(), pickle.loads(pickle.dumps(COST))):
        assert (budget.rules, budget.actions) == (COST.rules, COST.actions)
        again = fit_budget(budget, X, y, for_model=True)
        np.testing.assert_array_equal(again.sampler.sample(rows, np.random.default_rng(0)), points)


def test_a_report_says_what_the_actions_do_and_which_rules_hold():
    X, y = table()
    budget = fit_budget(COST, X, y, for_model=True)
    study = Study(budget, balanced=False, rows=np.arange(len(y)))
    ability = {column: words for column, words, _ in abilities(study, budget)}
    assert ability["km"] == "blank it by the action 'proxy', keeping 'us = 1 OR km > 1'"
    assert "; or add -1 to it by the action 'wait', keeping 'hour <= day'" in ability["day"]
    sentences = Description.of(COST).limits()
    assert "The action 'proxy' costs 3: it sets 'risk' to 5, blanks 'km'." in sentences
    assert "Every move keeps the rule 'share < 0.9'." in sentences


def action(**changes):
    return {"norm": "cost", "actions": {"x": {"fee": 1, **changes}}}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rules": ["day < hour"]}, r"'day < hour' fails on 59 of 60 rows.*row 0 \('hour' is 2, "),
        ({"rules": ["hour <="]}, "the rule, 'hour <='"),
        ({"rules": ["1 < 2"]}, "reads no column"),
        ({"rules": ["km > 0"], "ignore": ["km"]}, "reads column 'km', which is ignored"),
        ({"rules": [1]}, "list of SQL conditions"),
        ({"actions": ACTIONS}, "an action needs norm='cost'"),
        ({"norm": "cost", "actions": {"x": {"set": {"km": 1}}}}, "has no fee"),
        (action(), "changes nothing"),
        (action(sets={"km": 1}), "has the key 'sets'"),
        (action(set={"kms": 1}), "no column 'kms' for the action 'x'"),
        (action(set={"km": "far"}), "give a finite number"),
        (action(set={"km": None}), "list the column in blank"),
        (action(add={"device": 1}), "which is text"),
        (action(set={"km": 1}, blank=["km"]), "changes column 'km' twice"),
        (action(set={"km": 1}) | {"frozen": ["km"]}, "which is in frozen"),
        (action(add={"day": 0.5}) | {"integer": ["day"]}, "give a whole number"),
    ],
)
def test_a_mistaken_rule_or_action_is_refused_in_one_line(options, words):
    X, y = table()
    with pytest.raises(ValueError, match=words) as refusal:
        fit_budget(blunt.Budget(1, **options), X, y)
    assert "\n" not in str(refusal.value)


def test_the_command_line_adds_rules_to_those_of_a_version_3_file(run):
    command = f"attack {STORED / 'payments.csv'} --label kind -o moved.csv --json"
    found = run(f"{command} --budget-file {STORED / 'budget-v3.toml'} --rule amount>=50").json
    assert found["largest_move"] > 0
    before = pd.read_csv(STORED / "payments.csv")
    moved = pd.read_csv("moved.csv")
    assert (moved["amount"] >= 50)[before["amount"] >= 50].all()
    assert run(f"{command} --budget 1 --rule amount<0").refused("'amount<0'", "row 0")
