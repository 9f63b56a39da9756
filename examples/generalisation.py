"""Does training on weakly attacked rows help on clean ones?

Both sides search nine settings by cross-validation on the training rows. The baseline has nine
strengths of regularisation. The two-stage learner has every third of those, at each of three radii.
For contrast, both also run with scikit-learn's default regularisation, searching only the radius.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils.parallel import Parallel, delayed

import blunt

SHARES = (0.025, 0.075, 0.15)  # the l2 radius over the distance between the class means
TRAINING_ROWS = 150
LEARNERS = {
    "logistic": (LogisticRegression(max_iter=1000), "C", np.logspace(-2, 2, 9)),
    "forest": (
        RandomForestClassifier(50, random_state=0),
        "min_samples_leaf",
        [2, 1, 3, 4, 5, 7, 9, 12, 20],
    ),
    "MLP": (
        MLPClassifier((32,), solver="lbfgs", max_iter=100, random_state=0),
        "alpha",
        np.logspace(-2.5, 1.5, 9),
    ),
}


def data_sets(folder):
    """Name, rows, labels, and whether the columns need scaling."""
    yield "breast cancer", *datasets.load_breast_cancer(return_X_y=True), True
    X, y = datasets.load_diabetes(return_X_y=True)
    yield "diabetes", X, y > np.median(y), True
    X, y = datasets.load_digits(return_X_y=True)
    yield "digits 3 v 8", X[np.isin(y, (3, 8))] / 16, y[np.isin(y, (3, 8))], False
    yield "digits odd v even", X / 16, y % 2, False
    for name, file in (("Spambase", "spambase.data"), ("MAGIC", "magic04.data")) if folder else ():
        cells = np.loadtxt(folder / file, delimiter=",", dtype=str)
        yield name, cells[:, :-1].astype(float), cells[:, -1], True


def trial(X, y, scaled, learner, seed):
    """Held-out [log loss, accuracy] of the baseline and of two stages: tuned, then untuned."""
    warnings.simplefilter("ignore", ConvergenceWarning)  # the iteration cap is the same for both
    train, test, y_train, y_test = train_test_split(
        X, y, train_size=TRAINING_ROWS, stratify=y, random_state=seed
    )
    if scaled:
        scaler = StandardScaler().fit(train)
        train, test = scaler.transform(train), scaler.transform(test)
    first = y_train == y_train[0]
    apart = np.linalg.norm(train[first].mean(axis=0) - train[~first].mean(axis=0))
    estimator, knob, values = LEARNERS[learner]
    two_stage = blunt.TwoStageClassifier(estimator, blunt.Budget(0))
    radii = {"budget__radius": np.multiply(SHARES, apart)}
    grid = radii | {f"estimator__{knob}": values[1::3]}
    scores = []
    for model, settings in (
        (estimator, {knob: values}),
        (two_stage, grid),
        (estimator, {}),
        (two_stage, radii),
    ):
        search = GridSearchCV(model, settings, scoring="neg_log_loss", cv=3).fit(train, y_train)
        accuracy = np.mean(search.predict(test) == y_test)
        scores.append([log_loss(y_test, search.predict_proba(test)), accuracy])
    return scores


def verdict(change, error):
    return "helps" if change < -2 * error else "hurts" if change > 2 * error else "unclear"


def draw(results, path):
    figure = Figure(figsize=(7, 1 + 0.28 * len(results)), layout="constrained")
    axes = figure.subplots()
    changes, errors = np.transpose(list(results.values()))
    axes.errorbar(changes, list(results), xerr=2 * errors, fmt="o", color="#0072B2")
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_title("Two stages against a tuned baseline (left is better)")
    axes.set_xlabel("change in held-out log loss (nats), ± 2 standard errors")
    figure.savefig(path, dpi=90)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="adds spambase.data and magic04.data")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("-o", "--output", type=Path, default=Path("generalisation.png"))
    options = parser.parse_args(arguments)

    print("| Data | Learner | Log loss | Change | Accuracy | Change | Tuned | Untuned |")
    print("|---" * 8 + "|")
    results = {}
    for name, *data in data_sets(options.folder):
        for learner in options.learners:
            jobs = (delayed(trial)(*data, learner, seed) for seed in range(options.splits))
            plain, ours, default, untuned = np.transpose(Parallel(options.jobs)(jobs), (1, 0, 2))
            base, change = plain.mean(axis=0), (ours - plain).mean(axis=0)
            error = (ours - plain).std(axis=0, ddof=1) / options.splits**0.5
            cells = [f"{base[k]:.3f} | {change[k]:+.3f} ± {error[k]:.3f}" for k in (0, 1)]
            gain = (untuned - default)[:, 0]
            easy = verdict(gain.mean(), gain.std(ddof=1) / options.splits**0.5)
            row = [name, learner, *cells, verdict(change[0], error[0]), easy]
            print(f"| {' | '.join(row)} |", flush=True)
            results[f"{name}, {learner}"] = (change[0], error[0])
    draw(results, options.output)
    return results


if __name__ == "__main__":
    main()
