"""Reads the encoders of the category_encoders package that take each column on its own."""

from typing import Any

from blunt._names import class_name

_ONE_FEATURE = (
    "OrdinalEncoder",
    "CountEncoder",
    "TargetEncoder",
    "WOEEncoder",
    "MEstimateEncoder",
    "JamesSteinEncoder",
    "QuantileEncoder",
    "LeaveOneOutEncoder",
    "CatBoostEncoder",
)
_SEVERAL_FEATURES = (
    "OneHotEncoder",
    "BinaryEncoder",
    "BaseNEncoder",
    "HelmertEncoder",
    "SumEncoder",
    "BackwardDifferenceEncoder",
    "PolynomialEncoder",
)
_ENCODERS = [f"category_encoders.{name}" for name in (*_ONE_FEATURE, *_SEVERAL_FEATURES)]
# With these, an encoder tells apart values that are not in its mapping.
_UNTESTED_OPTIONS = ("hierarchy", "min_group_size", "composite_cols")


def is_listed(step: Any) -> bool:
    """Whether the step is a fitted encoder that this module reads, with options that it knows."""
    if class_name(step) not in _ENCODERS or getattr(step, "mapping", None) is None:
        return False
    has_own_rule = callable(step.handle_unknown) or callable(step.handle_missing)
    return not has_own_rule and all(getattr(step, name, None) is None for name in _UNTESTED_OPTIONS)


def categories_of(step: Any) -> dict[int, list[Any]]:
    """The values that the encoder looks up, by the position of their column in its input."""
    tables = _tables(getattr(step, "ordinal_encoder", None) or step)
    names = list(step.feature_names_in_)
    return {names.index(column): list(tables[column].index) for column in step.cols}


def sources_of(step: Any) -> list[int] | None:
    """The position of the column that each feature comes from. None if that is not clear."""
    names = list(step.feature_names_in_)
    expanded = _tables(step) if type(step).__name__ in _SEVERAL_FEATURES else {}
    source: dict[str, int] = {}
    for place, column in enumerate(names):
        outputs = expanded[column].columns if column in expanded else [column]
        for feature in outputs:
            if source.setdefault(str(feature), place) != place:
                return None
    features = [str(feature) for feature in step.feature_names_out_]
    if not set(features) <= set(source):
        return None
    return [source[feature] for feature in features]


def _tables(step: Any) -> dict[Any, Any]:
    """For each encoded column, a pandas table with a row for each of its values."""
    import pandas as pd

    mapping = step.mapping
    if isinstance(mapping, list):
        mapping = {entry["col"]: entry["mapping"] for entry in mapping}
    return {
        column: pd.Series(table) if isinstance(table, dict) else table
        for column, table in mapping.items()
    }
