"""Exact attacks on trees, against the search and ART: python benchmarks/score.py FOLDER"""

import argparse
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from datasets import load_table
from lightgbm import LGBMClassifier
from measure import timed, verdict
from sklearn.ensemble import RandomForestClassifier
from url_task import url_task
from xgboost import XGBClassifier

import blunt

ART_ROWS = 20  # it takes seconds for each
ART_SECONDS_PER_ROW = 20


def adult(folder):
    """The training and the test rows, with the same categories."""
    options = {"header": None, "skipinitialspace": True, "comment": "|"}
    parts = [pd.read_csv(folder / f"adult.{part}", **options) for part in ("data", "test")]
    X = pd.concat(parts, ignore_index=True).add_prefix("c")
    y = X.pop("c14").str.startswith(">").to_numpy().astype(int)
    count = len(parts[0])
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X, y, slice(count), slice(count, None)


def scored(name, model, X, y, budget, **options):
    score = partial(blunt.robust_score, model, budget=budget, ceiling=False, **options)
    score(X[:20], y[:20])
    result, seconds = timed(score, X, y)
    proved = "" if result.certified is None else f"certified {result.certified:.4f}"
    print(f"  {name:28} {result.score:.4f} {seconds:6.2f} s  {proved}", flush=True)
    return result, seconds


def hop_skip_jump(model, row, ends, norm):
    """ART's attack on one row. Raises `TimeoutError` if it hangs, as its step search can."""
    from art.attacks.evasion import HopSkipJump
    from art.estimators.classification import BlackBoxClassifier

    deadline = time.monotonic() + ART_SECONDS_PER_ROW

    def predict(rows):
        if time.monotonic() > deadline:
            raise TimeoutError
        return model.predict_proba(rows)

    wrapped = BlackBoxClassifier(predict, row.shape, 2, clip_values=ends)
    return HopSkipJump(wrapped, norm=norm, verbose=False).generate(row[None])[0]


def against_art(model, X, y, budget):
    """HopSkipJump, which is ART's attack on any model. A move past the budget does not count.

    Rows on which ART hangs are left out for both sides, and so is the time that they took.
    """
    order = {"linf": np.inf, "l1": 1, "l2": 2}[budget.norm]
    ends = (X.min(axis=0), X.max(axis=0) + 1e-9)
    np.random.seed(0)  # noqa: NPY002
    moved_by_row = {}
    seconds = 0
    for row in range(ART_ROWS):
        with suppress(TimeoutError):
            moved_by_row[row], taken = timed(hop_skip_jump, model, X[row], ends, max(order, 2))
            seconds += taken
    rows = list(moved_by_row)
    X, y = X[rows], y[rows]
    moved = np.array(list(moved_by_row.values()))
    within = np.linalg.norm((moved - X) / budget.scale, order, axis=1) <= budget.radius
    kept = (model.predict(X) == y) & ~(within & (model.predict(moved) != y))
    print(f"  {f'ART, {len(rows)} of {ART_ROWS} rows':28} {kept.mean():.4f} {seconds:6.2f} s")
    scored("exact, on the same rows", model, X, y, budget)


def on_adult(folder):
    X, y, train, test = adult(folder)
    numbers = list(X.select_dtypes("number"))
    dummies = pd.get_dummies(X, dtype=float)
    budget = blunt.Budget(0.05, norm="linf", scale="range")
    frozen = [name for name in dummies if name not in numbers]
    print("Adult, 100 trees, linf 0.05 of each range, text frozen")
    model = LGBMClassifier(verbose=-1).fit(X[train], y[train])
    result, native = scored("LightGBM, native categories", model, X[test], y[test], budget)
    _, search = scored("the same, by the search", model, X[test], y[test], budget, method="search")
    model = LGBMClassifier(verbose=-1).fit(dummies[train].to_numpy(), y[train])
    places = dummies.columns.get_indexer(frozen).tolist()
    encoded = blunt.Budget(0.05, norm="linf", scale="range", frozen=places)
    rows = dummies[test].to_numpy()
    found, one_hot = scored("LightGBM, one-hot columns", model, rows, y[test], encoded)
    reach = np.where(dummies.columns.isin(frozen), 1e-9, found.budget.scale)
    against_art(model, rows, y[test], blunt.Budget(0.05, norm="linf", scale=reach))
    text = [name for name in X if name not in numbers]
    others = {
        "XGBoost": XGBClassifier(enable_categorical=True),
        "CatBoost": CatBoostClassifier(
            100, cat_features=text, verbose=0, allow_writing_files=False
        ),
    }
    for name, other in others.items():
        scored(name, other.fit(X[train], y[train]), X[test], y[test], budget)
    print(f"  exact: {verdict(result.exact)}")
    print(
        f"  {native / one_hot:.2f} of the time on one-hot columns: {verdict(native <= 3 * one_hot)}"
    )
    print(f"  {search / native:.1f} times as fast as the search: {verdict(search >= 20 * native)}")


def on_spambase(folder):
    X, y = load_table(folder, "spambase")
    train, test = np.split(np.random.default_rng(0).permutation(len(y))[:4400], [3400])
    model = LGBMClassifier(n_estimators=60, verbose=-1).fit(X[train], y[train])
    budget = blunt.Budget(0.02, norm="l1", scale=np.ones(X.shape[1]))
    print("Spambase, 60 trees, l1 0.02 of each range")
    result, exact = scored("LightGBM", model, X[test], y[test], budget)
    _, search = scored("the same, by the search", model, X[test], y[test], budget, method="search")
    against_art(model, X[test], y[test], budget)
    forest = RandomForestClassifier(60, random_state=0).fit(X[train], y[train])
    scored("a forest, first 200 rows", forest, X[test[:200]], y[test[:200]], budget)
    settled = 1 - result.unsettled / len(test)
    print(f"  {settled:.1%} of the rows settled: {verdict(settled >= 0.99)}")
    print(f"  {exact / search:.2f} of the search's time: {verdict(exact <= 3 * search)}")


def on_urls(folder):
    print("TabularBench's URL task, 100 trees, l2 0.5 of each range")
    for name, with_rules in (("with its rules", True), ("without them", False)):
        task = url_task(folder, with_rules)
        model = LGBMClassifier(verbose=-1).fit(task.X, task.y)
        scored(f"LightGBM, {name}", model, task.X_test, task.y_test, task.budget, scoring="recall")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    on_adult(folder)
    on_spambase(folder)
    on_urls(folder)


if __name__ == "__main__":
    main()
