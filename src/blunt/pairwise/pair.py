"""The exact gap between two rows, in float64. Every reported bound rests on these kernels.

The *gap* of two rows is the Euclidean distance that is left once they have moved towards each other
as far as the budget allows. Rows with a gap of 0 *meet*.
"""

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
# The rows of `GapSpec.relative`.
_DOWN, _UP, _IS_WHOLE = range(3)


class GapSpec(NamedTuple):
    """A budget in the form that the gap kernels read.

    Rows are *plain* if they have no text, no missing cells and no limits by column or class. Plain
    rows need only the first three fields.
    """

    norm: int  # one of L1, L2, LINF, L0 and COST
    reach: float  # twice the radius, which is how much two moving rows can close between them
    inverse_scale: Floats  # (columns,) turns a difference in a column into the gaps' unit
    plain: bool = True
    mismatch: float = 0.0  # the distance between two texts, or a value and a missing cell
    text: Flags = np.empty(0, dtype=bool)  # (columns,) which columns hold codes of text
    # (columns,) The limits on raising and on lowering a cell. Under linf they are the longest move
    # in the column's own units, and under cost the price for each unit. Under the other norms they
    # are 1 if the column may change, and 0 if not.
    up: Floats = np.empty(0)
    down: Floats = np.empty(0)
    left_mobile: Floats = np.empty(0)  # (left rows,) 1 if the row may move, and 0 if not
    right_mobile: Floats = np.empty(0)
    fee: Floats = np.empty(0)  # (columns,) under cost, what any change in the column costs

    # The remaining limits depend on a cell's own value or on its row.
    # (3, columns) the share of its own size by which a cell may fall or rise, and 1 if it is whole
    relative: Floats = np.empty((0, 0))
    barred: Flags = np.empty((0, 0), dtype=bool)  # (columns, codes) text that no row may change to
    # (rows, rules) for a floor, which rows obey each rule that some row breaks
    obeys: Flags = np.empty((0, 0), dtype=bool)

    def for_boxes(self, mobile: Floats) -> "GapSpec":
        """The spec for one left and one right row that stand for two bounding boxes.

        `mobile` is 1 or 0 for each of the two. The tables that depend on a row's own values are
        left out.
        """
        defaults = GapSpec._field_defaults
        return self._replace(
            left_mobile=mobile,
            right_mobile=mobile,
            relative=defaults["relative"],
            barred=defaults["barred"],
            obeys=defaults["obeys"],
        )


def power_of_two_above(width: float) -> float:
    """The next power of two above `width`. As a unit for gaps, it divides with no rounding."""
    _, exponent = np.frexp(width)
    return float(2.0**exponent)


def gap_spec(budget: FittedBudget, unit: float = 1.0) -> GapSpec:
    """The spec for gaps between the budget's rows, measured in multiples of `unit`."""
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
        mismatch=1 / unit,
        text=budget.data.text,
        up=up,
        down=down,
        left_mobile=mobile,
        right_mobile=mobile,
    )
    if isinstance(budget, PricedBudget):
        return _priced(budget, spec)
    if norm == LINF and budget.relative.any():
        shares = budget.radius * budget.open_shares * budget.relative
        return spec._replace(relative=np.vstack([shares, budget.integer]))
    return spec


def _priced(budget: PricedBudget, spec: GapSpec) -> GapSpec:
    """The spec with the fields that l0 and cost budgets set in their own way."""
    if spec.norm == L0:
        can_change = np.isfinite(budget.fees).astype(np.float64)
        max_cells = min(budget.costs.total, len(can_change))
        return spec._replace(reach=2.0 * max_cells, up=can_change, down=can_change)
    n_codes = max((len(budget.data.levels[k]) for k in budget.choices), default=0)
    barred = np.zeros((len(budget.fees), n_codes), dtype=bool)
    for k, allowed in budget.choices.items():
        barred[k] = ~np.isin(np.arange(n_codes), allowed)
    down, up = budget.prices
    return spec._replace(reach=2 * budget.radius, up=up, down=down, fee=budget.fees, barred=barred)


def shared_gaps(points: Floats, spec: GapSpec, i: Indices, j: Indices) -> Floats:
    """The gap of each pair (points[i], points[j]). The pairs are shared among the threads."""
    gaps = np.empty(len(i))

    def fill(part: slice) -> None:
        gaps[part] = _listed_gaps(points, points, spec, i[part], j[part])

    in_parts(fill, len(i), points.shape[1] + 20)
    return gaps


def distances(budget: FittedBudget, i: Indices, j: Indices) -> Floats:
    """The Euclidean distance between rows i and j, in the budget's units."""
    return shared_gaps(budget.points, gap_spec(budget.at_rest()), i, j)


@jit
def pair_gap(left: Floats, right: Floats, i: int, j: int, spec: GapSpec, work: Floats) -> float:
    """The Euclidean distance that remains once left[i] and right[j] have moved towards each other.

    Under a cost budget the result is 0 if the rows meet, and 1 if not. It is also 1 if a rule keeps
    them apart. `work` is scratch space with an entry for each column.
    """
    for rule in range(spec.obeys.shape[1]):
        left_obeys = spec.obeys[i, rule]
        right_obeys = spec.obeys[j, rule]
        if left_obeys != right_obeys and (
            spec.left_mobile[i] if left_obeys else spec.right_mobile[j]
        ):
            return 1.0  # the row that moves is bound by a rule that the other one breaks
    a = left[i]
    b = right[j]
    inverse_scale = spec.inverse_scale
    if spec.norm == COST:
        if _can_afford(a, b, spec.left_mobile[i], spec):
            return 0.0
        return 0.0 if _can_afford(b, a, spec.right_mobile[j], spec) else 1.0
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
    """Whether row a can pay to become row b. If `mobile` is 0, the rows must already be equal."""
    unspent = spec.reach / 2
    for k in range(len(a)):
        if a[k] == b[k] or (np.isnan(a[k]) and np.isnan(b[k])):
            continue
        apart = b[k] - a[k]
        n_codes = spec.barred.shape[1]
        if spec.text[k] and b[k] < n_codes and spec.barred[k, int(b[k])]:
            return False
        price = spec.up[k] * apart if apart > 0 else -spec.down[k] * apart
        unspent -= spec.fee[k] + price
        if not (mobile > 0 and unspent >= 0):
            return False
    return True


@jit
def _relative_step(value: float, share: float, is_whole: float) -> float:
    """How far a cell may move if its limit is a share of its own size."""
    step = share * abs(value)
    return float(np.floor(step * WHOLE)) if is_whole else step


@jit
def _table_gap(
    a: Floats, b: Floats, a_mobile: float, b_mobile: float, spec: GapSpec, work: Floats
) -> float:
    """`pair_gap` for rows that are not plain: with text, missing cells or limits by column."""
    text = spec.text
    up = spec.up
    down = spec.down
    inverse_scale = spec.inverse_scale
    relative = spec.relative
    # Differences that share the norm's budget fill `work` from the front. Those whose final size
    # is already known fill it from the back.
    front = 0
    back = len(a)
    for k in range(len(a)):
        apart = b[k] - a[k]
        if text[k] or np.isnan(apart):
            size = 0.0 if apart == 0 or (np.isnan(a[k]) and np.isnan(b[k])) else spec.mismatch
            if spec.norm == L0 and text[k] and up[k] > 0:
                work[front] = size
                front += 1
                continue
        elif spec.norm == LINF:
            a_step = up[k] if apart > 0 else down[k]
            b_step = down[k] if apart > 0 else up[k]
            if len(relative) and relative[_DOWN, k] + relative[_UP, k] > 0:
                a_direction = _UP if apart > 0 else _DOWN
                b_direction = _DOWN if apart > 0 else _UP
                a_step = _relative_step(a[k], relative[a_direction, k], relative[_IS_WHOLE, k])
                b_step = _relative_step(b[k], relative[b_direction, k], relative[_IS_WHOLE, k])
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
def _listed_gaps(left: Floats, right: Floats, spec: GapSpec, i: Indices, j: Indices) -> Floats:
    """The gap of each pair (left[i], right[j]), on this thread."""
    gaps = np.empty(len(i))
    work = np.empty(left.shape[1])
    for p in range(len(i)):
        gaps[p] = pair_gap(left, right, i[p], j[p], spec, work)
    return gaps
