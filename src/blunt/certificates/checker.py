"""Checks a proof of a floor. It needs NumPy and nothing else, so it can be copied out and read.
A proof with rules also needs `rule_checker.py`.

The claim: if row i weighs w_i and may move by radius + slack, then every model whose canonical
score is K-Lipschitz has a worst-case mean loss of at least

    Σ_i w_i·L(q_i) - K·Σ_pairs μ_ij·g_ij,    where q_i = Σ_j μ_ij / w_i.

Why: the loss at margin m is at least L(q) - q·m for every q in [0, 1]. Two rows of different
classes can be moved to within g_ij of each other, so their margins obey m_i + m_j <= K·g_ij. Add
the first with weights w and the second with any weights μ >= 0, and the margins cancel. With no
bound on K, only pairs that can meet (g_ij = 0) may carry mass. Rows that meet also agree on every
column that is derived from the others.

If only one class moves, two rows meet just if the mover can become the other row. That row's cells
are whole where they must be, so whole steps change nothing in any norm. It must also obey every
rule that the mover obeyed as it came.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Risk = Callable[[Array], Array]

FORMAT, VERSION = "blunt floor proof", 4
# Part of the format: more slack than this would be a different claim.
MAX_SLACK = 2e-4  # of the radius
RISKS: dict[str, Risk] = {
    "log": lambda q: -q * np.log(q + (q == 0)) - (1 - q) * np.log(1 - q + (q == 1)),
    "square": lambda q: q * (1 - q),
    "matsushita": lambda q: np.sqrt(q * (1 - q)),
    "zero-one": lambda q: np.minimum(q, 1 - q),
}
COLUMN_LISTS = ("text", "frozen", "free", "ignore", "increase_only", "decrease_only", "integer")
# Version 3 added these. For each, the norms under which the table of limits may have it.
NORMS = ("l1", "l2", "linf", "l0", "cost")
OPTIONAL = {"one_hot": NORMS, "derived": NORMS, "relative": ("linf",), "sides": ("linf",)}
OPTIONAL_FROM_4 = {"rules"}
PRICED = ("price", "fee", "choices")  # under "cost" it must have these


class Limits(NamedTuple):
    """What a claim says of each column and row."""

    listed: dict[str, Array]  # for each of COLUMN_LISTS, (columns,) flags
    share: Array  # (columns,) of the radius
    moves: Array  # (rows,) flags
    ways: Array  # (2, columns) the part of that share by which it may fall, and rise


def check(
    proof: Mapping[str, Array],
    X: Array,
    y: Array,
    risk: Risk | None = None,
    column: Callable[[str], Array] | None = None,
) -> float:
    """The floor that the proof establishes for float64 rows X. Raises ValueError if it is false.

    X holds text as codes, missing cells as NaN, and free, ignored and derived columns as zeros.
    A one-hot group is a text column in the place of its first, and zeros in the others.
    `risk` is L, for a loss that is not one of the four above. With 3+ classes it is symmetric.
    `column` gives the values of a column that a rule names, as `rule_checker.py` takes them.
    """
    claim = read_claim(proof, *X.shape)
    need(claim["data"] == fingerprint(X, y), "it is about other rows or labels")
    limits = read_limits(claim, X, y)
    check_arrays(proof, claim, limits, X, y)
    check_rules(proof, claim, limits, column)
    lower = value(proof, claim, gaps(proof, claim, limits, X), y, risk)
    close = abs(lower - claim["lower"]) <= 1e-9 * max(lower, 1)
    need(close, f"it claims {claim['lower']!r} but its pairs give {lower!r}")
    # Not part of the argument: it catches edits that happen to leave a true claim.
    need(str(proof["seal"]) == seal(proof), "it was changed after it was written")
    return min(lower, float(claim["lower"]))


# Is it well formed?


def read_claim(proof: Mapping[str, Array], rows: int, columns: int) -> dict[str, Any]:
    """The claim, once every field is known to have its type and range."""
    claim = read_json(proof)
    for name in ("lower", "radius", "slack"):
        need(is_number(claim[name]) and claim[name] >= 0, f"it claims a malformed {name}")
    K = claim["lipschitz"]
    need(K is None or (is_number(K) and K >= 0), "its Lipschitz constant is malformed or negative")
    need(claim["slack"] <= MAX_SLACK * claim["radius"], "its slack is more than rounding")
    need(claim["norm"] in NORMS[: 3 if claim["version"] < 3 else None], "its norm is unknown")
    need(claim["norm"] != "l0" or claim["radius"] % 1 == claim["slack"] == 0, "l0 counts cells")
    need(claim["scale"] in (None, "range", "std", "given"), "its scale is unknown")
    need(type(claim["loss"]) is type(claim["data"]) is str, "its loss or its hash is malformed")
    units = proof["units"]
    need(units.shape == (columns,), "it is about other rows or labels")
    need(is_amounts(units, columns) and units.min() > 0, "its units are not positive numbers")
    need(are_positions([claim["positive_row"]], rows), "its positive row is malformed or unknown")
    table = claim.setdefault("table", None)
    if table is None and claim["norm"] in NORMS[:3]:
        return claim
    keys = {*COLUMN_LISTS, "share", "staying", "low", "high", *PRICED * (claim["norm"] == "cost")}
    optional = {
        k for k, norms in OPTIONAL.items() if claim["norm"] in norms and claim["version"] > 2
    }
    if claim["version"] >= 4:
        optional |= OPTIONAL_FROM_4
    need(
        type(table) is dict and table.keys() - optional == keys, "its table of limits is malformed"
    )
    for name in (*COLUMN_LISTS, "staying"):
        count = rows if name == "staying" else columns
        need(are_positions(table[name], count), f"its list {name!r} is malformed or out of range")
    for name in ("share", "low", "high"):
        need(type(table[name]) is list and len(table[name]) == columns, f"its {name} is malformed")
    need(all(is_number(s) and 0 <= s <= 1 for s in table["share"]), "its share is malformed")
    ends = table["low"] + table["high"]
    need(all(end is None or is_number(end) for end in ends), "its bounds are malformed")
    read_later_fields(table, columns)
    meeting_only = claim["norm"] == "cost" or table.get("derived") or table.get("one_hot")
    need(K is None or not meeting_only, "costs, groups and formulas allow no Lipschitz constant")
    return claim


def read_later_fields(table: dict[str, Any], columns: int) -> None:
    def are_amounts(field: Any, most: float, may_be_none: bool) -> bool:
        fits = type(field) is list and len(field) == columns
        return fits and all(
            (is_number(x) and 0 <= x <= most) or (x is None and may_be_none) for x in field
        )

    def entries(name: str) -> list[Any]:
        found: list[Any] = table.get(name, [])
        are_pairs = type(found) is list and all(type(e) is list and len(e) == 2 for e in found)
        need(are_pairs, f"its {name} is malformed")
        return found

    need(are_positions(table.get("relative", []), columns), "its list 'relative' is malformed")
    need(are_amounts(table.get("fee", [0] * columns), np.inf, True), "its fee is malformed")
    for name in table.keys() & {"sides", "price"}:
        terms = (1, False) if name == "sides" else (np.inf, True)
        is_pair = type(table[name]) is list and len(table[name]) == 2
        need(
            is_pair and all(are_amounts(way, *terms) for way in table[name]),
            f"its {name} is malformed",
        )
    chosen = [k for k, _ in entries("choices")]
    for k, codes in entries("choices"):
        sound = are_positions([k], columns) and k in table["text"] and are_positions(codes, 2**53)
        need(sound and chosen.count(k) == 1, "its choices are malformed")
    for name, members in entries("one_hot"):
        sound = type(name) is str and are_positions(members, columns) and len(members) > 0
        need(sound, "its one_hot is malformed")
    for k, formula in entries("derived"):
        need(are_positions([k], columns) and type(formula) is str, "its derived is malformed")
    rules = table.get("rules", [])
    need(type(rules) is list and all(type(rule) is str for rule in rules), "a rule is malformed")


def read_json(proof: Mapping[str, Array]) -> dict[str, Any]:
    for name in ("claim", "seal"):
        need(proof[name].dtype.kind == "U" and proof[name].ndim == 0, f"its {name} is malformed")
    claim: dict[str, Any] = json.loads(str(proof["claim"]))
    need(type(claim) is dict, "its claim is malformed")
    need(claim["format"] == FORMAT, "it is not a proof of a floor")
    version = claim["version"]
    need(
        type(version) is int and 1 <= version <= VERSION,
        f"it has version {version!r}; upgrade blunt",
    )
    return claim


def read_limits(claim: dict[str, Any], X: Array, y: Array) -> Limits:
    """The limits, once they are known to agree with each other and to hold the rows."""
    table, columns = claim["table"] or {}, np.arange(X.shape[1])
    listed = {name: np.isin(columns, table.get(name, [])) for name in (*COLUMN_LISTS, "relative")}
    text, frozen, free, ignored, rising, falling, whole, relative = listed.values()
    rest = [k for _, members in table.get("one_hot", []) for k in members[1:]]
    implied = np.isin(columns, rest + [k for k, _ in table.get("derived", [])])
    roles = np.sum([frozen | text, free, ignored, rising, falling, implied], axis=0)
    need(roles.max() <= 1, "it gives a column two roles")
    # The values of these columns are not in X, so no limit on them can be checked.
    unseen = text | free | ignored | implied
    need(not (whole & unseen).any(), "it calls a text, free or ignored column whole")
    need(not (relative & unseen).any(), "it calls a text, free or ignored column relative")
    need(not (X[:, whole] % 1 > 0).any(), "an integer column is not whole")
    share = np.array(table.get("share", np.ones(len(columns))), dtype=float) * ~(unseen | frozen)
    need(claim["norm"] in ("linf", "cost") or not (rising | falling).any(), "its limits need linf")
    need(claim["norm"] == "linf" or not (share % 1).any(), "its limits need linf")
    ways = np.array(table.get("sides", 1), dtype=float) * np.array([~rising, ~falling])
    if table:  # rows meet between their own values, so bounds that hold the rows change nothing
        low, high = (np.array(table[end], dtype=float) for end in ("low", "high"))
        need(
            np.isnan([low[unseen], high[unseen]]).all(), "it bounds a text, free or ignored column"
        )
        need(not ((low > X) | (high < X) | (low > high)).any(), "a row lies outside its bounds")
    moves = ~np.isin(y, y[table.get("staying", [])])
    need(moves.any(), "its rows cannot move")
    if needs_version_4(claim):
        kind = "rules" if table.get("rules") else "whole steps outside linf"
        need(claim["version"] >= 4, f"its {kind} need version 4")
        need(len(set(y[moves])) == 1, f"its {kind} need just one class that moves")
        need(claim["lipschitz"] is None, f"its {kind} allow no Lipschitz constant")
    need(not free.any() or len(set(y[~moves])) < 2, "two classes cannot change a free column")
    return Limits(listed, share, moves, ways)


def needs_version_4(claim: dict[str, Any]) -> bool:
    """Whether it has limits under which rows can be shown to meet only if one of them stays."""
    table = claim["table"] or {}
    return bool(table.get("rules") or (claim["norm"] in ("l1", "l2") and table.get("integer")))


def check_arrays(
    proof: Mapping[str, Array], claim: dict[str, Any], limits: Limits, X: Array, y: Array
) -> None:
    pairs, mass, weight, text = (
        *(proof[k] for k in ("pairs", "mass", "weight")),
        limits.listed["text"],
    )
    numbers = X * ~text if text.any() else X
    need(units_agree(proof["units"], claim["scale"], numbers), "its units are not its scale's")
    need(is_amounts(weight, len(X)), "its weights are not one number, 0 or more, for each row")
    need(abs(weight.sum() - 1) <= 1e-12, "its weights do not sum to 1")
    need(pairs.dtype.kind == "i" and pairs.shape[1:] == (2,), "its pairs are not pairs of rows")
    need(((pairs >= 0) & (pairs < len(X))).all(), "a pair names a row that does not exist")
    need(is_amounts(mass, len(pairs)), "a pair's mass is missing, negative or not finite")
    need((y[pairs[:, 0]] != y[pairs[:, 1]]).all(), "a pair joins two rows with the same label")


# The rules and the gaps of its pairs, and the value that they give.


def check_rules(
    proof: Mapping[str, Array],
    claim: dict[str, Any],
    limits: Limits,
    column: Callable[[str], Array] | None,
) -> None:
    if not (rules := (claim["table"] or {}).get("rules")):
        return
    if column is None:
        raise ValueError("it has rules, and the columns that they read were not given")
    from blunt.certificates.rule_checker import obeys

    pairs = proof["pairs"][proof["mass"] > 0]
    both_ways = np.concatenate([pairs, pairs[:, ::-1]])
    movers, others = both_ways[limits.moves[both_ways[:, 0]]].T
    for rule in rules:
        obeying = np.broadcast_to(obeys(rule, column), limits.moves.shape)
        for pair in np.flatnonzero(obeying[movers] & ~obeying[others]):
            raise ValueError(
                f"row {movers[pair]} cannot become row {others[pair]}, which breaks the rule "
                f"{rule[:120]!r}"
            )


def gaps(proof: Mapping[str, Array], claim: dict[str, Any], limits: Limits, X: Array) -> Array:
    (i, j), units, (listed, share, moves, ways) = proof["pairs"].T, proof["units"], limits
    radius, text, norm = float(claim["radius"] + claim["slack"]), listed["text"], claim["norm"]

    def steps(rows: Array, rises: Array) -> Array:
        """How far each cell may go under linf, up where it `rises` and otherwise down."""
        size = np.where(listed["relative"], np.abs(np.nan_to_num(X[rows])), units)
        step = np.minimum(radius * share * np.where(rises, ways[1], ways[0]) * size, 1e300)
        whole = np.floor(step * (1 + 1e-12))
        return np.asarray(np.where(listed["integer"], whole, step) * moves[rows, None])

    gap, chunk = np.zeros(len(i)), 2**20 // X.shape[1] + 1
    for k in range(0, len(i), chunk):
        a, b = i[k : k + chunk], j[k : k + chunk]
        apart, reach = np.nan_to_num(X[b] - X[a]), (1 * moves[a, None] + moves[b, None]) * radius
        # Two texts are 1 apart, and so are a value and a missing cell, which nothing closes.
        sizes = np.where(text, apart != 0, scaled(np.abs(apart), units))
        if norm == "linf":
            closed = steps(a, apart > 0) + steps(b, apart < 0)
            left = length(
                np.where(text, sizes, scaled(np.maximum(np.abs(apart) - closed, 0), units))
            )
        elif norm == "cost":
            paid = [price_of(X[p], X[q], claim["table"], limits) for p, q in ((a, b), (b, a))]
            is_bought = (moves[a] & (paid[0] <= radius)) | (moves[b] & (paid[1] <= radius))
            left = 1.0 * (apart.any(axis=1) & ~is_bought)
        else:
            moving = share + (text & ~listed["frozen"] & (norm == "l0"))
            left = np.hypot(shortened(sizes * moving, norm, reach), length(sizes * (1 - moving)))
        unlike = np.isnan(X[a]) != np.isnan(X[b])
        gap[k : k + chunk] = np.hypot(left, np.sqrt(unlike.sum(axis=1)))
    return gap


def price_of(rows: Array, others: Array, table: dict[str, Any], limits: Limits) -> Array:
    """What each row pays to become the other. It is NaN if a change is not for sale."""
    (listed, share, _, ways), apart = limits, np.nan_to_num(others - rows)
    down, up = np.where(ways * share > 0, np.array(table["price"], dtype=float), np.nan)
    paid = np.where(listed["text"], 0, np.where(apart > 0, up, down) * np.abs(apart))
    paid += np.where(listed["frozen"], np.nan, np.array(table["fee"], dtype=float))
    for k, codes in table["choices"]:
        paid[~np.isin(others[:, k], codes), k] = np.nan
    return np.asarray(np.where(apart != 0, paid, 0).sum(axis=1))


def value(
    proof: Mapping[str, Array], claim: dict[str, Any], gap: Array, y: Array, risk: Risk | None
) -> float:
    (i, j), mass, weight, K = proof["pairs"].T, proof["mass"], proof["weight"], claim["lipschitz"]
    carried = np.bincount(i, mass, len(y)) + np.bincount(j, mass, len(y))
    need((carried <= weight).all(), "a row carries more mass than it weighs")
    need(K is not None or not gap[mass > 0].any(), "a pair's rows cannot meet within the budget")
    q = carried / np.where(weight > 0, weight, 1)
    if claim["loss"] not in RISKS and len(np.unique(y)) == 2:  # it may tell the classes apart
        q = np.where(y == y[claim["positive_row"]], 1 - q, q)
    risk = RISKS.get(claim["loss"], risk)
    if risk is None:
        raise ValueError(f"its loss, {claim['loss']!r}, is not built in and was not given")
    return max(float(weight @ risk(q) - (K or 0) * (mass @ gap)), 0.0)


def shortened(sizes: Array, norm: str, reach: Array) -> Array:
    """The Euclidean distance left in each row of |x_i - x_j| after a move of `reach`."""
    if norm == "l0":
        return length(np.sort(sizes, axis=1)[:, ::-1] * (np.arange(sizes.shape[1]) >= reach))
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


def is_number(field: Any) -> bool:
    return type(field) in (int, float) and abs(field) < 1e308


def are_positions(field: Any, count: int) -> bool:
    return type(field) is list and all(type(k) is int and 0 <= k < count for k in field)


def need(holds: object, reason: str) -> None:
    if not holds:
        raise ValueError(reason)
