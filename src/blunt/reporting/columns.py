"""What the attacker may do to each column, in words."""

from typing import NamedTuple

import numpy as np

from blunt._names import listing
from blunt.budgets.actions import Action
from blunt.budgets.fitted import FittedBudget
from blunt.reporting.study import Study

_COLUMNS_LISTED = 200
_ANY_AMOUNT = 1e15  # a move this large counts as unlimited
_DIGITS = 3  # significant digits


class Ability(NamedTuple):
    """A line of the page's table of columns."""

    column: str
    words: str  # what the attacker may do to the column
    values: str  # the values that the column has in the data


def abilities(study: Study, budget: FittedBudget) -> list[Ability]:
    """What the attacker may do to each column, with the columns that can change first."""
    data = budget.data
    derived = data.structure.derived if data.structure else {}
    table = []
    changing_first = np.argsort(~budget.ties.changing, kind="stable")
    for k in changing_first[:_COLUMNS_LISTED].tolist():
        name = study.column_name(k)
        if k in derived:
            table.append(Ability(name, f"only through {derived[k].text}", ""))
        elif budget.ignore[k]:
            table.append(Ability(name, "nothing: it is no feature", ""))
        elif not data.implied[k]:
            table.append(Ability(name, _ability_in_words(budget, k), _values_in_words(budget, k)))
    return table


def _number(value: float) -> str:
    """A number with three significant digits, or with all its whole digits from 1,000 up."""
    if np.isnan(value):
        return "missing"
    if 10**_DIGITS <= abs(value) < _ANY_AMOUNT:
        return f"{value:,.0f}"
    return f"{value:,.{_DIGITS}g}"


def _values_in_words(budget: FittedBudget, k: int) -> str:
    """The range of column `k` in the data, or for text the number of its values."""
    if budget.text[k]:
        count = len(budget.data.levels[k])
        return "1 text" if count == 1 else f"{count:,} texts"
    low, high = budget.data.extent
    if low[k] == high[k]:
        return f"always {_number(low[k])}"
    return f"{_number(low[k])} to {_number(high[k])}"


def _ability_in_words(budget: FittedBudget, k: int) -> str:
    """Every way in which column `k` can change, with the rules that the change must keep."""
    ways = []
    if budget.changing[k] and (own_move := _own_move(budget, k)):
        ways.append(own_move)
    for action in budget.actions:
        if k in action.columns and action.fee <= budget.costs.total:
            ways.append(f"{_action_in_words(action, k)} by the action {action.name!r}")
    if not ways:
        return "nothing"
    words = "; or ".join(ways)
    rules = [repr(rule.text) for rule in budget.rules if budget.ties.inputs_of(rule.columns)[k]]
    return f"{words}, keeping {' and '.join(rules)}" if rules else words


def _own_move(budget: FittedBudget, k: int) -> str | None:
    """How column `k` can change without an action, in words, or None if it cannot."""
    if not budget.text[k]:
        return _numeric_move(budget, k)
    levels = budget.data.levels[k]
    if k in budget.choices:
        return f"set it to {listing([levels[code] for code in budget.choices[k]])}"
    return "set it to any of its texts" if len(levels) > 1 else None


def _numeric_move(budget: FittedBudget, k: int) -> str | None:
    """How far the numeric column `k` can fall and rise, in words, or None if it cannot move."""
    least, most = budget.bounds[:, k]
    low, high = (end[k] for end in budget.data.extent)
    # No row can move further than from one end of the data to the opposite bound.
    room_down = max(high - least, 0)
    room_up = max(most - low, 0)
    down, up = (np.inf, np.inf) if budget.free[k] else budget.max_move[:, k]
    if budget.integer[k]:
        room_down, room_up = np.floor([room_down, room_up])
    falls = min(down, room_down) > 0
    rises = min(up, room_up) > 0
    if not falls and not rises:
        return None
    # A relative move depends on the cell. Even if the largest reaches the bound, others may not.
    is_absolute = budget.free[k] or not budget.relative[k]
    falls_freely = is_absolute and down >= min(room_down, _ANY_AMOUNT)
    rises_freely = is_absolute and up >= min(room_up, _ANY_AMOUNT)
    down_words, up_words = _largest_moves_in_words(budget, k)
    if falls and rises and falls_freely and rises_freely:
        words = f"set it to anything{_within(least, most)}"
    elif falls and rises and down == up and not (falls_freely or rises_freely):
        words = f"shift it by ±{up_words}"
        if np.isfinite([least, most]).any():
            words += f", to a value{_within(least, most)}"
    else:
        ways = []
        if falls:
            ways.append(f"lower it {_how_far(down_words, least, falls_freely)}")
        if rises:
            ways.append(f"raise it {_how_far(up_words, most, rises_freely)}")
        words = ", or ".join(ways)
    if budget.integer[k]:
        words += ", in whole steps"
    falls_past_data = falls and down > high - low and np.isinf(least)
    rises_past_data = rises and up > high - low and np.isinf(most)
    if (falls_past_data or rises_past_data) and not (falls_freely and rises_freely):
        words += " (no bound keeps it among its values)"
    return words


def _largest_moves_in_words(budget: FittedBudget, k: int) -> list[str]:
    """The largest fall and the largest rise of column `k`, as percentages if it is relative."""
    if budget.relative[k]:
        return [f"{_number(100 * budget.radius * share)}%" for share in budget.open_shares[:, k]]
    return [_number(move) for move in budget.max_move[:, k]]


def _how_far(size: str, bound: float, is_free: bool) -> str:
    """Words for a move in one direction. `is_free` says that only `bound` limits it."""
    if np.isinf(bound):
        return "by any amount" if is_free else f"by {size}"
    return f"as far as {_number(bound)}" if is_free else f"by {size}, but not past {_number(bound)}"


def _within(least: float, most: float) -> str:
    """Words for a column's bounds, with a leading space, or nothing if it has none."""
    if np.isinf(least):
        return "" if np.isinf(most) else f" up to {_number(most)}"
    if np.isinf(most):
        return f" from {_number(least)} up"
    return f" from {_number(least)} to {_number(most)}"


def _action_in_words(action: Action, k: int) -> str:
    """What an action does to column `k`."""
    values = dict(action.changes["set"])
    amounts = dict(action.changes["add"])
    if k in values:
        return f"set it to {values[k]!r}"
    return f"add {_number(amounts[k])} to it" if k in amounts else "blank it"
