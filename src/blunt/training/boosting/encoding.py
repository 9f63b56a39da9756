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
    columns: Indices  # those that the model is given: all but the ignored columns of a frame
    names: list[Any] | None  # of all the columns
    categories: dict[int, list[Any]]  # for each text column, by its position

    def numbers(self, X: Any) -> Floats:
        """Text becomes its position among the categories, or NaN. Ignored columns become 0."""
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
        """The same for some values of a column of text or booleans."""
        if column in self.categories:
            values = positions_among(values, self.categories[column])
        return np.array(values, dtype=np.float64)

    def has_categories(self, columns: Indices) -> Flags:
        return np.isin(columns, list(self.categories))

    def title(self, column: int) -> str:
        return repr(self.names[column] if self.names else int(column))


def encoding_of(budget: FittedBudget) -> Encoding:
    data = budget.data
    is_given = ~budget.ignore if data.names else np.ones_like(budget.ignore)
    return Encoding(
        columns=np.flatnonzero(is_given), names=data.names, categories=categories_of(data)
    )


def categories_of(data: Dataset) -> dict[int, list[Any]]:
    """For each text column. Booleans are numbers, as they are to LightGBM."""
    spread = data.structure.spread if data.structure else data
    typed = frames.categorical_columns(data.container)
    categories = {}
    for column, levels in spread.levels.items():
        values = [value for value in levels if not frames.is_missing(value)]
        if column in typed or not all(isinstance(value, bool | np.bool_) for value in values):
            categories[column] = sorted(values, key=str)
    return categories
