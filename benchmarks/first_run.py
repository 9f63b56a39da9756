"""The first run against a later one, and a time limit: python benchmarks/first_run.py DATA

DATA holds penguins.csv, the 344 Palmer penguins. Commands are timed in CPU seconds.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from lightgbm import LGBMClassifier
from measure import timed, verdict
from sklearn.datasets import make_classification

import blunt

MOST_TIMES_WARM = 5
LIMIT = 3


def cpu_seconds(command, cache):
    before = os.times()
    subprocess.run(
        [sys.executable, "-m", "blunt", *map(str, command)],
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        capture_output=True,
        check=True,
    )
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def first_runs(table, folder):
    rows = [table, "--label", "species", "--scale", "range", "--budget", 0.05]
    linear = folder / "linear.skops"
    forest = folder / "forest.skops"
    commands = {
        "attack": ["attack", *rows, "-o", folder / "moved.csv"],
        "train, logistic": ["train", *rows, "-o", linear],
        "train, forest": ["train", *rows, "--learner", "forest", "-o", forest],
        "score, logistic": ["score", linear, *rows],
        "score, forest": ["score", forest, *rows],
    }
    for name, command in commands.items():
        with tempfile.TemporaryDirectory() as cache:
            cold = cpu_seconds(command, cache)
            warm = cpu_seconds(command, cache)
        met = verdict(cold <= MOST_TIMES_WARM * warm)
        print(f"{name:16} cold {cold:5.1f} s, warm {warm:4.1f} s, {cold / warm:4.1f}× ({met})")


def time_limits():
    X, y = make_classification(6000, 20, n_informative=12, random_state=0)
    model = LGBMClassifier(n_estimators=1000, learning_rate=0.02, verbose=-1)
    model.fit(X[:4000], y[:4000])
    for budget in (blunt.Budget(0.3, norm="linf"), blunt.Budget(0.8)):
        for _ in range(2):  # the first may compile, which the limit does not count
            found, seconds = timed(
                blunt.robust_score, model, X[4000:], y[4000:], budget, time_limit=LIMIT
            )
        print(
            f"1,000 trees under {budget.norm} with a limit of {LIMIT} s: {seconds:.1f} s, "
            f"by {found.method}, from {found.certified} to {found.score}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        first_runs(Path(sys.argv[1], "penguins.csv"), Path(scratch))
    time_limits()
