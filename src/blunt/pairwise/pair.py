"""The gap between two rows, in float64. Everything that is reported rests on these kernels."""

import math
from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.limits import WHOLE
from blunt.budgets.norms.l1 import l1_threshold
from blunt.budgets.norms.l2 import length_between
from blunt.budgets.priced import PricedBudget

L1, L2, LINF, L0, COST = range(5)
_CODES = {"l1": L1, "l2": L2, "linf": LINF, "l0": L0, "cost": COST}


class GapSpec(NamedTuple):
    """What the kernels need of a budget. Plain rows need only the first three fields."""

    norm: int
    reach: float  # of two rows together
    inverse_scale: Floats  # (columns,)
    plain: bool = True
    one: float = 0.0  # the distance between two texts, or a value and a missing cell
    text: Flags = np.empty(0, dtype=bool)
    # Under linf a step in the column's own units, under cost a price; otherwise 1 if it moves.
    up: Floats = np.empty(0)
    down: Floats = np.empty(0)
    left_mobile: Floats = np.empty(0)  # (left rows,) 1 or 0
    right_mobile: Floats = np.empty(0)
    fee: Floats = np.empty(0)  # (columns,) under cost
    # What depends on a cell's own value. Without these, a gap is a bound for a box of rows.
    shares: Floats = np.empty((0, 0))  # (3, columns) relative steps down and up, and 1 if whole
    barred: Flags = np.empty((0, 0), dtype=bool)  # (columns, codes) the text that is no choice
    # (rows, rules) for a floor, which rows obey each rule that some row breaks
    obeys: Flags = np.empty((0, 0), dtype=bool)

    def for_boxes(self, mobile: Floats) -> "GapSpec":
        none = GapSpec(0, 0, mobile)
        return self._replace(
            left_mobile=mobile,
            right_mobile=mobile,
            shares=none.shares,
            barred=none.barred,
            obeys=none.obeys,
        )


def gap_spec(budget: FittedBudget, unit: float = 1.0) -> GapSpec:
    """For gaps between the budget's rows, in multiples of `unit`."""
    # In a unit of the data's width, a reach past twice the number of columns closes all.
    reach = min(2 * budget.radius / unit, 4.0 * len(budget.units))
    norm, inverse_scale = _CODES[budget.norm_name], budget.inverse_scale / unit
    if budget.is_plain:
        return GapSpec(norm, reach, inverse_scale)
    down, up = budget.max_move if norm == LINF else budget.radius_shares
    mobile = budget.mobile.astype(np.float64)
    spec = GapSpec(
        norm, reach, inverse_scale, False, 1 / unit, budget.data.text, up, down, mobile, mobile
    )
    if isinstance(budget, PricedBudget):
        return _priced(budget, spec)
    if norm == LINF and budget.relative.any():
        shares = np.vstack([budget.radius * budget.open_shares * budget.relative, budget.integer])
        return spec._replace(shares=shares)
    return spec


def _priced(budget: PricedBudget, spec: GapSpec) -> GapSpec:
    if spec.norm == L0:
        changes = np.isfinite(budget.fees).astype(np.float64)
        cells = min(budget.costs.total, len(changes))
        return spec._replace(reach=2.0 * cells, up=changes, down=changes)
    codes = max((len(budget.data.levels[k]) for k in budget.choices), default=0)
    barred = np.zeros((len(budget.fees), codes), dtype=bool)
    for k, allowed in budget.choices.items():
        barred[k] = ~np.isin(np.arange(codes), allowed)
    down, up = budget.prices
    return spec._replace(reach=2 * budget.radius, up=up, down=down, fee=budget.fees, barred=barred)


def shared_gaps(points: Floats, spec: GapSpec, i: Indices, j: Indices) -> Floats:
    """The gap of each pair (points[i], points[j]), on all threads."""
    gaps = np.empty(len(i))

    def fill(part: slice) -> None:
        gaps[part] = listed_gaps(points, points, spec, i[part], j[part])

    in_parts(fill, len(i), points.shape[1] + 20)
    return gaps


def distances(budget: FittedBudget, i: Indices, j: Indices) -> Floats:
    """The Euclidean distance between rows i and j, in the budget's units."""
    return shared_gaps(budget.points, gap_spec(budget.at_rest()), i, j)


@jit
def pair_gap(left: Floats, right: Floats, i: int, j: int, spec: GapSpec, work: Floats) -> float:
    """The Euclidean distance left once left[i] and right[j] have moved towards each other.

    Under a cost it is only 0 if they meet, and 1 if not. It is also 1 if a rule keeps them apart.
    """
    for rule in range(spec.obeys.shape[1]):
        left_obeys, right_obeys = spec.obeys[i, rule], spec.obeys[j, rule]
        if left_obeys != right_obeys and (
            spec.left_mobile[i] if left_obeys else spec.right_mobile[j]
        ):
            return 1.0  # the row that moves is bound by a rule that the other one breaks
    a, b, inverse_scale = left[i], right[j], spec.inverse_scale
    if spec.norm == COST:
        is_bought = _can_afford(a, b, spec.left_mobile[i], spec)
        return 0.0 if is_bought or _can_afford(b, a, spec.right_mobile[j], spec) else 1.0
    if not spec.plain:
        return _table_gap(a, b, spec.left_mobile[i], spec.right_mobile[j], spec, work)
    for k in range(len(a)):
        work[k] = scaled(abs(b[k] - a[k]), inverse_scale[k])
    return shortened(work, spec.norm, spec.reach)


@jit
def scaled(size: float, inverse_scale: float) -> float:
    """Never 0 by underflow, which would let different rows meet."""
    return max(size * inverse_scale, min(size, 1e-300))


@jit
def shortened(sizes: Floats, norm: int, reach: float) -> float:
    if norm == L2:
        return max(0.0, length_between(sizes, 0.0, np.inf) - reach)
    if norm == LINF:
        return length_between(sizes, reach, np.inf)
    if norm == L1:
        return length_between(sizes, 0.0, l1_threshold(sizes, reach))
    if norm == L0:
        for _ in range(min(int(reach), len(sizes))):
            largest = 0
            for k in range(1, len(sizes)):
                largest = k if sizes[k] > sizes[largest] else largest
            sizes[largest] = 0.0
        return length_between(sizes, 0.0, np.inf)
    raise ValueError("this norm has no gap")


@jit
def _can_afford(a: Floats, b: Floats, mobile: float, spec: GapSpec) -> bool:
    """Whether row a can become row b."""
    left = spec.reach / 2
    for k in range(len(a)):
        if a[k] == b[k] or (np.isnan(a[k]) and np.isnan(b[k])):
            continue
        apart, codes = b[k] - a[k], spec.barred.shape[1]
        if spec.text[k] and b[k] < codes and spec.barred[k, int(b[k])]:
            return False
        left -= spec.fee[k] + (spec.up[k] * apart if apart > 0 else -spec.down[k] * apart)
        if not (mobile > 0 and left >= 0):
            return False
    return True


@jit
def _relative_step(value: float, share: float, whole: float) -> float:
    step = share * abs(value)
    return float(np.floor(step * WHOLE)) if whole else step


@jit
def _table_gap(
    a: Floats, b: Floats, a_mobile: float, b_mobile: float, spec: GapSpec, work: Floats
) -> float:
    text, up, down, inverse_scale = spec.text, spec.up, spec.down, spec.inverse_scale
    shares = spec.shares
    # What the norm can shorten fills `work` from the front, and what remains from the back.
    front, back = 0, len(a)
    for k in range(len(a)):
        apart = b[k] - a[k]
        if text[k] or np.isnan(apart):
            size = 0.0 if apart == 0 or (np.isnan(a[k]) and np.isnan(b[k])) else spec.one
            if spec.norm == L0 and text[k] and up[k] > 0:
                work[front] = size
                front += 1
                continue
        elif spec.norm == LINF:
            mine, theirs = (up[k], down[k]) if apart > 0 else (down[k], up[k])
            if len(shares) and shares[0, k] + shares[1, k] > 0:
                mine = _relative_step(a[k], shares[int(apart > 0), k], shares[2, k])
                theirs = _relative_step(b[k], shares[int(apart <= 0), k], shares[2, k])
            size = scaled(
                max(abs(apart) - (a_mobile * mine + b_mobile * theirs), 0.0), inverse_scale[k]
            )
        elif up[k] > 0:
            work[front] = scaled(abs(apart), inverse_scale[k])
            front += 1
            continue
        else:
            size = scaled(abs(apart), inverse_scale[k])
        back -= 1
        work[back] = size
    normed = shortened(work[:front], spec.norm, spec.reach / 2 * (a_mobile + b_mobile))
    return math.hypot(normed, length_between(work[back:], 0.0, np.inf))


@jit
def listed_gaps(left: Floats, right: Floats, spec: GapSpec, i: Indices, j: Indices) -> Floats:
    gaps, work = np.empty(len(i)), np.empty(left.shape[1])
    for p in range(len(i)):
        gaps[p] = pair_gap(left, right, i[p], j[p], spec, work)
    return gaps
