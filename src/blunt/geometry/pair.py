"""The gap between two rows, in float64. Everything that is reported rests on these kernels."""

import math
from typing import NamedTuple

import numpy as np

from blunt._jit import jit, jit_fastmath
from blunt._types import Flags, Floats, Indices

L1, L2, LINF = range(3)  # positions in budget.NORMS


class Rules(NamedTuple):
    """What the kernels need of a budget. Plain rows need only the first three fields."""

    norm: int
    reach: float  # of two rows together
    stretch: Floats  # (columns,)
    plain: bool = True
    one: float = 0.0  # the distance between two texts, or a value and a missing cell
    text: Flags = np.empty(0, dtype=bool)
    up: Floats = np.empty(0)  # under linf, in the column's own units; otherwise 1 if it moves
    down: Floats = np.empty(0)
    left_mobile: Floats = np.empty(0)  # (left rows,) 1 or 0
    right_mobile: Floats = np.empty(0)


@jit
def pair_gap(left: Floats, right: Floats, i: int, j: int, rules: Rules, work: Floats) -> float:
    """The Euclidean distance left once left[i] and right[j] have moved towards each other."""
    a, b, stretch = left[i], right[j], rules.stretch
    if not rules.plain:
        return _table_gap(a, b, rules.left_mobile[i], rules.right_mobile[j], rules, work)
    for k in range(len(a)):
        work[k] = _scaled(abs(b[k] - a[k]), stretch[k])
    return _shortened(work, rules.norm, rules.reach)


@jit
def _scaled(size: float, stretch: float) -> float:
    """Never 0 by underflow, which would let different rows meet."""
    return max(size * stretch, min(size, 1e-300))


@jit
def _shortened(sizes: Floats, norm: int, reach: float) -> float:
    if norm == L2:
        return max(0.0, length_between(sizes, 0.0, np.inf) - reach)
    if norm == LINF:
        return length_between(sizes, reach, np.inf)
    return length_between(sizes, 0.0, l1_threshold(sizes, reach))


@jit
def _table_gap(
    a: Floats, b: Floats, a_mobile: float, b_mobile: float, rules: Rules, work: Floats
) -> float:
    text, up, down, stretch = rules.text, rules.up, rules.down, rules.stretch
    # What the norm can shorten fills `work` from the front, and what remains from the back.
    front, back = 0, len(a)
    for k in range(len(a)):
        apart = b[k] - a[k]
        if text[k] or np.isnan(apart):
            size = 0.0 if apart == 0 or (np.isnan(a[k]) and np.isnan(b[k])) else rules.one
        elif rules.norm == LINF:
            mine, theirs = (up[k], down[k]) if apart > 0 else (down[k], up[k])
            size = _scaled(max(abs(apart) - (a_mobile * mine + b_mobile * theirs), 0.0), stretch[k])
        elif up[k] > 0:
            work[front] = _scaled(abs(apart), stretch[k])
            front += 1
            continue
        else:
            size = _scaled(abs(apart), stretch[k])
        back -= 1
        work[back] = size
    normed = _shortened(work[:front], rules.norm, rules.reach / 2 * (a_mobile + b_mobile))
    return math.hypot(normed, length_between(work[back:], 0.0, np.inf))


@jit
def listed_gaps(left: Floats, right: Floats, rules: Rules, i: Indices, j: Indices) -> Floats:
    gaps, work = np.empty(len(i)), np.empty(left.shape[1])
    for p in range(len(i)):
        gaps[p] = pair_gap(left, right, i[p], j[p], rules, work)
    return gaps


@jit
def length_between(sizes: Floats, low: float, high: float) -> float:
    """The Euclidean length of what lies between `low` and `high` in each entry."""
    squares, plain_sum = _squares_between(sizes, low, high)
    if squares > 1e-280 or plain_sum == 0:
        return float(np.sqrt(squares))
    # Squares this small underflow, and rows that differ must never seem to meet.
    total = 0.0
    for size in sizes:
        total += (max(min(size, high) - low, 0.0) / plain_sum) ** 2
    return float(plain_sum * np.sqrt(total))


@jit_fastmath
def _squares_between(sizes: Floats, low: float, high: float) -> tuple[float, float]:
    squares, total = 0.0, 0.0
    for k in range(len(sizes)):
        part = max(min(sizes[k], high) - low, 0.0)
        squares += part * part
        total += part
    return squares, total


@jit
def l1_threshold(sizes: Floats, reach: float) -> float:
    """The least t >= 0 with sum(max(0, sizes - t)) <= reach."""
    # Newton's method on a convex, piecewise linear function: it rises to the root and stops there.
    threshold, previous_count = 0.0, -1.0
    while True:
        excess, count = _above(sizes, threshold)
        if excess <= reach or count == previous_count:
            return threshold
        threshold += (excess - reach) / count
        previous_count = count


@jit_fastmath
def _above(sizes: Floats, threshold: float) -> tuple[float, float]:
    excess, count = 0.0, 0.0
    for k in range(len(sizes)):
        excess += max(sizes[k] - threshold, 0.0)
        count += 1.0 if sizes[k] > threshold else 0.0
    return excess, count
