"""The exact attack on a model that has a description.

A solver finds each row's worst case in the description. The model itself is then asked about those
points, and a short search tries to beat the proofs.
"""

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
_FIRST_ROWS = 32  # the size of the first batch, under a time limit
_NARROW_GAP = 1e-3  # a row whose bound is this near its attack's margin is not worth a search

_NODE_LIMIT = "{rows} rows were not settled within the limit; raise queries"
_ROUNDED = "rounding the moves to the rows' type leaves the two apart; give the rows as float64"
_NOT_MET = "under rules or derived columns, the two ends come very near but do not meet"
_BEATEN = "a search beat the worst case of the model as it was read, so that reading is wrong"


class ExactAttack:
    """Fills brackets with the attacks and the bounds of a description's solver.

    Every method raises `Unrecognised` if the model turns out to differ from its description.
    """

    def __init__(self, description: Solvable, check: ConsistencyCheck, effort: Effort) -> None:
        self.method = description.method
        self._description = description
        self._check = check
        self._effort = effort

    @classmethod
    def checked(
        cls, description: Solvable, target: Target, effort: Effort, labels_only: bool
    ) -> Self:
        """Build the attack, after checking the description against the model on many points."""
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
        # If the solver bounds no margins, even the rows that it has solved may have better attacks.
        searched = unsolved if _bounds_margins(bracket) else attacked
        if len(searched) and bracket.radii is None:
            trial = bracket.trial(searched)
            with self._reserving_time_to_check(bracket, more_proofs=0):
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
        batch_size = CELLS_PER_CALL // (bracket.points.shape[1] * (target.n_classes - 1)) + 1
        for places in paced(len(rows), _FIRST_ROWS, batch_size):
            execution.check_time()
            progress.report(f"solving for {len(rows):,} rows", places.start / len(rows))
            batch = rows[places]
            pairs = self._check.class_pairs(batch)
            if bracket.radii is not None:
                pairs = replace(pairs, radius=bracket.radii[pairs.rows])
            with self._reserving_time_to_check(bracket, more_proofs=len(batch)):
                solutions = solve_shared(description, pairs, max_nodes)
                is_done = self._record(bracket, pairs, solutions)
            # A row is done when all of its pairs are.
            done_rows = np.setdiff1d(batch, pairs.rows[~is_done])
            needs_work[done_rows] = False
        return np.flatnonzero(needs_work & bracket.open)

    @contextmanager
    def _reserving_time_to_check(self, bracket: Bracket, more_proofs: int) -> Iterator[None]:
        """Bring the block's deadline forward, to leave time for `cross_check`.

        `more_proofs` is the number of rows that the block may add to those proved already. If the
        earlier deadline has passed when the block ends, this raises `OutOfTime`.
        """
        limits = execution.current()
        if limits.deadline is not None and bracket.radii is None:
            n_proofs = len(bracket.proved_rows()) + more_proofs
            if n_proofs:
                limits = limits.reserving(self._seconds_to_cross_check(n_proofs))
        with limits.applied():
            yield
            execution.check_time()

    def _seconds_to_cross_check(self, n_proofs: int) -> float:
        """An estimate of the time that `cross_check` takes for this many proved rows."""
        n_starts = 2 * min(n_proofs, _SEARCHED_ROWS)
        search_seconds = (_SEARCH_STEPS + 1) * self._seconds_to_ask(n_starts)
        return 2 * self._seconds_to_ask(n_proofs) + search_seconds

    def _seconds_to_ask(self, n_rows: int) -> float:
        """An estimate of the time of one call to the model, on a line through two timed calls."""
        for_one, for_many = self._timed_calls
        return for_one + max(for_many - for_one, 0) * n_rows / _SEARCHED_ROWS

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

    def _record(self, bracket: Bracket, pairs: ClassPairs, solutions: Solutions) -> Flags:
        """Offer the solver's points, prove its bounds, and return which pairs need no more work."""
        point_rows = pairs.rows[solutions.pair]
        reached = self._check.check(point_rows, solutions.points)
        # A solver may stop once it gains `stop_at`. The check has confirmed that such points fool
        # the model.
        bracket.offer(point_rows, solutions.points, ask=True)
        if not _bounds_margins(bracket):
            return solutions.solved
        bounds = self._pair_bounds(bracket, pairs, solutions, reached)
        row_bounds = np.full(len(bracket.points), np.inf)
        np.minimum.at(row_bounds, pairs.rows, bounds)
        bracket.prove(pairs.rows, row_bounds[pairs.rows])
        return solutions.solved & (bounds >= bracket.upper[pairs.rows] - _NARROW_GAP)

    def _pair_bounds(
        self, bracket: Bracket, pairs: ClassPairs, solutions: Solutions, reached: Floats
    ) -> Floats:
        """For each pair, a lower bound on the margins that favouring its rival can reach.

        `reached` has the model's own margins at the solver's points. A solved pair's best point is
        its row or one of those points, so the least of their margins is its bound.
        """
        target = bracket.target
        if bracket.labels_only:
            if_solved = np.full(len(pairs.rows), RIGHT)
            if_unsolved = np.full(len(pairs.rows), -np.inf)
        else:
            if_solved = target.clean_margins[pairs.rows]
            if_unsolved = self._check.least_margins(pairs, solutions.bound)
        np.minimum.at(if_solved, solutions.pair, reached)
        bounds = np.where(solutions.solved, if_solved, if_unsolved)

        # Rounding a point to the rows' type may have weakened it. Its pair is bounded instead by
        # a point just outside the budget, which gains at least as much as any point inside.
        rounded_rows = pairs.rows[solutions.rounded]
        if bracket.labels_only:
            is_fooled = target.fooled(rounded_rows, solutions.beyond)
            bounds[solutions.rounded[is_fooled]] = WRONG
        else:
            bounds[solutions.rounded] = target.margins(rounded_rows, solutions.beyond)
        return bounds


def cross_check(bracket: Bracket, rng: np.random.Generator) -> None:
    """Try to beat the proofs by search, and raise `Unrecognised` if that succeeds.

    Every proved row gets one random point, and the rows of lowest margin get a short annealing too.
    No proof stands without this check, so it ignores the time limit. `settle` leaves time for it. A
    bracket with a radius for each row is not searched, because a search cannot keep to those radii.
    """
    _require_unbeaten(bracket)
    proved = bracket.proved_rows()
    if not len(proved) or bracket.radii is not None:
        return
    sampler = bracket.target.budget.sampler
    trial = bracket.trial(proved)
    with replace(execution.current(), deadline=None).applied():
        trial.offer(proved, sampler.sample(proved, rng), ask=True)
        lowest_first = np.argsort(trial.margins[proved], kind="stable")
        nearest = proved[lowest_first[:_SEARCHED_ROWS]]
        starts = np.concatenate([trial.points[nearest], sampler.sample(nearest, rng)])
        anneal(trial, np.tile(nearest, 2), starts, _SEARCH_STEPS, rng)
    bracket.merge(trial)
    _require_unbeaten(bracket)


def _node_limits(most: int) -> list[int]:
    """The solver's limit on nodes in each round, growing tenfold up to `most`."""
    limits = [min(_FIRST_NODES, most)]
    while limits[-1] < most:
        limits.append(min(10 * limits[-1], most))
    return limits


def _bounds_margins(bracket: Bracket) -> bool:
    """Whether the best point against each rival class bounds the margin that the score uses.

    With more than two classes, the least margin need not lie at the best point of any one rival.
    """
    return bracket.labels_only or bracket.target.n_classes == 2


def _solved_reason(target: Target) -> str:
    """Why a row is open although the solver has finished with it."""
    budget = target.budget
    return _NOT_MET if budget.is_tied and budget.data.precision.max() <= FLOAT64 else _ROUNDED


def _unsolved_reason(target: Target) -> str:
    """Why a row is open when the solver has reached its limit on nodes."""
    budget = target.budget
    if not budget.is_box and budget.data.precision.max() > FLOAT64:
        return f"{_NODE_LIMIT}, or give the rows as float64"
    return _NODE_LIMIT


def _require_unbeaten(bracket: Bracket) -> None:
    if bracket.is_void:
        raise Unrecognised(_BEATEN)
