"""Rows, flags and pairs of models on which a gate or a summary could say something false."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.metrics import recall_score
from sklearn.model_selection import FixedThresholdClassifier

import blunt

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(0, 10, (120, 2)), columns=["a", "b"])
Y = (X["a"] + RNG.normal(0, 1, 120) > 4.5).to_numpy(int)
FLAGS = "--label y --norm linf --integer all --n-jobs 1 --queries 30"
SCORE = f"{FLAGS} --budget 1 --no-ceiling"


def fitted(X, y):
    model = LGBMClassifier(n_estimators=5, max_depth=2, learning_rate=0.5, verbose=-1, n_jobs=1)
    return model.fit(X, y)


MODEL = fitted(X, Y)


@pytest.fixture(autouse=True)
def files(run):
    MODEL.booster_.save_model("model.txt")
    table = X.assign(y=Y)
    table.to_csv("all.csv", index=False)
    table[Y == 0].to_csv("negatives.csv", index=False)
    table[Y == 1].to_csv("positives.csv", index=False)


@pytest.mark.parametrize(
    ("rows", "scoring", "words"),
    [
        ("negatives", "recall", "needs positive rows"),
        ("negatives", "f1", "needs positive rows"),
        ("positives", "precision", "two classes"),
        ("positives", "recall_macro", "balanced_accuracy"),
    ],
)
def test_rows_that_lack_a_class_of_the_score_decide_nothing(run, rows, scoring, words):
    given = f"model.txt {rows}.csv --scoring {scoring}"
    assert run(f"score {given} {SCORE} --baseline model.txt --max-drop 0.01").refused(words)
    ran = run(f"cost {given} {FLAGS} --budget 1")
    assert ran.status == 2
    assert words in ran.err


def test_a_score_of_one_class_is_refused_or_comes_with_a_note(run):
    given = f"score model.txt positives.csv {SCORE} --scoring"
    assert run(f"{given} roc_auc --fail-under 0.5").refused("roc_auc needs rows of two classes")
    assert "says little about the model" in run(f"{given} precision").err


def test_macro_recall_in_a_segment_of_one_class_is_that_of_scikit_learn(run):
    found = run(f"score model.txt all.csv {SCORE} --scoring recall_macro --by y --json").json
    attacked = blunt.robust_score(MODEL, X, Y, blunt.Budget(1, norm="linf", integer=True)).X
    predicted = MODEL.predict(attacked)[Y == 1]
    truth = recall_score(Y[Y == 1], predicted, average="macro", zero_division=0)
    assert found["by"]["1"]["score"] == pytest.approx(truth)


def test_an_attack_that_was_cut_short_does_not_put_the_median_above_the_cap(run):
    ran = run(f"cost model.txt all.csv {FLAGS} --budget 9 --time-limit 0 --by y")
    assert "the median cost of evasion is not known" in ran.out
    assert "above 9" not in ran.out
    budget = blunt.Budget(9, norm="linf")
    assert "is not known" in str(blunt.evasion_cost(MODEL, X, Y, budget, time_limit=0))


def test_the_cap_is_chosen_for_rows_of_one_class(run):
    assert run(f"cost model.txt positives.csv {FLAGS} --json").json["status"]["fooled"] > 0


def test_the_chosen_cap_affords_an_action(run):
    actions = "[actions.reset]\nfee = 40\nset = { a = 0 }\n"
    Path("budget.toml").write_text(f'version = 3\nnorm = "cost"\n[fee]\nb = 1\n{actions}')
    found = run("cost model.txt all.csv --label y --budget-file budget.toml --json").json
    assert found["cap"] >= 41
    assert found["actions"]["reset"] > 0.5


@pytest.mark.parametrize("verb", ["score --budget 1 --no-ceiling", "cost"])
def test_arrays_may_hold_nan_and_one_class_as_in_python(run, verb):
    rows = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
    model = fitted(rows, Y)
    model.booster_.save_model("blanks.txt")
    np.savez("rows.npz", X=rows[Y == 1], y=Y[Y == 1])
    found = run(f"{verb} blanks.txt rows.npz --norm linf --json").json
    assert found["clean_score"] == pytest.approx(model.predict(rows[Y == 1]).mean())


def test_a_flag_says_what_it_drops_from_the_budget_file(run):
    Path("budget.toml").write_text('radius = 3\nnorm = "cost"\n[fee]\na = 1\n')
    given = "score model.txt all.csv --label y --no-ceiling --budget-file budget.toml"
    assert "which also has 'a'" in run(f"{given} --fee b=1").err
    assert "which also has" not in run(f"{given} --fee b=1 --fee a=2").err


@pytest.mark.parametrize("flag", ["--budget", "--scoring", "--pos-label", "--baseline-classes"])
def test_an_empty_value_is_not_taken_for_no_flag(run, flag):
    """That is what a script passes for a variable that is not set."""
    Path("budget.toml").write_text("radius = 1\n")
    given = "model.txt all.csv --label y --budget-file budget.toml --baseline model.txt"
    assert run(f"score {given} {flag}=").status == 2


def test_the_baseline_may_order_its_classes_otherwise(run):
    X.assign(y=np.where(Y == 1, "fraud", "ok")).to_csv("named.csv", index=False)
    fitted(X, 1 - Y).booster_.save_model("old.txt")
    given = f"score model.txt named.csv {SCORE} --baseline old.txt"
    assert run(given).refused("for the baseline", "--baseline-classes")
    given += " --model-classes ok,fraud"
    [warning] = [line for line in run(given).err.splitlines() if "reversed" in line]
    assert warning.startswith("For the baseline")
    assert "--baseline-classes" in warning
    found = run(f"{given} --baseline-classes fraud,ok --json").json
    assert found["baseline"]["difference"] == 0


def test_text_that_looks_like_numbers_is_not_called_frozen_when_it_has_a_fee():
    rows = pd.DataFrame({"zip": ["10", "20"]})
    budget = blunt.Budget(1, norm="cost", fee={"zip": 1})

    def logits(rows):
        return np.where(rows["zip"] == "20", 3.0, -3.0)

    with pytest.warns(UserWarning, match="looks like numbers") as caught:
        result = blunt.robust_score(logits, rows, [0, 1], budget, queries=20, ceiling=False)
    assert result.score == 0
    assert not any("frozen" in str(each.message) for each in caught)


def test_a_note_says_when_max_fpr_replaces_a_stored_threshold(run):
    served = FixedThresholdClassifier(MODEL, threshold=0.75).fit(X, Y)
    joblib.dump(served, "served.joblib")
    note = "It replaces the model's own, which is 0.75."
    budget = blunt.Budget(1, norm="linf", integer=True)

    found = blunt.robust_score(served, X, Y, budget, max_fpr=0.1, ceiling=False)
    assert found.threshold != 0.75
    assert any(note in each for each in found.notes)
    assert note in run(f"score served.joblib all.csv --trust {SCORE} --max-fpr 0.1").err

    assert "replaces" not in run(f"score served.joblib all.csv --trust {SCORE}").err
    assert "replaces" not in run(f"score model.txt all.csv {SCORE} --max-fpr 0.1").err
