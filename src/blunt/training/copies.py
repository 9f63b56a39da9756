"""Fits a learner on many copies of each row, as if they were the row once."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from blunt._messages import warn
from blunt._names import class_name
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.data.restore import take_rows
from blunt.evasion.target import Target
from blunt.training.folds import some_of_each
from blunt.training.two_stage import Rows, fit, last_step

# Classes are reweighted once leaving rows out has changed their odds by this much.
_UNEVEN = 1.2
# And once the mean probability of a class with enough rows is this far from its rate.
_OFF_RATE, _ROWS_FOR_RATE, _ROWS_FOR_MEAN = 0.1, 20, 20_000
_GAIN, _MAX_CORRECTION = 1.5, 20.0  # a probability moves less than its weight does
_ROWS_TO_STOP_EARLY = 10_000  # where scikit-learn's early_stopping="auto" begins


class CopyFitter:
    def __init__(
        self,
        estimator: Any,
        budget: FittedBudget,
        weight: Floats | None,
        params: dict[str, Any],
        rng: np.random.Generator,
    ) -> None:
        self._estimator, self._budget, self._weight, self._params = (
            clone(estimator),
            budget,
            weight,
            params,
        )
        learner, rows = last_step(self._estimator), len(budget.points)
        self._takes_weights = has_fit_parameter(learner, "sample_weight")
        options = learner.get_params(deep=False)
        self._balances = bool(
            str(options.get("class_weight")).startswith("balanced")
            or options.get("is_unbalance")
            or options.get("auto_class_weights")
        )
        self._keeps_rates = not self._balances and options.get("class_weight") is None
        self._keeps_rates &= options.get("scale_pos_weight") in (None, 1)
        self._keeps_rates &= len(budget.data.classes) == 2  # of many, some are best given up
        self._correction = np.ones(len(budget.data.classes))
        self._held_out = np.zeros(rows, dtype=bool)
        stops, has_own = (
            options.get("early_stopping"),
            any(name.endswith("X_val") for name in params),
        )
        if class_name(learner) == "sklearn.HistGradientBoostingClassifier" and not has_own:
            learner.early_stopping = rows > _ROWS_TO_STOP_EARLY if stops == "auto" else stops
            if learner.early_stopping and (share := learner.validation_fraction):
                self._held_out = some_of_each(
                    budget.data.codes, share / rows if share >= 1 else share, rng
                )
        elif not has_own and (stops is True or (stops is None and options.get("n_iter_no_change"))):
            warn(
                f"The {type(learner).__name__} will stop early on copies of its own training rows, "
                "which tell it little. Turn that off, and limit its iterations."
            )

    def __call__(self, copies: list[Floats], contested: Flags) -> Any:
        """`copies` has every row in each entry, the clean rows first."""
        model, (source, rows) = (
            clone(self._estimator),
            self._rows(copies, contested & ~self._held_out),
        )
        params = {
            name: take_rows(value, source)
            if _is_by_row(value, len(contested)) and "_val" not in name
            else value
            for name, value in self._params.items()
        }
        if not self._held_out.any():
            return fit(model, rows, **params)
        # Its own split would put copies of one row on both sides.
        held = self._rows(copies, contested & self._held_out)[1]
        checked, prefix, inner = held.X, "", model
        while isinstance(inner, Pipeline):
            if len(inner) > 1:
                checked = clone(inner[:-1]).fit(rows.X, rows.y).transform(checked)
            prefix, inner = f"{prefix}{inner.steps[-1][0]}__", inner[-1]
        given = {"X_val": checked, "y_val": held.y, "sample_weight_val": held.weight}
        return fit(model, rows, **params, **{prefix + name: v for name, v in given.items()})

    def corrects_rates(self, model: Any) -> bool:
        """Whether the model's mean probabilities are off, and so the next fit has other weights."""
        budget, data = self._budget, self._budget.data
        if not (self._keeps_rates and hasattr(model, "predict_proba")):
            return False
        sizes, shares = np.bincount(data.codes), data.shares()
        chance = np.minimum(_ROWS_FOR_MEAN / sizes, 1)[data.codes]
        rows = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
        given = Target(model, budget).inputs(rows, budget.points[rows])
        said = (shares / chance)[rows] @ np.concatenate([model.predict_proba(X) for X in given])
        if len(said) < len(data.classes):
            return False
        ratios = np.clip(said / np.bincount(data.codes, shares), 0.5, 2)
        ratios[sizes < _ROWS_FOR_RATE] = 1
        if is_off := bool(np.abs(ratios - 1).max() > _OFF_RATE):
            self._correction = np.clip(
                self._correction / ratios**_GAIN, 1 / _MAX_CORRECTION, _MAX_CORRECTION
            )
        return is_off

    def _rows(self, copies: list[Floats], kept: Flags) -> tuple[Indices, Rows]:
        budget, data = self._budget, self._budget.data
        moving, still = np.flatnonzero(kept & budget.mobile), np.flatnonzero(kept & ~budget.mobile)
        source = np.concatenate([np.tile(moving, len(copies)), still])
        points = np.concatenate([*(copy[moving] for copy in copies), budget.points[still]])
        # Each class keeps its share of the weight, however many of its rows are left out.
        totals, left = (np.bincount(data.codes, data.weight * each) for each in (1, kept))
        restored = totals / np.where(left > 0, left, totals)
        factor = (
            restored / restored.min()
            if self._keeps_rates and restored.max() > _UNEVEN * restored.min()
            else restored**0
        )
        factor = factor * self._correction * np.where(budget.movers, 1, len(copies))
        factor = (factor / factor.min())[data.codes[source]]
        weight = None if self._weight is None else self._weight[source]
        if (factor > 1).any() and not self._balances:
            if self._takes_weights:
                weight = factor if weight is None else factor * weight
            else:
                again = np.repeat(np.arange(len(source)), np.rint(factor).astype(np.int64))
                source, points = source[again], points[again]
                weight = None if weight is None else weight[again]
        rows = budget.as_input(source, points.astype(data.float_type, copy=False))
        return source, Rows(rows, data.labels[source], weight)


def _is_by_row(value: Any, rows: int) -> bool:
    """Such as `init_score` or `groups`."""
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return bool(shape[:1] == (rows,))
