"""The URL task of TabularBench (Simonetto et al. 2024): its rows, its attacker and its rules.

Phishing rows move by `l2` 0.5 of each column's range, within the columns' extremes. All columns but
the ratios and the averages stay whole.
"""

from typing import NamedTuple

import pandas as pd
from sklearn.model_selection import train_test_split

import blunt

# The task's rules that can bind, with its 63 columns counted from 0.
_RULES = [
    "{1} <= {0}",
    " + ".join(f"{{{k}}}" for k in range(3, 18)) + " + 3 * {19} <= {0}",
    "3 * {20} + 4 * {21} + 2 * {23} <= {0}",
    "{38} <= {37}",
    "3 * {20} <= {0} + 1",
    "4 * {21} <= {0} + 1",
    "4 * {2} <= {0} + 1",
    "2 * {23} <= {0} + 1",
]


class Task(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series
    budget: blunt.Budget


def url_task(folder, with_rules=True):
    """`folder` has phishing.csv.gz. The class 1 is phishing."""
    table = pd.read_csv(folder / "phishing.csv.gz")
    features = table.drop(columns=["url", "status"])
    X = features.iloc[:, [*range(56), *range(80, 87)]]
    y = (table["status"] == "phishing").astype(int)

    low, high = X.min(), X.max()
    options = {
        "scale": {name: float(high[name] - low[name]) or 1.0 for name in X},
        "bounds": {name: (float(low[name]), float(high[name])) for name in X},
        "integer": [name for name in X if not name.startswith(("ratio_", "avg_"))],
    }
    if with_rules:
        options["rules"] = [rule.format(*X.columns) for rule in _RULES]
    budget = blunt.Budget(0.5, norm="l2", movers=[1], **options)

    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=42)
    return Task(X=X, y=y, X_test=X_test, y_test=y_test, budget=budget)
