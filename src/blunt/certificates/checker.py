"""Checks a proof of a floor. It needs NumPy and nothing else, so it can be copied out and read.
A proof with rules also needs `rule_checker.py`.

The claim: if row i weighs w_i and may move by radius + slack, then every model whose canonical
score is K-Lipschitz has a worst-case mean loss of at least

    Σ_i w_i·L(q_i) - K·Σ_pairs μ_ij·g_ij,    where q_i = Σ_j μ_ij / w_i.

L is the loss's Bayes risk, μ_ij is the mass of a pair of rows, and g_ij is their gap: the distance
that is left when they have moved towards each other as far as they may.

Why: the loss at margin m is at least L(q) - q·m for every q in [0, 1]. Two rows of different
classes can be moved to within g_ij of each other, so their margins obey m_i + m_j <= K·g_ij. Add
the first with weights w and the second with any weights μ >= 0, and the margins cancel. With no
bound on K, only pairs that can meet (g_ij = 0) may carry mass. Rows that meet also agree on every
column that is derived from the others.

If only one class moves, two rows meet exactly when the mover can become the other row. That row is
already whole in the integer columns, so integer columns need no further check in any norm. It must
also obey every rule that the mover obeyed before it moved.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Proof = Mapping[str, Array]
Risk = Callable[[Array], Array]


def entropy(q: Array) -> Array:
    """The Bayes risk of the log loss, with 0·log 0 taken as 0."""
    log_q = np.log(np.where(q == 0, 1, q))
    log_rest = np.log(np.where(q == 1, 1, 1 - q))
    return np.asarray(-q * log_q - (1 - q) * log_rest)


FORMAT = "blunt floor proof"
VERSION = 4
# The most slack that a proof may claim, as a share of its radius. This limit is part of the format.
MAX_SLACK = 2e-4
RISKS: dict[str, Risk] = {
    "log": entropy,
    "square": lambda q: q * (1 - q),
    "matsushita": lambda q: np.sqrt(q * (1 - q)),
    "zero-one": lambda q: np.minimum(q, 1 - q),
}
PLAIN_NORMS = ("l1", "l2", "linf")
NORMS = (*PLAIN_NORMS, "l0", "cost")  # version 3 added the last two

# The keys of the claim's "table", which holds the limits on single columns and classes.
COLUMN_LISTS = ("text", "frozen", "free", "ignore", "increase_only", "decrease_only", "integer")
REQUIRED = (*COLUMN_LISTS, "share", "staying", "low", "high")
REQUIRED_UNDER_COST = ("price", "fee", "choices")
OPTIONAL_FROM_3 = ("one_hot", "derived")
OPTIONAL_FROM_3_UNDER_LINF = ("relative", "sides")
OPTIONAL_FROM_4 = ("rules",)

CELLS_AT_ONCE = 2**20


class Limits(NamedTuple):
    """What a claim says of each column and row."""

    is_text: Array  # (columns,)
    is_frozen: Array  # (columns,)
    is_integer: Array  # (columns,)
    is_relative: Array  # (columns,) the radius is a share of the cell's own size
    share: Array  # (columns,) the share of the radius by which a number may move
    may_fall: Array  # (columns,) the part of that share by which it may fall
    may_rise: Array  # (columns,) the part of that share by which it may rise
    is_mover: Array  # (rows,)


def check(
    proof: Proof,
    X: Array,
    y: Array,
    risk: Risk | None = None,
    column: Callable[[str], Array] | None = None,
) -> float:
    """The floor that the proof establishes for float64 rows X. Raises ValueError if it is false.

    X holds text as codes, missing cells as NaN, and free, ignored and derived columns as zeros.
    A one-hot group is held as one text column, in its first column, with zeros in the others.
    `risk` is L, for a loss that is not in RISKS. With three or more classes it must be symmetric.
    `column` gives the values of a column that a rule names, as `rule_checker.py` takes them.
    """
    n_rows, n_columns = X.shape
    claim = read_claim(proof, n_rows, n_columns)
    need(claim["data"] == fingerprint(X, y), "it is about other rows or labels")
    limits = read_limits(claim, X, y)
    check_arrays(proof, claim, limits, X, y)
    check_rules(proof, claim, limits, column)
    gap = gaps(proof, claim, limits, X)
    lower = proved_floor(proof, claim, gap, y, risk)
    is_as_claimed = abs(lower - claim["lower"]) <= 1e-9 * max(lower, 1)
    need(is_as_claimed, f"it claims {claim['lower']!r} but its pairs give {lower!r}")
    # The seal is no part of the argument. It catches edits that happen to leave a true claim.
    need(str(proof["seal"]) == seal(proof), "it was changed after it was written")
    return min(lower, float(claim["lower"]))


# Is the proof well formed?


def read_claim(proof: Proof, n_rows: int, n_columns: int) -> dict[str, Any]:
    """The claim, once every field is known to have its type and range."""
    claim = read_json(proof)
    for name in ("lower", "radius", "slack"):
        need(is_number(claim[name]) and claim[name] >= 0, f"it claims a malformed {name}")
    K = claim["lipschitz"]
    need(K is None or (is_number(K) and K >= 0), "its Lipschitz constant is malformed or negative")
    need(claim["slack"] <= MAX_SLACK * claim["radius"], "its slack is more than rounding")
    norm = claim["norm"]
    need(norm in (NORMS if claim["version"] >= 3 else PLAIN_NORMS), "its norm is unknown")
    if norm == "l0":
        need(claim["radius"] % 1 == 0 and claim["slack"] == 0, "l0 counts cells")
    need(claim["scale"] in (None, "range", "std", "given"), "its scale is unknown")
    for name in ("loss", "data"):
        need(type(claim[name]) is str, "its loss or its hash is malformed")
    units = proof["units"]
    need(units.shape == (n_columns,), "it is about other rows or labels")
    need(is_amounts(units, n_columns) and units.min() > 0, "its units are not positive numbers")
    need(are_positions([claim["positive_row"]], n_rows), "its positive row is malformed or unknown")

    table = claim.setdefault("table", None)
    if table is None and norm in PLAIN_NORMS:
        return claim
    check_table_keys(table, norm, claim["version"])
    check_required_fields(table, n_rows, n_columns)
    check_optional_fields(table, n_columns)
    has_no_distance = norm == "cost" or table.get("derived") or table.get("one_hot")
    need(K is None or not has_no_distance, "costs, groups and formulas allow no Lipschitz constant")
    return claim


def read_json(proof: Proof) -> dict[str, Any]:
    """The claim as it is written, if it has this format and a known version."""
    for name in ("claim", "seal"):
        need(proof[name].dtype.kind == "U" and proof[name].ndim == 0, f"its {name} is malformed")
    claim: dict[str, Any] = json.loads(str(proof["claim"]))
    need(type(claim) is dict, "its claim is malformed")
    need(claim["format"] == FORMAT, "it is not a proof of a floor")
    version = claim["version"]
    is_known = type(version) is int and 1 <= version <= VERSION
    need(is_known, f"it has version {version!r}; upgrade blunt")
    return claim


def check_table_keys(table: Any, norm: str, version: int) -> None:
    """Refuses missing keys, and unknown ones, which could be limits that this file overlooks."""
    required = set(REQUIRED)
    if norm == "cost":
        required.update(REQUIRED_UNDER_COST)
    optional: set[str] = set()
    if version >= 3:
        optional.update(OPTIONAL_FROM_3)
    if version >= 3 and norm == "linf":
        optional.update(OPTIONAL_FROM_3_UNDER_LINF)
    if version >= 4:
        optional.update(OPTIONAL_FROM_4)
    has_its_keys = type(table) is dict and table.keys() - optional == required
    need(has_its_keys, "its table of limits is malformed")


def check_required_fields(table: dict[str, Any], n_rows: int, n_columns: int) -> None:
    """Checks the types and ranges of the fields that every table has."""
    for name in (*COLUMN_LISTS, "staying"):
        count = n_rows if name == "staying" else n_columns
        need(are_positions(table[name], count), f"its list {name!r} is malformed or out of range")
    for name in ("share", "low", "high"):
        need(is_list(table[name], n_columns), f"its {name} is malformed")
    need(all(map(is_share, table["share"])), "its share is malformed")
    ends = table["low"] + table["high"]
    need(all(end is None or is_number(end) for end in ends), "its bounds are malformed")


def check_optional_fields(table: dict[str, Any], n_columns: int) -> None:
    """Checks the fields that only some norms or versions have."""

    def is_one_per_column(field: Any, is_valid: Callable[[Any], bool]) -> bool:
        return is_list(field, n_columns) and all(map(is_valid, field))

    def pairs_in(name: str) -> list[Any]:
        entries: list[Any] = table.get(name, [])
        are_pairs = type(entries) is list and all(is_list(entry, 2) for entry in entries)
        need(are_pairs, f"its {name} is malformed")
        return entries

    need(are_positions(table.get("relative", []), n_columns), "its list 'relative' is malformed")
    if "fee" in table:
        need(is_one_per_column(table["fee"], is_price), "its fee is malformed")
    for name, is_valid in (("sides", is_share), ("price", is_price)):
        if name in table:  # the field has one list for falling and one for rising
            need(is_list(table[name], 2), f"its {name} is malformed")
            for direction in table[name]:
                need(is_one_per_column(direction, is_valid), f"its {name} is malformed")

    choices = pairs_in("choices")
    columns_with_choices = [k for k, _ in choices]
    for k, codes in choices:
        is_text = are_positions([k], n_columns) and k in table["text"]
        is_listed_once = columns_with_choices.count(k) == 1
        are_codes = are_positions(codes, 2**53)
        need(is_text and is_listed_once and are_codes, "its choices are malformed")
    for name, members in pairs_in("one_hot"):
        has_members = are_positions(members, n_columns) and len(members) > 0
        need(type(name) is str and has_members, "its one_hot is malformed")
    for k, formula in pairs_in("derived"):
        need(are_positions([k], n_columns) and type(formula) is str, "its derived is malformed")
    rules = table.get("rules", [])
    need(type(rules) is list and all(type(rule) is str for rule in rules), "a rule is malformed")


def read_limits(claim: dict[str, Any], X: Array, y: Array) -> Limits:
    """The limits, once they are known to agree with each other and to hold the rows."""
    table = claim["table"] or {}
    n_columns = X.shape[1]

    def listed(name: str) -> Array:
        return np.isin(np.arange(n_columns), table.get(name, []))

    is_text = listed("text")
    is_frozen = listed("frozen")
    is_free = listed("free")
    is_ignored = listed("ignore")
    only_rises = listed("increase_only")
    only_falls = listed("decrease_only")
    is_integer = listed("integer")
    is_relative = listed("relative")
    is_implied = implied_columns(table, n_columns)

    roles = [is_frozen | is_text, is_free, is_ignored, only_rises, only_falls, is_implied]
    need(np.count_nonzero(roles, axis=0).max() <= 1, "it gives a column two roles")
    # The values of these columns are not in X, so no limit on them can be checked.
    is_unseen = is_text | is_free | is_ignored | is_implied
    need(not (is_integer & is_unseen).any(), "it calls a text, free or ignored column whole")
    need(not (is_relative & is_unseen).any(), "it calls a text, free or ignored column relative")
    need(not (X[:, is_integer] % 1 > 0).any(), "an integer column is not whole")

    share = np.array(table.get("share", np.ones(n_columns)), dtype=float)
    share[is_unseen | is_frozen] = 0
    if (only_rises | only_falls).any():
        need(claim["norm"] in ("linf", "cost"), "its limits need linf")
    if (share % 1).any():
        need(claim["norm"] == "linf", "its limits need linf")
    may_fall, may_rise = np.array(table.get("sides", np.ones((2, n_columns))), dtype=float)
    may_fall[only_rises] = 0
    may_rise[only_falls] = 0
    if table:
        check_bounds(table, is_unseen, X)
    return Limits(
        is_text=is_text,
        is_frozen=is_frozen,
        is_integer=is_integer,
        is_relative=is_relative,
        share=share,
        may_fall=may_fall,
        may_rise=may_rise,
        is_mover=read_movers(claim, y),
    )


def implied_columns(table: dict[str, Any], n_columns: int) -> Array:
    """Which columns follow from others: derived ones, and all but the first of a one-hot group."""
    is_implied = np.zeros(n_columns, dtype=bool)
    for _, members in table.get("one_hot", []):
        is_implied[members[1:]] = True
    for k, _ in table.get("derived", []):
        is_implied[k] = True
    return is_implied


def check_bounds(table: dict[str, Any], is_unseen: Array, X: Array) -> None:
    """Checks that every row lies within the bounds.

    Two rows meet between their own values, so such bounds change no gap, and are not read again.
    """
    low = np.array(table["low"], dtype=float)  # None, which is no bound, becomes NaN
    high = np.array(table["high"], dtype=float)
    is_bounded = ~(np.isnan(low) & np.isnan(high))
    need(not (is_bounded & is_unseen).any(), "it bounds a text, free or ignored column")
    need(not ((low > X) | (high < X) | (low > high)).any(), "a row lies outside its bounds")


def read_movers(claim: dict[str, Any], y: Array) -> Array:
    """Which rows may move. The table names each class that stays by one of its rows."""
    table = claim["table"] or {}
    staying_classes = y[table.get("staying", [])]
    is_mover = ~np.isin(y, staying_classes)
    need(is_mover.any(), "its rows cannot move")
    if needs_version_4(claim):
        kind = "rules" if table.get("rules") else "whole steps outside linf"
        need(claim["version"] >= 4, f"its {kind} need version 4")
        need(len(set(y[is_mover])) == 1, f"its {kind} need just one class that moves")
        need(claim["lipschitz"] is None, f"its {kind} allow no Lipschitz constant")
    if table.get("free"):
        need(len(set(staying_classes)) < 2, "two classes cannot change a free column")
    return is_mover


def needs_version_4(claim: dict[str, Any]) -> bool:
    """Whether the claim has rules, or integer columns under l1 or l2.

    Under those limits, two rows can be shown to meet only if one of them stays where it is.
    """
    table = claim["table"] or {}
    has_whole_steps = claim["norm"] in ("l1", "l2") and table.get("integer")
    return bool(table.get("rules") or has_whole_steps)


def check_arrays(proof: Proof, claim: dict[str, Any], limits: Limits, X: Array, y: Array) -> None:
    """Checks the units, the rows' weights, the pairs and their masses."""
    pairs = proof["pairs"]
    mass = proof["mass"]
    weight = proof["weight"]
    numbers = np.where(limits.is_text, 0, X) if limits.is_text.any() else X
    need(units_agree(proof["units"], claim["scale"], numbers), "its units are not its scale's")
    need(is_amounts(weight, len(X)), "its weights are not one number, 0 or more, for each row")
    need(abs(weight.sum() - 1) <= 1e-12, "its weights do not sum to 1")
    need(pairs.dtype.kind == "i" and pairs.shape[1:] == (2,), "its pairs are not pairs of rows")
    need(((pairs >= 0) & (pairs < len(X))).all(), "a pair names a row that does not exist")
    need(is_amounts(mass, len(pairs)), "a pair's mass is missing, negative or not finite")
    need((y[pairs[:, 0]] != y[pairs[:, 1]]).all(), "a pair joins two rows with the same label")


def units_agree(units: Array, scale: str | None, X: Array) -> bool:
    """Whether the units are those that the scale gives on X. A constant column has the unit 1."""
    if scale == "given":
        return True
    if scale is None:
        return bool((units == 1).all())
    X = np.where(np.isnan(X).all(axis=0), 0, X)
    low = np.nanmin(X, axis=0)
    spans = np.nanmax(X, axis=0) - low
    ranges = np.where(spans > 0, spans, 1)
    expected = ranges
    if scale == "std":
        # The columns are first brought into [0, 1], so that no square overflows.
        deviations = np.nanstd((X - low) / ranges, axis=0) * ranges
        expected = np.where(spans > 0, deviations, 1)
    return np.allclose(units, expected, rtol=1e-12, atol=0)


# What do its pairs prove?


def check_rules(
    proof: Proof, claim: dict[str, Any], limits: Limits, column: Callable[[str], Array] | None
) -> None:
    """Refuses a pair in which the mover obeys a rule that the other row breaks."""
    table = claim["table"] or {}
    rules = table.get("rules")
    if not rules:
        return
    if column is None:
        raise ValueError("it has rules, and the columns that they read were not given")
    from blunt.certificates.rule_checker import obeys

    pairs = proof["pairs"][proof["mass"] > 0]
    both_ways = np.concatenate([pairs, pairs[:, ::-1]])
    starts_at_mover = limits.is_mover[both_ways[:, 0]]
    movers, others = both_ways[starts_at_mover].T
    for rule in rules:
        is_obeyed = np.broadcast_to(obeys(rule, column), limits.is_mover.shape)
        is_forbidden = is_obeyed[movers] & ~is_obeyed[others]
        if is_forbidden.any():
            first = is_forbidden.argmax()
            raise ValueError(
                f"row {movers[first]} cannot become row {others[first]}, which breaks the rule "
                f"{rule[:120]!r}"
            )


def proved_floor(
    proof: Proof, claim: dict[str, Any], gap: Array, y: Array, risk: Risk | None
) -> float:
    """The floor that the pairs prove, by the formula at the top of this file."""
    i, j = proof["pairs"].T
    mass = proof["mass"]
    weight = proof["weight"]
    K = claim["lipschitz"]
    carried = np.bincount(i, mass, len(y)) + np.bincount(j, mass, len(y))
    need((carried <= weight).all(), "a row carries more mass than it weighs")
    if K is None:
        need(not gap[mass > 0].any(), "a pair's rows cannot meet within the budget")
    q = carried / np.where(weight > 0, weight, 1)
    if claim["loss"] not in RISKS and len(np.unique(y)) == 2:
        # A user's loss need not be symmetric. It takes the probability of the positive class.
        is_positive = y == y[claim["positive_row"]]
        q = np.where(is_positive, 1 - q, q)
    risk = RISKS.get(claim["loss"], risk)
    if risk is None:
        raise ValueError(f"its loss, {claim['loss']!r}, is not built in and was not given")
    lost_to_gaps = (K or 0) * (mass @ gap)
    return max(float(weight @ risk(q) - lost_to_gaps), 0.0)


def gaps(proof: Proof, claim: dict[str, Any], limits: Limits, X: Array) -> Array:
    """Each pair's Euclidean distance, once its rows have moved towards each other."""
    pairs = proof["pairs"]
    units = proof["units"]
    radius = float(claim["radius"] + claim["slack"])
    norm = claim["norm"]
    gap = np.zeros(len(pairs))
    step = CELLS_AT_ONCE // X.shape[1] + 1
    for start in range(0, len(pairs), step):
        i, j = pairs[start : start + step].T
        if norm == "linf":
            gap_in_values = gaps_under_linf(X, i, j, radius, units, limits)
        elif norm == "cost":
            gap_in_values = gaps_under_cost(X, i, j, radius, claim["table"], limits)
        else:
            gap_in_values = gaps_under_norm(X, i, j, radius, units, limits, norm)
        # A value and a missing cell are 1 apart, and no move closes that.
        missing_in_one = np.count_nonzero(np.isnan(X[i]) != np.isnan(X[j]), axis=1)
        gap[start : start + step] = np.hypot(gap_in_values, np.sqrt(missing_in_one))
    return gap


def gaps_under_linf(
    X: Array, i: Array, j: Array, radius: float, units: Array, limits: Limits
) -> Array:
    """The distance left between rows i and j when each cell moves by its own radius."""

    def max_move(rows: Array, rises: Array) -> Array:
        """How far each cell may go, up where it `rises` and otherwise down."""
        unit = np.where(limits.is_relative, np.abs(np.nan_to_num(X[rows])), units)
        part = np.where(rises, limits.may_rise, limits.may_fall)
        move = np.minimum(radius * limits.share * part * unit, 1e300)
        # The factor keeps a product that rounded to just below a whole number from losing a step.
        move = np.where(limits.is_integer, np.floor(move * (1 + 1e-12)), move)
        return np.where(limits.is_mover[rows, None], move, 0.0)

    difference = np.nan_to_num(X[j] - X[i])
    closed = max_move(i, rises=difference > 0) + max_move(j, rises=difference < 0)
    unclosed = np.maximum(np.abs(difference) - closed, 0)
    # Two different texts are 1 apart.
    distances = np.where(limits.is_text, difference != 0, in_units(unclosed, units))
    return length(distances)


def gaps_under_cost(
    X: Array, i: Array, j: Array, radius: float, table: dict[str, Any], limits: Limits
) -> Array:
    """0 if the rows are equal or one of them can afford to become the other, and otherwise 1."""
    are_equal = ~np.nan_to_num(X[j] - X[i]).any(axis=1)
    i_can_pay = limits.is_mover[i] & (price_of(X[i], X[j], table, limits) <= radius)
    j_can_pay = limits.is_mover[j] & (price_of(X[j], X[i], table, limits) <= radius)
    return np.where(are_equal | i_can_pay | j_can_pay, 0.0, 1.0)


def price_of(rows: Array, others: Array, table: dict[str, Any], limits: Limits) -> Array:
    """What each row pays to become the other. It is NaN if a change is not allowed at any price."""
    difference = np.nan_to_num(others - rows)
    price_down, price_up = np.array(table["price"], dtype=float)  # None becomes NaN
    price_down[limits.may_fall * limits.share == 0] = np.nan
    price_up[limits.may_rise * limits.share == 0] = np.nan
    price = np.where(difference > 0, price_up, price_down)
    paid = np.where(limits.is_text, 0, price * np.abs(difference))
    paid += np.where(limits.is_frozen, np.nan, np.array(table["fee"], dtype=float))
    for k, codes in table["choices"]:
        paid[~np.isin(others[:, k], codes), k] = np.nan
    return np.asarray(np.where(difference != 0, paid, 0).sum(axis=1))


def gaps_under_norm(
    X: Array, i: Array, j: Array, radius: float, units: Array, limits: Limits, norm: str
) -> Array:
    """The distance left between rows i and j under l0, l1 or l2, where their radii add up."""
    difference = np.nan_to_num(X[j] - X[i])
    # Two different texts are 1 apart.
    distances = np.where(limits.is_text, difference != 0, in_units(np.abs(difference), units))
    can_change = limits.share > 0  # under these norms a share is 0 or 1
    if norm == "l0":
        can_change |= limits.is_text & ~limits.is_frozen
    n_movers = np.count_nonzero([limits.is_mover[i], limits.is_mover[j]], axis=0)
    changeable = shortened(distances * can_change, norm, n_movers[:, None] * radius)
    unchangeable = length(distances * ~can_change)
    return np.asarray(np.hypot(changeable, unchangeable))


def shortened(distances: Array, norm: str, radii: Array) -> Array:
    """The least Euclidean length of each row of |x_i - x_j| after a move of its radius."""
    if norm == "l2":
        return np.asarray(np.maximum(length(distances) - radii[:, 0], 0))
    largest_first = np.sort(distances, axis=1)[:, ::-1]
    ranks = np.arange(distances.shape[1])
    if norm == "l0":  # the largest entries are closed altogether
        return length(largest_first * (ranks >= radii))
    # Under l1 the best move cuts the largest entries down to one level. Cutting the k largest
    # gives the level (their sum - radius) / k, and the true level is the highest of those.
    levels = (np.cumsum(largest_first, axis=1) - radii) / (ranks + 1)
    level = np.maximum(levels.max(axis=1, keepdims=True), 0)
    return length(np.minimum(distances, level))


def in_units(distances: Array, units: Array) -> Array:
    """The distances in the budget's units. One that is above 0 never underflows to 0."""
    return np.asarray(np.maximum(distances / units, np.minimum(distances, 1e-300)))


def length(distances: Array) -> Array:
    """The Euclidean length of each row, computed so that no square underflows or overflows."""
    largest = np.maximum(distances.max(axis=1), 1e-300)
    return np.asarray(largest * np.linalg.norm(distances / largest[:, None], axis=1))


# Hashes, and tests of single fields.


def fingerprint(X: Array, y: Array) -> str:
    """A hash of the values and of which rows share a label, whatever the labels are called."""
    _, first_row_of_class, codes = np.unique(y, return_index=True, return_inverse=True)
    shape_and_labels = np.append(X.shape, first_row_of_class[codes])
    digest = hashlib.sha256(shape_and_labels.astype("<i8").tobytes())
    step = 2**16 // X.shape[1] + 1
    for start in range(0, len(X), step):
        rows = X[start : start + step] + 0.0  # -0.0 becomes 0.0
        digest.update(np.ascontiguousarray(rows, "<f8").data)
    return digest.hexdigest()


def seal(proof: Proof) -> str:
    """A hash of the claim and of the arrays."""
    digest = hashlib.sha256(str(proof["claim"]).encode())
    for name in ("pairs", "mass", "weight", "units"):
        digest.update(proof[name].astype("<f8").tobytes())
    return digest.hexdigest()


def is_amounts(values: Array, count: int) -> bool:
    """Whether `values` holds `count` finite float64 numbers, none of them negative."""
    is_doubles = values.dtype.kind == "f" and values.itemsize == 8 and values.shape == (count,)
    return is_doubles and bool((np.isfinite(values) & (values >= 0)).all())


def is_number(field: Any) -> bool:
    return type(field) in (int, float) and abs(field) < 1e308


def is_share(field: Any) -> bool:
    return is_number(field) and 0 <= field <= 1


def is_price(field: Any) -> bool:
    """Whether the field is a number of 0 or more, or None for a change that is not allowed."""
    return field is None or (is_number(field) and field >= 0)


def is_list(field: Any, count: int) -> bool:
    return type(field) is list and len(field) == count


def are_positions(field: Any, count: int) -> bool:
    """Whether the field is a list of whole numbers from 0 to count - 1."""
    return type(field) is list and all(type(k) is int and 0 <= k < count for k in field)


def need(holds: object, reason: str) -> None:
    """Reject the proof, with this reason, unless the condition holds."""
    if not holds:
        raise ValueError(reason)
