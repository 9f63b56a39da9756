"""Column by column: what the attacker may do, what it did to the model, and what to freeze."""

from dataclasses import dataclass

import numpy as np

from blunt._names import listing
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.priced import PricedBudget
from blunt.evasion.evaluation import Evaluation
from blunt.evasion.gains import ColumnFreezer, fooling_rows
from blunt.reporting.study import Study, is_wide_array

# Each freeze costs an attack, so these keep to the time of benchmarks/report.py.
_FREEZES_SHOWN, _FREEZES_TRIED = 5, 15
_EXAMPLES, _CHANGES_SHOWN, _COLUMNS_LISTED = 3, 5, 200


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
    data, changing = budget.data, np.isin(np.arange(len(budget.free)), budget.columns)
    derived = data.structure.derived if data.structure else {}
    found = []
    for k in np.argsort(~changing, kind="stable")[:_COLUMNS_LISTED].tolist():
        values = f"{_number(data.extent[0][k])} to {_number(data.extent[1][k])}"
        values = f"{len(data.levels[k]):,} texts" if data.text[k] else values
        if k in derived:
            found.append((study.column_name(k), f"follows {derived[k].text}", ""))
        elif budget.ignore[k]:
            found.append((study.column_name(k), "is no feature", ""))
        elif not data.implied[k]:
            found.append(
                (study.column_name(k), _ability(budget, k) if changing[k] else "nothing", values)
            )
    return found


def _ability(budget: FittedBudget, k: int) -> str:
    down, up = (
        100 * budget.radius * budget.ways[:, k] if budget.relative[k] else budget.max_move[:, k]
    )
    sizes = [
        "any amount" if size > 1e15 else _number(size) + "%" * bool(budget.relative[k])
        for size in (down, up)
    ]
    if budget.free[k] or budget.text[k] or min(down, up) > 1e15:
        words = "set it to anything"
    elif down == up:
        words = f"shift it by ±{sizes[0]}"
    else:
        ways = zip(("lower", "raise"), sizes, (down, up), strict=True)
        words = ", or ".join(f"{verb} it by {size}" for verb, size, step in ways if step)
    if isinstance(budget, PricedBudget) and k in budget.choices:
        words = f"set it to {listing([budget.data.levels[k][code] for code in budget.choices[k]])}"
    return words + ", in whole steps" * bool(budget.integer[k])
