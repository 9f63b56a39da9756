"""Adapts rows and a budget to the columns and the categories that a model was trained on."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from blunt._names import find_column, listing
from blunt.budgets.budget import Budget, names_in, require_budget
from blunt.data import frames
from blunt.data.dataset import as_array
from blunt.evasion import spelling
from blunt.evasion.libraries import schema_of
from blunt.evasion.libraries.base import Schema
from blunt.evasion.matching import Match, OnFileRows, column_steps, match_columns


@dataclass(frozen=True)
class Conformed:
    """Rows and a budget that fit a model. Conforming them again changes nothing.

    Attributes:
        X: The rows, with their categories spelt as the model knows them.
        budget: The budget, in which no radius moves the code of a category.
        schema: What the model says of its columns.
        match: Where the model's columns are in `X`.
        notes: What was changed in the budget.
        cautions: Warnings, such as of values that the model does not know.
    """

    X: Any
    budget: Budget
    schema: Schema
    match: Match
    notes: list[str]
    cautions: list[str]

    @contextmanager
    def expecting_text(self) -> Iterator[None]:
        """Silence the warning that a column looks like numbers, if the model takes categories."""
        if not self.match.known or not frames.is_frame(self.X):
            yield
            return
        names = frames.column_names(self.X)
        pattern = "|".join(re.escape(repr(names[k])) for k in self.match.known)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", f"column ({pattern}) looks like numbers")
            yield


def conform(model: Any, X: Any, budget: Budget) -> Conformed:
    """The rows and the budget, adapted to the model. The arguments themselves are not changed."""
    if isinstance(model, OnFileRows):  # a file with other names is most likely the wrong file
        schema = replace(schema_of(model.model), ignores_names=False)
    else:
        schema = schema_of(model)
    if not frames.is_frame(X) and not scipy.sparse.issparse(X):
        X = as_array("X", X)
    columns = _Columns(X, require_budget(budget))
    match = match_columns(schema, X, columns.places(*names_in(budget, "ignore")))
    cautions = [
        f"The model has not stored the categories of column {columns.name(k)!r}, so its type must "
        "list them as it did in training."
        for k in match.assumed
    ]
    if match.lacking is not None and schema.ignores_names:
        cautions.append("The model was trained on other names, so it takes the columns in order.")
    if frames.is_frame(X) and match.known:
        X, budget, spelling_cautions = _respelt(X, budget, match, columns)
        X, string_cautions = _with_strings(X, budget, schema, match, columns)
        cautions += spelling_cautions + string_cautions
    budget, notes = _protecting_codes(X, budget, match, columns)
    return Conformed(X=X, budget=budget, schema=schema, match=match, notes=notes, cautions=cautions)


class _Columns:
    """Finds the columns that a budget names."""

    def __init__(self, X: Any, budget: Budget) -> None:
        self._names = frames.column_names(X) if frames.is_frame(X) else None
        self._width = int(np.prod(X.shape[1:]))
        self._groups = budget.one_hot or {}

    def name(self, place: int) -> Any:
        return place if self._names is None else self._names[place]

    def places(self, *wanted: Any) -> list[int]:
        """The positions of these columns.

        One-hot groups are skipped. So are unknown names, which are refused later, when the budget
        is fitted.
        """
        found = []
        for column in wanted:
            with suppress(ValueError):
                if column not in self._groups:
                    found.append(find_column(column, "", self._names, self._width))
        return found


def _respelt(
    X: Any, budget: Budget, match: Match, columns: _Columns
) -> tuple[Any, Budget, list[str]]:
    """The rows and the budget's `choices` in the model's spelling, and any cautions."""
    cautions = []
    choices = dict(budget.choices or {})
    choice_of = {place: key for key in choices for place in columns.places(key)}
    for place, known in match.known.items():
        if known:
            respelling = spelling.as_known(columns.name(place), frames.levels_of(X, place), known)
            X = spelling.with_values(X, place, respelling.changes)
            if respelling.caution:
                cautions.append(respelling.caution)
        if place not in choice_of:
            continue
        listed = list(choices[choice_of[place]])
        if place not in frames.text_columns(X):
            X = spelling.as_categories(X, place, listed)
        if any(isinstance(value, str) for value in frames.levels_of(X, place)):
            spelt = spelling.spelt_as(listed, known)
            choices[choice_of[place]] = [spelling.as_word(spelt.get(v, v)) for v in listed]
    if choices:
        budget = replace(budget, choices=choices)
    return X, budget, cautions


def _with_strings(
    X: Any, budget: Budget, schema: Schema, match: Match, columns: _Columns
) -> tuple[Any, list[str]]:
    """The rows with strings in each column that the model reads as strings, and any cautions."""
    places = [match.places[k] for k in schema.words]
    may_change = columns.places(*names_in(budget, "free"))
    if budget.norm in ("l0", "cost"):
        may_change = places
    text = frames.text_columns(X)
    for place in places:
        values = frames.levels_of(X, place)
        # CatBoost reads an integer as its digits, so integers that never change can stay integers.
        takes_integers = schema.hashed_scores is not None and place not in may_change
        is_readable = place in text or (takes_integers and all(isinstance(v, int) for v in values))
        if None in values or not is_readable:
            keys = [None if frames.is_missing(value) else value for value in values]
            X = spelling.with_values(X, place, {key: spelling.as_word(key) for key in keys})
    hashed_scores = schema.hashed_scores
    if hashed_scores is None:
        return X, []

    step = column_steps(schema, match, X, None)[0]

    def scores(rows: Any) -> Any:
        return hashed_scores(rows if step is None else step.transform(rows))

    cautions = []
    for place in places:
        respelling = spelling.as_hashed(X, place, scores)
        X = spelling.with_values(X, place, respelling.changes)
        if respelling.caution:
            cautions.append(respelling.caution)
    return X, cautions


def _protecting_codes(
    X: Any, budget: Budget, match: Match, columns: _Columns
) -> tuple[Budget, list[str]]:
    """The budget, changed to suit numbers that the model reads as codes of categories; and notes.

    Such a column takes only whole values if it is free, or if the norm is `l0` or `cost`. Under
    other norms a radius means nothing to a code, so the column is frozen, unless it is free or the
    budget itself treats it as a number.
    """
    members = [column for group in (budget.one_hot or {}).values() for column in group]
    derived = budget.derived or ()
    settled = columns.places(*names_in(budget, "frozen", "ignore"), *members, *derived)
    text = frames.text_columns(X) if frames.is_frame(X) else []
    coded = [k for k in sorted(match.known) if k not in settled and k not in text]
    if not coded:
        return budget, []

    free = columns.places(*names_in(budget, "free"))
    is_priced = budget.norm in ("l0", "cost")
    if budget.integer is not True:
        declared = columns.places(*names_in(budget, "integer"))
        moving = [k for k in coded if (is_priced or k in free) and k not in declared]
        whole = [columns.name(k) for k in moving if _is_whole(X, k)]
        budget = replace(budget, integer=[*names_in(budget, "integer"), *whole])
    if is_priced or budget.integer is True or not isinstance(budget.radius, float):
        return budget, []

    as_numbers = names_in(budget, "increase_only", "decrease_only", "relative", "integer")
    moved = free + columns.places(*as_numbers)
    frozen = [columns.name(k) for k in coded if k not in moved]
    if not frozen:
        return budget, []
    note = f"The model reads {listing(frozen)} as categories, which are frozen unless free."
    return replace(budget, frozen=[*names_in(budget, "frozen"), *frozen]), [note]


def _is_whole(X: Any, place: int) -> bool:
    """Whether no cell of this column has a fractional part."""
    if frames.is_frame(X):
        cells = frames.as_numbers(frames.pick(X, [place]), {})
    elif scipy.sparse.issparse(X):
        cells = X.tocsc()[:, [place]].data
    else:
        cells = X.reshape(len(X), -1)[:, place].astype(np.float64)
    return not (cells % 1 > 0).any()
