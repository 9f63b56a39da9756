"""The attack under derived columns: proofs from a looser budget, then a search in the real one."""

import copy
from collections.abc import Callable

import numpy as np

from blunt.budgets.loosening import loosened
from blunt.evasion.effort import Effort, Outcome
from blunt.evasion.searches import search
from blunt.evasion.worst import WorstSoFar


def run(
    worst: WorstSoFar, effort: Effort, attack: Callable[[WorstSoFar, Effort], Outcome]
) -> Outcome:
    budget, rows, target = worst.target.budget, worst.open_rows(), copy.copy(worst.target)
    target.budget = loosened(budget)
    loose = WorstSoFar(target, labels_only=worst.labels_only, only=rows)
    outcome = attack(loose, effort)
    worst.offer(rows, budget.geometry.project(rows, loose.points[rows]), ask=True)
    search.run(None, worst, effort)
    if outcome.least_margins is None:
        return Outcome("search", outcome.reason)
    least = np.where(loose.open, outcome.least_margins, loose.margins)
    if worst.labels_only:
        is_proved, is_beaten = ~(loose.open | loose.lost), worst.lost[rows]
    else:
        is_proved = ~loose.open & (worst.margins <= least)
        is_beaten = worst.margins[rows] < least[rows] - 1e-4 * np.maximum(np.abs(least[rows]), 1)
    if (is_beaten & is_proved[rows]).any():
        worst.reopen()
        return Outcome("search", "a search beat the range that was worked out for a derived column")
    worst.open &= ~is_proved
    reason = (
        f"{worst.open.sum():,} rows held against the search, but not against all that a derived "
        "column's range allows"
    )
    return Outcome(outcome.method, reason if worst.open.any() else None, least)
