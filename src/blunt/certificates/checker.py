"""Checks a proof of a floor. It needs NumPy and nothing else, so it can be copied out and read.

The claim: if row i weighs w_i and may move by radius + slack, then every model whose canonical
score is K-Lipschitz has a worst-case mean loss of at least

    Σ_i w_i·L(q_i) - K·Σ_pairs μ_ij·g_ij,    where q_i = Σ_j μ_ij / w_i.

Why: the loss at margin m is at least L(q) - q·m for every q in [0, 1]. Two rows of different
classes can be moved to within g_ij of each other, so their margins obey m_i + m_j <= K·g_ij. Add
the first with weights w and the second with any weights μ >= 0, and the margins cancel. With no
bound on K, only pairs that can meet (g_ij = 0) may carry mass.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Risk = Callable[[Array], Array]

FORMAT, VERSION = "blunt floor proof", 2
MOST_SLACK = 2e-4  # of the radius
RISKS: dict[str, Risk] = {
    "log": lambda q: -q * np.log(q + (q == 0)) - (1 - q) * np.log(1 - q + (q == 1)),
    "square": lambda q: q * (1 - q),
    "matsushita": lambda q: np.sqrt(q * (1 - q)),
    "zero-one": lambda q: np.minimum(q, 1 - q),
}


def check(proof: Mapping[str, Array], X: Array, y: Array, risk: Risk | None = None) -> float:
    """The floor that the proof establishes for float64 rows X. Raises ValueError if it is false.

    X holds text as codes, missing cells as NaN, and free and ignored columns as zeros.
    `risk` is L, for a loss that is not one of the four above. With 3+ classes it is symmetric.
    """
    claim = read_claim(proof)
    pairs, mass, weight, units = (proof[name] for name in ("pairs", "mass", "weight", "units"))
    radius, slack, K, rows = claim["radius"], claim["slack"], claim["lipschitz"], len(X)
    need(claim["data"] == fingerprint(X, y), "it is about other rows or labels")
    need(claim["norm"] in ("l1", "l2", "linf"), "its norm is unknown")
    need(0 <= radius < np.inf, "its radius is negative or not finite")
    need(0 <= slack <= MOST_SLACK * radius, "its slack is more than rounding")
    need(K is None or 0 <= K < np.inf, "its Lipschitz constant is negative or not finite")
    need(is_amounts(units, X.shape[1]) and units.min() > 0, "its units are not positive numbers")
    table, text = claim.get("table") or {}, listed(claim, "text", X)
    need(
        units_agree(units, claim["scale"], X * ~text if text.any() else X),
        "its units are not those of its scale",
    )
    need(is_amounts(weight, rows), "its weights are not one number, 0 or more, for each row")
    need(abs(weight.sum() - 1) <= 1e-12, "its weights do not sum to 1")
    need(pairs.dtype.kind == "i" and pairs.shape[1:] == (2,), "its pairs are not pairs of rows")
    need(((pairs >= 0) & (pairs < rows)).all(), "a pair names a row that does not exist")
    need(is_amounts(mass, len(pairs)), "a pair's mass is missing, negative or not finite")
    i, j = pairs.T
    need((y[i] != y[j]).all(), "a pair joins two rows with the same label")
    carried = np.bincount(i, mass, rows) + np.bincount(j, mass, rows)
    need((carried <= weight).all(), "a row carries more mass than it weighs")
    q = carried / np.where(weight > 0, weight, 1)

    moves = ~np.isin(y, y[table.get("staying", [])])
    share = np.array(table.get("share", np.ones(X.shape[1])), dtype=float)
    need(is_amounts(share, X.shape[1]) and share.max() <= 1, "its radii by column are malformed")
    share *= ~(text | listed(claim, "frozen", X))
    limited = any(table.get(name) for name in ("integer", "increase_only", "decrease_only"))
    need(claim["norm"] == "linf" or not (limited or (share % 1).any()), "its limits need linf")
    need(not table.get("free") or (moves[i] | moves[j]).all(), "a pair cannot change a free column")
    if table:  # rows meet between their own values, so bounds that hold the rows change nothing
        low, high = (np.array(table[end], dtype=float) for end in ("low", "high"))
        need(not ((low > X) | (high < X)).any(), "a row lies outside its bounds")
    whole = listed(claim, "integer", X)
    need(not (X[:, whole] % 1 > 0).any(), "an integer column is not whole")
    steps = np.minimum((radius + slack) * share * units, 1e300)
    steps = np.where(whole, np.floor(steps * (1 + 1e-12)), steps)
    up, down = (steps * ~listed(claim, name, X) for name in ("decrease_only", "increase_only"))

    gap, chunk = np.zeros(len(pairs)), 2**20 // X.shape[1] + 1
    for k in range(0, len(pairs), chunk):
        a, b = i[k : k + chunk], j[k : k + chunk]
        apart, first, second = np.nan_to_num(X[b] - X[a]), moves[a, None] * 1, moves[b, None] * 1
        unlike = (np.isnan(X[a]) != np.isnan(X[b])) | (text & (apart != 0))
        if claim["norm"] == "linf":
            reach = np.where(apart > 0, first * up + second * down, first * down + second * up)
            left = length(scaled(np.maximum(np.abs(apart) - reach, 0) * ~text, units))
        else:
            sizes, reach = scaled(np.abs(apart) * ~text, units), (first + second) * (radius + slack)
            left = np.hypot(
                shortened(sizes * share, claim["norm"], reach), length(sizes * (1 - share))
            )
        gap[k : k + chunk] = np.hypot(left, np.sqrt(unlike.sum(axis=1)))
    need(K is not None or not gap[mass > 0].any(), "a pair's rows cannot meet within the budget")

    if claim["loss"] not in RISKS and len(np.unique(y)) == 2:  # it may tell the classes apart
        need(0 <= claim["positive_row"] < rows, "its positive row does not exist")
        q = np.where(y == y[claim["positive_row"]], 1 - q, q)
    risk = RISKS.get(claim["loss"], risk)
    if risk is None:
        raise ValueError(f"its loss, {claim['loss']!r}, is not built in and was not given")
    lower = max(float(weight @ risk(q) - (K or 0) * (mass @ gap)), 0.0)
    close = abs(lower - claim["lower"]) <= 1e-9 * max(lower, 1)
    need(close, f"it claims {claim['lower']!r} but its pairs give {lower!r}")
    # Not part of the argument: it catches edits that happen to leave a true claim.
    need(str(proof["seal"]) == seal(proof), "it was changed after it was written")
    return min(lower, float(claim["lower"]))


def listed(claim: dict[str, Any], name: str, X: Array) -> Array:
    """Which columns are on one of the claim's lists."""
    return np.isin(np.arange(X.shape[1]), (claim.get("table") or {}).get(name, []))


def shortened(sizes: Array, norm: str, reach: Array) -> Array:
    """The Euclidean distance left in each row of |x_i - x_j| after an l1 or l2 move of `reach`."""
    if norm == "l2":
        return np.asarray(np.maximum(length(sizes) - reach[:, 0], 0))
    # Spend the reach on cutting the largest entries down to one level.
    tops = np.cumsum(np.sort(sizes, axis=1)[:, ::-1], axis=1)
    level = ((tops - reach) / np.arange(1, sizes.shape[1] + 1)).max(axis=1, keepdims=True)
    return length(np.minimum(sizes, np.maximum(level, 0)))


def scaled(sizes: Array, units: Array) -> Array:
    """In the budget's units, and never 0 by underflow."""
    return np.asarray(np.maximum(sizes / units, np.minimum(sizes, 1e-300)))


def length(sizes: Array) -> Array:
    """Euclidean lengths, with no square too small or too large to count."""
    largest = np.maximum(sizes.max(axis=1), 1e-300)
    return np.asarray(largest * np.linalg.norm(sizes / largest[:, None], axis=1))


def units_agree(units: Array, scale: str | None, X: Array) -> bool:
    if scale not in ("range", "std"):
        return scale == "given" or (scale is None and bool((units == 1).all()))
    X = np.where(np.isnan(X).all(axis=0), 0, X)
    spans = np.nanmax(X, axis=0) - np.nanmin(X, axis=0)
    true = np.where(spans > 0, spans, 1)
    if scale == "std":
        true = np.where(spans > 0, np.nanstd((X - np.nanmin(X, axis=0)) / true, axis=0) * true, 1)
    return np.allclose(units, true, rtol=1e-12, atol=0)


def read_claim(proof: Mapping[str, Array]) -> dict[str, Any]:
    claim: dict[str, Any] = json.loads(str(proof["claim"]))
    need(claim["format"] == FORMAT, "it is not a proof of a floor")
    need(claim["version"] in (1, VERSION), f"it has version {claim['version']!r}; upgrade blunt")
    return claim


def fingerprint(X: Array, y: Array) -> str:
    """A hash of the values and of which rows share a label, whatever the labels are called."""
    _, first, codes = np.unique(y, return_index=True, return_inverse=True)
    digest = hashlib.sha256(np.append(X.shape, first[codes]).astype("<i8").tobytes())
    step = 2**16 // X.shape[1] + 1
    for k in range(0, len(X), step):
        digest.update(np.ascontiguousarray(X[k : k + step] + 0.0, "<f8").data)  # -0.0 becomes 0.0
    return digest.hexdigest()


def seal(proof: Mapping[str, Array]) -> str:
    arrays = (proof[name].astype("<f8").tobytes() for name in ("pairs", "mass", "weight", "units"))
    return hashlib.sha256(str(proof["claim"]).encode() + b"".join(arrays)).hexdigest()


def is_amounts(values: Array, count: int) -> bool:
    is_doubles = values.dtype.kind == "f" and values.itemsize == 8 and values.shape == (count,)
    return is_doubles and bool((np.isfinite(values) & (values >= 0)).all())


def need(holds: object, reason: str) -> None:
    if not holds:
        raise ValueError(reason)
