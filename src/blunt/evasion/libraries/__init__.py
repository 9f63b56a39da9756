"""Describes a fitted model to the attacks, if every part of it is on a tested list."""

from contextlib import suppress
from typing import Any

from blunt.budgets.fitted import FittedBudget
from blunt.evasion.descriptions import linear
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.wrappers import unwrap
from blunt.evasion.libraries import (
    catboost,
    certified,
    lightgbm,
    mlp,
    sklearn_trees,
    torch_module,
    xgboost,
)
from blunt.evasion.outputs import FunctionClassifier
from blunt.evasion.target import Target

# Each takes (learner, preprocessing), and returns a description, or None for another's learner.
READERS = (
    linear.read,
    sklearn_trees.read,
    lightgbm.read,
    xgboost.read,
    catboost.read,
    certified.read,
    mlp.read,
    torch_module.read,
)


def describe(target: Target) -> Any:
    """Raises `Unrecognised` with the part that is not on a list."""
    steps, learner = unwrap(target.model, by_probability=target.response == "probability")
    return _read(learner, Preprocessing(steps, target.budget))


def known_levels(model: Any, budget: FittedBudget) -> dict[int, list[Any]]:
    """For each free text column, the categories that the model's encoders and learner know."""
    preprocessing = Preprocessing([], budget)
    with suppress(Unrecognised):  # what was found up to there still counts
        preprocessing.steps, learner = unwrap(model)
        preprocessing.trace()
        _read(learner, preprocessing)
    return preprocessing.levels


def _read(learner: Any, preprocessing: Preprocessing) -> Any:
    for read in READERS:
        if (description := read(learner, preprocessing)) is not None:
            return description
    name = "function" if isinstance(learner, FunctionClassifier) else type(learner).__name__
    raise Unrecognised(f"there is no exact attack on a {name}")
