"""One module for each model library. This one asks each of them in turn.

A module has any of these, and each function returns None for another library's model:

- `FORMATS`, the files that it can load;
- `schema(model)`, what the model has kept of its columns;
- `used_columns(model)`, the positions that its trees split on;
- `function(model)`, a model that is no classifier as a function from rows to scores;
- `describe(learner, preprocessing)`, the learner in a form that an attack can use.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from blunt.budgets.fitted import FittedBudget
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.members import average_in
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.wrappers import first_part, last_part, members_of, unwrap
from blunt.evasion.libraries import (
    catboost,
    certified,
    lightgbm,
    onnx,
    sklearn,
    torch,
    unread,
    xgboost,
)
from blunt.evasion.libraries.base import FileFormat, ModelFunction, Schema
from blunt.evasion.libraries.mlflow import native_model
from blunt.evasion.outputs import FunctionClassifier
from blunt.evasion.target import Target

# scikit-learn comes last, since the others' estimators follow its conventions too.
_LIBRARIES = (unread, lightgbm, xgboost, catboost, onnx, torch, certified, sklearn)

FORMATS: list[FileFormat] = [
    file_format for library in _LIBRARIES for file_format in getattr(library, "FORMATS", ())
]


def schema_of(model: Any) -> Schema:
    """What a model says of its columns. A plain function says nothing."""
    model = native_model(model)
    schema: Schema | None = _first_answer("schema", first_part(model))
    if schema is None or schema.checks_columns:
        schema = _with_codes_of(members_of(first_part(model)), sklearn.schema(model) or Schema())
    elif len(getattr(model, "feature_names_in_", ())) == schema.width and schema.names:
        # A wrapper may check the names as they came, which LightGBM does not keep.
        schema = replace(schema, names=list(model.feature_names_in_))
    return replace(schema, absent_is_missing=_takes_absent_as_missing(model))


def _with_codes_of(members: list[Any], schema: Schema) -> Schema:
    """The members of an ensemble were trained on its columns, and keep their categories."""
    with_codes = [each for each in map(schema_of, members) if each.coded]
    if not with_codes:
        return schema

    def find_categories(frame: Any) -> dict[int, list[Any]]:
        found = (each.find_categories(frame) for each in with_codes)
        return {k: values for categories in found for k, values in categories.items()}

    return replace(
        schema,
        coded=sorted({k for each in with_codes for k in each.coded}),
        find_categories=find_categories,
        highest={k: value for each in with_codes for k, value in each.highest.items()},
    )


def _takes_absent_as_missing(model: Any) -> bool:
    learner = last_part(model)
    if members := members_of(learner):
        return any(map(_takes_absent_as_missing, members))
    return (_first_answer("schema", learner) or Schema()).absent_is_missing


def function_of(model: Any) -> ModelFunction | None:
    """None for a classifier, a torch module or a plain function."""
    function: ModelFunction | None = _first_answer("function", model)
    return function


def reads_column(model: Any, place: int) -> bool:
    """False only for a booster that has no split on this column."""
    used = _first_answer("used_columns", first_part(model))
    return used is None or place in used


def describe(target: Target) -> Any:
    """Raises `Unrecognised`, naming the part of the model that is on no tested list."""
    steps, learner = unwrap(target.model, by_probability=target.response == "probability")
    return _described(learner, Preprocessing(steps, target.budget))


def known_levels(model: Any, budget: FittedBudget) -> dict[int, list[Any]]:
    """For each free text column, the categories that the model's encoders and learner know."""
    preprocessing = Preprocessing([], budget)
    with suppress(Unrecognised):  # what was found up to there still counts
        if (average := average_in(model)) is not None:
            for member in average.members:
                for column, levels in known_levels(member, budget).items():
                    preprocessing.levels.setdefault(column, []).extend(levels)
            return preprocessing.levels
        preprocessing.steps, learner = unwrap(model)
        preprocessing.trace()
        _described(learner, preprocessing)
    return preprocessing.levels


def _described(learner: Any, preprocessing: Preprocessing) -> Any:
    description = _first_answer("describe", learner, preprocessing)
    if description is None:
        name = "function" if isinstance(learner, FunctionClassifier) else type(learner).__name__
        raise Unrecognised(f"there is no exact attack on a {name}")
    return description


def _first_answer(question: str, *arguments: Any) -> Any:
    for library in _LIBRARIES:
        if hasattr(library, question):
            answer = getattr(library, question)(*arguments)
            if answer is not None:
                return answer
    return None
