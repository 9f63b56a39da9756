"""`RobustClassifier` on a rare class and on many: python benchmarks/robust_jobs.py FOLDER"""

import argparse
import warnings
from pathlib import Path

import polars as pl
from lightgbm import LGBMClassifier
from measure import timed, verdict
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import blunt


def rare(rows, share):
    X, y = make_classification(
        2 * rows, 30, n_informative=12, weights=[1 - share], flip_y=0, random_state=0
    )
    budget = blunt.Budget(0.2, norm="linf", scale="std", movers=[1])
    robust = blunt.RobustClassifier(LGBMClassifier(verbose=-1), budget)
    model, seconds = timed(robust.fit, X[:rows], y[:rows])
    X, y = X[rows:], y[rows:]
    ratio = model.predict_proba(X)[:, 1].mean() / y.mean()
    options = {"scoring": "recall", "max_fpr": 0.01, "ceiling": False, "queries": 200}
    found = blunt.robust_score(model, X[:10_000], y[:10_000], budget, **options)
    print(
        f"{rows:,} rows, {share:.0%} movers: {seconds:.1f} s; recall at 1% {found.clean_score:.3f} "
        f"/ {found.score:.3f}; mean probability {ratio:.2f} of the rate: "
        f"{verdict(abs(ratio - 1) <= 0.2)}",
        flush=True,
    )


def intrusions(folder):
    table = pl.read_csv(folder / "nsl-kdd.csv.gz", has_header=False, infer_schema_length=None)
    X, y = table[:2000, :41], table[:2000, 41].to_numpy()
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False), [1, 2, 3]
    steps = make_column_transformer(words, remainder="passthrough"), StandardScaler()
    budget = blunt.Budget(0.05, norm="linf", scale="range")
    robust = blunt.RobustClassifier(
        make_pipeline(*steps, LogisticRegression(max_iter=1000)), budget
    )
    model, seconds = timed(robust.fit, X, y)
    found = blunt.robust_score(model, X, y, budget, ceiling=False)
    print(
        f"NSL-KDD, logistic: {seconds:.1f} s; on its own rows {found.clean_score:.3f} / "
        f"{found.score:.3f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore")
    X, y = make_classification(500, random_state=0)
    budget = blunt.Budget(0.1, norm="linf", movers=[1])
    for learner in (LGBMClassifier(verbose=-1), LogisticRegression()):
        blunt.RobustClassifier(learner, budget, rounds=1).fit(X, y)  # compiles
    rare(20_000, 0.03)
    rare(100_000, 0.02)
    intrusions(parser.parse_args().folder)


if __name__ == "__main__":
    main()
