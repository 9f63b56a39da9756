"""Seeded data sets that are awkward in one way each."""

import numpy as np
from sklearn.datasets import load_digits

NORMS = ["l1", "l2", "linf"]
LOSSES = ["log", "square", "matsushita", "zero-one"]
KINDS = [
    "plain",
    "equal sizes",
    "weights",
    "duplicates",
    "float32",
    "uint8",
    "huge",
    "tiny",
    "far",
    "mixed units",
    "one row",
]


def awkward(kind, seed, sizes=(17, 29)):
    """(X, y, weight), with the classes shuffled together."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n, m = {"equal sizes": (sizes[1], sizes[1]), "one row": (1, sizes[1])}.get(kind, sizes)
    y = rng.permutation(np.repeat([0, 1], [n, m]))
    X = rng.normal(size=(n + m, rng.integers(1, 12))) + y[:, None] * rng.uniform(0, 1)
    weight = None
    if kind == "weights":
        weight = rng.exponential(size=n + m) * (rng.random(n + m) < 0.8)
        weight[[np.argmin(y), np.argmax(y)]] = 1
    elif kind == "duplicates":
        X = np.round(X[rng.integers(0, (n + m) // 3, n + m)])
    elif kind == "float32":
        X = (X + 100).astype(np.float32)
    elif kind == "uint8":
        X = np.clip(X * 70 + 128, 0, 255).astype(np.uint8)
    elif kind in ("huge", "tiny"):
        X *= 1e120 if kind == "huge" else 1e-120
    elif kind == "far":
        X += 1e7
    elif kind == "mixed units":
        X *= 10.0 ** rng.integers(-3, 4, X.shape[1])
    return X, y, weight


def radius_closing(share, X, y, norm):
    """The radius that closes every gap, times `share`."""
    order = {"l1": 1, "l2": 2, "linf": np.inf}[norm]
    rows = X.astype(float)
    differences = rows[y == y[0]][:, None] - rows[y != y[0]][None]
    return share * np.linalg.norm(differences, ord=order, axis=2).max() / 2


def digits(first=100, second=100):
    X, y = load_digits(return_X_y=True)
    rows = np.concatenate([np.flatnonzero(y == 1)[:first], np.flatnonzero(y == 3)[:second]])
    return X[rows] / 16, y[rows]


def blobs(seed, sizes, columns=3, apart=1.5):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = rng.normal(size=(len(sizes), columns)) * apart / columns**0.5
    return rng.normal(size=(len(y), columns)) + centres[y], y
