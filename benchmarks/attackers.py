"""Floors and scores under l0 and cost budgets: python benchmarks/attackers.py FOLDER"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from datasets import load_table
from lightgbm import LGBMClassifier
from measure import timed, verdict
from sklearn.model_selection import train_test_split

import blunt

# Age, years of education, capital gain and loss, and hours; then work class and occupation.
PRICES = {0: 2, 4: 10, 10: 0.002, 11: 0.01, 12: 0.5}
FEES = {1: 10, 6: 10}


def floors(folder):
    table = pd.read_csv(folder / "adult.data", header=None, skipinitialspace=True)
    X, y = table.drop(columns=14), table[14]
    one_class = {"movers": ["<=50K"], "ignore": [2]}
    budgets = {
        "linf 0.05 of range": blunt.Budget(0.05, norm="linf", scale="range"),
        "l0 1": blunt.Budget(1, norm="l0"),
        "l0 2": blunt.Budget(2, norm="l0"),
        "l0 2, one class, no fnlwgt": blunt.Budget(2, norm="l0", **one_class),
        "cost 30, the same": blunt.Budget(30, norm="cost", price=PRICES, fee=FEES, **one_class),
    }
    usual = None
    for name, budget in budgets.items():
        blunt.floor(X, y, budget)  # compiles
        found, seconds = timed(blunt.floor, X, y, budget)
        usual = usual or seconds
        ratio = f"{seconds / usual:.1f} of linf's: {verdict(seconds <= 3 * usual)}"
        print(f"Adult, {name:28} {found.lower:.4f} {seconds:5.2f} s, {ratio}", flush=True)


def scores(folder):
    X, X_test, y, y_test = train_test_split(
        *load_table(folder, "spambase"), test_size=1000, random_state=0
    )
    model = LGBMClassifier(n_estimators=60, verbose=-1).fit(X, y)
    for cells in (1, 2):
        budget = blunt.Budget(cells, norm="l0", bounds=(0, None))
        blunt.robust_score(model, X[:9], y[:9], budget, ceiling=False)
        found, seconds = timed(
            partial(blunt.robust_score, ceiling=False), model, X_test, y_test, budget
        )
        settled = f"{found.unsettled} rows open: {verdict(found.exact)}"
        print(f"Spambase, l0 {cells}: {found.score:.3f} in {seconds:.2f} s, {settled}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore")
    floors(parser.parse_args().folder)
    scores(parser.parse_args().folder)


if __name__ == "__main__":
    main()
