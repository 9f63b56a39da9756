"""The exact attack on a model that has a description: solve, replay on the model, cross-check."""

from typing import Any

import numpy as np

from blunt._runtime import progress
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.attacks import search
from blunt.evasion.attacks.base import Effort, Outcome
from blunt.evasion.attacks.evidence import Evidence, comparable
from blunt.evasion.attacks.local_search import anneal
from blunt.evasion.models.base import Solvable, Unrecognised
from blunt.evasion.target import CELLS_PER_CALL
from blunt.evasion.worst import WorstSoFar

# Tuned by benchmarks/score.py. Most rows take a few nodes, and a search loses most of the others.
_QUICK_NODES, _NODES_PER_QUERY, _SEARCH_SHARE = 1000, 25, 0.1
# How hard a description is checked. Chosen by hand, to cost less than the solve.
_RANDOM_PROBES = 2000
_SEARCHED_ROWS, _SEARCH_STEPS = 1000, 16
_MATERIAL = 1e-4  # a margin that falls by this much was not at its least, whatever the rounding


def supports(model: Any, budget: FittedBudget) -> bool:
    return isinstance(model, Solvable)


def run(model: Solvable, worst: WorstSoFar, effort: Effort) -> Outcome:
    budget, rng, rows = worst.target.budget, effort.rng, worst.open_rows()
    if not len(rows):
        return Outcome(model.method, least_margins=worst.margins)
    evidence, everyone = Evidence(model, worst), np.arange(len(budget.points))
    evidence.check(everyone, budget.points)
    evidence.check(*model.probes(rng))
    some = np.resize(rng.permutation(rows), min(_RANDOM_PROBES, 50 * len(rows)))
    evidence.check(some, budget.sample(some, rng))
    evidence.check(some, _inside(budget, some, rng))

    nodes = _NODES_PER_QUERY * effort.queries
    least = _settle(model, worst, evidence, min(_QUICK_NODES, nodes))
    if worst.open.any():
        search.run(None, worst, Effort(int(_SEARCH_SHARE * effort.queries) + 1, rng))
        least = _settle(model, worst, evidence, nodes)
    if worst.open.any() or (worst.target.classes > 2 and not worst.labels_only):
        unsettled = worst.open.copy()
        worst.open |= np.isin(everyone, rows) & (worst.target.classes > 2 and not worst.labels_only)
        search.run(None, worst, effort)
        worst.open &= unsettled
    _cross_check(worst, rows[~(worst.open | worst.lost)[rows]], rng)
    reason = f"{worst.open.sum():,} rows were not settled within the limit; raise queries"
    return Outcome(model.method, reason if worst.open.any() else None, least)


def _inside(budget: FittedBudget, rows: Indices, rng: np.random.Generator) -> Floats:
    low, high = budget.bounding_box(rows)
    return budget.project(rows, low + rng.random(low.shape) * (high - low))


def _settle(model: Solvable, worst: WorstSoFar, evidence: Evidence, max_nodes: int) -> Floats:
    """Close the rows that are solved. Returns a lower bound on each row's margin."""
    rows, least = worst.open_rows(), np.full(len(worst.margins), np.inf)
    size = CELLS_PER_CALL // (worst.points.shape[1] * (worst.target.classes - 1)) + 1
    for start in range(0, len(rows), size):
        progress.report(f"solving for {len(rows):,} rows", start / len(rows))
        duels = evidence.duels(part := rows[start : start + size])
        found = model.solve(duels, max_nodes)
        evidence.check(duels.rows[found.duel], found.points)
        worst.offer(duels.rows[found.duel], found.points, ask=True)
        # A solver stops at a gain that is surely enough. The check has made sure that it was.
        worst.open[np.setdiff1d(part, duels.rows[~found.solved])] = False
        if worst.target.classes == 2 and not worst.labels_only:
            np.minimum.at(least, duels.rows, evidence.least_margins(duels, found.bound))
    return np.where(np.isposinf(least), -np.inf, least)


def _cross_check(worst: WorstSoFar, proved: Indices, rng: np.random.Generator) -> None:
    """A short search, from every row that was proved and for longer from the nearest to falling."""
    target, budget = worst.target, worst.target.budget
    if not len(proved) or (target.classes > 2 and not worst.labels_only):
        return
    before, still_open = comparable(worst.margins[proved], target.response), worst.open
    worst.open = np.isin(np.arange(len(still_open)), proved)
    worst.offer(proved, budget.sample(proved, rng), ask=True)
    nearest = proved[np.argsort(worst.margins[proved], kind="stable")[:_SEARCHED_ROWS]]
    starts = np.concatenate([worst.points[nearest], budget.sample(nearest, rng)])
    anneal(worst, np.tile(nearest, 2), starts, _SEARCH_STEPS, rng)
    worst.open = still_open
    fall = before - comparable(worst.margins[proved], target.response)
    beaten = (
        worst.lost[proved] if worst.labels_only else fall > _MATERIAL * np.maximum(abs(before), 1)
    )
    if beaten.any():
        raise Unrecognised(
            "a search beat the worst case of the model as it was read, so that reading is wrong"
        )
