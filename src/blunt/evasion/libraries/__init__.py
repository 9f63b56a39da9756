"""Reads the models of other libraries, by asking the module of each library in turn.

A library's module may define any of these. Each function returns None for another library's model.

- `FORMATS`, the files that it can load;
- `schema(model)`, what the model stores about its columns;
- `used_columns(model)`, the positions that its trees split on;
- `function(model)`, a model that is not a classifier, wrapped as a function from rows to scores;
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
    """What a model stores about its columns. The schema of a plain function is empty."""
    model = native_model(model)
    first = first_part(model)
    schema: Schema | None = _first_answer("schema", first)
    if schema is None or schema.checks_columns:
        # Read the whole pipeline, since any of its steps may be an encoder.
        schema = _with_member_categories(sklearn.schema(model) or Schema(), members_of(first))
    elif len(getattr(model, "feature_names_in_", ())) == schema.width and schema.names:
        # LightGBM changes some names, and a wrapper around it may check the original ones.
        schema = replace(schema, names=list(model.feature_names_in_))
    return replace(schema, absent_is_missing=_takes_absent_as_missing(model))


def _with_member_categories(schema: Schema, members: list[Any]) -> Schema:
    """Add to an ensemble's schema the categorical columns that only its members know about."""
    with_codes = [member for member in map(schema_of, members) if member.coded]
    if not with_codes:
        return schema

    def find_categories(frame: Any) -> dict[int, list[Any]]:
        categories: dict[int, list[Any]] = {}
        for member in with_codes:
            categories |= member.find_categories(frame)
        return categories

    return replace(
        schema,
        coded=sorted({k for member in with_codes for k in member.coded}),
        find_categories=find_categories,
        highest={k: value for member in with_codes for k, value in member.highest.items()},
    )


def _takes_absent_as_missing(model: Any) -> bool:
    """Whether any learner in the model takes a cell that a sparse matrix leaves out as missing."""
    learner = last_part(model)
    if members := members_of(learner):
        return any(map(_takes_absent_as_missing, members))
    return (_first_answer("schema", learner) or Schema()).absent_is_missing


def function_of(model: Any) -> ModelFunction | None:
    """Wrap a model that is not a classifier, such as a booster, as a function of rows.

    Returns None for a classifier, a torch module or a plain function, which need no wrapper.
    """
    function: ModelFunction | None = _first_answer("function", model)
    return function


def reads_column(model: Any, place: int) -> bool:
    """Whether the model may read the column. This is False only if a booster never splits on it."""
    used = _first_answer("used_columns", first_part(model))
    return used is None or place in used


def describe(target: Target) -> Any:
    """The target's model in a form that an attack can use: trees, linear scores or gradients.

    Raises `Unrecognised` if some part of the model is not supported. The message names that part.
    """
    steps, learner = unwrap(target.model, by_probability=target.response == "probability")
    return _describe_learner(learner, Preprocessing(steps, target.budget))


def known_levels(model: Any, budget: FittedBudget) -> dict[int, list[Any]]:
    """For each free text column, the categories that the model's encoders and learner know."""
    preprocessing = Preprocessing([], budget)
    with suppress(Unrecognised):  # keep the categories found before the unsupported part
        if (average := average_in(model)) is not None:
            for member in average.members:
                for column, levels in known_levels(member, budget).items():
                    preprocessing.levels.setdefault(column, []).extend(levels)
            return preprocessing.levels
        preprocessing.steps, learner = unwrap(model)
        preprocessing.trace()
        _describe_learner(learner, preprocessing)
    return preprocessing.levels


def _describe_learner(learner: Any, preprocessing: Preprocessing) -> Any:
    description = _first_answer("describe", learner, preprocessing)
    if description is None:
        name = "function" if isinstance(learner, FunctionClassifier) else type(learner).__name__
        raise Unrecognised(f"there is no exact attack on a {name}")
    return description


def _first_answer(question: str, *arguments: Any) -> Any:
    """Call the function named `question` in each library's module, until one does not give None."""
    for library in _LIBRARIES:
        if hasattr(library, question):
            answer = getattr(library, question)(*arguments)
            if answer is not None:
                return answer
    return None
