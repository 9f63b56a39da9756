import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from lightgbm import LGBMClassifier
from problems import blobs
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import blunt

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
BUDGET = blunt.Budget(0.25, norm="linf")
RANDOM = "each row gets random moves of its own, so a repeated row is not a heavier one"


def tempting(seed, rows=400, brittle=3):
    """One sturdy column that is right 93% of the time, and brittle ones that are always right."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    sign = 2.0 * y[:, None] - 1
    sturdy = 3 * sign + 2 * rng.normal(size=(rows, 1))
    return np.hstack([sturdy, 0.1 * sign + 0.02 * rng.normal(size=(rows, brittle))]), y


@parametrize_with_checks(
    [blunt.RobustClassifier(LogisticRegression(), blunt.Budget(0.01), rounds=1)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": RANDOM for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("transport", [True, False])
@pytest.mark.parametrize(
    "learner",
    [
        LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
        RandomForestClassifier(10, random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(
            StandardScaler(), MLPClassifier((16,), learning_rate_init=0.01, random_state=0)
        ),
    ],
    ids=["lightgbm", "forest", "logistic", "mlp"],
)
def test_it_gives_up_the_brittle_columns(learner, transport):
    train, test = tempting(0), tempting(1)
    plain = blunt.robust_score(clone(learner).fit(*train), *test, BUDGET)
    model = blunt.RobustClassifier(learner, BUDGET, transport=transport).fit(*train)
    assert plain.score < 0.2
    assert blunt.robust_score(model, *test, BUDGET).score > 0.85


def test_a_network_on_images_in_three_classes():
    X, y = load_digits(return_X_y=True)
    X, y = (X[np.isin(y, (3, 5, 8))] / 16).astype(np.float32), y[np.isin(y, (3, 5, 8))]
    network = MLPClassifier((32,), learning_rate_init=0.01, random_state=0)
    budget = blunt.Budget(0.6, bounds=(0, 1))
    plain, hard = (
        blunt.robust_score(model.fit(X[::2], y[::2]), X[1::2], y[1::2], budget)
        for model in (clone(network), blunt.RobustClassifier(network, budget))
    )
    assert hard.score > plain.score + 0.15
    assert hard.clean_score > 0.95


class Sealed(ClassifierMixin, BaseEstimator):
    """Shows nothing but predictions, and notes the rows that it is fitted on."""

    def fit(self, X, y, sample_weight=None):
        self.seen_, self.classes_ = (X, y, sample_weight), np.unique(y)
        self.predict_proba = DecisionTreeClassifier(random_state=0).fit(X, y).predict_proba
        return self

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def test_the_learner_gets_only_rows_within_the_budget():
    X, y = blobs(0, [60, 60], columns=4)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(b=lambda f: f.b.round().astype(int))
    frame = frame.assign(row=np.arange(len(y)), d=frame.d.where(frame.d < 1))
    radius = {"a": 0.5, "b": 1, "d": 0.5}
    budget = blunt.Budget(
        radius, norm="linf", integer="b", increase_only="a", movers=[1], ignore="row"
    )
    weight = np.arange(len(y)) % 3
    model = blunt.RobustClassifier(Sealed(), budget, rounds=3).fit(frame, y, weight)
    rows, labels, weights = model.estimator_.seen_
    source = rows["row"].to_numpy()
    moves = rows.to_numpy() - frame.to_numpy()[source]
    np.testing.assert_array_equal(labels, y[source])
    assert len(set(source[labels == 0])) == (labels == 0).sum()
    each = weights / weight[source]
    assert np.ptp(each[labels == 0]) + np.ptp(each[labels == 1]) < 1e-12
    assert np.average(labels, weights=weights) == pytest.approx(
        np.average(y, weights=weight), abs=0.05
    )
    assert weights.min() > 0
    assert not np.nan_to_num(moves[labels == 0]).any()
    np.testing.assert_allclose(np.nanmin(moves, axis=0), [0, -1, 0, -0.5, 0])
    np.testing.assert_allclose(np.nanmax(moves, axis=0), [0.5, 1, 0, 0.5, 0])
    assert rows["b"].dtype == int


def test_a_rare_class_is_not_given_up():
    X, y = blobs(1, [300, 20], apart=1)
    model = blunt.RobustClassifier(Sealed(), blunt.Budget(1.0), rounds=3).fit(X, y)
    rows, labels, _ = model.estimator_.seen_
    assert sum((rows[labels == 1] == row).all(axis=1).any() for row in X[y == 1]) >= 10


@pytest.mark.parametrize(
    "learner", [DecisionTreeClassifier(random_state=0), SGDClassifier(random_state=0)]
)
def test_a_seed_fixes_the_model(learner):
    X, y = blobs(2, [50, 50])
    fitted = [
        blunt.RobustClassifier(learner, BUDGET, rounds=3, random_state=seed).fit(X, y)
        for seed in (0, 0, 1)
    ]
    first, again, other = (model.predict(blobs(3, [2000])[0]) for model in fitted)
    assert (first == again).all()
    assert (first != other).any()


def test_batches_train_a_torch_loop():
    (X, y), test = tempting(0, brittle=39), tempting(1, brittle=39)
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(40, 2))
    optimiser, images = torch.optim.Adam(network.parameters(), 0.01), X.reshape(-1, 5, 8)
    batches = blunt.robust_batches(
        network, images.astype(np.float32), y, BUDGET, batch_size=150, epochs=60
    )
    seen = 0
    for rows, labels in batches:
        assert rows.shape in ((150, 5, 8), (100, 5, 8))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            network(torch.tensor(rows)), torch.tensor(labels)
        ).backward()
        optimiser.step()
        seen += len(labels)
    assert seen == 60 * len(y)
    assert blunt.robust_score(network, *test, BUDGET).score > 0.85


def test_bad_options_are_refused_at_once():
    X, y = tempting(0)
    with pytest.raises(ValueError, match="batch_size"):
        blunt.robust_batches(torch.nn.Linear(4, 2), X, y, BUDGET, batch_size=0)
    with pytest.raises(ValueError, match="rounds"):
        blunt.RobustClassifier(LogisticRegression(), BUDGET, rounds=0).fit(X, y)


@pytest.mark.parametrize("learner", ["boosting", "mlp"])
def test_the_command_saves_a_robust_model(run, learner):
    (X, y), test = tempting(0), tempting(1)
    frame, held_out = (
        pd.DataFrame(rows, columns=list("abcd")).assign(word="x") for rows in (X, test[0])
    )
    frame.assign(kind=y).to_csv("in.csv", index=False)
    command = f"train in.csv --label kind --learner {learner} -o m.skops --robust"
    rounds = "--rounds 3" if learner == "boosting" else ""
    assert run(f"{command} {rounds} --budget 0.25 --norm linf --json").json["robust"]
    trusted = skops.io.get_untrusted_types(file="m.skops")
    assert not any(name.startswith("blunt") for name in trusted)
    result = blunt.robust_score(
        skops.io.load("m.skops", trusted=trusted), held_out, test[1], BUDGET
    )
    assert result.method == {"boosting": "trees", "mlp": "gradient"}[learner]
    assert result.score > 0.8
    assert run(command).refused("--budget")
    assert run(f"{command} --budget 1 --keep-clean").refused("--keep-clean")
    assert run(f"{command.removesuffix('--robust')} --rounds 2").refused("--robust")


@pytest.mark.parametrize("learner", [LogisticRegression(), LinearDiscriminantAnalysis()], ids=str)
def test_a_rare_class_keeps_its_rate(learner):
    X, y = blobs(0, [970, 30], apart=1.5)
    model = blunt.RobustClassifier(learner, blunt.Budget(0.3, movers=[1]), rounds=3).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.03, rel=0.2)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_fit_parameters_reach_the_learner(routing):
    (X, y), held_out = blobs(0, [200, 200]), blobs(1, [200, 200])
    learner = LGBMClassifier(n_estimators=500, early_stopping_rounds=3, verbose=-1, n_jobs=1)
    params = {"eval_set": [held_out], "init_score": np.zeros(len(y))}
    with config_context(enable_metadata_routing=routing):
        if routing:
            learner.set_fit_request(eval_set=True, init_score=True)
        else:
            params = {f"lgbmclassifier__{name}": value for name, value in params.items()}
        budget = blunt.Budget(0.1, movers=[1])
        robust = blunt.RobustClassifier(make_pipeline(StandardScaler(), learner), budget, rounds=1)
        model = make_pipeline(robust) if routing else robust
        model.fit(X, y, **params)
    assert 0 < robust.estimator_[-1].best_iteration_ < 100


def test_early_stopping_is_not_judged_on_copies():
    X, y = blobs(0, [300, 300], apart=0.5)
    learner = HistGradientBoostingClassifier(max_iter=150, early_stopping=True, random_state=0)
    robust = blunt.RobustClassifier(
        make_pipeline(StandardScaler(), learner), blunt.Budget(0.01), rounds=1
    )
    assert robust.fit(X, y).estimator_[-1].n_iter_ < 40
    with pytest.warns(UserWarning, match="copies of its own training rows"):
        robust.set_params(estimator=SGDClassifier(early_stopping=True)).fit(X, y)


def test_an_array_may_have_nan_if_the_learner_takes_it():
    X, y = tempting(0)
    X[::7, 0] = np.nan
    model = blunt.RobustClassifier(DecisionTreeClassifier(max_depth=3), BUDGET, rounds=2).fit(X, y)
    found = blunt.robust_score(model, X, y, BUDGET)
    assert (found.exact, found.score > 0.75) == (True, True)
    np.testing.assert_array_equal(np.isnan(found.X), np.isnan(X))
