"""Gives a model the columns that it was trained on: by name, and categories by value."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np

from blunt._messages import warn
from blunt._names import find_column, listing, positions_among
from blunt.data import frames, levels
from blunt.evasion.native import Stored


@dataclass  # not frozen, since a pipeline sets attributes on its steps
class ModelColumns:
    """A step from the user's frame to the model's input."""

    places: list[int]  # of each of the model's columns, in the frame
    names: list[Any]
    categories: dict[int, list[Any]]  # by the model's own places
    as_matrix: bool

    def fit(self, X: Any, y: Any = None) -> "ModelColumns":
        """So that it can start a pipeline."""
        return self

    def transform(self, X: Any) -> Any:
        X = frames.pick(X, self.places)
        if self.as_matrix:
            return frames.as_numbers(X, self.categories)
        table = nw.from_native(X)
        table = table.rename(dict(zip(table.columns, self.names, strict=True)))
        # Most models were trained on pandas, and some can read nothing else.
        if not find_spec("pandas") or (table.implementation.is_pandas() and not self.categories):
            return table.to_native()
        import pandas as pd

        frame = pd.DataFrame({column.name: column.to_numpy() for column in table.iter_columns()})
        frame = frame.where(frame.notna(), np.nan)
        for k, values in self.categories.items():
            codes = frames.as_numbers(frames.pick(X, [k]), {0: values})[:, 0]
            frame[self.names[k]] = pd.Categorical.from_codes(
                np.nan_to_num(codes, nan=-1).astype(int), values
            )
        return frame


def match_columns(stored: Stored, X: Any) -> ModelColumns | None:
    """None for an array, whose columns can only be taken in order."""
    is_frame = frames.is_frame(X)
    width = int(np.prod(X.shape[1:]))
    if (stored.names is None or not is_frame) and stored.width not in (None, width):
        raise ValueError(
            f"the model takes {stored.width} columns, but the rows have {width}, and they cannot "
            "be matched by name; give just the model's columns, in its order"
        )
    if not is_frame:
        return None
    given = frames.column_names(X)
    places = (
        list(range(width)) if stored.names is None else [_place(n, given) for n in stored.names]
    )
    picked = frames.pick(X, places)
    text = {k: frames.levels_of(picked, k) for k in frames.text_columns(picked)}
    categories = _categories(stored, picked, text)
    for k in range(len(places)):
        name = given[places[k]]
        if k in categories:
            _check_values(name, frames.levels_of(picked, k), categories[k])
        elif stored.as_matrix and k in text and not all(map(_is_number, text[k])):
            raise ValueError(
                f"column {name!r} holds text, such as "
                f"{next(v for v in text[k] if v is not None)!r}, "
                "but the model has no categories stored for it; encode it as it was in training"
            )
    return ModelColumns(places, stored.names or given, categories, stored.as_matrix)


def _place(name: str, given: list[Any]) -> int:
    # LightGBM writes a space in a name as an underscore.
    spelt = given if name in given else [str(each).replace(" ", "_") for each in given]
    wanted = name if name in given else str(name).replace(" ", "_")
    return find_column(wanted, "the model", spelt, 0)


def _categories(stored: Stored, picked: Any, text: dict[int, list[Any]]) -> dict[int, list[Any]]:
    typed = frames.categorical_columns(picked)
    if not any(stored.categories):  # it was trained on codes, which a categorical type also has
        return {
            k: levels.declared(picked, k) or []
            for k in typed
            if k in stored.categorical and stored.as_matrix
        }
    # LightGBM lists the categories of ordered columns too, and does not say which those are.
    words = [k for k, values in text.items() if not all(isinstance(v, bool | None) for v in values)]
    guesses = [typed, stored.categorical, sorted({*stored.categorical, *words}), words]
    for places in guesses if stored.highest else [stored.categorical]:
        pairs = dict(zip(places, stored.categories, strict=False))
        # It saw each of them as codes.
        fits = all(stored.highest.get(k, 0) < len(values) for k, values in pairs.items())
        if fits and len(places) == len(stored.categories):
            return {k: _declared(picked, k, len(v)) if None in v else v for k, v in pairs.items()}
    raise ValueError(
        f"the model has categories for {len(stored.categories)} columns, and it is not clear "
        "which; give those columns a categorical type"
    )


def _declared(picked: Any, place: int, count: int) -> list[Any]:
    if (values := levels.declared(picked, place)) is None or len(values) != count:
        raise ValueError(
            "the model has not stored the categories of column "
            f"{frames.column_names(picked)[place]!r} "
            "legibly; give it the categorical type that it had in training"
        )
    return values


def _check_values(name: Any, values: list[Any], known: list[Any]) -> None:
    values = [value for value in values if value is not None]
    unknown = [
        v for v, place in zip(values, positions_among(values, known), strict=True) if place is None
    ]
    if unknown and len(unknown) == len(values):
        raise ValueError(
            f"column {name!r} holds {listing(values)}, but the model's categories are "
            f"{listing(known)}; spell them as in training"
        )
    if unknown:
        warn(
            f"In column {name!r}, the model does not know {listing(unknown)}, which count as "
            "missing."
        )


def _is_number(value: Any) -> bool:
    return value is None or not isinstance(value, str)
