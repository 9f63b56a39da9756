import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier
from problems import blobs
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import blunt

X, Y = blobs(0, [50, 70], apart=3)
BUDGET = blunt.Budget(0.3)


@parametrize_with_checks(
    [
        blunt.TwoStageClassifier(LogisticRegression(tol=1e-12), blunt.Budget(0.1)),
        blunt.AdversarialSampler(blunt.Budget(0.1)),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(),
        RandomForestClassifier(20, random_state=0),
        LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
        MLPClassifier((8,), learning_rate_init=0.05, tol=1e-2, random_state=0),
    ],
    ids=lambda learner: type(learner).__name__,
)
@pytest.mark.parametrize("split", [False, True])
def test_it_is_attack_then_fit(learner, split):
    adversary = blunt.Monge(split=split)
    model = blunt.TwoStageClassifier(learner, BUDGET, adversary=adversary).fit(X, Y)
    moved = blunt.attack(X, Y, BUDGET, adversary=adversary)
    by_hand = clone(learner).fit(moved.X, moved.y, sample_weight=moved.weight if split else None)
    np.testing.assert_allclose(model.predict_proba(X), by_hand.predict_proba(X))
    assert not np.allclose(model.predict_proba(X), clone(learner).fit(X, Y).predict_proba(X))
    assert model.score(X, Y) > 0.8


@pytest.mark.filterwarnings("error::UserWarning")
def test_clean_rows_can_be_kept_and_frames_reach_the_learner():
    frame, labels = pd.DataFrame(X, columns=list("abc")), pd.Series(Y, name="kind")
    rows, kinds = blunt.AdversarialSampler(BUDGET, keep_clean=True).fit_resample(frame, labels)
    np.testing.assert_array_equal(rows, np.r_[X, blunt.attack(X, Y, BUDGET).X])
    assert (list(rows), kinds.name, kinds.tolist()) == (list("abc"), "kind", [*Y, *Y])
    learner = make_pipeline(make_column_transformer(("passthrough", ["b"])), LogisticRegression())
    model = blunt.TwoStageClassifier(learner, BUDGET, keep_clean=True)
    model.fit(frame, labels, sample_weight=np.ones(len(Y)))
    expected = clone(learner).fit(rows, kinds).decision_function(frame)
    np.testing.assert_allclose(model.decision_function(frame), expected)


@pytest.mark.parametrize("kind", ["classifier", "sampler"])
def test_a_search_over_the_radius_moves_only_training_folds(kind):
    calls = []

    def spy(X, y, sample_weight, budget):
        calls.append((budget.radius, frozenset(X[:, 0])))
        return X + 1

    if kind == "classifier":
        step = blunt.TwoStageClassifier(LogisticRegression(), BUDGET, adversary=spy)
        pipeline = make_pipeline("passthrough", step)
    else:
        step = blunt.AdversarialSampler(BUDGET, adversary=spy)
        pipeline = make_sampling_pipeline(step, LogisticRegression())
    name, cv = f"{type(step).__name__.lower()}__budget__radius", StratifiedKFold(3)
    search = GridSearchCV(pipeline, {name: [0, 5]}, cv=cv, error_score="raise").fit(X, Y)
    search.predict(X)
    training = [frozenset(X[rows, 0]) for rows, _ in cv.split(X, Y)]
    assert calls[:-1] == [(radius, rows) for radius in (0, 5) for rows in training]
    assert calls[-1] == (search.best_params_[name], frozenset(X[:, 0]))
    assert step.budget == BUDGET


def test_the_adversary_can_be_searched_too():
    model = blunt.TwoStageClassifier(LogisticRegression(), BUDGET)
    model.set_params(adversary=blunt.Mixup(), adversary__strength=0.2, estimator__C=3)
    assert (model.adversary, model.estimator.C) == (blunt.Mixup(strength=0.2), 3)
    with pytest.raises(ValueError, match="budget__size"):
        model.set_params(budget__size=1)


def test_split_rows_need_somewhere_to_put_their_weights():
    with pytest.raises(ValueError, match="takes no sample_weight"):
        blunt.TwoStageClassifier(KNeighborsClassifier(), BUDGET, adversary=blunt.Worst()).fit(X, Y)
    with pytest.raises(ValueError, match="splits rows"):
        blunt.AdversarialSampler(BUDGET, adversary=blunt.Monge(split=True)).fit_resample(X, Y)


def test_compare_against_a_loop_by_hand():
    cv, learner = StratifiedKFold(3), make_pipeline(StandardScaler(), LogisticRegression())
    budgets = [blunt.Budget(radius, scale="range") for radius in (0, 0.05)]
    table = blunt.compare(learner, X, Y, budgets, cv=cv)
    expected = []
    for train, test in cv.split(X, Y):
        budget = blunt.Budget(0.05, scale=np.ptp(X[train], axis=0))
        both = [(X[rows], blunt.attack(X[rows], Y[rows], budget).X) for rows in (train, test)]
        models = [clone(learner).fit(rows, Y[train]) for rows in both[0]]
        expected.append([-log_loss(Y[test], m.predict_proba(r)) for m in models for r in both[1]])
    clean = cross_val_score(learner, X, Y, cv=cv, scoring="neg_log_loss")
    for case, scores in zip(["c/c", "c/a", "a/c", "a/a"], np.transpose(expected), strict=True):
        np.testing.assert_allclose(table.scores[case], [clean, scores])
        assert table.mean[case][1] == pytest.approx(scores.mean())
        assert table.standard_error[case][1] == pytest.approx(scores.std(ddof=1) / 3**0.5)
        assert f"{scores.mean():.4f}" in str(table)


def test_compare_with_weights_frames_and_no_probabilities():
    options = {"adversary": blunt.Monge(split=True), "sample_weight": Y + 1.0}
    table = blunt.compare(LinearSVC(), pd.DataFrame(X), pd.Series(Y), [blunt.Budget(1)], **options)
    assert table.scoring == "accuracy"
    assert table.mean["c/a"] < table.mean["c/c"]
    with pytest.raises(ValueError, match="too few for 60 folds"):
        blunt.compare(LinearSVC(), X, Y, [BUDGET], cv=60)
