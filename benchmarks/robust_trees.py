"""Robust training of trees, against GROOT: python benchmarks/robust_trees.py FOLDER GROOT_PYTHON

Every model is judged by the exact attack, which none was trained on. The recipe was chosen on the
splits of seeds 100 and 101.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from datasets import load_table
from groot_forest import fit_groot
from lightgbm import LGBMClassifier
from measure import timed, verdict
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

import blunt

RADII = {"magic": 0.03, "spambase": 0.01, "wine": 0.03, "cancer": 0.05}
SEEDS = (0, 1, 2)
TREES = 60
TRAINING_ROWS = 3400
TEST_ROWS = 2000
CORNERS = 8
# Fully grown trees are slow to fit and to verify, so the forest gets a smaller trial.
DEEP_TREES = 30
DEEP_TEST_ROWS = 400
DEEP_TABLE = "magic"
OURS = "LightGBM, ours"
PEER = "GROOT"


def trained(X, y, budget, seed, groot, deep):
    """Each row of the table: its name, model and seconds."""
    boosting = LGBMClassifier(n_estimators=TREES, random_state=seed, verbose=-1)
    forest = RandomForestClassifier(DEEP_TREES, random_state=seed, n_jobs=-1)
    signs = np.random.default_rng(seed).choice([-1, 1], (CORNERS, *X.shape))
    noisy = np.vstack([X, *(X + budget.radius * signs)]), np.tile(y, CORNERS + 1)
    yield "LightGBM, clean", *timed(clone(boosting).fit, X, y)
    yield "LightGBM, noise alone", *timed(clone(boosting).fit, *noisy)
    yield "LightGBM, two stages", *timed(blunt.TwoStageClassifier(boosting, budget).fit, X, y)
    for name, transport in ((OURS, True), (f"{OURS} without transport", False)):
        ours = blunt.RobustClassifier(boosting, budget, transport=transport, random_state=seed)
        yield name, *timed(ours.fit, X, y)
    # With its default of one row a leaf, GROOT keeps 13 points less on MAGIC.
    options = {"min_samples_split": 10, "min_samples_leaf": 5, "random_state": seed}
    yield PEER, *fit_groot(groot, X, y, budget.radius, n_estimators=TREES, **options)
    if not deep:
        return
    yield "Forest, clean", *timed(clone(forest).fit, X, y)
    yield (
        "Forest, ours",
        *timed(blunt.RobustClassifier(forest, budget, random_state=seed).fit, X, y),
    )


def judged(model, X, y, budget, with_search):
    """Accuracy clean and attacked, the share of rows unsettled, and what the search misses."""
    exact = blunt.robust_score(model, X, y, budget, ceiling=False)
    missed = np.nan
    if with_search:
        found = blunt.robust_score(model, X, y, budget, method="search", ceiling=False)
        missed = found.score - exact.score
    return exact.clean_score, exact.score, exact.unsettled / len(y), missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groot", help="a Python that has groot-trees")
    parser.add_argument("--tables", nargs="+", choices=RADII, default=list(RADII))
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    for name in given.tables:
        radius = RADII[name]
        X, y = load_table(given.folder, name)
        budget = blunt.Budget(radius, norm="linf")
        table = {}
        blunt.RobustClassifier(LGBMClassifier(verbose=-1), budget, rounds=1).fit(X[::9], y[::9])
        for seed in SEEDS:
            order = np.random.default_rng(seed).permutation(len(y))
            train, test = np.split(order, [min(TRAINING_ROWS, len(y) * 3 // 4)])
            models = trained(X[train], y[train], budget, seed, given.groot, name == DEEP_TABLE)
            for row, model, seconds in models:
                rows = test[: DEEP_TEST_ROWS if row.startswith("Forest") else TEST_ROWS]
                scores = judged(model, X[rows], y[rows], budget, seed == SEEDS[0])
                table.setdefault(row, []).append((*scores, seconds))
        print(f"{name}, linf {radius}: clean, attacked, its range, unsettled, search's miss, time")
        means = {row: np.nanmean(runs, axis=0) for row, runs in table.items()}
        for row, (clean, attacked, unsettled, missed, seconds) in means.items():
            spread = np.ptp([run[1] for run in table[row]])
            figures = "  ".join(f"{x:.4f}" for x in (clean, attacked, spread, unsettled, missed))
            print(f"  {row:34} {figures} {seconds:6.1f} s")
        clean, attacked = means[OURS][:2] >= means[PEER][:2]
        close = max(mean[3] for mean in means.values()) <= 0.02
        print(f"  at least GROOT's: clean {verdict(clean)}, attacked {verdict(attacked)}")
        print(f"  search within two points: {verdict(close)}", flush=True)


if __name__ == "__main__":
    main()
