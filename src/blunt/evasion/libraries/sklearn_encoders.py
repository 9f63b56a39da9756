"""Finds the columns that the encoders in a scikit-learn model read, and their categories."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blunt._names import class_name
from blunt.evasion.descriptions import category_encoders
from blunt.evasion.descriptions.wrappers import members_of, parts_of

Column = str | int  # a name, or a position for a model that was trained on an array


@dataclass
class Encoded:
    """The categories that a model's encoders know, by column."""

    # For encoders that get the column's values as the model got them.
    directly: dict[Column, list[Any]] = field(default_factory=dict)
    # For encoders behind a step that kept the column's name, but may have changed its values.
    later: dict[Column, list[Any]] = field(default_factory=dict)


def encoded_columns(model: Any, columns: list[Any]) -> Encoded:
    found = Encoded()
    _follow(model, columns, found, is_direct=True)
    return found


def _follow(model: Any, columns: list[Any], found: Encoded, *, is_direct: bool) -> None:
    """Add to `found` what the steps of `model` encode, when the first is given these columns.

    `is_direct` says whether the columns still hold the values that the whole model was given.
    """
    for step in parts_of(model):
        if not is_direct or not columns:
            columns = list(getattr(step, "feature_names_in_", columns))
            is_direct = False
        table = found.directly if is_direct else found.later
        for place, values in _categories(step, len(columns)).items():
            table.setdefault(columns[place], values)
        for part, its_columns in _branches(step, columns):
            _follow(part, its_columns, found, is_direct=is_direct)
        if not _keeps_values(step):
            columns = []  # unknown from here on, unless the next step knows their names


def _categories(step: Any, width: int) -> dict[int, list[Any]]:
    """The categories at each position, if the step is an encoder of `width` columns."""
    if category_encoders.is_listed(step) and len(step.feature_names_in_) == width:
        return category_encoders.categories_of(step)
    categories = getattr(step, "categories_", None)
    if isinstance(categories, list) and len(categories) == width:
        return {place: np.asarray(values).tolist() for place, values in enumerate(categories)}
    return {}


def _branches(step: Any, columns: list[Any]) -> list[tuple[Any, list[Any]]]:
    """The parts that a step gives some of its columns to, with those columns."""
    if class_name(step) == "sklearn.ColumnTransformer" and hasattr(step, "transformers_"):
        places = step._transformer_to_input_indices
        return [
            (part, [columns[k] for k in places[name]] if columns else [])
            for name, part, _ in step.transformers_
        ]
    if class_name(step) == "sklearn.FeatureUnion":
        return [(part, columns) for _, part in step.transformer_list]
    if members := members_of(step):
        return [(part, columns) for part in members]
    # Histogram boosting encodes its categorical columns itself.
    return [(getattr(step, "_preprocessor", None), columns)]


def _keeps_values(step: Any) -> bool:
    """Whether the step leaves every cell that is not missing as it was."""
    if class_name(step) == "sklearn.FunctionTransformer":
        return step.func is None
    return class_name(step) == "sklearn.SimpleImputer"
