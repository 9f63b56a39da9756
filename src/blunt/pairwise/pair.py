"""The gap between two rows, in float64. Everything that is reported rests on these kernels."""

import math
from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.norms.l1 import l1_threshold
from blunt.budgets.norms.l2 import length_between

L1, L2, LINF = range(3)
_CODES = {"l1": L1, "l2": L2, "linf": LINF}


class Rules(NamedTuple):
    """What the kernels need of a budget. Plain rows need only the first three fields."""

    norm: int
    reach: float  # of two rows together
    inverse_scale: Floats  # (columns,)
    plain: bool = True
    one: float = 0.0  # the distance between two texts, or a value and a missing cell
    text: Flags = np.empty(0, dtype=bool)
    up: Floats = np.empty(0)  # under linf, in the column's own units; otherwise 1 if it moves
    down: Floats = np.empty(0)
    left_mobile: Floats = np.empty(0)  # (left rows,) 1 or 0
    right_mobile: Floats = np.empty(0)


def gap_rules(budget: FittedBudget, unit: float = 1.0) -> Rules:
    """For gaps between the budget's rows, in multiples of `unit`."""
    # In a unit of the data's width, a reach past twice the number of columns closes all.
    reach = min(2 * budget.radius / unit, 4.0 * len(budget.units))
    norm, inverse_scale = _CODES[budget.norm_name], budget.inverse_scale / unit
    if budget.is_plain:
        return Rules(norm, reach, inverse_scale)
    down, up = budget.steps if norm == LINF else (budget.share, budget.share)
    mobile = budget.mobile.astype(np.float64)
    return Rules(
        norm, reach, inverse_scale, False, 1 / unit, budget.data.text, up, down, mobile, mobile
    )


def shared_gaps(points: Floats, rules: Rules, i: Indices, j: Indices) -> Floats:
    """The gap of each pair (points[i], points[j]), on all threads."""
    gaps = np.empty(len(i))

    def fill(part: slice) -> None:
        gaps[part] = listed_gaps(points, points, rules, i[part], j[part])

    in_parts(fill, len(i), points.shape[1] + 20)
    return gaps


def distances(budget: FittedBudget, i: Indices, j: Indices) -> Floats:
    """The Euclidean distance between rows i and j, in the budget's units."""
    return shared_gaps(budget.points, gap_rules(budget.at_rest()), i, j)


@jit
def pair_gap(left: Floats, right: Floats, i: int, j: int, rules: Rules, work: Floats) -> float:
    """The Euclidean distance left once left[i] and right[j] have moved towards each other."""
    a, b, inverse_scale = left[i], right[j], rules.inverse_scale
    if not rules.plain:
        return _table_gap(a, b, rules.left_mobile[i], rules.right_mobile[j], rules, work)
    for k in range(len(a)):
        work[k] = _scaled(abs(b[k] - a[k]), inverse_scale[k])
    return _shortened(work, rules.norm, rules.reach)


@jit
def _scaled(size: float, inverse_scale: float) -> float:
    """Never 0 by underflow, which would let different rows meet."""
    return max(size * inverse_scale, min(size, 1e-300))


@jit
def _shortened(sizes: Floats, norm: int, reach: float) -> float:
    if norm == L2:
        return max(0.0, length_between(sizes, 0.0, np.inf) - reach)
    if norm == LINF:
        return length_between(sizes, reach, np.inf)
    if norm == L1:
        return length_between(sizes, 0.0, l1_threshold(sizes, reach))
    raise ValueError("this norm has no gap")


@jit
def _table_gap(
    a: Floats, b: Floats, a_mobile: float, b_mobile: float, rules: Rules, work: Floats
) -> float:
    text, up, down, inverse_scale = rules.text, rules.up, rules.down, rules.inverse_scale
    # What the norm can shorten fills `work` from the front, and what remains from the back.
    front, back = 0, len(a)
    for k in range(len(a)):
        apart = b[k] - a[k]
        if text[k] or np.isnan(apart):
            size = 0.0 if apart == 0 or (np.isnan(a[k]) and np.isnan(b[k])) else rules.one
        elif rules.norm == LINF:
            mine, theirs = (up[k], down[k]) if apart > 0 else (down[k], up[k])
            size = _scaled(
                max(abs(apart) - (a_mobile * mine + b_mobile * theirs), 0.0), inverse_scale[k]
            )
        elif up[k] > 0:
            work[front] = _scaled(abs(apart), inverse_scale[k])
            front += 1
            continue
        else:
            size = _scaled(abs(apart), inverse_scale[k])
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
