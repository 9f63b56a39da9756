import copy
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import skops.io
import xgboost
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import blunt

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 200)
# The first column is small for class 1, and for class 0 it is large or left out.
X = RNG.integers(1, 4, (200, 3)).astype(float)
X[Y == 0, 0] = RNG.choice([0, 8, 9], (Y == 0).sum())
FLAGS = "--budget 0.5 --norm linf --no-ceiling --json"


def booster_of(name):
    rows = xgboost.DMatrix(f"{name}?format=libsvm")
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, rows, 3)
    booster.save_model("model.json")
    return booster


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("zero_based", [True, False])
def test_xgboost_reads_a_cell_that_libsvm_leaves_out_as_missing(run, zero_based):
    dump_svmlight_file(X, Y, "old.svm", zero_based=zero_based)
    booster = booster_of("old.svm")
    later = scipy.sparse.csr_matrix(X)
    first_cells = later.indptr[:-1][Y == 1]
    later.data[first_cells[:20]] = 0
    later.eliminate_zeros()
    later.data[later.indptr[:-1][Y == 1][20:50]] = 0  # these are written out
    dump_svmlight_file(later, Y, "new.svm", zero_based=zero_based)
    truth = np.mean((booster.predict(xgboost.DMatrix("new.svm?format=libsvm")) > 0.5) == Y)
    found = run(f"score model.json new.svm {FLAGS} -o fooled.csv").json
    assert (found["clean_score"], found["exact"]) == (truth, True)
    assert truth == 1 - 20 / 200


def test_a_libsvm_file_may_lack_the_models_first_or_last_column(run):
    model = LogisticRegression().fit(X, Y)
    skops.io.dump(model, "model.skops")
    for lacking, first in ((2, 0), (2, 1), (0, 1), (0, 0)):
        rows = X.copy()
        rows[:, lacking] = 0
        dump_svmlight_file(rows, Y, "rows.svm", zero_based=first == 0)
        truth = blunt.robust_score(model, rows, Y, blunt.Budget(0.5, norm="linf"), ceiling=False)
        if (lacking, first) == (0, 0):
            assert "--first-index 0" in run(f"score model.skops rows.svm {FLAGS}").err
            found = run(f"score model.skops rows.svm {FLAGS} --first-index 0").json
        else:
            found = run(f"score model.skops rows.svm {FLAGS}").json
        assert (found["clean_score"], found["score"]) == (truth.clean_score, truth.score)
    dump_svmlight_file(X, Y, "rows.svm")
    assert load_svmlight_file("rows.svm")[0].shape == X.shape
    assert run(f"score model.skops rows.svm {FLAGS} --first-index 1").refused("index 0")


@pytest.fixture
def words(run):
    """A model that numbers "fraud" 0, and its rows."""
    frame = pd.DataFrame(X, columns=["amount", "b", "c"])
    labels = np.array(["legit", "fraud"])[Y]
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, learning_rate=1)
    model.fit(frame, labels).booster_.save_model("model.txt")
    frame.assign(kind=labels).to_csv("rows.csv", index=False)
    return f"score model.txt rows.csv --label kind {FLAGS}"


@pytest.mark.filterwarnings("default::UserWarning")
def test_the_command_names_the_flag_that_mends_reversed_classes(run, words):
    assert run(f"{words} --pos-label fraud").err.count("--model-classes") == 1
    named = run(f"{words} --pos-label fraud --model-classes fraud,legit")
    assert (named.json["clean_score"], "reversed" in named.err) == (1, False)
    assert run(words).refused("--pos-label", "--model-classes")
    assert run("report rows.csv --label kind --model-classes a,b").refused("--model")


def test_a_column_of_weights_stays_a_feature_of_the_model(run, words):
    found = run(f"{words} --model-classes fraud,legit --sample-weight amount").json
    model = blunt.load_model("model.txt", classes=[1, 0])
    budget = blunt.Budget(0.5, norm="linf")
    assert found["score"] == blunt.robust_score(model, X, Y, budget, sample_weight=X[:, 0]).score


def test_a_library_prints_nothing_while_a_model_is_opened(words, capsys):
    text = Path("model.txt").read_text()
    Path("old.txt").write_text(text.replace("[verbosity: -1]", "[verbosity: 1]\n[is_gone: 0.8]"))
    blunt.load_model("old.txt")
    assert capsys.readouterr() == ("", "")


def with_nodes(tree, field, value):
    state = tree.__getstate__()
    state["nodes"] = state["nodes"].copy()
    state["nodes"][field][0] = value
    tree.__setstate__(state)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("left_child", 0),
        ("right_child", 10**6),
        ("right_child", -2),
        ("feature", 3),
        ("feature", -9),
    ],
)
def test_a_skops_tree_with_an_index_out_of_range_is_refused(tmp_path, field, value):
    tree = DecisionTreeClassifier().fit(X, Y)
    with_nodes(tree.tree_, field, value)
    skops.io.dump(make_pipeline(tree), tmp_path / "model.skops")
    with pytest.raises(ValueError, match="a tree has"):
        blunt.load_model(tmp_path / "model.skops")


@pytest.mark.parametrize("kind", [RandomForestClassifier, GradientBoostingClassifier])
def test_an_ensemble_that_takes_fewer_columns_than_its_trees_is_refused(tmp_path, kind):
    model = kind(n_estimators=2, random_state=0).fit(X[:, ::-1], Y)
    skops.io.dump(model, tmp_path / "model.skops")
    assert blunt.load_model(tmp_path / "model.skops", trust=True).score(X[:, ::-1], Y) > 0.9
    model.n_features_in_ = 1
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(ValueError, match="a column that is absent"):
        blunt.load_model(tmp_path / "model.skops", trust=True)


def test_histogram_boosting_with_an_index_out_of_range_is_refused(tmp_path):
    path = tmp_path / "model.skops"
    sound = HistGradientBoostingClassifier(max_iter=2).fit(X, Y)
    skops.io.dump(sound, path)
    assert blunt.load_model(path).score(X, Y) == sound.score(X, Y)
    for field, value in (("left", 0), ("right", 999), ("feature_idx", 3), ("is_categorical", 1)):
        model = copy.deepcopy(sound)
        model._predictors[1][0].nodes[field][0] = value
        skops.io.dump(model, path)
        with pytest.raises(ValueError, match="a tree has"):
            blunt.load_model(path)
