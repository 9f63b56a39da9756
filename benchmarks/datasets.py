"""The public data sets, read from a folder that docs/data.md describes."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits


def load(folder: Path, name: str, classes=None, rows_per_class=None):
    """(X, y) in file order: pixels from 0 to 1, and MAGIC's columns scaled by their range."""
    if name.startswith("magic"):
        cells = np.loadtxt(folder / "magic04.data", delimiter=",", dtype=str)
        X = cells[:, :10].astype(float)
        return (X - X.min(axis=0)) / np.ptp(X, axis=0), cells[:, 10]
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        white = 16
    else:
        with np.load(folder / f"{name}.npz") as archive:
            X, y = archive["X_train"], archive["y_train"]
        white = 255 if X.dtype == np.uint8 else 1
    if classes is not None:
        counts = np.broadcast_to(rows_per_class or len(y), len(classes))
        firsts = [np.flatnonzero(y == k)[:count] for k, count in zip(classes, counts, strict=True)]
        rows = np.sort(np.concatenate(firsts))
        X, y = X[rows], y[rows]
    return X / np.float64(white), y


def load_table(folder: Path, name: str):
    """A table of numbers scaled by their range, with the labels 0 and 1."""
    if name == "magic":
        X, y = load(folder, name)
        return X, (y == "h").astype(int)
    if name == "cancer":
        X, y = load_breast_cancer(return_X_y=True)
    elif name == "spambase":
        cells = np.loadtxt(folder / "spambase.data", delimiter=",")
        X, y = cells[:, :-1], cells[:, -1] > 0
    else:
        cells = np.loadtxt(folder / "winequality-red.csv", delimiter=";", skiprows=1)
        X, y = cells[:, :-1], cells[:, -1] > 5
    return (X - X.min(axis=0)) / np.ptp(X, axis=0), y.astype(int)


def normal_classes(rows: int):
    """Two equal classes in 10 columns, which differ in their means and spreads."""
    X = np.random.default_rng(0).normal(size=(rows, 10))
    y = np.arange(rows) % 2
    X[y == 1] = X[y == 1] * np.linspace(0.7, 1.3, 10) + 0.3
    return X, y


def load_case(folder: Path, case: dict):
    if case["data"] == "digits, its first 150 rows":
        X, y = load(folder, "digits")
        return X[:150], y[:150]
    return load(folder, case["data"], case["classes"], case["rows_per_class"])
