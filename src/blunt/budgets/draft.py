"""Drafts a commented budget file for some rows, for a person to edit.

Each function that is named after an option returns the lines for that option.
"""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from blunt._names import listing
from blunt.budgets.file import VERSION
from blunt.budgets.survey import MAX_RELATED_COLUMNS, Survey
from blunt.data.dataset import Dataset
from blunt.data.guesses.forms import MAX_CANDIDATES, sql_name
from blunt.data.guesses.orderings import Ordering
from blunt.data.guesses.sample import known

_SHARE = 0.05  # the drafted radius of each column, as a share of its range
_MOST_RULES = 30
_LINE_LENGTH = 80
_PREFACE = f"""\
# What the attacker may do to a row. The guesses below are from the data, and the radii are only
# a start: change them to what a real attacker can do. Use it with --budget-file.
version = {VERSION}

# "linf": each column moves by its own radius, as listed at the end.
# "l0": a row changes some cells to anything. Put radius = 2 here, in place of that list.
# "cost": a row spends a sum. Put radius = 100 here, and in place of that list a table [price],
#   for a move by 1 in a column's own units, and a table [fee], for any change, also of text.
norm = "linf"
# Radii are shares of each column's range. With "none" they are in its own units.
scale = "range"
"""


def draft(data: Dataset, dropped: list[str]) -> str:
    """The text of the budget file. `dropped` has the columns left out when the rows were read."""
    survey = Survey(data)
    lines = [
        _PREFACE,
        *_movers(survey),
        "# Columns that are no features. Those that look like ids are filled in.",
        f"ignore = {_list([*dropped, *data.names_of(survey.ids)])}",
        *_frozen(survey),
        "# Columns that the attacker may set to anything, text included.",
        "free = []",
        "# Columns whose radius is a share of the cell's own size, such as 0.2 of an amount.",
        "relative = []",
        "# Columns that stay whole. Those that hold only whole numbers are filled in.",
        f"integer = {_list(data.names_of(survey.whole))}",
        *_rules(survey),
        *_groups(survey),
        *_derived(survey),
        *_bounds(survey),
        *_radii(survey),
    ]
    return "\n".join(lines) + "\n"


def _movers(survey: Survey) -> list[str]:
    data = survey.data
    sizes = np.bincount(data.codes)
    smallest_classes = np.flatnonzero(sizes == sizes.min())
    rarest = data.classes[smallest_classes[-1]]
    lines = [f"# The classes whose rows move, of {listing(data.classes)}. Without this, all do."]
    movers = f"movers = {_list([rarest])}"
    has_rules = not all(_doubt(survey, ordering) for ordering in survey.orderings)
    if not has_rules:
        return [*lines, f"# {movers}"]
    lines.append("# Under rules, a floor or a report needs a single class that moves.")
    if len(data.classes) > 2:
        return [*lines, f"# {movers}"]
    return [*lines, f"{movers}  # a guess: the class with fewer rows, or else the last"]


def _frozen(survey: Survey) -> list[str]:
    lines = ["# Columns that never move. Those that might give an impossible row are filled in."]
    if not survey.frozen:
        return [*lines, "frozen = []"]
    entries = [f"  {_key(survey, k)},  # {reason}" for k, reason in survey.frozen.items()]
    return [*lines, "frozen = [", *entries, "]"]


def _doubt(survey: Survey, ordering: Ordering) -> str | None:
    """The reason to write an ordering only as a comment, or None if it should be a rule."""
    low, high = survey.data.extent
    columns = [ordering.lesser, ordering.greater]
    if ordering.least_gap >= _SHARE * (high - low)[columns].sum():
        return "only larger radii could break it"
    # Under a rule, a floor needs a single class that moves, and with more than two classes we
    # cannot guess which. If the columns are never equal, the evidence is too weak to lose floors.
    if ordering.least_gap > 0 and len(survey.data.classes) > 2:
        return "add it if it is a law, and then name one class in movers for a floor"
    return None


def _rules(survey: Survey) -> list[str]:
    lines = ["# SQL conditions that a moved row must keep. Orderings of every row are filled in."]
    if not survey.orderings:
        return [*lines, "rules = []"]
    lines.append("rules = [")
    # The sort is stable, so the clearest orderings stay in front.
    orderings = sorted(survey.orderings, key=lambda ordering: bool(_doubt(survey, ordering)))
    for ordering in orderings[:_MOST_RULES]:
        lesser = sql_name(survey.data, ordering.lesser)
        greater = sql_name(survey.data, ordering.greater)
        rule = _string(f"{lesser} <= {greater}")
        doubt = _doubt(survey, ordering)
        lines.append(f"  # {rule},  # {doubt}" if doubt else f"  {rule},")
    if len(orderings) > _MOST_RULES:
        lines.append(f"  # {len(orderings) - _MOST_RULES:,} more hold, but are less clear.")
    return [*lines, "]"]


def _groups(survey: Survey) -> list[str]:
    lines = ["\n# Groups of 0/1 columns that count as one text column, under the group's name."]
    lines.append("[one_hot]")
    for name, members in survey.groups.items():
        lines.append(f"{_string(name)} = {_list(map(survey.data.name, members))}")
    return lines


def _derived(survey: Survey) -> list[str]:
    lines = ["\n# Columns that are worked out again after every move, each by an SQL expression."]
    if len(survey.numbers) > MAX_RELATED_COLUMNS:
        lines.append(f"# Past {MAX_RELATED_COLUMNS} columns, no formulas or rules are looked for.")
    elif survey.numbers.sum() + len(survey.formulas) > MAX_CANDIDATES[3]:
        lines.append("# With so many columns, formulas of several of them may have been missed.")
    lines.append("[derived]")
    for k, formula in survey.formulas.items():
        lines.append(f"{_key(survey, k)} = {_string(formula.text)}")
    return lines


def _bounds(survey: Survey) -> list[str]:
    lines = ["\n# The least and greatest values. Columns that are never negative are filled in."]
    lines.append("[bounds]")
    for k in np.flatnonzero(survey.numbers & (survey.lower_bounds >= 0)).tolist():
        low = survey.lower_bounds[k]
        reason = "  # so that a formula stays finite" if low > 0 else ""
        lines.append(f"{_key(survey, k)} = [{low:g}, inf]{reason}")
    return lines


def _radii(survey: Survey) -> list[str]:
    data = survey.data
    lines = [
        "\n# How far each column moves: a number, or [down, up]. One that is not listed stays."
    ]
    lines.append("[radius]")
    lines += [_radius(survey, k) for k in np.flatnonzero(survey.numbers).tolist()]
    for k in np.flatnonzero(data.text & ~(survey.ids | survey.grouped)).tolist():
        levels = data.levels[k]
        lines.append(f"# {_key(survey, k)}: text, {len(levels):,} values: {listing(levels)}")
    return lines


def _radius(survey: Survey, column: int) -> str:
    """One column's line in the table of radii, with a summary of its values.

    The line is a comment if the column is empty, constant or frozen, or if the drafted radius would
    be less than one whole step.
    """
    key = _key(survey, column)
    cells = survey.data.points[:, column]
    values = known(cells)
    if not len(values):
        return f"# {key}: every cell is missing"
    low, first, third, high = np.percentile(values, [0, 25, 75, 100], method="nearest")
    kind = "whole" if survey.whole[column] else "number"
    summary = f"{kind}, {low:g} to {high:g}, half within {first:g} to {third:g}"
    if len(values) < len(cells):
        summary += f", {len(cells) - len(values):,} missing"
    if high == low:
        return f"# {key}: {summary}"
    if column in survey.frozen:
        return f"# {key}: {summary}; frozen above"
    move = _SHARE * (high - low)
    if survey.whole[column] and move < 1:
        one_step = np.ceil(1000 / (high - low)) / 1000  # as a share, rounded up to 3 decimals
        return f"# {key} = {one_step:g}  # {summary}; this is one step"
    return f"{key} = {_SHARE}  # {summary}; this is {move:.3g}"


def _key(survey: Survey, column: int) -> str:
    """The column's name as a TOML string."""
    return _string(survey.data.name(column))


def _list(names: Iterable[Any]) -> str:
    """The names as a TOML list of strings, with one on each line if there are many."""
    items = [_string(name) for name in names]
    one_line = f"[{', '.join(items)}]"
    if len(one_line) < _LINE_LENGTH:
        return one_line
    return "[\n" + "".join(f"  {item},\n" for item in items) + "]"


def _string(name: Any) -> str:
    """The name as a TOML string. That is a JSON string, except that DEL must be escaped too."""
    return json.dumps(str(name), ensure_ascii=False).replace("\x7f", "\\u007f")
