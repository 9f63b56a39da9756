"""Certified boosting when the columns share a budget, and at an operating point:
python benchmarks/certified_budgets.py FOLDER

Every model has the default settings, which were chosen on splits of the training rows.
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from certified_data import made_up_table, phishing
from lightgbm import LGBMClassifier
from measure import cpu_timed, measure, timed
from sklearn.model_selection import train_test_split

import blunt
from blunt.demos.payments import LABEL, budget_file, payments


def shared_budgets(folder):
    cells = pd.read_csv(folder / "spambase.data", header=None).to_numpy()
    spam = (cells[:, :-1], cells[:, -1].astype(int))
    table = pd.read_csv(folder / "phishing.csv.gz")
    urls = (table.drop(columns=["url", "status"]), (table["status"] == "phishing").astype(int))
    cases = [
        ("Spambase", spam, blunt.Budget(2, norm="l0", movers=[1])),
        ("Spambase", spam, blunt.Budget(1, norm="l0")),
        ("Spambase", spam, blunt.Budget(0.1, norm="l1", scale="range", movers=[1])),
        ("phishing", urls, blunt.Budget(3, norm="l0", movers=[1])),
    ]
    for name, (X, y), budget in cases:
        X, X_test, y, y_test = train_test_split(X, y, test_size=1000, stratify=y, random_state=0)
        blunt.CertifiedBoostingClassifier(budget, n_estimators=5).fit(X, y)  # compiles
        model, seconds = timed(blunt.CertifiedBoostingClassifier(budget).fit, X, y)
        certified = np.mean(model.certify(X_test, y_test) > 0)
        found = blunt.robust_score(model, X_test, y_test, model.budget_, ceiling=False)
        print(
            f"{name}, {budget}: {found.clean_score:.3f} clean, {certified:.3f} certified, "
            f"{found.score:.3f} under attack ({found.unsettled} open), {seconds:.1f} s",
            flush=True,
        )


def at_rate(name, X, y, X_test, y_test, budget, max_fpr):
    """At the model's own threshold, and at the one that gives the rate on the test rows."""
    model, seconds = timed(blunt.CertifiedBoostingClassifier(budget, max_fpr=max_fpr).fit, X, y)
    is_positive = np.asarray(y_test) == 1
    clean = model.decision_function(X_test)
    worst = model.certify(X_test, y_test)
    negatives = np.sort(clean[~is_positive])
    on_test_rows = negatives[-1 - int(max_fpr * len(negatives))]
    for place, threshold in (("its threshold", 0.0), ("the rate", on_test_rows)):
        print(
            f"{name}, at {place}: {np.mean(negatives > threshold):.4f} false positives, recall "
            f"{np.mean(clean[is_positive] > threshold):.3f} clean and "
            f"{np.mean(worst[is_positive] > threshold):.3f} certified, {seconds:.1f} s",
            flush=True,
        )


def on_payments():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "budget.toml"
        path.write_bytes(budget_file())
        budget = blunt.Budget.from_toml(path)
    table = payments(170_000)
    X, y = table.drop(LABEL), table[LABEL].to_numpy()
    at_rate("payments", X[:130_000], y[:130_000], X[130_000:], y[130_000:], budget, 0.001)


def speed():
    """On one thread, against LightGBM's 100 trees of the same depth."""
    budgets = [blunt.Budget(0.5, norm="l1", scale="std"), blunt.Budget(0.2, norm="l2", scale="std")]
    for n_rows in (20_000, 200_000):
        X, y = made_up_table(n_rows)
        lightgbm = LGBMClassifier(max_depth=6, num_leaves=64, n_jobs=1, verbose=-1)
        _, peer = cpu_timed(lightgbm.fit, X, y)
        for budget in budgets:
            for rounds in (100, 1000):
                model = blunt.CertifiedBoostingClassifier(budget, n_estimators=rounds, n_jobs=1)
                _, seconds = cpu_timed(model.fit, X, y)
                ratio = seconds / peer
                print(
                    f"{n_rows:,} rows, {budget.norm}, at most {rounds} rounds: kept "
                    f"{model.n_estimators_}, in {ratio:.1f} times LightGBM's {peer:.2f} s",
                    flush=True,
                )


def fit_15_rounds(X, y):
    budget = blunt.Budget(0.2, norm="l2", scale="std")
    blunt.CertifiedBoostingClassifier(budget, n_estimators=15).fit(X, y)


def memory():
    for n_rows in (20_000, 200_000):
        run = measure(fit_15_rounds, partial(made_up_table, n_rows))
        print(f"{n_rows:,} rows, l2, 15 rounds: {run.megabytes:.0f} MB beyond imports and input")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    shared_budgets(folder)
    at_rate("phishing", *phishing(folder), max_fpr=0.01)
    on_payments()
    speed()
    memory()


if __name__ == "__main__":
    main()
