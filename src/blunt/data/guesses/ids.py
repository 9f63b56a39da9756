"""Columns whose values are names, although they may look like numbers."""

import re

import numpy as np

from blunt._types import Flags, Floats
from blunt.data.dataset import Dataset
from blunt.data.guesses.sample import MIN_ROWS, known

_ID_WORDS = {"id", "uuid", "guid"}
_CODE_WORDS = {"code", "zip", "zipcode", "postcode", "key", "no", "nr", "number", "mcc"}
_ROWS_TRIED_FIRST = 1000
_DISTINCT_TEXT = 0.9  # text is an id if more than this share of its cells are distinct
_DISTINCT_NUMBERS = 0.97  # the same share for numbers, which must also rise or lie close together
_MOST_REPEATS = 20  # rows for each value, on average, of an id that repeats
_LONG_RUN = 100  # distinct values; the ages of a table sorted by age count up too, but have fewer
_LONG_NUMBER = 100_000


def likely_ids(data: Dataset) -> Flags:
    """Columns that tell rows, or small groups of rows, apart and say nothing else."""
    ids = np.zeros_like(data.text)
    if len(data.points) < MIN_ROWS:
        return ids
    for k, cells in enumerate(data.points.T):
        is_named = _last_word(data, k) in _ID_WORDS
        ids[k] = _is_id(cells, is_text=bool(data.text[k]), is_named=is_named)
    return ids


def _is_id(cells: Floats, *, is_text: bool, is_named: bool) -> bool:
    """Whether a column looks like ids. `is_named` says that its name ends in a word like "id"."""
    first = cells[:_ROWS_TRIED_FIRST]
    if (first % 1 > 0).any():
        return False
    # The first rows rule most columns out, which saves a look at the rest.
    is_half_distinct = 2 * len(np.unique(first)) >= len(first)
    if not (is_named or _counts_up(first) or is_half_distinct):
        return False
    values = known(cells)
    n_distinct = len(np.unique(values))
    if (values % 1 > 0).any() or n_distinct < _DISTINCT_TEXT * MIN_ROWS:
        return False
    n_rows = len(cells)
    has_few_repeats = n_rows <= _MOST_REPEATS * n_distinct
    if is_named:
        return has_few_repeats
    if is_text:
        return n_distinct > _DISTINCT_TEXT * n_rows
    if n_distinct >= _DISTINCT_NUMBERS * n_rows:
        is_rising = (np.diff(values) > 0).mean() >= _DISTINCT_NUMBERS
        return bool(is_rising or np.ptp(values) < 2 * n_rows)
    return has_few_repeats and n_distinct >= _LONG_RUN and _counts_up(values)


def _counts_up(cells: Floats) -> bool:
    """Whether the cells rise by 0 or 1 from row to row, as the order numbers of order lines do."""
    steps = np.diff(cells)
    return bool(((steps == 0) | (steps == 1)).all() and steps.any())


def likely_codes(data: Dataset) -> Flags:
    """Columns of whole numbers that are no quantities, such as a shop's number or a date.

    Unlike ids, they may be useful features.
    """
    codes = np.zeros_like(data.text)
    low, high = data.extent
    is_long = (low >= _LONG_NUMBER) & (high - low < low / 4)
    for k in np.flatnonzero(~data.text).tolist():
        if is_long[k] or _last_word(data, k) in _ID_WORDS | _CODE_WORDS:
            codes[k] = not (data.points[:, k] % 1 > 0).any()
    return codes


def _last_word(data: Dataset, column: int) -> str:
    """The last word of the column's name in lower case: "id" for card_id, cardId or CardID."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(data.name(column)))
    return str(words[-1].lower()) if words else ""
