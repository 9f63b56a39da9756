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
    reach: float  # the radii of two rows together
    inverse_scale: Floats  # (columns,)
    plain: bool = True
    one: float = 0.0  # the distance between two texts, or a value and a missing cell
    text: Flags = np.empty(0, dtype=bool)  # (columns,)
    # (columns,) Under linf, the longest step in the column's own units. Under cost, the price.
    # Under the other norms, 1 if the column may change and 0 if not.
    up: Floats = np.empty(0)
    down: Floats = np.empty(0)
    left_mobile: Floats = np.empty(0)  # (left rows,) 1 if the row may move, and 0 if not
    right_mobile: Floats = np.empty(0)
    fee: Floats = np.empty(0)  # (columns,) under cost
    # The rest depends on a cell's own value or on its row.
    shares: Floats = np.empty((0, 0))  # (3, columns) relative steps down and up, and 1 if whole
    barred: Flags = np.empty((0, 0), dtype=bool)  # (columns, codes) text that no row may change to
    # (rows, rules) for a floor, which rows obey each rule that some row breaks
    obeys: Flags = np.empty((0, 0), dtype=bool)

    def for_boxes(self, mobile: Floats) -> "GapSpec":
        """For two boxes of rows, without the limits that depend on a row's own values."""
        defaults = GapSpec._field_defaults
        return self._replace(
            left_mobile=mobile,
            right_mobile=mobile,
            shares=defaults["shares"],
            barred=defaults["barred"],
            obeys=defaults["obeys"],
        )


def power_of_two_above(width: float) -> float:
    """A unit for gaps in data of this width. Dividing by a power of two rounds nothing."""
    _, exponent = np.frexp(width)
    return float(2.0**exponent)


def gap_spec(budget: FittedBudget, unit: float = 1.0) -> GapSpec:
    """For gaps between the budget's rows, in multiples of `unit`."""
    # `unit` is about the data's width, so a longer reach than this would close nothing more.
    reach = min(2 * budget.radius / unit, 4.0 * len(budget.units))
    norm = _CODES[budget.norm_name]
    inverse_scale = budget.inverse_scale / unit
    if budget.is_plain:
        return GapSpec(norm, reach, inverse_scale)
    down, up = budget.max_move if norm == LINF else budget.radius_shares
    mobile = budget.mobile.astype(np.float64)
    spec = GapSpec(
        norm=norm,
        reach=reach,
        inverse_scale=inverse_scale,
        plain=False,
        one=1 / unit,
        text=budget.data.text,
        up=up,
        down=down,
        left_mobile=mobile,
        right_mobile=mobile,
    )
    if isinstance(budget, PricedBudget):
        return _priced(budget, spec)
    if norm == LINF and budget.relative.any():
        shares = np.vstack([budget.radius * budget.open_shares * budget.relative, budget.integer])
        return spec._replace(shares=shares)
    return spec


def _priced(budget: PricedBudget, spec: GapSpec) -> GapSpec:
    """The spec with the fields that l0 and cost budgets set in their own way."""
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
    a = left[i]
    b = right[j]
    inverse_scale = spec.inverse_scale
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
    """A size in the budget's units. It never underflows to 0, which would let two rows meet."""
    return max(size * inverse_scale, min(size, 1e-300))


@jit
def shortened(sizes: Floats, norm: int, reach: float) -> float:
    """The least Euclidean length of `sizes` after a move of `reach`. It may overwrite them."""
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
    unspent = spec.reach / 2
    for k in range(len(a)):
        if a[k] == b[k] or (np.isnan(a[k]) and np.isnan(b[k])):
            continue
        apart = b[k] - a[k]
        codes = spec.barred.shape[1]
        if spec.text[k] and b[k] < codes and spec.barred[k, int(b[k])]:
            return False
        unspent -= spec.fee[k] + (spec.up[k] * apart if apart > 0 else -spec.down[k] * apart)
        if not (mobile > 0 and unspent >= 0):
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
    """`pair_gap` for rows that are not plain: with text, missing cells or limits by column."""
    text = spec.text
    up = spec.up
    down = spec.down
    inverse_scale = spec.inverse_scale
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
            a_step, b_step = (up[k], down[k]) if apart > 0 else (down[k], up[k])
            if len(shares) and shares[0, k] + shares[1, k] > 0:
                a_way = 1 if apart > 0 else 0  # up or down, and b goes the other way
                a_step = _relative_step(a[k], shares[a_way, k], shares[2, k])
                b_step = _relative_step(b[k], shares[1 - a_way, k], shares[2, k])
            closed = a_mobile * a_step + b_mobile * b_step
            size = scaled(max(abs(apart) - closed, 0.0), inverse_scale[k])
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
    gaps = np.empty(len(i))
    work = np.empty(left.shape[1])
    for p in range(len(i)):
        gaps[p] = pair_gap(left, right, i[p], j[p], spec, work)
    return gaps
