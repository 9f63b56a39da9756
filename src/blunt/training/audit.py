"""Checks robust training with an attack that it did not train on, and mends it where it can.

Training has to attack every row many times, so its attack is cheap. With many moving columns, trees
learn to tell those cheap moves from clean rows, and keep countless holes that a full attack finds.
No affordable number of rounds fills them all. Trees that are fitted with those columns held
constant never split on them, and so have no such holes.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from blunt._messages import message, on_command_line, warn
from blunt._runtime import execution, progress
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.descriptions.envelope import envelope_of
from blunt.evasion.effort import Effort
from blunt.evasion.prepared import PreparedModel
from blunt.evasion.target import Target

# Chosen by hand, so that the check costs less than the training.
_FEWEST_ROWS = 50
_SAMPLED_ROWS = 120
_QUERIES = 40
_SECONDS = 10.0  # for each model; only large forests come near it
_DONORS = 20  # rows whose cells are tried as the constants of the moving columns

# Differences in balanced accuracy that a sample of that size can show.
_MIN_HARM = 0.05
_CLEAR_GAIN = 0.1
# Shares of the accuracy that the attack takes from the plain model, and that training wins back.
_WARN_BELOW_REGAINED = 0.1  # below this, the user is warned
_ACCEPT_FROM_REGAINED = 0.5  # from this on, no other model is tried


class _Accuracy(NamedTuple):
    """Balanced accuracy on the sample, without the attack and with it."""

    clean: float
    attacked: float


def audited(
    model: Any, fit_on: Callable[[Any], Any], budget: FittedBudget, rng: np.random.Generator
) -> Any:
    """The model, or one that ignores the moving columns if that is clearly more robust.

    `fit_on` fits a plain clone of the learner on an `X` that has a row for each training row.
    """
    if np.count_nonzero(budget.data.weight) < _FEWEST_ROWS:
        return model
    rows = _sample(budget, rng)
    progress.report("comparing with plain training", 1.0)
    plain = _accuracy(fit_on(_as_input(budget, budget.points)), budget, rows, rng)
    harm = plain.clean - plain.attacked
    if harm < _MIN_HARM:
        return model
    robust = _accuracy(model, budget, rows, rng)
    regained = (robust.attacked - plain.attacked) / harm
    if regained >= _ACCEPT_FROM_REGAINED:
        return model

    constant = _with_moving_columns_constant(budget, rng)
    if constant is not None:
        blind_model = fit_on(constant)
        blind = _accuracy(blind_model, budget, rows, rng)
        chance = 1 / len(budget.data.classes)
        if blind.attacked > max(robust.attacked, plain.attacked, chance) + _CLEAR_GAIN:
            _advise(
                "Training on attacks left the model open to others, so it was fitted with the "
                "moving columns held constant. Its balanced accuracy under attack, on a sample of "
                f"the training rows, rose from {robust.attacked:.2f} to {blind.attacked:.2f}."
            )
            return blind_model
    if regained < _WARN_BELOW_REGAINED:
        _advise(
            "The model is no more robust than plain training. Its balanced accuracy under attack, "
            f"on a sample of the training rows, is {robust.attacked:.2f}, against "
            f"{plain.attacked:.2f}."
        )
    return model


def _advise(finding: str) -> None:
    remedy = " Try CertifiedBoostingClassifier"
    warn(message(finding, remedy, on_command_line(" (--learner certified)"), "."))


def _sample(budget: FittedBudget, rng: np.random.Generator) -> Indices:
    """A random sample of the rows, with equally many of each class where it has enough."""
    data = budget.data
    size = _SAMPLED_ROWS // len(data.classes) + 1
    counted = rng.permutation(np.flatnonzero(data.weight > 0))
    by_class = [counted[data.codes[counted] == code] for code in range(len(data.classes))]
    return np.concatenate([rows[:size] for rows in by_class])


def _accuracy(
    model: Any, budget: FittedBudget, rows: Indices, rng: np.random.Generator
) -> _Accuracy:
    target = Target(model, budget)
    with replace(execution.current(), deadline=time.monotonic() + _SECONDS).applied():
        prepared = PreparedModel(target, Effort(queries=_QUERIES, rng=rng), labels_only=True)
        is_lost = prepared.solve(rows).lost[rows]
    is_right = (target.clean_predictions == target.truth)[rows]
    codes = budget.data.codes[rows]
    weight = 1 / np.bincount(codes)[codes]
    return _Accuracy(
        clean=float(np.average(is_right, weights=weight)),
        attacked=float(np.average(~is_lost, weights=weight)),
    )


def _with_moving_columns_constant(budget: FittedBudget, rng: np.random.Generator) -> Any:
    """The rows as a model's input, with one donor row's cells in all the moving columns.

    Those include the derived columns that follow a moving one. Returns None if no donor that is
    tried keeps the rules in every row, or if no other column varies.
    """
    envelope = envelope_of(budget)
    moving = envelope.columns
    everyone = np.arange(len(envelope.points))
    points = envelope.points.copy()
    is_complete = ~np.isnan(points[:, moving]).any(axis=1)
    ties = replace(envelope, rules=budget.rules).ties
    for donor in rng.permutation(everyone[is_complete])[:_DONORS]:
        points[:, moving] = envelope.points[donor, moving]
        if (np.nan_to_num(points) == np.nan_to_num(points[0])).all():
            return None  # every column moves, so nothing is left to learn from
        if ties.keeps_all(everyone, points).all():
            return _as_input(envelope, points)
    return None


def _as_input(budget: FittedBudget, points: Floats) -> Any:
    return budget.as_input(np.arange(len(points)), points.astype(budget.data.float_type))
