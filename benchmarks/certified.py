"""Certified boosting, against published results, GROOT and LightGBM's speed:
python benchmarks/certified.py FOLDER GROOT_PYTHON

Every model has the default settings, which were chosen on splits of the training rows.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from certified_data import PUBLISHED, made_up_table, published
from datasets import load_table
from groot_forest import fit_groot
from lightgbm import LGBMClassifier
from measure import measure, timed, verdict

import blunt

RADII = {"magic": 0.03, "spambase": 0.01, "cancer": 0.05}
SEEDS = range(5)
TRAINING_ROWS = 3400
TEST_ROWS = 2000
TREES = 100
DEPTH = 6


def against_published(folder):
    for name, (_, their_clean, their_exact) in PUBLISHED.items():
        X, y, X_test, y_test, budget = published(folder, name)
        model, seconds = timed(blunt.CertifiedBoostingClassifier(budget).fit, X, y)
        found = blunt.robust_score(model, X_test, y_test, budget, ceiling=False, time_limit=120)
        # A row that time leaves open counts as lost.
        shares = found.clean_score, found.certified, np.mean(model.certify(X_test, y_test) > 0)
        clean, exact, certified = (round(100 * (1 - share), 1) for share in shares)
        print(
            f"{name}: {clean} clean ({verdict(clean <= their_clean + 1)}), {exact} exact "
            f"({verdict(exact <= their_exact)}; {found.unsettled} open), {certified} certified "
            f"({verdict(certified <= exact + 0.5)}), {model.n_estimators_} trees, {seconds:.1f} s",
            flush=True,
        )


def against_groot(folder, groot):
    for name, radius in RADII.items():
        X, y = load_table(folder, name)
        budget = blunt.Budget(radius, norm="linf")
        runs = []  # ours and GROOT's in turn
        for seed in SEEDS:
            order = np.random.default_rng(seed).permutation(len(y))
            train, test = np.split(order, [min(TRAINING_ROWS, len(y) * 3 // 4)])
            options = {"n_estimators": 60, "min_samples_split": 10, "min_samples_leaf": 5}
            for model, seconds in (
                timed(blunt.CertifiedBoostingClassifier(budget).fit, X[train], y[train]),
                fit_groot(groot, X[train], y[train], radius, random_state=seed, **options),
            ):
                rows = test[:TEST_ROWS]
                found = blunt.robust_score(model, X[rows], y[rows], budget, ceiling=False)
                runs.append((found.clean_score, found.score, seconds))
        ours, peer = np.mean(runs[::2], axis=0), np.mean(runs[1::2], axis=0)
        print(
            f"{name}: ours {ours.round(4)}, GROOT {peer.round(4)}: clean "
            f"{verdict(ours[0] >= peer[0])}, attacked {verdict(ours[1] > peer[1])}",
            flush=True,
        )


def fit_ours(X, y):
    budget = blunt.Budget(0.1, norm="linf", scale="std")
    options = {"n_estimators": TREES, "max_depth": DEPTH, "validation_fraction": None}
    return blunt.CertifiedBoostingClassifier(budget, **options).fit(X, y).n_estimators_


def fit_lightgbm(X, y):
    LGBMClassifier(n_estimators=TREES, max_depth=DEPTH, num_leaves=2**DEPTH, verbose=-1).fit(X, y)


def speed():
    for rows in (20_000, 200_000):
        ours, peer = (
            measure(job, partial(made_up_table, rows)) for job in (fit_ours, fit_lightgbm)
        )
        ratio = ours.seconds / peer.seconds
        print(
            f"{rows:,} rows: {ours.value} trees in {ours.seconds:.2f} s and {ours.megabytes:.0f} "
            f"MB, {ratio:.1f} of LightGBM's {peer.seconds:.2f} s: {verdict(ratio <= 5)}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groot", help="a Python that has groot-trees")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    fit_ours(*made_up_table(500))
    speed()
    against_published(given.folder)
    against_groot(given.folder, given.groot)


if __name__ == "__main__":
    main()
