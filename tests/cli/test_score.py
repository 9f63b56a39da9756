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
from sklearn.linear_model import LogisticRegression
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
    for name in ("m.onnx", "m.pt --trust"):
        found = run(f"score {name} in.csv {FLAGS} --json").json
        assert (found["score"], found["certified"]) == (truth, None)
    assert run(f"score m.pt in.csv {FLAGS}").refused("--trust")
    gate = f"score m.onnx in.csv {FLAGS} --fail-under 0.1"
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
    assert run(f"{command} --fail-under {score} --require-proof --time-limit 1e-9").status == 1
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
