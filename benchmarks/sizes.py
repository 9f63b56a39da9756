"""Scoring at the sizes that teams have: many rows, wide sparse rows and a category of many values.

    python benchmarks/sizes.py [rows] [sparse] [category]

Times are CPU seconds on one thread. Each job runs in a process of its own, after a small run that
compiles what it needs. Memory is the peak of that whole process.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse
from lightgbm import LGBMClassifier
from measure import cpu_timed, measure, verdict
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import blunt

MOST_PREDICTIONS = 3
MOST_MEGABYTES = 2000


def booster():
    return LGBMClassifier(min_child_weight=1, n_jobs=1, verbose=-1)


def rare_movers(rows=1_000_000):
    rng = np.random.default_rng(0)
    y = (rng.random(rows) < 0.01).astype(int)
    X = rng.normal(size=(rows, 20))
    X[:, :8] += 1.2 * y[:, None]
    return pd.DataFrame(X, columns=[f"x{k}" for k in range(20)]), y


def many_rows():
    X, y = rare_movers()
    model = booster().fit(X[:20_000], y[:20_000])
    budget = blunt.Budget(0.2, norm="linf", movers=[1])
    score = partial(blunt.robust_score, model, budget=budget, scoring="recall", n_jobs=1)
    score(X[:5000], y[:5000])
    _, prediction = cpu_timed(model.predict, X)
    _, attack = cpu_timed(score, X[y == 1], y[y == 1])
    print(f"1,000,000 rows: one prediction {prediction:.1f} s, the movers alone {attack:.1f} s")
    for ceiling in (True, False):
        result, seconds = cpu_timed(score, X, y, ceiling=ceiling)
        ratio = (seconds - attack) / prediction
        print(
            f"  {ceiling=}: {seconds:.1f} s, the attack and {ratio:.2f} predictions, "
            f"exact={result.exact}: {verdict(ratio <= MOST_PREDICTIONS)}"
        )


def words(rows=10_000, columns=100_000, length=100):
    """Binary rows whose columns are as uneven in frequency as words are."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(10, columns + 10)
    drawn = rng.choice(columns, size=rows * length, p=frequency / frequency.sum())
    places = (np.repeat(np.arange(rows), length), rng.permutation(columns)[drawn])
    X = scipy.sparse.csr_matrix((np.ones(len(drawn)), places), shape=(rows, columns)).sign()
    scores = X @ rng.normal(size=columns)
    return X, (scores > np.median(scores)).astype(int)


def score_words(learner, X, y):
    model = learner.fit(X, y)
    budget = blunt.Budget(2, norm="l0", bounds=(0, 1), integer=True)
    result, seconds = cpu_timed(blunt.robust_score, model, X, y, budget, n_jobs=1)
    return result.score, result.exact and scipy.sparse.issparse(result.X), seconds


def sparse_rows():
    for learner in (LogisticRegression(), booster()):
        found = measure(partial(score_words, learner), words, warm_up_rows=200)
        score, is_exact, seconds = found.value
        is_met = is_exact and found.total_megabytes < MOST_MEGABYTES
        print(
            f"10,000 x 100,000 under l0, {type(learner).__name__}: {score:.4f}, exact={is_exact}, "
            f"{seconds:.1f} s, {found.total_megabytes:,.0f} MB: {verdict(is_met)}"
        )


def shops(values):
    rng = np.random.default_rng(0)
    shop = rng.permutation(np.arange(2 * values) % values)
    amount = rng.normal(size=len(shop))
    y = (amount + 0.5 * rng.normal(size=values)[shop] > 0).astype(int)
    return pd.DataFrame({"shop": [f"shop {k}" for k in shop], "amount": amount}), y


def score_shops(X, y):
    encoder = (OneHotEncoder(handle_unknown="ignore"), ["shop"])
    columns = make_column_transformer(encoder, remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(X, y)
    budget = blunt.Budget(0.1, norm="linf", free=["shop"])
    result, seconds = cpu_timed(blunt.robust_score, model, X, y, budget, ceiling=False, n_jobs=1)
    return result.exact, seconds


def large_category():
    peaks = []
    for values in (12_500, 50_000):
        found = measure(score_shops, partial(shops, values))
        is_exact, seconds = found.value
        peaks.append(found.megabytes)
        print(
            f"A free category of {values:,} values in {2 * values:,} rows: exact={is_exact}, "
            f"{seconds:.1f} s, {found.megabytes:,.0f} MB beyond the imports and the rows"
        )
    # Four times the values take 4 times the memory if it is linear, and 16 if it is quadratic.
    growth = peaks[1] / peaks[0]
    print(f"  4 times the values, {growth:.1f} times the memory: {verdict(growth < 6)}")


if __name__ == "__main__":
    parts = {"rows": many_rows, "sparse": sparse_rows, "category": large_category}
    for name in sys.argv[1:] or parts:
        parts[name]()
