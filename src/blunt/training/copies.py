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
_OFF_RATE = 0.1
_ROWS_FOR_RATE = 20
_ROWS_FOR_MEAN = 20_000  # of each class
_GAIN = 1.5  # a probability moves less than its weight does
_MAX_CORRECTION = 20.0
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
        self._estimator = clone(estimator)
        self._budget = budget
        self._weight = weight
        self._params = params
        learner = last_step(self._estimator)
        options = learner.get_params(deep=False)
        n_classes = len(budget.data.classes)
        self._takes_weights = has_fit_parameter(learner, "sample_weight")
        self._balances = _balances_classes(options)
        # Of many classes, some are best given up.
        self._keeps_rates = n_classes == 2 and not _weighs_classes(options)
        self._correction = np.ones(n_classes)
        self._held_out = self._take_over_early_stopping(learner, options, rng)

    def _take_over_early_stopping(
        self, learner: Any, options: dict[str, Any], rng: np.random.Generator
    ) -> Flags:
        """The rows to stop on. A learner's own split would put copies of one row on both sides."""
        codes = self._budget.data.codes
        no_rows = np.zeros(len(codes), dtype=bool)
        if any(name.endswith("X_val") for name in self._params):
            return no_rows
        stops = options.get("early_stopping")
        if class_name(learner) != "sklearn.HistGradientBoostingClassifier":
            if stops is True or (stops is None and options.get("n_iter_no_change")):
                warn(
                    f"The {type(learner).__name__} will stop early on copies of its own training "
                    "rows, which tell it little. Turn that off, and limit its iterations."
                )
            return no_rows
        learner.early_stopping = len(codes) > _ROWS_TO_STOP_EARLY if stops == "auto" else stops
        share = learner.validation_fraction
        if not (learner.early_stopping and share):
            return no_rows
        if share >= 1:  # then it is a number of rows
            share /= len(codes)
        return some_of_each(codes, share, rng)

    def __call__(self, copies: list[Floats], contested: Flags) -> Any:
        """`copies` has every row in each entry, the clean rows first."""
        model = clone(self._estimator)
        source, rows = self._rows(copies, contested & ~self._held_out)
        params = dict(self._params)
        for name, value in self._params.items():
            if _is_by_row(value, len(contested)) and "_val" not in name:
                params[name] = take_rows(value, source)
        if not self._held_out.any():
            return fit(model, rows, **params)
        _, held_out = self._rows(copies, contested & self._held_out)
        return fit(model, rows, **params, **_validation_params(model, rows, held_out))

    def corrects_rates(self, model: Any) -> bool:
        """Whether the model's mean probabilities are off, and so the next fit has other weights."""
        if not (self._keeps_rates and hasattr(model, "predict_proba")):
            return False
        budget = self._budget
        data = budget.data
        sizes = np.bincount(data.codes)
        shares = data.shares()
        chance = np.minimum(_ROWS_FOR_MEAN / sizes, 1)[data.codes]
        rows = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
        batches = Target(model, budget).inputs(rows, budget.points[rows])
        probabilities = np.concatenate([model.predict_proba(X) for X in batches])
        predicted_rates = (shares / chance)[rows] @ probabilities
        if len(predicted_rates) < len(data.classes):
            return False
        ratios = np.clip(predicted_rates / np.bincount(data.codes, shares), 0.5, 2)
        ratios[sizes < _ROWS_FOR_RATE] = 1
        is_off = bool(np.abs(ratios - 1).max() > _OFF_RATE)
        if is_off:
            correction = self._correction / ratios**_GAIN
            self._correction = np.clip(correction, 1 / _MAX_CORRECTION, _MAX_CORRECTION)
        return is_off

    def _rows(self, copies: list[Floats], kept: Flags) -> tuple[Indices, Rows]:
        """Every copy of the `kept` rows, and the row that each came from."""
        budget = self._budget
        data = budget.data
        moving = np.flatnonzero(kept & budget.mobile)
        still = np.flatnonzero(kept & ~budget.mobile)
        source = np.concatenate([np.tile(moving, len(copies)), still])
        points = np.concatenate([*(copy[moving] for copy in copies), budget.points[still]])
        factor = self._class_factors(kept, len(copies))[data.codes[source]]
        weight = None if self._weight is None else self._weight[source]
        if (factor > 1).any() and not self._balances:
            if self._takes_weights:
                weight = factor if weight is None else factor * weight
            else:
                repeated = np.repeat(np.arange(len(source)), np.rint(factor).astype(np.int64))
                source = source[repeated]
                points = points[repeated]
                weight = None if weight is None else weight[repeated]
        X = budget.as_input(source, points.astype(data.float_type, copy=False))
        return source, Rows(X=X, y=data.labels[source], weight=weight)

    def _class_factors(self, kept: Flags, n_copies: int) -> Floats:
        """Weights that keep each class's share, although rows are copied and left out."""
        data = self._budget.data
        totals = np.bincount(data.codes, data.weight)
        kept_totals = np.bincount(data.codes, np.where(kept, data.weight, 0))
        shrinkage = totals / np.where(kept_totals > 0, kept_totals, totals)
        factors = np.ones(len(totals))
        if self._keeps_rates and shrinkage.max() > _UNEVEN * shrinkage.min():
            factors = shrinkage / shrinkage.min()
        factors = factors * self._correction * np.where(self._budget.movers, 1, n_copies)
        return np.asarray(factors / factors.min())


def _balances_classes(options: dict[str, Any]) -> bool:
    """Whether a learner with these options gives every class the same total weight."""
    return bool(
        str(options.get("class_weight")).startswith("balanced")
        or options.get("is_unbalance")
        or options.get("auto_class_weights")
    )


def _weighs_classes(options: dict[str, Any]) -> bool:
    return (
        _balances_classes(options)
        or options.get("class_weight") is not None
        or options.get("scale_pos_weight") not in (None, 1)
    )


def _validation_params(model: Any, training: Rows, held_out: Rows) -> dict[str, Any]:
    """The held-out rows as the last step of a pipeline takes them, which is transformed."""
    X_val = held_out.X
    prefix = ""
    while isinstance(model, Pipeline):
        if len(model) > 1:
            X_val = clone(model[:-1]).fit(training.X, training.y).transform(X_val)
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return {
        f"{prefix}X_val": X_val,
        f"{prefix}y_val": held_out.y,
        f"{prefix}sample_weight_val": held_out.weight,
    }


def _is_by_row(value: Any, rows: int) -> bool:
    """Such as `init_score` or `groups`."""
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return bool(shape[:1] == (rows,))
