"""Gives a model the columns that it was trained on: by name, and categories by value."""

from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any, Literal

import narwhals as nw
import numpy as np
import scipy.sparse

from blunt._names import find_column, listing, positions_among
from blunt.data import frames, levels
from blunt.evasion.libraries.base import Schema

# "same" is a frame of the library that the rows came in.
Container = Literal["matrix", "sparse", "pandas", "same"]


@dataclass(frozen=True)
class OnFileRows:
    """Marks a model whose rows were read from a file.

    Their container was then chosen by us, and says nothing of what the model expects.
    """

    model: Any
    is_sparse: bool = False  # whether the file leaves its zeros out


@dataclass  # not frozen, since a pipeline sets attributes on its steps
class ModelColumns:
    """A pipeline step that picks the model's columns from the user's rows, and converts them."""

    places: list[int]  # the position in the rows of each of the model's columns
    names: list[Any]  # what the model calls its columns
    categories: dict[int, list[Any]]  # the category of each code, by the model's own positions
    container: Container  # what the model is given
    # The model's own positions at which text has to be converted to numbers.
    numbers: list[int] = field(default_factory=list)

    def fit(self, X: Any, y: Any = None) -> "ModelColumns":
        """Do nothing. A step of a scikit-learn pipeline must have this method."""
        return self

    def transform(self, X: Any) -> Any:
        if not frames.is_frame(X):
            return X.reshape(X.shape[0], -1)[:, self.places]
        X = frames.pick(X, self.places)
        if self.container == "matrix":
            return frames.as_numbers(X, self.categories)
        if self.container == "sparse":
            return scipy.sparse.csr_matrix(frames.as_numbers(X, self.categories))
        table = nw.from_native(X)
        for k in self.numbers:
            values = frames.as_numbers(frames.pick(X, [k]), {})[:, 0]
            column = nw.new_series(table.columns[k], values, backend=table.implementation)
            table = table.with_columns(column)
        if self.container == "same":
            return table.rename(dict(zip(table.columns, self.names, strict=True))).to_native()
        import pandas as pd

        columns = zip(self.names, table.iter_columns(), strict=True)
        return pd.DataFrame(
            {
                name: _for_pandas(cells, self.categories.get(k))
                for k, (name, cells) in enumerate(columns)
            }
        )


def _for_pandas(column: "nw.Series[Any]", categories: list[Any] | None) -> Any:
    """The column's cells for a pandas frame, as a `Categorical` if it has these `categories`.

    Missing text becomes NaN, as it is in a frame that pandas has read.
    """
    import pandas as pd

    if categories is not None:
        codes = frames.as_numbers(column.to_frame().to_native(), {0: categories})[:, 0]
        return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), categories)
    if column.implementation.is_pandas():
        return column.to_native().array
    cells = column.to_numpy()
    return np.where(pd.isna(cells), np.nan, cells) if cells.dtype == object else cells


@dataclass(frozen=True)
class Match:
    """Where a model's columns are among those of the rows.

    Attributes:
        places: The position in the rows of each of the model's columns.
        names: What the model calls those columns.
        categories: The category of each of the learner's codes, by the model's own positions.
        known: For each position in the rows that the model reads as categories, the values that it
            knows. The list is empty if the model has not stored them.
        assumed: The positions in the rows whose categories were taken from the column's type.
        lacking: The error for a column that was not found, in case the model turns out to need it.
    """

    places: list[int]
    names: list[Any]
    categories: dict[int, list[Any]]
    known: dict[int, list[Any]]
    assumed: list[int] = field(default_factory=list)
    lacking: ValueError | None = None


def match_columns(schema: Schema, X: Any, ignored: list[int]) -> Match:
    """Find the model's columns in `X`: by name if both have names, and otherwise in order.

    `ignored` has the positions of the columns that the budget ignores, which the model may lack.
    """
    if not frames.is_frame(X):
        return _match_array(schema, X)
    given = frames.column_names(X)
    lacking = None
    if schema.names is None or _are_numbered(given, schema.names):
        places = _in_order(schema, len(given), ignored)
        has_all = schema.names is not None and len(places) == len(schema.names)
        names = schema.names if has_all else [given[k] for k in places]
    else:
        places, names, lacking = _by_name(schema, given)
    assert names is not None
    picked = frames.pick(X, places)
    categories = schema.find_categories(picked)
    assumed = _codes_of_types(schema, picked, categories)
    categories |= assumed

    known: dict[int, list[Any]] = {places[k]: [] for k in (*schema.coded, *schema.words)}
    known |= {places[k]: values for k, values in categories.items()}
    # An encoder knows a column by its name if the model has names, and otherwise by its position.
    keys = names if schema.names else range(len(names))
    place_of = dict(zip(keys, places, strict=True))
    known |= {place_of[key]: values for key, values in schema.encoded.items() if key in place_of}
    for key, values in schema.encoded_later.items():
        if key in place_of and _holds_only(X, place_of[key], values):
            known.setdefault(place_of[key], values)
    return Match(
        places=places,
        names=names,
        categories=categories,
        known=known,
        assumed=[places[k] for k in assumed],
        lacking=lacking,
    )


def _match_array(schema: Schema, X: Any) -> Match:
    width = int(np.prod(X.shape[1:]))
    places = _in_order(schema, width, [])
    if width != schema.width:
        return Match(places=places, names=[], categories={}, known={})
    known: dict[int, list[Any]] = {k: [] for k in (*schema.coded, *schema.words)}
    for k, key in enumerate(schema.names or places):
        if key in schema.encoded:
            known[k] = schema.encoded[key]
    return Match(places=places, names=[], categories={}, known=known)


def _are_numbered(given: list[Any], wanted: list[str]) -> bool:
    """Whether the rows have no names of their own, as in a file without a header."""
    return all(str(name).isdecimal() and str(name) not in wanted for name in given)


def _in_order(schema: Schema, width: int, ignored: list[int]) -> list[int]:
    """The positions of the model's columns without names: all, or all but the `ignored`."""
    everything = list(range(width))
    if schema.width in (None, width):
        return everything
    if schema.width == width - len(ignored):
        return [k for k in everything if k not in ignored]
    if schema.checks_columns:
        return everything
    raise ValueError(
        f"the model takes {schema.width} columns, but the rows have {width}, and they cannot be "
        "matched by name; give just the model's columns, in its order"
    )


def _by_name(schema: Schema, given: list[Any]) -> tuple[list[int], list[Any], ValueError | None]:
    """The positions and the names of the model's columns in the rows, and the error for any other.

    That error is raised at once, unless the model may do without the column, or takes its columns
    in order whatever their names.
    """
    found: dict[Any, int] = {}
    lacking = None
    exact = {name: k for k, name in enumerate(given)}
    # LightGBM writes a space in a name as an underscore.
    underscored = [str(name).replace(" ", "_") for name in given]
    for name in schema.names or ():
        try:
            if name in exact:
                found[name] = exact[name]
            else:
                found[name] = find_column(str(name).replace(" ", "_"), "the model", underscored, 0)
        except ValueError as error:
            lacking = lacking or error
    may_need_only_found = schema.checks_columns and bool(found)
    if lacking is None or may_need_only_found:
        return list(found.values()), list(found), lacking
    if schema.ignores_names and _is_renamed(schema.names or [], given, found):
        return list(range(len(given))), schema.names or [], lacking
    raise lacking


def _is_renamed(names: list[str], given: list[Any], found: dict[Any, int]) -> bool:
    """Whether the rows have as many columns, and those that kept their names kept their places."""
    return len(given) == len(names) and all(names[k] == name for name, k in found.items())


def _codes_of_types(
    schema: Schema, picked: Any, stored: dict[int, list[Any]]
) -> dict[int, list[Any]]:
    """The categories that each column's type lists, where the learner has stored none.

    A value's code is then taken to be its position in that list. Raises if the codes cannot be
    known.
    """
    categories = {}
    for k in frames.text_columns(picked):
        if k in stored or not (schema.as_matrix or k in schema.coded):
            continue
        name = frames.column_names(picked)[k]
        values = [value for value in frames.levels_of(picked, k) if value is not None]
        declared = levels.declared(picked, k)
        if not all(map(is_numeral, values)):
            if k not in schema.coded or declared is None:
                raise ValueError(
                    f"column {name!r} holds text, such as {values[0]!r}, but the model has no "
                    "categories stored for it; encode it as it was in training"
                )
            if schema.highest.get(k, 0) >= len(declared):
                raise ValueError(
                    f"the type of column {name!r} lists {len(declared)} categories, but the model "
                    "was trained on more; give it the categorical type that it had in training"
                )
            categories[k] = declared
        elif k in schema.coded and declared is not None and declared != list(range(len(declared))):
            _require_values_as_codes(name, values, schema.highest.get(k))
    return categories


def _require_values_as_codes(name: Any, values: list[Any], highest: float | None) -> None:
    """Raise unless these numbers can themselves be the codes that the model saw in training.

    The codes may instead have been the numbers' positions in their categorical type. `highest` is
    the greatest code seen in training.
    """
    if highest is None or any(float(value) > highest for value in values):
        raise ValueError(
            f"column {name!r} has the categories {listing(sorted(values))}, and the model has not "
            "stored whether its codes are those numbers or their positions; give the codes "
            "themselves, as a column of integers"
        )


def is_numeral(value: Any) -> bool:
    """Whether the value is a number or a boolean, or is text that spells a number."""
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _holds_only(X: Any, place: int, known: list[Any]) -> bool:
    """Whether every value in this column is missing or among the `known` ones."""
    values = [value for value in frames.levels_of(X, place) if not frames.is_missing(value)]
    return None not in positions_among(values, known)


def column_steps(
    schema: Schema, match: Match, X: Any, source: OnFileRows | None
) -> list[ModelColumns | None]:
    """Ways to give the rows to the model, the likeliest first. None gives them as they are."""
    as_matrix = ModelColumns(
        places=match.places, names=match.names, categories=match.categories, container="matrix"
    )
    if not frames.is_frame(X):
        can_flatten = X.ndim > 2 and len(match.places) == schema.width
        return [None, as_matrix] if can_flatten else [None]
    ways: list[ModelColumns | None] = []
    if source is not None and source.is_sparse and schema.absent_is_missing:
        ways.append(replace(as_matrix, container="sparse"))
    if schema.as_matrix:
        return [*ways, as_matrix]
    if schema.names is None and schema.width is not None and _is_plain_table(X, match.places):
        ways.append(as_matrix)  # the model was trained on an array
    return ways + _frame_steps(schema, match, X, as_matrix, is_from_file=source is not None)


def _frame_steps(
    schema: Schema, match: Match, X: Any, as_matrix: ModelColumns, *, is_from_file: bool
) -> list[ModelColumns | None]:
    """Those of the `column_steps` that give the model a frame, the likeliest first."""
    table = nw.from_native(X)
    numbers = _text_for_numbers(schema, match, X)
    as_same = replace(as_matrix, container="same", numbers=numbers)
    pandas_steps = [replace(as_same, container="pandas")] if find_spec("pandas") else []
    fits_as_given = (
        match.places == list(range(table.shape[1]))
        and not numbers
        and all(levels.declared(X, k) == values for k, values in match.categories.items())
    )
    if not fits_as_given:
        # Only the step to pandas gives the categories the codes that they had in training.
        if match.categories and pandas_steps:
            return [*pandas_steps]
        return [*pandas_steps, as_same]
    if schema.width is None or table.implementation.is_pandas():
        return [None, *pandas_steps]
    # Most models were trained on pandas, and some can read nothing else. So the user's own frame
    # goes first only if the model would refuse it when it is wrong.
    if not is_from_file and schema.checks_columns and not _has_unknown_nulls(match, X):
        return [None, *pandas_steps]
    return [*pandas_steps, None]


def _is_plain_table(X: Any, places: list[int]) -> bool:
    """Whether these columns have names, and NumPy would make a float64 matrix of them."""
    types = nw.from_native(frames.pick(X, places)).schema
    return all(
        isinstance(name, str) and (dtype.is_integer() or dtype == nw.Float64)
        for name, dtype in types.items()
    )


def _text_for_numbers(schema: Schema, match: Match, X: Any) -> list[int]:
    """The model's positions at which it reads numbers as categories, and the rows have text."""
    text = frames.text_columns(X)
    found = []
    for k, place in enumerate(match.places):
        if place not in text or place not in match.known or k in (*match.categories, *schema.words):
            continue
        values = frames.levels_of(X, place)
        wants_numbers = not any(isinstance(value, str | bool) for value in match.known[place])
        if wants_numbers and (k in schema.coded or any(isinstance(v, str) for v in values)):
            found.append(k)
    return found


def _has_unknown_nulls(match: Match, X: Any) -> bool:
    """Whether a text column of the model's holds None, and the model does not know that value.

    An encoder that was fitted on pandas knows missing text as NaN, and not as None.
    """
    return any(
        None in frames.levels_of(X, k) and None not in match.known.get(k, ())
        for k in frames.text_columns(X)
        if k in match.places
    )
