"""Slow, plain answers to compare with. Nothing here imports the product."""

import numpy as np
import ot
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import entr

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


MARGIN_LOSSES = {
    "log": lambda m: np.logaddexp(0, -m),
    "square": lambda m: np.where(m < -1, -m, np.maximum(1 - m, 0) ** 2 / 4),
    "matsushita": lambda m: (np.sqrt(1 + m**2) - m) / 2,
    "zero-one": lambda m: np.maximum(np.maximum(0, (1 - m) / 2), -m),
}
RISKS = {
    "log": lambda q: entr(q) + entr(1 - q),
    "square": lambda q: q * (1 - q),
    "matsushita": lambda q: np.sqrt(q * (1 - q)),
    "zero-one": lambda q: np.minimum(q, 1 - q),
}


def conflicts(X, y, norm, radius, K):
    """Every constraint m_i + m_j <= cost, as (i, j, cost)."""
    X = np.asarray(X, dtype=float).reshape(len(y), -1)
    return conflicts_of_gaps(gaps(X, X, norm, radius), y, K)


def conflicts_of_gaps(gap, y, K):
    i, j = np.nonzero((y[:, None] < y[None, :]) & (K is not None or gap == 0))
    return i, j, (K or 0) * gap[i, j]


def floor(X, y, weight, risk, *, norm, radius, K):
    return floor_of_gaps(gaps(X, X, norm, radius), y, weight, risk, K)


def floor_of_gaps(gap, y, weight, risk, K):
    """The floor as one linear programme, with L replaced by 420 chords. It is a little low."""
    n, (i, j, cost) = len(y), conflicts_of_gaps(gap, y, K)
    weight = np.ones(n) / n if weight is None else weight / weight.sum()
    knots = np.sin(np.linspace(0, np.pi / 2, 421)) ** 2  # with 1/4, 1/2 and 3/4
    values = np.array([risk(1 - knots if label == y.max() else knots) for label in y])
    slopes = np.diff(values, axis=1) / np.diff(knots)
    pairs = np.arange(len(i))
    ends = sparse.coo_array((np.ones(2 * len(i)), (np.r_[i, j], np.r_[pairs, pairs])), (n, len(i)))
    balance = sparse.hstack([ends, -sparse.kron(sparse.eye(n), np.ones((1, 420)))])
    most = np.r_[np.full(len(i), np.inf), np.outer(n * weight, np.diff(knots)).ravel()]
    found = linprog(
        np.r_[cost, -slopes.ravel()],
        A_eq=balance,
        b_eq=np.zeros(n),
        bounds=np.column_stack([np.zeros_like(most), most]),
    )
    assert found.status == 0
    return weight @ values[:, 0] - found.fun / n


def linear_worst_margins(X, y, slope, offset, norm, radius):
    """Each row's margin under the exact worst attack on the score slope·x + offset."""
    dual = {"l1": np.inf, "l2": 2, "linf": 1}[norm]
    sign = np.where(y == y.max(), 1, -1)
    return sign * (X @ slope + offset) - radius * np.linalg.norm(slope, ord=dual)
