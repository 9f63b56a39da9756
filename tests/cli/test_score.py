import gzip
import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import blunt

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "amount due": RNG.integers(0, 1000, 300) * 1.0,
        "shop": pd.Categorical(RNG.choice(["web", "mall", "app"], 300)),
        "age": RNG.normal(40, 10, 300).round(1),
    }
)
Y = ((X["amount due"] + 300 * (X["shop"] == "web") + RNG.normal(0, 99, 300)) > 800).to_numpy() * 1
LABELS, NUMBERS = np.where(Y, "fraud", "honest"), X.drop(columns="shop").to_numpy(np.float32)
BUDGET = blunt.Budget(0.1, norm="linf", scale="range")
FLAGS = "--label kind --pos-label fraud --budget 0.1 --norm linf --scale range"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """For each file, its path and the classifier that it came from."""
    folder, small = tmp_path_factory.mktemp("models"), {"n_estimators": 8, "max_depth": 3}
    lgbm = LGBMClassifier(**small, verbose=-1, min_data_per_group=5).fit(X, Y)
    xgb = XGBClassifier(**small, enable_categorical=True).fit(X, Y)
    cat = CatBoostClassifier(**small, cat_features=["shop"], verbose=0, allow_writing_files=False)
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    linear = make_pipeline(encoder, LogisticRegression(max_iter=999)).fit(X, Y)
    writers = {
        "m.txt": (lgbm, lgbm.booster_.save_model),
        "m.json": (xgb, xgb.save_model),
        "m.ubj": (xgb, xgb.get_booster().save_model),
        "m.cbm": (cat.fit(X, Y), cat.save_model),
        "m.skops": (linear, lambda path: skops.io.dump(linear, path)),
        "m.joblib": (lgbm, lambda path: joblib.dump(lgbm, path, compress=3)),
    }
    for name, (_, write) in writers.items():
        write(str(folder / name))
    return {name: (folder / name, model) for name, (model, _) in writers.items()}


@pytest.fixture(autouse=True)
def table(run):
    # In another order, and with a column that no model reads.
    X.assign(kind=LABELS, visits=Y + 1.5).iloc[::-1, ::-1].to_csv("in.csv", index=False)


@pytest.mark.parametrize("name", ["m.txt", "m.json", "m.ubj", "m.cbm", "m.skops", "m.joblib"])
def test_a_saved_model_scores_as_the_classifier_that_it_came_from(run, saved, name):
    path, model = saved[name]
    trust = "--trust" * (name == "m.joblib")
    found = run(f"score {path} in.csv {FLAGS} --max-fpr 0.02 --json {trust}").json
    expected = blunt.robust_score(model, X, Y, BUDGET, scoring="recall", max_fpr=0.02)
    assert (found["exact"], found["scoring"]) == (True, "recall")
    for key in ("score", "certified", "clean_score", "threshold", "fpr"):
        assert found[key] == pytest.approx(getattr(expected, key))
    assert found["score"] < found["clean_score"]


@pytest.mark.parametrize("name", ["m.txt", "m.ubj", "m.cbm"])
def test_native_models_match_columns_by_name_and_categories_by_value(saved, name):
    path, model = saved[name]
    shuffled = X.assign(shop=X["shop"].cat.reorder_categories(["web", "app", "mall"]))
    budget = blunt.Budget(0.02, norm="linf", scale="range", free=["shop"])
    found = blunt.robust_score(blunt.load_model(path), shuffled.iloc[:, ::-1], Y, budget)
    assert (found.score, found.exact) == (blunt.robust_score(model, X, Y, budget).score, True)
    with pytest.raises(ValueError, match="age"):
        blunt.robust_score(blunt.load_model(path), X.drop(columns="age"), Y, BUDGET)


def test_onnx_and_torch_files_are_attacked(run):
    model = LogisticRegression(max_iter=999).fit(NUMBERS, Y)
    Path("m.onnx").write_bytes(to_onnx(model, NUMBERS[:1]).SerializeToString())
    layer = torch.nn.Linear(2, 1)
    layer.weight.data, layer.bias.data = (
        torch.tensor(part, dtype=torch.float32) for part in (model.coef_, model.intercept_)
    )
    torch.save(layer, "m.pt")
    X.assign(kind=LABELS).drop(columns="shop").to_csv("in.csv", index=False)
    truth = blunt.robust_score(model, NUMBERS, Y, BUDGET).score
    for name, certified in (("m.onnx", truth), ("m.pt --trust", None)):
        found = run(f"score {name} in.csv {FLAGS} --json").json
        assert (found["score"], found["certified"]) == (truth, certified)
    assert run(f"score m.pt in.csv {FLAGS}").refused("--trust")
    gate = f"score m.pt --trust in.csv {FLAGS} --fail-under 0.1"
    assert (run(gate).status, run(f"{gate} --require-proof").status) == (0, 1)


def test_our_own_models_open(run):
    assert run("train in.csv --label kind --ignore visits --budget 1 -o m.skops").status == 0
    assert run(f"score m.skops in.csv {FLAGS} --json").json["exact"]


def test_the_gate(run, saved):
    command = f"score {saved['m.txt'][0]} in.csv {FLAGS}"
    score = run(f"{command} --json").json["score"]
    assert run(f"{command} --fail-under {score} --require-proof --json").json["passed"]
    failed = run(f"{command} --fail-under {score + 1e-9} --json")
    assert (failed.status, json.loads(failed.out)["passed"]) == (1, False)
    assert run(f"{command} --fail-under {score} --require-proof --time-limit 1e-9").status == 3
    assert run(f"{command} --require-proof").refused("--fail-under")


def test_the_written_rows_fool_the_model_and_are_shown_in_their_units(run, saved):
    path, model = saved["m.txt"]
    ran = run(f"score {path} in.csv {FLAGS} --by-column -o out.csv")
    rows = pd.read_csv("out.csv").astype({"shop": X["shop"].dtype})
    assert (model.predict(rows[X.columns]) != (rows["kind"] == "fraud")).all()
    assert f"fools it on {len(rows)} rows" in ran.out
    assert ran.out.count("amount due") == 4 > ran.out.count("→") - 1
    gains = run(f"score {path} in.csv {FLAGS} --by-column --json").json["by_column"]
    assert gains["amount due"] == blunt.column_gains(model, X, Y, BUDGET)["amount due"]


@pytest.mark.parametrize("name", ["m.txt", "m.json", "m.ubj", "m.cbm", "m.skops", "m.joblib"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.6, 0.99])
def test_a_file_that_is_cut_short_gets_one_line(run, saved, name, kept):
    whole = saved[name][0].read_bytes()
    Path(name).write_bytes(whole[: int(kept * len(whole))])
    assert run(f"score {name} in.csv {FLAGS} --trust").refused(name)


def test_a_text_model_may_have_a_mark_and_other_line_ends(saved, tmp_path):
    path, model = saved["m.txt"]
    (tmp_path / "m").write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    np.testing.assert_array_equal(
        blunt.load_model(tmp_path / "m").predict(X), model.predict_proba(X)[:, 1]
    )


def test_what_cannot_be_scored_is_named(run, saved, monkeypatch):
    path = saved["m.txt"][0]
    assert run(f"score {saved['m.joblib'][0]} in.csv {FLAGS}").refused("run any code", "--trust")
    assert run(f"score in.csv in.csv {FLAGS}").refused("no model", "LightGBM")
    assert run(f"score {path} in.csv {FLAGS} --ignore age").refused("'age'", "freeze")
    assert run(f"score {path} in.csv --label kind --budget 1").refused("--pos-label")
    Path("m.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert run(f"score m.gz in.csv {FLAGS}").refused("unpack")
    X.assign(kind=LABELS).drop(columns="age").to_csv("short.csv", index=False)
    assert run(f"score {path} short.csv {FLAGS}").refused("'age'")
    X.assign(kind=LABELS, shop=X["shop"].str.upper()).to_csv("loud.csv", index=False)
    assert run(f"score {path} loud.csv {FLAGS}").refused("'shop'", "'web'")
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert run(f"score {path} in.csv {FLAGS}").refused("pip install lightgbm")


def test_floor_and_verify_give_the_ceiling_on_recall(run):
    flags = "--label kind --max-fpr 0.05 --pos-label fraud --json"
    budget = "--ignore visits --budget 0.1 --norm linf --scale range"
    found = run(f"floor in.csv {flags} {budget} --proof p.npz").json
    expected = blunt.floor(X, LABELS, BUDGET).recall_ceiling(0.05, pos_label="fraud")
    assert found["recall_ceiling"] == pytest.approx(expected, abs=1e-3)
    checked = run(f"verify p.npz in.csv {flags}").json
    assert checked["recall_ceiling"] == pytest.approx(found["recall_ceiling"])


def encoding(kind):
    small = {"n_estimators": 8, "max_depth": 3}
    if kind == "catboost":
        options = {"verbose": 0, "allow_writing_files": False, "one_hot_max_size": 1}
        return CatBoostClassifier(**small, cat_features=["c"], **options)
    if kind == "lightgbm":
        return FixedThresholdClassifier(LGBMClassifier(**small, verbose=-1), threshold=0.4)
    if kind == "boosting":
        return HistGradientBoostingClassifier(max_iter=8, categorical_features=["c"])
    words = OneHotEncoder(handle_unknown="ignore"), ["c"]
    return make_pipeline(
        make_column_transformer(words, remainder="passthrough"), LogisticRegression()
    )


@pytest.mark.parametrize("kind", ["one-hot", "boosting", "catboost", "lightgbm"])
@pytest.mark.parametrize(
    "values", [[False, True], ["01", "02"], [" a", " b"], ["1.1", "1.10"], [10, 20]], ids=str
)
def test_categories_reach_the_model_as_it_spelt_them(run, kind, values):
    rng = np.random.default_rng(0)
    code, x = rng.integers(0, 2, 200), rng.normal(size=200).round(2)
    rows, y = pd.DataFrame({"x": x, "c": [values[k] for k in code]}), 1 * (code + x > 0.5)
    typed = (lambda c: pd.Categorical(c, values)) if kind == "lightgbm" else list
    model = encoding(kind).fit(rows.assign(c=typed(rows["c"])), y)
    joblib.dump(model, "model.pkl")
    rows.assign(y=y).to_csv("rows.csv", index=False)
    command = "score model.pkl rows.csv --trust --label y --norm linf --json --budget"
    right = {v: model.predict(rows.assign(c=typed([v] * 200))) == y for v in values}
    found = run(f"{command} x=0 --free c").json
    assert found["clean_score"] == np.choose(code, list(right.values())).mean()
    assert found["score"] <= np.all(list(right.values()), axis=0).mean() < found["clean_score"]
    assert "c" in run(f"{command} 0.1").err.split("Frozen")[1]


def test_a_booster_is_not_given_another_columns_categories():
    rng = np.random.default_rng(0)
    grade, code = rng.integers(1, 5, (2, 200))
    rows = pd.DataFrame({"code": code, "grade": pd.Categorical(grade, ordered=True), "x": 0.0})
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(
        rows, grade > 2, categorical_feature=["code"]
    )
    budget = blunt.Budget(0.1, frozen=["code"])
    assert blunt.robust_score(model.booster_, rows, grade > 2, budget).score == 1
    with pytest.raises(ValueError, match="not clear which"):
        blunt.robust_score(model.booster_, rows.astype(float), grade > 2, budget)


def test_labels_keep_their_meaning_for_a_booster(run):
    x = np.linspace(-1, 1, 150)[:, None]
    booster = LGBMClassifier(n_estimators=5, verbose=-1).fit(x, x[:, 0] > 0).booster_
    labels = (x[:, 0] > 0) - 1
    assert blunt.robust_score(booster, x, labels, blunt.Budget(0), pos_label=0).score > 0.95
    labels = np.repeat([5, 10, 20], 50)
    LGBMClassifier(n_estimators=5, verbose=-1).fit(x, labels).booster_.save_model("three.txt")
    pd.DataFrame({"x": x[:, 0], "y": labels}).to_csv("rows.csv", index=False)
    assert run("score three.txt rows.csv --label y --budget 0 --json").json["score"] > 0.95


@pytest.mark.parametrize("name", ["m.txt", "m.skops"])
def test_a_file_with_a_run_of_zeros_is_refused(saved, name):
    whole = bytearray(saved[name][0].read_bytes())
    start = len(whole) - 100 if name == "m.skops" else int(0.9 * len(whole))
    whole[start : start + 60] = bytes(60)
    Path("damaged").write_bytes(whole)
    with pytest.raises(ValueError, match="save or copy it again"):
        blunt.load_model("damaged")
