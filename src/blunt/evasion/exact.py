"""The exact attack on a model that has a description: solve, replay on the model, cross-check."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from blunt._runtime import execution, progress
from blunt._runtime.clock import clock
from blunt._runtime.pacing import paced
from blunt._types import Flags, Floats, Indices
from blunt.budgets.rounding import FLOAT64
from blunt.evasion.bracket import RIGHT, WRONG, Bracket, flags_of
from blunt.evasion.consistency import ConsistencyCheck
from blunt.evasion.descriptions.base import Solvable, Unrecognised
from blunt.evasion.effort import Effort
from blunt.evasion.searches import search
from blunt.evasion.searches.local_search import anneal
from blunt.evasion.sharing import solve_shared
from blunt.evasion.solvers.pairs import ClassPairs, Solutions
from blunt.evasion.target import CELLS_PER_CALL, Target

# Tuned by benchmarks/score.py. Most rows take a few nodes, so all get a few before any gets many.
_FIRST_NODES = 1000
_NODES_PER_QUERY = 25
# The size of the cross-check. Chosen by hand, to cost less than the solve.
_SEARCHED_ROWS = 1000
_SEARCH_STEPS = 16
_FIRST_ROWS = 32  # that are solved together under a time limit
_NEARLY = 1e-3  # a bracket on a margin that is this narrow is not worth a search

_NODE_LIMIT = "{rows} rows were not settled within the limit; raise queries"
_ROUNDED = "rounding the moves to the rows' type leaves the two apart; give the rows as float64"
_NOT_MET = "under rules or derived columns, the two ends come very near but do not meet"
_BEATEN = "a search beat the worst case of the model as it was read, so that reading is wrong"


class ExactAttack:
    """Every method raises `Unrecognised` if the model turns out to differ from its description."""

    def __init__(self, description: Solvable, check: ConsistencyCheck, effort: Effort) -> None:
        self.method = description.method
        self._description = description
        self._check = check
        self._effort = effort

    @classmethod
    def checked(
        cls, description: Solvable, target: Target, effort: Effort, labels_only: bool
    ) -> Self:
        """The attack, once the description has matched the model on rows and on probes."""
        check = ConsistencyCheck(description, target, labels_only=labels_only)
        check.check_widely(effort.rng)
        return cls(description, check, effort)

    def settle(self, bracket: Bracket) -> None:
        """Solve the open rows with ever more nodes, and search those that stay unsolved."""
        attacked = bracket.open_rows()
        if not len(attacked):
            return
        description = self._description
        if bracket.target is not self._check.target:
            description = description.within(bracket.target.budget)
        unsolved = attacked
        for max_nodes in _node_limits(_NODES_PER_QUERY * self._effort.queries):
            unsolved = self._solve(description, bracket, unsolved, max_nodes)
            _require_unbeaten(bracket)
        bracket.leave(_solved_reason(bracket.target))
        bracket.leave(_unsolved_reason(bracket.target), unsolved)
        # With more classes no one rival need give the least margin, so no row is done.
        searched = unsolved if _bounds_margins(bracket) else attacked
        if len(searched) and bracket.radii is None:
            trial = bracket.trial(searched)
            with self._sparing_time_to_check(bracket, 0):
                search.run(None, trial, self._effort)
                bracket.merge(trial)
                _require_unbeaten(bracket)

    def cross_check(self, bracket: Bracket) -> None:
        cross_check(bracket, self._effort.rng)

    def _solve(
        self, description: Solvable, bracket: Bracket, rows: Indices, max_nodes: int
    ) -> Indices:
        """Offer the solver's points, record its bounds, and return the rows that need more work."""
        target = bracket.target
        needs_work = flags_of(rows, len(target.truth))
        size = CELLS_PER_CALL // (bracket.points.shape[1] * (target.classes - 1)) + 1
        for places in paced(len(rows), _FIRST_ROWS, size):
            execution.check_time()
            progress.report(f"solving for {len(rows):,} rows", places.start / len(rows))
            part = rows[places]
            pairs = self._check.class_pairs(part)
            if bracket.radii is not None:
                pairs = replace(pairs, radius=bracket.radii[pairs.rows])
            with self._sparing_time_to_check(bracket, len(part)):
                found = solve_shared(description, pairs, max_nodes)
                is_done = self._record(bracket, pairs, found)
            needs_work[np.setdiff1d(part, pairs.rows[~is_done])] = False
        return np.flatnonzero(needs_work & bracket.open)

    @contextmanager
    def _sparing_time_to_check(self, bracket: Bracket, more_proofs: int) -> Iterator[None]:
        """End the work inside early enough for `cross_check`, and then raise `OutOfTime`."""
        allowed = execution.current()
        proofs = len(bracket.proved_rows()) + more_proofs if allowed.deadline is not None else 0
        if proofs and bracket.radii is None:
            searched = 2 * min(proofs, _SEARCHED_ROWS)
            search_seconds = (_SEARCH_STEPS + 1) * self._seconds_to_ask(searched)
            allowed = allowed.reserving(2 * self._seconds_to_ask(proofs) + search_seconds)
        with allowed.applied():
            yield
            execution.check_time()

    def _seconds_to_ask(self, rows: int) -> float:
        for_one, for_many = self._timed_calls
        return for_one + max(for_many - for_one, 0) * rows / _SEARCHED_ROWS

    @cached_property
    def _timed_calls(self) -> list[float]:
        """The seconds that the model takes for one row, and for `_SEARCHED_ROWS`."""
        target = self._check.target
        seconds = []
        for size in (1, _SEARCHED_ROWS):
            rows = np.arange(size) % len(target.truth)
            started = clock.now()
            target.margins(rows, target.budget.points[rows])
            seconds.append(clock.now() - started)
        return seconds

    def _record(self, bracket: Bracket, pairs: ClassPairs, found: Solutions) -> Flags:
        """Replay the solver's points on the model. Returns which pairs need no more work."""
        point_rows = pairs.rows[found.pair]
        reached = self._check.check(point_rows, found.points)
        # A solver stops at a gain that is surely enough. The check has made sure that it was.
        bracket.offer(point_rows, found.points, ask=True)
        if not _bounds_margins(bracket):
            return found.solved
        bounds = self._pair_bounds(bracket, pairs, found, reached)
        row_bounds = np.full(len(bracket.points), np.inf)
        np.minimum.at(row_bounds, pairs.rows, bounds)
        bracket.prove(pairs.rows, row_bounds[pairs.rows])
        return found.solved & (bounds >= bracket.upper[pairs.rows] - _NEARLY)

    def _pair_bounds(
        self, bracket: Bracket, pairs: ClassPairs, found: Solutions, reached: Floats
    ) -> Floats:
        """For each pair, a margin that no point of the budget goes below on that pair's side.

        A solved pair's best point is its row or one of the solver's points, so the least margin
        that the model itself `reached` on those is the bound.
        """
        target = bracket.target
        if bracket.labels_only:
            at_best = np.full(len(pairs.rows), RIGHT)
            unsolved = np.full(len(pairs.rows), -np.inf)
        else:
            at_best = target.clean_margins[pairs.rows]
            unsolved = self._check.least_margins(pairs, found.bound)
        np.minimum.at(at_best, found.pair, reached)
        bounds = np.where(found.solved, at_best, unsolved)
        rounded = pairs.rows[found.rounded]
        if bracket.labels_only:
            bounds[found.rounded[target.fooled(rounded, found.beyond)]] = WRONG
        else:
            bounds[found.rounded] = target.margins(rounded, found.beyond)
        return bounds


def cross_check(bracket: Bracket, rng: np.random.Generator) -> None:
    """Try to beat the proofs: once on every proved row, and longer on the nearest to falling.

    No proof stands without this check, so it is never cut. `settle` leaves time for it.
    """
    _require_unbeaten(bracket)
    proved = bracket.proved_rows()
    if not len(proved) or bracket.radii is not None:
        return
    sampler = bracket.target.budget.sampler
    trial = bracket.trial(proved)
    with replace(execution.current(), deadline=None).applied():
        trial.offer(proved, sampler.sample(proved, rng), ask=True)
        nearest = proved[np.argsort(trial.margins[proved], kind="stable")[:_SEARCHED_ROWS]]
        starts = np.concatenate([trial.points[nearest], sampler.sample(nearest, rng)])
        anneal(trial, np.tile(nearest, 2), starts, _SEARCH_STEPS, rng)
    bracket.merge(trial)
    _require_unbeaten(bracket)


def _node_limits(most: int) -> list[int]:
    """Tenfold steps up to `most`."""
    limits = [min(_FIRST_NODES, most)]
    while limits[-1] < most:
        limits.append(min(10 * limits[-1], most))
    return limits


def _bounds_margins(bracket: Bracket) -> bool:
    """Whether the best point against each rival class bounds the margin that the score uses."""
    return bracket.labels_only or bracket.target.classes == 2


def _solved_reason(target: Target) -> str:
    """Why a row is open although the solver has finished with it."""
    budget = target.budget
    return _NOT_MET if budget.is_tied and budget.data.precision.max() <= FLOAT64 else _ROUNDED


def _unsolved_reason(target: Target) -> str:
    budget = target.budget
    if not budget.is_box and budget.data.precision.max() > FLOAT64:
        return f"{_NODE_LIMIT}, or give the rows as float64"
    return _NODE_LIMIT


def _require_unbeaten(bracket: Bracket) -> None:
    if bracket.is_void:
        raise Unrecognised(_BEATEN)
