"""The attack on a model that gives gradients, with a search as its check.

The first ascent is against all other classes, as with the cross-entropy. Later ones are each
against one rival, for the rows and rivals that came closest.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from blunt._runtime import progress
from blunt._runtime.execution import OutOfTime
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.bracket import Bracket
from blunt.evasion.descriptions.base import Differentiable
from blunt.evasion.effort import Effort
from blunt.evasion.modules import ROWS_PER_BATCH
from blunt.evasion.searches import search
from blunt.evasion.searches.auto_pgd import ALL_RIVALS, AutoPgd
from blunt.evasion.searches.local_search import anneal

# Tuned by benchmarks/score_networks.py, for the default of 4,000 queries.
_ASCENTS_PER_QUERY = 1 / 800
_MIN_ASCENTS = 600  # in all, for all the rows together
_MIN_STARTS = 5  # for each row, counting all its rivals
_CHECKED_ROWS = 64
_CHECK_STEPS = 40
_SEARCH_SHARE = 0.05  # the share of the queries that a second check may use
# The gradients are suspect if, on more than `_MISLED_ROWS` of the checked rows, a short search adds
# more than `_MISLED_GAIN` of what the gradients gained.
_MISLED_ROWS = 0.1
_MISLED_GAIN = 0.25
# If only labels count, the two checks must also fool the model on this share of the open rows.
_MISLED_LABELS = 0.01


def supports(model: Any, budget: FittedBudget) -> bool:
    return isinstance(model, Differentiable)


def run(model: Differentiable, bracket: Bracket, effort: Effort) -> str:
    """Follow the gradients, and then search as well if they may have missed attacks."""
    budget = bracket.target.budget
    domain = budget.domain
    flaw = None  # words that complete "the model's gradients ..."
    with suppress(OutOfTime):
        flaw = _follow_gradients(model, bracket, effort)
    method = "gradient" if flaw is None else "search"
    if flaw is None and (domain.changing_levels or domain.may_be_missing.any()):
        flaw = "say nothing of text and of missing cells"
    if flaw is None and (budget.rules or budget.set_by_actions.any()):
        flaw = "say little of rules and actions"
    with suppress(OutOfTime):
        if flaw is None and _is_beaten_by_search(bracket, effort):
            flaw = "led to weaker attacks than a short search did"
    if flaw is None:
        bracket.leave("a gradient attack proves nothing of a network")
    else:
        search.run(None, bracket, effort)
        bracket.leave(f"the model's gradients {flaw}, so a search followed, which proves nothing")
    return method


def _follow_gradients(model: Differentiable, bracket: Bracket, effort: Effort) -> str | None:
    """Run all the ascents. Returns words for what was wrong with the gradients, or None."""
    rows = bracket.open_rows()
    is_flat = _ascend(model, bracket, rows, np.full(len(rows), ALL_RIVALS), rng=None)
    n_flat = np.count_nonzero(is_flat & bracket.open[rows])
    rows, rivals = _closest_rivals(bracket, effort.queries)
    _ascend(model, bracket, rows, rivals, rng=effort.rng)
    if model.flaw is None and n_flat:
        return f"are 0 around {n_flat:,} rows"
    return model.flaw


def _closest_rivals(bracket: Bracket, queries: int) -> tuple[Indices, Indices]:
    """The row and the rival class of each further ascent, the closest rivals first.

    With few classes, the same row and rival are listed several times, for several random starts.
    """
    target = bracket.target
    rows = bracket.open_rows()
    if not len(rows):
        return rows, rows
    scores = target.scores(rows, bracket.points[rows])
    own = np.arange(len(rows)), target.truth[rows]
    leads = scores[own][:, None] - scores
    leads[own] = np.inf
    if not bracket.labels_only:  # every row counts alike, so its rivals go by their rank
        ranks = leads.argsort(axis=1).argsort(axis=1)
        leads = np.where(leads == np.inf, np.inf, ranks)
    n_rivals = target.n_classes - 1
    closest_first = np.argsort(leads, axis=None, kind="stable")[: len(rows) * n_rivals]
    ascents = np.repeat(closest_first, math.ceil(_MIN_STARTS / n_rivals))
    affordable = max(int(_ASCENTS_PER_QUERY * queries * len(rows)), _MIN_ASCENTS)
    places, rivals = np.divmod(ascents[:affordable], target.n_classes)
    return rows[places], rivals


def _ascend(
    model: Differentiable,
    bracket: Bracket,
    rows: Indices,
    rivals: Indices,
    rng: np.random.Generator | None,
) -> Flags:
    """Run Auto-PGD from the rows themselves, or with an `rng` from random starts.

    Returns which of the ascents saw no gradient.
    """
    budget = bracket.target.budget
    is_flat = np.zeros(len(rows), dtype=bool)
    for first in range(0, len(rows), ROWS_PER_BATCH):
        progress.report("following the gradient", first / len(rows))
        batch = first + np.flatnonzero(bracket.open[rows[first : first + ROWS_PER_BATCH]])
        if not len(batch):
            continue
        starts = budget.points[rows[batch]]
        if rng is not None:
            starts += _random_moves(budget, rows[batch], rng)
        is_flat[batch] = AutoPgd(model, bracket, rows[batch], rivals[batch], starts).run()
    return is_flat


def _random_moves(budget: FittedBudget, rows: Indices, rng: np.random.Generator) -> Floats:
    """Part of the way to a random point on the edge of each row's budget."""
    shares = rng.random((len(rows), 1))
    return shares * np.nan_to_num(budget.sampler.sample(rows, rng) - budget.points[rows])


def _is_beaten_by_search(bracket: Bracket, effort: Effort) -> bool:
    """Whether a short search does clearly better than the gradients did.

    The search is on the open rows of lowest margin, and its attacks are kept in the bracket.
    """
    target = bracket.target
    rows = bracket.open_rows()
    checked = rows[np.argsort(bracket.margins[rows], kind="stable")[:_CHECKED_ROWS]]
    if not len(checked):
        return False
    before = bracket.margins[checked]
    gradient_gain = target.margins(checked, target.budget.points[checked]) - before
    random_starts = target.budget.sampler.sample(checked, effort.rng)
    starts = np.concatenate([bracket.points[checked], random_starts])
    anneal(bracket, np.tile(checked, 2), starts, _CHECK_STEPS, effort.rng)
    gained_much = before - bracket.margins[checked] > _MISLED_GAIN * gradient_gain
    fooled_many = bracket.lost[checked].mean() > _MISLED_ROWS / 2
    is_suspect = bool(fooled_many or gained_much.mean() > _MISLED_ROWS)
    if not (is_suspect and bracket.labels_only):
        return is_suspect
    # Lower margins are no reason for a long search, unless they change labels.
    search.search_locally(bracket, int(_SEARCH_SHARE * effort.queries) + 1, effort)
    return bool(bracket.lost[rows].mean() > _MISLED_LABELS)
