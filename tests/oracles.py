"""Slow, plain answers to compare with. Nothing here imports the product."""

import numpy as np
import ot

NORM_ORDERS = {"l1": 1, "l2": 2, "linf": np.inf}


def gaps(left, right, norm, radius):
    """Every pair's gap, in the product's sense."""
    sizes = np.abs(left[:, None, :].astype(float) - right[None, :, :].astype(float))
    reach = 2 * radius
    if norm == "l2":
        return np.maximum(np.linalg.norm(sizes, axis=2) - reach, 0)
    if norm == "linf":
        return np.linalg.norm(np.maximum(sizes - reach, 0), axis=2)
    # Levelling the k largest entries to a common height takes `reach`; the highest level holds.
    tops = np.cumsum(-np.sort(-sizes, axis=2), axis=2)
    level = np.maximum(((tops - reach) / np.arange(1, sizes.shape[2] + 1)).max(axis=2), 0)
    return np.linalg.norm(np.minimum(sizes, level[:, :, None]), axis=2)


def transport_cost(X, y, weight=None, *, norm="l2", radius=0.0, power=2):
    """Dense optimal transport on the gaps between the two classes."""
    X, y = np.asarray(X).reshape(len(y), -1), np.asarray(y)
    weight = np.ones(len(y)) if weight is None else np.asarray(weight, dtype=float)
    first = y == y[0]
    cost = gaps(X[first], X[~first], norm, radius) ** power
    if cost.max() == 0:
        return 0.0
    a, b = weight[first] / weight[first].sum(), weight[~first] / weight[~first].sum()
    plan, log = ot.emd(a, b, cost / cost.max(), numItermax=10**8, log=True)
    assert log["result_code"] == 1
    return float((plan * cost)[plan > 1e-14].sum())


def move_lengths(X, moved, norm):
    rows = np.asarray(X, dtype=float).reshape(len(X), -1)[moved.source]
    moves = np.asarray(moved.X).reshape(rows.shape) - rows
    return np.linalg.norm(moves, ord=NORM_ORDERS[norm], axis=1)
