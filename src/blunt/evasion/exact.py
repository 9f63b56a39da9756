"""The exact attack on a model that has a description: solve, replay on the model, cross-check."""

from dataclasses import replace
from typing import Any

import numpy as np

from blunt._runtime import execution, progress
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.rounding import FLOAT64
from blunt.evasion.consistency import ConsistencyCheck, comparable
from blunt.evasion.descriptions.base import Solvable, Unrecognised
from blunt.evasion.effort import Effort, Outcome
from blunt.evasion.searches import search
from blunt.evasion.searches.local_search import anneal
from blunt.evasion.target import CELLS_PER_CALL
from blunt.evasion.worst import WorstSoFar

# Tuned by benchmarks/score.py. Most rows take a few nodes, and a search loses most of the others.
_QUICK_NODES, _NODES_PER_QUERY, _SEARCH_SHARE = 1000, 25, 0.1
# How hard a description is checked. Chosen by hand, to cost less than the solve.
_RANDOM_PROBES = 2000
_SEARCHED_ROWS, _SEARCH_STEPS = 1000, 16
_NEARLY = 1e-3  # a bracket on a margin that is this narrow is not worth a search
_MATERIAL = 1e-4  # a margin that falls by this much was not at its least, whatever the rounding


def supports(model: Any, budget: FittedBudget) -> bool:
    return isinstance(model, Solvable)


def run(model: Solvable, worst: WorstSoFar, effort: Effort) -> Outcome:
    budget, rng, rows = worst.target.budget, effort.rng, worst.open_rows()
    if not len(rows):
        return Outcome(model.method, least_margins=worst.margins)
    evidence, everyone = ConsistencyCheck(model, worst), np.arange(len(budget.points))
    evidence.check(everyone, budget.points)
    evidence.check(*model.probes(rng))
    some = np.resize(rng.permutation(rows), min(_RANDOM_PROBES, 50 * len(rows)))
    evidence.check(some, budget.sampler.sample(some, rng))
    evidence.check(some, _inside(budget, some, rng))

    nodes, least = _NODES_PER_QUERY * effort.queries, np.full(len(everyone), -np.inf)
    nearly, limit = np.zeros(len(everyone), dtype=bool), min(_QUICK_NODES, nodes)
    while worst.open.any() and execution.current().seconds_left():
        nearly |= _settle(model, worst, evidence, least, limit, limit == nodes)
        if limit == nodes:
            break
        if limit == _QUICK_NODES:
            search.run(None, worst, Effort(int(_SEARCH_SHARE * effort.queries) + 1, rng))
        limit = min(10 * limit, nodes)
    unsettled = worst.open.copy()
    if worst.target.classes > 2 and not worst.labels_only:  # no one rival need be the worst
        worst.open[rows] = True
    search.run(None, worst, effort)
    worst.open &= unsettled
    with replace(execution.current(), deadline=None).applied():  # no proof stands without it
        _cross_check(worst, rows[~(worst.open | worst.lost | nearly)[rows]], rng)
    reason = f"{worst.open.sum():,} rows were not settled within the limit; raise queries"
    if not budget.is_box and budget.data.precision.max() > FLOAT64:
        reason += ", or give the rows as float64"
    if not worst.open.any():
        reason = (
            "rounding the moves to the rows' type leaves the two apart; give the rows as float64"
        )
    worst.open |= nearly
    return Outcome(model.method, reason if worst.open.any() else None, least)


def _inside(budget: FittedBudget, rows: Indices, rng: np.random.Generator) -> Floats:
    low, high = budget.geometry.bounding_box(rows)
    return budget.geometry.project(rows, low + rng.random(low.shape) * (high - low))


def _settle(
    model: Solvable,
    worst: WorstSoFar,
    evidence: ConsistencyCheck,
    least: Floats,
    max_nodes: int,
    is_last: bool,
) -> Flags:
    """Close the rows that are solved, and raise the bounds on the `least` margins of the others.

    Returns the rows that were closed although rounding leaves a little doubt of their margins.
    """
    target, rows, nearly = worst.target, worst.open_rows(), np.zeros(len(least), dtype=bool)
    size = CELLS_PER_CALL // (worst.points.shape[1] * (target.classes - 1)) + 1
    for start in range(0, len(rows), size):
        if not execution.current().seconds_left():
            break
        progress.report(f"solving for {len(rows):,} rows", start / len(rows))
        duels = evidence.duels(part := rows[start : start + size])
        found = model.solve(duels, max_nodes, is_last)
        evidence.check(duels.rows[found.duel], found.points)
        # A solver stops at a gain that is surely enough. The check has made sure that it was.
        worst.offer(duels.rows[found.duel], found.points, ask=True)
        solved, rounded = found.solved.copy(), duels.rows[found.rounded]
        if worst.labels_only:
            solved[found.rounded] = ~target.fooled(rounded, found.beyond)
        elif target.classes == 2:
            bounds = evidence.least_margins(duels, found.bound)
            bounds[solved] = worst.margins[duels.rows[solved]]
            if len(rounded):
                bounds[found.rounded] = target.margins(rounded, found.beyond)
                solved[found.rounded] = bounds[found.rounded] > worst.margins[rounded] - _NEARLY
            earlier, least[part], nearly[rounded] = least[part], np.inf, True
            np.minimum.at(least, duels.rows, bounds)
            least[part] = np.maximum(least[part], earlier)
        worst.open[np.setdiff1d(part, duels.rows[~solved])] = False
    return nearly & ~worst.open


def _cross_check(worst: WorstSoFar, proved: Indices, rng: np.random.Generator) -> None:
    """A short search, from every row that was proved and for longer from the nearest to falling."""
    target, budget = worst.target, worst.target.budget
    if not len(proved) or (target.classes > 2 and not worst.labels_only):
        return
    before, still_open = comparable(worst.margins[proved], target.response), worst.open
    worst.open = np.isin(np.arange(len(still_open)), proved)
    worst.offer(proved, budget.sampler.sample(proved, rng), ask=True)
    nearest = proved[np.argsort(worst.margins[proved], kind="stable")[:_SEARCHED_ROWS]]
    starts = np.concatenate([worst.points[nearest], budget.sampler.sample(nearest, rng)])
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
