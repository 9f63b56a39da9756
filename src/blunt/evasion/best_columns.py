"""For a linear model, the few columns of each sparse row that hold its worst attack.

If every change costs the same fee, the best k changes are the k of greatest gain. All the empty
cells of a column gain alike, so those changes are among the row's stored cells and the first k
empty ones in an order that all rows share.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting.sparse_rows import move_alike
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.target import CELLS_PER_CALL

# This many columns that should not matter may move too, so that the model itself tests that claim.
_SPARES = 8


class _Cells(NamedTuple):
    row: Indices
    column: Indices


def with_spares(columns: Indices, budget: FittedBudget) -> Indices:
    """Those of these columns that can change, and a few other columns that can."""
    kept = np.intersect1d(columns, budget.columns)
    others = _shuffled(np.setdiff1d(budget.columns, kept))
    return np.union1d(kept, others[:_SPARES])


def best_columns(weights: Floats, budget: FittedBudget, rows: Any, truth: Indices) -> Indices:
    """For each row, the columns that its worst attack may change, and a few spares.

    The result is (rows, slots), with no column twice in a row.

    Args:
        weights: What a unit of each column adds to each class's score, as (columns, classes).
        budget: The budget over all the columns.
        rows: A canonical CSR array.
        truth: Each row's position among the model's classes.
    """
    n_changes = _number_of_changes(budget)
    movable = rows[:, budget.columns]
    weights = weights[budget.columns]
    n_classes = weights.shape[1]
    chosen = []
    for own, rival in np.argwhere(~np.eye(n_classes, dtype=bool)):
        # With two classes, a wrapper may reverse the score, so every row keeps both directions.
        members = np.arange(len(truth)) if n_classes == 2 else np.flatnonzero(truth == own)
        slopes = weights[:, rival] - weights[:, own]
        best = _best_cells(movable[members], slopes, n_changes, budget)
        chosen.append(_Cells(row=members[best.row], column=best.column))
    all_chosen = _joined(chosen)
    ones = np.ones(len(all_chosen.row))
    is_chosen = csr_array((ones, (all_chosen.row, all_chosen.column)), shape=movable.shape)

    # Spare columns fill every row up to the same number of slots.
    counts = np.diff(is_chosen.indptr)
    width = min(counts.max() + _SPARES, len(budget.columns))
    spares = _first_empty(is_chosen, _shuffled(np.arange(len(budget.columns))), width - counts)
    chosen_rows, chosen_columns = is_chosen.nonzero()
    slots = _joined([_Cells(row=chosen_rows, column=chosen_columns), spares])
    by_row = np.lexsort((slots.column, slots.row))
    return np.asarray(budget.columns[slots.column[by_row]].reshape(len(truth), width))


def _number_of_changes(budget: FittedBudget) -> int:
    """At least as many cells as a row can afford to change.

    Raises `Unrecognised` unless all the columns that move have the same fee and the same limits.
    """
    first = budget.columns[0]
    costs = budget.costs
    has_only_fees = budget.is_priced and costs.fee[first] > 0 and not costs.is_metered[first]
    if not (has_only_fees and move_alike(budget)):
        raise Unrecognised(
            "a linear model needs l0 or one fee, and the same limits for all columns that move"
        )
    # One to spare, in case the division rounds down.
    return int(min(costs.total // costs.fee[first] + 1, len(budget.columns)))


def _best_cells(rows: Any, slopes: Floats, n_changes: int, budget: FittedBudget) -> _Cells:
    """In each row, the `n_changes` cells whose change gains the most."""
    gains_if_empty = _gains(slopes, np.zeros(len(slopes)), budget)
    order = np.argsort(-gains_if_empty, kind="stable")
    empty = _first_empty(rows, order, np.full(rows.shape[0], n_changes))
    stored = rows.tocoo()
    cells = _joined([empty, _Cells(row=stored.row, column=stored.col)])
    gains_of_stored = _gains(slopes[stored.col], stored.data, budget)
    gains = np.append(gains_if_empty[empty.column], gains_of_stored)

    best_first = np.lexsort((-gains, cells.row))
    row = cells.row[best_first]
    rank = np.arange(len(row)) - np.searchsorted(row, row)  # of each cell within its row
    kept = best_first[rank < n_changes]
    return _Cells(row=cells.row[kept], column=cells.column[kept])


def _gains(slopes: Floats, values: Floats, budget: FittedBudget) -> Floats:
    """What each cell adds to the score if it moves as far as it can in its better direction."""
    first = budget.columns[0]
    low, high = budget.domain.open_ends(np.inf)[:, first]
    can_fall, can_rise = budget.max_move[:, first] > 0
    lowest = low if can_fall else values
    highest = high if can_rise else values
    return np.asarray(slopes * (np.where(slopes > 0, highest, lowest) - values))


def _first_empty(rows: Any, order: Indices, counts: Indices) -> _Cells:
    """The first `counts[r]` empty cells of each row r, taking the columns in this order."""
    candidates = order[: (counts + np.diff(rows.indptr)).max(initial=0)]
    among_candidates = rows[:, candidates]
    size = CELLS_PER_CALL // (len(candidates) + 1) + 1
    found = [_Cells(row=order[:0], column=order[:0])]  # so that there is always a part to join
    for start in range(0, len(counts), size):
        part = slice(start, start + size)
        is_empty = among_candidates[part].toarray() == 0
        row, place = np.nonzero(is_empty & (is_empty.cumsum(axis=1) <= counts[part, None]))
        found.append(_Cells(row=start + row, column=candidates[place]))
    return _joined(found)


def _joined(parts: list[_Cells]) -> _Cells:
    return _Cells(
        row=np.concatenate([part.row for part in parts]),
        column=np.concatenate([part.column for part in parts]),
    )


def _shuffled(columns: Indices) -> Indices:
    return np.random.default_rng(0).permutation(columns)
