from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from problems import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import blunt

X, Y = blobs(0, [40, 50], apart=3)
FRAME = pd.DataFrame(X, columns=list("pqr"))
FILE = "in.csv --label kind"
LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression())


@pytest.fixture(autouse=True)
def table(run):
    FRAME.assign(kind=Y).to_csv("in.csv", index=False)


@pytest.mark.parametrize(
    ("flags", "adversary"),
    [
        ("mixup --towards random --random-state 3", blunt.Mixup("random", random_state=3)),
        ("mixup --strength 0.05", blunt.Mixup(strength=0.05)),
        ("mmd --kernel laplacian --gamma 0.1", blunt.MMD("laplacian", gamma=0.1)),
        ("worst --lipschitz 2 --loss square", blunt.Worst(loss="square", lipschitz=2)),
        ("boosted --delta 4", blunt.Boosted(blunt.Mixup(strength=0.1), delta=4)),
        (
            "boosted --weak monge --delta 4 --step-radius 0.1",
            blunt.Boosted(blunt.Monge(), delta=4, step_radius=0.1),
        ),
    ],
)
def test_each_adversary_has_its_flags(run, flags, adversary):
    found = run(f"attack {FILE} --budget 2 --adversary {flags} -o out.csv --json").json
    moved = blunt.attack(X, Y, blunt.Budget(2), adversary=adversary)
    assert (found["cost"], found["cost_bound"]) == (pytest.approx(moved.cost), None)
    written = pd.read_csv("out.csv")
    np.testing.assert_allclose(written[list("pqr")], moved.X)
    assert ("weight" in written) == flags.startswith("worst")


def test_boosting_says_when_the_budget_stops_it(run):
    ran = run(f"attack {FILE} --budget 0.1 --adversary boosted --delta 0.01")
    assert "the budget stopped it" in ran.out


@pytest.mark.parametrize("learner", ["logistic", "forest", "boosting", "lightgbm", "mlp"])
def test_a_trained_model_opens_without_blunt(run, learner):
    assert run(f"train {FILE} --learner {learner} --budget 0.2 -o m.skops").status == 0
    untrusted = skops.io.get_untrusted_types(file="m.skops")
    assert not any("blunt" in name for name in untrusted)
    model = skops.io.load("m.skops", trusted=untrusted)
    assert (model.predict(FRAME) == Y).mean() > 0.85
    assert (model.blunt_["budget"]["radius"], model.blunt_["columns"]) == (0.2, list("pqr"))


def test_train_picks_the_radius_that_does_best_on_held_out_rows(run):
    found = run(f"train {FILE} -o m.skops --json").json
    table = blunt.compare(LOGISTIC, X, Y, map(blunt.Budget, found["radii"]))
    assert found["scores"] == pytest.approx(table.mean["a/c"])
    assert found["budget"]["radius"] == found["radii"][table.mean["a/c"].argmax()]
    expected = blunt.TwoStageClassifier(LOGISTIC, blunt.Budget(found["budget"]["radius"])).fit(X, Y)
    np.testing.assert_allclose(
        skops.io.load("m.skops").predict_proba(FRAME), expected.predict_proba(X)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_version_1_model_still_opens():
    model = skops.io.load(Path(__file__).parents[1] / "stored" / "model-v1.skops")
    assert model.predict([[0, 0], [10, 10]]).tolist() == ["ham", "spam"]
    assert (model.blunt_["version"], model.blunt_["columns"]) == (1, ["size", "rate"])


def test_compare(run):
    found = run(f"compare {FILE} --budgets 0.1,0.5 --cv 3 --scoring accuracy --json").json
    budgets = map(blunt.Budget, [0.1, 0.5])
    table = blunt.compare(LOGISTIC, X, Y, budgets, cv=3, scoring="accuracy")
    assert found["mean"] == {case: pytest.approx(means) for case, means in table.mean.items()}
    assert run(f"compare {FILE} --cv 2").out.count("±") == 4 * 6


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("attack --budget 1 --adversary pgd", ["'pgd'", "mixup"]),
        ("attack --budget 1 --strength 0", ["--strength needs --adversary mixup"]),
        ("attack --budget 1 --adversary boosted", ["--delta"]),
        ("train -o m.skops --learner svm", ["'svm'", "forest"]),
        ("train -o m.pkl", [".skops"]),
        ("compare --scoring luck", ["'luck'"]),
        ("compare --cv 45", ["too few"]),
    ],
)
def test_refusals(run, command, words):
    assert run(f"{command} {FILE}").refused(*words)


@pytest.mark.parametrize("learner", ["logistic", "forest"])
@pytest.mark.filterwarnings("ignore:The 'float_precision' argument")
def test_a_saved_model_reads_missing_text_alike_in_every_frame(run, learner):
    rng = np.random.default_rng(0)
    word = rng.choice(["a", "b", None], 90).tolist()
    table = pl.DataFrame({"x": rng.normal(size=90), "word": word, "y": [w is None for w in word]})
    table.write_csv("in.csv")
    assert run(f"train in.csv --label y --budget 0.1 --learner {learner} -o m.skops").status == 0
    model = skops.io.load("m.skops", trusted=skops.io.get_untrusted_types(file="m.skops"))
    expected = model.predict_proba(table.drop("y"))
    assert ((expected[:, 1] > 0.5) == table["y"].to_numpy()).all()
    frame = pd.read_csv("in.csv", float_precision="round_trip").drop(columns="y")
    for dtype in (frame["word"].dtype, object, "category", "string"):
        np.testing.assert_allclose(model.predict_proba(frame.astype({"word": dtype})), expected)
