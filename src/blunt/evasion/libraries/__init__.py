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
from blunt.evasion.descriptions.wrappers import first_part, last_part, unwrap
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
from blunt.evasion.outputs import FunctionClassifier
from blunt.evasion.target import Target

# scikit-learn comes last, since the others' estimators follow its conventions too.
_LIBRARIES = (unread, lightgbm, xgboost, catboost, onnx, torch, certified, sklearn)

FORMATS: list[FileFormat] = [
    file_format for library in _LIBRARIES for file_format in getattr(library, "FORMATS", ())
]


def schema_of(model: Any) -> Schema:
    """What a model says of its columns. A plain function says nothing."""
    schema: Schema | None = _first_answer("schema", first_part(model))
    if schema is None or schema.checks_columns:
        schema = sklearn.schema(model) or Schema()
    elif len(getattr(model, "feature_names_in_", ())) == schema.width and schema.names:
        # A wrapper may check the names as they came, which LightGBM does not keep.
        schema = replace(schema, names=list(model.feature_names_in_))
    learner_schema = _first_answer("schema", last_part(model)) or Schema()
    return replace(schema, absent_is_missing=learner_schema.absent_is_missing)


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
