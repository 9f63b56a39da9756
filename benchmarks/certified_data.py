"""The data of Andriushchenko and Hein (2019) in their set-up, phishing, and a made-up table."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

import blunt

# The radius, and their clean and exact errors under attack in percent.
PUBLISHED = {
    "breast cancer": (0.3, 0.7, 6.6),
    "diabetes": (0.05, 27.3, 35.7),
    "MNIST 2 v 6": (0.3, 0.7, 3.8),
    "sandal v sneaker": (0.1, 3.6, 8.0),
}
IMAGES = {"MNIST 2 v 6": ("mnist", [2, 6]), "sandal v sneaker": ("fashion", [5, 7])}


def published(folder, name):
    """The training rows and labels, the test rows and labels, and the budget."""
    radius = PUBLISHED[name][0]
    if name in IMAGES:
        file, classes = IMAGES[name]
        parts = []
        with np.load(folder / f"{file}.npz") as archive:
            for part in ("train", "test"):
                X, y = archive[f"X_{part}"], archive[f"y_{part}"]
                parts += [X[np.isin(y, classes)] / 255, y[np.isin(y, classes)]]
        return *parts, blunt.Budget(radius, norm="linf", bounds=(0, 1))
    if name == "diabetes":
        cells = pd.read_csv(folder / "diabetes.csv").to_numpy()
    else:
        table = pd.read_csv(folder / "breast-cancer-wisconsin.data", header=None, na_values="?")
        cells = table.dropna().to_numpy()
    X, y = cells[:, :-1], cells[:, -1]
    size = len(cells) * 4 // 5
    X = (X - X[:size].min(axis=0)) / np.ptp(X[:size], axis=0)
    return X[:size], y[:size], X[size:], y[size:], blunt.Budget(radius, norm="linf")


def made_up_table(n_rows):
    """Two classes in 30 columns, on which training is timed."""
    return make_classification(n_rows, 30, n_informative=12, flip_y=0.05, random_state=0)


def phishing(folder):
    """Only phishing rows move, by a fifth of the range of the columns on the address."""
    table = pd.read_csv(folder / "phishing.csv.gz")
    X = table.drop(columns=["url", "status"])
    y = (table["status"] == "phishing").astype(int)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    radii = dict.fromkeys(X.columns[:56], 0.2)
    return X, y, X_test, y_test, blunt.Budget(radii, norm="linf", scale="range", movers=[1])
