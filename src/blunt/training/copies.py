"""Fits a learner on a row's attacked copies, while keeping each class's share of the weight."""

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
from blunt.training.folds import stratified_holdout
from blunt.training.two_stage import Rows, fit, last_step

# Classes are reweighted once leaving rows out has changed their odds by this factor.
_MAX_ODDS_CHANGE = 1.2
# They are also reweighted once a class's mean probability is off its true rate by this share.
_MAX_RATE_ERROR = 0.1
_ROWS_FOR_RATE = 20  # a class with fewer rows has no reliable rate
_ROWS_FOR_MEAN = 20_000  # the mean probability is taken on about so many rows of each class
_CORRECTION_POWER = 1.5  # above 1, because a class's probability moves less than its weight does
_MAX_CORRECTION = 20.0
_ROWS_TO_STOP_EARLY = 10_000  # where scikit-learn's early_stopping="auto" begins


class CopyFitter:
    """Fits a clone of the learner in each round, and carries class weights from round to round."""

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
        # Rates are kept only with two classes. With many, it is often best to give some up.
        self._keeps_rates = n_classes == 2 and not _weighs_classes(options)
        self._correction = np.ones(n_classes)
        self._held_out = self._take_over_early_stopping(learner, options, rng)

    def _take_over_early_stopping(
        self, learner: Any, options: dict[str, Any], rng: np.random.Generator
    ) -> Flags:
        """Choose the rows to hold out for early stopping, which may be none.

        A learner's own split would put copies of one row on both sides. Only
        `HistGradientBoostingClassifier` is given a split; any other learner that stops early gets a
        warning.
        """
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
        return stratified_holdout(codes, share, rng)

    def __call__(self, copies: list[Floats], contested: Flags) -> Any:
        """Fit a clone of the learner on the copies of the `contested` rows.

        A row is contested if the model may still win it. Rows that are clearly lost are left out,
        because fitting them would bend the boundary. Each entry of `copies` has a point for every
        row. The first entry has the clean rows.
        """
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

    def update_class_weights(self, model: Any) -> bool:
        """Correct the next fit's class weights if the model's mean probabilities are off.

        Returns whether they were off, compared with the classes' true rates.
        """
        if not (self._keeps_rates and hasattr(model, "predict_proba")):
            return False
        budget = self._budget
        data = budget.data
        sizes = np.bincount(data.codes)
        row_shares = data.shares()
        sampling_rate = np.minimum(_ROWS_FOR_MEAN / sizes, 1)[data.codes]
        rows = np.flatnonzero(np.random.default_rng(0).random(len(sampling_rate)) < sampling_rate)
        batches = Target(model, budget).inputs(rows, budget.points[rows])
        probabilities = np.concatenate([model.predict_proba(X) for X in batches])
        predicted_rates = (row_shares / sampling_rate)[rows] @ probabilities
        if len(predicted_rates) < len(data.classes):
            return False
        ratios = np.clip(predicted_rates / np.bincount(data.codes, row_shares), 0.5, 2)
        ratios[sizes < _ROWS_FOR_RATE] = 1
        is_off = bool(np.abs(ratios - 1).max() > _MAX_RATE_ERROR)
        if is_off:
            correction = self._correction / ratios**_CORRECTION_POWER
            self._correction = np.clip(correction, 1 / _MAX_CORRECTION, _MAX_CORRECTION)
        return is_off

    def _rows(self, copies: list[Floats], kept: Flags) -> tuple[Indices, Rows]:
        """The source row of each copy of the `kept` rows, and those copies as training rows.

        A row that cannot move comes once. If the learner takes no weights, rows are repeated
        instead.
        """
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
        if self._keeps_rates and shrinkage.max() > _MAX_ODDS_CHANGE * shrinkage.min():
            factors = shrinkage / shrinkage.min()
        # A row of a class that does not move comes once, so it weighs as much as all copies.
        is_moving_class = self._budget.movers
        factors = factors * self._correction * np.where(is_moving_class, 1, n_copies)
        return np.asarray(factors / factors.min())


def _balances_classes(options: dict[str, Any]) -> bool:
    """Whether a learner with these options gives every class the same total weight."""
    return bool(
        str(options.get("class_weight")).startswith("balanced")
        or options.get("is_unbalance")
        or options.get("auto_class_weights")
    )


def _weighs_classes(options: dict[str, Any]) -> bool:
    """Whether a learner with these options has class weights of its own."""
    return (
        _balances_classes(options)
        or options.get("class_weight") is not None
        or options.get("scale_pos_weight") not in (None, 1)
    )


def _validation_params(model: Any, training: Rows, held_out: Rows) -> dict[str, Any]:
    """The `fit` parameters that pass the held-out rows to the learner.

    A pipeline does not transform `X_val`, so its earlier steps are fitted and applied here.
    """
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
    """Whether a `fit` parameter has an entry for each row, as `init_score` and `groups` do."""
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return bool(shape[:1] == (rows,))
