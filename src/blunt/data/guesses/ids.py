"""Columns whose values are names, although they may look like numbers."""

import re

import numpy as np

from blunt._types import Flags, Floats
from blunt.data.dataset import Dataset
from blunt.data.guesses.sample import MIN_ROWS, known

_ID_WORDS = {"id", "uuid", "guid"}
_CODE_WORDS = {"code", "zip", "zipcode", "postcode", "key", "no", "nr", "number", "mcc"}
_ROWS_TRIED_FIRST = 1000
_DISTINCT_TEXT = 0.9  # the share of distinct values from which text is an id
_DISTINCT_NUMBERS = 0.97
_MOST_REPEATS = 20  # rows for each value, on average, of an id that repeats
_LONG_RUN = 100  # a table that is sorted by age counts up too, but not so far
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
    first = cells[:_ROWS_TRIED_FIRST]
    if (first % 1 > 0).any():
        return False
    if not (is_named or _counts_up(first) or 2 * len(np.unique(first)) >= len(first)):
        return False
    values = known(cells)
    distinct = len(np.unique(values))
    if (values % 1 > 0).any() or distinct < _DISTINCT_TEXT * MIN_ROWS:
        return False
    rows = len(cells)
    has_few_repeats = rows <= _MOST_REPEATS * distinct
    if is_named:
        return has_few_repeats
    if is_text:
        return distinct > _DISTINCT_TEXT * rows
    if distinct >= _DISTINCT_NUMBERS * rows:
        is_rising = (np.diff(values) > 0).mean() >= _DISTINCT_NUMBERS
        return bool(is_rising or np.ptp(values) < 2 * rows)
    return has_few_repeats and distinct >= _LONG_RUN and _counts_up(values)


def _counts_up(cells: Floats) -> bool:
    """As a running number does that has a few rows for each value, such as an order's lines."""
    steps = np.diff(cells)
    return bool(((steps == 0) | (steps == 1)).all() and steps.any())


def likely_codes(data: Dataset) -> Flags:
    """Whole numbers that may be features, but are no quantities: a shop's number, or a date."""
    codes = np.zeros_like(data.text)
    low, high = data.extent
    is_long = (low >= _LONG_NUMBER) & (high - low < low / 4)
    for k in np.flatnonzero(~data.text).tolist():
        if is_long[k] or _last_word(data, k) in _ID_WORDS | _CODE_WORDS:
            codes[k] = not (data.points[:, k] % 1 > 0).any()
    return codes


def _last_word(data: Dataset, column: int) -> str:
    """Of a name such as card_id, cardId or CardID."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(data.name(column)))
    return str(words[-1].lower()) if words else ""
