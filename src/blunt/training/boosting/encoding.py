"""How a model's input becomes the numbers that its trees test."""

from typing import Any, NamedTuple

import numpy as np

from blunt._names import positions_among
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.data import frames
from blunt.data.dataset import Dataset
from blunt.evasion.descriptions.features import as_numbers


class Encoding(NamedTuple):
    """The columns and the categories that a model was trained on."""

    columns: Indices  # those that the model is given: all but the ignored columns of a frame
    names: list[Any] | None  # of all the columns
    categories: dict[int, list[Any]]  # for each text column, by its position

    def numbers(self, X: Any) -> Floats:
        """`X` as an array of numbers, with every column in its place.

        Text becomes its position among the categories, or NaN. A frame's ignored columns become 0.
        """
        if not frames.is_frame(X):
            if self.categories:
                raise ValueError("the model was fitted on a data frame with text; give it one too")
            return as_numbers(X)
        columns = self.columns.tolist()
        categories = {columns.index(k): values for k, values in self.categories.items()}
        numbers = np.zeros(X.shape)
        numbers[:, columns] = frames.as_numbers(frames.pick(X, columns), categories)
        return numbers

    def numbers_of(self, column: int, values: list[Any]) -> Floats:
        """Encode some values of one column of text or booleans, as `numbers` would."""
        if column in self.categories:
            values = positions_among(values, self.categories[column])
        return np.array(values, dtype=np.float64)

    def has_categories(self, columns: Indices) -> Flags:
        return np.isin(columns, list(self.categories))

    def title(self, column: int) -> str:
        """The column's quoted name, or its position, for a message."""
        return repr(self.names[column] if self.names else int(column))


def encoding_of(budget: FittedBudget) -> Encoding:
    data = budget.data
    is_given = ~budget.ignore if data.names else np.ones_like(budget.ignore)
    return Encoding(
        columns=np.flatnonzero(is_given), names=data.names, categories=categories_of(data)
    )


def categories_of(data: Dataset) -> dict[int, list[Any]]:
    """The sorted categories of each text column, by the column's position.

    Plain booleans are left out, because LightGBM reads them as numbers.
    """
    unfolded = data.structure.spread if data.structure else data
    categorical = frames.categorical_columns(data.container)
    categories = {}
    for column, levels in unfolded.levels.items():
        values = [value for value in levels if not frames.is_missing(value)]
        are_booleans = all(isinstance(value, bool | np.bool_) for value in values)
        if column in categorical or not are_booleans:
            categories[column] = sorted(values, key=str)
    return categories
