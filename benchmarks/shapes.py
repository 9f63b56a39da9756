"""Rare classes, many classes, few columns and sparse rows: python benchmarks/shapes.py FOLDER"""

import argparse
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse
from measure import measure, timed, verdict
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import normalize

import blunt


def rare_rows(rows=1_000_000):
    y = np.arange(rows) % 100 == 0
    return np.random.default_rng(0).normal(size=(rows, 30)) + 0.3 * y[:, None], y.astype(int)


def rare_floor(X, y):
    for some in (slice(60_000), slice(None)):  # the first compiles the index
        found, seconds = timed(
            blunt.floor, X[some], y[some], blunt.Budget(1.2, norm="linf", movers=[1])
        )
    return found.lower, seconds


def product(X, y):
    """In blocks, since the whole would take 40 GB."""
    a, b = (X[y == k].astype(np.float32) for k in (0, 1))
    out = np.empty((10_000, len(b)), dtype=np.float32)
    for start in range(0, len(a) - len(out) + 1, len(out)):
        np.matmul(a[start : start + len(out)], b.T, out)


def rare(_):
    run = measure(rare_floor, rare_rows, warm_up_rows=9000)
    _, peer = timed(product, *rare_rows())
    lower, seconds = run.value
    met = verdict(seconds <= 1.5 * peer and run.total_megabytes < 2000)
    print(
        f"floor of a million rows, 1% movers: {lower:.4f} in {seconds:.1f} s and "
        f"{run.total_megabytes:.0f} MB; {seconds / peer:.2f} products: {met}"
    )


def labelled(classes, rows=4000):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows) if classes > 2 else np.arange(rows) % 2
    return rng.normal(size=(rows, 16)) + rng.normal(size=(classes, 16))[y], y


def best_time(job, *arguments, runs=2):
    return min(timed(job, *arguments)[1] for _ in range(runs))


def compare(title, seconds, peer, most):
    met = verdict(seconds <= most * peer)
    print(
        f"{title}: {seconds:.2f} s against {peer:.2f} s, {seconds / peer:.1f} times ({most}: {met})"
    )


def classes(_):
    many, two = (best_time(blunt.attack, *labelled(k), blunt.Budget(0.5)) for k in (26, 2))
    compare("26 classes, against two", many, two, 10)
    seconds = best_time(partial(blunt.attack, time_limit=1), *labelled(200), blunt.Budget(0.5))
    compare("200 classes, against their time limit", seconds, 1, 2)


def line(_):
    rng = np.random.default_rng(0)
    y = np.arange(1_000_000) % 2
    X = rng.normal(size=(len(y), 1)) + y[:, None]
    seconds = best_time(blunt.attack, X, y, blunt.Budget(0.2))
    peer = best_time(np.argsort, X[:, 0])
    compare("one column, against a sort", seconds, peer, 50)


def plane(_):
    attack = partial(blunt.attack, budget=blunt.Budget(0.2), adversary=blunt.Monge(tol=1e-3))
    y = np.arange(200_000) % 2
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + y[:, None]
    small = best_time(attack, X[:20_000], y[:20_000])
    compare("two columns, ten times the rows", timed(attack, X, y)[1], small, 15)


def command(*words):
    run = partial(subprocess.run, check=True, capture_output=True)
    return timed(run, [Path(sys.executable).with_name("blunt"), *words])[1]


def intrusions(folder):
    file = folder / "nsl-kdd.csv.gz"
    table = pl.read_csv(file, has_header=False, infer_schema_length=None)
    X = table[:, :41].to_dummies(table.columns[1:4]).to_numpy()
    forest = timed(RandomForestClassifier().fit, X, table[:, 41].to_numpy())[1]
    flags = "--label", "41", "--ignore", "42", "--scale", "range", "--budget", "0.05"
    attack = min(command("attack", file, *flags) for _ in range(2))  # the first may compile
    compare("blunt attack on NSL-KDD, against a forest", attack, forest, 10)


def skin(folder):
    words = folder / "skin.tsv.gz", "--label", "-1", "--scale", "range", "--budget", "0.02"
    floor = min(command("floor", *words) for _ in range(2))
    compare("blunt attack on Skin, against its floor", command("attack", *words), floor, 5)


def documents(rows=5000, words=50_000):
    rng = np.random.default_rng(0)
    used = (words * rng.random(100 * rows) ** 4).astype(int)
    counts = scipy.sparse.csr_array((np.ones(len(used)), (np.arange(len(used)) // 100, used)))
    return normalize(counts), np.arange(rows) % 2


def sparse_floor(budget, X, y):
    return blunt.floor(X, y, budget).lower


def sparse(_):
    for budget in (blunt.Budget(0.45), blunt.Budget(82, norm="l0")):
        run = measure(partial(sparse_floor, budget), documents)
        print(
            f"5,000 × 50,000 sparse, {budget.norm}: {run.value:.4f} in {run.seconds:.1f} s and "
            f"{run.megabytes:.0f} MB"
        )


def main():
    cases = {case.__name__: case for case in (rare, classes, line, plane, intrusions, skin, sparse)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help=f"some of: {', '.join(cases)}")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.cases or cases:
        cases[name](given.folder)


if __name__ == "__main__":
    main()
