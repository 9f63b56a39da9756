"""Column by column: what the attacker may do, what it did to the model, and what to freeze."""

from dataclasses import dataclass

import numpy as np

from blunt._names import listing
from blunt._types import Floats, Indices
from blunt.budgets.actions import Action
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.evaluation import Evaluation
from blunt.evasion.gains import ColumnFreezer, fooling_rows
from blunt.reporting.study import Study, is_wide_array

# Each freeze costs an attack, so these keep to the time of benchmarks/report.py.
_FREEZES_SHOWN, _FREEZES_TRIED = 5, 15
_EXAMPLES, _CHANGES_SHOWN, _COLUMNS_LISTED = 3, 5, 200
_ANY_AMOUNT = 1e15


@dataclass(frozen=True)
class Example:
    row: int
    changes: list[tuple[str, str, str]]  # a column, before and after
    more: int


@dataclass(frozen=True)
class Weaknesses:
    freezes: list[tuple[int, float]]  # a column and the score with it frozen, the best first
    untried_gain: float  # the most that freezing any column which was not tried could gain
    examples: list[Example]
    movement: Floats  # (columns,) each one's share of the attack


def weaknesses(study: Study, found: Evaluation, source: Indices) -> Weaknesses:
    """`source` has the positions of the attacked rows."""
    budget, is_wide = found.target.budget, is_wide_array(study.data)
    rows, points = fooling_rows(found, simplest=not is_wide)
    if study.positive is not None:
        is_positive = budget.data.codes[rows] == study.positive
        rows, points = rows[is_positive], points[is_positive]
    origin = budget.points[rows]
    changed = (points != origin) & ~(np.isnan(points) & np.isnan(origin))
    sizes = np.nan_to_num(np.abs(points - origin)).sum(axis=0)
    if is_wide:
        return Weaknesses([], 0.0, [], sizes / (sizes.sum() or 1))
    freezer = ColumnFreezer(found)
    # Freezing a column can win back only the rows whose attack needs it.
    counted = budget.data.weight * (study.positive is None or budget.data.codes == study.positive)
    most, scores = counted[rows] @ changed / counted.sum(), dict[int, float]()
    for column in np.argsort(-most, kind="stable")[:_FREEZES_TRIED].tolist():
        gains = sorted((score - found.result.score for score in scores.values()), reverse=True)
        if most[column] <= max([*gains, *[0] * _FREEZES_SHOWN][_FREEZES_SHOWN - 1], 0):
            break
        scores[column] = freezer.score_without(column).score
        most[column] = 0
    best = sorted(scores.items(), key=lambda item: -item[1])[:_FREEZES_SHOWN]
    examples = []
    for p in np.argsort(changed.sum(axis=1), kind="stable")[:_EXAMPLES]:
        columns = np.flatnonzero(changed[p])
        shown = [
            (study.column_name(k), *_before_and_after(budget, k, origin[p, k], points[p, k]))
            for k in columns[:_CHANGES_SHOWN]
        ]
        examples.append(Example(int(source[rows[p]]), shown, len(columns) - len(shown)))
    gaining = [(k, score) for k, score in best if score > found.result.score + 1e-12]
    return Weaknesses(
        gaining, float(most.max()), examples, changed.sum(axis=0) / (changed.sum() or 1)
    )


def _before_and_after(
    budget: FittedBudget, column: int, before: float, after: float
) -> tuple[str, str]:
    if budget.text[column]:
        first, second = (budget.data.levels[column][int(code)] for code in (before, after))
        return str(first), str(second)
    digits = next((d for d in range(4, 17) if _number(before, d) != _number(after, d)), 17)
    return _number(before, digits), _number(after, digits)


def _number(value: float, digits: int = 3) -> str:
    if np.isnan(value):
        return "missing"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def abilities(study: Study, budget: FittedBudget) -> list[tuple[str, str, str]]:
    """For each column, those that move first: its name, what may be done to it, and its values."""
    data = budget.data
    derived = data.structure.derived if data.structure else {}
    table = []
    for k in np.argsort(~budget.ties.changing, kind="stable")[:_COLUMNS_LISTED].tolist():
        name = study.column_name(k)
        if k in derived:
            table.append((name, f"follows {derived[k].text}", ""))
        elif budget.ignore[k]:
            table.append((name, "is no feature", ""))
        elif not data.implied[k]:
            table.append((name, _ability(budget, k), _values(budget, k)))
    return table


def _values(budget: FittedBudget, k: int) -> str:
    if budget.text[k]:
        return f"{len(budget.data.levels[k]):,} texts"
    low, high = budget.data.extent
    return f"{_number(low[k])} to {_number(high[k])}"


def _ability(budget: FittedBudget, k: int) -> str:
    ways = [_own_move(budget, k)] if budget.changing[k] else []
    for action in budget.actions:
        if k in action.columns and action.fee <= budget.costs.total:
            ways.append(f"{_effect(action, k)} by the action {action.name!r}")
    if not ways:
        return "nothing"
    rules = [rule.text for rule in budget.rules if budget.ties.inputs_of(rule.columns)[k]]
    return "; or ".join(ways) + (f", keeping {' and '.join(map(repr, rules))}" if rules else "")


def _own_move(budget: FittedBudget, k: int) -> str:
    if k in budget.choices:
        return f"set it to {listing([budget.data.levels[k][code] for code in budget.choices[k]])}"
    is_relative = budget.relative[k]
    down, up = (
        100 * budget.radius * budget.open_shares[:, k] if is_relative else budget.max_move[:, k]
    )

    def size(move: float) -> str:
        if move > _ANY_AMOUNT:
            return "any amount"
        return f"{_number(move)}%" if is_relative else _number(move)

    if budget.free[k] or budget.text[k] or min(down, up) > _ANY_AMOUNT:
        words = "set it to anything"
    elif down == up:
        words = f"shift it by ±{size(up)}"
    else:
        ways = {"lower": down, "raise": up}
        words = ", or ".join(f"{verb} it by {size(move)}" for verb, move in ways.items() if move)
    return f"{words}, in whole steps" if budget.integer[k] else words


def _effect(action: Action, k: int) -> str:
    values = dict(action.changes["set"])
    amounts = dict(action.changes["add"])
    if k in values:
        return f"set it to {values[k]!r}"
    return f"add {_number(amounts[k])} to it" if k in amounts else "blank it"
