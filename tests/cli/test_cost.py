"""`blunt cost`, and the flags of `blunt score` that answer the same questions."""

import hashlib
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import blunt
from blunt.evasion.baseline import label_differences
from blunt.evasion.tallies import LabelScore

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.integers(0, 20, 120), "b": RNG.integers(0, 20, 120)})
Y = (X["a"] + X["b"] + RNG.normal(0, 2, 120) > 21).astype(int)
SHOP = RNG.choice(["=1+1", "web", "@home"], 120)
MONEY = RNG.uniform(1, 100, 120).round(2)
NEW, OLD = (
    LGBMClassifier(n_estimators=10, max_depth=depth, min_child_samples=5, verbose=-1, n_jobs=1).fit(
        X, Y
    )
    for depth in (4, 1)
)
BUDGET = blunt.Budget(8, norm="l1", integer=True, movers=[1])
ATTACKER = "--label y --norm l1 --integer all --movers 1 --max-fpr 0.05"
FLAGS = f"{ATTACKER} --budget 8 --ignore shop,money"
WEIGHTED = f"{ATTACKER} --budget 8 --ignore shop --sample-weight money"
OPTIONS = {"scoring": "recall", "max_fpr": 0.05}


@pytest.fixture(autouse=True)
def files(run):
    NEW.booster_.save_model("new.txt")
    OLD.booster_.save_model("old.txt")
    X.assign(shop=SHOP, money=MONEY, y=Y).to_csv("in.csv", index=False)


def test_the_command_gives_the_costs_that_python_does(run):
    cost = blunt.evasion_cost(NEW, X, Y, BUDGET, **OPTIONS)
    outputs = "--rows rows.parquet -o cheapest.csv --plot curve.svg"
    found = run(f"cost new.txt in.csv {FLAGS} {outputs} --by shop --json").json
    rows = pd.read_parquet("rows.parquet")
    np.testing.assert_array_equal(rows["cost_upper"], cost.upper)
    np.testing.assert_array_equal(rows["cost_lower"], cost.lower)
    at_stake = (Y == 1) & (cost.upper > 0)
    assert (found["median"], found["at_stake"]) == (cost.median, at_stake.sum())
    assert [each["radius"] for each in found["sums"]] == [1, 2, 5, 8]
    for each in found["sums"]:
        assert each["evading"] == np.mean(cost.upper[at_stake] <= each["radius"])
        assert (each["certified"], each["score"]) == cost.score_at(each["radius"])
    on_web = cost.upper[at_stake & (SHOP == "web")]
    assert found["by"]["web"]["sums"][1]["evading"] == np.mean(on_web <= 2)
    cheapest = pd.read_csv("cheapest.csv")
    moves = (cheapest[["a", "b"]] - X.iloc[cheapest["source"]].to_numpy()).abs()
    np.testing.assert_array_equal(moves.sum(axis=1), cost.upper[cheapest["source"]])
    assert found["columns"] == pytest.approx(dict((moves > 0).mean()))
    assert (NEW.predict_proba(cheapest[["a", "b"]])[:, 1] < found["threshold"]).all()
    assert "What evasion costs" in Path("curve.svg").read_text("utf-8")


def test_the_summary_needs_no_radius_and_says_what_the_shares_are_of(run):
    ran = run(f"cost new.txt in.csv {ATTACKER} --ignore shop --sample-weight money --by money")
    assert "move by 2 in l1, in units of each column's range" in ran.out
    assert "weighted by 'money'" in ran.out
    assert "the median cost of evasion is" in ran.out
    assert "100.0%  0.0000" in ran.out
    assert ran.out.count("  row ") == 3
    assert f"{MONEY.min():g} to " in ran.out


def test_every_input_row_is_written_with_what_the_model_said_of_it(run):
    table = X.assign(shop=SHOP, money=MONEY, y=Y.astype("Int64").mask(X.index == 3))
    table.to_csv("in.csv", index=False)
    found = run(f"score new.txt in.csv {FLAGS} --rows rows.csv --json").json
    rows = pd.read_csv("rows.csv")
    assert rows["status"][3] == "skipped"
    rows = rows.drop(index=3)
    result = blunt.robust_score(NEW, X.drop(index=3), Y.drop(index=3), BUDGET, **OPTIONS)
    assert rows["status"].tolist() == result.status.tolist()
    assert found["status"] == {"open": 0, **rows["status"].value_counts()}
    moved = rows[["a", "b"]].copy()
    for row, changes in rows["changes"].dropna().items():
        for name, _, _, after in (change.split() for change in changes.split(", ")):
            moved.loc[row, name] = int(after)
    np.testing.assert_allclose(rows["score_before"], NEW.predict_proba(rows[["a", "b"]])[:, 1])
    np.testing.assert_allclose(rows["score_after"], NEW.predict_proba(moved)[:, 1])
    np.testing.assert_allclose(rows["spent"], (moved - rows[["a", "b"]]).abs().sum(axis=1))


def test_text_stays_text_in_a_spreadsheet(run):
    X.assign(shop=SHOP, **{"=money": -MONEY}, y=Y).to_csv("in.csv", index=False)
    command = f"score new.txt in.csv {ATTACKER} --budget 8 --ignore shop,=money --rows"
    assert run(f"{command} rows.xlsx").status == 0
    cells = [cell for row in openpyxl.load_workbook("rows.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert "=1+1" in {cell.value for cell in cells}
    assert run(f"{command} rows.csv").status == 0
    rows = pd.read_csv("rows.csv")
    assert set(rows["shop"]) == {"'=1+1", "'@home", "web"}
    np.testing.assert_array_equal(rows["'=money"], -MONEY)


def test_an_infinite_cost_is_no_formula_in_a_spreadsheet(run):
    assert (
        run(
            f"cost new.txt in.csv {ATTACKER} --budget 8 --ignore shop,money --rows rows.xlsx"
        ).status
        == 0
    )
    cells = [cell for row in openpyxl.load_workbook("rows.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    rows = pd.read_excel("rows.xlsx")
    is_safe = rows["status"] == "safe"
    assert is_safe.any()
    assert (rows["cost_upper"][is_safe] == np.inf).all()


def test_segments_of_an_ignored_column_are_in_shares_of_money(run):
    found = run(f"score new.txt in.csv {WEIGHTED} --by shop --json").json
    status = blunt.robust_score(NEW, X, Y, BUDGET, sample_weight=MONEY, **OPTIONS).status
    lost = np.where(status == "fooled", MONEY, 0)
    assert set(found["by"]) == set(SHOP)
    for shop, segment in found["by"].items():
        frauds = (shop == SHOP) & (Y == 1)
        kept = np.average(status[frauds] == "safe", weights=MONEY[frauds])
        assert (segment["score"], segment["certified"]) == pytest.approx((kept, kept))
        assert segment["share_of_losses"] == pytest.approx(lost[frauds].sum() / lost.sum())


def test_segments_of_a_score_of_probabilities(run):
    flags = FLAGS.replace("--max-fpr 0.05", "--scoring neg_log_loss")
    segment = run(f"score new.txt in.csv {flags} --by shop --json").json["by"]["web"]
    web = SHOP == "web"
    result = blunt.robust_score(NEW, X[web], Y[web], BUDGET, scoring="neg_log_loss")
    assert (segment["clean_score"], segment["score"]) == pytest.approx(
        (result.clean_score, result.score)
    )


def test_two_models_are_compared_each_at_its_own_threshold(run):
    new, old = (blunt.robust_score(model, X, Y, BUDGET, **OPTIONS) for model in (NEW, OLD))
    command = f"score new.txt in.csv {FLAGS} --baseline old.txt"
    found = run(f"{command} --json").json
    baseline = found["baseline"]
    assert found["threshold"] == new.threshold != old.threshold == baseline["threshold"]
    assert baseline["difference"] == new.score - old.score != 0
    assert baseline["interval"][0] < baseline["difference"] < baseline["interval"][1]
    new_holds, old_holds = ((each.status == "safe") & (Y == 1) for each in (new, old))
    assert baseline["only_model_loses"] == np.flatnonzero(old_holds & ~new_holds).tolist()
    assert baseline["only_baseline_loses"] == np.flatnonzero(new_holds & ~old_holds).tolist()
    drop = old.score - new.score
    assert "Passed: it is proved" in run(f"{command} --max-drop {drop} --require-proof").out
    assert run(f"{command} --max-drop {drop - 0.001}").status == 1
    assert run(f"{command} --max-drop 0.2 --time-limit 0 --no-ceiling").status == 3
    ranked = run(f"{command.replace('--max-fpr 0.05', '--scoring roc_auc')} --json").json[
        "baseline"
    ]
    assert ranked["interval"][0] < ranked["difference"] < ranked["interval"][1]


def test_the_interval_covers_the_true_difference():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(200):
        # The first model alone is right on 8% of the rows, and the second alone on 3%.
        cell = rng.choice(4, size=150, p=[0.3, 0.03, 0.08, 0.59])
        metric = LabelScore("recall", 1, 2, np.ones(150, dtype=int), rng.uniform(1, 5, 150))
        draws = label_differences(metric, cell >= 2, cell % 2 == 1, rng)
        covered.append(np.quantile(draws, 0.025) <= 0.05 <= np.quantile(draws, 0.975))
    assert 0.91 <= np.mean(covered) <= 0.99


def test_the_gate_says_how_it_passed_and_never_passes_on_half_an_attack(run):
    command = f"score new.txt in.csv {FLAGS} --no-ceiling"
    assert run(f"{command} --fail-under 0.1 --json").json["gate"]["basis"] == "proof"
    assert "no proof" in run(f"{command} --fail-under 0.1 --method search --queries 20").out
    hurried = run(f"{command} --fail-under 0.1 --time-limit 0 --by-column --json")
    found = json.loads(hurried.out)
    assert (hurried.status, found["passed"], found["finished"]) == (3, False, False)
    assert sorted(found["by_column_unfinished"]) == ["a", "b"]
    assert hurried.err.count("Time ran out") == 1
    assert run(f"{command} --fail-under 0.999 --time-limit 0").status == 1


@pytest.mark.parametrize("verb", ["score", "cost"])
def test_the_json_is_a_record(run, verb):
    found = run(f"{verb} new.txt in.csv {FLAGS} --scale range --budget 0.1 --json").json
    for role, name in (("model", "new.txt"), ("data", "in.csv")):
        digest = hashlib.sha256(Path(name).read_bytes()).hexdigest()
        assert found["files"][role] == {"path": name, "sha256": digest}
    assert (found["budget"]["radius"], found["budget"]["scale"]) == (0.1, [19, 19])
    assert found["features"] == ["a", "b"]
    assert found["options"]["max_fpr"] == 0.05
    assert found["versions"]["blunt"] == blunt.__version__
    assert found["versions"]["numpy"] == np.__version__
    assert "lightgbm" in found["versions"]


@pytest.mark.parametrize(
    ("verb", "flags", "words"),
    [
        ("score", "--max-drop 0.1", "--baseline"),
        ("score", "--baseline old.txt --max-drop nan", "--max-drop"),
        ("score", "--baseline old.txt --scoring f1_macro", "f1_macro"),
        ("score", "--by nothing", "--by"),
        ("score", "--rows in.csv", "input file"),
        ("score", "--rows same.csv -o same.csv", "two files"),
        ("cost", "--rows rows.npz", ".xlsx"),
        ("cost", "--plot curve.txt", ".png"),
        ("cost", "--scoring roc_auc", "roc_auc"),
    ],
)
def test_what_cannot_be_done_is_refused_and_nothing_is_written(run, verb, flags, words):
    assert run(f"{verb} new.txt in.csv {FLAGS} {flags}").refused(words)
    assert len(list(Path().iterdir())) == 3
