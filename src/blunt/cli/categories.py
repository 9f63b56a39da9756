"""Gives a file's cells the spelling and the type that a saved model's categories had in training.

An encoder takes any other as unknown, in silence, and the score would be that of another model.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from blunt._messages import warn
from blunt._names import class_name, listing, positions_among
from blunt.evasion.matching import match_columns
from blunt.evasion.native import Stored, stored_columns
from blunt.io.table import Table

_TRIAL_ROWS = 500


def categories_by_column(model: Any, stored: Stored, names: list[str]) -> dict[str, list[Any]]:
    """By the file's names. CatBoost keeps only hashes, so its lists are empty."""
    own = stored.names or names
    found = _encoded(model, list(own))
    if not stored.as_matrix and not stored.categories:
        found |= {own[k]: [] for k in stored.categorical if k < len(own)}
    if len(stored.categorical) == len(stored.categories) and stored.names:
        pairs = zip(stored.categorical, stored.categories, strict=True)
        found |= {own[k]: v for k, v in pairs if v and all(isinstance(x, str | bool) for x in v)}
    spelt = {name.replace(" ", "_").casefold(): name for name in names}
    keys = ((str(name).replace(" ", "_").casefold(), values) for name, values in found.items())
    return {spelt[key]: values for key, values in keys if key in spelt}


def _encoded(step: Any, columns: list[Any] | None) -> dict[Any, list[Any]]:
    """The categories of each encoder in a scikit-learn model that is given these `columns`."""
    columns = list(getattr(step, "feature_names_in_", columns or ()))
    if len(known := getattr(step, "categories_", ())) == len(columns) > 0:
        return {name: np.asarray(v).tolist() for name, v in zip(columns, known, strict=True)}
    parts = []
    for _, part in getattr(step, "steps", ()):
        parts.append((part, columns))
        columns = columns if class_name(part) == "sklearn.SimpleImputer" else []
    for name, part, _ in getattr(step, "transformers_", ()):
        places = step._transformer_to_input_indices[name]
        parts.append((part, [columns[k] for k in places] if columns else []))
    inner = ("estimator_", "best_estimator_", "estimator", "_preprocessor")
    parts += [(getattr(step, name, None), columns) for name in inner]
    parts += [(part, columns) for part in getattr(step, "calibrated_classifiers_", [])]
    found: dict[Any, list[Any]] = {}
    for part, given in parts:
        for name, values in ({} if part is None else _encoded(part, given)).items():
            found.setdefault(name, values)
    return found


def spelt_for(model: Any, known: dict[str, list[Any]], table: Table) -> Table:
    columns, hashed, written = (
        [],
        [],
        table.sheet.written([name for name in known if name in table.X]),
    )
    for column in table.X:
        cells = written[column.name][table.source] if column.name in known else column
        text = cells.cast(pl.String).str.strip_chars() if cells.dtype == pl.String else None
        if (values := known.get(column.name)) == []:
            hashed += [column.name] * (text is not None)
            columns.append(column if text is None else text.fill_null(""))
        elif values and (text is not None or not column.dtype.is_numeric()):
            columns.append(
                _as_known(column, cells.cast(pl.String) if text is None else text, values)
            )
        else:
            columns.append(_as_flags(column))
    table = replace(table, X=pl.DataFrame(columns))
    for name in hashed:
        table = replace(table, X=table.X.with_columns(_as_hashed(model, table.X, name)))
    return table


def _as_flags(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or not column.count():
        return column
    words = column.str.to_lowercase()
    return words == "true" if words.drop_nulls().is_in(["true", "false"]).all() else column


def _as_known(column: pl.Series, text: pl.Series, known: list[Any]) -> pl.Series:
    """A word such as "?" is read as missing, but the model may know it as a category."""
    known = [value for value in known if value is not None and value == value]
    present = text.filter(column.is_not_null()).unique(maintain_order=True).to_list()
    if words := {value.strip(): value for value in known if isinstance(value, str)}:
        words |= {value: value for value in known if isinstance(value, str)}
        unknown = [value for value in present if value not in words]
        column = text.set(column.is_null() & ~text.is_in(list(words)), None).replace(words)
    else:
        places = positions_among(present, known)
        unknown = [value for value, place in zip(present, places, strict=True) if place is None]
        column = _as_flags(column)
    if unknown and len(unknown) == len(present):
        raise ValueError(
            f"column {column.name!r} holds {listing(present)}, but the model's categories are "
            f"{listing(known)}; spell them as in training"
        )
    if unknown:
        warn(f"In column {column.name!r}, the model does not know {listing(unknown)}.")
    return column


def _as_hashed(model: Any, X: pl.DataFrame, name: str) -> pl.Series:
    """The spelling of which CatBoost knows most, by its answers beside those to a new value."""
    column, stored = X[name], stored_columns(model)
    spellings = [column, (" " + column).alias(name)]
    if (flags := _as_flags(column)).dtype == pl.Boolean:
        spellings.append(flags.cast(pl.Int64).cast(pl.String))

    def answers(cells: Any) -> Any:
        rows = X.with_columns(cells)[:: len(X) // _TRIAL_ROWS + 1]
        columns = match_columns(stored, rows)
        return model.predict_proba(rows if columns is None else columns.transform(rows))

    to_new = answers(pl.lit("(a new value)").alias(name))
    counts = [int((answers(cells) != to_new).any(axis=1).sum()) for cells in spellings]
    if not max(counts):
        warn(f"The model takes every value of column {name!r} as it takes a new one.")
    return spellings[int(np.argmax(counts))]
