"""A model is scored as its owner runs it. The truth is always the model's own prediction."""

import itertools
import warnings

import catboost
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import torch
import xgboost
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import blunt

pytestmark = pytest.mark.filterwarnings("ignore::blunt.errors.InputWarning")

RNG = np.random.default_rng(0)
X = RNG.integers(-4, 5, (200, 2)).astype(np.float32)
Y = (X[:, 0] + X[:, 1] + RNG.normal(0, 1, 200) > 0).astype(int)
WORDS = np.array(["legit", "fraud"])[Y]
BOX = blunt.Budget(1.25, norm="linf")
STILL = blunt.Budget(0)
LIGHTGBM = {
    "n_estimators": 5,
    "verbose": -1,
    "n_jobs": 1,
    "learning_rate": 0.5,
    "min_data_per_group": 5,
}
CATBOOST = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def score(model, rows=X, y=Y, budget=STILL, **options):
    return blunt.robust_score(model, rows, y, budget, queries=40, ceiling=False, **options)


def worst_accuracy(predict, y=Y):
    """The cells are whole numbers, so a grid in quarters meets every cell of a tree."""
    moves = np.array(list(itertools.product(np.arange(-1.25, 1.3, 0.25), repeat=2)), np.float32)
    said = predict((X[:, None] + moves).reshape(-1, 2)).reshape(len(X), -1)
    return (said == y[:, None]).all(axis=1).mean()


def session_of(model, sample=X[:1], **options):
    graph = to_onnx(model, sample, options=options or None, target_opset={"": 17, "ai.onnx.ml": 3})
    return onnxruntime.InferenceSession(graph.SerializeToString())


@pytest.mark.parametrize(
    ("model", "y", "options"),
    [
        (SVC(), Y, {}),
        (SVC(), WORDS, {"zipmap": False}),
        (LogisticRegression(), WORDS, {"zipmap": False}),
        (GaussianNB(), Y + 1, {"zipmap": False}),
        (SVC(), 10 * np.digitize(X[:, 0], [-2, 2]), {}),
    ],
)
@pytest.mark.filterwarnings("ignore:Attribute `prob._` was deprecated")
def test_an_onnx_model_is_judged_by_its_own_labels(model, y, options):
    session = session_of(model.fit(X, y), **options)
    is_right = session.run(None, {"X": X})[0] == y
    assert list(score(session, y=y).status != "missed") == list(is_right)
    one_class = y == y[0]
    assert score(session, X[one_class], y[one_class]).score == is_right[one_class].mean()
    if len(set(y)) == 2:
        assert score(session, y=y, scoring="roc_auc").score > 0.9


def test_the_encoders_of_an_onnx_model_show_its_categories():
    rows = pd.DataFrame({"shop": np.where(Y, "web", "mall"), "zone": 10 * Y, "app": "yes"})
    words = OneHotEncoder(handle_unknown="ignore"), ["app", "shop"]
    encoder = make_column_transformer(words, (OneHotEncoder(handle_unknown="ignore"), ["zone"]))
    model = make_pipeline(encoder, DecisionTreeClassifier(random_state=0)).fit(rows, Y)
    session = session_of(model, rows[:1])
    assert score(session, rows, budget=BOX).score == 1
    for label in (0, 1):
        budget = blunt.Budget(0, free=["shop", "zone"], bounds={"zone": (0, 10)})
        result = score(session, rows[label == Y], Y[label == Y], budget)
        assert result.score == 0


def test_a_saved_xgboost_classifier_keeps_its_cut_of_raw_logits(tmp_path):
    model = xgboost.XGBClassifier(n_estimators=2, objective="binary:logitraw").fit(X, Y)
    model.save_model(tmp_path / "model.json")
    result = score(blunt.load_model(tmp_path / "model.json"), budget=BOX)
    assert (result.score, result.exact) == (worst_accuracy(model.predict), True)


def test_an_onnx_input_of_integers_is_not_truncated():
    frame = pd.DataFrame(X.astype(np.int64), columns=["kids", "loans"])
    scaler = make_column_transformer((StandardScaler(), ["kids", "loans"]))
    model = make_pipeline(scaler, LogisticRegression()).fit(frame, Y)
    session = session_of(model, frame[:1])
    for rows in (frame, frame.astype(float)):
        with pytest.warns(UserWarning, match="needs integers"):
            result = score(session, rows, budget=blunt.Budget(0.9, norm="linf"))
        assert result.score == model.score(frame, Y)
    with pytest.raises(ValueError, match=r"'kids' holds .*integer input"):
        score(session, frame + 0.5, budget=BOX)


@pytest.mark.parametrize(
    "regressor",
    [
        lightgbm.LGBMRegressor(**LIGHTGBM),
        xgboost.XGBRegressor(n_estimators=5, n_jobs=1),
        catboost.CatBoostRegressor(**CATBOOST),
    ],
    ids=["lightgbm", "xgboost", "catboost"],
)
def test_a_regression_is_cut_at_the_threshold(regressor, tmp_path):
    regressor.fit(X, Y)
    path = str(tmp_path / "model.json")
    getattr(regressor, "booster_", regressor).save_model(path)
    truth = worst_accuracy(lambda rows: regressor.predict(rows) >= 0.4)
    saved = blunt.load_model(path)
    for model, output in ((regressor, None), (saved, None), (saved, "probabilities")):
        result = score(model, budget=BOX, threshold=0.4, output=output)
        assert (result.score, result.exact) == (truth, True)
    with pytest.raises(ValueError, match="threshold="):
        score(saved)


def test_other_regressions_are_cut_at_the_threshold_too():
    model = LinearRegression().fit(X, Y)
    truth = np.mean((model.predict(X) >= 0.4) == Y)
    assert score(model, threshold=0.4).score == truth
    assert score(session_of(model), threshold=0.4).score == truth


def test_an_outlier_detector_keeps_its_own_labels():
    detector = IsolationForest(n_estimators=5, random_state=0).fit(X[Y == 0])
    assert score(detector, y=1 - 2 * Y).score == np.mean(detector.predict(X) == 1 - 2 * Y)


def test_a_saved_xgboost_model_stops_at_its_best_round(tmp_path):
    model = xgboost.XGBClassifier(n_estimators=30, learning_rate=1, early_stopping_rounds=20)
    model.fit(X[:60], Y[:60], eval_set=[(X[60:], Y[60:])], verbose=0)
    booster = model.get_booster()
    booster.save_model(tmp_path / "model.json")
    with pytest.warns(UserWarning, match="up to that round"):
        at_best = score(blunt.load_model(tmp_path / "model.json"), budget=BOX).score
    with pytest.warns(UserWarning, match="All rounds"):
        at_last = score(booster, budget=BOX).score
    assert at_best == worst_accuracy(model.predict)
    assert at_last == worst_accuracy(lambda rows: booster.inplace_predict(rows) > 0.5) != at_best


def test_an_exported_module_gets_batches_that_it_takes():
    layer = torch.nn.Linear(2, 2)
    sizes = ({0: torch.export.Dim("rows", min=4, max=16)},)
    program = torch.export.export(layer, (torch.tensor(X[:8]),), dynamic_shapes=sizes)
    y = layer(torch.tensor(X[:34])).argmax(axis=1).numpy()
    assert score(program, X[:34], y).score == 1


# Classes.


def test_reversed_classes_are_pointed_out_and_can_be_named(tmp_path):
    model = lightgbm.LGBMClassifier(**LIGHTGBM).fit(X, WORDS)
    model.booster_.save_model(path := tmp_path / "model.txt")
    for rows in (slice(None), WORDS == "fraud"):
        with pytest.warns(UserWarning, match=r"look reversed.*classes=\["):
            score(blunt.load_model(path), X[rows], WORDS[rows], pos_label="fraud")
    named = blunt.load_model(path, classes=["fraud", "legit"])
    for scoring in ("accuracy", "recall", "roc_auc", "neg_log_loss"):
        options = {"y": WORDS, "budget": BOX, "scoring": scoring, "pos_label": "fraud"}
        with warnings.catch_warnings(record=True, action="always") as said:
            found = score(named, **options).score
        assert found == pytest.approx(score(model, **options).score)
        assert not any("reversed" in str(each.message) for each in said)


def test_three_classes_may_be_named_in_any_order(tmp_path):
    codes = np.digitize(X[:, 0], [-2, 2])
    names = np.array(["low", "medium", "high"])
    lightgbm.LGBMClassifier(**LIGHTGBM).fit(X, codes).booster_.save_model(tmp_path / "m.txt")
    with pytest.warns(UserWarning, match="no names|look reversed") as said:
        score(blunt.load_model(tmp_path / "m.txt"), y=names[codes])
    assert any("look reversed" in str(each.message) for each in said)
    assert score(blunt.load_model(tmp_path / "m.txt", classes=names), y=names[codes]).score == 1
    with pytest.raises(ValueError, match="names 2 classes, but the model has 3"):
        score(blunt.load_model(tmp_path / "m.txt", classes=["low", "high"]), y=names[codes])


@pytest.mark.parametrize("classes", ["ab", ["a"], ["a", "a"], [1, "1"], 2])
def test_classes_must_be_a_list_of_different_labels(classes):
    with pytest.raises(ValueError, match="a different label for each"):
        blunt.load_model("absent.txt", classes=classes)


def test_a_ceiling_takes_the_only_class_that_moves_as_positive():
    floor = blunt.floor(X, WORDS, blunt.Budget(1, movers=["fraud"]))
    by_default = floor.recall_ceiling(0.05)
    assert by_default == floor.recall_ceiling(0.05, pos_label="fraud")
    assert by_default != floor.recall_ceiling(0.05, pos_label="legit")


def test_a_certified_model_keeps_its_threshold_in_its_file(tmp_path):
    budget = blunt.Budget(0.5, norm="linf")
    model = blunt.CertifiedBoostingClassifier(
        budget, n_estimators=5, max_fpr=0.02, pos_label="fraud"
    )
    model.fit(X, WORDS).save(tmp_path / "model.txt")
    caught = np.mean(model.predict(X)[Y == 1] == "fraud")
    for each in (model, blunt.load_model(tmp_path / "model.txt")):
        result = score(each, y=WORDS, scoring="recall")
        assert (result.score, result.threshold) == (caught, model.threshold_)


# Categories.

SHOPS = pd.DataFrame({"shop": RNG.integers(1, 6, 200), "amount": RNG.random(200)})
IS_ODD = SHOPS["shop"].to_numpy() % 2


def reading_codes(kind):
    if kind == "codes":
        return lightgbm.LGBMClassifier(**LIGHTGBM).fit(SHOPS, IS_ODD, categorical_feature=["shop"])
    if kind == "typed":
        return lightgbm.LGBMClassifier(**LIGHTGBM).fit(SHOPS.astype({"shop": "category"}), IS_ODD)
    if kind == "hashed":
        model = catboost.CatBoostClassifier(**CATBOOST, cat_features=["shop"], one_hot_max_size=9)
        return model.fit(SHOPS, IS_ODD)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["shop"]))
    return make_pipeline(encoder, DecisionTreeClassifier()).fit(SHOPS, IS_ODD)


@pytest.mark.parametrize("kind", ["codes", "typed", "hashed", "one-hot"])
def test_numbers_that_are_categories_move_only_as_categories(kind):
    model = reading_codes(kind)
    with pytest.warns(UserWarning, match="reads 'shop' as categories"):
        result = score(model, SHOPS, IS_ODD, BOX)
    assert (result.score, result.exact) == (1, True)
    to_two = blunt.Budget(1, norm="cost", fee={"shop": 1}, choices={"shop": ["2"]})
    for is_kept in (IS_ODD >= 0, IS_ODD == 1):  # no odd row has the choice
        y = IS_ODD[is_kept]
        for rows in (SHOPS[is_kept], pl.from_pandas(SHOPS[is_kept])):
            assert score(model, rows, y, to_two).score == np.mean(y == 0)


@pytest.mark.parametrize("kind", ["typed", "one-hot"])
def test_a_free_cell_reaches_the_numbers_that_the_rows_spell_as_text(kind):
    odd = (
        pl.from_pandas(SHOPS[IS_ODD == 1]).cast({"shop": pl.String}).cast({"shop": pl.Categorical})
    )
    result = score(reading_codes(kind), odd, np.ones(len(odd), int), blunt.Budget(0, free="shop"))
    assert (result.clean_score, result.score) == (1, 0)


def test_codes_in_a_categorical_type_are_read_by_value_or_refused():
    typed = SHOPS.astype({"shop": "category"})
    model = reading_codes("codes")
    assert score(model, typed, IS_ODD).score == score(model.booster_, typed, IS_ODD).score == 1
    by_position = SHOPS.assign(shop=SHOPS["shop"] - 1)
    model = lightgbm.LGBMClassifier(**LIGHTGBM).fit(by_position, IS_ODD, categorical_feature=[0])
    with pytest.raises(ValueError, match="those numbers or their positions"):
        score(model.booster_, typed, IS_ODD)


def test_a_column_that_is_binned_before_it_is_encoded_still_moves():
    halves = FunctionTransformer(lambda rows: (rows[["amount"]] > 0.5).astype(int))
    model = make_pipeline(halves, OneHotEncoder(), LogisticRegression())
    is_large = SHOPS["amount"] > 0.5
    assert score(model.fit(SHOPS, is_large), SHOPS, is_large, BOX).score == 0


@pytest.mark.parametrize("one_hot_max_size", [1, 9])
def test_catboost_is_exact_only_if_every_category_that_it_knows_is_listed(one_hot_max_size):
    rows = pd.DataFrame(
        {"amount": SHOPS["amount"], "shop": SHOPS["shop"].map("abcdef".__getitem__)}
    )
    y = (rows["shop"] != "f").to_numpy().astype(int)
    options = {"cat_features": ["shop"], "one_hot_max_size": one_hot_max_size}
    model = catboost.CatBoostClassifier(**CATBOOST, **options).fit(rows, y)
    budget = blunt.Budget(0, free="shop")
    lacking = score(model, rows[y == 1].astype({"shop": "category"}), y[y == 1], budget)
    assert lacking.certified is None
    listing = score(model, rows.astype({"shop": "category"})[y == 1], y[y == 1], budget)
    assert (listing.score, listing.exact) == (0, True)


CITIES = ["Oslo", "Zürich", "東京", "大阪", "京都"]


@pytest.mark.parametrize("kept", [CITIES, ["Zürich"], ["Oslo", "東京"]])
def test_categories_that_xgboost_cuts_short_are_completed_or_refused(kept):
    rows = pd.DataFrame({"city": pd.Categorical(CITIES * 20), "x": 0.0})
    y = rows["city"].isin(["Zürich", "東京"]).to_numpy().astype(int)
    model = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True).fit(rows, y)
    some = rows["city"].isin(kept)
    assert score(model.get_booster(), rows[some], y[some]).score == 1
    as_text = rows[some].astype({"city": str})
    if kept == ["Oslo", "東京"]:  # two names of this length were lost
        with pytest.raises(ValueError, match="the categorical type that it had"):
            score(model.get_booster(), as_text, y[some])
    else:
        assert score(model.get_booster(), as_text, y[some]).score == 1


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_cells_get_the_spelling_of_the_encoder(container):
    trained = pd.DataFrame(
        {"code": ["01", "02"] * 20, "word": [" a", " a", " \u00e9", np.nan] * 10}
    )
    y = np.tile([0, 1, 1, 0], 10)
    encoder = OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(encoder, DecisionTreeClassifier()).fit(trained, y)
    rows = container({"word": ["a", "a", "e\u0301", None] * 10, "code": [1, 2] * 20})
    assert score(model, rows, y, BOX).score == 1


def test_lightgbm_takes_renamed_columns_in_order_as_its_own_predict_does():
    rows = pd.DataFrame(X, columns=["a", "b"])
    model = lightgbm.LGBMClassifier(**LIGHTGBM).fit(rows, Y)
    with pytest.warns(UserWarning, match="in order"):
        assert score(model, rows.set_axis(["a", "c"], axis=1)).score == model.score(rows, Y)
    with pytest.raises(ValueError, match="no column 'a'"):
        score(model, rows.set_axis(["b", "c"], axis=1))


def test_an_unfitted_pipeline_is_named():
    model = make_pipeline(make_column_transformer((OneHotEncoder(), [0])), LogisticRegression())
    with pytest.raises(ValueError, match="fit it first"):
        score(model)


def test_images_are_flattened_for_a_model_of_flat_rows():
    model = LogisticRegression().fit(X, Y)
    result = score(model, X.reshape(-1, 2, 1), budget=BOX)
    assert (result.score, result.exact) == (score(model, budget=BOX).score, True)
    assert result.X.shape == (200, 2, 1)
