"""Parses a budget's rules, and refuses those that the rows do not bear out."""

import numpy as np

from blunt._names import is_missing
from blunt._types import Flags
from blunt.budgets.budget import Budget
from blunt.budgets.limits import MoveLimits
from blunt.data.dataset import Dataset
from blunt.expressions import Rule

# If more rows than this break a rule as they came, the rule is taken to be mistaken.
_MOST_EXEMPT_PERCENT = 5
_CELLS_SHOWN = 4


def parse_rules(budget: Budget, data: Dataset, ignored: Flags) -> tuple[Rule, ...]:
    """Parse the budget's rules. A rule that reads an ignored column is an error."""
    # A rule reads the members of a one-hot group as 0 and 1.
    groups = data.structure.groups if data.structure else {}
    levels = {column: values for column, values in data.levels.items() if column not in groups}
    rules = tuple(Rule(text, data.names, len(data.text), levels) for text in budget.rules)
    for rule in rules:
        for column in rule.columns:
            if ignored[column]:
                raise ValueError(
                    f"the rule {rule.text!r} reads column {data.title(column)}, which is ignored; "
                    "to keep a column as it is, freeze it"
                )
    return rules


def require_mostly_kept(limits: MoveLimits, accepted: list[str]) -> None:
    """Raise a ValueError if too many rows break a rule before they move.

    The rules in `accepted` passed this check on earlier rows. They are not checked again, since
    these rows may be a small sample of those.
    """
    for place, rule in enumerate(limits.rules):
        if rule.text in accepted:
            continue
        exempt = np.flatnonzero(~limits.ties.binds[:, place])
        rows = len(limits.data.codes)
        if 100 * len(exempt) > _MOST_EXEMPT_PERCENT * rows:
            raise ValueError(
                f"the rule {rule.text!r} fails on {len(exempt):,} of {rows:,} rows as they came, "
                f"such as row {exempt[0]} ({_cells_read(limits, rule, exempt[0])}); mend it, since "
                f"at most {_MOST_EXEMPT_PERCENT}% of the rows can be exempt"
            )


def _cells_read(limits: MoveLimits, rule: Rule, row: int) -> str:
    """The first few cells that the rule reads in this row, in words for an error message."""
    data = limits.data
    groups = data.structure.groups if data.structure else {}
    cells = limits.ties.cells(np.array([row]), data.points[[row]])[0]
    shown = []
    for column in rule.columns[:_CELLS_SHOWN]:
        value = cells[column]
        if data.text[column] and column not in groups:
            value = data.levels[column][int(value)]
            text = repr(value)[:40]
        else:
            text = f"{value:.10g}"
        name = data.names[column] if data.names else column
        if is_missing(value):
            text = "missing"
        shown.append(f"{name!r} is {text}")
    return ", ".join(shown)
