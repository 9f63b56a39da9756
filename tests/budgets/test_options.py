"""An option is honoured or refused, and what the command line would say reaches Python too."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import blunt

TABLE = pd.DataFrame(
    {
        "flag": [True, False] * 2,
        "kind": pd.Categorical([1, 2, 2, 1]),
        "word": list("abab"),
        "count": [0, 1, 5, 6],
        "size": [0.5, 1, 2, 3],
    }
)
Y = [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"radius": {"flag": 1}}, "'flag' is text, a category or a boolean"),
        ({"radius": {"kind": 1}}, "'kind' is text"),
        ({"radius": [0, 0, 1, 1, 1]}, "'word' is text"),
        ({"radius": {"size": 1, 4: 2}}, "'size' twice"),
        ({"bounds": {"word": (0, 1)}}, "'word' is text"),
        ({"bounds": {"word": (0, 1)}, "free": ["word"]}, "'word' is text"),
        ({"integer": ["flag"], "free": ["flag"]}, "'flag' is text"),
        ({"bounds": {"count": (0, 5)}, "free": ["count"]}, "row 3 has 6 in column 'count'"),
        ({"integer": ["size"], "free": ["size"]}, "row 0 holds 0.5"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, words):
    for verb in (blunt.floor, blunt.attack):
        with pytest.raises(ValueError, match=words):
            verb(TABLE, Y, blunt.Budget(**{"radius": 1, "norm": "linf"} | options))


@pytest.mark.parametrize("scale", [{"size": 2, "word": 2}, [1, 1, 2, 1, 2]])
def test_a_scale_for_a_text_column_has_no_effect(scale):
    budget = blunt.Budget(1, scale=scale)
    with warnings.catch_warnings(record=True, action="always") as caught:
        units = blunt.attack(TABLE, Y, budget).units
    assert units[list(TABLE).index("word")] == 1
    said = [str(each.message) for each in caught]
    assert any("'word' is text, whose" in each for each in said) == isinstance(scale, dict)


@pytest.mark.parametrize("method", ["auto", "search"])
def test_a_free_column_keeps_its_bounds_and_stays_whole(method, tmp_path):
    X, y = pd.DataFrame({"n": [1, 2, 1, 2], "size": [0.0, 1, 10, 11]}), [0, 0, 1, 1]
    options = {"free": "n", "integer": "n", "bounds": {"n": (0.5, 3.5)}}
    model = LogisticRegression().fit(X, y)
    model.coef_[0, 0] = 0.1
    result = blunt.robust_score(
        model, X, y, blunt.Budget(0, **options), scoring="neg_log_loss", method=method
    )
    assert list(result.X["n"]) == [3, 3, 1, 1]
    assert blunt.robust_score(model, X, y, blunt.Budget(0, free="n")).score == 0
    best = blunt.floor(X, y, blunt.Budget(5, **options))
    best.save(tmp_path / "proof.npz")
    assert blunt.verify(tmp_path / "proof.npz", X, y).lower == pytest.approx(best.lower) != 0


VERBS = {
    "attack": blunt.attack,
    "floor": blunt.floor,
    "curve": lambda X, y, budget: blunt.floor_curve(X, y, [budget]).floors[0],
    "score": lambda X, y, budget: blunt.robust_score(
        DecisionTreeClassifier().fit(X, y), X, y, budget
    ),
    "robust": lambda X, y, budget: blunt.RobustClassifier(
        DecisionTreeClassifier(), budget, rounds=1
    ).fit(X, y),
    "two stages": lambda X, y, budget: blunt.TwoStageClassifier(
        DecisionTreeClassifier(), budget
    ).fit(X, y),
    "compare": lambda X, y, budget: blunt.compare(DecisionTreeClassifier(), X, y, [budget], cv=2),
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"frozen": ["id", "x"]}, "Nothing moves"),
        ({"radius": 0.5, "integer": True}, "Nothing moves"),
        ({}, "'id' looks like an id. Leave it out with ignore="),
        ({"radius": {"x": 1, "id": 1}, "frozen": ["x"]}, "'x' is frozen, which overrides"),
    ],
)
@pytest.mark.filterwarnings("ignore:What cannot move")
@pytest.mark.filterwarnings("ignore:Column 'id' looks like an id")
def test_warnings_reach_python(verb, options, words):
    X, y = pd.DataFrame({"id": np.arange(24), "x": np.arange(24) % 5}), np.arange(24) % 2
    with pytest.warns(UserWarning, match=words) as said:
        result = VERBS[verb](X, y, blunt.Budget(**{"radius": 1, "norm": "linf"} | options))
    assert {each.filename for each in said} == {__file__}
    assert any(words in note for note in getattr(result, "notes", [words]))


@pytest.mark.parametrize("verb", VERBS)
def test_only_a_floor_or_an_attack_warns_that_frozen_columns_give_the_label_away(verb, recwarn):
    X, y = pd.DataFrame({"id": np.arange(24), "x": np.arange(24) % 5}), np.arange(24) % 2
    result = VERBS[verb](X, y, blunt.Budget(1, norm="linf", frozen=["id"]))
    is_about_floor = verb in ("attack", "floor", "curve")
    for said in ([each.message for each in recwarn], getattr(result, "notes", ())):
        assert any("already tells the classes" in str(each) for each in said) == is_about_floor


@pytest.mark.filterwarnings("ignore:Column 't' spreads")
def test_each_column_has_its_own_slack():
    far = np.float32([1e7, 1e7 + 1])
    for t in ([0, 20_001], [0.0, 20_001.0], np.float32([0, 20_001])):
        X = pd.DataFrame({"t": t, "z": far})
        assert blunt.floor(X, [0, 1], blunt.Budget(10_000, norm="linf"), loss="zero-one").lower == 0
    tie = np.float32([[0.1, 1e7], [0.7, 1e7]])
    assert blunt.floor(tie, [0, 1], blunt.Budget(0.3, norm="linf"), loss="zero-one").lower > 0.49


def test_a_ceiling_says_what_it_ignores_and_what_it_rounds(run):
    np.savez("in.npz", X=np.float32([[1e7, 0], [1e7 + 20_001, 1]]), y=[0, 1])
    said = run("floor in.npz --budget 10000 --norm linf --ignore 1 --loss zero-one").out
    assert "(and 2 more, for the rounding of its values)" in said
    TABLE.assign(y=Y).to_csv("in.csv", index=False)
    for verb in ("floor", "report", "bound --lipschitz 1", "attack --lipschitz 1"):
        said = run(f"{verb} in.csv --label y --ignore word,flag --budget 9").out
        assert "that ignores columns 'flag', 'word'" in said
